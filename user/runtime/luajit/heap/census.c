// SPDX-License-Identifier: GPL-2.0-only
/*
 * The census of a heap, taken while the VM keeps running.
 *
 * LuaJIT links its objects into lists through GChead.nextgc, but one pass down such a list does not
 * work on a busy VM: it soon meets an object that has been freed since, and loses all the rest.
 * Live objects rarely change, so the census starts from them:
 *
 * - count_live() follows references from the roots, as the collector's mark phase does (lj_gc.c).
 *   It goes breadth first, which gives each object its shortest path, and sorts each level by
 *   address, which makes the reads large. Every object becomes a node of the tree in tree.h. An
 *   object that changes meanwhile costs only what hangs from it.
 * - add_holders() picks the nodes where memory gathers (holders.c) and names them (path.c).
 * - count_overhead() adds the memory that is in no object.
 * - count_garbage() finds the rest. The nextgc of every counted object was marked as listed. An
 *   address that is listed but was not seen starts a run of garbage, which is followed up to the
 *   next seen object. A freed object then loses one run, not the whole list.
 *
 * On an idle VM the sum should equal gc.total, the VM's own count. That count also bounds the work,
 * since a heap that changes under the reader can seem endless.
 */
#include "runtime/luajit/heap/heap.h"

#include "base/error.h"
#include "runtime/luajit/trace/shape.h"
#include "runtime/luajit/trace/trace.h"

/* A table of this many bytes takes long enough to read that it may be resized meanwhile. */
#define LARGE_TABLE 4096
#define TABLE_READS_MAX 3
#define VISITS_PER_REPORT 4096

/*
 * A hash chain of strings jumps all over the heap, so following it would make the reads small. The
 * first sweeps take just one string from each chain, in address order, and later ones finish them.
 */
#define SWEEPS_OF_STRINGS 8
#define SWEEPS_MAX 32

/* Work is measured in bytes. The census is cut short when it exceeds this many times gc.total. */
#define WORK_MARGIN 4
#define WORK_ALLOWED_ANYWAY (4 << 20)
#define WORK_PER_CHANGED_OBJECT 64

/* Buffers get a row of their own, at an index that no type of object has. */
#define KIND_BUFFER LJ_NUMBER

struct walk {
	struct lj_heap lua;
	struct heap *heap;
	struct heap_vm *vm;
	struct marks *marks;
	struct tree tree;
	struct heap_type types[KIND_BUFFER + 1];
	uint64_t largest_total; /* of all the readings of gc.total */
	uint64_t visits;

	uint32_t visited;     /* the nodes before this index have been counted */
	uint32_t parent;      /* the node whose edges are being followed */
	uint64_t label_scope; /* what its indexes belong to: a closure's bytecode, or else itself */
	GArray *threads;      /* nodes whose stacks are yet to be followed */
	unsigned int sweeps;
	bool is_full; /* the tree has no room for another node */
};

/*
 * Edges that a programmer would call by the same name get the same label, which is how holders.c
 * recognizes linked lists. Strings are interned, so a key's address stands for its text. An index
 * goes into the top bits, which an address does not use.
 */
static uint16_t label_of(const struct walk *walk, const struct lj_edge *edge)
{
	switch (edge->kind) {
	case LJ_EDGE_FIELD:
		if (lj_value_type(walk->lua.layout, edge->key) != LJ_STRING)
			return LABEL_ELEMENT;
		return tree_label(edge->key);
	case LJ_EDGE_UPVALUE:
	case LJ_EDGE_SLOT:
		return tree_label(walk->label_scope ^ edge->key << 48);
	case LJ_EDGE_METATABLE:
	case LJ_EDGE_ENVIRONMENT:
		return tree_label(edge->kind);
	case LJ_EDGE_CONTENTS:
	case LJ_EDGE_PROTO:
		return LABEL_NONE;
	default:
		return LABEL_ELEMENT;
	}
}

/* Adds an object to the tree unless it has been seen, and returns whether it did. */
static bool reach(struct walk *walk, uint64_t object, enum lj_type type, uint16_t label)
{
	struct tree_node node = { object / TREE_ALIGNMENT, type, label, walk->parent };
	enum mark_result result;

	/* The empty string is global_State.strempty, which is counted with the VM's state. */
	if (object - walk->lua.global < LJ_GLOBAL_SPAN)
		return false;
	result = marks_set(walk->marks, object, MARK_SEEN);
	if (result == MARK_REFUSED)
		walk->vm->changed++;
	if (result != MARK_NEW)
		return false;
	if (!tree_add(&walk->tree, node))
		walk->is_full = true;
	return !walk->is_full;
}

static void follow_edge(void *walk, const struct lj_edge *edge)
{
	reach(walk, edge->object, edge->type, label_of(walk, edge));
}

static bool read_total(struct walk *walk)
{
	bool exists = lj_heap_total(&walk->lua, &walk->vm->total_after);

	walk->largest_total = MAX(walk->largest_total, MIN(walk->vm->total_after, TREE_BYTES_MAX));
	return exists;
}

/* Whether the heap can hold this many bytes. Before saying no, it checks whether the heap grew. */
static bool fits_in_total(struct walk *walk, uint64_t bytes)
{
	return bytes <= walk->largest_total || (read_total(walk) && bytes <= walk->largest_total);
}

static bool may_continue(struct walk *walk)
{
	uint64_t work = MAX(walk->vm->counted, walk->lua.slots_read * 8) +
			walk->vm->changed * WORK_PER_CHANGED_OBJECT;

	if (++walk->visits % VISITS_PER_REPORT == 0 && walk->heap->progress)
		walk->heap->progress(walk->vm);
	if (work > WORK_ALLOWED_ANYWAY && !fits_in_total(walk, work / WORK_MARGIN))
		walk->vm->cut_short = true;
	return !walk->vm->cut_short && !walk->is_full;
}

/* The window's copy may be older than the object, so a failed read is tried once more, afresh. */
static bool read_object(struct walk *walk, uint64_t address, enum lj_type type,
			struct lj_object *object)
{
	for (int attempt = 0; attempt < 2; attempt++) {
		if (lj_object_read(&walk->lua, address, type, object) &&
		    fits_in_total(walk, object->bytes))
			return true;
		window_forget(walk->lua.window, address, LJ_HEADER_MAX);
	}
	walk->vm->changed++;
	return false;
}

static void mark_listed(struct walk *walk, uint64_t object)
{
	marks_set(walk->marks, object, MARK_LISTED);
}

static void count(struct walk *walk, const struct lj_object *object, bool is_garbage)
{
	struct heap_type *type = &walk->types[object->is_buffer ? KIND_BUFFER : object->type];

	type->count++;
	type->bytes += object->bytes;
	walk->vm->counted += object->bytes;
	if (is_garbage) {
		type->garbage_count++;
		type->garbage_bytes += object->bytes;
		walk->vm->garbage += object->bytes;
	}
	mark_listed(walk, object->next);
	/* Open upvalues are on a list of their coroutine, not on gc.root (lj_func.c). */
	if (object->type == LJ_THREAD)
		mark_listed(walk, lj_object_ref(&walk->lua, object,
						LJ_THREAD_OPEN_UPVALUES(walk->lua.layout)));
}

/* A table that was resized while it was read is read again, and @object is updated. */
static void follow_edges(struct walk *walk, uint32_t index, struct lj_object *object)
{
	const struct lj_edge_visitor visitor = { follow_edge, walk };
	struct lj_object now;

	walk->parent = index;
	walk->label_scope = object->address;
	if (object->type == LJ_FUNCTION)
		walk->label_scope =
			lj_object_ref(&walk->lua, object, LJ_FUNCTION_PC(walk->lua.layout));
	for (int reads = 1;; reads++) {
		bool whole = lj_object_edges(&walk->lua, object, &visitor);
		bool may_have_moved = !whole || object->bytes >= LARGE_TABLE;
		bool moved = may_have_moved && lj_object_has_moved(&walk->lua, object);

		if (reads == 1 && (moved || !whole))
			walk->vm->changed++;
		if (!moved || reads == TABLE_READS_MAX ||
		    !read_object(walk, object->address, object->type, &now))
			return;
		*object = now;
	}
}

static void visit_live(struct walk *walk, uint32_t index)
{
	const struct tree_node node = walk->tree.nodes[index];
	struct lj_object object;

	if (!read_object(walk, tree_address(&node), node.type, &object))
		return;
	if (object.type == LJ_THREAD)
		g_array_append_val(walk->threads, index);
	else if (object.type != LJ_STRING && object.type != LJ_CDATA)
		follow_edges(walk, index, &object);
	walk->tree.nodes[index].type = object.type;
	walk->tree.nodes[index].bytes = object.bytes;
	count(walk, &object, false);
}

static void visit_level(struct walk *walk)
{
	for (uint32_t end = walk->tree.count; walk->visited < end && may_continue(walk);)
		visit_live(walk, walk->visited++);
}

/*
 * Visits all that the tree's nodes lead to. Stacks change all the time and make poor names, so they
 * are followed only when nothing else is left: they hold just what no table or closure does.
 */
static void visit_reachable(struct walk *walk)
{
	while (may_continue(walk) && (walk->visited < walk->tree.count || walk->threads->len)) {
		if (walk->visited < walk->tree.count) {
			tree_sort(walk->tree.nodes + walk->visited,
				  walk->tree.count - walk->visited);
			visit_level(walk);
			continue;
		}
		for (guint i = 0; i < walk->threads->len && may_continue(walk); i++) {
			uint32_t index = g_array_index(walk->threads, uint32_t, i);
			struct lj_object thread;

			if (read_object(walk, tree_address(&walk->tree.nodes[index]), LJ_THREAD,
					&thread))
				follow_edges(walk, index, &thread);
		}
		g_array_set_size(walk->threads, 0);
	}
}

/*
 * gc_traverse_proto() and gc_traverse_trace() (lj_gc.c) keep a trace alive through chains of trace
 * numbers. This uses a simpler rule: a trace is live if its GCtrace.startpt is.
 */
static void reach_traces(struct walk *walk)
{
	const struct lj_layout *layout = walk->lua.layout;
	g_autoptr(GArray) traces = lj_traces_list(walk->lua.lua, walk->lua.vm->traces);

	walk->parent = TREE_ROOT;
	for (guint number = 1; number < traces->len; number++) {
		uint64_t trace = g_array_index(traces, uint64_t, number), proto;

		/* While a trace is recorded, its slot points to jit_State.cur, inside GG_State. */
		if (trace - walk->lua.global < layout->dispatch ||
		    !lj_heap_is(&walk->lua, trace, LJ_TRACE))
			continue;
		proto = lj_heap_ref(&walk->lua, trace + TRACE_START_PROTO(layout));
		if (marks_has(walk->marks, proto, MARK_SEEN))
			reach(walk, trace, LJ_TRACE, LABEL_NONE);
	}
}

/* Drops duplicates from @roots, so that entry i describes node i of the tree. */
static void count_live(struct walk *walk, GArray *roots)
{
	uint64_t running = lj_heap_ref(&walk->lua, walk->lua.global + walk->lua.layout->cur_l);

	walk->parent = TREE_ROOT;
	for (guint i = 0; i < roots->len;) {
		const struct lj_root *root = &g_array_index(roots, struct lj_root, i);

		if (reach(walk, root->object, root->type, LABEL_NONE))
			i++;
		else
			g_array_remove_index(roots, i);
	}
	/* This level is not sorted by address: the first roots are to claim what several share. */
	visit_level(walk);
	visit_reachable(walk);

	/* A host may resume a coroutine that no Lua value refers to. It then has a C frame. */
	walk->parent = TREE_ROOT;
	if (lj_heap_is(&walk->lua, running, LJ_THREAD) &&
	    window_number(walk->lua.window, running + LJ_THREAD_CFRAME(walk->lua.layout), 8))
		reach(walk, running, LJ_THREAD, LABEL_NONE);
	visit_reachable(walk);
	reach_traces(walk);
	visit_reachable(walk);
}

static void count_overhead(struct walk *walk)
{
	struct heap_type parts[LJ_OVERHEADS];

	lj_heap_overheads(&walk->lua, parts);
	for (int i = 0; i < LJ_OVERHEADS; i++) {
		if (!parts[i].bytes || !fits_in_total(walk, parts[i].bytes))
			continue;
		heap_add_type(walk->heap, &parts[i]);
		walk->vm->counted += parts[i].bytes;
	}
}

/*
 * Counts the run of garbage that starts at @address. On a busy VM the lists grow while they are
 * read, so this stops the sweep once gc.total has changed and is all accounted for.
 */
static bool visit_garbage(void *client, uint64_t address)
{
	struct walk *walk = client;
	struct lj_object object;

	while (marks_set(walk->marks, address, MARK_SEEN) == MARK_NEW &&
	       read_object(walk, address, LJ_ANY_TYPE, &object)) {
		if (!fits_in_total(walk, walk->vm->counted + object.bytes) &&
		    walk->vm->total_after != walk->vm->total)
			return false;
		/* Fixed objects, such as the reserved words, are never garbage. */
		count(walk, &object, !object.is_fixed);
		if (!may_continue(walk) ||
		    (object.type == LJ_STRING && walk->sweeps < SWEEPS_OF_STRINGS))
			break;
		address = object.next;
	}
	return may_continue(walk);
}

/* Strings are on the string table's chains, and other objects on gc.root or gc.mmudata. */
static void count_garbage(struct walk *walk)
{
	struct lj_heap *lua = &walk->lua;
	uint64_t array, chains;

	window_forget(lua->window, lua->global, LJ_GLOBAL_SPAN);
	mark_listed(walk, lj_heap_ref(lua, lua->global + lua->objects));
	mark_listed(walk, lj_heap_ref(lua, lua->global + lua->finalizable));
	chains = lj_heap_string_chains(lua, &array);
	if (!fits_in_total(walk, chains * LJ_REF_SIZE(lua->layout)))
		chains = 0;
	/* Bit 0 of a chain's anchor says that it uses the secondary hash (lj_str.c). */
	for (uint64_t i = 0; i < chains; i++)
		mark_listed(walk, lj_heap_ref(lua, array + i * LJ_REF_SIZE(lua->layout)) & ~1ULL);
	while (walk->sweeps < SWEEPS_MAX && marks_sweep(walk->marks, visit_garbage, walk))
		walk->sweeps++;
}

static void add_holders(struct walk *walk, const GArray *roots)
{
	g_autoptr(GArray) holders = tree_holders(&walk->tree, HEAP_HOLDERS_MAX);
	g_autofree char **paths = lj_heap_paths(&walk->lua, &walk->tree, roots, holders);

	for (guint i = 0; i < holders->len; i++) {
		const struct tree_holder *holder = &g_array_index(holders, struct tree_holder, i);

		heap_add_holder(walk->heap,
				&(struct heap_holder){
					paths[i], lj_type_name(walk->tree.nodes[holder->node].type),
					holder->bytes, holder->objects, 1 });
	}
}

static void add_types(struct walk *walk)
{
	for (int kind = 0; kind <= KIND_BUFFER; kind++) {
		walk->types[kind].name = kind == KIND_BUFFER ? "buffer" : lj_type_name(kind);
		if (walk->types[kind].count)
			heap_add_type(walk->heap, &walk->types[kind]);
	}
}

static bool fail_closed(const struct walk *walk, GError **error)
{
	return fail(error, "the VM in process %d was closed while its heap was being read",
		    walk->vm->pid);
}

static bool fail_too_large(const struct walk *walk, GError **error)
{
	return fail(
		error,
		"the heap of process %d is too large: a census takes up to 64 GiB and 268 million live objects, and needs 16 bytes of free memory for each",
		walk->vm->pid);
}

static bool take_census(struct walk *walk, GError **error)
{
	g_autoptr(GArray) roots = lj_heap_roots(&walk->lua);

	if (!read_total(walk))
		return fail_closed(walk, error);
	walk->vm->total = walk->vm->total_after;
	if (walk->vm->total > TREE_BYTES_MAX)
		return fail_too_large(walk, error);
	count_live(walk, roots);
	if (walk->is_full)
		return fail_too_large(walk, error);
	add_holders(walk, roots);
	g_clear_pointer(&walk->tree.nodes, g_free);
	count_overhead(walk);
	count_garbage(walk);
	add_types(walk);
	return read_total(walk) || fail_closed(walk, error);
}

bool luajit_take_heap(struct process *process, unsigned int index, struct heap *heap,
		      struct heap_vm *vm, GError **error)
{
	const struct lj_view *lua = LJ_VIEW(MEMORY_NOW(process));
	struct walk walk = { .heap = heap,
			     .vm = vm,
			     .marks = marks_new(process),
			     .threads = g_array_new(FALSE, FALSE, sizeof(uint32_t)) };
	bool taken;

	vm->address = lj_vm_at(lua, index)->config.global;
	taken = lj_heap_open(&walk.lua, lua, lj_vm_at(lua, index), error) &&
		take_census(&walk, error);
	lj_heap_close(&walk.lua);
	marks_free(walk.marks);
	g_free(walk.tree.nodes);
	g_array_unref(walk.threads);
	return taken;
}
