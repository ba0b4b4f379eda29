/* SPDX-License-Identifier: GPL-2.0-only */
/* --mode: the options of LuaJIT's own profiler, as in luajit -jp=vl. They follow its jit/p.lua. */
#ifndef VIEW_MODE_MODE_H
#define VIEW_MODE_MODE_H

#include "view/line_callees.h"

/* What the rows of one level are keyed by. */
enum mode_key {
	KEY_NONE,
	KEY_STATE,
	KEY_ZONE,
	KEY_STACK,
	KEY_STACK_HEAD, /* the first frame shown */
	KEY_STACK_TAIL, /* the other frames, or the mode's label if there are none */
	KEY_LEAF_LINE,
};

struct mode {
	enum mode_key outer, inner;
	enum mode_key label; /* KEY_STATE, KEY_ZONE or KEY_NONE */
	char frames;	     /* 'f', 'F' or 'l' */
	int depth;	     /* negative puts callers first */
	bool full_paths, raw, graph;
	bool annotate, whole_files;
	double min_percent;
	unsigned int interval_ms; /* 0 if not given */
};

bool mode_parse(struct mode *mode, const char *text, GError **error);

/* Whether a share passes the mode's threshold. */
bool mode_shows(const struct mode *mode, double share);

/*
 * Its one table has two levels, and an inner row's share is of its outer row. It needs
 * options.mode.
 */
extern const struct view mode_view;

/*
 * The table's columns. The subject of an outer row that is keyed by stack is the innermost
 * function.
 */
enum {
	MODE_SHARE,
	MODE_VALUE,
	MODE_NAME,
	MODE_LINE,
	MODE_UNCERTAIN, /* as in lines_table(); blank unless the mode annotates */
	MODE_CALLEE,	/* CALLEE_COLUMNS; blank unless the row's key has the innermost line */
};

#endif
