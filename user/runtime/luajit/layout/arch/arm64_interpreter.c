// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reads the offsets of a VM's fields out of its arm64 interpreter.
 *
 * The interpreter is written in assembly (vm_arm64.dasc), so no compiler changes its instructions:
 * between builds only the offsets in them differ. It keeps the address of global_State in x22, and
 * reaches jit_State and the dispatch table from there too. So each wanted field has a pattern, an
 * instruction that uses it with a hole for the offset. A pattern may also fit another field, so the
 * commonest value among all matches is taken.
 *
 * The comment on each pattern gives its instruction, with these names from vm_arm64.dasc:
 *
 *   BASE x19   PC x21   GL x22   L x23   RA x27   RC x28   INS x16   TMP0 x8   TMP1 x9   CARG1 x0
 */
#include "runtime/luajit/layout/interpreter.h"

#include "base/error.h"

#include <string.h>

#define INSTRUCTION_SIZE 4
#define ANY_TARGET 0x1f	     /* the bits that name the register which is loaded or stored */
#define ANY_BASE (0x1f << 5) /* and the one that holds the address */

/* An instruction with a field of @bits at bit @shift, which counts units of @scale bytes. */
struct pattern {
	uint32_t instruction;
	uint8_t shift, bits, scale;
	uint32_t ignored;  /* more bits that may have any value */
	uint32_t followed; /* an instruction that must be among the next few, or 0 */
};

#define FOLLOWER_REACH 4

/* The forms of ldr and str with an unsigned offset, of add and sub, of ldp and stp, and of movn. */
#define ACCESS(word, size, ...) (&(struct pattern){ word, 10, 12, size, __VA_ARGS__ })
#define SUM(word) (&(struct pattern){ word, 10, 12, 1 })
#define PAIR(word) (&(struct pattern){ word, 15, 7, 8 })
#define CONSTANT(word) (&(struct pattern){ word, 5, 16, 1 })

struct code {
	const uint8_t *bytes;
	size_t size;
};

/* 0, which is no instruction, beyond the end. */
static uint32_t instruction_at(const struct code *code, size_t at)
{
	uint32_t instruction = 0;

	if (at + INSTRUCTION_SIZE <= code->size)
		memcpy(&instruction, code->bytes + at, INSTRUCTION_SIZE);
	return instruction;
}

static bool is_followed_by(const struct code *code, size_t at, uint32_t instruction)
{
	for (size_t i = 1; i <= FOLLOWER_REACH; i++)
		if (instruction_at(code, at + i * INSTRUCTION_SIZE) == instruction)
			return true;
	return false;
}

/* The numbers, as int32_t, of every place where the pattern fits. */
static GArray *match_all(const struct code *code, const struct pattern *pattern)
{
	const uint32_t field = ((1U << pattern->bits) - 1) << pattern->shift;
	GArray *values = g_array_new(FALSE, FALSE, sizeof(int32_t));

	for (size_t at = 0; at < code->size; at += INSTRUCTION_SIZE) {
		uint32_t instruction = instruction_at(code, at);
		int32_t value = (int32_t)((instruction & field) >> pattern->shift) * pattern->scale;

		if ((instruction & ~field & ~pattern->ignored) != pattern->instruction)
			continue;
		if (!pattern->followed || is_followed_by(code, at, pattern->followed))
			g_array_append_val(values, value);
	}
	return values;
}

static int32_t commonest(const struct code *code, const struct pattern *pattern)
{
	return lj_commonest(match_all(code, pattern));
}

static const uint8_t *find_dispatch(const uint8_t *code, size_t size)
{
	/* ins_NEXT: ldr INSw, [PC], #4; add TMP1, GL, INS, uxtb #3; ubfx RA, INS, #8, #8 */
	static const uint32_t dispatch[] = { 0xb84046b0, 0x8b300ec9, 0xd3483e1b };

	return memmem(code, size, dispatch, sizeof(dispatch));
}

bool lj_has_interpreter(const uint8_t *code, size_t size)
{
	return find_dispatch(code, size);
}

/*
 * vm_call, vm_pcall, vm_cpcall and vm_resume each begin with "mov L, CARG1". That counts only
 * before a copy of ins_NEXT or ins_callt, and after the first, as compiled C may have it too.
 */
size_t lj_next_entrance(const uint8_t *code, size_t size, size_t from)
{
	const uint8_t *first = find_dispatch(code, size);
	const struct code text = { code, size };
	size_t start;

	if (!first)
		return 0;
	start = first - code;
	for (size_t at = MAX(start, from); at < size && at < start + LJ_INTERPRETER_MAX;
	     at += INSTRUCTION_SIZE)
		if (instruction_at(&text, at) == 0xaa0003f7 &&
		    find_dispatch(code + at, MIN(size - at, LJ_INTERPRETER_MAX)))
			return at + INSTRUCTION_SIZE;
	return 0;
}

size_t lj_interpreter_size(const uint8_t *code, size_t size, size_t last)
{
	const struct code text = { code, size };

	/*
	 * The last routine is vm_ffi_call, which has an ordinary C frame and so counts as C code.
	 * It starts with: stp Xn, Xm, [sp, #-32]!
	 */
	for (size_t at = last; at < size; at += INSTRUCTION_SIZE)
		if ((instruction_at(&text, at) & 0xffff83e0) == 0xa9be03e0)
			return at;
	return MIN(size, last + LJ_TAIL_WITHOUT_FFI);
}

/* The two numberings are told apart by the state of a C function, which is two before EXIT. */
static bool read_numbering(const struct code *code, struct lj_layout *layout)
{
	/* mv_vmstate TMP0w, C */
	int32_t exit = commonest(code, CONSTANT(0x12800008)) + 2;

	if (exit != LJ_CLASSIC_STATES && exit != LJ_TARANTOOL_STATES)
		return false;
	lj_number_states(layout, exit);
	return true;
}

/* CFRAME_SIZE and CFRAME_OFS_* in lj_frame.h. False unless the frame is as arch/arm64.h says. */
static bool read_cframe(const struct code *code, struct lj_layout *layout)
{
	/* The old restoreregs: ldp fp, lr, [sp], #CFRAME_SPACE */
	int32_t old_size = lj_highest(match_all(code, PAIR(0xa8c07bfd)));
	/* The new saveregs: stp fp, lr, [sp, #SAVE_FP_LR_] */
	int32_t record = commonest(code, PAIR(0xa9007bfd));

	/* sub sp, sp, #CFRAME_SPACE */
	layout->cframe_size = record ? commonest(code, SUM(0xd10003ff)) : old_size;
	/* ldr L, SAVE_L */
	layout->cframe_l = commonest(code, ACCESS(0xf94003f7, 8));
	/* str PC, SAVE_PC */
	layout->cframe_pc = commonest(code, ACCESS(0xf90003f5, 8));
	/* ldr RC, SAVE_CFRAME */
	layout->cframe_previous = commonest(code, ACCESS(0xf94003fc, 8));
	if (!layout->cframe_size || !layout->cframe_l || !layout->cframe_pc)
		return false;
	/* ldrsw CARG2, SAVE_NRES */
	return record + 8 == LJ_CFRAME_RETURN(layout) &&
	       commonest(code, ACCESS(0xb98003e1, 4)) == layout->cframe_l + LJ_RESULTS_FROM_THREAD;
}

bool lj_read_offsets(const uint8_t *bytes, size_t size, struct lj_build *build, GError **error)
{
	struct lj_layout *layout = &build->layout;
	/* The C code that follows the interpreter has frames of other shapes. */
	const struct code code = { bytes, MIN(size, layout->interpreter_size) };

	/* ldr TMP0, [TMP1, #GG_G2DISP] */
	if (!layout->gc64 || commonest(&code, ACCESS(0xf9400128, 8)) != layout->dispatch)
		return fail(error, LJ_OTHER_DISPATCH);
	/* st_vmstate: str Wn, GL->vmstate */
	layout->vmstate = commonest(&code, ACCESS(0xb90002c0, 4, ANY_TARGET));
	if (!layout->vmstate || !read_numbering(&code, layout))
		return fail(error, LJ_OTHER_STATES);

	/* str L, GL->cur_L */
	layout->cur_l = commonest(&code, ACCESS(0xf90002d7, 8));
	/* BC_JLOOP: str BASE, GL->jit_base */
	layout->jit_base = commonest(&code, ACCESS(0xf90002d3, 8));
	/* ffgccheck: ldp CARG1, CARG2, GL->gc.total */
	build->heap_size = commonest(&code, PAIR(0xa94006c0));
	/* add CARG1, GL, #GG_G2J. The same form takes the address of tmpbuf, which lies lower. */
	build->jit = lj_highest(match_all(&code, SUM(0x910002c0)));
	/* str L, [GL, #GL_J(L)]. The same form stores cur_L, which lies lower. */
	build->compiled_thread = lj_highest(match_all(&code, ACCESS(0xf90002d7, 8)));
	/* BC_JLOOP: ldr CARG1, [GL, #GL_J(trace)], and then ldr RC, [CARG1, RC, lsl #3] */
	build->traces = commonest(&code, ACCESS(0xf94002c0, 8, .followed = 0xf87c781c));
	return read_cframe(&code, layout) || fail(error, LJ_OTHER_CFRAME);
}

uint16_t lj_getter_offset(const uint8_t *code, size_t size, uint16_t from, uint16_t to)
{
	/* ldr Xt, [Xn, #offset] */
	g_autoptr(GArray) offsets = match_all(&(struct code){ code, size },
					      ACCESS(0xf9400000, 8, ANY_BASE | ANY_TARGET));

	for_each_item(int32_t, offset, offsets)
		if (*offset >= from && *offset + sizeof(uint64_t) <= to)
			return *offset;
	return 0;
}

uint16_t lj_setter_offset(const uint8_t *code, size_t size, int16_t value)
{
	for (size_t at = 0; at < size; at += INSTRUCTION_SIZE) {
		const struct code rest = { code + at, size - at };
		uint32_t instruction = instruction_at(&rest, 0);
		g_autoptr(GArray) offsets = NULL;

		/* movn Wt, #~value, and later str Wt, [Xn, #offset] */
		if ((instruction & ~ANY_TARGET) != (0x12800000 | (uint32_t)~value << 5))
			continue;
		offsets = match_all(&rest,
				    ACCESS(0xb9000000 | (instruction & ANY_TARGET), 4, ANY_BASE));
		return offsets->len ? g_array_index(offsets, int32_t, 0) : 0;
	}
	return 0;
}
