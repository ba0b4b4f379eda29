// SPDX-License-Identifier: GPL-2.0-only
/* The keys, and what the figures mean. */
#include "profile/label.h"
#include "profile/runtime_info.h"
#include "screen/screen.h"
#include "view/tables.h"

#define TERM_WIDTH 22

static struct pager pager;

static void explain(enum role role, const char *term, const char *meaning)
{
	int term_width = MIN(TERM_WIDTH, pager.area.width / 3);
	g_auto(GStrv) wrapped = pen_wrap(meaning, pager.area.width - term_width - 1);

	for (char **line = wrapped; *line; line++) {
		struct pen pen = pager_line(&pager), left = pen_cut(&pen, term_width);

		if (line == wrapped)
			pen_format(&left, role, " %s", term);
		pen_text(&pen, ROLE_TEXT, *line);
	}
}

static void explain_event_figures(const struct profile *profile)
{
	g_autofree char *events = g_strdup_printf("How often %s happened", profile->event);

	explain(ROLE_STRONG, "Events", events);
	explain(ROLE_STRONG, "Samples",
		"The stacks that counts are estimated from, where not every event was taken");
	explain(ROLE_STRONG, "Self", "Events in the function itself");
	explain(ROLE_STRONG, "Total", "Events in it and in all that it calls");
	explain(ROLE_STRONG, "Bars", "As long as the share, and coloured by state");
	explain(ROLE_STRONG, "Modules",
		"Events in a file's own code, and in the builtins and C that it calls");
	explain(ROLE_STRONG, "Lost", "Events that no stack stands for, since the start");
	explain(ROLE_STRONG, "Incomplete", "Events whose stack could not be read whole");
}

static void explain_figures(void)
{
	explain(ROLE_STRONG, "Self", "Spent in the function itself");
	explain(ROLE_STRONG, "Total", "Spent in it and in all that it calls");
	explain(ROLE_STRONG, "Bars", "As long as the share, and coloured by state");
	explain(ROLE_STRONG, "Modules",
		"Spent in a file's own code, and in the builtins and C that it calls. Zones take the pane once there are any: see zones, under 9");
	explain(ROLE_STRONG, "CPU", "The target's use, where 100% is one core");
	explain(ROLE_STRONG, "Lost", "Samples that vmtop was too slow to read, since the start");
	explain(ROLE_STRONG, "Incomplete", "Samples whose stack could not be read whole");
}

static void draw(struct screen *screen, struct area area)
{
	pager_begin(&pager, area);
	pager_title(&pager, "Keys");
	for (const struct binding *binding = bindings; binding->help; binding++)
		explain(ROLE_ACCENT, binding->names, binding->help);
	explain(ROLE_ACCENT, "Mouse", "Click a tab, key, heading or row; scroll with the wheel");
	pager_title(&pager, "States");
	for (int state = 0; state < VMTOP_STATES; state++) {
		g_autofree char *term =
			g_strdup_printf("%s %s", theme_letter(state), state_name(state));
		const char *meaning = profile_state_meaning(screen->profile, state);

		if (meaning)
			explain(ROLE_SHADE + state, term, meaning);
	}
	if (screen->selection->has_unknown)
		explain(ROLE_SHADE + STATE_UNKNOWN, "# Unknown",
			"vmtop could not tell; the stack says why");
	if (screen->profile->unit != UNIT_EVENTS)
		explain(ROLE_SHADE + PART_WAITING, "w waiting",
			screen->profile->latency ? "Suspended or blocked, in any state" :
						   "Off the CPU, in any state");
	pager_title(&pager, "Figures");
	if (screen->profile->latency)
		explain(ROLE_STRONG, "In flight",
			"The mean number of requests. Every share is of their time, running or waiting");
	if (screen->profile->unit == UNIT_EVENTS)
		explain_event_figures(screen->profile);
	else
		explain_figures();
	if (!profile_runtime_without(screen->profile, RUNTIME_JIT))
		explain(ROLE_STRONG, UNCERTAIN_MARK " in source", UNCERTAIN_MEANING);
	pager_end(&pager);
}

struct page help_page = { .draw = draw, .pager = &pager };
