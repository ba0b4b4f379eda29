/* SPDX-License-Identifier: GPL-2.0-only */
/* The half of a recording that other tools read: plain pprof, written as a profile grows. */
#ifndef FORMAT_PPROF_WRITE_H
#define FORMAT_PPROF_WRITE_H

#include "format/pprof/wire.h"

/* The keys of a sample's labels. */
#define PPROF_STATE "state"
#define PPROF_DETAIL "detail"
#define PPROF_ZONE "zone"
#define PPROF_ZONES "zones" /* the whole stack, if more than one is open */
#define PPROF_ROUTE "route"
#define PPROF_KERNEL "kernel"
#define PPROF_WAITING "waiting"
#define PPROF_PID "pid"
#define PPROF_THREAD "thread"
#define PPROF_TRACE "trace"

#define PPROF_ZONE_SEPARATOR " > "

struct pprof_writer;

struct pprof_writer *pprof_writer_new(struct wire_writer *wire);
void pprof_writer_free(struct pprof_writer *writer);

/* @gain is what a bucket of @profile has gained. */
void pprof_write_sample(struct pprof_writer *writer, const struct profile *profile,
			const struct bucket *gain);

/*
 * Defines what the samples so far refer to. pprof takes each definition once and names improve,
 * so this comes last. Samples of another profile may follow.
 */
void pprof_write_functions(struct pprof_writer *writer, const struct profile *profile);

/* Ends the file with its units and times. */
void pprof_write_totals(struct pprof_writer *writer, const struct profile *profile);

#endif
