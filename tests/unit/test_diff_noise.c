// SPDX-License-Identifier: GPL-2.0-only
/* How often a gate holds, on made-up runs that a steady clock samples. All chance is seeded. */
#include "profile/run.h"
#include "view/diff/diff.h"
#include "unit.h"

#include <math.h>

#define HZ 199
#define PERIOD_MS (1000.0 / HZ)
#define PAIRS 200

enum {
	ENCODE,
	OTHER,
	IDLE,
	STAGES
};

/* A program that goes through its stages in rounds. */
struct model {
	double ms[STAGES]; /* of each in a round, on average */
	int rounds;	   /* or 0 for a server that is watched for WATCHED_MS */
	double speeds;	   /* a run takes up to this much more or less time, as a part of 1 */
};

#define WATCHED_MS 10000

static uint32_t bucket_of(struct profile *profile, const char *name, uint32_t line)
{
	struct frame frame = { profile_function(profile,
						&(struct function){ name, "a.lua", line }) };
	struct labels labels = { profile_stack(profile, 0, profile_frame(profile, &frame)) };

	return profile_bucket(profile, &labels);
}

/* A run does fixed work in rounds of uneven length. A server's work comes at random. */
static double stay_ms(const struct model *model, int stage, int round, GRand *random)
{
	if (!model->rounds)
		return -log(1 - g_rand_double(random)) * model->ms[stage];
	return model->ms[stage] * (1 + 0.5 * sin(round * (stage + 1.0))) *
	       g_rand_double_range(random, 0.9, 1.1);
}

static struct profile *sample(const struct model *model, GRand *random)
{
	struct profile *profile = profile_new();
	uint32_t buckets[] = { bucket_of(profile, "encode", 1), bucket_of(profile, "other", 9) };
	double slowness = 1 + model->speeds * g_rand_double_range(random, -1, 1);
	double now = 0, tick = g_rand_double(random) * PERIOD_MS;

	for (int round = 0; model->rounds ? round < model->rounds : now < WATCHED_MS; round++) {
		for (int stage = 0; stage < STAGES; stage++) {
			now += slowness * stay_ms(model, stage, round, random);
			while (tick < now) {
				if (stage != IDLE)
					profile_tick(profile, &(struct tick){ (uint32_t)tick,
									      buckets[stage], 1 });
				tick += PERIOD_MS;
			}
		}
	}
	profile->frequency = HZ;
	profile->duration_ms = (uint32_t)ceil(now);
	profile_set_run(profile, model->rounds, model->rounds);
	return profile;
}

struct outcome {
	int held, warned; /* of PAIRS */
};

/* Compares runs of the model with runs in which the two functions cost so many times as much. */
static struct outcome try_gate(const char *text, struct model model, double encode, double other)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct rule *rule = rule_parse_growth(text, NULL);
	struct model changed = model;
	struct outcome outcome = {};

	changed.ms[ENCODE] *= encode;
	changed.ms[OTHER] *= other;
	for (int pair = 0; pair < PAIRS; pair++) {
		g_autoptr(profile_t) first = sample(&model, random);
		g_autoptr(profile_t) second = sample(&changed, random);
		g_autoptr(selection_t) before = selection_new(first, &(struct filter){});
		g_autoptr(selection_t) after = selection_new(second, &(struct filter){});
		g_autoptr(diff_t) diff = diff_new(before, after, NULL, NULL);
		struct gate gate;

		ck_assert(diff_judge(diff, rule, &gate, NULL));
		outcome.held += gate.held;
		outcome.warned += gate.remark && strstr(gate.remark, "too short");
		g_free(gate.remark);
	}
	rule_free(rule);
	return outcome;
}

#define ON_ENCODE "func:encode>10"
#define assert_seldom(count) ck_assert_int_le(count, PAIRS / 20)
#define assert_nearly_always(count) ck_assert_int_ge(count, PAIRS - PAIRS / 20)

static void assert_sharp(const char *rule, struct model model)
{
	struct outcome unchanged = try_gate(rule, model, 1, 1);

	assert_seldom(unchanged.held);
	assert_seldom(unchanged.warned);
	assert_nearly_always(try_gate(rule, model, 1.3, 1).held);
}

/* Three seconds, in rounds that are much shorter than a tick, so that samples are independent. */
START_TEST(half_of_a_short_run_is_enough)
{
	assert_sharp(ON_ENCODE, (struct model){ { 0.75, 0.75 }, 2000, 0.01 });
}

START_TEST(a_smaller_function_is_enough_if_it_runs_for_long_at_a_time)
{
	assert_sharp(ON_ENCODE, (struct model){ { 30, 70 }, 25, 0.03 });
}

/* By Poisson's law, 400 samples could not show 18%. */
START_TEST(the_total_of_a_busy_thread_has_no_sampling_error)
{
	assert_sharp("total>10", (struct model){ { 1.2, 0.8 }, 1000, 0.02 });
}

START_TEST(a_gain_elsewhere_is_not_a_loss_here)
{
	assert_seldom(try_gate(ON_ENCODE, (struct model){ { 1.5, 1.5 }, 1000, 0.03 }, 1, 0.5).held);
}

START_TEST(the_speed_of_the_machine_is_not_blamed_on_a_function)
{
	assert_seldom(try_gate(ON_ENCODE, (struct model){ { 30, 30 }, 50, 0.2 }, 1, 1).held);
	assert_seldom(try_gate(ON_ENCODE, (struct model){ { 1.5, 1.5 }, 1000 }, 1.3, 1.3).held);
	assert_nearly_always(
		try_gate(ON_ENCODE, (struct model){ { 30, 30 }, 50 }, 1.3 * 1.2, 1.2).held);
	assert_nearly_always(try_gate(ON_ENCODE, (struct model){ { 1.5, 1.5 }, 1000 }, 2, 2).held);
}

START_TEST(a_gate_that_cannot_see_says_so)
{
	struct model small = { { 0.2, 1.8 }, 1000, 0.03 };
	struct outcome unchanged = try_gate(ON_ENCODE, small, 1, 1);
	struct outcome dearer = try_gate(ON_ENCODE, small, 1.3, 1);

	assert_seldom(unchanged.held);
	ck_assert_int_eq(dearer.held + dearer.warned, PAIRS);
}

START_TEST(chance_in_a_servers_load_is_noise)
{
	const struct model servers[] = { { { 1, 1, 8 } }, { { 40, 40, 120 } }, { { 50, 50 } } };

	for (size_t i = 0; i < G_N_ELEMENTS(servers); i++) {
		assert_seldom(try_gate(ON_ENCODE, servers[i], 1, 1).held);
		assert_seldom(try_gate("total>10", servers[i], 1, 1).held);
	}
	assert_nearly_always(try_gate(ON_ENCODE, servers[0], 2, 1).held);
}

UNIT_TESTS(half_of_a_short_run_is_enough,
	   a_smaller_function_is_enough_if_it_runs_for_long_at_a_time,
	   the_total_of_a_busy_thread_has_no_sampling_error, a_gain_elsewhere_is_not_a_loss_here,
	   the_speed_of_the_machine_is_not_blamed_on_a_function, a_gate_that_cannot_see_says_so,
	   chance_in_a_servers_load_is_noise)
