/* SPDX-License-Identifier: GPL-2.0-only */
/* The fields of a GCtrace, which depend only on GC64. */
#ifndef RUNTIME_LUAJIT_TRACE_SHAPE_H
#define RUNTIME_LUAJIT_TRACE_SHAPE_H

#include <vmtop/luajit/object.h>

#define TRACE_SNAPSHOT_COUNT(layout) LJ_BY_MODE(layout, 10, 6)
#define TRACE_IR_END(layout) LJ_BY_MODE(layout, 12, 8)
#define TRACE_IR(layout) LJ_BY_MODE(layout, 32, 16)
#define TRACE_IR_START(layout) LJ_BY_MODE(layout, 40, 24)
#define TRACE_MAP_SIZE(layout) LJ_BY_MODE(layout, 44, 28)
#define TRACE_SNAPSHOTS(layout) LJ_BY_MODE(layout, 48, 32)
#define TRACE_MAP(layout) LJ_BY_MODE(layout, 56, 40)
#define TRACE_START_PROTO(layout) LJ_BY_MODE(layout, 64, 48)
#define TRACE_START_PC(layout) LJ_BY_MODE(layout, 72, 52)
#define TRACE_START_INSTRUCTION(layout) LJ_BY_MODE(layout, 80, 56)
#define TRACE_CODE_SIZE(layout) LJ_BY_MODE(layout, 84, 60)
#define TRACE_CODE(layout) LJ_BY_MODE(layout, 88, 64)
#define TRACE_LOOP_OFFSET(layout) LJ_BY_MODE(layout, 96, 72)
#define TRACE_CHILDREN(layout) LJ_BY_MODE(layout, 100, 76)
#define TRACE_FRAME_SIZE(layout) LJ_BY_MODE(layout, 102, 78)
#define TRACE_NUMBER(layout) LJ_BY_MODE(layout, 104, 80)
#define TRACE_LINK(layout) LJ_BY_MODE(layout, 106, 82)
#define TRACE_ROOT(layout) LJ_BY_MODE(layout, 108, 84)
#define TRACE_NEXT_SIDE(layout) LJ_BY_MODE(layout, 112, 88)
#define TRACE_LINK_TYPE(layout) LJ_BY_MODE(layout, 116, 92) /* not in the first betas */
#define TRACE_SIZE(layout) LJ_BY_MODE(layout, 112, 88)
#define TRACE_HEADER_MAX 120

/* In jit_State, after the pointer to the traces. */
#define TRACES_CAPACITY 12

/* IRIns in lj_ir.h. Every build has the same numbers for NOP and BASE. */
struct raw_instruction {
	__u16 left, right;
	__u8 type, opcode;
	__u8 reg, spill;
};

#define IR_FIRST 0x8000 /* constants lie below */

#endif
