// SPDX-License-Identifier: GPL-2.0-only
/*
 * LuaJIT keeps no name for a function. The name that its author gave it is that of the variable or
 * field which its definition assigns it to. These are the ways to it, from the best down:
 *
 * 1. source.c parses the function's source, if that can be had and still fits the code.
 * 2. parent.c reads the same from the bytecode of the enclosing function. That is a main chunk for
 *    most functions, and a module's main chunk is collected soon after it has run.
 * 3. siblings.c takes the name of the upvalue or field that holds the function now.
 * 4. ../stack/callsite.c takes the name through which it was called, which depends on the run.
 *
 * The first two also show when a function is anonymous. It then stays so, and is known by its line:
 * whatever holds a callback says nothing of which callback it is.
 *
 * Each way has a rank, and a name gives way only to one of a higher rank, here and in a profile.
 */
#include "runtime/luajit/names/names.h"

/*
 * The work takes at most one part in this many of the time, after a burst. That is twice the share of
 * the search for holders, which so cannot use it all up.
 */
#define NAMING_SHARE 10
#define NAMING_BURST_NS NSEC_PER_SEC

/* Until it has the best name, a function is tried at samples whose numbers are powers of this. */
#define RETRY_FACTOR 4

struct lj_names {
	struct lj_sources *sources;
	struct throttle throttle;
};

struct lj_names *lj_names_new(const struct process *process)
{
	struct lj_names *names = g_new0(struct lj_names, 1);

	names->sources = lj_sources_new(process);
	return names;
}

void lj_names_free(struct lj_names *names)
{
	lj_sources_free(names->sources);
	g_free(names);
}

static bool is_defined(const struct lj_proto *proto)
{
	return proto->function.name_rank >= LJ_NAME_DEFINED;
}

static bool takes_turn(struct lj_proto *proto)
{
	unsigned int number = ++proto->tries;

	while (number && number % RETRY_FACTOR == 0)
		number /= RETRY_FACTOR;
	return number == 1;
}

/* A stripped main chunk cannot be told from other functions here, as none has a first line. */
static bool is_main_chunk(const struct lj_proto *proto)
{
	return proto->is.lines && !proto->is.first_line;
}

static bool needs_name(const struct lj_proto *proto)
{
	return !is_defined(proto) && proto->function.kind == FUNCTION_SOURCE &&
	       !is_main_chunk(proto);
}

static void name_from_frames(const struct lj_stack *stack, struct lj_proto *proto)
{
	const struct lj_proto *tried = NULL;

	for (unsigned int i = 0; i < stack->count && !is_defined(proto); i++) {
		const struct lj_proto *other = stack->frames[i].proto;

		if (!other || other == tried || other->is.chunk_name != proto->is.chunk_name)
			continue;
		lj_name_from_parent(stack->lua, proto, other);
		tried = other;
	}
}

static void try_each_way(const struct lj_stack *stack, struct lj_proto *proto,
			 const struct lj_callsite *site, struct lj_family **family)
{
	lj_name_from_source(stack->lua, stack->lua->state->names->sources, proto);
	name_from_frames(stack, proto);
	if (!is_defined(proto))
		lj_name_from_siblings(stack, proto, family);
	if (site && proto->function.name_rank < LJ_NAME_CALLED)
		lj_callsite_name(stack->lua, site, proto);
}

void lj_find_name_now(const struct lj_stack *stack, struct lj_proto *proto, struct lj_family **kept)
{
	if (!needs_name(proto))
		return;
	if (stack->vm)
		try_each_way(stack, proto, NULL, kept);
	else
		lj_name_from_source(stack->lua, stack->lua->state->names->sources, proto);
}

void lj_find_name(const struct lj_stack *stack, struct lj_proto *proto,
		  const struct lj_callsite *site)
{
	struct throttle *throttle = &stack->lua->state->names->throttle;
	struct lj_family *family = NULL;
	uint64_t began_ns;

	if (!needs_name(proto))
		return;
	began_ns = monotonic_ns();
	if (throttle_due_ns(throttle, NAMING_SHARE) > began_ns + NAMING_BURST_NS * NAMING_SHARE ||
	    !takes_turn(proto))
		return;
	try_each_way(stack, proto, site, &family);
	g_clear_pointer(&family, lj_family_free);
	throttle_charge(throttle, NAMING_SHARE, began_ns, monotonic_ns() - began_ns);
}
