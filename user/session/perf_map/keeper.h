/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps the map of one process current. */
#ifndef SESSION_PERF_MAP_KEEPER_H
#define SESSION_PERF_MAP_KEEPER_H

#include "process/process.h"
#include "session/perf_map/perf_map.h"

/* The process's runtime must have list_code. NULL if the process is ending. */
struct keeper *keeper_new(struct process *process, const struct perf_map_options *options);
void keeper_free(struct keeper *keeper);

/*
 * Does the work that is due, for a few milliseconds at most, and returns when more will be. New
 * code is looked for at least every @pause_ns, if that is cheap.
 */
uint64_t keeper_tend(struct keeper *keeper, uint64_t pause_ns);

/* Takes in new code until @deadline_ns, which may be 0 for none, and writes all that is known. */
void keeper_finish(struct keeper *keeper, uint64_t deadline_ns);

/* Whether the last attempt to write the map in vmtop's own /tmp has failed. */
bool keeper_has_failed(const struct keeper *keeper);

#endif
