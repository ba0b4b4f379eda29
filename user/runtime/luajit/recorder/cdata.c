// SPDX-License-Identifier: GPL-2.0-only
/*
 * Indexing and arithmetic on cdata, after lj_crecord.c. The IR has only addresses for them, and no
 * guard for a function of ffi.metatype(), so the C types are read from the target to work those
 * out.
 */
#include "runtime/luajit/heap/shape.h"
#include "runtime/luajit/luajit.h"
#include "runtime/luajit/recorder/rules.h"

/* CLibrary in lj_clib.h has a handle, and then the table of the symbols that it has found. */
#define LIBRARY_CACHE(layout) (LJ_USERDATA_SIZE(layout) + 8)

#define BIT_FIELD_WORK (IR_RANGE(IR_BAND, IR_BSAR) | IR_RANGE(IR_EQ, IR_NE))

static const struct ctype unknown_type = { .kind = CTYPE_INVALID };

static struct ctype child_of(const struct replay *replay, const struct ctype *type)
{
	return ctype_get(&replay->facts.ctypes, type->child);
}

/* The pointer or integer in a cdata. The optimiser takes it out of a constant one at once. */
static value_t payload_of(struct replay *replay, value_t value, unsigned int size)
{
	const struct value *cdata = replay_value(replay, value);
	const struct lj_view *lua = replay->ir->lua;
	uint64_t address = cdata->bits + LJ_CDATA_SIZE(lua->layout);

	if (cdata->form != FORM_OBJECT)
		return facts_payload(&replay->facts, value);
	return value_number(replay->values, (double)(int64_t)memory_number(lua->memory, address,
									   size == 4 ? 4 : 8));
}

static struct cdata inspect_by_type(struct replay *replay, value_t value, struct ctype type)
{
	value_t payload = payload_of(replay, value, type.size);
	double id = 0;

	if (ctype_is_constructor(&type)) {
		replay_take_needed(replay, replay_value(replay, payload)->guard);
		value_is_number(replay->values, value_pinned(replay->values, payload), &id);
		type = ctype_get(&replay->facts.ctypes, id > 0 && id <= UINT16_MAX ? id : 0);
		return (struct cdata){ payload, type, .is_constructor = true };
	}
	if (type.kind == CTYPE_POINTER)
		return (struct cdata){ payload, child_of(replay, &type),
				       .is_pointer = !type.is_reference };
	if (type.kind == CTYPE_NUMBER || type.kind == CTYPE_ENUM)
		return (struct cdata){ payload, type, .is_integer = true };
	return (struct cdata){
		value_plus(replay->values, value, LJ_CDATA_SIZE(replay->ir->lua->layout)), type
	};
}

struct cdata replay_inspect(struct replay *replay, value_t value)
{
	const struct ctypes *types = &replay->facts.ctypes;
	const struct value *is = replay_value(replay, value);

	if (value == VALUE_NIL)
		return (struct cdata){ value_number(replay->values, 0), unknown_type,
				       .is_pointer = true };
	if (is->type == LJ_STRING)
		return (struct cdata){ value_plus(replay->values, value,
						  replay->ir->lua->layout->string_data),
				       unknown_type, .is_pointer = true };
	if (is->type != LJ_CDATA)
		return (struct cdata){ value, unknown_type, .is_integer = true };
	switch (is->form) {
	case FORM_POINTER:
	case FORM_REFERENCE:
		return (struct cdata){ is->left, ctype_get(types, is->bits),
				       .is_pointer = is->form == FORM_POINTER };
	case FORM_SCALAR:
		return (struct cdata){ is->left, unknown_type, .is_integer = true };
	case FORM_OBJECT:
		return inspect_by_type(replay, value,
				       ctype_get(types, ctype_of_object(types, is->bits)));
	default:
		replay_take_needed(replay, is->guard);
		return inspect_by_type(replay, value, ctype_get(types, is->ctype));
	}
}

static int misfit_of_box(struct replay *replay, const struct wanted *wanted, uint32_t ref)
{
	value_t content = replay_result(replay, ir_at(replay->ir, ref)->right);
	int misfit = misfit_of_operand(replay_value(replay, wanted->value)->left, content);

	return misfit == COST_DIFFERENT ? COST_DEAD + misfit_of_arguments(replay, wanted, ref) :
					  misfit;
}

/*
 * A box is the cdata that CNEWI makes around a pointer or an integer. Most are dead, as their
 * contents are taken straight out again, so a missing one costs nothing.
 */
value_t replay_box(struct replay *replay, const struct cdata *cdata)
{
	enum value_form form = cdata->is_pointer ? FORM_POINTER : FORM_REFERENCE;
	value_t box = value_make(replay->values, cdata->is_integer ? FORM_SCALAR : form, LJ_CDATA,
				 cdata->content, 0, cdata->is_integer ? 0 : cdata->type.id);
	struct wanted wanted = { IR_SET(IR_CNEWI),
				 misfit_of_box,
				 .shared = IR_SET(IR_CNEWI),
				 .value = box,
				 .arguments = ARGUMENTS(cdata->content),
				 .may_vanish = true };
	uint32_t ref = replay_find_near(replay, &wanted);

	if (ref)
		return replay_result(replay, ref);
	replay_take_value(replay, cdata->content);
	if (cdata->is_integer || cdata->type.id) {
		if (replay_value(replay, cdata->content)->ref)
			return box;
	} else {
		ref = replay_find_shared(replay, &wanted);
	}
	ref = ref ?: replay_find_likely(replay, &wanted);
	return replay_result_or(replay, ref, box);
}

value_t replay_ctype_metamethod(struct replay *replay, const struct ctype *type, const char *name)
{
	uint64_t key = (uint64_t)g_str_hash(name) << 16 | type->id;
	struct value *member =
		replay_value(replay, value_make(replay->values, FORM_MEMBER, LJ_NIL, 0, 0, key));

	if (type->kind != CTYPE_STRUCT || member->form != FORM_MEMBER || !replay_work(replay))
		return VALUE_NIL;
	if (!member->resolved) {
		uint64_t metatable = ctype_metatable(&replay->facts.ctypes, type->id);

		replay->work_left -= WORK_OF_LOOKUP;
		member->resolved = value_of_slot(replay->values,
						 lj_table_field(replay->ir->lua, metatable, name));
	}
	return member->resolved;
}

static bool is_address(const struct cdata *cdata)
{
	return cdata->is_pointer || cdata->type.kind == CTYPE_ARRAY;
}

/* recff_cdata_arith() tries the C meaning of an operator first. */
value_t replay_cdata_operator_metamethod(struct replay *replay, const char *name, value_t left,
					 value_t right)
{
	static const char *const with_integer[] = { "__add", "__sub", NULL };
	static const char *const with_address[] = { "__sub", "__eq", "__lt", "__le", NULL };
	struct cdata x = replay_inspect(replay, left), y = replay_inspect(replay, right);
	value_t metamethod;

	if (is_address(&x) && is_address(&y) && g_strv_contains(with_address, name))
		return VALUE_NIL;
	if (is_address(&x) && y.is_integer && g_strv_contains(with_integer, name))
		return VALUE_NIL;
	/* The operands' addresses have been worked out by then, and the metamethod shares them. */
	replay_take_value(replay, x.content);
	replay_take_value(replay, y.content);
	metamethod = replay_ctype_metamethod(replay, &x.type, name);
	return metamethod != VALUE_NIL ? metamethod :
					 replay_ctype_metamethod(replay, &y.type, name);
}

/* The element of an array or a pointer. With a type that is not known, it is taken to be a byte. */
static struct cdata element_of(struct replay *replay, const struct cdata *array, value_t index)
{
	struct ctype type = array->is_pointer ? array->type : child_of(replay, &array->type);
	value_t size = value_number(replay->values, type.kind == CTYPE_INVALID ? 1 : type.size);
	value_t offset = value_compute(replay->values, IR_MUL, index, size);

	return (struct cdata){ value_compute(replay->values, IR_ADD, array->content, offset),
			       type };
}

value_t replay_cdata_compute(struct replay *replay, enum ir_opcode opcode, value_t left,
			     value_t right)
{
	struct cdata x = replay_inspect(replay, left), y = replay_inspect(replay, right);
	struct cdata result = { .is_integer = true };

	if (is_address(&x) && is_address(&y)) {
		result.content = replay_compute(replay, IR_SUB, x.content, y.content);
		return replay_result(replay,
				     replay_take_next(replay, IR_SET(IR_BSAR), result.content) ?:
					     replay_value(replay, result.content)->ref);
	}
	if (is_address(&x) || is_address(&y)) {
		value_t index = is_address(&x) ? y.content : x.content;

		if (opcode == IR_SUB)
			index = value_compute(replay->values, IR_NEG, index, VALUE_NONE);
		result = element_of(replay, is_address(&x) ? &x : &y, index);
		result.is_pointer = true;
	} else {
		result.content = replay_compute(replay, opcode, x.content, y.content);
	}
	return replay_box(replay, &result);
}

static int misfit_of_memory(struct replay *replay, const struct wanted *wanted, uint32_t ref)
{
	const struct fact *fact = fact_at(&replay->facts, ref);
	value_t address = replay_value(replay, wanted->location)->left;

	if (fact->location != wanted->location || VALUE_IS_UNKNOWN(address))
		return COST_DEAD + misfit_of_arguments(replay, wanted, ref);
	return wanted->value ? misfit_of_operand(wanted->value, fact->value) / 4 : 0;
}

/* What crec_tv_ct() in lj_crecord.c makes of a value that it has loaded. */
static value_t convert_loaded(struct replay *replay, const struct ctype *type, value_t loaded)
{
	uint32_t ref;

	if (type->kind == CTYPE_BIT_FIELD) {
		for (int i = 0; i < 2 && (ref = replay_take_next(replay, BIT_FIELD_WORK, loaded));
		     i++)
			loaded = replay_result(replay, ref);
		return loaded == VALUE_NIL ? VALUE_UNKNOWN : loaded;
	}
	if (type->is_bool) {
		ref = replay_take_next(replay, IR_RANGE(IR_EQ, IR_NE), loaded);
		if (!ref)
			return VALUE_UNKNOWN;
		return ir_at(replay->ir, ref)->opcode == IR_NE ? VALUE_TRUE : VALUE_FALSE;
	}
	if (type->kind == CTYPE_POINTER)
		return replay_box(replay, &(struct cdata){ loaded, child_of(replay, type),
							   .is_pointer = !type->is_reference });
	if (type->kind == CTYPE_ENUM || (type->size == 8 && !type->is_float))
		return replay_box(replay, &(struct cdata){ loaded, .is_integer = true });
	if (type->size == 4 && ir_at(replay->ir, replay_value(replay, loaded)->ref)->type != IR_INT)
		replay_take_next(replay, IR_SET(IR_CONV), loaded);
	return loaded;
}

static void access_memory(struct replay *replay, const struct cdata *place, value_t value)
{
	value_t stored = value ? replay_inspect(replay, value).content : VALUE_NONE;
	struct wanted wanted = { IR_SET(value ? IR_XSTORE : IR_XLOAD),
				 misfit_of_memory,
				 IR_RANGE(IR_ADDOV, IR_SUBOV),
				 IR_SET(IR_XSTORE),
				 stored,
				 facts_memory(&replay->facts, place->content),
				 ARGUMENTS(place->content, stored ?: VALUE_NIL) };
	bool is_aggregate = place->type.kind == CTYPE_STRUCT || place->type.kind == CTYPE_ARRAY;
	value_t loaded;

	if (value && is_aggregate) {
		replay_fill_aggregate(replay, place->content, place->type.size, false);
	} else if (value) {
		if (place->type.kind == CTYPE_BIT_FIELD)
			wanted.companions |= BIT_FIELD_WORK;
		replay_store(replay, &wanted);
	}
	if (value || is_aggregate)
		return replay_deliver(replay, ARGUMENTS(value ?: replay_box(replay, place)));
	wanted.shared |= IR_SET(IR_XLOAD);
	loaded = replay_load(replay, &wanted);
	if (loaded || place->type.kind != CTYPE_INVALID)
		loaded = convert_loaded(replay, &place->type, loaded ?: VALUE_UNKNOWN_NUMBER);
	replay_deliver(replay, ARGUMENTS(loaded ?: VALUE_UNKNOWN));
}

/* This follows crec_index_meta(). */
static void index_metatype(struct replay *replay, const struct ctype *type,
			   struct arguments operands)
{
	value_t key = operands.values[1];
	value_t handler = replay_ctype_metamethod(replay, type,
						  operands.count > 2 ? "__newindex" : "__index");

	if (replay_type(replay, handler) == LJ_FUNCTION)
		return replay_call_metamethod(replay, handler, operands);
	if (replay_type(replay, handler) != LJ_TABLE)
		return replay_fail(replay);
	replay_take_next(replay, IR_SET(IR_EQ), key);
	key = value_pinned(replay->values, key);
	replay_deliver(replay, ARGUMENTS(replay_constant_field(replay, handler, key)));
}

void replay_cdata_index(struct replay *replay, value_t object, value_t key, value_t value)
{
	struct cdata cdata = replay_inspect(replay, object);
	const struct value *name = replay_value(replay, value_pinned(replay->values, key));
	struct ctype member = unknown_type;

	if (name->type != LJ_STRING && (is_address(&cdata) || cdata.type.kind == CTYPE_INVALID)) {
		cdata = element_of(replay, &cdata, replay_inspect(replay, key).content);
		return access_memory(replay, &cdata, value);
	}
	if (cdata.type.kind != CTYPE_STRUCT ||
	    (name->type == LJ_STRING && name->form != FORM_OBJECT)) {
		cdata.type = unknown_type;
		return access_memory(replay, &cdata, value);
	}
	if (name->type == LJ_STRING)
		member = ctype_member(&replay->facts.ctypes, &cdata.type, name->bits);
	if (member.kind == CTYPE_CONSTANT)
		return replay_deliver(
			replay, ARGUMENTS(value_number(replay->values, (int32_t)member.size)));
	if (member.kind == CTYPE_INVALID || cdata.is_constructor)
		return index_metatype(replay, &cdata.type,
				      value ? ARGUMENTS(object, key, value) :
					      ARGUMENTS(object, key));
	cdata = (struct cdata){ value_plus(replay->values, cdata.content, member.size),
				member.kind == CTYPE_BIT_FIELD ? member :
								 child_of(replay, &member) };
	access_memory(replay, &cdata, value);
}

/* This follows recff_clib_index(), which takes a symbol only from the library's cache. */
bool replay_library_index(struct replay *replay, value_t userdata, value_t key, value_t value)
{
	const struct value *is = replay_value(replay, userdata);
	const struct value *library = replay_value(replay, is->constant ?: userdata);
	const struct ctypes *types = &replay->facts.ctypes;
	const struct lj_view *lua = replay->ir->lua;
	struct ctype type;
	value_t symbol;

	if (library->form != FORM_OBJECT)
		return false;
	replay_take_needed(replay, is->guard);
	symbol = value_object(replay->values, LJ_TABLE,
			      lj_read_ref(lua, library->bits + LIBRARY_CACHE(lua->layout)));
	symbol = replay_constant_field(replay, symbol, value_pinned(replay->values, key));
	type = ctype_get(types, ctype_of_object(types, replay_value(replay, symbol)->bits));
	if (replay_type(replay, symbol) == LJ_CDATA && type.kind == CTYPE_VARIABLE)
		access_memory(
			replay,
			&(struct cdata){ payload_of(replay, symbol, 8), child_of(replay, &type) },
			value);
	else
		replay_deliver(replay, ARGUMENTS(symbol));
	return true;
}
