/* SPDX-License-Identifier: GPL-2.0-only */
/* What surrounds every page: the header, the tabs, the status line and the bar of keys. */
#ifndef SCREEN_FRAME_H
#define SCREEN_FRAME_H

#include "screen/screen.h"

/* Draws the page too. */
void frame_draw(struct screen *screen, struct area area);

#endif
