/* SPDX-License-Identifier: GPL-2.0-only */
/* The options of LuaJIT's own profiler, as in luajit -jp=vl. */
#ifndef VIEW_MODE_MODE_H
#define VIEW_MODE_MODE_H

#include "view/view.h"

/* What the rows of one level are keyed by. */
enum mode_key {
	KEY_NONE,
	KEY_STATE,
	KEY_ZONE,
	KEY_STACK,
	KEY_STACK_HEAD, /* the first frame shown */
	KEY_STACK_TAIL, /* those after it; with none, the mode's label */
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

/* Its one table has two levels, with shares of the level above. It needs options.mode. */
extern const struct view mode_view;

/* The subject of an outer row keyed by the stack is its innermost function. */
enum {
	MODE_SHARE,
	MODE_VALUE,
	MODE_NAME,
	MODE_LINE,
	MODE_UNCERTAIN /* as in lines_table(); blank unless the mode annotates */
};

#endif
