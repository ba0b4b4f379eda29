/* SPDX-License-Identifier: GPL-2.0-only */
/* The pane of states: for each a share, a bar and a strip of its history. */
#ifndef SCREEN_PAGES_STATES_H
#define SCREEN_PAGES_STATES_H

#include "screen/screen.h"

extern struct list states_list;

void states_update(struct screen *screen);
void states_release(void);
int states_height(const struct screen *screen);
void states_draw(struct screen *screen, struct area area);

/* One line that says which colour is which state. */
void states_draw_legend(const struct screen *screen, struct pen pen);

#endif
