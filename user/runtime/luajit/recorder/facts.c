// SPDX-License-Identifier: GPL-2.0-only
/*
 * Goes through a trace's IR once, before any replay, and gives each instruction a symbolic value,
 * the location that it loads or stores, and the cost of passing over it. It also notes what the
 * guards prove. The recorder could look at the live values, and each time that it relied on one it
 * left a guard, so the guards tell a replay which function was called or which C type a cdata had.
 */
#include "runtime/luajit/recorder/facts.h"

#include "runtime/luajit/luajit.h"

#include <string.h>

#define METAMETHOD_NAME_MAX 16
#define CREDIT_MAX 30	     /* for using one instruction: see rank() in search.c */
#define HASH_LOOKUP_LENGTH 5 /* instructions from the test of the array to the hash lookup */

static struct fact *edit(struct facts *facts, uint32_t ref)
{
	return &facts->all[ref - facts->ir->first];
}

value_t facts_metamethod_name(const struct facts *facts, const char *name)
{
	return GPOINTER_TO_UINT(g_hash_table_lookup(facts->metamethods, name));
}

value_t facts_field(struct facts *facts, value_t table, value_t key)
{
	return value_make(&facts->values, FORM_FIELD, LJ_NIL, table, key, 0);
}

/*
 * Closures share their GCupval objects, and cse_uref() in lj_opt_fold.c merges the references to
 * one. So the upvalue of a known closure is named by the address of its GCupval.
 */
value_t facts_upvalue(struct facts *facts, value_t function, unsigned int index)
{
	const struct value *closure =
		value_at(&facts->values, value_pinned(&facts->values, function));
	const struct lj_view *lua = facts->ir->lua;
	uint64_t field = closure->bits + LJ_FUNCTION_UPVALUES(lua->layout) +
			 (uint64_t)LJ_REF_SIZE(lua->layout) * index;

	if (closure->form != FORM_OBJECT)
		return value_make(&facts->values, FORM_UPVALUE, LJ_NIL, function, 0, index);
	return value_make(&facts->values, FORM_UPVALUE, LJ_NIL, 0, 0, lj_read_ref(lua, field));
}

value_t facts_environment(struct facts *facts, value_t function)
{
	if (VALUE_IS_UNKNOWN(function))
		return VALUE_UNKNOWN;
	return value_make(&facts->values, FORM_ENVIRONMENT, LJ_TABLE,
			  value_pinned(&facts->values, function), 0, 0);
}

value_t facts_length(struct facts *facts, value_t string)
{
	const struct value *is = value_at(&facts->values, string);
	const struct lj_view *lua = facts->ir->lua;

	if (VALUE_IS_UNKNOWN(string))
		return VALUE_UNKNOWN_NUMBER;
	if (is->form == IR_SNEW)
		return is->right;
	if (is->form == FORM_OBJECT)
		return value_number(
			&facts->values,
			memory_number(lua->memory, is->bits + lua->layout->string_length, 4));
	return value_make(&facts->values, FORM_LENGTH, LJ_NUMBER, string, 0, 0);
}

value_t facts_memory(struct facts *facts, value_t address)
{
	return value_make(&facts->values, FORM_MEMORY, LJ_NIL, address, 0, 0);
}

value_t facts_payload(struct facts *facts, value_t cdata)
{
	const struct value *is = value_at(&facts->values, cdata);

	if (VALUE_IS_UNKNOWN(cdata))
		return VALUE_UNKNOWN_NUMBER;
	if (is->form >= FORM_POINTER && is->form <= FORM_SCALAR)
		return is->left;
	return value_make(&facts->values, FORM_PAYLOAD, LJ_NUMBER, cdata, 0, 0);
}

/* Remembers a constant string that starts with "__", as it may name a metamethod. */
static void note_name(struct facts *facts, value_t string, uint64_t address)
{
	const struct lj_view *lua = facts->ir->lua;
	char *name;

	if (memory_number(lua->memory, address + lua->layout->string_data, 2) != ('_' << 8 | '_'))
		return;
	name = lj_string(lua, address, METAMETHOD_NAME_MAX);
	if (name)
		g_hash_table_insert(facts->metamethods, name, GUINT_TO_POINTER(string));
}

static value_t constant_value(struct facts *facts, uint32_t ref)
{
	const struct ir_instruction *constant = ir_at(facts->ir, ref);
	uint64_t bits = ir_constant(facts->ir, ref);
	double number;
	value_t value;

	switch (constant->opcode) {
	case IR_KPRI:
		return VALUE_NIL + MIN(constant->type, LJ_TRUE);
	case IR_KNULL:
		return constant->type == LJ_TABLE ? VALUE_NIL : value_number(&facts->values, 0);
	case IR_KNUM:
		memcpy(&number, &bits, sizeof(number));
		return value_number(&facts->values, number);
	case IR_KINT:
	case IR_KINT64:
	case IR_KPTR:
	case IR_KKPTR:
		return value_number(&facts->values, (double)(int64_t)bits);
	case IR_KGC:
		value = value_object(&facts->values, constant->type, bits);
		if (constant->type == LJ_STRING)
			note_name(facts, value, bits);
		return value;
	default:
		return VALUE_NONE;
	}
}

static value_t opaque_value(struct facts *facts, uint32_t ref)
{
	const struct ir_instruction *instruction = ir_at(facts->ir, ref);
	unsigned int type = instruction->type;
	uint64_t identity = ref;

	/* The recorder itself replaces a load of one of these by the constant. */
	if (type <= LJ_TRUE)
		return VALUE_NIL + type;
	if (type == IR_P32 || type == IR_P64 || type >= IR_FLOAT)
		type = LJ_NUMBER;
	/* A trace writes the stack only as it ends, so two loads of a slot give the same value. */
	if (instruction->opcode == IR_SLOAD &&
	    !(instruction->right & (IR_SLOAD_FRAME | IR_SLOAD_PARENT)))
		identity = (fact_at(facts, ref)->returns + 1ULL) << 32 | instruction->left;
	return value_make(&facts->values, FORM_OPAQUE, type, 0, 0, identity);
}

/*
 * Notes the guards with which rec_call_specialize() in lj_record.c pins down a function: by its
 * address, by its prototype's bytecode or by its builtin id. They may come after the function's
 * first use, so this is a pass of its own.
 */
static void note_function_guard(struct facts *facts, uint32_t ref)
{
	const struct ir *ir = facts->ir;
	const struct ir_instruction *guard = ir_at(ir, ref), *left = ir_at(ir, guard->left);
	bool tests_field = left->opcode == IR_FLOAD;
	uint32_t subject = tests_field ? left->left : guard->left;
	struct value *function;

	if (guard->opcode != IR_EQ || !ir_is_constant(ir, guard->right) ||
	    ir_at(ir, subject)->type != LJ_FUNCTION)
		return;
	function = value_at(&facts->values,
			    fact_at(facts, subject)->value ?: opaque_value(facts, subject));
	if (function->guard)
		return;
	function->guard = ref;
	if (!tests_field)
		function->constant = fact_value(facts, guard->right);
	else if (left->right == IR_FUNC_PC)
		function->entry = ir_constant(ir, guard->right);
	else
		function->builtin = ir_constant(ir, guard->right);
	edit(facts, ref)->cost = PASS_DECISION;
}

/*
 * rec_upvalue() in lj_record.c proves that an open upvalue is one of the trace's own slots, with a
 * guard that its address less the slot's offset equals BASE.
 */
static void note_alias(struct facts *facts, uint32_t ref, uint32_t address)
{
	const struct ir *ir = facts->ir;
	const struct ir_instruction *sum = ir_at(ir, address);
	int32_t offset = sum->opcode == IR_ADD ? ir_constant(ir, sum->right) : 0;
	value_t upvalue = fact_at(facts, sum->opcode == IR_ADD ? sum->left : address)->location;

	if (!upvalue)
		return;
	value_at(&facts->values, upvalue)->guard = ref;
	value_at(&facts->values, upvalue)->slot = ir->header - offset / 8;
}

static void pin(struct value *subject, uint32_t ref)
{
	if (!subject->guard)
		subject->guard = ref;
}

/*
 * Notes what an EQ guard proves. The cases are, in order: an upvalue is a slot; a ctype object
 * stands for a certain C type; a key is missing from a table; a userdata or a string is a certain
 * one; an object has no metatable; a table has no hash or array part; a cdata has a certain C type;
 * a userdata is of a certain kind.
 */
static void note_equality(struct facts *facts, uint32_t ref)
{
	const struct ir *ir = facts->ir;
	const struct ir_instruction *guard = ir_at(ir, ref), *left = ir_at(ir, guard->left);
	struct value *tested = value_at(&facts->values, fact_value(facts, guard->left));
	value_t owner = fact_value(facts, left->left), constant = fact_value(facts, guard->right);
	struct value *object = value_at(&facts->values, owner);
	uint64_t number = ir_constant(ir, guard->right);

	if (guard->left == IR_FIRST || guard->right == IR_FIRST) {
		note_alias(facts, ref, MAX(guard->left, guard->right));
	} else if (!ir_is_constant(ir, guard->right)) {
		return;
	} else if (tested->form == FORM_PAYLOAD && object->ctype) {
		struct ctype type = ctype_get(&facts->ctypes, object->ctype);

		if (ctype_is_constructor(&type)) {
			tested->constant = constant;
			pin(tested, ref);
		}
	} else if (tested->form != FORM_OPAQUE ||
		   fact_value(facts, guard->left) < VALUE_FIRST_MADE) {
		return;
	} else if (left->opcode == IR_HREF) {
		edit(facts, ref)->location = fact_at(facts, guard->left)->location;
	} else if (tested->type == LJ_USERDATA) {
		tested->constant = value_object(&facts->values, LJ_USERDATA, number);
		pin(tested, ref);
	} else if (tested->type == LJ_STRING) {
		tested->constant = constant;
	} else if (left->opcode != IR_FLOAD) {
		return;
	} else if (constant == VALUE_NIL) {
		tested->is_null = true;
	} else if (object->type == LJ_TABLE && left->type == IR_INT && !number) {
		edit(facts, ref)->location = facts_field(facts, owner, VALUE_ANY_KEY);
	} else if (object->type == LJ_CDATA && left->type == IR_U16) {
		object->ctype = number;
		pin(object, ref);
	} else if (object->type == LJ_USERDATA) {
		pin(object, ref);
	}
}

static value_t load_field(struct facts *facts, uint32_t ref)
{
	const struct ir_instruction *load = ir_at(facts->ir, ref);
	value_t object = fact_value(facts, load->left);
	enum lj_type type = value_at(&facts->values, object)->type;

	/* With no object, the field is one of global_State's. */
	if (object == VALUE_NIL && load->type == LJ_TABLE)
		return VALUE_STRING_METATABLE;
	if (type == LJ_STRING && load->right == IR_STR_LEN)
		return facts_length(facts, object);
	if (type == LJ_FUNCTION && load->right == IR_FUNC_ENV)
		return facts_environment(facts, object);
	if (type == LJ_CDATA && load->type != IR_U16)
		return facts_payload(facts, object);
	if (load->type == LJ_TABLE && (type == LJ_TABLE || type == LJ_USERDATA))
		edit(facts, ref)->location = facts_field(facts, object, VALUE_METATABLE_KEY);
	return opaque_value(facts, ref);
}

/* The location that an address or a reference stands for. */
static value_t refer(struct facts *facts, const struct ir_instruction *reference)
{
	const struct ir_instruction *part = ir_at(facts->ir, reference->left);
	value_t table = fact_value(facts, reference->left),
		key = fact_value(facts, reference->right);

	switch (reference->opcode) {
	case IR_UREFO:
	case IR_UREFC:
		/* rec_upvalue() puts a hash in the low byte, below the upvalue's index. */
		return facts_upvalue(facts, table, reference->right >> 8);
	case IR_FREF:
		return facts_field(facts, table, VALUE_METATABLE_KEY);
	case IR_HREFK:
		key = fact_value(facts, ir_at(facts->ir, reference->right)->left);
		table = fact_value(facts, part->left);
		break;
	case IR_AREF:
		table = fact_value(facts, part->left);
		break;
	default:
		break;
	}
	/* The first betas take the metatable of strings as a constant. */
	if (value_is_constant(&facts->values, table) &&
	    key == facts_metamethod_name(facts, "__index"))
		table = VALUE_STRING_METATABLE;
	return facts_field(facts, table, key);
}

static value_t box(struct facts *facts, const struct ir_instruction *boxing)
{
	struct ctype type = ctype_get(&facts->ctypes, ir_constant(facts->ir, boxing->left));
	value_t content = fact_value(facts, boxing->right);

	if (type.kind != CTYPE_POINTER)
		return value_make(&facts->values, FORM_SCALAR, LJ_CDATA, content, 0, 0);
	return value_make(&facts->values, type.is_reference ? FORM_REFERENCE : FORM_POINTER,
			  LJ_CDATA, content, 0, ctype_get(&facts->ctypes, type.child).id);
}

static value_t result_of(struct facts *facts, uint32_t ref)
{
	const struct ir_instruction *instruction = ir_at(facts->ir, ref);
	value_t left = fact_value(facts, instruction->left),
		right = fact_value(facts, instruction->right);
	struct values *values = &facts->values;
	struct fact *fact = edit(facts, ref);
	value_t value;

	switch (instruction->opcode) {
	case IR_EQ:
		note_equality(facts, ref);
		return VALUE_NIL;
	case IR_CONV:
	case IR_TOBIT:
		return left;
	case IR_BNOT:
	case IR_BSWAP:
	case IR_NEG:
	case IR_ABS:
		return value_compute(values, instruction->opcode, left, VALUE_NONE);
	case IR_FPMATH:
		return value_compute(values, IR_FPMATH, left,
				     value_number(values, instruction->right));
	case IR_BAND ... IR_POW:
	case IR_ATAN2 ... IR_MAX:
	case IR_ADDOV ... IR_MULOV:
		return value_compute(values, instruction->opcode, left, right);
	case IR_STRREF:
		return value_compute(values, IR_ADD, left, right);
	case IR_AREF ... IR_FREF:
		fact->location = refer(facts, instruction);
		return opaque_value(facts, ref);
	case IR_ALOAD ... IR_ULOAD:
		fact->location = fact_at(facts, instruction->left)->location;
		return opaque_value(facts, ref);
	case IR_FLOAD:
		return load_field(facts, ref);
	case IR_XLOAD:
		fact->location = facts_memory(facts, left);
		return opaque_value(facts, ref);
	case IR_FSTORE:
		if (instruction->type == LJ_TABLE)
			fact->location = fact_at(facts, instruction->left)->location;
		return right;
	case IR_ASTORE ... IR_USTORE:
		fact->location = fact_at(facts, instruction->left)->location;
		return right;
	case IR_XSTORE:
		fact->location = facts_memory(facts, left);
		return right;
	case IR_SNEW:
		fact->location = facts_memory(facts, left);
		return value_make(values, IR_SNEW, LJ_STRING, left, right, 0);
	case IR_CNEW:
		value = opaque_value(facts, ref);
		value_at(values, value)->ctype = ir_constant(facts->ir, instruction->left);
		return value;
	case IR_CNEWI:
		return box(facts, instruction);
	default:
		return opaque_value(facts, ref);
	}
}

/*
 * rec_idx_key() in lj_record.c guards that a numeric key is beyond a table's array part, or that
 * there is no such part. That guard is the whole of a failed lookup, unless a lookup in the hash
 * part follows.
 */
static void note_array_miss(struct facts *facts, uint32_t ref)
{
	const struct ir_instruction *test = ir_at(facts->ir, ref),
				    *size = ir_at(facts->ir, test->left);
	const struct value *field = value_at(&facts->values, fact_at(facts, ref)->location);

	if (test->opcode == IR_ULE && size->opcode == IR_FLOAD &&
	    ir_at(facts->ir, size->left)->type == LJ_TABLE)
		edit(facts, ref)->location = facts_field(facts, fact_value(facts, size->left),
							 fact_value(facts, test->right));
	if ((test->opcode != IR_HREF && test->opcode != IR_HREFK) ||
	    value_at(&facts->values, field->right)->type != LJ_NUMBER)
		return;
	for (uint32_t before = MAX(ref - HASH_LOOKUP_LENGTH, IR_FIRST); before < ref; before++) {
		const struct value *missed =
			value_at(&facts->values, fact_at(facts, before)->location);

		if (IR_IN(ir_at(facts->ir, before)->opcode, IR_COMPARISONS) &&
		    missed->left == field->left &&
		    (missed->right == field->right || missed->right == VALUE_ANY_KEY))
			edit(facts, before)->location = VALUE_NONE;
	}
}

/* Everything that is put in a buffer takes the previous piece as its first operand. */
static void note_chain(struct facts *facts, uint32_t ref)
{
	const ir_set links = IR_SET(IR_BUFPUT) | IR_SET(IR_BUFSTR) | IR_SET(IR_CARG) |
			     IR_SET(IR_USE) | IR_HELPER_CALLS;
	const struct ir_instruction *instruction = ir_at(facts->ir, ref);
	uint16_t header = fact_at(facts, instruction->left)->header;

	if (instruction->opcode == IR_BUFHDR)
		header = ref;
	else if (!header || !IR_IN(instruction->opcode, links))
		return;
	edit(facts, header)->next = ref;
	if (instruction->opcode != IR_BUFSTR)
		edit(facts, ref)->header = header;
}

static int cost_of_lookup(struct facts *facts, uint32_t ref)
{
	const struct fact *fact = fact_at(facts, ref);
	value_t key = value_at(&facts->values, fact->location)->right;
	enum ir_opcode opcode = ir_at(facts->ir, ref)->opcode;

	if (key && key == facts_metamethod_name(facts, "__newindex")) {
		facts->has_newindex |= fact->value != VALUE_NIL;
		return PASS_COMPANION;
	}
	if (key == VALUE_ANY_KEY || opcode == IR_ULE)
		return PASS_COMPANION;
	return opcode == IR_EQ ? PASS_DECISION : PASS_KEY;
}

static int cost_of_passing(struct facts *facts, uint32_t ref)
{
	const struct ir_instruction *instruction = ir_at(facts->ir, ref);
	const struct fact *fact = fact_at(facts, ref);
	bool is_repeated =
		fact->value >= VALUE_FIRST_MADE && value_at(&facts->values, fact->value)->ref < ref;
	bool is_pointer = instruction->type < IR_FLOAT || instruction->type >= IR_I64;

	switch (instruction->opcode) {
	case IR_NOP:
		return 0;
	case IR_LT ... IR_ABC:
		if (fact->location)
			return cost_of_lookup(facts, ref);
		return fact->cost ?: PASS_COMPANION;
	case IR_HLOAD:
		return cost_of_lookup(facts, ref);
	case IR_SLOAD:
		if (instruction->left < facts->ir->header || is_repeated)
			return PASS_COMPANION;
		return PASS_SLOT;
	case IR_ADD ... IR_MUL:
	case IR_ADDOV ... IR_MULOV:
	case IR_BSHL:
		if (is_pointer || is_repeated)
			return PASS_COMPANION;
		if (instruction->type == IR_INT && instruction->opcode <= IR_SUB)
			return PASS_COMPANION;
		return instruction->type == IR_NUM ? PASS_KEY : PASS_NARROWED;
	case IR_CNEWI:
		return PASS_DECISION;
	case IR_PVAL ... IR_PROF:
	case IR_AREF ... IR_LREF:
	case IR_FLOAD:
	case IR_FSTORE:
	case IR_TBAR ... IR_TOBIT:
	case IR_CARG:
		return PASS_COMPANION;
	default:
		return PASS_KEY;
	}
}

static void note_value(struct facts *facts, uint32_t ref, value_t value)
{
	edit(facts, ref)->value = value;
	if (value >= VALUE_FIRST_MADE && !value_at(&facts->values, value)->ref)
		value_at(&facts->values, value)->ref = ref;
}

static void chain_slot_loads(struct facts *facts)
{
	for (uint32_t ref = facts->ir->loop - 1; ref > IR_FIRST; ref--) {
		const struct ir_instruction *load = ir_at(facts->ir, ref);

		if (load->opcode != IR_SLOAD || load->left >= TRACE_SLOTS)
			continue;
		edit(facts, ref)->next = facts->first_load[load->left];
		facts->first_load[load->left] = ref;
	}
}

void facts_init(struct facts *facts, struct ir *ir)
{
	*facts = (struct facts){
		.ir = ir,
		.all = ir_allocate(ir, (ir->loop + 1 - ir->first) * sizeof(struct fact)),
		.metamethods = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
	};
	values_init(&facts->values, ir);
	ctypes_find(&facts->ctypes, ir->lua, ir->vm);
	for (uint32_t ref = ir->first; ref < IR_FIRST; ref++)
		note_value(facts, ref, constant_value(facts, ref));
	for (uint32_t ref = IR_FIRST + 1; ref < ir->loop; ref++) {
		struct fact *fact = edit(facts, ref);

		note_function_guard(facts, ref);
		fact[1].returns = fact->returns + (ir_at(ir, ref)->opcode == IR_RETF);
	}
	note_value(facts, IR_FIRST, opaque_value(facts, IR_FIRST));
	for (uint32_t ref = IR_FIRST + 1; ref < ir->loop; ref++) {
		struct fact *fact = edit(facts, ref);

		note_value(facts, ref, result_of(facts, ref));
		note_array_miss(facts, ref);
		note_chain(facts, ref);
		fact->cost = cost_of_passing(facts, ref);
		fact[1].progress = fact->progress + MIN(fact->cost, CREDIT_MAX);
	}
	chain_slot_loads(facts);
}

void facts_clear(struct facts *facts)
{
	values_clear(&facts->values);
	g_hash_table_unref(facts->metamethods);
}
