// SPDX-License-Identifier: GPL-2.0-only
/* The screen's main loop: keys, timers and signals, and when a page is computed and drawn. */
#include "screen/screen.h"
#include "base/clock.h"

#include "base/text.h"
#include "profile/route/unread.h"
#include "session/session.h"

#include <curses.h>
#include <glib-unix.h>

/* Long enough for a command that cannot run to say so before the screen opens. */
#define OPENING_WAIT_MS 300
/* The first refresh comes this soon, so that the screen does not stay empty for a whole delay. */
#define FIRST_DELAY_MS 300

struct page *const tabs[TAB_COUNT] = { &overview_page,	&tree_page, &flame_page,   &heap_page,
				       &processes_page, &jit_page,  &routes_page,  &stalls_page,
				       &latency_page,	&menu_page, &timeline_page };

void screen_release(struct screen *screen)
{
	for (struct list **list = screen->page->lists; *list; list++)
		list_set(*list, NULL, NULL);
	if (screen->page->release)
		screen->page->release();
	g_ptr_array_set_size(screen->selections, 0);
	screen->selection = NULL;
	screen->stale = true;
}

const struct selection *screen_select(struct screen *screen, const struct filter *filter)
{
	struct selection *selection = selection_new(screen->profile, filter);

	g_ptr_array_add(screen->selections, selection);
	return selection;
}

void screen_fill(struct screen *screen, struct list *list, struct table *table)
{
	list_set(list, table, screen->search->str);
}

bool picks_are_made(const struct picks *picks)
{
	return picks->states || picks->zone || picks->route || picks->fiber || picks->pid ||
	       picks->tid;
}

void picks_clear(struct picks *picks)
{
	g_free(picks->zone_name);
	g_free(picks->route);
	g_free(picks->fiber);
	*picks = (struct picks){};
}

static struct filter narrowed(struct filter filter, const struct picks *picks)
{
	filter.states = picks->states ?: filter.states;
	filter.zone_row = picks->zone;
	filter.route = picks->route ?: filter.route;
	filter.pid = picks->pid ?: filter.pid;
	filter.tid = picks->tid;
	filter.fiber = picks->fiber;
	return filter;
}

static struct filter window(const struct screen *screen, uint32_t length_ms)
{
	return watch_window(screen->watch, screen->profile, screen->timed_from_ms, length_ms,
			    screen->back_ms);
}

const struct selection *screen_history(struct screen *screen, uint32_t length_ms)
{
	struct filter filter = narrowed(window(screen, length_ms), &screen->picks);

	filter.states = screen->watch->filter.states;
	return screen_select(screen, &filter);
}

char *screen_narrowing(const struct screen *screen)
{
	struct filter filter = screen->selection->filter;

	filter.from_ms = filter.to_ms = 0;
	if (screen->picks.zone)
		filter.zone = screen->picks.zone_name;
	return filter_describe(&filter);
}

char *screen_why_empty(const struct screen *screen)
{
	g_autofree char *narrowing = screen_narrowing(screen);

	return why_empty(screen->watch, screen->selection, narrowing);
}

/* A route's share is of the samples whose routes were read. */
static uint64_t comparable_value(struct screen *screen)
{
	const struct selection *selection = screen->selection;
	const struct filter *filter = &selection->filter;
	struct filter unread = { .route = UNREAD_ROUTE,
				 .from_ms = filter->from_ms,
				 .to_ms = filter->to_ms,
				 .last_ms = filter->last_ms };

	if ((!filter->route && !filter->routes) || !g_strcmp0(filter->route, UNREAD_ROUTE))
		return selection->unfiltered;
	return selection->unfiltered - screen_select(screen, &unread)->total.value;
}

const struct view *screen_view(const struct screen *screen)
{
	const char *name = screen->page->view ?: screen->tab->view;

	return name ? view_find(name) : NULL;
}

static void update(struct screen *screen)
{
	const struct view *view = screen_view(screen);
	const struct watch *watch = screen->watch, *serving;
	struct filter filter;

	screen_release(screen);
	if (screen->page->view && !screen->refusal)
		watch_supply(screen->watch, view, &screen->refusal);
	serving = watch_serving(watch, view);
	screen->profile = watch_shown(serving);
	screen->timed_from_ms = watch_shown_from_ms(serving);
	filter = narrowed(watch->totals ? watch->filter : window(screen, watch->window_ms),
			  &screen->picks);
	screen->selection = screen_select(screen, &filter);
	screen->comparable = comparable_value(screen);
	vitals_read(&screen->vitals, watch, screen->selection);
	if (screen->page->update)
		screen->page->update(screen);
	screen->stale = false;
}

static void draw(struct screen *screen)
{
	if (screen->stale)
		update(screen);
	erase();
	frame_draw(screen, (struct area){ 0, 0, LINES, COLS });
	refresh();
}

void screen_show(struct screen *screen, struct page *page)
{
	screen_release(screen);
	g_string_truncate(screen->search, 0);
	screen->typing = NULL;
	g_clear_error(&screen->refusal);
	screen->page = page;
}

void screen_show_tab(struct screen *screen, struct page *tab)
{
	screen_show(screen, tab);
	screen->tab = tab;
}

void screen_set_message(struct screen *screen, char *message)
{
	g_free(screen->message);
	screen->message = text_clean(message, PROFILE_PATH_MAX);
	g_free(message);
}

static gboolean on_input(int fd, GIOCondition condition, void *data)
{
	struct screen *screen = data;

	if (condition & (G_IO_HUP | G_IO_ERR | G_IO_NVAL))
		screen->done = true;
	/* Draw after each key, because the next one acts on the page that this one brought up. */
	while (!screen->done && keys_read(screen))
		draw(screen);
	return G_SOURCE_CONTINUE;
}

static gboolean on_delay(void *data)
{
	struct screen *screen = data;
	uint64_t start_ns = monotonic_ns(), spent_ms;

	screen->timer = 0;
	if (!watch_running(screen->watch))
		return G_SOURCE_REMOVE;
	if (!screen->watch->paused)
		screen_release(screen);
	watch_refresh(screen->watch);
	draw(screen);
	/*
	 * Wait at least four times as long as drawing took, so that the same thread keeps up with
	 * samples.
	 */
	spent_ms = (monotonic_ns() - start_ns) / NSEC_PER_MSEC;
	screen->timer = g_timeout_add(MAX(screen->watch->delay_ms, 4 * spent_ms), on_delay, screen);
	return G_SOURCE_REMOVE;
}

static gboolean on_resize(void *data)
{
	terminal_resized();
	screen_release(data);
	draw(data);
	return G_SOURCE_CONTINUE;
}

static gboolean set_flag(void *flag)
{
	*(bool *)flag = true;
	return G_SOURCE_CONTINUE;
}

static void on_end(void *data)
{
	struct screen *screen = data;
	struct session *session = screen->watch->session;

	screen->done |= !session_check(session, NULL);
	if (screen->done)
		return;
	if (session_command_status(session))
		screen_show(screen, &output_page);
	screen_release(screen);
	draw(screen);
}

static void wait_for_target(struct screen *screen)
{
	struct watch *watch = screen->watch;
	bool waited = false;
	guint timer = g_timeout_add(OPENING_WAIT_MS, set_flag, &waited);

	while (watch->launched && watch_running(watch) && !waited && !screen->done)
		g_main_context_iteration(NULL, TRUE);
	g_source_remove(timer);
	watch_refresh(watch);
}

static void interact(struct screen *screen)
{
	struct watch *watch = screen->watch;
	int keyboard = terminal_open();
	guint sources[] = {
		g_unix_fd_add(keyboard, G_IO_IN | G_IO_HUP | G_IO_ERR, on_input, screen),
		g_unix_signal_add(SIGWINCH, on_resize, screen),
	};

	screen->timer = g_timeout_add(MIN(FIRST_DELAY_MS, watch->delay_ms), on_delay, screen);
	theme_init();
	if (watch->session)
		session_on_end(watch->session, on_end, screen);
	if (watch->session && !watch_running(watch))
		on_end(screen);
	draw(screen);
	while (!screen->done)
		g_main_context_iteration(NULL, TRUE);
	if (watch->session)
		session_on_end(watch->session, NULL, NULL);
	g_clear_handle_id(&screen->timer, g_source_remove);
	for (size_t i = 0; i < G_N_ELEMENTS(sources); i++)
		g_source_remove(sources[i]);
	terminal_close();
}

static bool found_a_vm(const struct watch *watch, GError **error)
{
	return !watch->session || session_check(watch->session, error);
}

static void screen_clear(struct screen *screen)
{
	screen_release(screen);
	vitals_clear(&screen->vitals);
	g_clear_error(&screen->refusal);
	g_ptr_array_unref(screen->selections);
	g_array_unref(screen->buttons);
	g_string_free(screen->search, TRUE);
	g_string_free(screen->answer, TRUE);
	g_free(screen->source_dir);
	g_clear_pointer(&screen->within, g_regex_unref);
	picks_clear(&screen->picks);
	g_free(screen->message);
}

bool screen_run(struct watch *watch, GError **error)
{
	struct screen screen = {
		.watch = watch,
		.selections = g_ptr_array_new_with_free_func((GDestroyNotify)selection_free),
		.tab = &overview_page,
		.page = &overview_page,
		.search = g_string_new(NULL),
		.answer = g_string_new(NULL),
		.buttons = g_array_new(FALSE, FALSE, sizeof(struct button)),
		.stale = true,
	};

	interrupt_catch(set_flag, &screen.done);
	wait_for_target(&screen);
	if (!screen.done && found_a_vm(watch, NULL))
		interact(&screen);
	interrupt_release();
	screen_clear(&screen);
	return found_a_vm(watch, error);
}
