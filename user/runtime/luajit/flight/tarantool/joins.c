// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keeps the fibers that a request waits for from being counted on top of it.
 *
 * A fiber in join() is in the list fiber.wake of the one that it waits for. But a request that has
 * started several joins them one at a time, and a fiber does not record who started it. Those that
 * were started together have consecutive ids, however, and are neighbours in cord.alive. So a
 * joinable fiber shares the fate of the nearest one in its run that is being joined.
 *
 * The main script is no request when it joins. It has started the program's workers, and so they
 * are counted, and it is not.
 */
#include "runtime/luajit/flight/tarantool/fibers.h"

#define RUN_MAX 256 /* fibers that are followed in each direction */

/* Verdicts are kept only to save reads, and are dropped after this long. */
#define VERDICT_LIFE_NS (10 * NSEC_PER_SEC)

static bool is_main_script(const struct lj_view *lua, const struct fiber *fiber)
{
	return fiber->thread == lj_vm_at(lua, 0)->config.global - lua->layout->main_to_global;
}

/* If so, its link in the other's list has the list's head beside it. */
static bool is_joining(const struct lj_view *lua, const struct fiber *fiber)
{
	const struct fiber_layout *layout = &tarantool_of(lua->process)->layout;
	struct fiber other;

	return fiber->state_next != fiber->address + layout->state &&
	       fiber_read(lua->memory, fiber->state_next - layout->wake, &other) &&
	       other.is_joinable && other.joiner == fiber->address;
}

static enum join_verdict judge_one(const struct lj_view *lua, const struct fiber_joins *joins,
				   const struct fiber *fiber)
{
	struct fiber joiner;

	if (!fiber->joiner || !fiber_read(lua->memory, fiber->joiner, &joiner))
		return GPOINTER_TO_UINT(
			g_hash_table_lookup(joins->verdicts, GUINT_TO_POINTER(fiber->id)));
	return is_main_script(lua, &joiner) ? STANDS_ALONE : JOINED_BY_REQUEST;
}

/* Follows the run towards older fibers if @step is -1, or newer ones, and adds their ids to @run. */
static enum join_verdict judge_run(const struct lj_view *lua, const struct fiber_joins *joins,
				   struct fiber fiber, int step, GArray *run)
{
	for (int i = 0; i < RUN_MAX; i++) {
		uint32_t id = fiber.id + step;
		enum join_verdict verdict;

		if (!fiber_read(lua->memory, step < 0 ? fiber.older : fiber.newer, &fiber) ||
		    fiber.id != id || !fiber.is_joinable)
			return NOT_JOINED;
		g_array_append_val(run, id);
		verdict = judge_one(lua, joins, &fiber);
		if (verdict)
			return verdict;
	}
	return STANDS_ALONE;
}

/* A running fiber's sample is weighed some milliseconds late, when its whole run may be gone. */
static bool has_been_joined(const struct lj_view *lua, const struct fiber *fiber)
{
	struct fiber now;

	return fiber_read(lua->memory, fiber->address, &now) && now.id != fiber->id;
}

bool fiber_is_covered(const struct lj_view *lua, struct fiber_joins *joins,
		      const struct fiber *fiber)
{
	g_autoptr(GArray) run = NULL;
	enum join_verdict verdict;

	if (is_main_script(lua, fiber))
		return is_joining(lua, fiber);
	if (!fiber->is_joinable)
		return false;
	if (lua->memory->moment_ns - joins->since_ns > VERDICT_LIFE_NS) {
		joins->since_ns = lua->memory->moment_ns;
		g_hash_table_remove_all(joins->verdicts);
	}
	run = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	g_array_append_val(run, fiber->id);
	verdict = judge_one(lua, joins, fiber);
	for (int step = -1; step <= 1 && !verdict; step += 2)
		verdict = judge_run(lua, joins, *fiber, step, run);
	if (!verdict)
		return joins->last == JOINED_BY_REQUEST && has_been_joined(lua, fiber);
	joins->last = verdict;
	for_each_item(const uint32_t, id, run)
		g_hash_table_insert(joins->verdicts, GUINT_TO_POINTER(*id),
				    GUINT_TO_POINTER(verdict));
	return verdict == JOINED_BY_REQUEST;
}
