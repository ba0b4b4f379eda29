/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A profile: stacks with values, their labels and times, gauges and facts. Samplers and file
 * readers fill one; views read one and nothing else.
 *
 * Functions, frames, stacks, zones and buckets are interned: each has a dense id, which indexes
 * its array and never changes. All text has been through text_clean().
 */
#ifndef PROFILE_PROFILE_H
#define PROFILE_PROFILE_H

#include "base/array.h"
#include "base/audience.h"
#include "base/tally.h"

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

#define PROFILE_MAX_FRAMES 256	/* a deeper stack has ELISION_NAME in place of some frames */
#define PROFILE_MAX_ZONES 10000 /* later zones, routes and fibers are OTHER_ZONE_NAME */
#define PROFILE_PATH_MAX 4096

#define NO_ZONE_NAME "(none)"
#define OTHER_ZONE_NAME "(other)"
#define ZONE_SEPARATOR " > "
#define ELISION_NAME "..."
#define INCOMPLETE_PREFIX "[incomplete: "
/* Ends the marker "[NAME and what it inlined]": a trace, sampled with no address inside it. */
#define WHOLE_TRACE_SUFFIX " and what it inlined]"

enum function_kind {
	FUNCTION_SOURCE,  /* Lua, Nim or Python code */
	FUNCTION_BUILTIN, /* has a name and no file */
	FUNCTION_NATIVE,  /* a symbol; its file is the binary */
	FUNCTION_KERNEL,
	FUNCTION_MARKER, /* not code: "...", "[incomplete: torn frame]" */
};

/*
 * The name_rank of a name that the runtime itself gives. Two functions that start on one line are
 * told apart by such names.
 */
#define NAME_IS_IDENTITY UINT8_MAX

/*
 * A function is identified by its kind, file, first line, fingerprint and twin. Its name counts too
 * only where function_name_is_identity() says so; any other may be replaced by a better one.
 */
struct function {
	const char *name; /* "" if it has none */
	const char *file; /* the full path, or "" */
	uint32_t line;
	uint8_t kind;
	uint8_t name_rank; /* a name of higher rank replaces this one, even if it is empty */
	/* Tells apart functions of the same code, as by what they capture. Mostly 0. */
	uint16_t twin;
	/*
	 * A hash of its code, or 0 if there is none. It is the same in every process and run, and
	 * does not depend on the function's file, lines or name.
	 */
	uint64_t fingerprint;
	/* Only in a sample, and borrowed like its text: see profile/source/landmarks.h. May be NULL. */
	const struct landmarks *landmarks;
	/* Only in a sample: its code was freed before it could be read, so it has no fingerprint. */
	bool is_unread;
};

static inline bool function_name_is_identity(const struct function *function)
{
	return function->name_rank == NAME_IS_IDENTITY ||
	       (!function->line && !function->fingerprint);
}

struct frame {
	uint32_t function;
	uint32_t line; /* the line being run, or 0 if unknown */
	uint32_t inlined;
};

/* A stack is an innermost frame and the stack of its callers, whose id is lower. 0 is empty. */
struct stack {
	uint32_t parent;
	uint32_t frame;
};

/* A zone stack is the innermost zone and the stack around it. Zone 0 is NO_ZONE_NAME. */
struct zone {
	const char *name;
	uint32_t parent;
};

/* Recordings store these numbers. */
enum label_flag {
	LABEL_KERNEL = 1 << 0,
	LABEL_WAITING = 1 << 1,	   /* off the CPU */
	LABEL_INCOMPLETE = 1 << 2, /* the stack holds an INCOMPLETE_PREFIX marker */
	/*
	 * In compiled code that could not be mapped: the line is at best that of a trace snapshot.
	 */
	LABEL_APPROXIMATE = 1 << 3,
	/* In compiled code whose line was found by the order of instructions, not by operands. */
	LABEL_BY_ORDER = 1 << 4,
	LABEL_RUNNABLE = 1 << 5, /* with LABEL_WAITING: not blocked, but ready and with no CPU */
};

/* Both flags qualify the line of the innermost frame that has source. */
#define LABELS_UNCERTAIN (LABEL_APPROXIMATE | LABEL_BY_ORDER)

struct labels {
	uint32_t stack;
	uint32_t zone;
	uint32_t route; /* for profile_route_at(); 0 is "" */
	uint32_t pid;
	uint32_t tid;	/* 0 if a file had none, or compact.c has dropped it to bound a long run */
	uint32_t trace; /* 0 if none; see trace_id() */
	uint8_t state;	/* enum vmtop_state, or STATE_UNKNOWN */
	uint8_t detail; /* enum vmtop_detail */
	uint16_t flags; /* enum label_flag */
	uint32_t fiber; /* its name, for profile_fiber_at(); 0 is "" */
};

/* Everything counted under one set of labels. */
struct bucket {
	struct labels labels;
	uint64_t value;	  /* in the profile's unit */
	uint64_t objects; /* allocations under UNIT_BYTES, and stacks taken under UNIT_EVENTS */
};

/* One sample's place in time. Each thread's ticks are in order. */
struct tick {
	uint32_t ms; /* since the profile's start */
	uint32_t bucket;
	uint32_t value;
	uint32_t objects;
	uint32_t us; /* past @ms, so under 1,000; 0 in files that have only milliseconds */
	/* Tells a request from the others of its process, and means nothing else. 0 if unknown. */
	uint32_t request;
};

static inline uint64_t tick_time_us(const struct tick *tick)
{
	return tick->ms * UINT64_C(1000) + tick->us;
}

enum gauge_kind {
	GAUGE_HEAP_BYTES,
	GAUGE_CPU_MS, /* used since the previous reading */
	GAUGE_TRACES,
	GAUGE_FREED_BYTES,   /* under UNIT_BYTES, since the previous reading */
	GAUGE_IN_FLIGHT,     /* requests, if the session was asked to count them */
	GAUGE_FLUSHES_SEEN,  /* of all traces, by a watchpoint, at this very moment */
	GAUGE_FLUSHES_FOUND, /* since the previous inspection, whether seen or not; never 0 */
	GAUGE_KINDS
};

/* A reading of one quantity. They are taken a few times a second for each process. */
struct gauge {
	uint32_t ms;
	uint32_t pid;
	uint32_t kind;
	uint64_t value;
};

struct profile_process {
	uint32_t pid;
	const char *command;   /* as in /proc/PID/comm */
	const char *runtime;   /* "luajit", "nim", "cpython" */
	const char *build;     /* "LuaJIT 2.1.0-beta3, GC64" */
	const char *container; /* or "" */
	uint32_t vms;
	bool ended;
	struct audience audience; /* of a live process, for all of this profile's time */
};

struct profile {
	enum unit unit;
	/* Under UNIT_EVENTS: its name as perf spells it, from profile_text(). Otherwise "". */
	const char *event;
	/* One event in this many was asked for, by -c; 0 if none was. */
	uint64_t event_period;
	const char *backend; /* from profile_text() */
	uint32_t frequency;  /* as asked for, in Hz; 0 if unknown */
	uint64_t period_ns;  /* what one sample really stands for; 0 if unknown */
	int64_t start_ns;    /* since the epoch; 0 if unknown */
	uint32_t duration_ms;
	uint64_t lost; /* samples, but events under UNIT_EVENTS */
	bool wall;     /* waiting time is counted too */
	/*
	 * A sample is a period of one request's life, and not of a thread's. LABEL_WAITING then marks
	 * a request that is suspended or blocked. Such a profile has @wall set too.
	 */
	bool latency;

	GArray *functions, *frames, *stacks, *zones, *buckets;
	GArray *ticks;	/* empty if the source had no times; the owner may drop old ones */
	GArray *gauges; /* likewise */
	GArray *processes;
	GPtrArray *routes, *fibers;
	/*
	 * What a runtime or event knows beyond samples, as { topic: { pid: document } }. Pid 0 is
	 * the whole profile. "notes" holds sentences that every report should repeat.
	 */
	json_t *facts;

	struct profile_index *index;
	uint32_t last_stacks[PROFILE_MAX_FRAMES]; /* the last sample's stack at each depth */
};

struct profile *profile_new(void);
/* An empty profile with the fields of @model from unit to latency. */
struct profile *profile_new_like(const struct profile *model);
void profile_free(struct profile *profile);

typedef struct profile profile_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(profile_t, profile_free)

/* Interning. Text may be any bytes, and is copied. */
const char *profile_text(struct profile *profile, const char *text);
uint32_t profile_function(struct profile *profile, const struct function *function);
uint32_t profile_frame(struct profile *profile, const struct frame *frame);
uint32_t profile_stack(struct profile *profile, uint32_t parent, uint32_t frame);
uint32_t profile_zone(struct profile *profile, uint32_t parent, const char *name);
uint32_t profile_route(struct profile *profile, const char *route);
uint32_t profile_fiber(struct profile *profile, const char *name);
uint32_t profile_bucket(struct profile *profile, const struct labels *labels);

/* Gives a function that has no fingerprint that of @read, unless another has it already. */
void profile_identify(struct profile *profile, uint32_t id, const struct function *read);

/* The names of a zone and of those around it, as in "outer > inner". The caller frees it. */
char *zone_path(const GArray *zones, uint32_t zone);

/* Counts into a bucket, with or without a place in time. */
void profile_count(struct profile *profile, uint32_t bucket, uint64_t value, uint64_t objects);
void profile_tick(struct profile *profile, const struct tick *tick);

/* Adds the process, or replaces what is known of it. */
void profile_set_process(struct profile *profile, const struct profile_process *process);
struct profile_process *profile_find_process(const struct profile *profile, uint32_t pid);

/* Takes over the reference to @document, which replaces any earlier one. */
void profile_set_fact(struct profile *profile, const char *topic, uint32_t pid, json_t *document);
json_t *profile_fact(const struct profile *profile, const char *topic, uint32_t pid);
void profile_note(struct profile *profile, const char *sentence);

#define profile_function_at(profile, id) (&g_array_index((profile)->functions, struct function, id))
#define profile_frame_at(profile, id) (&g_array_index((profile)->frames, struct frame, id))
#define profile_stack_at(profile, id) (&g_array_index((profile)->stacks, struct stack, id))
#define profile_zone_at(profile, id) (&g_array_index((profile)->zones, struct zone, id))
#define profile_bucket_at(profile, id) (&g_array_index((profile)->buckets, struct bucket, id))
#define profile_gauge_at(profile, id) (&g_array_index((profile)->gauges, struct gauge, id))
#define profile_route_at(profile, id) ((const char *)g_ptr_array_index((profile)->routes, id))
#define profile_fiber_at(profile, id) ((const char *)g_ptr_array_index((profile)->fibers, id))

#define for_each_process(item, profile)                                                            \
	for_each_item(const struct profile_process, item, (profile)->processes)

#endif
