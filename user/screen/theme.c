// SPDX-License-Identifier: GPL-2.0-only
/* The colours, attributes and glyphs for each kind of terminal. */
#include "screen/theme.h"

#include <curses.h>

#define DEFAULT (-1)

struct theme theme;

struct style {
	short foreground, background;
	attr_t attributes;
};

enum scheme {
	SCHEME_256,
	SCHEME_8,
	SCHEME_MONOCHROME,
	SCHEMES
};

/*
 * Middle tones on the terminal's own background, which can be read on a light one and on a dark
 * one.
 */
static const struct style styles[ROLE_SHADE][SCHEMES] = {
	[ROLE_TEXT] = { { DEFAULT, DEFAULT }, { DEFAULT, DEFAULT }, {} },
	[ROLE_STRONG] = { { DEFAULT, DEFAULT, A_BOLD },
			  { DEFAULT, DEFAULT, A_BOLD },
			  { .attributes = A_BOLD } },
	[ROLE_DIM] = { { 245, DEFAULT }, { DEFAULT, DEFAULT }, {} },
	[ROLE_RULE] = { { 240, DEFAULT }, { DEFAULT, DEFAULT, A_DIM }, {} },
	[ROLE_ACCENT] = { { 38, DEFAULT, A_BOLD },
			  { COLOR_CYAN, DEFAULT, A_BOLD },
			  { .attributes = A_BOLD } },
	[ROLE_WARNING] = { { 172, DEFAULT }, { COLOR_YELLOW, DEFAULT }, { .attributes = A_BOLD } },
	[ROLE_BADGE] = { { 16, 38 }, { COLOR_BLACK, COLOR_CYAN }, { .attributes = A_REVERSE } },
	[ROLE_ALERT] = { { 16, 179 }, { COLOR_BLACK, COLOR_YELLOW }, { .attributes = A_REVERSE } },
	[ROLE_CHART] = { { 31, DEFAULT }, { COLOR_CYAN, DEFAULT }, {} },
	[ROLE_FADED] = { { 250, 238 }, { DEFAULT, DEFAULT }, {} },
	[ROLE_CURSOR] = { { 231, 24, A_BOLD },
			  { COLOR_WHITE, COLOR_BLUE, A_BOLD },
			  { .attributes = A_BOLD | A_UNDERLINE } },
	[ROLE_KEY] = { { 81, 237, A_BOLD },
		       { COLOR_BLACK, COLOR_CYAN },
		       { .attributes = A_REVERSE | A_BOLD } },
	[ROLE_KEY_LABEL] = { { 252, 237 },
			     { COLOR_BLACK, COLOR_CYAN },
			     { .attributes = A_REVERSE } },
};

static const struct style selections[] = { { 231, 24 }, { COLOR_WHITE, COLOR_BLUE } };

static const struct {
	short colours[SCHEME_MONOCHROME];
	short paler; /* in the scheme of 256 colours */
	const char *letter;
} shades[PARTS] = {
	[VMTOP_COMPILED] = { { 71, COLOR_GREEN }, 107, "N" },
	[VMTOP_INTERPRETED] = { { 179, COLOR_YELLOW }, 180, "I" },
	[VMTOP_C] = { { 74, COLOR_CYAN }, 110, "C" },
	[VMTOP_GC] = { { 167, COLOR_RED }, 174, "G" },
	[VMTOP_COMPILER] = { { 140, COLOR_MAGENTA }, 146, "J" },
	[VMTOP_HOST] = { { 246, COLOR_WHITE }, 248, "h" },
	[STATE_UNKNOWN] = { { 173, COLOR_WHITE }, 180, "#" },
	[PART_WAITING] = { { 62, COLOR_BLUE }, 104, "w" },
};

static const struct glyphs unicode_glyphs = {
	.ellipsis = "…",
	.dot = "·",
	.rule = "─",
	.bar = "■",
	.sliver = "▪",
	.track = "·",
	.pointer = "▸",
	.floor = "▁",
	.edge = "▏",
	.ascending = "▴",
	.descending = "▾",
	.above = "▴",
	.below = "▾",
	.folded = "▸",
	.unfolded = "▾",
	.levels = { " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" },
};

static const struct glyphs ascii_glyphs = {
	.ellipsis = "~",
	.dot = "|",
	.rule = "-",
	.bar = "|",
	.sliver = ":",
	.track = ".",
	.pointer = ">",
	.floor = " ",
	.edge = "|",
	.ascending = "+",
	.descending = "-",
	.above = "^",
	.below = "v",
	.folded = "+",
	.unfolded = "-",
	.levels = { " ", "_", "_", "-", "-", "=", "=", "#", "#" },
};

static enum scheme scheme;

static struct style role_style(enum role role)
{
	if (role < ROLE_SHADE)
		return styles[role][scheme];
	if (scheme == SCHEME_MONOCHROME)
		return (struct style){ .attributes = role >= ROLE_BLOCK ? A_REVERSE : A_NORMAL };
	if (role < ROLE_BLOCK)
		return (struct style){ shades[role - ROLE_SHADE].colours[scheme], DEFAULT };
	return (struct style){ scheme == SCHEME_256 ? 16 : COLOR_BLACK,
			       shades[role - ROLE_BLOCK].colours[scheme] };
}

static short role_pair(enum role role, bool selected)
{
	return 1 + 2 * role + selected;
}

static void init_pairs(void)
{
	struct style selection = selections[scheme];

	for (enum role role = 0; role < ROLES; role++) {
		struct style style = role_style(role);
		struct style selected = selection;

		if (role >= ROLE_BLOCK) {
			selected = style;
			if (scheme == SCHEME_256)
				selected.background = shades[role - ROLE_BLOCK].paler;
		} else if (role >= ROLE_SHADE && style.foreground != selection.background) {
			selected.foreground = style.foreground;
		}
		init_pair(role_pair(role, false), style.foreground, style.background);
		init_pair(role_pair(role, true), selected.foreground, selected.background);
	}
}

void theme_init(void)
{
	const char *no_colour = g_getenv("NO_COLOR") ?: "";

	theme.unicode = g_get_charset(NULL);
	/* The fonts of the Linux console lack the partial block characters. */
	theme.glyphs =
		theme.unicode && g_strcmp0(termname(), "linux") ? &unicode_glyphs : &ascii_glyphs;
	theme.colour =
		!*no_colour && has_colors() && start_color() == OK && use_default_colors() == OK;
	if (!theme.colour) {
		scheme = SCHEME_MONOCHROME;
		return;
	}
	/* A direct-colour terminal has more than 256 colours, but reads colour numbers as RGB. */
	scheme = COLORS == 256 ? SCHEME_256 : SCHEME_8;
	init_pairs();
}

void theme_use(enum role role, bool selected)
{
	attr_t attributes = role_style(role).attributes;

	if (theme.colour)
		attr_set(attributes, role_pair(role, selected), NULL);
	else
		attr_set(selected ? attributes ^ A_REVERSE : attributes, 0, NULL);
}

const char *theme_letter(unsigned int shade)
{
	return shades[shade].letter;
}

const char *theme_bar_cell(unsigned int shade)
{
	return theme.colour ? theme.glyphs->bar : shades[shade].letter;
}
