// SPDX-License-Identifier: GPL-2.0-only
/*
 * Lists the marks that each IR instruction leaves in the code, and scores how well a machine
 * instruction fits one. The rules follow the function that assembles each opcode, such as
 * asm_href() for HREF, in lj_asm_x86.h and lj_asm.c. An instruction whose result has no register
 * was dropped or fused into its user, and leaves only its guards.
 */
#include "runtime/luajit/trace/arch/x86.h"

#define RESULT_REGISTERS (1U << 0 | 1U << 16) /* rax and xmm0 */

#define LOADS IR_RANGE(IR_ALOAD, IR_VLOAD)
#define ADDRESSES (IR_RANGE(IR_AREF, IR_LREF) | IR_SET(IR_BUFHDR))

/* @count is often a condition, for a mark that is there only sometimes. */
static void add_marks(GArray *marks, uint32_t ref, enum mark_kind kind, int count)
{
	struct mark mark = { ref, kind };

	while (count--)
		g_array_append_val(marks, mark);
}

bool x86_is_call(const struct ir_instruction *instruction)
{
	const ir_set calls = IR_RANGE(IR_CALLN, IR_CALLXS) | IR_RANGE(IR_SNEW, IR_CNEWI) |
			     IR_SET(IR_POW) | IR_SET(IR_MOD) | IR_SET(IR_NEWREF) | IR_SET(IR_ALEN) |
			     IR_SET(IR_BUFPUT) | IR_SET(IR_BUFSTR) | IR_SET(IR_TOSTR) |
			     IR_SET(IR_STRTO) | IR_SET(IR_OBAR) | IR_SET(IR_GCSTEP) |
			     IR_SET(IR_ATAN2);

	if (instruction->opcode == IR_FPMATH)
		return instruction->right > IR_SQRT;
	if (instruction->opcode == IR_DIV)
		return instruction->type != IR_NUM;
	return IR_IN(instruction->opcode, calls);
}

static void mark_call(GArray *marks, uint32_t ref, const struct ir_instruction *instruction)
{
	const ir_set effects = IR_SET(IR_CALLS) | IR_SET(IR_CALLXS) | IR_SET(IR_NEWREF) |
			       IR_SET(IR_OBAR) | IR_SET(IR_GCSTEP) | IR_SET(IR_STRTO);
	enum ir_opcode opcode = instruction->opcode;

	if (!IR_HAS_REGISTER(instruction) && !instruction->spill && !IR_IN(opcode, effects))
		return;
	add_marks(marks, ref, CALL, 1);
	/* asm_cnew() stores the new cdata's header, and for CNEWI its value, after the call. */
	if (opcode == IR_CNEW || opcode == IR_CNEWI)
		add_marks(marks, ref, STORE, opcode == IR_CNEWI ? 2 : 1);
	add_marks(marks, ref, EXIT_JUMP, opcode == IR_STRTO || opcode == IR_GCSTEP);
	if (IR_HAS_REGISTER(instruction))
		add_marks(marks, ref, opcode == IR_STRTO ? DEFINITION : RESULT_MOVE, 1);
}

/* asm_ahustore() writes a value and its tag separately, unless one store can hold both. */
static int stores_of_value(const struct ir *ir, const struct ir_instruction *store)
{
	if (store->type == IR_NUM || store->type == LJ_NIL)
		return 1;
	return store->type <= LJ_TRUE && !ir->lua->layout->gc64 ? 1 : 2;
}

/* asm_fuseequal() in lj_asm.c merges a hash lookup with the test of its result that follows. */
static bool is_merged_test(const struct ir *ir, uint32_t ref)
{
	const struct ir_instruction *test = ir_at(ir, ref);

	return (test->opcode == IR_EQ || test->opcode == IR_NE) && test->left == ref - 1 &&
	       ir_at(ir, test->left)->opcode == IR_HREF;
}

static void mark_lookup(GArray *marks, const struct ir *ir, uint32_t ref)
{
	bool is_merged = is_merged_test(ir, ref + 1);
	bool expects_miss = is_merged && ir_at(ir, ref + 1)->opcode == IR_EQ;

	if (!is_merged && !IR_HAS_REGISTER(ir_at(ir, ref)))
		return;
	add_marks(marks, ref, EXIT_JUMP, expects_miss);
	add_marks(marks, ref, CHAIN_JUMP, 1);
	add_marks(marks, ref, EXIT_JUMP, is_merged && !expects_miss);
	add_marks(marks, ref, DEFINITION, !is_merged);
}

void x86_add_marks(GArray *marks, const struct ir *ir, uint32_t ref)
{
	const struct ir_instruction *instruction = ir_at(ir, ref);
	bool is_live = IR_HAS_REGISTER(instruction), is_guard = instruction->is_guard;
	bool converts = instruction->right & IR_SLOAD_CONVERT;

	switch (instruction->opcode) {
	case IR_NOP:
	case IR_PVAL:
	case IR_LOOP ... IR_RENAME:
	case IR_XBAR:
	case IR_CARG:
		return;
	case IR_LT ... IR_ABC:
		add_marks(marks, ref, EXIT_JUMP, !is_merged_test(ir, ref));
		/* An equality of doubles has a second jump, for NaN. */
		if (instruction->opcode == IR_EQ && instruction->type == IR_NUM)
			add_marks(marks, ref, EXIT_JUMP, !is_merged_test(ir, ref));
		return;
	case IR_RETF:
		add_marks(marks, ref, EXIT_JUMP, 1);
		add_marks(marks, ref, STORE, 1);
		return;
	case IR_ADDOV ... IR_MULOV:
		add_marks(marks, ref, DEFINITION, is_live);
		add_marks(marks, ref, EXIT_JUMP, is_live);
		break;
	case IR_CONV:
		add_marks(marks, ref, DEFINITION, is_live);
		add_marks(marks, ref, CORRECTION,
			  is_live && IR_CONV_SOURCE(instruction) == IR_U64 &&
				  instruction->type == IR_NUM);
		/*
		 * asm_tointg() converts back and compares, with one jump for unequal and one for
		 * NaN.
		 */
		add_marks(marks, ref, EXIT_JUMP, is_guard ? 2 : 0);
		break;
	case IR_SLOAD:
		if (instruction->right & IR_SLOAD_PARENT)
			return;
		add_marks(marks, ref, EXIT_JUMP, !!(instruction->right & IR_SLOAD_TYPECHECK));
		add_marks(marks, ref, DEFINITION, is_live);
		add_marks(marks, ref, EXIT_JUMP,
			  converts && is_guard && instruction->type == IR_INT ? 2 : 0);
		break;
	case IR_HREF:
		mark_lookup(marks, ir, ref);
		break;
	case IR_UREFO:
	case IR_UREFC:
		add_marks(marks, ref, EXIT_JUMP,
			  is_live && is_guard && !ir_is_constant(ir, instruction->left));
		add_marks(marks, ref, DEFINITION, is_live);
		break;
	case IR_HREFK:
	case IR_ALOAD ... IR_ULOAD:
	case IR_VLOAD:
		add_marks(marks, ref, EXIT_JUMP, is_guard);
		add_marks(marks, ref, DEFINITION, is_live);
		break;
	case IR_ASTORE ... IR_USTORE:
		add_marks(marks, ref, STORE, stores_of_value(ir, instruction));
		return;
	case IR_FSTORE:
	case IR_XSTORE:
		add_marks(marks, ref, STORE, 1);
		return;
	case IR_TBAR:
		/* asm_tbar() makes the table grey, and links it into GCState.grayagain. */
		add_marks(marks, ref, BARRIER, 1);
		add_marks(marks, ref, STORE, 2);
		return;
	case IR_BUFHDR:
		add_marks(marks, ref, DEFINITION, is_live);
		add_marks(marks, ref, STORE, is_live && !instruction->right);
		break;
	default:
		if (x86_is_call(instruction))
			mark_call(marks, ref, instruction);
		else
			add_marks(marks, ref, DEFINITION, is_live);
	}
	add_marks(marks, ref, SPILL, is_live && instruction->spill);
}

/* The opcodes whose last write to their register can be an instruction like this. */
static const ir_set defined_by[ZYDIS_MNEMONIC_MAX_VALUE + 1] = {
	[ZYDIS_MNEMONIC_MOV] = LOADS | ADDRESSES | IR_SET(IR_CONV) | IR_SET(IR_HIOP),
	[ZYDIS_MNEMONIC_MOVSD] = LOADS | IR_SET(IR_STRTO) | IR_SET(IR_LDEXP),
	[ZYDIS_MNEMONIC_MOVSS] = LOADS | IR_SET(IR_STRTO) | IR_SET(IR_LDEXP),
	[ZYDIS_MNEMONIC_MOVZX] = IR_SET(IR_FLOAD) | IR_SET(IR_XLOAD) | IR_SET(IR_CONV),
	[ZYDIS_MNEMONIC_MOVSX] = IR_SET(IR_FLOAD) | IR_SET(IR_XLOAD) | IR_SET(IR_CONV),
	[ZYDIS_MNEMONIC_MOVSXD] = IR_SET(IR_FLOAD) | IR_SET(IR_XLOAD) | IR_SET(IR_CONV),
	[ZYDIS_MNEMONIC_CVTTSD2SI] = IR_SET(IR_SLOAD) | IR_SET(IR_CONV),
	[ZYDIS_MNEMONIC_CVTSI2SD] = IR_SET(IR_SLOAD) | IR_SET(IR_CONV),
	[ZYDIS_MNEMONIC_CVTTSS2SI] = IR_SET(IR_CONV),
	[ZYDIS_MNEMONIC_CVTSI2SS] = IR_SET(IR_CONV),
	[ZYDIS_MNEMONIC_CVTSS2SD] = IR_SET(IR_CONV),
	[ZYDIS_MNEMONIC_CVTSD2SS] = IR_SET(IR_CONV),
	[ZYDIS_MNEMONIC_MOVD] = IR_SET(IR_TOBIT),
	[ZYDIS_MNEMONIC_LEA] = ADDRESSES | IR_SET(IR_ADD) | IR_SET(IR_SUB) | IR_SET(IR_BSHL),
	[ZYDIS_MNEMONIC_ADD] = IR_SET(IR_ADD) | IR_SET(IR_ADDOV) | IR_SET(IR_BSHL) |
			       IR_SET(IR_HREFK) | IR_SET(IR_STRREF),
	[ZYDIS_MNEMONIC_ADDSD] = IR_SET(IR_ADD),
	[ZYDIS_MNEMONIC_SUB] = IR_SET(IR_SUB) | IR_SET(IR_SUBOV),
	[ZYDIS_MNEMONIC_SUBSD] = IR_SET(IR_SUB) | IR_SET(IR_SUBOV),
	[ZYDIS_MNEMONIC_IMUL] = IR_SET(IR_MUL) | IR_SET(IR_MULOV),
	[ZYDIS_MNEMONIC_MULSD] = IR_SET(IR_MUL) | IR_SET(IR_MULOV),
	[ZYDIS_MNEMONIC_DIVSD] = IR_SET(IR_DIV),
	[ZYDIS_MNEMONIC_NEG] = IR_SET(IR_NEG),
	[ZYDIS_MNEMONIC_XORPS] = IR_SET(IR_NEG),
	[ZYDIS_MNEMONIC_ANDPS] = IR_SET(IR_ABS),
	[ZYDIS_MNEMONIC_MINSD] = IR_SET(IR_MIN),
	[ZYDIS_MNEMONIC_CMOVNLE] = IR_SET(IR_MIN),
	[ZYDIS_MNEMONIC_MAXSD] = IR_SET(IR_MAX),
	[ZYDIS_MNEMONIC_CMOVL] = IR_SET(IR_MAX),
	[ZYDIS_MNEMONIC_SQRTSD] = IR_SET(IR_FPMATH),
	[ZYDIS_MNEMONIC_ROUNDSD] = IR_SET(IR_FPMATH),
	[ZYDIS_MNEMONIC_NOT] = IR_SET(IR_BNOT),
	[ZYDIS_MNEMONIC_BSWAP] = IR_SET(IR_BSWAP),
	[ZYDIS_MNEMONIC_AND] = IR_SET(IR_BAND),
	[ZYDIS_MNEMONIC_OR] = IR_SET(IR_BOR),
	[ZYDIS_MNEMONIC_XOR] = IR_SET(IR_BXOR),
	[ZYDIS_MNEMONIC_SHL] = IR_SET(IR_BSHL),
	[ZYDIS_MNEMONIC_SHLX] = IR_SET(IR_BSHL),
	/* Under GC64 the load of an object ends by shifting its tag out. */
	[ZYDIS_MNEMONIC_SHR] = LOADS | IR_SET(IR_BSHR),
	[ZYDIS_MNEMONIC_SHRX] = IR_SET(IR_BSHR),
	[ZYDIS_MNEMONIC_SAR] = IR_SET(IR_BSAR),
	[ZYDIS_MNEMONIC_SARX] = IR_SET(IR_BSAR),
	[ZYDIS_MNEMONIC_ROL] = IR_SET(IR_BROL) | IR_SET(IR_BROR),
	[ZYDIS_MNEMONIC_ROR] = IR_SET(IR_BROL) | IR_SET(IR_BROR),
	[ZYDIS_MNEMONIC_RORX] = IR_SET(IR_BROL) | IR_SET(IR_BROR),
};

static bool reads_operand(const struct ir *ir, const struct x86_instruction *code, uint32_t ref)
{
	const struct ir_instruction *operand = ir_at(ir, ref);

	return ref > IR_FIRST && operand->reg < 32 && code->sources >> operand->reg & 1;
}

static int weigh_definition(const struct ir *ir, const struct ir_instruction *instruction,
			    const struct x86_instruction *code)
{
	bool is_load = IR_IN(instruction->opcode, LOADS);

	if (code->destination != instruction->reg)
		return 0;
	if (!IR_IN(instruction->opcode, defined_by[code->mnemonic]))
		return 10;
	if (is_load && !code->loads && code->mnemonic != ZYDIS_MNEMONIC_SHR)
		return 10;
	return 40 + 2 * reads_operand(ir, code, instruction->left) +
	       2 * reads_operand(ir, code, instruction->right);
}

/*
 * The weights only rank the evidence. A call says most, and a write to the right register by an
 * unexpected kind of instruction says least.
 */
int x86_mark_fit(const struct ir *ir, const struct mark *mark, const struct x86_instruction *code)
{
	const struct ir_instruction *instruction = ir_at(ir, mark->ref);

	switch (mark->kind) {
	case EXIT_JUMP:
		return code->exit == instruction->snapshot ? 40 : 0;
	case CHAIN_JUMP:
		if (code->target == X86_NONE || code->target == (int32_t)ir->trace.loop_offset)
			return 0;
		return code->target < (int32_t)code->offset ? 40 : 0;
	case DEFINITION:
		return weigh_definition(ir, instruction, code);
	case CORRECTION:
		return code->mnemonic == ZYDIS_MNEMONIC_ADDSD && code->loads ? 40 : 0;
	case CALL:
		return code->mnemonic == ZYDIS_MNEMONIC_CALL ? 50 : 0;
	case RESULT_MOVE:
		if (!code->is_move || !(code->sources & RESULT_REGISTERS))
			return 0;
		return code->destination == instruction->reg ? 10 : 0;
	case STORE:
		return code->stores ? 30 : 0;
	case BARRIER:
		return code->stores && code->mnemonic == ZYDIS_MNEMONIC_AND ? 40 : 0;
	default:
		return code->spill == instruction->spill ? 30 : 0;
	}
}
