/* SPDX-License-Identifier: GPL-2.0-only */
/* Plain pprof: the format that other tools write, and the half of a recording that they read. */
#ifndef FORMAT_PPROF_PLAIN_H
#define FORMAT_PPROF_PLAIN_H

#include "format/pprof/wire.h"

/*
 * The keys of a sample's labels. A store lets a scraper's own label take the place of a sample's,
 * and scrapers commonly have "zone" and "container", so those two have a prefix.
 */
#define PPROF_COMMAND "command"
#define PPROF_CONTAINER "vmtop_container"
#define PPROF_OWN_ZONE "vmtop_zone" /* the same as PPROF_ZONE */
#define PPROF_STATE "state"
#define PPROF_DETAIL "detail"
#define PPROF_ZONE "zone"
#define PPROF_ZONES "zones" /* the whole stack, if more than one is open */
#define PPROF_ROUTE "route"
#define PPROF_FIBER "fiber"
#define PPROF_KERNEL "kernel"
#define PPROF_WAITING "waiting"
#define PPROF_RUNNABLE "runnable"
#define PPROF_PID "pid"
#define PPROF_THREAD "thread"
#define PPROF_TRACE "trace"

/*
 * A file of events has two types: the event's name, and that name with this ending for the stacks
 * that were taken. No type is then one of a CPU profile's or another event's, which pprof would merge.
 */
#define PPROF_TAKEN_SUFFIX "_taken"

/* The type of the time in a file of latency, which has the stacks that were taken likewise. */
#define PPROF_LATENCY "latency"

/* pprof's ValueType. A sample has one value of each type; our profile keeps only one of them. */
struct pprof_type {
	const char *type, *unit; /* such as "cpu" and "nanoseconds" */
};

/* Indexes into a sample's values. */
struct pprof_choice {
	int value;
	int objects; /* or -1 */
	bool is_event, is_latency;
};

/* Chooses among @types, which is not empty, as pprof would. @preferred may be "". */
struct pprof_choice pprof_choose(const GArray *types, const char *preferred);

/* Converts a profile whose values are of @type to an enum unit, with a note if that needs one. */
void pprof_set_unit(struct profile *profile, const struct pprof_type *type,
		    const struct pprof_type *period_type, uint64_t period);

/* In place of that, for a choice that is_event. */
void pprof_set_event(struct profile *profile, const struct pprof_type *type, uint64_t period);

/* Writes one profile after another, as parts of one file. */
struct plain_writer;

/* With @for_store, an event's name has "_" in place of each character that Pyroscope refuses. */
struct plain_writer *plain_writer_new(struct wire_writer *wire, bool for_store);
void plain_writer_free(struct plain_writer *writer);

/* Writes a Sample for what each bucket of a growing profile has gained since the last call. */
void plain_write_gains(struct plain_writer *writer, const struct profile *profile);

/*
 * Writes the last gains, and the functions and locations. pprof allows one definition for each id,
 * and a function may gain a better name later, so call this only when @profile is finished. Another
 * profile may follow.
 */
void plain_write_profile(struct plain_writer *writer, const struct profile *profile);

/* Ends the file with its units and times. */
void plain_write_totals(struct plain_writer *writer, const struct profile *profile);

#endif
