/* SPDX-License-Identifier: GPL-2.0-only */
/* The aborts that vmtop saw as they happened: "aborts" in profile/jit_facts.h, made searchable. */
#ifndef VIEW_JIT_SEEN_H
#define VIEW_JIT_SEEN_H

#include "profile/jit_facts.h"
#include "view/view.h"

struct jit_place {
	const char *file; /* "" if it is not known */
	uint32_t line, first_line;
	uint64_t key;	   /* of its function: see jit_function_key() */
	uint32_t function; /* NO_FUNCTION if that is in no sample */
};

/* The kinds of start. */
#define JIT_FROM_ROOT "root"
#define JIT_FROM_EXIT "side"
#define JIT_FROM_STITCH "stitch"

/* The traces of one process that started at one place, and aborted at another for one reason. */
struct jit_abort_seen {
	uint32_t pid;
	struct jit_place start, stop;
	const char *kind;
	enum jit_abort reason; /* JIT_ABORTS if it is not known */
	const char *detail;    /* the name of the bytecode or builtin, or "" */
	uint64_t count;
	/* If these traces only ran into code that had failed before, why that did; else itself. */
	const struct jit_abort_seen *first_cause;
};

struct jit_seen {
	const struct selection *selection;
	GPtrArray *aborts;	 /* of struct jit_abort_seen */
	GHashTable *by_function; /* by pid and key, those that start or stop there */
	GHashTable *short_files; /* by path */
};

/* It borrows from the selection's profile. Only the filter's pid applies. */
struct jit_seen *jit_seen_new(const struct selection *selection);
void jit_seen_free(struct jit_seen *seen);

typedef struct jit_seen jit_seen_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(jit_seen_t, jit_seen_free)

/* Equal for a function of a profile and a place in it. */
uint64_t jit_function_key(const struct function *function);

/* What best explains that no trace of this @kind starts at a function's @line; or NULL. */
const struct jit_abort_seen *jit_seen_from(const struct jit_seen *seen, uint32_t pid, uint64_t key,
					   uint32_t line, const char *kind);

/* An abort that a function causes, or else suffers, and that trying again will not cure; or NULL. */
const struct jit_abort_seen *jit_seen_in(const struct jit_seen *seen, uint32_t pid, uint64_t key);

/* Whether traces from a function's header "left their loop": see tail_call in reasons.c. */
bool jit_is_tail_call(const struct jit_abort_seen *abort);

/* Whether the code to change is where the trace stopped, and not the trace as a whole. */
bool jit_abort_is_local(enum jit_abort reason);

/* Such as "class.lua:31". The caller frees it. */
char *jit_place_text(const struct jit_seen *seen, const struct jit_place *place);

/* The label of the place's function. The caller frees it. */
char *jit_place_function(const struct jit_seen *seen, const struct jit_place *place);

#endif
