/* SPDX-License-Identifier: GPL-2.0-only */
/* The census of a launched command, whose heap is of no interest while it is only starting. */
#ifndef SESSION_HEAP_PEAK_H
#define SESSION_HEAP_PEAK_H

#include "profile/heap.h"
#include "session/oneshot.h"

#define HEAP_COMMAND_SECONDS 10

/*
 * Lets the command run for @seconds, and takes the census then. For 0 that is when it falls idle,
 * or after HEAP_COMMAND_SECONDS. If it ends first, or on SIGINT, this is the census that found
 * the most memory held.
 */
struct heap *heap_of_command(struct oneshot *oneshot, double seconds, GError **error);

#endif
