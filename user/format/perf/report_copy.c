// SPDX-License-Identifier: GPL-2.0-only
#include "format/perf/report_copy.h"

#include "format/input.h"
#include "format/pprof/recording.h"
#include "profile/filter.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* The ticks are written out whenever there are this many. */
#define BATCH (1 << 20)

struct report_copy {
	struct profile *profile;
	json_t *facts; /* the profile's own, without the notes that are only for the recording */
	uint64_t first_time;
	struct recording *recording;
	FILE *out;
	char *bytes;
	size_t size;
};

uint32_t report_copy_event(const struct perf_data *data, const size_t *counts)
{
	for (uint32_t event = 0; event < data->attrs->len; event++)
		if (counts[event])
			return event;
	return 0;
}

static bool counts_nanoseconds(const struct perf_data *data, const struct perf_event_attr *attr)
{
	if (attr->type == PERF_TYPE_SOFTWARE)
		return attr->config == PERF_COUNT_SW_CPU_CLOCK ||
		       attr->config == PERF_COUNT_SW_TASK_CLOCK;
	return perf_data_is_lua_event(data, attr);
}

static void describe_event(struct profile *profile, const struct perf_data *data,
			   const size_t *counts)
{
	uint32_t event = report_copy_event(data, counts);
	const struct perf_event_attr *attr = perf_data_attr(data, event);
	const char *name = profile_text(profile, perf_data_event_name(data, event) ?: "unnamed");
	bool is_time = counts_nanoseconds(data, attr);
	g_autofree char *note = g_strdup_printf(
		"The file has several events. This is the first, %s; perf report shows them all.",
		name);

	profile->backend = profile_text(profile, "perf");
	profile->unit = is_time ? UNIT_SAMPLES : UNIT_EVENTS;
	profile->event = profile_text(profile, is_time ? "" : name);
	profile->event_period = is_time || attr->freq ? 0 : attr->sample_period;
	profile->frequency = is_time || !attr->freq ? 0 : attr->sample_freq;
	while (++event < data->attrs->len)
		if (counts[event])
			profile_note(profile, note);
}

static void forget_counts(struct profile *profile)
{
	for_each_item(struct bucket, bucket, profile->buckets)
		*bucket = (struct bucket){ bucket->labels };
}

struct report_copy *report_copy_new(struct profile *profile, const struct perf_data *data,
				    const size_t *counts, uint64_t first_time)
{
	struct report_copy *copy = g_new0(struct report_copy, 1);

	copy->facts = profile->facts;
	profile->facts = json_deep_copy(profile->facts);
	describe_event(profile, data, counts);
	forget_counts(profile);
	g_array_set_size(profile->ticks, 0);
	g_array_set_size(profile->gauges, 0);
	profile->duration_ms = 0;
	/* A lost capture leaves a sample of unknown stack, and the file says what perf lost. */
	profile->lost = 0;

	copy->profile = profile;
	copy->first_time = first_time;
	copy->out = open_memstream(&copy->bytes, &copy->size);
	copy->recording = recording_new(copy->out);
	return copy;
}

/* A capture on perf's event may not see the kernel, whose frames have names only in perf. */
static void add_kernel(struct profile *profile, const struct perf_sample *sample,
		       struct labels *labels)
{
	struct function kernel = { "[kernel]", "[kernel]", .kind = FUNCTION_KERNEL };
	unsigned int depth = 0;

	if (sample->cpumode != PERF_RECORD_MISC_KERNEL || labels->flags & LABEL_KERNEL)
		return;
	labels->flags |= LABEL_KERNEL;
	for_each_caller(at, profile, labels->stack)
		depth++;
	if (!(sample->attr->sample_type & PERF_SAMPLE_CALLCHAIN) || !depth ||
	    depth >= PROFILE_MAX_FRAMES)
		return;
	labels->stack = profile_stack(
		profile, labels->stack,
		profile_frame(profile, &(struct frame){ profile_function(profile, &kernel) }));
}

void report_copy_add(struct report_copy *copy, const struct perf_sample *sample,
		     const struct labels *labels)
{
	struct profile *profile = copy->profile;
	struct labels own = *labels;
	uint64_t time_us = (sample->time - copy->first_time) / 1000;
	struct tick tick = {
		.ms = MIN(time_us / 1000, G_MAXINT32),
		.us = time_us % 1000,
		.value = MIN(sample->period, G_MAXUINT32),
		.objects = profile->unit == UNIT_EVENTS,
	};

	add_kernel(profile, sample, &own);
	tick.bucket = profile_bucket(profile, &own);
	profile_tick(profile, &tick);
	profile->duration_ms = MAX(profile->duration_ms, tick.ms);
	if (profile->ticks->len == BATCH) {
		recording_append(copy->recording, profile, RECORDING_GOES_ON, NULL);
		g_array_set_size(profile->ticks, 0);
	}
}

GBytes *report_copy_finish(struct report_copy *copy)
{
	GBytes *bytes;

	recording_append(copy->recording, copy->profile, RECORDING_ENDS, NULL);
	g_array_set_size(copy->profile->ticks, 0);
	json_decref(copy->profile->facts);
	copy->profile->facts = copy->facts;
	recording_free(copy->recording);
	fclose(copy->out);
	bytes = g_bytes_new_with_free_func(copy->bytes, copy->size, free, copy->bytes);
	g_free(copy);
	return bytes;
}

static int earliest_first(const void *left, const void *right)
{
	const struct tick *a = left, *b = right;

	return COMPARE(tick_time_us(a), tick_time_us(b));
}

bool report_copy_read(const struct perf_data *data, const char *name, struct profile *profile,
		      GError **error)
{
	g_autoptr(input_t) input = NULL;
	int fd = memfd_create("recording", MFD_CLOEXEC);
	ssize_t written = fd < 0 ? -1 : pwrite(fd, data->recording.start, data->recording.size, 0);

	if (written != (ssize_t)data->recording.size) {
		(void)fail(error, "cannot read %s: %s", name, g_strerror(errno));
		if (fd >= 0)
			close(fd);
		return false;
	}
	input = input_new(fd, name);
	for_each_registered(reader, readers)
		if (!strcmp(reader->name, "recording") && !reader->read(input, profile, error))
			return false;
	if (input->error)
		return fail(error, "%s", input->error->message);
	/* The reader drops the ticks of a recording that has too many, and they are the counts. */
	if (!profile->ticks->len)
		return fail(error, "%s has too many samples, or none: use perf report", name);
	forget_counts(profile);
	g_array_sort(profile->ticks, earliest_first);
	return true;
}
