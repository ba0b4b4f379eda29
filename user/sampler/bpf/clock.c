// SPDX-License-Identifier: GPL-2.0-only
#include "sampler/bpf/clock.h"

#include "sampler/perf_fd.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <perf/cpumap.h>
#include <perf/evsel.h>
#include <perf/threadmap.h>
#include <sys/ioctl.h>

static int attach_program(struct perf_evsel *clock, int program)
{
	for (int cpu = 0, fd; (fd = perf_evsel_fd(clock, cpu, 0)) >= 0; cpu++)
		if (fcntl(fd, F_SETFD, FD_CLOEXEC) || ioctl(fd, PERF_EVENT_IOC_SET_BPF, program))
			return -errno;
	return perf_evsel__enable(clock) ? -errno : 0;
}

struct perf_evsel *clock_open(pid_t tid, uint64_t period_ns, int program)
{
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = period_ns,
		.disabled = 1,
		.exclude_idle = 1,
		.inherit = tid != ALL_THREADS,
	};
	struct perf_cpu_map *cpus =
		tid == ALL_THREADS ? perf_cpu_map__new(NULL) : perf_cpu_map__dummy_new();
	struct perf_thread_map *threads = perf_thread_map__new_dummy();
	struct perf_evsel *clock = perf_evsel__new(&attr);
	int error;

	perf_thread_map__set_pid(threads, 0, tid);
	error = perf_evsel__open(clock, cpus, threads) ?: attach_program(clock, program);
	perf_cpu_map__put(cpus);
	perf_thread_map__put(threads);
	if (!error)
		return clock;
	clock_close(clock);
	errno = -error;
	return NULL;
}

void clock_close(void *clock)
{
	perf_evsel__close(clock);
	perf_evsel__delete(clock);
}
