// SPDX-License-Identifier: GPL-2.0-only
/*
 * Takes the signals that ask vmtop to end, and passes them to the main loop.
 *
 * That loop also writes the output, so a reader that has stalled would keep it from ever taking
 * one. A signal therefore sets an alarm too. From when that rings, a system call that blocks fails
 * with EINTR, and vmtop ends as it does after any failed write.
 */
#include "session/interrupt.h"

#include "base/clock.h"
#include "session/session.h"

#include <errno.h>
#include <glib-unix.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define REPEAT_NS NSEC_PER_SEC

/* How long a reader is waited for after a signal. */
#define PATIENCE_SECONDS 2

static struct {
	GSourceFunc stop;
	void *data;
	int wake_fd;
	_Atomic bool is_streaming;
	_Atomic int first;	      /* the first signal that came, or 0 */
	_Atomic uint64_t released_ns; /* 0 until interrupt_release() */
} interrupt;

/* The next write may block as well, as when the error goes to the same reader. */
static void on_alarm(int number)
{
	alarm(1);
}

static void limit_waiting(void)
{
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL);
	alarm(PATIENCE_SECONDS);
}

static void on_signal(int number)
{
	uint64_t released_ns = interrupt.released_ns;
	int cause = errno;

	if (released_ns && number != SIGHUP && monotonic_ns() - released_ns >= REPEAT_NS) {
		signal(number, SIG_DFL);
		raise(number);
	}
	if (!interrupt.first && (!released_ns || interrupt.is_streaming))
		limit_waiting();
	if (!interrupt.first)
		interrupt.first = number;
	eventfd_write(interrupt.wake_fd, 1);
	errno = cause;
}

static gboolean on_wake(int fd, GIOCondition condition, void *unused)
{
	eventfd_t count;

	if (!eventfd_read(fd, &count) && interrupt.stop)
		interrupt.stop(interrupt.data);
	return G_SOURCE_CONTINUE;
}

void interrupt_catch(GSourceFunc stop, void *data)
{
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART }, hang_up;

	interrupt.stop = stop;
	interrupt.data = data;
	interrupt.wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	/* With no descriptor to spare, the signals stay fatal. */
	if (interrupt.wake_fd < 0)
		return;
	g_unix_fd_add(interrupt.wake_fd, G_IO_IN, on_wake, NULL);
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	/* Under nohup, SIGHUP must stay ignored. */
	sigaction(SIGHUP, NULL, &hang_up);
	if (hang_up.sa_handler != SIG_IGN)
		sigaction(SIGHUP, &action, NULL);
}

void interrupt_cuts_output(void)
{
	interrupt.is_streaming = true;
}

void interrupt_release(void)
{
	interrupt.stop = NULL;
	interrupt.released_ns = monotonic_ns();
	if (!interrupt.first)
		return;
	/* Removing uprobes can take seconds, which are not the reader's fault. */
	if (interrupt.is_streaming)
		limit_waiting();
	else
		alarm(0);
}

int interrupt_signal(void)
{
	return interrupt.first;
}
