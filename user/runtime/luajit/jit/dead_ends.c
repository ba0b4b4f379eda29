// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds the traces that hand hot code back to the interpreter. The penalty cache does not show
 * them, as they did not abort. Little time is spent in them, so samples do not lead to them either.
 * Each new trace is therefore read, and GCtrace.linktype tells the three kinds apart:
 *
 * - LJ_TRLINK_INTERP: an empty side trace. lj_record_setup() (lj_record.c) makes one when an exit
 *   has failed to compile tryside times, or its root already has maxside side traces.
 * - LJ_TRLINK_STITCH: the trace stops at a builtin that cannot be compiled, and another trace goes
 *   on after it. See recff_nyi() (lj_ffrecord.c). That other trace gets one attempt: if it aborts,
 *   trace_abort() (lj_trace.c) links the first to itself, and the interpreter takes over for good.
 * - LJ_TRLINK_RETURN: the same where stitching is impossible, but also any plain return.
 */
#include "runtime/luajit/jit/jit.h"
#include "runtime/luajit/trace/ir.h"

#define READ_AT_A_TIME 512

static bool find_end(const struct lj_view *lua, const struct lj_vm *vm,
		     const struct lj_trace *trace, struct lj_dead_end *end)
{
	const struct ir_position *last;
	g_autoptr(ir_t) ir = NULL;
	struct lj_trace root;

	*end = (struct lj_dead_end){ trace->start_pc, trace->link_type };
	if (trace->link_type == LJ_TRACE_TO_INTERPRETER) {
		end->siblings =
			lj_trace_read(lua, vm->traces, trace->root, &root) ? root.children : 0;
		return true;
	}
	if (trace->link_type != LJ_TRACE_STITCHED && trace->link_type != LJ_TRACE_RETURNS)
		return false;
	ir = ir_read(lua, vm, trace);
	if (!ir)
		return false;
	/*
	 * If the last snapshot is in a builtin, the dead end is its call. Otherwise it is a return.
	 */
	last = &ir->snapshots[ir->snapshot_count - 1].position;
	if (last->pc != IR_BUILTIN_PC || !last->frames || !last->frames->pc)
		return false;
	end->pc = last->frames->pc;
	end->is_open = trace->link_type == LJ_TRACE_STITCHED;
	return true;
}

/* The trace that follows a stitch is tried after the stitch is made, and perhaps much later. */
static void check_stitch(const struct lj_view *lua, const struct lj_vm *vm, uint32_t number)
{
	struct lj_dead_end *end =
		g_hash_table_lookup(vm->compiler->dead_ends, GUINT_TO_POINTER(number));
	struct lj_trace trace;

	if (!end || !end->is_open || !lj_trace_read(lua, vm->traces, number, &trace))
		return;
	end->is_open = !trace.link;
	end->is_abandoned = trace.link == number;
}

static void read_trace(const struct lj_view *lua, const struct lj_vm *vm, uint32_t number)
{
	GHashTable *ends = vm->compiler->dead_ends;
	struct lj_dead_end end;
	struct lj_trace trace;

	if (lj_trace_read(lua, vm->traces, number, &trace) && find_end(lua, vm, &trace, &end))
		g_hash_table_insert(ends, GUINT_TO_POINTER(number), g_memdup2(&end, sizeof(end)));
	else
		g_hash_table_remove(ends, GUINT_TO_POINTER(number));
}

void lj_dead_ends_update(const struct lj_view *lua, const struct lj_vm *vm)
{
	g_autoptr(GArray) addresses = lj_traces_list(lua, vm->traces);
	struct lj_compiler *compiler = vm->compiler;
	unsigned int left = READ_AT_A_TIME;

	g_array_set_size(compiler->traces_read, addresses->len);
	for (guint number = 1; number < addresses->len && left; number++) {
		uint64_t *read = &g_array_index(compiler->traces_read, uint64_t, number);

		if (*read != g_array_index(addresses, uint64_t, number)) {
			*read = g_array_index(addresses, uint64_t, number);
			left--;
			read_trace(lua, vm, number);
		}
		check_stitch(lua, vm, number);
	}
}

/*
 * By PC. Only the first at a PC is reported, which is the one with the highest link type, and a
 * stitch that works before one that was abandoned.
 */
static int compare_ends(const void *left, const void *right)
{
	const struct lj_dead_end *a = left, *b = right;

	if (a->pc != b->pc)
		return a->pc < b->pc ? -1 : 1;
	return COMPARE(b->link_type, a->link_type) ?: COMPARE(a->is_abandoned, b->is_abandoned);
}

GArray *lj_dead_ends_in(const struct lj_compiler *compiler, const struct lj_proto *proto)
{
	GArray *found = g_array_new(FALSE, FALSE, sizeof(struct lj_dead_end));
	struct lj_dead_end *end;
	GHashTableIter each;

	g_hash_table_iter_init(&each, compiler->dead_ends);
	while (g_hash_table_iter_next(&each, NULL, (void **)&end))
		if (lj_proto_position(proto, end->pc))
			g_array_append_vals(found, end, 1);
	g_array_sort(found, compare_ends);
	return found;
}
