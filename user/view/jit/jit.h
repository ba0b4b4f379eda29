/* SPDX-License-Identifier: GPL-2.0-only */
/* The parts of the JIT view, which the summary's findings share. */
#ifndef VIEW_JIT_JIT_H
#define VIEW_JIT_JIT_H

#include "profile/jit_facts.h"
#include "view/view.h"

static inline bool has_cause(const json_t *obstacle, const char *cause)
{
	return !g_strcmp0(fact_text(obstacle, "cause"), cause);
}

/* Causes that the view infers, where a function has no obstacle of its own. */
#define JIT_CALLER "caller"
#define JIT_FLUSHED "flushed"
#define JIT_UNKNOWN "unknown"

struct jit_case {
	const char *cause;
	const json_t *obstacle; /* or NULL */
	/* The callee that is to blame, or under JIT_CALLER the caller; or NULL. */
	const char *other;
	const json_t *other_obstacle;
};

struct jit_words {
	char *reason; /* a predicate, to follow the function's name */
	char *abort;  /* the message that luajit -jv prints, or NULL */
	const char *remedy;
};

struct jit_words jit_explain(const struct jit_case *about);

/* Whether the cause of this obstacle may lie in a function that the code calls. */
bool jit_blames_callee(const json_t *obstacle);

/* Subject: the function. Keys: label, name, file, line, share, samples, cause, reason, remedy. */
struct table *uncompiled_table(const struct selection *selection);

/* A tree of side traces under their roots. */
struct table *traces_table(const struct selection *selection);

/* A row for each VM. */
struct table *compilers_table(const struct selection *selection);

/* Adds a sentence for each kind of trouble that a compiler is in. */
void compiler_alarms(struct report *report);

#endif
