/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads offsets out of LuaJIT's machine code. arch/ does that for each processor. */
#ifndef RUNTIME_LUAJIT_LAYOUT_INTERPRETER_H
#define RUNTIME_LUAJIT_LAYOUT_INTERPRETER_H

#include "runtime/luajit/layout/build.h"

/* LJ_VMST_EXIT in each of the two numberings of lj_obj.h. */
enum lj_numbering {
	LJ_CLASSIC_STATES = 3,	 /* INTERP, C, GC, EXIT, RECORD, OPT, ASM */
	LJ_TARANTOOL_STATES = 5, /* INTERP, LFUNC, FFUNC, CFUNC, GC, EXIT, RECORD, OPT, ASM */
};

/* Why a build is refused. Each completes "cannot read the LuaJIT in process N:". */
#define LJ_OTHER_DISPATCH "its interpreter and its dispatch table disagree"
#define LJ_OTHER_STATES "its states are numbered in an unknown way"
#define LJ_OTHER_CFRAME "its C frames have an unknown shape"

/* How far an interpreter without the FFI is taken to reach past its last handler's start. */
#define LJ_TAIL_WITHOUT_FFI 2048

/* Whether this code holds any part of the interpreter. */
bool lj_has_interpreter(const uint8_t *code, size_t size);

/* The offset just past the next place, from @from on, where C code enters the interpreter; or 0. */
size_t lj_next_entrance(const uint8_t *code, size_t size, size_t from);

/* Where the interpreter ends, given that it runs at least to @last. */
size_t lj_interpreter_size(const uint8_t *code, size_t size, size_t last);

/*
 * Needs the layout's gc64, dispatch and interpreter_size. The error names what could not be found,
 * but the offsets of cur_L, jit_base, gc.total and the compiler are left 0 for the caller to judge.
 */
bool lj_read_offsets(const uint8_t *code, size_t size, struct lj_build *build, GError **error);

/* The offset of the first field of 8 bytes within [@from, @to) that a C function loads; or 0. */
uint16_t lj_getter_offset(const uint8_t *code, size_t size, uint16_t from, uint16_t to);

/* The offset of the first int field that a C function sets to this small negative value; or 0. */
uint16_t lj_setter_offset(const uint8_t *code, size_t size, int16_t value);

/* interpreter.c: these two free an array of int32_t, and give 0 if it is empty. */
int32_t lj_commonest(GArray *values);
int32_t lj_highest(GArray *values);

/* interpreter.c: fills in the layout's states and details. */
void lj_number_states(struct lj_layout *layout, enum lj_numbering numbering);

#endif
