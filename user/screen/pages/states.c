// SPDX-License-Identifier: GPL-2.0-only
/* The pane of states: for each a share, a bar, and a strip that shows its history. */
#include "screen/screen.h"

#include "profile/runtime_info.h"
#include "view/tables.h"

#include <string.h>

#define NAME_WIDTH ((int)strlen("Garbage Collector"))
#define SHORT_NAME_WIDTH ((int)strlen("Interpreted"))
#define SHARE_WIDTH ((int)strlen(" 100.0% "))
#define WIDTH_FOR_NAMES 42
#define MAX_BAR 30
#define MIN_STRIP 6
#define LIVE_STEP_MS 1000
#define MIN_STEP_MS 100

/* This is made when first drawn, because the number of steps depends on the width. */
static struct table *history;
static uint32_t history_ms;

static bool is_picked(const struct screen *screen, const struct row *row)
{
	return screen->picks.states == 1U << row->subject;
}

static void pick(struct screen *screen, const struct row *row)
{
	unsigned int allowed = screen->watch->filter.states, state = 1U << row->subject;

	if (allowed && !(allowed & state)) {
		screen_say(screen, "The filter that vmtop was started with leaves that state out.");
		return;
	}
	screen->picks.states = is_picked(screen, row) ? 0 : state;
	screen->stale = true;
}

struct list states_list = { .verb = "Narrow", .activate = pick, .picked = is_picked };

void states_update(struct screen *screen)
{
	const struct selection *selection = screen->selection;
	struct filter filter = selection->filter;

	/* The states that are not picked stay in sight, to be picked next. */
	filter.states = screen->watch->filter.states;
	if (screen->picks.states)
		selection = screen_select(screen, &filter);
	screen_fill(screen, &states_list, states_table(selection, false));
}

void states_release(void)
{
	g_clear_pointer(&history, table_free);
}

int states_height(const struct screen *screen)
{
	return 1 + VMTOP_STATES + screen->selection->has_unknown + screen->profile->wall;
}

static void read_history(struct screen *screen, int cells)
{
	bool sliding = screen->watch->session && !screen->watch->totals;
	const struct selection *selection =
		screen_history(screen, sliding ? cells * LIVE_STEP_MS : 0);

	history_ms = selection->to_ms - selection->from_ms;
	history = timeline_table(selection,
				 sliding ? LIVE_STEP_MS : MAX(history_ms / cells + 1, MIN_STEP_MS));
}

static uint64_t shade_value(const struct tally *tally, unsigned int shade)
{
	return shade == PART_WAITING ? tally->waiting : tally->states[shade];
}

/* The newest step is at the right. The top eighth of each cell stays free, to keep strips apart. */
static void draw_strip(struct pen pen, unsigned int shade)
{
	int steps = history->rows->len, cells = MIN(steps, pen_room(&pen));

	pen_skip(&pen, pen_room(&pen) - cells);
	for (int i = steps - cells; i < steps; i++) {
		const struct tally *tally = &table_row(history, i)->tally;
		double share = percent(shade_value(tally, shade), tally->value) / 100;

		if (share < 0.005)
			pen_floor(&pen);
		else
			pen_level(&pen, ROLE_SHADE + shade, share * 7 / 8);
	}
}

static const char *shade_name(unsigned int shade, bool shorten)
{
	if (shade == PART_WAITING)
		return shorten ? "waiting" : "of all, waiting";
	if (shorten && shade == VMTOP_GC)
		return "GC";
	return shorten && shade == VMTOP_COMPILER ? "JIT" : state_name(shade);
}

struct state_layout {
	int name, bar, strip;
};

static struct state_layout lay_out(int width, bool timed)
{
	struct state_layout layout = { width >= WIDTH_FOR_NAMES ? NAME_WIDTH : SHORT_NAME_WIDTH };
	int rest = width - (int)strlen(" N ") - layout.name - SHARE_WIDTH - 1;

	layout.bar = timed && rest > 2 * MIN_STRIP ? MIN(rest / 2, MAX_BAR) : rest;
	layout.strip = MAX(rest - layout.bar - 1, 0);
	return layout;
}

static void draw_shade(struct pen pen, const struct state_layout *layout, unsigned int shade,
		       const struct tally *tally, bool picked)
{
	uint64_t whole = states_list.table->whole;
	enum role role = tally->value ? ROLE_TEXT : ROLE_DIM;
	struct pen part = pen_cut(&pen, strlen(" N ") + layout->name);

	pen_text(&part, ROLE_ACCENT, picked ? theme.glyphs->pointer : " ");
	pen_format(&part, ROLE_SHADE + shade, "%s ", theme_letter(shade));
	pen_text(&part, picked ? ROLE_ACCENT : role, shade_name(shade, layout->name < NAME_WIDTH));
	pen_format(&pen, tally->value ? ROLE_STRONG : ROLE_DIM, "%6.1f%% ",
		   percent(tally->value, whole));
	part = pen_cut(&pen, layout->bar);
	pen_tally(&part, tally, whole);
	pen_repeat(&part, ROLE_RULE, theme.glyphs->track, pen_room(&part));
	pen_skip(&pen, 1);
	if (layout->strip)
		draw_strip(pen_cut(&pen, layout->strip), shade);
}

static void draw_title(const struct screen *screen, struct area *area, int strip)
{
	struct area line = *area;
	struct pen pen = area_line(&line);

	area_title(area, "States", focused_list(screen) == &states_list);
	if (strip) {
		g_autofree char *label = g_strdup_printf(" over %s ", LENGTH_TEXT(history_ms));

		pen_right(&pen, ROLE_DIM, label);
	}
}

void states_draw(struct screen *screen, struct area area)
{
	struct state_layout layout = lay_out(area.width, screen->profile->ticks->len);
	struct list *list = &states_list;
	struct tally waiting = {};

	if (layout.strip && !history)
		read_history(screen, layout.strip);
	draw_title(screen, &area, layout.strip);
	list_place(list, area);
	for (int i = list->top; i < (int)list->rows->len; i++) {
		const struct row *row = g_ptr_array_index(list->rows, i);
		struct pen pen = area_line(&area);

		if (focused_list(screen) == list && i == list->cursor)
			pen_select(&pen);
		draw_shade(pen, &layout, row->subject, &row->tally, is_picked(screen, row));
	}
	for_each_row(row, list->table)
		waiting.waiting += row->tally.waiting;
	waiting.value = waiting.waiting;
	if (screen->profile->wall)
		draw_shade(area_line(&area), &layout, PART_WAITING, &waiting, false);
}

void states_draw_legend(const struct screen *screen, struct pen pen)
{
	for (unsigned int shade = 0; shade < PARTS && screen->selection->has_states; shade++) {
		if (shade == STATE_UNKNOWN && !screen->selection->has_unknown)
			continue;
		if (shade == PART_WAITING && !screen->profile->wall)
			continue;
		if (shade < VMTOP_STATES && !profile_state_meaning(screen->profile, shade))
			continue;
		pen_format(&pen, ROLE_SHADE + shade, " %s", theme_bar_cell(shade));
		pen_format(&pen, ROLE_DIM, " %s ", shade_name(shade, true));
	}
}
