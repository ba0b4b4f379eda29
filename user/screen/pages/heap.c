// SPDX-License-Identifier: GPL-2.0-only
/* The heap's size over time, above the garbage collector's share of the same moments. */
#include "screen/screen.h"
#include "view/tables.h"

#include <math.h>

#define AXIS_WIDTH 12
/* Heaps are read this often (GAUGE_NS in session/), so shorter steps would show no more. */
#define MIN_STEP_MS 250

/* This is made when first drawn, because the number of steps depends on the width. */
static struct {
	struct table *timeline;
	double *sizes, *shares;
	int steps;
	uint32_t from_ms, to_ms;
	double collecting; /* the collector's share from from_ms to to_ms */
} history;

static void read_history(struct screen *screen, int columns)
{
	const struct selection *selection = screen_history(screen, 0);
	uint32_t step_ms = timeline_step(selection, MAX(columns, 1));

	step_ms = MAX(step_ms, MIN_STEP_MS);
	history.timeline = timeline_table(selection, step_ms);
	history.steps = history.timeline->rows->len;
	history.sizes = g_new0(double, history.steps);
	history.shares = g_new0(double, history.steps);
	history.from_ms = selection->from_ms;
	history.to_ms = selection->to_ms;
	history.collecting = percent(selection->total.states[VMTOP_GC], selection->total.value);
	for (int i = 0; i < history.steps; i++) {
		const struct row *row = table_row(history.timeline, i);
		uint64_t heap = row->cells[table_column(history.timeline, "heap")].integer;

		history.sizes[i] = heap == NO_CELL ? 0 : heap;
		history.shares[i] = percent(row->tally.states[VMTOP_GC], row->tally.value);
	}
}

static void release(void)
{
	g_clear_pointer(&history.timeline, table_free);
	g_clear_pointer(&history.sizes, g_free);
	g_clear_pointer(&history.shares, g_free);
}

static double peak(const double *values)
{
	double most = 0;

	for (int i = 0; i < history.steps; i++)
		most = MAX(most, values[i]);
	return most;
}

/* Draws @values as columns on a scale from 0 to @top, stretched over the width. */
static void draw_chart(struct area area, enum role role, const double *values, double top,
		       const char *top_label)
{
	for (int level = area.height - 1, first = level; level >= 0; level--) {
		struct pen pen = area_line(&area), axis = pen_cut(&pen, AXIS_WIDTH);
		int width = pen_room(&pen) - 1;

		pen_right(&axis, ROLE_DIM, " ");
		if (level == first || !level)
			pen_right(&axis, ROLE_DIM, level == first ? top_label : "0");
		for (int x = 0; x < width; x++) {
			double height = values[x * history.steps / width] / top * (first + 1);

			if (!level && !height)
				pen_floor(&pen);
			else
				pen_level(&pen, role, height - level);
		}
	}
}

static void draw_sizes(struct area area)
{
	double most = peak(history.sizes);
	const char *top = BYTES_TEXT(most);
	g_autofree char *title = g_strdup_printf("Heap size: %s, at most %s",
						 BYTES_TEXT(history.sizes[history.steps - 1]), top);

	area_title(&area, most ? title : "Heap size", false);
	if (most)
		draw_chart(area, ROLE_CHART, history.sizes, most, top);
	else
		area_paragraph(&area, ROLE_DIM, "No heap size was read.");
}

static void draw_shares(const struct screen *screen, struct area area)
{
	double most = MAX(10 * ceil(peak(history.shares) / 10), 10);
	g_autofree char *top = g_strdup_printf("%.0f%%", most);
	g_autofree char *title =
		g_strdup_printf("Garbage Collector: %.1f%% of %s", history.collecting,
				unit_name(screen->profile->unit));

	area_title(&area, title, false);
	draw_chart(area, ROLE_SHADE + VMTOP_GC, history.shares, most, top);
}

static void draw_times(struct pen pen)
{
	pen_skip(&pen, AXIS_WIDTH);
	pen_right(&pen, ROLE_DIM, " ");
	pen_right(&pen, ROLE_DIM, CLOCK_TEXT(history.to_ms));
	pen_text(&pen, ROLE_DIM, CLOCK_TEXT(history.from_ms));
}

static void draw(struct screen *screen, struct area area)
{
	struct area times = area_cut_bottom(&area, area.height > 5);

	if (!screen->profile->ticks->len && !screen->profile->gauges->len) {
		area_paragraph(&area, ROLE_TEXT,
			       screen->watch->session ? "Nothing has been read yet." :
							"This file has no times or heap sizes.");
		return;
	}
	if (!history.timeline)
		read_history(screen, area.width - AXIS_WIDTH - 1);
	if (!history.steps)
		return;
	draw_sizes(area_cut_top(&area, area.height * 11 / 20));
	area_cut_top(&area, area.height > 6);
	draw_shares(screen, area);
	draw_times(area_line(&times));
}

struct page heap_page = { .tab = "Heap", .release = release, .draw = draw };
