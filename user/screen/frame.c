// SPDX-License-Identifier: GPL-2.0-only
/* Draws what surrounds every page: the header, the tabs, the status line and the bar of keys. */
#include "screen/screen.h"

#include "profile/label.h"

#include <string.h>

/* A terminal that is smaller than one of these goes without that part. */
#define LINES_FOR_KEY_BAR 3
#define LINES_FOR_FIGURES 8
#define LINES_FOR_TABS 10
#define LINES_FOR_SPACING 30
#define WIDTH_FOR_SPACING 100

static char *run_status(const struct screen *screen)
{
	const struct session *session = screen->watch->session;

	if (screen->watch->paused)
		return g_strdup(" PAUSED ");
	if (!session || watch_running(screen->watch))
		return NULL;
	if (session_command_status(session))
		return g_strdup_printf(" FAILED %d ", session_command_status(session));
	return g_strdup(session_end(session) == SESSION_TARGET_ENDED ? " ENDED " : " STOPPED ");
}

static void draw_target(const struct screen *screen, struct pen pen)
{
	const struct vitals *vitals = &screen->vitals;
	const char *facts[] = { screen->watch->session ? "" : screen->watch->name, vitals->target,
				vitals->backend, vitals->build };
	g_autofree char *status = run_status(screen);
	bool first = true;

	pen_right(&pen, ROLE_TEXT, " ");
	if (screen->profile->duration_ms)
		pen_right(&pen, ROLE_DIM, CLOCK_TEXT(screen->profile->duration_ms));
	pen_right(&pen, ROLE_TEXT, " ");
	if (status) {
		pen_right(&pen, ROLE_ALERT, status);
		pen_right(&pen, ROLE_TEXT, " ");
	}
	pen_text(&pen, ROLE_ACCENT, " vmtop  ");
	for (size_t i = 0; i < G_N_ELEMENTS(facts); i++) {
		if (!*facts[i])
			continue;
		if (!first)
			pen_format(&pen, ROLE_RULE, " %s ", theme.glyphs->dot);
		pen_text(&pen, first ? ROLE_STRONG : ROLE_TEXT, facts[i]);
		first = false;
	}
}

static void draw_figures(struct screen *screen, struct pen pen)
{
	int gap = pen_room(&pen) < WIDTH_FOR_SPACING ? 1 : 2;
	struct pen span = pen_cut_right(&pen, pen_measure(screen->vitals.span) + 1);

	keys_add_button(screen, pen_area(&span), 't');
	pen_text(&span, ROLE_ACCENT, screen->vitals.span);
	for (const struct vital *figure = screen->vitals.figures; figure->name; figure++) {
		if (pen_measure(figure->name) + pen_measure(figure->text) + 3 > pen_room(&pen))
			return;
		pen_format(&pen, ROLE_DIM, " %s ", figure->name);
		pen_text(&pen, figure->alarming ? ROLE_WARNING : ROLE_STRONG, figure->text);
		pen_skip(&pen, gap);
	}
}

static int tabs_width(const struct screen *screen, const char *gap)
{
	int width = 0;

	for (int i = 0; i < TAB_COUNT; i++)
		if (page_offered(screen, tabs[i]))
			width += pen_measure(tabs[i]->tab) + (int)(strlen(" 1 ") + strlen(gap));
	return width;
}

/* The first of the tabs that show only their keys, for want of room. The lit one keeps its name. */
static int first_nameless(const struct screen *screen, int room)
{
	int excess = tabs_width(screen, "") - room, first = TAB_COUNT;

	while (excess > 0 && first--)
		if (page_offered(screen, tabs[first]) && tabs[first] != screen->tab)
			excess -= pen_measure(tabs[first]->tab) + 1;
	return first;
}

static void draw_tabs(struct screen *screen, struct pen pen)
{
	/* Where they would not all fit, neighbours share the space between them. */
	const char *gap = tabs_width(screen, " ") <= pen_room(&pen) ? " " : "";
	int nameless = first_nameless(screen, pen_room(&pen));

	for (int i = 0; i < TAB_COUNT; i++) {
		bool lit = tabs[i] == screen->tab, is_named = lit || i < nameless;
		struct pen label;

		if (!page_offered(screen, tabs[i]))
			continue;
		label = pen_cut(&pen,
				is_named ? pen_measure(tabs[i]->tab) + (int)strlen(gap) + 3 : 2);
		keys_add_button(screen, pen_area(&label), TAB_KEYS[i]);
		pen_format(&label, lit ? ROLE_BADGE : ROLE_DIM, " %c", TAB_KEYS[i]);
		if (is_named)
			pen_format(&label, lit ? ROLE_BADGE : ROLE_TEXT, " %s%s", tabs[i]->tab,
				   gap);
	}
}

static void draw_narrowing(const struct screen *screen, struct pen *pen, const char *filter)
{
	const struct selection *selection = screen->selection;

	pen_text(pen, ROLE_DIM, "Only ");
	pen_text(pen, ROLE_ACCENT, filter);
	pen_format(pen, ROLE_DIM, ": %.1f%% of all %s%s  ",
		   percent(selection->total.value, screen->comparable),
		   unit_name(screen->profile->unit),
		   screen->comparable < selection->unfiltered ? " since routes are read" : "");
}

/* The end of the text stays in sight, as that is where the typing goes on. */
static void draw_typed(struct pen *pen, const char *text)
{
	while (*text && pen_measure(text) >= pen_room(pen))
		text = g_utf8_next_char(text);
	pen_text(pen, ROLE_ACCENT, text);
}

/* Takes its lines off the bottom of @area, when there is something to say. */
static void draw_status(const struct screen *screen, struct area *area)
{
	g_autofree char *filter = screen_narrowing(screen);
	struct area line;
	struct pen pen;

	if (screen->message) {
		line = area_cut_bottom(area, paragraph_height(screen->message, area->width));
		area_paragraph(&line, ROLE_WARNING, screen->message);
		return;
	}
	if (!*filter && !screen->typing && !screen->search->len)
		return;
	line = area_cut_bottom(area, 1);
	pen = area_line(&line);
	pen_skip(&pen, 1);
	if (screen->typing || screen->search->len) {
		bool asks = screen->typing == screen->answer;

		pen_format(&pen, ROLE_DIM, "%s: ", asks ? screen->question->prompt : "Filter");
		draw_typed(&pen, asks ? screen->answer->str : screen->search->str);
		pen_text(&pen, screen->typing ? ROLE_BADGE : ROLE_TEXT, " ");
		pen_skip(&pen, 2);
	}
	if (*filter)
		draw_narrowing(screen, &pen, filter);
}

void frame_draw(struct screen *screen, struct area area)
{
	int height = area.height;
	struct area bar = area_cut_bottom(&area, height >= LINES_FOR_KEY_BAR);

	/* Only what is drawn this time can be clicked. */
	g_array_set_size(screen->buttons, 0);
	for (struct list **list = screen->page->lists; *list; list++)
		(*list)->heading = (*list)->body = (struct area){};
	draw_target(screen, area_line(&area));
	if (height >= LINES_FOR_FIGURES)
		draw_figures(screen, area_line(&area));
	area_cut_top(&area, height >= LINES_FOR_SPACING);
	if (height >= LINES_FOR_TABS)
		draw_tabs(screen, area_line(&area));
	area_cut_top(&area, height >= LINES_FOR_SPACING);
	draw_status(screen, &area);
	if (screen->refusal) {
		g_autofree char *why = g_strdup_printf("%s cannot be measured: %s.",
						       screen->page->tab, screen->refusal->message);

		area_cut_top(&area, area.height > 4);
		area_paragraph(&area, ROLE_TEXT, why);
	} else if (screen->page->needs_samples && !screen->selection->total.value) {
		g_autofree char *why = screen_why_empty(screen);

		area_cut_top(&area, area.height > 4);
		area_paragraph(&area, ROLE_TEXT, why);
	} else if (screen->page->draw) {
		screen->page->draw(screen, area);
	} else {
		screen_draw_list(screen, focused_list(screen), area);
	}
	keys_draw_bar(screen, area_line(&bar));
}
