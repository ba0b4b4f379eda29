// SPDX-License-Identifier: GPL-2.0-only
#include "random_profile.h"

#include "format/input.h"
#include "profile/compact.h"
#include "profile/filter.h"
#include "profile/sample.h"
#include "profile/variant.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define below(limit) ((uint32_t)g_rand_int_range(random, 0, limit))

static const char *const texts[] = { "a",	  "b",	  "init",   "a;b c",   "\033[2J",
				     "\xff\xfe?", "物理", "=\"x\"", "a/h.lua", "b/h.lua" };

static const char *any_text(GRand *random)
{
	return texts[below(G_N_ELEMENTS(texts))];
}

struct profile *random_profile_new(GRand *random)
{
	struct profile *profile = profile_new();

	profile->unit = below(3);
	profile->backend = profile_text(profile, any_text(random));
	profile->frequency = below(10000);
	profile->period_ns = below(1000000);
	profile->start_ns = (int64_t)below(G_MAXINT32) << 30;
	profile->wall = below(2);
	profile->latency = profile->wall && profile->unit == UNIT_SAMPLES && below(2);
	return profile;
}

static void random_sample(GRand *random, struct sample *sample)
{
	sample->labels = (struct labels){
		.pid = 1 + below(3),
		.tid = below(2) ? G_MAXUINT32 : 7,
		.trace = below(3),
		.state = below(STATE_UNKNOWN + 1),
		.detail = below(VMTOP_DETAILS),
		.flags = below(2 * LABEL_RUNNABLE),
	};
	sample->value = below(20) ? 1 : g_rand_int(random);
	sample->objects = below(20) ? 0 : g_rand_int(random);
	sample->route = below(2) ? any_text(random) : NULL;
	sample->fiber = below(4) ? NULL : any_text(random);
	sample->request = below(2) ? g_rand_int(random) : 0;
	sample->zone_count = below(100) ? below(3) : SAMPLE_MAX_ZONES;
	for (unsigned int i = 0; i < sample->zone_count; i++)
		sample->zones[i] = texts[below(2)];
	sample->frame_count = below(100) ? below(6) : PROFILE_MAX_FRAMES;
	for (unsigned int i = 0; i < sample->frame_count; i++) {
		struct sample_frame *frame = &sample->frames[i];

		/* Names of every rank arrive for one function, in any order. */
		frame->function.name_rank = below(G_N_ELEMENTS(texts));
		frame->function.name =
			frame->function.name_rank ? texts[frame->function.name_rank] : "";
		frame->function.file = any_text(random);
		frame->function.line = below(4);
		frame->function.kind = below(FUNCTION_MARKER + 1);
		frame->function.fingerprint = below(4) ? 0 : UINT64_MAX - below(2);
		frame->function.twin = frame->function.fingerprint ? below(2) : 0;
		frame->line = below(3);
		frame->inlined = below(2);
	}
}

void random_profile_grow(struct profile *profile, guint32 seed, int samples)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	g_autofree struct sample *sample = g_new0(struct sample, 1);
	struct profile_process process = { 1 + below(3), any_text(random), "luajit", "2.1",
					   "",		 below(3) };

	for (int i = 0; i < samples; i++) {
		random_sample(random, sample);
		if (below(10))
			profile_add_sample(profile, sample,
					   profile->duration_ms * UINT64_C(1000) + below(1000000));
		else
			profile_count(profile, profile_sample_bucket(profile, sample),
				      (uint64_t)sample->value << 8, sample->objects);
	}
	for (uint32_t kind = 0; kind < GAUGE_KINDS; kind++) {
		struct gauge gauge = { profile->duration_ms, process.pid, kind,
				       (uint64_t)seed << 8 };

		g_array_append_val(profile->gauges, gauge);
	}
	profile_set_process(profile, &process);
	profile_set_fact(
		profile, "jit", process.pid,
		json_pack("{s[i,f,n,b] ss}", "list", (int)below(9), 0.1, true, "é", "\"x\""));
	profile_note(profile, any_text(random));
	profile->lost += below(3);
	profile->duration_ms += 1000;
}

static char *describe_labels(const struct profile *profile, const struct labels *labels)
{
	GString *text = g_string_new(NULL);

	g_string_printf(text, "%u %u %u %u %u %u %s|%s", labels->pid, labels->tid, labels->trace,
			labels->state, labels->detail, labels->flags,
			profile_route_at(profile, labels->route),
			profile_fiber_at(profile, labels->fiber));
	for (uint32_t at = labels->zone; at; at = profile_zone_at(profile, at)->parent)
		g_string_append_printf(text, " <%s>", profile_zone_at(profile, at)->name);
	for_each_caller(at, profile, labels->stack) {
		const struct frame *frame = stack_frame(profile, at);
		const struct function *function = profile_function_at(profile, frame->function);

		g_string_append_printf(text, " (%s|%s|%u %u %u %u %u %" PRIx64 ")", function->name,
				       function->file, function->line, function->kind,
				       function_name_is_identity(function) ? 0 :
									     function->name_rank,
				       frame->line, frame->inlined, function_variant(function));
	}
	return g_string_free(text, FALSE);
}

static int compare_lines(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

#define add_line(lines, ...) g_ptr_array_add(lines, g_strdup_printf(__VA_ARGS__))

char *profile_description(const struct profile *profile)
{
	g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GPtrArray) labels = g_ptr_array_new_with_free_func(g_free);
	g_autofree char *facts = json_dumps(profile->facts, JSON_SORT_KEYS);

	add_line(lines, "%d %s %u %lu %ld %u %lu %d %d %s", profile->unit, profile->backend,
		 profile->frequency, profile->period_ns, profile->start_ns, profile->duration_ms,
		 profile->lost, profile->wall, profile->latency, facts);
	for (guint id = 0; id < profile->buckets->len; id++) {
		const struct bucket *bucket = profile_bucket_at(profile, id);

		g_ptr_array_add(labels, describe_labels(profile, &bucket->labels));
		add_line(lines, "bucket %s %lu %lu", (char *)labels->pdata[id], bucket->value,
			 bucket->objects);
	}
	for (guint i = 0; i < profile->ticks->len; i++) {
		const struct tick *tick = &g_array_index(profile->ticks, struct tick, i);

		add_line(lines, "tick %u %u %u %u %s %u %u", i, tick->ms, tick->us, tick->request,
			 (char *)labels->pdata[tick->bucket], tick->value, tick->objects);
	}
	for (guint i = 0; i < profile->gauges->len; i++) {
		const struct gauge *gauge = &g_array_index(profile->gauges, struct gauge, i);

		add_line(lines, "gauge %u %u %u %u %lu", i, gauge->ms, gauge->pid, gauge->kind,
			 gauge->value);
	}
	for_each_process(process, profile)
		add_line(lines, "process %u %s %s %s %s %u %d", process->pid, process->command,
			 process->runtime, process->build, process->container, process->vms,
			 process->ended);
	g_ptr_array_sort(lines, compare_lines);
	g_ptr_array_add(lines, NULL);
	return g_strjoinv("\n", (char **)lines->pdata);
}

struct profile *profile_from_bytes(const void *bytes, size_t size, GError **error)
{
	int fd = memfd_create("input", 0);
	g_autoptr(input_t) input = NULL;

	if (pwrite(fd, bytes, size, 0) != (ssize_t)size)
		abort();
	input = input_new(fd, "input");
	return input_read_profile(input, error);
}
