// SPDX-License-Identifier: GPL-2.0-only
/* One function: who calls it, what it calls, and its source with each line's heat. */
#include "screen/screen.h"
#include "view/tables.h"

#define MAX_VISITED 256
#define MIN_SOURCE_LINES 6

/* The functions that were opened one from another, by function_id(), for Esc to go back through. */
static uint64_t visited[MAX_VISITED];
static int visited_length;
static bool loaded;
static struct listing listing;
static struct table *totals;
static const struct row *own; /* the function's row there, or NULL */

static void follow(struct screen *screen, const struct row *row);

static const char *const neighbour_columns[] = { "label", "share", "states", NULL };
static struct list source = {};
static struct list callers = { "Open", follow, .columns = neighbour_columns, .headless = true };
static struct list callees = { "Open", follow, .columns = neighbour_columns, .headless = true };

static void show_current(struct screen *screen)
{
	screen_show(screen, &function_page);
	for (struct list **list = function_page.lists; *list; list++)
		list_forget(*list);
	loaded = false;
}

static void push(struct screen *screen, uint32_t function)
{
	visited_length = MIN(visited_length + 1, MAX_VISITED);
	visited[visited_length - 1] = function_id(screen->selection->labels, function);
	show_current(screen);
}

static void follow(struct screen *screen, const struct row *row)
{
	push(screen, row->subject);
}

void function_open(struct screen *screen, uint32_t function)
{
	visited_length = function_page.focus = 0;
	push(screen, function);
}

void function_open_row(struct screen *screen, const struct row *row)
{
	function_open(screen, row->subject);
}

void function_reload(void)
{
	loaded = false;
}

static const struct row *find_own_row(void)
{
	for_each_row(row, totals)
		if (row->id == visited[visited_length - 1])
			return row;
	return NULL;
}

static void update(struct screen *screen)
{
	const struct selection *selection = screen->selection;
	int hottest;

	totals = functions_table(selection);
	own = find_own_row();
	if (!own)
		return;
	if (!loaded)
		listing_load(&listing, screen->profile, function_of(screen->profile, own->subject),
			     screen->watch->source_dir);
	loaded = true;
	screen_fill(screen, &callers, callers_table(selection, own->subject));
	screen_fill(screen, &callees, callees_table(selection, own->subject));
	screen_fill(screen, &source, listing_table(&listing, selection, own->subject, &hottest));
	if (!source.anchored) {
		list_move_to(&source, hottest);
		source.centre = true;
	}
}

static void release(void)
{
	own = NULL;
	g_clear_pointer(&totals, table_free);
}

static void draw_figure(struct pen *pen, const char *key)
{
	int column = table_column(totals, key);

	if (column >= 0 && table_shows(totals, column, FOR_PEOPLE)) {
		g_autofree char *text = table_cell_text(totals, own, column);

		pen_right(pen, ROLE_STRONG, text);
		pen_right(pen, ROLE_DIM, " ");
		pen_right(pen, ROLE_DIM, table_title(totals, column));
		pen_right(pen, ROLE_DIM, "  ");
	}
}

static void draw_summary(const struct screen *screen, struct pen pen)
{
	pen_skip(&pen, 1);
	pen_right(&pen, ROLE_TEXT, " ");
	if (pen_room(&pen) > 60) {
		struct pen mix = pen_cut_right(&pen, pen_room(&pen) / 6);

		pen_skip(&mix, 2);
		pen_tally(&mix, &own->tally, totals->whole);
		pen_repeat(&mix, ROLE_RULE, theme.glyphs->track, pen_room(&mix));
	}
	draw_figure(&pen, "total_share");
	draw_figure(&pen, "self_share");
	if (totals->unit == UNIT_EVENTS)
		draw_figure(&pen, "self");
	pen_name(&pen, ROLE_STRONG, function_label(screen->selection->labels, own->subject));
}

static void draw_pane(struct screen *screen, struct list *list, const char *title, struct area area)
{
	area_title(&area, title, focused_list(screen) == list);
	if (list == &source && listing.problem)
		area_paragraph(&area, ROLE_DIM, listing.problem);
	if (list != &source || list_current(list))
		screen_draw_list(screen, list, area);
}

static void draw_legend(struct area *area)
{
	struct area line;
	struct pen pen;

	if (!source.table || !listing_has_marks(source.table) || area->height < MIN_SOURCE_LINES)
		return;
	line = area_cut_bottom(area, 1);
	pen = area_line(&line);
	pen_text(&pen, ROLE_DIM, " " UNCERTAIN_MARK " " UNCERTAIN_MEANING);
}

static void draw(struct screen *screen, struct area area)
{
	struct area neighbours;
	const char *file;
	int height;

	if (!own) {
		g_autofree char *why = g_strdup_printf(
			"This function has no %s now: t shows totals, Esc goes back.",
			profile_items(screen->profile));

		area_paragraph(&area, ROLE_TEXT, why);
		return;
	}
	draw_summary(screen, area_line(&area));
	height = 1 + MAX(MAX(callers.rows->len, callees.rows->len), 2);
	if (list_current(&source))
		height = MIN(height, MIN(area.height / 3, area.height - MIN_SOURCE_LINES));
	if (focused_list(screen) != &source)
		height = MAX(height, 3);
	neighbours = area_cut_top(&area, height);
	draw_pane(screen, &callers, "Callers", area_cut_left(&neighbours, area.width / 2));
	draw_pane(screen, &callees, "Callees", neighbours);
	area_cut_top(&area, area.height > 15);
	file = function_mapped_file(screen->selection->labels, own->subject);
	draw_legend(&area);
	draw_pane(screen, &source, *file ? file : "Source", area);
}

static bool go_back(struct screen *screen, int key)
{
	if (key != KEY_ESCAPE || visited_length < 2)
		return false;
	visited_length--;
	show_current(screen);
	return true;
}

struct page function_page = {
	.update = update,
	.release = release,
	.draw = draw,
	.key = go_back,
	.lists = { &source, &callers, &callees },
};
