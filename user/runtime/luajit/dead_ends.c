// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/luajit/dead_ends.h"

#include "runtime/luajit/compiler.h"
#include "runtime/luajit/trace/ir.h"

#define READ_AT_A_TIME 512

struct lua_dead_ends {
	GArray *read;	       /* by number, the address of the trace that was read */
	GHashTable *by_number; /* of struct lua_dead_end */
	unsigned int flushes;
};

struct lua_dead_ends *lua_dead_ends_new(void)
{
	struct lua_dead_ends *ends = g_new0(struct lua_dead_ends, 1);

	ends->read = g_array_new(FALSE, TRUE, sizeof(uint64_t));
	ends->by_number = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return ends;
}

void lua_dead_ends_free(struct lua_dead_ends *ends)
{
	g_array_unref(ends->read);
	g_hash_table_unref(ends->by_number);
	g_free(ends);
}

static bool find_end(struct luajit *lua, const struct lua_vm *vm, const struct lua_trace *trace,
		     struct lua_dead_end *end)
{
	const struct ir_position *last;
	g_autoptr(ir_t) ir = NULL;
	struct lua_trace root;

	*end = (struct lua_dead_end){ trace->start_pc, trace->link_type };
	if (trace->link_type == LUA_TRACE_TO_INTERPRETER) {
		end->siblings = lua_trace_read(vm->traces, trace->root, &root) ? root.children : 0;
		return true;
	}
	if (trace->link_type != LUA_TRACE_STITCHED && trace->link_type != LUA_TRACE_RETURNS)
		return false;
	ir = ir_read(lua, vm, trace);
	if (!ir)
		return false;
	/* A trace that ends anywhere but in a builtin has come to a plain return. */
	last = &ir->snapshots[ir->snapshot_count - 1].position;
	if (last->pc != IR_BUILTIN_PC || !last->frames || !last->frames->pc)
		return false;
	end->pc = last->frames->pc;
	return true;
}

void lua_dead_ends_update(struct lua_dead_ends *ends, struct luajit *lua, const struct lua_vm *vm)
{
	g_autoptr(GArray) addresses = lua_traces_list(vm->traces);
	unsigned int left = READ_AT_A_TIME;

	if (ends->flushes != vm->compiler->flushes) {
		ends->flushes = vm->compiler->flushes;
		g_array_set_size(ends->read, 0);
		g_hash_table_remove_all(ends->by_number);
	}
	g_array_set_size(ends->read, addresses->len);
	for (guint number = 1; number < addresses->len && left; number++) {
		uint64_t *read = &g_array_index(ends->read, uint64_t, number);
		struct lua_dead_end end;
		struct lua_trace trace;

		if (*read == g_array_index(addresses, uint64_t, number))
			continue;
		*read = g_array_index(addresses, uint64_t, number);
		left--;
		if (lua_trace_read(vm->traces, number, &trace) && find_end(lua, vm, &trace, &end))
			g_hash_table_insert(ends->by_number, GUINT_TO_POINTER(number),
					    g_memdup2(&end, sizeof(end)));
		else
			g_hash_table_remove(ends->by_number, GUINT_TO_POINTER(number));
	}
}

static int compare_ends(const void *left, const void *right)
{
	const struct lua_dead_end *a = left, *b = right;

	return a->pc != b->pc ? (a->pc < b->pc ? -1 : 1) : (int)b->link_type - (int)a->link_type;
}

GArray *lua_dead_ends_in(const struct lua_dead_ends *ends, const struct lua_proto *proto)
{
	GArray *found = g_array_new(FALSE, FALSE, sizeof(struct lua_dead_end));
	struct lua_dead_end *end;
	GHashTableIter each;

	g_hash_table_iter_init(&each, ends->by_number);
	while (g_hash_table_iter_next(&each, NULL, (void **)&end))
		if (lua_proto_position(proto, end->pc))
			g_array_append_vals(found, end, 1);
	g_array_sort(found, compare_ends);
	return found;
}
