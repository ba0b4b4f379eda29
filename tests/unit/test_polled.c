// SPDX-License-Identifier: GPL-2.0-only
/*
 * Polls of a VM whose coroutines switch between any two reads. The VM is held under ptrace, and is
 * moved on by a few dozen instructions for each range that is read, so nothing depends on timing.
 */
#include "../tracee.h"
#include "fake_clock.h"
#include "unit.h"

#include "runtime/runtime.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vmtop/luajit/object.h>

#define POLLS 40
#define STEPS_MAX 32
#define DIFFERENT_BUILDS 2

static const char *const builds[] = { TRACEE_BUILDS };

static pid_t pid;
static char announced[32 << 10]; /* see tests/workloads/polled/stepped.lua */
static uint64_t first_current;	 /* cur_L as the poll first read it */

static int resume(enum __ptrace_request request)
{
	int how;

	g_assert_no_errno(ptrace(request, pid, 0, 0));
	g_assert_no_errno(waitpid(pid, &how, 0));
	g_assert_true(WIFSTOPPED(how));
	return WSTOPSIG(how);
}

static void step(int count)
{
	while (count--)
		resume(PTRACE_SINGLESTEP);
}

static void become_tracee(void *unused)
{
	ptrace(PTRACE_TRACEME, 0, 0, 0);
}

static struct process *start(const char *build)
{
	g_autofree char *program =
		g_build_filename(g_getenv("VMTOP_DEPS") ?: "build/deps", "bin", build, NULL);
	char *command[] = { program, "tests/workloads/polled/stepped.lua", NULL };
	struct process *process;
	int output;

	fake_clock_start(1000 * NSEC_PER_SEC);
	g_random_set_seed(1);
	g_assert_true(g_spawn_async_with_pipes(NULL, command, NULL, G_SPAWN_DO_NOT_REAP_CHILD,
					       become_tracee, NULL, &pid, NULL, &output, NULL,
					       NULL));
	g_assert_no_errno(waitpid(pid, NULL, 0));
	g_assert_no_errno(ptrace(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_EXITKILL));
	while (resume(PTRACE_CONT) != SIGUSR1)
		;
	g_assert_cmpint(read(output, announced, sizeof(announced) - 1), >, 0);
	step(2000);
	process = process_new(&live_source, pid);
	g_assert_cmpint(runtime_attach(process, &(struct attach_hints){}, NULL), ==, ATTACHED);
	return process;
}

static ssize_t gather_and_step(const struct process *process, const struct iovec *to,
			       size_t to_count, const struct iovec *from, size_t from_count)
{
	const struct lj_config *config = &process->config.lua;
	uint64_t cur_l = config->vms[0].global + config->layout.cur_l;
	ssize_t total = 0;

	for (size_t i = 0; i < from_count; i++) {
		struct iovec part = { (char *)to->iov_base + total, from[i].iov_len };
		uint64_t offset = cur_l - GPOINTER_TO_SIZE(from[i].iov_base);

		if (to_count > 1)
			part = to[i];
		if (live_source.gather(process, &part, 1, &from[i], 1) != (ssize_t)part.iov_len)
			return total ?: -1;
		if (!first_current && offset < part.iov_len)
			first_current =
				lj_ref(&config->layout, lj_load((char *)part.iov_base + offset));
		total += (ssize_t)part.iov_len;
		step(g_random_int_range(1, STEPS_MAX));
	}
	return total;
}

/* The first lines of the functions that lead to a coroutine, or NULL for the main thread. */
static char *true_path(uint64_t thread)
{
	g_auto(GStrv) lines = g_strsplit(announced, "\n", 0);

	for (char **line = lines; *line; line++) {
		char *path;

		if (g_ascii_strtoull(*line, &path, 16) == thread)
			return g_strdup(path);
	}
	return NULL;
}

static char *sampled_path(const struct sample *sample, unsigned int *depth)
{
	GString *path = g_string_new("");

	*depth = 0;
	for (unsigned int i = sample->frame_count; i--;) {
		const struct function *function = &sample->frames[i].function;

		if (function->kind == FUNCTION_SOURCE && function->line) {
			g_string_append_printf(path, " %u", function->line);
			++*depth;
		}
	}
	return g_string_free(path, FALSE);
}

/* Which thread a sample is of must not depend on how long that thread goes on running. */
START_TEST(a_poll_has_the_whole_stack_of_the_thread_that_ran_when_it_began)
{
	struct process *process = start(builds[_i]);
	g_autoptr(GArray) threads = threads_read(process, NULL);
	struct thread *thread = &g_array_index(threads, struct thread, 0);
	struct process_source stepping = live_source;
	unsigned int incomplete = 0, in_coroutine = 0;
	static struct vmtop_probe probe;
	static struct sample sample;

	stepping.gather = gather_and_step;
	thread->activity = THREAD_RUNNING;
	/* The first polls learn that the VM switches. */
	for (int i = -3; i < POLLS; i++) {
		g_autofree char *truth = NULL, *path = NULL;
		unsigned int depth;

		fake_clock_advance(NSEC_PER_MSEC);
		first_current = 0;
		process->source = &stepping;
		runtime_poll(process, threads, thread, &probe);
		process->source = &live_source;
		runtime_name(process, &probe.record, &sample);
		if (i < 0)
			continue;
		ck_assert_uint_eq(sample.labels.state, VMTOP_INTERPRETED);
		if (sample.labels.flags & LABEL_INCOMPLETE) {
			incomplete++;
			continue;
		}
		truth = true_path(first_current);
		path = sampled_path(&sample, &depth);
		if (truth)
			ck_assert_str_eq(path, truth);
		else
			ck_assert_uint_le(depth, 1);
		in_coroutine += truth != NULL;
	}
	/* Addresses differ from run to run. About half are in a coroutine, and 1% incomplete. */
	ck_assert_uint_gt(in_coroutine, POLLS / 10);
	ck_assert_uint_le(incomplete, POLLS / 5);
	runtime_detach(process);
	process_close(process);
}
END_TEST

int main(void)
{
	const TTest *const tests[] = {
		a_poll_has_the_whole_stack_of_the_thread_that_ran_when_it_began, NULL
	};

	return run_unit_tests(__FILE__, tests, DIFFERENT_BUILDS);
}
