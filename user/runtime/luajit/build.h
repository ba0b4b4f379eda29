/* SPDX-License-Identifier: GPL-2.0-only */
/* A build of LuaJIT: where its code is in a process, and the layout calibrated from it. */
#ifndef LUAJIT_BUILD_H
#define LUAJIT_BUILD_H

#include "runtime/luajit/trace/ir_opcodes.h"
#include "target/process.h"

#include <vmtop/lua_object.h>

struct lua_build {
	struct vmtop_layout layout;
	/* From global_State. Without a JIT compiler, jit is 0. */
	uint16_t heap_size, jit, traces;
	uint16_t opcodes; /* how many there are; the eight function headers come last */
	uint16_t size;	  /* of global_State and all that follows it */
	bool confirmed;	  /* by DWARF */
	struct ir_numbering ir;
};

/* A VM as the scan finds it. */
struct lua_found {
	uint64_t main_thread, global;
	bool gc64;
};

/* What is known of a mapped file, shared by all processes that map it. */
struct lua_binary {
	bool has_interpreter;
	bool calibrated;
	unsigned int failed_calibrations;
	struct lua_build build;
};

/* The mapping that holds LuaJIT's interpreter, and its file's entry; NULL if there is none. */
struct lua_binary *lua_find_binary(struct process *process, bool thorough, struct mapping *code);

enum lua_scan_depth {
	LUA_SCAN_QUICK, /* only where LuaJIT's own allocator puts a VM */
	LUA_SCAN_FULL,
	LUA_SCAN_AS_NEEDED, /* in full if that is cheap, or if the quick scan finds nothing */
};

/* An array of struct lua_found, from the process's present maps. */
GArray *lua_scan(struct process *process, enum lua_scan_depth depth);

/* Whether the quick scan would find this main thread. */
bool lua_usual_place(uint64_t main_thread);

bool lua_calibrate(struct memory *memory, const struct lua_found *vm, struct lua_build *build,
		   GError **error);

/* Compares the build with the binary's DWARF, if it has any. False if they disagree. */
bool lua_confirm(pid_t pid, const struct mapping *code, struct lua_build *build, GError **error);

#endif
