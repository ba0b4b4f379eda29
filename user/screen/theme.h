/* SPDX-License-Identifier: GPL-2.0-only */
/* How things look on this terminal: in 256 colours, 8 or none, and in Unicode or ASCII. */
#ifndef SCREEN_THEME_H
#define SCREEN_THEME_H

#include "base/tally.h"

#include <glib.h>
#include <stdbool.h>

enum role {
	ROLE_TEXT,
	ROLE_STRONG,
	ROLE_DIM,
	ROLE_RULE,
	ROLE_ACCENT,
	ROLE_WARNING,
	ROLE_BADGE,
	ROLE_ALERT,
	ROLE_CHART,
	ROLE_FADED,
	ROLE_CURSOR,
	ROLE_KEY,
	ROLE_KEY_LABEL,
	ROLE_SHADE,			 /* plus a part of a tally: its colour as foreground */
	ROLE_BLOCK = ROLE_SHADE + PARTS, /* plus a part: as background, paler if selected */
	ROLES = ROLE_BLOCK + PARTS
};

#define GLYPH_LEVELS 8

struct glyphs {
	const char *ellipsis, *dot, *rule, *bar, *sliver, *track, *floor, *pointer, *edge;
	const char *ascending, *descending, *above, *below, *folded, *unfolded;
	const char *levels[GLYPH_LEVELS + 1]; /* from empty to full */
};

struct theme {
	const struct glyphs *glyphs;
	bool unicode, colour;
};

extern struct theme theme;

/* Call once curses has started. */
void theme_init(void);

/* Sets how what is drawn next looks, on the selected row or off it. */
void theme_use(enum role role, bool selected);

const char *theme_letter(unsigned int shade);

/* One cell of a bar. Without colours to tell them apart, the parts are drawn as letters. */
const char *theme_bar_cell(unsigned int shade);

#endif
