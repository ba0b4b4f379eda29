// SPDX-License-Identifier: GPL-2.0-only
/*
 * Settles whether a thread was in a Lua call, where the probe could not: see <vmtop/luajit/locate.h>.
 *
 * The probe cannot see where a fiber's stack ends. So the C frame that it found may be a suspended
 * fiber's, and if it found none, there may be one beyond a large frame. The record has the
 * innermost part of the C stack, which is unwound here. That either comes to the C frame, or to the
 * first frame of the stack, or is cut short. In the last case the process's mappings may still tell
 * where the stack ends. If they do not, the sample is incomplete.
 */
#include "runtime/luajit/stack/stack.h"

#include <vmtop/luajit/locate.h>

enum verdict {
	IN_LUA,
	IN_HOST,
	UNKNOWN,
};

static enum verdict judge_by_unwinding(const struct lj_view *lua, uint64_t cframe)
{
	g_autofree struct native_stack *stack = g_new(struct native_stack, 1);

	unwind(lua->memory, NULL, stack);
	if (stack->result == UNWIND_COMPLETE &&
	    (!cframe || stack->frames[stack->count - 1].sp < cframe))
		return IN_HOST;
	/* Where a frame ends is known even if the copy does not reach that far. */
	for (unsigned int i = 0; cframe && i < stack->count; i++)
		if (cframe - stack->frames[i].end < LJ_CFRAME_NEAR)
			return IN_LUA;
	return UNKNOWN;
}

/* A stack has a mapping to itself if there is a guard page below it. */
static enum verdict judge_by_mappings(const struct lj_view *lua, const struct vmtop_record *record,
				      uint64_t cframe)
{
	const struct mapping *stack =
		process_mapping(lua->process, record->registers.value[VMTOP_SP]);
	const struct mapping *guard =
		stack ? maps_find(lua->process->maps, stack->start - 1) : NULL;

	if (!stack)
		return UNKNOWN;
	if (cframe && cframe < stack->end)
		return guard && !guard->readable ? IN_LUA : UNKNOWN;
	return record->lua.searched + LJ_CFRAME_MAX >= stack->end ? IN_HOST : UNKNOWN;
}

static enum verdict judge(const struct lj_view *lua, const struct vmtop_record *record)
{
	uint64_t cframe = record->lua.thread_count ? record->lua.threads[0].cframe : 0;
	enum verdict verdict = judge_by_unwinding(lua, cframe);

	return verdict == UNKNOWN ? judge_by_mappings(lua, record, cframe) : verdict;
}

static void set_state(struct sample *sample, uint8_t state)
{
	sample->labels.state = state;
	sample->labels.detail = VMTOP_NO_DETAIL;
	sample->labels.trace = 0;
}

static bool give_up(struct sample *sample, const char *marker)
{
	set_state(sample, STATE_UNKNOWN);
	sample_add_marker(sample, marker);
	return false;
}

bool lj_settle_doubt(const struct lj_view *lua, const struct vmtop_record *record,
		     struct sample *sample)
{
	struct lj_process *shared = lua->state->shared;

	if (record->lua.doubt == LJ_DOUBT_BUILD) {
		shared->vm_suspected = true;
		return give_up(sample, UNKNOWN_BUILD);
	}
	if (record->lua.doubt == LJ_DOUBT_STACK) {
		switch (judge(lua, record)) {
		case IN_LUA:
			break;
		case IN_HOST:
			/* With no call found, the probe's answer stands: see lj_capture_host(). */
			if (!record->lua.thread_count)
				break;
			set_state(sample, VMTOP_HOST);
			return false;
		case UNKNOWN:
			shared->missed_frame_ns = monotonic_ns();
			luajit_publish(lua->process);
			return give_up(sample, INCOMPLETE("C stack too deep to search"));
		}
	}
	return record->state != VMTOP_HOST;
}
