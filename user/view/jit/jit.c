// SPDX-License-Identifier: GPL-2.0-only
/* The view jit: code that is not compiled and why, the traces, and the health of each compiler. */
#include "view/jit/jit.h"

#include "profile/runtime_info.h"

#include <string.h>

#define UNCOMPILED_ROWS 10
#define TRACE_ROWS 10
#define COMPILER_ROWS 10
#define NAMES_PER_REMEDY 3

static bool has_facts(const struct selection *selection)
{
	const struct profile *profile = selection->profile;

	return selection->filter.pid ? !!profile_fact(profile, JIT_TOPIC, selection->filter.pid) :
				       json_object_size(json_object_get(profile->facts, JIT_TOPIC));
}

static void say_why_not(struct report *report)
{
	const struct selection *selection = report->selection;
	const char *runtime = profile_runtime_without(selection->profile, RUNTIME_JIT);

	if (runtime)
		report_say(report, "%s has no JIT compiler: this view is for LuaJIT.", runtime);
	else if (selection->profile->unit != UNIT_SAMPLES)
		report_say(report, "The JIT view needs CPU samples: profile without --event.");
	else
		report_say(
			report,
			"This profile has no JIT facts. vmtop collects them while it samples a LuaJIT process; other tools' files have none.");
	json_object_update_new(report->json,
			       json_pack("{s[] s[] s[]}", "uncompiled", "traces", "compilers"));
}

/* One sentence for each remedy among the rows that people see. */
static void say_remedies(struct report *report, const struct table *table)
{
	int label = table_column(table, "label"), remedy = table_column(table, "remedy");
	g_autoptr(GHashTable) said = g_hash_table_new(g_str_hash, g_str_equal);
	guint rows = table_visible_rows(table);

	for (guint i = 0; i < rows; i++) {
		const char *text = table_row(table, i)->cells[remedy].text;
		const char *names[NAMES_PER_REMEDY + 2] = {};
		g_autofree char *list = NULL;
		unsigned int count = 0;

		if (!g_hash_table_add(said, (char *)text))
			continue;
		for (guint j = i; j < rows && count <= NAMES_PER_REMEDY; j++) {
			const union cell *cells = table_row(table, j)->cells;

			if (strcmp(cells[remedy].text, text) != 0 ||
			    g_strv_contains(names, cells[label].text))
				continue;
			names[count] = count < NAMES_PER_REMEDY ? cells[label].text : "...";
			count++;
		}
		list = g_strjoinv(", ", (char **)names);
		report_say(report, "%s: %s", list, text);
	}
}

static bool build_jit(struct report *report, GError **error)
{
	const struct selection *selection = report->selection;
	struct table *uncompiled;

	if (!has_facts(selection)) {
		say_why_not(report);
		return true;
	}
	compiler_alarms(report);
	uncompiled = uncompiled_table(selection);
	report_add(report, uncompiled, UNCOMPILED_ROWS);
	say_remedies(report, uncompiled);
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
	.summary = "hot code that is not compiled and why, traces, compiler health",
	.build = build_jit,
};
REGISTER(views, jit_view);
