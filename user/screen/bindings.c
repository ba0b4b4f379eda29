// SPDX-License-Identifier: GPL-2.0-only
/* What each key does. */
#include "base/output_file.h"
#include "format/format.h"
#include "screen/screen.h"

#include <curses.h>
#include <string.h>

#define CONTROL_L '\f'

static const uint32_t windows_ms[] = { 1000,  2000,   5000,   10000,	    30000,
				       60000, 120000, 300000, MAX_WINDOW_MS };

static void show_help(struct screen *screen, int key)
{
	screen_show(screen, screen->page == &help_page ? screen->tab : &help_page);
}

static const char *help_label(const struct screen *screen)
{
	return "Help";
}

static void show_tab(struct screen *screen, int key)
{
	struct page *tab = tabs[strchr(TAB_KEYS, key) - TAB_KEYS];

	if (page_offered(screen, tab))
		screen_show_tab(screen, tab);
	else
		screen_say(screen, "%s", tab->absent);
}

static const char *pane_label(const struct screen *screen)
{
	return screen->page->lists[0] && screen->page->lists[1] ? "Pane" : NULL;
}

/* Moves the focus to the next pane that is not empty, or with Shift to the one before. */
static void next_pane(struct screen *screen, int key)
{
	struct page *page = screen->page;
	int count = g_strv_length((char **)page->lists);

	for (int tried = 0; tried < count; tried++) {
		page->focus = (page->focus + (key == KEY_BTAB ? count - 1 : 1)) % count;
		if (list_current(focused_list(screen)))
			return;
	}
}

static const char *enter_label(const struct screen *screen)
{
	return focused_list(screen) ? focused_list(screen)->verb : screen->page->verb;
}

static void enter(struct screen *screen, int key)
{
	const struct list *list = focused_list(screen);

	if (list && list->activate && list_current(list))
		list->activate(screen, list_current(list));
}

static bool shows_stalls(const struct screen *screen)
{
	return !g_strcmp0(screen->page->view, "stalls");
}

static const char *back_label(const struct screen *screen)
{
	if (screen->search->len || (screen->within && shows_stalls(screen)))
		return "Clear";
	if (screen->page != screen->tab || screen->page->zoomed)
		return "Back";
	return picks_are_made(&screen->picks) ? "All" : NULL;
}

static void go_back(struct screen *screen, int key)
{
	if (screen->search->len || screen->typing) {
		g_string_truncate(screen->search, 0);
		screen->typing = NULL;
	} else if (screen->within && shows_stalls(screen)) {
		screen_release(screen);
		g_clear_pointer(&screen->within, g_regex_unref);
	} else if (screen->page != screen->tab) {
		screen_show(screen, screen->tab);
	} else {
		screen_release(screen);
		picks_clear(&screen->picks);
	}
}

static const char *search_label(const struct screen *screen)
{
	const struct list *first = screen->page->lists[0];

	return screen->page->searched || (first && first->searched) ? "Filter" : NULL;
}

static void search(struct screen *screen, int key)
{
	screen->typing = search_label(screen) ? screen->search : NULL;
}

static const char *sort_label(const struct screen *screen)
{
	return focused_list(screen) && focused_list(screen)->sort ? "Sort" : NULL;
}

static void sort(struct screen *screen, int key)
{
	if (sort_label(screen))
		list_sort_next(focused_list(screen), key == '<' ? -1 : 1);
}

static void invert(struct screen *screen, int key)
{
	if (sort_label(screen))
		focused_list(screen)->reverse ^= true;
}

static bool has_times(const struct screen *screen)
{
	return screen->watch->session || screen->profile->ticks->len;
}

static const char *totals_label(const struct screen *screen)
{
	if (!has_times(screen))
		return NULL;
	return screen->watch->totals ? "Window" : "Totals";
}

static bool choose_window(struct screen *screen, bool wanted)
{
	if (!has_times(screen)) {
		screen_say(screen, "This file has no times, so there are only totals.");
		return false;
	}
	screen->watch->totals = !wanted;
	screen->stale = true;
	return true;
}

static void toggle_totals(struct screen *screen, int key)
{
	choose_window(screen, screen->watch->totals);
	screen->back_ms = 0;
}

static void resize_window(struct screen *screen, int key)
{
	uint32_t *window_ms = &screen->watch->window_ms;
	size_t next = 0;

	if (!choose_window(screen, true))
		return;
	while (next + 1 < G_N_ELEMENTS(windows_ms) &&
	       (key == '-' ? windows_ms[next + 1] < *window_ms : windows_ms[next] <= *window_ms))
		next++;
	*window_ms = windows_ms[next];
	screen_say(screen, "The window is %s long.", LENGTH_TEXT(*window_ms));
}

static void toggle_pause(struct screen *screen, int key)
{
	struct watch *watch = screen->watch;

	screen_release(screen);
	screen->back_ms = 0;
	if (watch->paused) {
		watch_pause(watch, false);
		watch_refresh(watch);
	} else if (watch_running(watch)) {
		watch_pause(watch, true);
	}
}

static const char *pause_label(const struct screen *screen)
{
	if (screen->watch->paused)
		return "Resume";
	return watch_running(screen->watch) ? "Pause" : NULL;
}

/* Moving back pauses a live screen, because the window is placed relative to the profile's end. */
static void move_window(struct screen *screen, int key)
{
	const struct watch *watch = screen->watch;
	uint32_t end = MIN(watch->filter.to_ms ?: UINT32_MAX, screen->profile->duration_ms);
	int64_t start = MAX(watch->filter.from_ms, screen->timed_from_ms);
	int64_t furthest = MAX(end - start - watch->window_ms, 0), step = watch->window_ms / 2;

	if (!choose_window(screen, true))
		return;
	if (key == '[' && !screen->watch->paused && watch_running(watch))
		toggle_pause(screen, key);
	screen->back_ms = CLAMP(screen->back_ms + (key == '[' ? step : -step), 0, furthest);
}

static const char *reset_label(const struct screen *screen)
{
	return watch_running(screen->watch) ? "Reset" : NULL;
}

static void reset(struct screen *screen, int key)
{
	if (!watch_running(screen->watch))
		return;
	if (screen->watch->paused)
		toggle_pause(screen, key);
	screen_release(screen);
	watch_reset(screen->watch);
}

static const char *save_label(const struct screen *screen)
{
	return screen->watch->session ? "Save" : NULL;
}

/* What is saved is what the page shows, which on Stalls and Latency is a second session's. */
static void save_in(struct screen *screen, const char *folder)
{
	const struct view *view = screen_view(screen);
	g_autoptr(GDateTime) now = g_date_time_new_now_local();
	g_autofree char *name = g_date_time_format(now, "vmtop-%Y%m%d-%H%M%S.pb.gz");
	g_autofree char *path = g_build_filename(folder, name, NULL);
	g_autoptr(GError) error = NULL;
	FILE *out;

	screen_release(screen);
	watch_refresh(screen->watch);
	out = output_open(path, true, &error);
	if (out) {
		bool written =
			pprof_write(watch_shown(watch_serving(screen->watch, view)), out, &error);

		output_close(out, path, written ? &error : NULL);
	}
	if (error)
		screen_say(screen, "Not saved: %s", error->message);
	else
		screen_say(screen, "Saved as %s", path);
}

static void ask(struct screen *screen, const struct question *question)
{
	screen->question = question;
	screen->typing = g_string_truncate(screen->answer, 0);
}

static void save(struct screen *screen, int key)
{
	static const struct question where = { "Save in the folder", save_in };

	if (!save_label(screen))
		return;
	if (key == 'W')
		ask(screen, &where);
	else
		save_in(screen, "");
}

static void use_source_dir(struct screen *screen, const char *folder)
{
	g_free(screen->source_dir);
	screen->source_dir = g_strdup(folder);
	screen->watch->source_dir = screen->source_dir;
	screen_release(screen);
	function_reload();
}

static void ask_source_dir(struct screen *screen, int key)
{
	static const struct question where = { "Folder with the sources", use_source_dir };

	ask(screen, &where);
}

static void use_within(struct screen *screen, const char *pattern)
{
	g_autoptr(GError) error = NULL;
	GRegex *within = g_regex_new(pattern, 0, 0, &error);

	if (!within)
		return screen_say(screen, "That is no regular expression: %s", error->message);
	screen_release(screen);
	g_clear_pointer(&screen->within, g_regex_unref);
	screen->within = within;
}

static const char *within_label(const struct screen *screen)
{
	return shows_stalls(screen) ? "Calls" : NULL;
}

static void ask_within(struct screen *screen, int key)
{
	static const struct question which = { "Longest calls of the functions that match",
					       use_within };

	if (within_label(screen))
		ask(screen, &which);
}

static const char *output_label(const struct screen *screen)
{
	return screen->watch->launched ? "Output" : NULL;
}

static void show_output(struct screen *screen, int key)
{
	if (output_label(screen))
		screen_show(screen, screen->page == &output_page ? screen->tab : &output_page);
}

static void show_threads(struct screen *screen, int key)
{
	screen_show(screen, screen->page == &threads_page ? screen->tab : &threads_page);
}

static void redraw(struct screen *screen, int key)
{
	clearok(curscr, TRUE);
}

static const char *quit_label(const struct screen *screen)
{
	return "Quit";
}

static void quit(struct screen *screen, int key)
{
	screen->done = true;
}

/* clang-format off */
const struct binding bindings[] = {
	{ { '?', 'h', KEY_F(1) }, "?", "? h F1", "This help", show_help, help_label },
	{ { '1', '2', '3', '4', '5', '6', '7', '8', '9', '0' }, NULL, "0 to 9", "Go to a tab; 0 is the timeline", show_tab },
	{ { 'l' }, NULL, "l", "Latency: the requests in flight, and where they wait", show_tab },
	{ { 'H' }, NULL, "H", "Threads, to narrow to one", show_threads },
	{ {}, NULL, "Arrows j k", "Move, as do PgUp, PgDn, Home (g) and End (G); Left and Right fold a tree" },
	{ { '\t', KEY_BTAB }, "Tab", "Tab", "Next pane; with Shift, the one before", next_pane, pane_label, 3 },
	{ { KEY_RETURN }, "Enter", "Enter Space", "Open a function; narrow to a state, zone, route, process, thread or fiber; zoom", enter, enter_label, 2 },
	{ { KEY_ESCAPE }, "Esc", "Esc Bksp", "Clear the filter; go back; zoom out; stop narrowing", go_back, back_label, 1 },
	{ { 'f' }, "f", "f", "In the flame graph, open the function", flame_open_function, flame_function_label, 4 },
	{ { 'c' }, "c", "c", "On Stalls, list the longest calls of the functions that match a regex", ask_within, within_label, 4 },
	{ { '/', '\\', KEY_F(3), KEY_F(4) }, "/", "/ F3 F4", "Filter rows by name", search, search_label, 5 },
	{ { 's', '>', '<', KEY_F(6) }, "s", "s > < F6", "Sort by the next column, or the one before", sort, sort_label, 8 },
	{ { 'I' }, NULL, "I", "Invert the order", invert },
	{ { 't', KEY_F(5) }, "t", "t F5", "Totals since the start, or the sliding window", toggle_totals, totals_label, 6 },
	{ { '+', '=', '-' }, NULL, "+ -", "A longer or shorter window", resize_window },
	{ { '[', ']' }, NULL, "[ ]", "Move the window back or forward in time", move_window },
	{ { 'p', 'Z' }, "p", "p Z", "Pause the screen; sampling goes on", toggle_pause, pause_label, 7 },
	{ { 'r' }, "r", "r", "Reset: forget all samples so far", reset, reset_label, 11 },
	{ { 'w', 'W', KEY_F(2) }, "w", "w F2 W", "Save all samples so far as a recording; W asks in which folder", save, save_label, 9 },
	{ { 'd' }, NULL, "d", "Name a folder with the source files", ask_source_dir },
	{ { 'o' }, "o", "o", "The launched command's output", show_output, output_label, 10 },
	{ { CONTROL_L }, NULL, "Ctrl-L", "Redraw", redraw },
	{ { 'q', KEY_F(10) }, "q", "q F10", "Quit, ending a launched command", quit, quit_label },
	{}
};
/* clang-format on */
