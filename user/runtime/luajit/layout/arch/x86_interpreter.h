/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads offsets out of LuaJIT's x86-64 machine code. */
#ifndef RUNTIME_LUAJIT_LAYOUT_ARCH_X86_INTERPRETER_H
#define RUNTIME_LUAJIT_LAYOUT_ARCH_X86_INTERPRETER_H

#include "runtime/luajit/layout/build.h"

/* Whether this code holds any part of the interpreter. */
bool x86_has_interpreter(const uint8_t *code, size_t size);

/* The offset just past the next place, from @from on, where C code enters the interpreter; or 0. */
size_t x86_next_entrance(const uint8_t *code, size_t size, size_t from);

/* Where the interpreter ends, given that it runs at least to @last. */
size_t x86_interpreter_size(const uint8_t *code, size_t size, size_t last);

/* Needs the layout's gc64 and dispatch. The error names what could not be found. */
bool x86_read_offsets(const uint8_t *code, size_t size, struct lj_build *build, GError **error);

/* The offset of the pointer field, within [@from, @to), that a C function returns; or 0. */
uint16_t x86_getter_offset(const uint8_t *code, size_t size, uint16_t from, uint16_t to);

#endif
