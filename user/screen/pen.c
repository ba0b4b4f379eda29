// SPDX-License-Identifier: GPL-2.0-only
/* Clipped drawing of text, bars and charts with curses. */
#include "screen/pen.h"
#include "base/short_forms.h"
#include "base/text.h"
#include "screen/wording.h"

#include <curses.h>
#include <math.h>
#include <wchar.h>

struct area area_cut_top(struct area *area, int height)
{
	struct area strip = *area;

	strip.height = CLAMP(height, 0, area->height);
	area->y += strip.height;
	area->height -= strip.height;
	return strip;
}

struct area area_cut_bottom(struct area *area, int height)
{
	struct area strip = *area;

	*area = area_cut_top(&strip, area->height - height);
	return strip;
}

struct area area_cut_left(struct area *area, int width)
{
	struct area strip = *area;

	strip.width = CLAMP(width, 0, area->width);
	area->x += strip.width;
	area->width -= strip.width;
	return strip;
}

bool area_holds(struct area area, int y, int x)
{
	return y >= area.y && y < area.y + area.height && x >= area.x && x < area.x + area.width;
}

struct pen area_line(struct area *area)
{
	struct area line = area_cut_top(area, 1);

	return (struct pen){ line.y, line.x, line.x + line.height * line.width };
}

struct pen pen_cut(struct pen *pen, int width)
{
	struct pen part = *pen;

	pen_skip(pen, width);
	part.end = pen->x;
	return part;
}

struct pen pen_cut_right(struct pen *pen, int width)
{
	struct pen part = *pen;

	*pen = pen_cut(&part, pen_room(pen) - width);
	return part;
}

void pen_skip(struct pen *pen, int width)
{
	pen->x += CLAMP(width, 0, pen_room(pen));
}

/*
 * The character at @at, or '?' if the locale lacks it or wcwidth() says that curses cannot place
 * it.
 */
static wchar_t showable(const char *at)
{
	wchar_t c = g_utf8_get_char(at);

	return (c < 0x80 || theme.unicode) && wcwidth(c) >= 0 ? c : '?';
}

static char *showable_text(const char *text)
{
	GString *shown = g_string_new(NULL);

	for (; *text; text = g_utf8_next_char(text))
		g_string_append_unichar(shown, *text == '\n' ? '\n' : showable(text));
	return g_string_free(shown, FALSE);
}

int pen_measure(const char *text)
{
	g_autofree char *shown = showable_text(text);

	return text_width(shown);
}

/* Writes whole characters, each with its combining marks, for as long as they end by @end. */
static void put_text(struct pen *pen, const char *at, int end)
{
	while (*at) {
		wchar_t cluster[CCHARW_MAX + 1] = { showable(at) };
		int width = text_char_width(cluster[0]), length = 1;
		cchar_t cell;

		for (at = g_utf8_next_char(at); *at && !text_char_width(showable(at));
		     at = g_utf8_next_char(at))
			if (length < CCHARW_MAX)
				cluster[length++] = showable(at);
		if (pen->x + width > end)
			return;
		/*
		 * Skip a combining mark that starts the text: it would join the character in the
		 * cell before.
		 */
		if (width && setcchar(&cell, cluster, A_NORMAL, 0, NULL) == OK)
			mvadd_wch(pen->y, pen->x, &cell);
		pen->x += width;
	}
}

void pen_text(struct pen *pen, enum role role, const char *text)
{
	int room = pen_room(pen);

	if (!room)
		return;
	theme_use(role, pen->selected);
	if (pen_measure(text) <= room) {
		put_text(pen, text, pen->end);
		return;
	}
	put_text(pen, text, pen->end - 1);
	put_text(pen, theme.glyphs->ellipsis, pen->end);
	put_text(pen, " ", pen->end);
}

void pen_text_take(struct pen *pen, enum role role, char *text)
{
	pen_text(pen, role, text);
	g_free(text);
}

void pen_name(struct pen *pen, enum role role, const char *name)
{
	pen_text_take(pen, role,
		      short_form(name, pen_room(pen), pen_measure, theme.glyphs->ellipsis));
}

void pen_right(struct pen *pen, enum role role, const char *text)
{
	struct pen part = pen_cut_right(pen, pen_measure(text));

	pen_text(&part, role, text);
}

void pen_repeat(struct pen *pen, enum role role, const char *glyph, int count)
{
	theme_use(role, pen->selected);
	for (count = MIN(count, pen_room(pen)); count > 0; count--)
		put_text(pen, glyph, pen->end);
}

void pen_select(struct pen *pen)
{
	struct pen paint;

	pen->selected = true;
	paint = *pen;
	pen_repeat(&paint, ROLE_TEXT, " ", pen_room(pen));
}

static int largest_part(const double sizes[PARTS])
{
	int most = 0;

	for (int part = 1; part < PARTS; part++)
		if (sizes[part] > sizes[most])
			most = part;
	return most;
}

void pen_tally(struct pen *pen, const struct tally *tally, uint64_t whole)
{
	double cells_per_unit = whole ? (double)pen_room(pen) / whole : 0;
	double owed[PARTS], sum = 0;
	int cells[PARTS] = {};

	for (int shade = 0; shade < PARTS; shade++)
		sum += owed[shade] = part_value(tally, shade) * cells_per_unit;
	/* A whole cell would make the many small shares of a flat profile look alike, and large. */
	if (sum && sum < 0.5)
		return pen_repeat(pen, ROLE_SHADE + largest_part(owed), theme.glyphs->sliver, 1);
	/*
	 * Give each cell to the part that is owed the most, so that rounding keeps the bar's
	 * length.
	 */
	for (int left = MIN(round(sum), pen_room(pen)); left; left--) {
		int most = largest_part(owed);

		owed[most]--;
		cells[most]++;
	}
	for (int shade = 0; shade < PARTS; shade++)
		pen_repeat(pen, ROLE_SHADE + shade, theme_bar_cell(shade), cells[shade]);
}

void pen_level(struct pen *pen, enum role role, double fraction)
{
	int level = fraction > 0 ? CLAMP(lround(fraction * GLYPH_LEVELS), 1, GLYPH_LEVELS) : 0;

	pen_repeat(pen, role, theme.glyphs->levels[level], 1);
}

void pen_floor(struct pen *pen)
{
	/* The floor differs from the lowest level only in colour, so without colour it is blank. */
	pen_repeat(pen, ROLE_RULE, theme.colour ? theme.glyphs->floor : " ", 1);
}

char **pen_wrap(const char *text, int width)
{
	g_autofree char *shown = showable_text(text);

	return text_wrap(shown, width, true);
}

static char **wrap_message(const char *message, int width)
{
	g_autofree char *worded = screen_wording(message);

	return pen_wrap(worded, width - 2);
}

void area_paragraph(struct area *area, enum role role, const char *text)
{
	g_auto(GStrv) wrapped = wrap_message(text, area->width);

	for (char **line = wrapped; *line; line++) {
		struct pen pen = area_line(area);

		pen_skip(&pen, 1);
		pen_text(&pen, role, *line);
	}
}

int paragraph_height(const char *text, int width)
{
	g_auto(GStrv) wrapped = wrap_message(text, width);

	return g_strv_length(wrapped);
}

void area_title(struct area *area, const char *title, bool focused)
{
	struct pen pen = area_line(area);

	pen_skip(&pen, 1);
	pen_text(&pen, focused ? ROLE_ACCENT : ROLE_STRONG, title);
	pen_skip(&pen, 1);
	pen_repeat(&pen, ROLE_RULE, theme.glyphs->rule, pen_room(&pen) - 1);
}
