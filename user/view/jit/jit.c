// SPDX-License-Identifier: GPL-2.0-only
/* The view jit: code that is not compiled and why, the aborts, the traces, and each compiler. */
#include "view/jit/jit.h"

#include "profile/runtime_info.h"

#include <string.h>

#define UNCOMPILED_ROWS 10
#define TRACE_ROWS 10
#define COMPILER_ROWS 10

static bool has_facts(const struct selection *selection, const char *topic)
{
	const struct profile *profile = selection->profile;

	if (selection->filter.pid)
		return profile_fact(profile, topic, selection->filter.pid);
	return json_object_size(json_object_get(profile->facts, topic));
}

/* Latency is mostly waiting, and says too little of what the CPU does to give advice on. */
static bool lacks_cpu_samples(const struct profile *profile)
{
	return unit_is_probed(profile->unit) || profile->latency;
}

static void say_why_not(struct report *report)
{
	const struct selection *selection = report->selection;
	const char *runtime = profile_runtime_without(selection->profile, RUNTIME_JIT);

	if (runtime)
		report_say(report, "%s has no JIT compiler: this view is for LuaJIT.", runtime);
	else if (lacks_cpu_samples(selection->profile))
		report_say(report, "The JIT view needs CPU samples: profile without --event.");
	else
		report_say(
			report,
			"This profile has no JIT facts. vmtop collects them while it samples a LuaJIT process; other tools' files have none.");
	json_object_update_new(report->json, json_pack("{s[] s[] s[] s[]}", "uncompiled", "aborts",
						       "traces", "compilers"));
}

/* Which traces make the events can be told, but not what uncompiled code costs. */
static void report_on_events(struct report *report)
{
	report_add(report, traces_table(report->selection), TRACE_ROWS);
	report_add(report, compilers_table(report->selection), COMPILER_ROWS);
	report_say(
		report,
		"Code that is not compiled, and the aborts that keep it so, are found only by sampling time: profile without --event.");
	json_object_update_new(report->json, json_pack("{s[] s[]}", "uncompiled", "aborts"));
}

static bool build_jit(struct report *report, GError **error)
{
	const struct selection *selection = report->selection;
	g_autoptr(jit_charges_t) charges = NULL;
	struct table *uncompiled;

	if (lacks_cpu_samples(selection->profile) ||
	    (!has_facts(selection, JIT_TOPIC) && !has_facts(selection, ABORTS_TOPIC))) {
		say_why_not(report);
		return true;
	}
	compiler_alarms(report);
	if (selection->profile->unit == UNIT_EVENTS) {
		report_on_events(report);
		return true;
	}
	charges = jit_charges_new(selection);
	uncompiled = uncompiled_table(charges);
	report_add(report, uncompiled, UNCOMPILED_ROWS);
	if (uncompiled->rows->len)
		jit_say_advice(report, charges);
	report_aborts(report, charges->seen);
	report_add(report, traces_table(selection), TRACE_ROWS);
	report_add(report, compilers_table(selection), COMPILER_ROWS);
	if (uncompiled->rows->len && !strcmp(selection->profile->backend, "poll"))
		report_note(
			report,
			"The poll back end sees no line in the running function, so one with several obstacles is charged to its innermost.");
	return true;
}

static const struct view jit_view = {
	.name = "jit",
	.summary = "hot code that is not compiled and why, aborts, traces, flushes",
	.build = build_jit,
	.flatten = flatten_jit,
};
REGISTER(views, jit_view);
