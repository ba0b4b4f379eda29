/* SPDX-License-Identifier: GPL-2.0-only */
/* The keyboard and the mouse. One table of bindings drives the keys, their bar and their help. */
#ifndef SCREEN_KEYS_H
#define SCREEN_KEYS_H

#include "screen/screen.h"

struct binding {
	int keys[TAB_COUNT];
	const char *name;  /* of the first key, for the bar */
	const char *names; /* of all, for the help */
	const char *help;
	void (*run)(struct screen *screen, int key);
	/* Its word on the bar, or NULL where it does nothing. Without this it is not on the bar. */
	const char *(*label)(const struct screen *screen);
	int rank; /* the highest leave a narrow bar first */
};

/* Ends with an empty one. */
extern const struct binding bindings[];

/* A place where a click stands for a key. */
struct button {
	struct area area;
	int key;
};

void keys_add_button(struct screen *screen, struct area area, int key);

/* Acts on one event, if one is waiting. */
bool keys_read(struct screen *screen);

void keys_draw_bar(struct screen *screen, struct pen pen);

#endif
