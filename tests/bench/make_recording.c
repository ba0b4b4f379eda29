// SPDX-License-Identifier: GPL-2.0-only
/*
 * Usage: make_recording SAMPLES > FILE
 * Writes what vmtop record would of a made-up server, second by second: 32 workers at 199 Hz, in
 * 5,000 functions, on 20,000 call paths of 8 to 40 frames, a few of them far busier than the rest.
 */
#include "format/pprof/recording.h"
#include "profile/compact.h"
#include "profile/sample.h"

#include <math.h>
#include <stdlib.h>

#define WORKERS 32
#define FREQUENCY 199
#define JITTER_US 8 /* how late a timer's interrupt may come */
#define FUNCTIONS 5000
#define FILES 300
#define PATHS 20000
#define MIN_DEPTH 8
#define MAX_DEPTH 40
#define ZONES 12

struct path {
	int depth;
	int functions[MAX_DEPTH]; /* root first */
};

static struct path paths[PATHS];
static struct function functions[FUNCTIONS];
static GRand *dice;

/* Zipf's law: the chance of n falls as 1/n. */
static int popular(int count)
{
	return (int)pow(count, g_rand_double(dice)) - 1;
}

static void make_program(void)
{
	for (int i = 0; i < FUNCTIONS; i++)
		functions[i] =
			(struct function){ g_strdup_printf("function_%d", i),
					   g_strdup_printf("/srv/app/plugins/plugin_%d/handler.lua",
							   i % FILES),
					   1 + i / FILES * 20 };
	/* Each path leaves an earlier one a few frames from its end. */
	for (int i = 0; i < PATHS; i++) {
		struct path *path = &paths[i];
		int shared;

		*path = paths[g_rand_int_range(dice, 0, MAX(i, 1))];
		shared = path->depth - g_rand_int_range(dice, 0, 5);
		shared = CLAMP(shared, 0, MAX_DEPTH - 1);
		path->depth = shared + g_rand_int_range(dice, 1, 7);
		path->depth = CLAMP(path->depth, MIN_DEPTH, MAX_DEPTH);
		for (int at = shared; at < path->depth; at++)
			path->functions[at] = g_rand_int_range(dice, 0, FUNCTIONS);
	}
}

static void add_sample(struct profile *profile, uint32_t pid, uint64_t time_us)
{
	static struct sample sample = { .value = 1, .zone_count = 1 };
	int index = popular(PATHS);
	const struct path *path = &paths[PATHS - 1 - index];
	enum vmtop_state state = (index + popular(3)) % VMTOP_STATES;

	sample.labels = (struct labels){ .pid = pid, .tid = pid, .state = state };
	sample.labels.trace = state == VMTOP_COMPILED ? 1 + index % 900 : 0;
	sample.zones[0] = functions[index % ZONES].name;
	sample.frame_count = path->depth;
	for (int i = 0; i < path->depth; i++) {
		const struct function *function = &functions[path->functions[path->depth - 1 - i]];

		sample.frames[i] = (struct sample_frame){ *function, function->line + 1 };
	}
	sample.frames[0].line += popular(6);
	profile_add_sample(profile, &sample, time_us + g_rand_int_range(dice, 0, JITTER_US));
}

int main(int argc, char **argv)
{
	g_autoptr(recording_t) recording = recording_new(stdout);
	g_autoptr(profile_t) profile = profile_new();
	long left = argc == 2 ? strtol(argv[1], NULL, 10) : 0;

	dice = g_rand_new_with_seed(1);
	make_program();
	profile->frequency = FREQUENCY;
	for (uint32_t pid = 1; pid <= WORKERS; pid++)
		profile_set_process(profile, &(struct profile_process){ pid, "nginx", "luajit" });
	while (left > 0) {
		enum recording_step step;

		for (int i = 0; i < FREQUENCY * WORKERS && left; i++, left--)
			add_sample(profile, 1 + i % WORKERS,
				   profile->duration_ms * UINT64_C(1000) +
					   i * UINT64_C(1000000) / FREQUENCY / WORKERS);
		profile->duration_ms += 1000;
		step = recording_wants_restart(profile) ? RECORDING_RESTARTS : RECORDING_GOES_ON;
		if (!recording_append(recording, profile, left ? step : RECORDING_ENDS, NULL))
			return 1;
		g_array_set_size(profile->ticks, 0);
		if (step == RECORDING_RESTARTS) {
			g_autoptr(profile_t) full = profile;

			profile = profile_successor(full);
		}
	}
	return 0;
}
