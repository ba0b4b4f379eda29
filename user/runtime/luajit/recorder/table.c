// SPDX-License-Identifier: GPL-2.0-only
/* Tables and metatables. This follows lj_record_idx() and lj_record_mm_lookup() in lj_record.c. */
#include "runtime/luajit/luajit.h"
#include "runtime/luajit/recorder/rules.h"

#define INDEX_CHAIN_MAX 16

#define TABLE_LOADS (IR_SET(IR_ALOAD) | IR_SET(IR_HLOAD))
#define TABLE_STORES (IR_SET(IR_ASTORE) | IR_SET(IR_HSTORE))
#define MISSES (IR_SET(IR_EQ) | IR_SET(IR_ULE))

static int misfit_of_template(struct replay *replay, const struct wanted *wanted, uint32_t ref)
{
	value_t template = replay_result(replay, ir_at(replay->ir, ref)->left);

	return !wanted->value || template == wanted->value ? 0 : NO_FIT;
}

value_t replay_new_table(struct replay *replay, value_t template)
{
	struct wanted wanted = { IR_SET(template ? IR_TDUP : IR_TNEW), misfit_of_template,
				 .value = template };
	bool may_be_dead = ir_at(replay->ir, replay->now->cursor)->opcode == IR_NOP;

	/* An empty table has no operands to tell it from the next. */
	if (may_be_dead && !template && replay_choose(replay)) {
		replay->now->cost += COST_DEAD;
		return VALUE_UNKNOWN;
	}
	return replay_find_result(replay, &wanted, VALUE_UNKNOWN);
}

static bool is_string_constant(const struct replay *replay, value_t value)
{
	return replay_type(replay, value) == LJ_STRING && value_is_constant(replay->values, value);
}

static int misfit_of_key(struct replay *replay, value_t ours, value_t theirs, uint32_t ref)
{
	unsigned int type = replay_type(replay, ours);

	/* That a table has no hash part says nothing about its array. */
	if (theirs == VALUE_ANY_KEY)
		return type == LJ_NUMBER && ref < replay->now->cursor ? NO_FIT : 0;
	if (type != VALUE_TYPE_UNKNOWN && type != replay_type(replay, theirs))
		return NO_FIT;
	if (ours != theirs && is_string_constant(replay, ours) &&
	    is_string_constant(replay, theirs))
		return NO_FIT;
	return MIN(misfit_of_operand(ours, theirs), COST_VANISHED);
}

static int misfit_of_field(struct replay *replay, const struct wanted *wanted, uint32_t ref)
{
	const struct fact *fact = fact_at(&replay->facts, ref);
	const struct value *ours = replay_value(replay, wanted->location);
	const struct value *theirs = replay_value(replay, fact->location);
	int misfit = wanted->value ? misfit_of_operand(wanted->value, fact->value) / 2 : 0, of_key;

	/* An object that the replay has lost track of may be a cdata. */
	if (theirs->form == FORM_MEMORY)
		return ours->left == VALUE_UNKNOWN ? misfit + 2 * COST_UNKNOWN : NO_FIT;
	if (theirs->form != FORM_FIELD)
		return NO_FIT;
	of_key = misfit_of_key(replay, ours->right, theirs->right, ref);
	return of_key == NO_FIT ? NO_FIT :
				  misfit + of_key + misfit_of_operand(ours->left, theirs->left);
}

/* The instruction that made a table in this trace, or a NOP. */
static const struct ir_instruction *allocation_of(const struct replay *replay, value_t table)
{
	uint32_t ref = replay_value(replay, table)->ref;
	enum ir_opcode opcode = ir_at(replay->ir, ref)->opcode;

	return ir_at(replay->ir, opcode == IR_TNEW || opcode == IR_TDUP ? ref : 0);
}

value_t replay_constant_field(struct replay *replay, value_t table, value_t key)
{
	struct value *field = replay_value(replay, facts_field(&replay->facts, table, key));

	if (!is_string_constant(replay, key) || field->form != FORM_FIELD || !replay_work(replay))
		return VALUE_UNKNOWN;
	if (!field->resolved) {
		replay->work_left -= WORK_OF_LOOKUP;
		field->resolved = value_of_slot(replay->values,
						lj_table_get(replay->ir->lua,
							     replay_value(replay, table)->bits,
							     replay_value(replay, key)->bits));
	}
	return field->resolved;
}

/* What fwd_ahload() in lj_opt_mem.c finds in a new table that nothing was stored in. */
static value_t initial_field(struct replay *replay, value_t table, value_t key)
{
	const struct ir_instruction *allocation = allocation_of(replay, table);
	value_t value;

	if (allocation->opcode != IR_TDUP)
		return allocation->opcode == IR_TNEW ? VALUE_NIL : VALUE_UNKNOWN;
	value = replay_constant_field(replay, replay_result(replay, allocation->left), key);
	/* A template marks the keys that are yet to get a value by holding itself there. */
	return replay_type(replay, value) == LJ_TABLE ? VALUE_NIL : value;
}

value_t replay_raw_get(struct replay *replay, value_t table, value_t key)
{
	struct wanted wanted = { TABLE_LOADS | MISSES | IR_SET(IR_XLOAD), misfit_of_field,
				 .shared = TABLE_LOADS | MISSES | TABLE_STORES,
				 .location = facts_field(&replay->facts, table, key),
				 .may_vanish = allocation_of(replay, table)->opcode != IR_NOP };
	uint32_t cursor = replay->now->cursor;
	value_t value;

	if (key == VALUE_NIL)
		return VALUE_NIL;
	value = replay_load(replay, &wanted);
	/* After an index beyond the array part comes the test that there is no hash part. */
	if (replay->now->cursor > cursor &&
	    ir_at(replay->ir, replay->now->cursor - 1)->opcode == IR_ULE) {
		wanted.opcodes = IR_SET(IR_EQ);
		replay_find_near(replay, &wanted);
		return VALUE_NIL;
	}
	return value ?: initial_field(replay, table, key);
}

static void take_barrier(struct replay *replay, value_t table)
{
	uint32_t ref;

	replay_take_next(replay, IR_SET(IR_TBAR), VALUE_IS_UNKNOWN(table) ? VALUE_NONE : table);
	/* A store under a key that may name a metamethod clears GCtab.nomm, a one-byte cache. */
	ref = replay_next(replay);
	if (ir_at(replay->ir, ref)->opcode == IR_FREF && ir_at(replay->ir, ref + 1)->type == IR_U8)
		replay_take(replay, MIN(ref + 2, replay_stop(replay)), ORIGIN_MATCHED);
}

void replay_raw_set(struct replay *replay, value_t table, value_t key, value_t value)
{
	struct wanted wanted = { TABLE_STORES | IR_SET(IR_XSTORE), misfit_of_field,
				 .shared = TABLE_STORES, .value = value,
				 .location = facts_field(&replay->facts, table, key) };

	/* If the optimiser dropped the store, the lookup of its address is still there. */
	if (!replay_store(replay, &wanted)) {
		wanted = (struct wanted){ IR_RANGE(IR_AREF, IR_NEWREF), misfit_of_field,
					  .location = wanted.location };
		replay_find_near(replay, &wanted);
		replay_take_next(replay, IR_SET(IR_CONV), value);
	}
	take_barrier(replay, table);
}

value_t replay_metatable(struct replay *replay, value_t object)
{
	struct wanted wanted = { IR_SET(IR_FLOAD), misfit_of_field,
				 .shared = IR_SET(IR_FLOAD) | IR_SET(IR_FSTORE),
				 .location =
					 facts_field(&replay->facts, object, VALUE_METATABLE_KEY),
				 .may_vanish = allocation_of(replay, object)->opcode != IR_NOP };
	unsigned int type = replay_type(replay, object);
	const struct ir_instruction *test;
	value_t metatable;

	if (type == LJ_STRING)
		return VALUE_STRING_METATABLE;
	if (type != LJ_TABLE && type != LJ_USERDATA && type != VALUE_TYPE_UNKNOWN)
		return VALUE_NIL;
	metatable = replay_load(replay, &wanted) ?: VALUE_NIL;
	test = ir_at(replay->ir, replay_next(replay));
	if (ir_at(replay->ir, test->right)->opcode == IR_KNULL)
		replay_take_next(replay, IR_RANGE(IR_EQ, IR_NE), metatable);
	return replay_value(replay, metatable)->is_null ? VALUE_NIL : metatable;
}

void replay_set_metatable(struct replay *replay, value_t table, value_t metatable)
{
	struct wanted wanted = { IR_SET(IR_FSTORE), misfit_of_field, .shared = IR_SET(IR_FSTORE),
				 .value = metatable,
				 .location =
					 facts_field(&replay->facts, table, VALUE_METATABLE_KEY) };

	replay_metamethod(replay, table, "__metatable");
	replay_store(replay, &wanted);
	take_barrier(replay, table);
}

/* A name stays among a trace's constants even if its lookup was folded away. */
value_t replay_metamethod(struct replay *replay, value_t object, const char *name)
{
	value_t key = facts_metamethod_name(&replay->facts, name), metatable;

	/* A buffer's metamethods are constants, behind a guard for the kind of userdata. */
	if (replay_type(replay, object) == LJ_USERDATA && replay_value(replay, object)->guard) {
		replay_take_needed(replay, replay_value(replay, object)->guard);
		return VALUE_UNKNOWN;
	}
	if (!key && object == VALUE_UNKNOWN)
		return VALUE_NIL;
	metatable = replay_metatable(replay, object);
	if (metatable == VALUE_NIL || !key)
		return VALUE_NIL;
	return replay_raw_get(replay, metatable, key);
}

static bool may_have_operator(struct replay *replay, value_t object, const char *name)
{
	unsigned int type = replay_type(replay, object);

	if (type == LJ_USERDATA)
		return true;
	if (!facts_metamethod_name(&replay->facts, name))
		return false;
	return type == LJ_TABLE || (type == VALUE_TYPE_UNKNOWN && replay_choose(replay));
}

value_t replay_operator_metamethod(struct replay *replay, const char *name, value_t left,
				   value_t right)
{
	value_t metamethod = VALUE_NIL;

	if (replay_type(replay, left) == LJ_CDATA || replay_type(replay, right) == LJ_CDATA)
		return replay_cdata_operator_metamethod(replay, name, left, right);
	if (may_have_operator(replay, left, name))
		metamethod = replay_metamethod(replay, left, name);
	if (metamethod == VALUE_NIL && may_have_operator(replay, right, name))
		metamethod = replay_metamethod(replay, right, name);
	return metamethod;
}

/* True if the object itself has taken the load or the store. */
static bool index_directly(struct replay *replay, value_t object, value_t key, value_t value)
{
	unsigned int type = replay_type(replay, object);
	value_t found;

	if (type == LJ_CDATA) {
		replay_cdata_index(replay, object, key, value);
		return true;
	}
	if (type != LJ_TABLE && type != VALUE_TYPE_UNKNOWN)
		return type == LJ_USERDATA && replay_library_index(replay, object, key, value);
	if (value && !(replay->facts.has_newindex && replay_choose(replay))) {
		replay_raw_set(replay, object, key, value);
		replay->now->at.pc += 4;
		return true;
	}
	found = replay_raw_get(replay, object, key);
	if (found == VALUE_NIL)
		return false;
	if (value)
		replay_fail(replay);
	else
		replay_deliver(replay, ARGUMENTS(found));
	return true;
}

void replay_index(struct replay *replay, value_t object, value_t key, value_t value)
{
	for (int depth = 0; depth < INDEX_CHAIN_MAX; depth++) {
		value_t handler;

		if (index_directly(replay, object, key, value))
			return;
		handler = replay_metamethod(replay, object, value ? "__newindex" : "__index");
		if (handler == VALUE_NIL && value)
			break;
		if (handler == VALUE_NIL)
			return replay_deliver(replay, ARGUMENTS(VALUE_NIL));
		if (replay_type(replay, handler) == LJ_FUNCTION)
			return replay_call_metamethod(replay, handler,
						      value ? ARGUMENTS(object, key, value) :
							      ARGUMENTS(object, key));
		object = handler;
	}
	replay_fail(replay);
}

static int misfit_of_traversal(struct replay *replay, const struct wanted *wanted, uint32_t ref)
{
	const struct ir_instruction *list = ir_at(replay->ir, ir_at(replay->ir, ref)->left);

	/*
	 * Given a key, next() first makes another call to find its place, which gives an integer.
	 */
	if (list->opcode != IR_CARG || ir_at(replay->ir, ref)->type == IR_INT)
		return NO_FIT;
	return misfit_of_operand(wanted->value, replay_result(replay, list->left));
}

/* lj_record_next() calls lj_vm_next(), and loads the key and perhaps the value from its result. */
void replay_traverse(struct replay *replay, value_t table, value_t pair[2])
{
	struct wanted wanted = { IR_SET(IR_CALLL), misfit_of_traversal,
				 IR_SET(IR_CALLL) | IR_SET(IR_SLOAD), IR_SET(IR_CALLL), table };
	uint32_t call = replay_find(replay, &wanted), ref;

	pair[0] = pair[1] = VALUE_UNKNOWN;
	for (ref = call + 1; call && ref < replay->ir->loop && replay_work(replay); ref++) {
		const struct ir_instruction *next = ir_at(replay->ir, ref);

		if (next->opcode == IR_VLOAD && next->left == call)
			pair[!next->right] = replay_result(replay, ref);
		else if (next->opcode != IR_HIOP && next->opcode != IR_NOP &&
			 ir_at(replay->ir, next->left)->opcode != IR_HIOP)
			break;
		if (ref < replay_stop(replay))
			replay_take(replay, ref + 1, ORIGIN_MATCHED);
	}
}
