// SPDX-License-Identifier: GPL-2.0-only
/*
 * Each CPU has a clock. It misses no brief thread and needs few descriptors, but interrupts
 * bystanders too. At a rate where that would show, the CPUs' clocks tick less often and sample only
 * young threads (tick.bpf.h), and the target's threads get clocks of their own.
 *
 * A thread's event is inherited by the threads and processes that it starts, and closing the
 * descriptor removes the inherited copies too. A daemon outlives the process that the events were
 * opened on, so each process holds a reference to its events, and the last to end closes them.
 */
#include "sampler/bpf/bpf.h"

#include "process/procfs.h"
#include "sampler/perf_fd.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <perf/cpumap.h>
#include <perf/evsel.h>
#include <perf/threadmap.h>
#include <signal.h>
#include <sys/ioctl.h>

/* A process that never stops making threads must not hold vmtop up, so the last try is kept. */
#define OPEN_TRIES 4

struct holder {
	GPtrArray *events;
	bool has_ended;
};

struct cpu_clocks {
	uint64_t cpu_interval_ns, thread_interval_ns;
	int program;
	GHashTable *holders; /* by pid, or EVERY_CPU */
};

static void event_close(void *event)
{
	perf_evsel__close(event);
	perf_evsel__delete(event);
}

static void holder_free(void *holder)
{
	g_ptr_array_unref(((struct holder *)holder)->events);
	g_free(holder);
}

static void hold(struct cpu_clocks *clocks, pid_t pid, GPtrArray *events)
{
	g_hash_table_insert(clocks->holders, GINT_TO_POINTER(pid),
			    g_memdup2(&(struct holder){ events }, sizeof(struct holder)));
}

struct cpu_clocks *cpu_clocks_new(uint64_t cpu_interval_ns, uint64_t thread_interval_ns,
				  int program)
{
	struct cpu_clocks clocks = { cpu_interval_ns, thread_interval_ns, program,
				     g_hash_table_new_full(NULL, NULL, NULL, holder_free) };

	return g_memdup2(&clocks, sizeof(clocks));
}

void cpu_clocks_free(struct cpu_clocks *clocks)
{
	g_hash_table_unref(clocks->holders);
	g_free(clocks);
}

static int attach_program(struct perf_evsel *clock, int program)
{
	for (int cpu = 0, fd; (fd = perf_evsel_fd(clock, cpu, 0)) >= 0; cpu++)
		if (fcntl(fd, F_SETFD, FD_CLOEXEC) || ioctl(fd, PERF_EVENT_IOC_SET_BPF, program))
			return -errno;
	return perf_evsel__enable(clock) ? -errno : 0;
}

/* A thread that has ended meanwhile is no failure. */
static bool add_event(const struct cpu_clocks *clocks, GPtrArray *events, pid_t tid)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period =
			tid == EVERY_CPU ? clocks->cpu_interval_ns : clocks->thread_interval_ns,
		.disabled = 1,
		.exclude_idle = 1,
		.inherit = tid != EVERY_CPU,
	};
	struct perf_cpu_map *cpus =
		tid == EVERY_CPU ? perf_cpu_map__new(NULL) : perf_cpu_map__dummy_new();
	struct perf_thread_map *threads = perf_thread_map__new_dummy();
	struct perf_evsel *clock = perf_evsel__new(&attr);
	int error;

	perf_thread_map__set_pid(threads, 0, tid);
	error = perf_evsel__open(clock, cpus, threads) ?: attach_program(clock, clocks->program);
	perf_cpu_map__put(cpus);
	perf_thread_map__put(threads);
	if (error)
		event_close(clock);
	else
		g_ptr_array_add(events, clock);
	errno = -error;
	return !error || error == -ESRCH;
}

/* If this fails, the earlier clocks stay. */
static bool open_on_cpus(struct cpu_clocks *clocks)
{
	g_autoptr(GPtrArray) events = g_ptr_array_new_with_free_func(event_close);

	if (!add_event(clocks, events, EVERY_CPU))
		return false;
	hold(clocks, EVERY_CPU, g_steal_pointer(&events));
	return true;
}

bool cpu_clocks_open(struct cpu_clocks *clocks, pid_t pid)
{
	GPtrArray *events;

	if (pid == EVERY_CPU)
		return open_on_cpus(clocks);
	events = g_ptr_array_new_with_free_func(event_close);
	hold(clocks, pid, events);
	/* A thread made meanwhile may or may not have inherited an event, so all are opened anew. */
	for (int tries = 1;; tries++) {
		g_autoptr(GArray) threads = proc_threads(pid), after = NULL;

		for (guint i = 0; i < threads->len; i++)
			if (!add_event(clocks, events, g_array_index(threads, pid_t, i)))
				return false;
		after = proc_threads(pid);
		if (tries == OPEN_TRIES || !after->len)
			return true;
		if (after->len == threads->len &&
		    !memcmp(after->data, threads->data, after->len * sizeof(pid_t)))
			return true;
		g_ptr_array_set_size(events, 0);
	}
}

static void add_reference(void *pid, void *holder, void *references)
{
	if (GPOINTER_TO_INT(pid) != EVERY_CPU)
		g_ptr_array_add(references, g_ptr_array_ref(((struct holder *)holder)->events));
}

void cpu_clocks_inherit(struct cpu_clocks *clocks, pid_t child, pid_t parent)
{
	const struct holder *holder = g_hash_table_lookup(clocks->holders, GINT_TO_POINTER(parent));
	GPtrArray *all;

	if (holder)
		return hold(clocks, child, g_ptr_array_ref(holder->events));
	if (g_hash_table_contains(clocks->holders, GINT_TO_POINTER(child)))
		return;
	/* The record of the fork was lost, so any of the open events may be the child's. */
	all = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
	g_hash_table_foreach(clocks->holders, add_reference, all);
	hold(clocks, child, all);
}

/* A holder stays for one sweep after its process has gone, as its last forks may be unreported. */
static gboolean had_ended(void *key, void *data, void *unused)
{
	struct holder *holder = data;
	pid_t pid = GPOINTER_TO_INT(key);

	if (holder->has_ended)
		return TRUE;
	holder->has_ended = pid != EVERY_CPU && kill(pid, 0) && errno == ESRCH;
	return FALSE;
}

void cpu_clocks_sweep(struct cpu_clocks *clocks)
{
	g_hash_table_foreach_remove(clocks->holders, had_ended, NULL);
}
