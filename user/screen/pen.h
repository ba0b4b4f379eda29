/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Drawing that is clipped to its place, whatever the text and however small the terminal. An area
 * is a rectangle, and a pen is a part of one line. Pages are laid out by cutting pieces off them.
 */
#ifndef SCREEN_PEN_H
#define SCREEN_PEN_H

#include "screen/theme.h"

struct area {
	int y, x, height, width;
};

/* Each takes a strip off @area, as much of it as there is, and returns the strip. */
struct area area_cut_top(struct area *area, int height);
struct area area_cut_bottom(struct area *area, int height);
struct area area_cut_left(struct area *area, int width);
bool area_holds(struct area area, int y, int x);

/* Writes along one line, from x up to end. */
struct pen {
	int y, x, end;
	bool selected;
};

/* A pen for the top line of @area, which loses that line. */
struct pen area_line(struct area *area);

/* Each takes columns off @pen, and returns a pen for them. */
struct pen pen_cut(struct pen *pen, int width);
struct pen pen_cut_right(struct pen *pen, int width);

static inline int pen_room(const struct pen *pen)
{
	return pen->end - pen->x;
}

static inline struct area pen_area(const struct pen *pen)
{
	return (struct area){ pen->y, pen->x, 1, pen_room(pen) };
}

/* The columns that @text takes when it is drawn. */
int pen_measure(const char *text);

/* Text is clean UTF-8. What does not fit ends in an ellipsis. */
void pen_text(struct pen *pen, enum role role, const char *text);
void pen_text_take(struct pen *pen, enum role role, char *text);
#define pen_format(pen, role, ...) pen_text_take(pen, role, g_strdup_printf(__VA_ARGS__))

/* As pen_text(), but "path/file.lua:name" loses its file first: see base/short_forms.h. */
void pen_name(struct pen *pen, enum role role, const char *name);

/* At the right end of the pen's room, which shrinks by as much. */
void pen_right(struct pen *pen, enum role role, const char *text);

void pen_repeat(struct pen *pen, enum role role, const char *glyph, int count);
void pen_skip(struct pen *pen, int width);

/* Paints the pen's room as a selected row, for what follows to be written on. */
void pen_select(struct pen *pen);

/* A bar with a stretch for each part of @tally. The pen's whole room stands for @whole. */
void pen_tally(struct pen *pen, const struct tally *tally, uint64_t whole);

/* One cell of a chart, filled from below to @fraction. Any fraction above 0 is visible. */
void pen_level(struct pen *pen, enum role role, double fraction);
/* The cell of a chart whose value is 0. */
void pen_floor(struct pen *pen);

/* Breaks @text into lines at spaces. The caller frees them with g_strfreev(). */
char **pen_wrap(const char *text, int width);

/* Writes a message, worded for the screen and wrapped, at the top of @area, which loses the lines. */
void area_paragraph(struct area *area, enum role role, const char *text);
int paragraph_height(const char *text, int width);

/* Takes the top line of @area for a title and a rule. */
void area_title(struct area *area, const char *title, bool focused);

#endif
