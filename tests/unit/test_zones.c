// SPDX-License-Identifier: GPL-2.0-only
/* Zones that are held across yields, in the scenes of tests/workloads/owners.lua on real VMs. */
#include "../tracee.h"
#include "saved_process.h"
#include "unit.h"

#include "process/memory.h"

static const char *const builds[] = { TRACEE_BUILDS };

static char *zones_of(struct process *process, const struct vmtop_record *record)
{
	static struct sample sample;
	GString *text = g_string_new("zones ");

	runtime_name(process, record, &sample);
	for (unsigned int i = 0; i < sample.zone_count; i++)
		g_string_append_printf(text, "%s%s", i ? "/" : "", sample.zones[i]);
	return g_string_free(text, FALSE);
}

/* Each stop is sampled once, so nothing is learnt but from the stops before it. */
static void play(const char *build, const char *scene, unsigned int stops)
{
	struct process *process;

	save_first_stop_of(build, "tests/workloads/owners.lua", scene);
	process = saved_attach();
	for (unsigned int i = 0; i < stops; i++) {
		g_autofree char *zones = NULL;

		save_one_record(&process->config);
		zones = zones_of(process, saved.records->pdata[i]);
		ck_assert_msg(g_str_equal(zones, saved.printed[i]), "%s, stop %u: %s, not %s",
			      build, i + 1, zones, saved.printed[i]);
		save_next_stop();
	}
	ck_assert_str_eq(saved.printed[stops], "zones end");
	runtime_detach(process);
	process_close(process);
}

#define SCENE(test, scene, stops)                                                                  \
	START_TEST(test)                                                                           \
	{                                                                                          \
		play(builds[_i], scene, stops);                                                    \
	}                                                                                          \
	END_TEST

SCENE(a_zone_stays_with_its_coroutine_from_the_first_sample, "held", 4)
SCENE(zones_that_are_closed_out_of_order_keep_their_names, "out_of_order", 3)
SCENE(nested_zones_stay_in_order_among_many_others, "nested", 7)
SCENE(a_zone_around_a_resume_covers_the_coroutine, "around_a_resume", 6)
SCENE(a_helper_opens_a_zone_for_its_caller, "helpers", 6)
SCENE(a_name_is_read_from_its_variable, "variables", 7)
SCENE(a_name_that_no_frame_has_is_not_guessed, "results", 4)
SCENE(branches_and_early_exits_leave_the_right_zones_open, "branches", 2)
SCENE(a_zone_with_no_owner_stays_the_vms, "no_owner", 3)
SCENE(stripped_bytecode_shows_its_zones, "stripped", 2)

int main(void)
{
	const TTest *const on_each_build[] = {
		a_zone_stays_with_its_coroutine_from_the_first_sample,
		a_helper_opens_a_zone_for_its_caller,
		a_name_is_read_from_its_variable,
		NULL,
	};
	const TTest *const once[] = {
		zones_that_are_closed_out_of_order_keep_their_names,
		nested_zones_stay_in_order_among_many_others,
		a_zone_around_a_resume_covers_the_coroutine,
		a_name_that_no_frame_has_is_not_guessed,
		branches_and_early_exits_leave_the_right_zones_open,
		a_zone_with_no_owner_stays_the_vms,
		stripped_bytecode_shows_its_zones,
		NULL,
	};

	return run_unit_tests(__FILE__, on_each_build, G_N_ELEMENTS(builds)) |
	       run_unit_tests(__FILE__, once, 1);
}
