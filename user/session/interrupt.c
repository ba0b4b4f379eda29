// SPDX-License-Identifier: GPL-2.0-only
#include "session/session.h"

#include "base/clock.h"

#include <glib-unix.h>
#include <signal.h>

#define REPEAT_NS NSEC_PER_SEC

static struct {
	GSourceFunc stop;
	void *data;
	_Atomic uint64_t released_ns;
} interrupt;

static gboolean on_signal(void *unused)
{
	if (interrupt.stop)
		interrupt.stop(interrupt.data);
	return G_SOURCE_CONTINUE;
}

void interrupt_catch(GSourceFunc stop, void *data)
{
	struct sigaction hang_up;

	interrupt.stop = stop;
	interrupt.data = data;
	/* These sources are never removed, as GLib would make the signal fatal at once. */
	g_unix_signal_add(SIGINT, on_signal, NULL);
	g_unix_signal_add(SIGTERM, on_signal, NULL);
	/* Under nohup, SIGHUP must stay ignored. */
	sigaction(SIGHUP, NULL, &hang_up);
	if (hang_up.sa_handler != SIG_IGN)
		g_unix_signal_add(SIGHUP, on_signal, NULL);
}

static void die_unless_repeated(int number)
{
	if (monotonic_ns() - interrupt.released_ns < REPEAT_NS)
		return;
	signal(number, SIG_DFL);
	raise(number);
}

void interrupt_release(void)
{
	struct sigaction action = { .sa_handler = die_unless_repeated, .sa_flags = SA_RESTART };

	interrupt.stop = NULL;
	interrupt.released_ns = monotonic_ns();
	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
}
