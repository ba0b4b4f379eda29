// SPDX-License-Identifier: GPL-2.0-only
/*
 * The kernel removes uprobes when vmtop is killed, but nothing would undo a SIGSTOP. So a small
 * process, the resumer, waits on a socket whose other end only vmtop has. When that closes, for
 * whatever reason, it continues the processes that the BPF program has listed as paused, and ends.
 * One that somebody else has stopped is not on that list.
 *
 * It must survive what kills vmtop, so it has a session and a name of its own, and blocks signals.
 */
#include "sampler/bpf/resumer.h"

#include "base/clock.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/membarrier.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Far longer than a run of a BPF program takes. */
#define PROGRAM_RUN_NS (200 * NSEC_PER_MSEC)

struct resumer {
	int socket;
};

static void await_hang_up(int socket)
{
	char byte;

	while (read(socket, &byte, 1) < 0 && errno == EINTR)
		;
}

/* A copy of a BPF link would keep it attached, and a copy of a pipe would keep its reader waiting. */
static void close_all_but(int one, int other)
{
	int low = MIN(one, other), high = MAX(one, other);

	if (low)
		close_range(0, low - 1, 0);
	close_range(low + 1, high - 1, 0);
	close_range(high + 1, ~0U, 0);
}

/*
 * The programs stay attached for a while after vmtop's death, and one may be about to send its
 * SIGSTOP. They run under RCU, and this barrier is synchronize_rcu() (kernel/sched/membarrier.c).
 * A kernel with nohz_full refuses it.
 */
static void end_pausing(bool *may_pause)
{
	*may_pause = false;
	if (syscall(SYS_membarrier, MEMBARRIER_CMD_GLOBAL, 0, 0))
		sleep_ns(PROGRAM_RUN_NS);
}

static void resume_all(int pauses)
{
	uint64_t ticket;
	pid_t pid;

	while (!bpf_map_get_next_key(pauses, NULL, &ticket) &&
	       !bpf_map_lookup_and_delete_elem(pauses, &ticket, &pid))
		if (pid > 0)
			kill(pid, SIGCONT);
}

/*
 * Forks again, as every child of vmtop is taken for part of the launched command. The exit status
 * is an errno.
 */
static G_NORETURN void detach_and_wait(int socket, int pauses, bool *may_pause)
{
	sigset_t all;
	pid_t pid;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	setsid();
	prctl(PR_SET_NAME, "resumer");
	close_all_but(socket, pauses);
	pid = fork();
	if (pid)
		_exit(pid < 0 ? errno : 0);
	await_hang_up(socket);
	end_pausing(may_pause);
	resume_all(pauses);
	_exit(0);
}

/* Returns 0, or an errno. */
static int fork_resumer(int socket, int pauses, bool *may_pause)
{
	pid_t pid = fork();
	int status = 0;

	if (pid < 0)
		return errno;
	if (!pid)
		detach_and_wait(socket, pauses, may_pause);
	waitpid(pid, &status, 0);
	return WEXITSTATUS(status);
}

struct resumer *resumer_start(int pauses, bool *may_pause, GError **error)
{
	int ends[2], cause;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends)) {
		cause = errno;
	} else {
		cause = fork_resumer(ends[1], pauses, may_pause);
		close(ends[1]);
		if (!cause)
			return g_memdup2(&(struct resumer){ ends[0] }, sizeof(struct resumer));
		close(ends[0]);
	}
	(void)fail(
		error,
		"cannot start the process that continues the command if vmtop is killed (%s): check ulimit -u and ulimit -n",
		g_strerror(cause));
	return NULL;
}

void resumer_dismiss(struct resumer *resumer)
{
	shutdown(resumer->socket, SHUT_WR);
}

void resumer_finish(struct resumer *resumer)
{
	resumer_dismiss(resumer);
	await_hang_up(resumer->socket);
	close(resumer->socket);
	g_free(resumer);
}
