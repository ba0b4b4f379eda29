// SPDX-License-Identifier: GPL-2.0-only
/*
 * Loads and stores, of upvalues among others. lj_opt_mem.c may replace a load by a value that was
 * stored or loaded before, and may drop a store that a later one overwrites.
 */
#include "runtime/luajit/heap/shape.h"
#include "runtime/luajit/luajit.h"
#include "runtime/luajit/recorder/rules.h"

#define LOST_STORES_SEARCHED 64

/* The last value that the trace has stored in a location, or loaded from it. */
static value_t recall(struct replay *replay, const struct wanted *wanted)
{
	const struct lost_store *store = replay->now->lost_stores;
	uint32_t ref = replay_find_shared(replay, wanted);

	for (int i = 0; i < LOST_STORES_SEARCHED && store && store->cursor > ref; i++) {
		if (store->location == wanted->location)
			return store->value;
		store = store->previous;
	}
	return replay_result_or(replay, ref, VALUE_NONE);
}

value_t replay_load(struct replay *replay, const struct wanted *wanted)
{
	uint32_t ref = replay_find_near(replay, wanted);
	value_t recalled = ref ? VALUE_NONE : recall(replay, wanted);

	if (!ref && !recalled)
		ref = replay_find_likely(replay, wanted);
	return replay_result_or(replay, ref, recalled);
}

bool replay_store(struct replay *replay, const struct wanted *wanted)
{
	struct state *now = replay->now;
	struct lost_store *lost;

	if (replay_find(replay, wanted))
		return true;
	lost = ir_allocate(replay->ir, sizeof(*lost));
	*lost = (struct lost_store){ now->lost_stores, wanted->location, wanted->value,
				     now->cursor };
	now->lost_stores = lost;
	return false;
}

static int misfit_of_upvalue(struct replay *replay, const struct wanted *wanted, uint32_t ref)
{
	const struct fact *fact = fact_at(&replay->facts, ref);
	int misfit = wanted->value ? misfit_of_operand(wanted->value, fact->value) / 2 : 0;

	if (replay_value(replay, wanted->location)->left == VALUE_UNKNOWN)
		return misfit + COST_UNKNOWN;
	return fact->location == wanted->location ? misfit : NO_FIT;
}

/* What rec_upvalue_constify() in lj_record.c accepts as the value of an immutable upvalue. */
static bool becomes_constant(const struct value *content)
{
	switch (content->type) {
	case LJ_NIL:
	case LJ_LIGHT_USERDATA:
	case LJ_TABLE:
	case LJ_USERDATA:
	case LJ_THREAD:
		return false;
	case LJ_CDATA:
		/* Only some are accepted, and those are then among the trace's constants. */
		return content->ref;
	default:
		return true;
	}
}

/* The constant that the recorder used in place of loading an upvalue, or VALUE_UNKNOWN. */
static value_t constant_in(struct replay *replay, value_t location)
{
	struct value *upvalue = replay_value(replay, location);
	const struct lj_view *lua = replay->ir->lua;
	uint64_t slot;

	if (upvalue->form != FORM_UPVALUE || upvalue->left)
		return VALUE_UNKNOWN;
	if (upvalue->resolved)
		return upvalue->resolved;
	upvalue->resolved = VALUE_UNKNOWN;
	if (!memory_number(lua->memory, upvalue->bits + LJ_UPVALUE_IS_IMMUTABLE(lua->layout), 1))
		return VALUE_UNKNOWN;
	slot = lj_read_ref(lua, upvalue->bits + LJ_UPVALUE_POINTER(lua->layout));
	upvalue->resolved = value_of_slot(replay->values, memory_number(lua->memory, slot, 8));
	if (!becomes_constant(replay_value(replay, upvalue->resolved)))
		upvalue->resolved = VALUE_UNKNOWN;
	return upvalue->resolved;
}

/* An open upvalue in one of the trace's own frames is that slot, once a guard has said so. */
static bool is_slot(struct replay *replay, value_t location)
{
	const struct value *upvalue = replay_value(replay, location);

	replay_take_needed(replay, upvalue->guard);
	return upvalue->guard;
}

value_t replay_get_upvalue(struct replay *replay, unsigned int index)
{
	value_t function = replay_function(replay);
	struct wanted wanted = { IR_SET(IR_ULOAD), misfit_of_upvalue,
				 .shared = IR_SET(IR_ULOAD) | IR_SET(IR_USTORE),
				 .location = facts_upvalue(&replay->facts, function, index) };
	value_t constant = constant_in(replay, wanted.location);

	if (constant != VALUE_UNKNOWN) {
		/* The first frame's function is pinned down only when an upvalue needs that. */
		if (!value_is_constant(replay->values, function))
			replay_take_needed(replay, replay_value(replay, function)->guard);
		return constant;
	}
	if (is_slot(replay, wanted.location))
		return replay_read(replay, replay_value(replay, wanted.location)->slot);
	return replay_load(replay, &wanted) ?: VALUE_UNKNOWN;
}

void replay_set_upvalue(struct replay *replay, unsigned int index, value_t value)
{
	struct wanted wanted = {
		IR_SET(IR_USTORE), misfit_of_upvalue, .shared = IR_SET(IR_USTORE), .value = value,
		.location = facts_upvalue(&replay->facts, replay_function(replay), index)
	};

	if (is_slot(replay, wanted.location))
		return replay_write(replay, replay_value(replay, wanted.location)->slot, value);
	replay_store(replay, &wanted);
	replay_take_next(replay, IR_SET(IR_OBAR), VALUE_NONE);
}
