/* SPDX-License-Identifier: GPL-2.0-only */
/* A census as text, and the progress of one. */
#ifndef VIEW_HEAP_H
#define VIEW_HEAP_H

#include "profile/heap.h"

#include <stdio.h>

/* Lists @limit holders, or all for 0. */
void heap_write_text(const struct heap *heap, unsigned int limit, FILE *out);

/* A line on standard error, which has to be a terminal, once the census has taken a while. */
void heap_show_progress(const struct heap_vm *vm);
void heap_hide_progress(void);

#endif
