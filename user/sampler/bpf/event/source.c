// SPDX-License-Identifier: GPL-2.0-only
/*
 * Opens one of perf's events for the programs of event.bpf.h, and reads the threads' runs.
 *
 * Each CPU has an event, so that no thread is missed however brief it is. A tracepoint needs only
 * one, which stays disabled: the kernel runs a tracepoint's programs wherever it fires.
 */
#include "sampler/bpf/bpf.h"

#include "base/array.h"
#include "sampler/bpf/event/run.h"
#include "sampler/bpf/sample.skel.h"
#include "sampler/perf_event/spec.h"

#include <bpf/bpf.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define READ_AT_ONCE 1024

/* The least that an event can be mapped with: a header and a page of records. */
#define LOG_SIZE (2UL * getpagesize())

/* What read() gives, with PERF_FORMAT_TOTAL_TIME_RUNNING. */
struct reading {
	uint64_t count, running_ns;
};

struct opened {
	int fd, cpu;
	struct perf_event_mmap_page *log; /* for a counter that can be throttled, or NULL */
};

struct event_source {
	struct sample_bpf *programs;
	struct event_spec spec;
	GArray *opened; /* of struct opened */
};

static void opened_clear(void *data)
{
	struct opened *opened = data;

	if (opened->log)
		munmap(opened->log, LOG_SIZE);
	close(opened->fd);
}

void event_source_leave_out(struct sample_bpf *programs)
{
	bpf_program__set_autoload(programs->progs.on_counter, false);
	bpf_program__set_autoload(programs->progs.on_tracepoint, false);
	bpf_map__set_autocreate(programs->maps.runs, false);
}

static struct bpf_program *program_for(const struct event_source *source)
{
	if (source->spec.attr.type == PERF_TYPE_TRACEPOINT)
		return source->programs->progs.on_tracepoint;
	return source->programs->progs.on_counter;
}

/* A counter interrupts as perf would have it. All other events are thinned by the program. */
static void set_pace(struct event_source *source, const struct sampler_request *request)
{
	struct perf_event_attr *attr = &source->spec.attr;

	if (event_comes_singly(&source->spec)) {
		attr->sample_period = 1;
		source->programs->rodata->events_come_singly = true;
		source->programs->rodata->fixed_length = request->event_period;
		if (request->event_frequency)
			source->programs->rodata->fixed_run_ns =
				NSEC_PER_SEC / request->event_frequency;
	} else if (request->event_period) {
		attr->sample_period = request->event_period;
	} else {
		attr->freq = 1;
		attr->sample_freq = request->frequency;
	}
}

struct event_source *event_source_new(struct sample_bpf *programs,
				      const struct sampler_request *request, GError **error)
{
	struct event_source source = { .programs = programs };

	if (!event_spec_parse(request->event, &source.spec, error))
		return NULL;
	if (source.spec.attr.type == PERF_TYPE_TRACEPOINT && !context_prepare(programs) &&
	    !g_str_has_prefix(source.spec.name, "syscalls:") &&
	    !g_str_has_prefix(source.spec.name, "raw_syscalls:")) {
		(void)fail(
			error,
			"on this kernel vmtop cannot tell whether %s fires in an interrupt: use vmtop perf record",
			source.spec.name);
		return NULL;
	}
	set_pace(&source, request);
	source.spec.attr.disabled = 1;
	source.spec.attr.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING;
	/* Otherwise it would take turns with other counters, and miss events meanwhile. */
	source.spec.attr.pinned = 1;
	programs->rodata->events_wake = !event_is_of_scheduler(&source.spec);
	programs->bss->takes_events = true;
	programs->bss->awaits_launch = request->launches;
	bpf_program__set_autoload(program_for(&source), true);
	bpf_map__set_autocreate(programs->maps.runs, true);
	source.opened = g_array_new(FALSE, FALSE, sizeof(struct opened));
	g_array_set_clear_func(source.opened, opened_clear);
	return g_memdup2(&source, sizeof(source));
}

void event_source_free(struct event_source *source)
{
	g_array_unref(source->opened);
	g_free(source);
}

static bool refuse(const struct event_source *source, int cause, GError **error)
{
	const struct perf_event_attr *attr = &source->spec.attr;
	const char *name = source->spec.name;

	if (cause == EACCES || cause == EPERM)
		return fail(error, "no permission to sample %s: run vmtop with sudo", name);
	if (cause == EBUSY)
		return fail(error, "no counter is free for %s: end other profilers first", name);
	if (cause == ENOENT || cause == ENODEV)
		return fail(
			error,
			"this machine cannot count %s; most virtual machines have no hardware counters. perf list shows the events that it has",
			name);
	if (attr->freq &&
	    attr->sample_freq >
		    (uint64_t)proc_setting("kernel/perf_event_max_sample_rate", G_MAXLONG))
		return fail(
			error,
			"the kernel will not sample %s that often: lower -F, or raise kernel.perf_event_max_sample_rate with sysctl",
			name);
	return fail(error,
		    "the kernel will not sample %s (%s): choose another event from perf list", name,
		    g_strerror(cause));
}

/* The kernel turns an event off for good when its CPU goes offline, and its time stands still. */
static bool is_counting(const struct opened *opened)
{
	struct reading before, after;

	return read(opened->fd, &before, sizeof(before)) == sizeof(before) &&
	       read(opened->fd, &after, sizeof(after)) == sizeof(after) &&
	       after.running_ns != before.running_ns;
}

/* Returns 0, or an errno. */
static int open_on(struct event_source *source, int cpu)
{
	const struct perf_event_attr *attr = &source->spec.attr;
	struct opened opened = {
		(int)syscall(SYS_perf_event_open, attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC),
		cpu,
	};
	struct reading reading;

	if (opened.fd < 0)
		return errno;
	if (!event_comes_singly(&source->spec)) {
		void *log = mmap(NULL, LOG_SIZE, PROT_READ, MAP_SHARED, opened.fd, 0);

		opened.log = log == MAP_FAILED ? NULL : log;
	}
	g_array_append_val(source->opened, opened);
	if (ioctl(opened.fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(program_for(source))))
		return errno;
	if (attr->type == PERF_TYPE_TRACEPOINT)
		return 0;
	if (ioctl(opened.fd, PERF_EVENT_IOC_ENABLE, 0))
		return errno;
	/* A pinned event that has got no counter reads as empty. */
	return read(opened.fd, &reading, sizeof(reading)) ? 0 : EBUSY;
}

bool event_source_open(struct event_source *source, GError **error)
{
	for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++) {
		int cause = open_on(source, cpu);

		/* That is what a CPU that is offline gives. */
		if (cause && cause != ENODEV)
			return refuse(source, cause, error);
		if (!cause && source->spec.attr.type == PERF_TYPE_TRACEPOINT)
			break;
	}
	return source->opened->len || refuse(source, ENODEV, error);
}

static bool is_open_on(const struct event_source *source, int cpu)
{
	for_each_item(const struct opened, opened, source->opened)
		if (opened->cpu == cpu)
			return true;
	return false;
}

bool event_source_reopen(struct event_source *source)
{
	bool has_new = false;

	if (source->spec.attr.type == PERF_TYPE_TRACEPOINT)
		return false;
	for (guint i = source->opened->len; i--;)
		if (!is_counting(&g_array_index(source->opened, struct opened, i)))
			g_array_remove_index(source->opened, i);
	for (int cpu = 0; cpu < libbpf_num_possible_cpus(); cpu++)
		if (!is_open_on(source, cpu) && open_on(source, cpu) != ENODEV)
			has_new = true;
	return has_new;
}

void event_source_stop(struct event_source *source)
{
	source->programs->bss->takes_events = false;
}

/* The program keeps all samples from perf, so any record in a log is a PERF_RECORD_THROTTLE. */
bool event_source_was_throttled(const struct event_source *source)
{
	for_each_item(const struct opened, opened, source->opened)
		if (opened->log && opened->log->data_head)
			return true;
	return false;
}

static struct count_reading reading_of(const struct event_run *run, bool is_last)
{
	return (struct count_reading){
		{ is_last ? COUNT_LAST_RUN : COUNT_RUN, run->pid, run->tid },
		{ .tails = run->tails,
		  .has_vm = run->has_vm,
		  .unsampled =
			  run->unsampled + (is_last && run->seen < run->drawn ? run->seen : 0) },
	};
}

static bool is_over(const struct event_source *source, const struct event_run *run)
{
	return !source->programs->bss->takes_events ||
	       (tgkill((pid_t)run->pid, (pid_t)run->tid, 0) && errno == ESRCH);
}

GArray *event_source_read(struct event_source *source, pid_t ended)
{
	GArray *readings = g_array_new(FALSE, FALSE, sizeof(struct count_reading));
	int map = bpf_map__fd(source->programs->maps.runs), status = 0;
	static struct event_run runs[READ_AT_ONCE];
	static uint32_t ids[READ_AT_ONCE];
	uint32_t position = 0;

	while (!status) {
		uint32_t count = READ_AT_ONCE, from = position;

		status = bpf_map_lookup_batch(map, &from, &position, ids, runs, &count, NULL);
		for (uint32_t i = 0; (!status || status == -ENOENT) && i < count; i++) {
			struct count_reading reading;
			bool is_last;

			if (ended && runs[i].pid != (uint32_t)ended)
				continue;
			/* It is read again, as the thread may have gone on until just now. */
			is_last = (ended || is_over(source, &runs[i])) &&
				  !bpf_map_lookup_and_delete_elem(map, &ids[i], &runs[i]);

			reading = reading_of(&runs[i], is_last);
			g_array_append_val(readings, reading);
		}
	}
	return readings;
}
