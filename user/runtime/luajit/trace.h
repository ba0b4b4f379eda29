/* SPDX-License-Identifier: GPL-2.0-only */
/* A VM's compiled traces: their headers, and which one an address is in. */
#ifndef LUAJIT_TRACE_H
#define LUAJIT_TRACE_H

#include "runtime/luajit/luajit.h"

#define LUA_TRACES_MAX 65536

/* How a trace ends. */
enum lua_trace_link {
	LUA_TRACE_LINK_UNKNOWN,
	LUA_TRACE_TO_ROOT,
	LUA_TRACE_LOOPS,
	LUA_TRACE_TO_INTERPRETER = 6, /* the three between are recursions */
	LUA_TRACE_RETURNS,
	LUA_TRACE_STITCHED,
};

/* The fields of a GCtrace. Only the last three change while it lives. */
struct lua_trace {
	uint64_t address;
	uint64_t code, ir, snapshots, snapshot_map;
	uint64_t start_proto, start_pc;
	uint32_t start_instruction; /* as it was before the trace's own took its place */
	uint32_t code_size, loop_offset, ir_start, ir_end, snapshot_count, map_size;
	uint16_t number, root, frame_size;
	uint16_t snapshot_size; /* of each, in bytes; 0 until the trace is finished */
	enum lua_trace_link link_type;
	uint16_t link, children, next_side;
};

struct lua_traces *lua_traces_new(struct luajit *lua, uint64_t global);
void lua_traces_free(struct lua_traces *traces);

/* Of finished traces. */
unsigned int lua_traces_count(struct lua_traces *traces);
unsigned int lua_traces_capacity(struct lua_traces *traces);

/* By number, each trace's address or 0, as uint64_t. The caller frees it. */
GArray *lua_traces_list(struct lua_traces *traces);

/* From a copy of its header, which is not checked. */
void lua_trace_parse(const struct vmtop_layout *layout, const uint8_t *header,
		     struct lua_trace *trace);

bool lua_trace_read(struct lua_traces *traces, uint32_t number, struct lua_trace *trace);

/* The trace whose code holds an address. Trace @likely, if not 0, is tried first. */
bool lua_trace_around(struct lua_traces *traces, uint64_t address, uint32_t likely,
		      struct lua_trace *trace);

/* The trace that a side trace leaves, and by which exit. */
bool lua_trace_origin(struct lua_traces *traces, const struct lua_trace *trace, uint16_t *parent,
		      uint16_t *exit);

/* For the one that the compiler is making, or made last. */
bool lua_trace_reached_assembler(struct lua_traces *traces, const struct lua_trace *trace);

#endif
