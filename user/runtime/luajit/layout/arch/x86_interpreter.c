// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/luajit/layout/arch/x86_interpreter.h"

#include "base/error.h"

#include <string.h>

/* Items of a pattern other than plain bytes. */
enum {
	ANY = 0x100,
	VALUE8, /* the wanted number */
	VALUE32,
	REX_B, /* a prefix for r8 to r15 as base, and under GC64 for a 64-bit operand too */
	REX_W, /* a prefix that only GC64 has */
	END,
};

#define ANY32 ANY, ANY, ANY, ANY
#define PATTERN(...) ((const uint16_t[]){ __VA_ARGS__, END })

struct code {
	const uint8_t *bytes;
	size_t size;
	bool gc64;
};

static bool match_at(const struct code *code, size_t at, const uint16_t *pattern, int32_t *value)
{
	for (; *pattern != END; pattern++) {
		if (*pattern == REX_W && !code->gc64)
			continue;
		if (at + sizeof(*value) > code->size)
			return false;
		if (*pattern == VALUE32) {
			memcpy(value, code->bytes + at, sizeof(*value));
			at += sizeof(*value);
			continue;
		}
		if (*pattern == VALUE8)
			*value = code->bytes[at];
		else if (*pattern == REX_B && code->bytes[at] != (code->gc64 ? 0x49 : 0x41))
			return false;
		else if ((*pattern == REX_W && code->bytes[at] != 0x48) ||
			 (*pattern < ANY && code->bytes[at] != *pattern))
			return false;
		at++;
	}
	return true;
}

/* The numbers, as int32_t, of every place where the pattern fits. */
static GArray *match_all(const struct code *code, const uint16_t *pattern)
{
	GArray *values = g_array_new(FALSE, FALSE, sizeof(int32_t));
	int32_t value = 0;

	for (size_t at = 0; at < code->size; at++)
		if (match_at(code, at, pattern, &value))
			g_array_append_val(values, value);
	return values;
}

/* No wanted number is 0, so that stands for none. */
static int32_t commonest(const struct code *code, const uint16_t *pattern)
{
	g_autoptr(GArray) values = match_all(code, pattern);
	const int32_t *value = (int32_t *)values->data;
	unsigned int most = 0;
	int32_t best = 0;

	for (guint i = 0; i < values->len; i++) {
		unsigned int count = 0;

		for (guint j = i; j < values->len; j++)
			count += value[j] == value[i];
		if (count > most) {
			most = count;
			best = value[i];
		}
	}
	return best;
}

static int32_t highest(const struct code *code, const uint16_t *pattern)
{
	g_autoptr(GArray) values = match_all(code, pattern);
	int32_t best = 0;

	for (guint i = 0; i < values->len; i++)
		if (!best || g_array_index(values, int32_t, i) > best)
			best = g_array_index(values, int32_t, i);
	return best;
}

static const uint8_t *find_dispatch(const uint8_t *code, size_t size)
{
	/* The end of every instruction: add PC, 4; shr eax, 16; jmp [r14 + rbp * 8] */
	static const uint8_t dispatch[] = { 0x83, 0xc3, 0x04, 0xc1, 0xe8,
					    0x10, 0x41, 0xff, 0x24, 0xee };

	return memmem(code, size, dispatch, sizeof(dispatch));
}

bool x86_has_interpreter(const uint8_t *code, size_t size)
{
	return find_dispatch(code, size);
}

size_t x86_next_entrance(const uint8_t *code, size_t size, size_t from)
{
	const uint8_t *first = find_dispatch(code, size), *end = code + size;

	/* Only between the ends of two instructions: elsewhere the same bytes may mean anything. */
	for (const uint8_t *at = first ? MAX(first, code + from) : end;
	     at + 7 < end && at < first + LJ_INTERPRETER_MAX; at++)
		/* add r14, DISPATCH */
		if ((at[0] == 0x49 || at[0] == 0x41) && at[1] == 0x81 && at[2] == 0xc6 && !at[5] &&
		    !at[6] && find_dispatch(at, MIN(end - at, LJ_INTERPRETER_MAX)))
			return at + 7 - code;
	return 0;
}

size_t x86_interpreter_size(const uint8_t *code, size_t size, size_t last)
{
	/* The last routine calls C for the FFI: push rbp; mov rbp, rsp; push rbx */
	static const uint8_t ffi_call[] = { 0x55, 0x48, 0x89, 0xe5, 0x53 };
	const size_t tail_without_ffi = 2048;
	const uint8_t *end = memmem(code + last, size - last, ffi_call, sizeof(ffi_call));

	return end ? (size_t)(end - code) : MIN(size, last + tail_without_ffi);
}

/* Which states the interpreter itself stores tells how they are numbered. */
static bool read_numbering(const struct code *code, int32_t vmstate, struct lj_layout *layout)
{
	static const uint8_t classic[] = { VMTOP_INTERPRETED, VMTOP_C, VMTOP_GC };
	/* Tarantool's fork has a state each for Lua functions and fast functions too. */
	static const uint8_t finer[] = { VMTOP_INTERPRETED, VMTOP_INTERPRETED, VMTOP_INTERPRETED,
					 VMTOP_C, VMTOP_GC };
	uint32_t bits = vmstate;
	/* mov dword [r14 + vmstate], ~STATE */
	g_autoptr(GArray) stored =
		match_all(code, PATTERN(0x41, 0xc7, 0x86, bits & 0xff, bits >> 8 & 0xff,
					bits >> 16 & 0xff, bits >> 24, VALUE32));
	unsigned int seen = 0, before_exit;

	for (guint i = 0; i < stored->len; i++)
		seen |= 1U << (~g_array_index(stored, int32_t, i) & (LJ_VMSTATES - 1));
	/* Without a compiler nothing stores the trace exit. */
	if (seen == 0x0b || seen == 0x03)
		before_exit = sizeof(classic);
	else if (seen == 0x2f || seen == 0x0f)
		before_exit = sizeof(finer);
	else
		return false;

	memset(layout->states, VMTOP_COMPILER, sizeof(layout->states));
	memcpy(layout->states, before_exit == sizeof(classic) ? classic : finer, before_exit);
	for (int detail = VMTOP_EXIT; detail <= VMTOP_ASM; detail++)
		layout->details[before_exit + detail - VMTOP_EXIT] = detail;
	return true;
}

static void read_cframe(const struct code *code, struct lj_layout *layout)
{
	/* push r15; push r14; [push r13; push r12;] sub rsp, SIZE */
	int32_t usual = commonest(code, PATTERN(0x41, 0x57, 0x41, 0x56, 0x48, 0x83, 0xec, VALUE8));
	int32_t wide = commonest(code, PATTERN(0x41, 0x55, 0x41, 0x54, 0x48, 0x83, 0xec, VALUE8));

	/* With rbp, rbx and the return address. */
	layout->cframe_size = usual ? usual + 5 * 8 : wide ? wide + 7 * 8 : 0;
	/* mov rbp, [rsp + L]; mov [rsp + PC], rbx; mov [rsp + PREVIOUS], r15 */
	layout->cframe_l = commonest(code, PATTERN(REX_W, 0x8b, 0x6c, 0x24, VALUE8));
	layout->cframe_pc = commonest(code, PATTERN(REX_W, 0x89, 0x5c, 0x24, VALUE8));
	layout->cframe_previous = commonest(code, PATTERN(0x4c, 0x89, 0x7c, 0x24, VALUE8));
}

/* The interpreter reaches fields from the dispatch table, which lies after them. */
static uint16_t from_global(const struct lj_layout *layout, int32_t from_dispatch)
{
	return from_dispatch < 0 && from_dispatch > -layout->dispatch ?
		       layout->dispatch + from_dispatch :
		       0;
}

bool x86_read_offsets(const uint8_t *bytes, size_t size, struct lj_build *build, GError **error)
{
	struct lj_layout *layout = &build->layout;
	const struct code code = { bytes, size, layout->gc64 };
	/* mov dword [r14 + vmstate], ~STATE */
	int32_t vmstate =
		commonest(&code, PATTERN(0x41, 0xc7, 0x86, VALUE32, ANY, 0xff, 0xff, 0xff));

	/* add r14, DISPATCH */
	if (commonest(&code, PATTERN(REX_B, 0x81, 0xc6, VALUE32)) != layout->dispatch)
		return fail(error, "its interpreter and its dispatch table disagree");
	layout->vmstate = from_global(layout, vmstate);
	if (!layout->vmstate || !read_numbering(&code, vmstate, layout))
		return fail(error, "its states are numbered in an unknown way");

	/* mov [r14 + cur_L], rbp */
	layout->cur_l = from_global(layout, commonest(&code, PATTERN(REX_B, 0x89, 0xae, VALUE32)));
	/* mov rbp, [r14 + gc.total]; cmp rbp, [r14 + gc.threshold] */
	build->heap_size = from_global(
		layout, commonest(&code, PATTERN(REX_B, 0x8b, 0xae, VALUE32, REX_B, 0x3b, 0xae)));
	/* lea rdi, [r14 + J] */
	build->jit = from_global(layout, highest(&code, PATTERN(REX_B, 0x8d, 0xbe, VALUE32)));
	/* mov rcx, [r14 + J.trace]; mov rax, [rcx + rax * size] */
	build->traces = from_global(
		layout, commonest(&code, PATTERN(ANY, 0x8b, 0x8e, VALUE32, REX_W, 0x8b, 0x04)));
	/* mov [r14 + jit_base], 0. With no compiler the field is there, next to cur_L, and stays 0. */
	layout->jit_base = from_global(
		layout, commonest(&code, PATTERN(REX_B, 0xc7, 0x86, VALUE32, 0, 0, 0, 0)));
	if (!build->traces) {
		build->jit = 0;
		layout->jit_base = layout->cur_l + LJ_REF_SIZE(layout);
	}
	if (!layout->cur_l || !layout->jit_base || !build->heap_size)
		return fail(error, "its interpreter does not use the VM's fields in the known way");

	read_cframe(&code, layout);
	if (!layout->cframe_size || !layout->cframe_l || !layout->cframe_pc ||
	    !layout->cframe_previous)
		return fail(error, "its C frames have an unknown shape");
	return true;
}
