// SPDX-License-Identifier: GPL-2.0-only
/*
 * Copies the stacks of Lua threads that are not running, while the VM runs on.
 *
 * One system call reads a batch of lua_States, only to learn where their stacks are. A second reads,
 * for each thread in turn, its lua_State, its stack and its lua_State again. The first of those two
 * readings alone says whether the thread waits, and the stack counts only if the two agree. They
 * are a microsecond apart, so a wait of any length is as likely to be found as its length makes it.
 * If the earlier call decided who waits, a short wait would more often be over by the second.
 */
#include "runtime/luajit/flight/threads.h"

#include <string.h>
#include <vmtop/luajit/capture.h>

#define ATTEMPTS 3

/* The stack is copied this far past its base, which may have risen since it was read. */
#define SLACK 256

/* The word at running_at and the lua_State, twice each, and the two ends of the stack. */
#define RANGES_PER_THREAD 6

struct ranges {
	struct iovec to[LJ_BATCH_MAX * RANGES_PER_THREAD], from[LJ_BATCH_MAX * RANGES_PER_THREAD];
	size_t count;
};

/* What is read beside a thread's copy, to tell whether it held still. */
struct witness {
	uint64_t running, running_after;
	uint8_t after[LJ_STATE_COPIED];
};

static void ask(struct ranges *ranges, void *to, uint64_t address, size_t size)
{
	if (!address || !size)
		return;
	ranges->to[ranges->count] = (struct iovec){ to, size };
	ranges->from[ranges->count++] = (struct iovec){ GSIZE_TO_POINTER(address), size };
}

static void fetch(const struct lj_view *lua, struct ranges *ranges)
{
	memory_gather_each(lua->process, ranges->to, ranges->from, ranges->count);
	ranges->count = 0;
}

/* The main thread comes just before global_State in GG_State (lj_dispatch.h). */
static size_t state_size(const struct lj_layout *layout)
{
	return MIN(layout->main_to_global, LJ_STATE_COPIED);
}

static uint64_t stack_of(const struct lj_layout *layout, const uint8_t *state)
{
	return lj_ref(layout, lj_load(state + LJ_THREAD_STACK(layout)));
}

static uint64_t base_of(const struct lj_layout *layout, const uint8_t *state)
{
	return lj_load(state + LJ_THREAD_BASE(layout));
}

static bool is_thread_of(const struct lj_layout *layout, const struct lj_vm *vm,
			 const uint8_t *state)
{
	return state[LJ_OBJECT_TYPE(layout)] == LJ_THREAD &&
	       lj_ref(layout, lj_load(state + LJ_THREAD_GLOBAL(layout))) == vm->config.global &&
	       base_of(layout, state) - stack_of(layout, state) <= LJ_STACK_MAX;
}

enum lj_thread_status lj_thread_status(const struct lj_layout *layout, const struct lj_vm *vm,
				       const uint8_t *state)
{
	uint64_t base = base_of(layout, state);
	uint8_t status = state[LJ_THREAD_STATUS(layout)];

	if (!is_thread_of(layout, vm, state) || status > LJ_STATUS_YIELDED)
		return LJ_IDLE;
	if (lj_load(state + LJ_THREAD_CFRAME(layout)))
		return LJ_IN_CALL;
	if (base > stack_of(layout, state) + LJ_FRAME_HEADER(layout))
		return status ? LJ_YIELDED : LJ_IDLE;
	return lj_load(state + LJ_THREAD_TOP(layout)) == base + LJ_SLOT_SIZE ? LJ_NEW : LJ_IDLE;
}

/* Asks for the stack where the last reading of the thread had it: all of it, or its two ends. */
static void ask_stack(const struct lj_layout *layout, struct ranges *ranges,
		      struct lj_thread_copy *copy)
{
	uint64_t stack = stack_of(layout, copy->state), base = base_of(layout, copy->state);
	uint64_t end = lj_ref(layout, lj_load(copy->state + LJ_THREAD_MAXSTACK(layout)));
	size_t size;

	copy->high = MAX(base, MIN(base + SLACK, end));
	copy->low = copy->high - MIN(copy->high - stack, VMTOP_RANGE_MAX);
	size = copy->high - copy->low;
	copy->bytes = g_realloc(copy->bytes, size + (copy->low == stack ? 0 : LJ_STACK_BOTTOM));
	ask(ranges, copy->bytes, copy->low, size);
	if (copy->low != stack)
		ask(ranges, copy->bytes + size, stack, LJ_STACK_BOTTOM);
}

static void ask_thread(const struct lj_view *lua, const struct lj_vm *vm, struct ranges *ranges,
		       struct lj_thread_copy *copy, struct witness *witness)
{
	const struct lj_candidate *candidate = &copy->candidate;

	*witness = (struct witness){};
	copy->low = copy->high = 0;
	ask(ranges, &witness->running, candidate->running_at, sizeof(witness->running));
	ask(ranges, copy->state, candidate->thread, state_size(lua->layout));
	/* If it has begun to wait by then, the next attempt gets its stack. */
	if (lj_thread_status(lua->layout, vm, copy->state) == LJ_IDLE)
		return;
	ask_stack(lua->layout, ranges, copy);
	ask(ranges, witness->after, candidate->thread, state_size(lua->layout));
	ask(ranges, &witness->running_after, candidate->running_at, sizeof(witness->running_after));
}

static bool is_running(const struct lj_candidate *candidate, uint64_t word)
{
	return candidate->running_at && word == candidate->tag;
}

/* The collector changes GCHeader.marked and gclist (lj_obj.h), so those are not compared. */
static bool held_still(const struct lj_layout *layout, const struct lj_thread_copy *copy,
		       const struct witness *witness, uint64_t stack)
{
	uint64_t base = base_of(layout, copy->state);
	size_t from = LJ_THREAD_BASE(layout), status = LJ_THREAD_STATUS(layout);

	if (is_running(&copy->candidate, witness->running_after))
		return false;
	if (stack != stack_of(layout, copy->state) || base <= copy->low || base > copy->high)
		return false;
	return copy->state[status] == witness->after[status] &&
	       !memcmp(copy->state + from, witness->after + from, state_size(layout) - from);
}

/* Reads each of @copies once more, and leaves there those that wait and yet have no stack. */
static size_t attempt(const struct lj_view *lua, const struct lj_vm *vm,
		      struct lj_thread_copy **copies, size_t count, bool calls_wait, bool is_first)
{
	struct witness witnesses[LJ_BATCH_MAX];
	uint64_t stacks[LJ_BATCH_MAX];
	struct ranges ranges;
	size_t left = 0;

	ranges.count = 0;
	for (size_t i = 0; i < count; i++) {
		stacks[i] = stack_of(lua->layout, copies[i]->state);
		ask_thread(lua, vm, &ranges, copies[i], &witnesses[i]);
	}
	fetch(lua, &ranges);
	for (size_t i = 0; i < count; i++) {
		struct lj_thread_copy *copy = copies[i];
		enum lj_thread_status status = lj_thread_status(lua->layout, vm, copy->state);

		if (is_running(&copy->candidate, witnesses[i].running))
			status = LJ_RUNNING;
		if (is_first)
			copy->status = status;
		if (status != LJ_YIELDED && !(status == LJ_IN_CALL && calls_wait))
			continue;
		copy->has_stack = held_still(lua->layout, copy, &witnesses[i], stacks[i]);
		if (!copy->has_stack)
			copies[left++] = copy;
	}
	return left;
}

void lj_threads_read(const struct lj_view *lua, const struct lj_vm *vm,
		     struct lj_thread_copy *copies, size_t count, bool calls_wait)
{
	struct lj_thread_copy *unread[LJ_BATCH_MAX];
	struct ranges ranges;

	ranges.count = 0;
	for (size_t i = 0; i < count; i++) {
		unread[i] = &copies[i];
		ask(&ranges, copies[i].state, copies[i].candidate.thread, state_size(lua->layout));
	}
	fetch(lua, &ranges);
	for (int i = 0; i < ATTEMPTS && count; i++)
		count = attempt(lua, vm, unread, count, calls_wait, !i);
}

void lj_threads_clear(struct lj_thread_copy *copies, size_t count)
{
	for (size_t i = 0; i < count; i++)
		g_clear_pointer(&copies[i].bytes, g_free);
}

void lj_record_begin(const struct lj_view *lua, const struct lj_vm *vm, struct vmtop_record *record)
{
	memset(record, 0, VMTOP_RECORD_HEADER_SIZE);
	vmtop_begin(record, VMTOP_LUAJIT);
	record->time_ns = lua->memory->moment_ns;
	record->pid = record->tid = lua->process->pid;
	record->state = VMTOP_C;
	record->flags = VMTOP_NO_REGISTERS | VMTOP_WAITING;
	record->lua.vm = vm->config;
	g_ptr_array_find(lua->state->shared->builds, lua->state, &record->lua.build);
}

static bool add_range(struct vmtop_record *record, uint64_t address, const void *bytes, size_t size)
{
	struct vmtop_range *range = (struct vmtop_range *)&record->data[record->data_size];

	if (record->data_size + sizeof(*range) + VMTOP_PADDED(size) > VMTOP_DATA_MAX)
		return false;
	*range = (struct vmtop_range){ address, size };
	memcpy(range + 1, bytes, size);
	record->data_size += sizeof(*range) + VMTOP_PADDED(size);
	return true;
}

/* A stack that does not fit is left out, and the walk then takes the whole for too deep. */
void lj_record_add(const struct lj_view *lua, struct vmtop_record *record,
		   const struct lj_thread_copy *copy)
{
	uint64_t stack = stack_of(lua->layout, copy->state);
	uint64_t base = base_of(lua->layout, copy->state);
	size_t size = copy->high - copy->low;

	record->lua.threads[record->lua.thread_count++] = (struct lj_thread){
		.address = copy->candidate.thread,
		.base = base,
		.bottom = stack + LJ_FRAME_HEADER(lua->layout),
		.low = copy->low,
		.high = base,
	};
	if (add_range(record, copy->low, copy->bytes, size) && copy->low != stack)
		add_range(record, stack, copy->bytes + size, LJ_STACK_BOTTOM);
}

void lj_record_name(const struct lj_view *lua, const struct vmtop_record *record,
		    struct sample *sample)
{
	runtime_name(lua->process, record, sample);
	luajit_select(lua->process, record->lua.build);
}
