/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the names that Lua functions' authors gave them. The top of names.c says how. */
#ifndef RUNTIME_LUAJIT_NAMES_NAMES_H
#define RUNTIME_LUAJIT_NAMES_NAMES_H

#include "runtime/luajit/stack/stack.h"

struct lj_family;

/*
 * names.c: gives a prototype a name, or a better one, unless it has the best or was tried lately.
 * @stack has the frames that it was seen among, if any. @site, which called it, may be NULL.
 */
void lj_find_name(const struct lj_stack *stack, struct lj_proto *proto,
		  const struct lj_callsite *site);

/* names.c: the same, whatever it costs. If the stack has no VM, only the source is tried. */
void lj_find_name_now(const struct lj_stack *stack, struct lj_proto *proto,
		      struct lj_family **kept);

struct lj_function {
	uint64_t address, key; /* the key is that of <vmtop/luajit/key.h> */
	uint64_t chunk_name, fingerprint;
	char *name;	  /* or NULL */
	uint8_t rank;	  /* enum lj_name_rank */
	bool has_no_twin; /* nothing in its chunk has the same code and another name */
};

/* The bounds of a naming of all functions, which several processes may share. */
struct lj_naming {
	uint64_t deadline_ns;
	unsigned int functions_max;
	GHashTable *seen; /* a set, for all.c, by which a fork's functions are not named again */
	bool is_late, is_full;
};

/* all.c: the process's functions of the selected build, as an array of struct lj_function. */
GArray *lj_name_all(struct process *process, struct lj_naming *naming);

struct lj_names *lj_names_new(const struct process *process);
void lj_names_free(struct lj_names *names);

/* source.c keeps the outlines of a process's chunks. */
struct lj_sources *lj_sources_new(const struct process *process);
void lj_sources_free(struct lj_sources *sources);
void lj_name_from_source(const struct lj_view *lua, struct lj_sources *sources,
			 struct lj_proto *proto);

/* parent.c: does nothing unless @parent is the function in whose text @proto is. */
void lj_name_from_parent(const struct lj_view *lua, struct lj_proto *proto,
			 const struct lj_proto *parent);

/* parent.c: the prototype of which the instruction at a position makes a closure, or 0. */
uint64_t lj_proto_created_at(const struct lj_view *lua, const struct lj_proto *parent,
			     uint32_t position);

/*
 * siblings.c: leaves in @kept, which starts as NULL, what it has found of the chunk, for the next
 * function on the same stack. Free that before the prototypes are trimmed.
 */
void lj_name_from_siblings(const struct lj_stack *stack, struct lj_proto *proto,
			   struct lj_family **kept);
void lj_family_free(struct lj_family *family);

#endif
