/* SPDX-License-Identifier: GPL-2.0-only */
/* Takes over the terminal, and gives it back as it was however vmtop ends. */
#ifndef SCREEN_TERMINAL_H
#define SCREEN_TERMINAL_H

#include "base/error.h"

/* Whether standard output is a terminal at which someone can watch and type. */
bool terminal_present(void);

/* Fails if the terminal cannot show the screen. Changes nothing. */
bool terminal_check(GError **error);

/* Starts curses, and returns the descriptor on which keys arrive. */
int terminal_open(void);
void terminal_close(void);

/* Tells curses the terminal's present size. */
void terminal_resized(void);

#endif
