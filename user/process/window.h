/* SPDX-License-Identifier: GPL-2.0-only */
/* A cache for going through much of a process's memory: the denser the reading, the larger the reads. */
#ifndef PROCESS_WINDOW_H
#define PROCESS_WINDOW_H

#include "process/process.h"

#define WINDOW_PEEK_MAX (12 << 10)

struct window *window_new(const struct process *process);
void window_free(struct window *window);

/* Up to WINDOW_PEEK_MAX bytes, valid until the window's next use; or NULL. They may be old. */
const uint8_t *window_peek(struct window *window, uint64_t address, size_t size);

/* A number of up to 8 bytes, or 0. */
uint64_t window_number(struct window *window, uint64_t address, size_t size);

/* Has these bytes read afresh. */
void window_forget(struct window *window, uint64_t address, size_t size);

#endif
