// SPDX-License-Identifier: GPL-2.0-only
/* The bpf back end on this kernel, driven by hand so that the order of its steps is certain. */
#include "unit.h"

#include "sampler/sampler.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define FREQUENCY 997
#define SAMPLES 20

static unsigned int execs, samples, captures;

static void take(void *client, const struct vmtop_record *record)
{
	execs += record->kind == VMTOP_EXEC;
	samples += record->kind == VMTOP_SAMPLE;
	captures += record->kind == VMTOP_SAMPLE && record->runtime != VMTOP_NO_RUNTIME;
}

/* Forks a child that becomes a busy shell once it gets a byte. The shell writes one back. */
static pid_t fork_shell(int *to_child, int *from_child)
{
	int down[2], up[2];
	pid_t pid;
	char byte;

	ck_assert(!pipe(down) && !pipe(up));
	pid = fork();
	if (!pid) {
		alarm(UNIT_TIMEOUT_SECONDS);
		dup2(up[1], STDOUT_FILENO);
		if (read(down[0], &byte, 1) == 1)
			execlp("sh", "sh", "-c", "echo; while :; do :; done", NULL);
		_exit(1);
	}
	*to_child = down[1];
	*from_child = up[0];
	return pid;
}

/* The session may tell of a fork's inherited VM after the fork has become another program. */
START_TEST(a_config_that_arrives_after_an_exec_does_not_outlast_its_record)
{
	const struct sampler_request request = { .frequency = FREQUENCY,
						 .period_ns = sampler_period(FREQUENCY),
						 .deliver = take };
	struct sampler *sampler = sampler_open("bpf", ALL_RUNTIMES, &request, NULL);
	int to_child, from_child;
	struct process *process = process_open(fork_shell(&to_child, &from_child), NULL);
	char byte = 0;

	ck_assert(sampler && process);
	process->config.runtime = VMTOP_LUAJIT;
	process->config.lua.vm_count = 1;
	process->changed = true;
	ck_assert(sampler->backend->follow(sampler, process, NULL));
	ck_assert(write(to_child, &byte, 1) == 1 && read(from_child, &byte, 1) == 1);
	ck_assert(sampler->backend->follow(sampler, process, NULL));
	sampler->backend->drain(sampler);
	ck_assert_uint_eq(execs, 1);

	/* The second drain takes what was sampled during the first. */
	sampler->backend->drain(sampler);
	for (samples = captures = 0; samples < SAMPLES; g_usleep(1000))
		sampler->backend->drain(sampler);
	kill(process->pid, SIGKILL);
	waitpid(process->pid, NULL, 0);
	ck_assert_uint_eq(captures, 0);
	sampler->backend->close(sampler);
	process_close(process);
}
END_TEST

UNIT_TESTS(a_config_that_arrives_after_an_exec_does_not_outlast_its_record)
