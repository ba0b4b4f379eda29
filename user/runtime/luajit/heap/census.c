// SPDX-License-Identifier: GPL-2.0-only
/*
 * Walks from the roots, breadth first and each level by address, which gives shortest paths and
 * large reads. What is live rarely changes, so that holds up on a busy VM, where a single pass
 * down the collector's list would soon meet a freed object. The garbage is then found in the
 * gaps that the live objects leave in the lists.
 */
#include "runtime/luajit/heap/census.h"

#include "base/error.h"
#include "runtime/luajit/heap/marks.h"
#include "runtime/luajit/heap/path.h"
#include "runtime/luajit/trace/shape.h"

#define LARGE_TABLE 4096 /* it takes long enough to read that it may be resized meanwhile */
#define READS_OF_A_TABLE 3
#define VISITS_PER_REPORT 4096

/* Each sweep takes one more string of every chain, until this many have been made. */
#define SWEEPS_OF_STRINGS 8
#define SWEEPS_MAX 32

/* The walk ends when it has done this many times the work that the VM's total can explain. */
#define WORK_MARGIN 4
#define WORK_ALLOWED_ANYWAY (4 << 20)

#define KIND_BUFFER LJ_NUMBER

struct walk {
	struct lj_heap lua;
	struct heap *heap;
	struct heap_vm *vm;
	struct marks *marks;
	struct tree tree;
	struct heap_type types[KIND_BUFFER + 1];
	uint64_t largest_total, visits;

	uint32_t visited;   /* how many of the nodes */
	uint32_t parent;    /* whose edges are being followed */
	uint64_t namespace; /* of its upvalues or slots */
	GArray *threads;    /* nodes whose stacks are yet to be followed */
	unsigned int sweeps;
	bool is_full;
};

static uint16_t label_of(const struct walk *walk, const struct lj_edge *edge)
{
	switch (edge->kind) {
	case LJ_EDGE_FIELD:
		if (lj_value_type(walk->lua.layout, edge->key) != LJ_STRING)
			return LABEL_ELEMENT;
		return tree_label(edge->key);
	case LJ_EDGE_UPVALUE:
	case LJ_EDGE_SLOT:
		return tree_label(walk->namespace ^ edge->key << 48);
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

/* Returns whether it was added. The empty string is a part of the global state. */
static bool reach(struct walk *walk, uint64_t object, enum lj_type type, uint16_t label)
{
	enum mark_result result;

	if (object - walk->lua.global < LJ_GLOBAL_SPAN)
		return false;
	result = marks_set(walk->marks, object, MARK_SEEN);
	walk->vm->changed += result == MARK_REFUSED;
	if (result != MARK_NEW)
		return false;
	walk->is_full |=
		!tree_add(&walk->tree, (struct tree_node){ object / 8, type, label, walk->parent });
	return !walk->is_full;
}

static void follow_edge(void *walk, const struct lj_edge *edge)
{
	reach(walk, edge->object, edge->type, label_of(walk, edge));
}

static bool look_at_total(struct walk *walk)
{
	bool exists = lj_heap_total(&walk->lua, &walk->vm->total_after);

	walk->largest_total = MAX(walk->largest_total, MIN(walk->vm->total_after, TREE_BYTES_MAX));
	return exists;
}

/* Whether the VM can have this many bytes. It may have grown. */
static bool is_within(struct walk *walk, uint64_t bytes)
{
	return bytes <= walk->largest_total ||
	       (look_at_total(walk) && bytes <= walk->largest_total);
}

static bool may_go_on(struct walk *walk)
{
	uint64_t work = MAX(walk->vm->counted, walk->lua.slots_read * 8) + walk->vm->changed * 64;

	if (++walk->visits % VISITS_PER_REPORT == 0 && walk->heap->progress)
		walk->heap->progress(walk->vm);
	if (work > WORK_ALLOWED_ANYWAY && !is_within(walk, work / WORK_MARGIN))
		walk->vm->cut_short = true;
	return !walk->vm->cut_short && !walk->is_full;
}

/* An object that is newer than the window's copy of its place gets a second look. */
static bool read_object(struct walk *walk, uint64_t address, enum lj_type type,
			struct lj_object *object)
{
	for (int look = 0; look < 2; look++) {
		if (lj_object_read(&walk->lua, address, type, object) &&
		    is_within(walk, object->bytes))
			return true;
		window_forget(walk->lua.window, address, LJ_HEADER_MAX);
	}
	walk->vm->changed++;
	return false;
}

static void list(struct walk *walk, uint64_t object)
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
	list(walk, object->next);
	if (object->type == LJ_THREAD)
		list(walk,
		     lj_object_ref(&walk->lua, object, LJ_THREAD_OPEN_UPVALUES(walk->lua.layout)));
}

static void follow_edges(struct walk *walk, uint32_t index, struct lj_object *object)
{
	const struct lj_edge_visitor visitor = { follow_edge, walk };
	struct lj_object now;

	walk->parent = index;
	walk->namespace =
		object->type == LJ_FUNCTION ?
			lj_object_ref(&walk->lua, object, LJ_FUNCTION_PC(walk->lua.layout)) :
			object->address;
	for (int reads = 1;; reads++) {
		bool whole = lj_object_edges(&walk->lua, object, &visitor);
		bool moved = (!whole || object->bytes >= LARGE_TABLE) &&
			     lj_object_has_moved(&walk->lua, object);

		walk->vm->changed += reads == 1 && (moved || !whole);
		if (!moved || reads == READS_OF_A_TABLE ||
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
	for (uint32_t end = walk->tree.count; walk->visited < end && may_go_on(walk);)
		visit_live(walk, walk->visited++);
}

/* Stacks change all the time, and make poor names: they hold only what nothing else does. */
static void visit_rest(struct walk *walk)
{
	while (may_go_on(walk) && (walk->visited < walk->tree.count || walk->threads->len)) {
		if (walk->visited < walk->tree.count) {
			tree_sort(&walk->tree, walk->visited);
			visit_level(walk);
			continue;
		}
		for (guint i = 0; i < walk->threads->len && may_go_on(walk); i++) {
			uint32_t index = g_array_index(walk->threads, uint32_t, i);
			struct lj_object thread;

			if (read_object(walk, tree_address(&walk->tree.nodes[index]), LJ_THREAD,
					&thread))
				follow_edges(walk, index, &thread);
		}
		g_array_set_size(walk->threads, 0);
	}
}

/* A trace lives as long as the function that it starts in, and keeps its constants alive. */
static void reach_traces(struct walk *walk)
{
	const struct lj_layout *layout = walk->lua.layout;
	uint64_t array, room = lj_heap_traces(&walk->lua, &array);

	walk->parent = TREE_ROOT;
	for (uint64_t number = 1; number < room; number++) {
		uint64_t trace = lj_heap_ref(&walk->lua, array + number * LJ_REF_SIZE(layout));

		if (trace - walk->lua.global >= layout->dispatch &&
		    lj_heap_is(&walk->lua, trace, LJ_TRACE) &&
		    marks_has(walk->marks,
			      lj_heap_ref(&walk->lua, trace + TRACE_START_PROTO(layout)),
			      MARK_SEEN))
			reach(walk, trace, LJ_TRACE, LABEL_NONE);
	}
}

/* Leaves in @roots those that became the tree's first nodes. */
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
	visit_level(walk);
	visit_rest(walk);

	walk->parent = TREE_ROOT;
	if (lj_heap_is(&walk->lua, running, LJ_THREAD) &&
	    window_number(walk->lua.window, running + LJ_THREAD_CFRAME(walk->lua.layout), 8))
		reach(walk, running, LJ_THREAD, LABEL_NONE);
	visit_rest(walk);
	reach_traces(walk);
	visit_rest(walk);
}

static void count_overhead(struct walk *walk)
{
	static const char *const names[LJ_OVERHEADS] = { "VM state", "string table",
							 "scratch buffer", "C types", "compiler" };

	for (int kind = 0; kind < LJ_OVERHEADS; kind++) {
		uint64_t bytes = lj_heap_overhead(&walk->lua, kind);

		if (!bytes || !is_within(walk, bytes))
			continue;
		heap_add_type(walk->heap, &(struct heap_type){ names[kind], 1, bytes });
		walk->vm->counted += bytes;
	}
}

/* On a busy VM the lists have no end, as they grow while they are read. The total gives one. */
static bool visit_garbage(void *client, uint64_t address)
{
	struct walk *walk = client;
	struct lj_object object;

	while (marks_set(walk->marks, address, MARK_SEEN) == MARK_NEW &&
	       read_object(walk, address, LJ_ANY_TYPE, &object)) {
		if (!is_within(walk, walk->vm->counted + object.bytes) &&
		    walk->vm->total_after != walk->vm->total)
			return false;
		count(walk, &object, !object.is_fixed);
		if (!may_go_on(walk) ||
		    (object.type == LJ_STRING && walk->sweeps < SWEEPS_OF_STRINGS))
			break;
		address = object.next;
	}
	return may_go_on(walk);
}

static void count_garbage(struct walk *walk)
{
	struct lj_heap *lua = &walk->lua;
	uint64_t array, chains;

	window_forget(lua->window, lua->global, LJ_GLOBAL_SPAN);
	list(walk, lj_heap_ref(lua, lua->global + lua->objects));
	list(walk, lj_heap_ref(lua, lua->global + lua->finalizable));
	chains = lj_heap_string_chains(lua, &array);
	if (!is_within(walk, chains * LJ_REF_SIZE(lua->layout)))
		chains = 0;
	/* The lowest bit says how a chain is hashed. */
	for (uint64_t i = 0; i < chains; i++)
		list(walk, lj_heap_ref(lua, array + i * LJ_REF_SIZE(lua->layout)) & ~1ULL);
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

static bool has_gone(const struct walk *walk, GError **error)
{
	return fail(error, "the VM in process %d was closed while its heap was being read",
		    walk->vm->pid);
}

static bool is_too_large(const struct walk *walk, GError **error)
{
	return fail(
		error,
		"the heap of process %d is too large: a census takes up to 64 GiB and 268 million live objects, and needs 16 bytes of free memory for each",
		walk->vm->pid);
}

static bool take_census(struct walk *walk, GError **error)
{
	g_autoptr(GArray) roots = lj_heap_roots(&walk->lua);

	if (!look_at_total(walk))
		return has_gone(walk, error);
	walk->vm->total = walk->vm->total_after;
	if (walk->vm->total > TREE_BYTES_MAX)
		return is_too_large(walk, error);
	count_live(walk, roots);
	if (walk->is_full)
		return is_too_large(walk, error);
	add_holders(walk, roots);
	tree_clear(&walk->tree);
	count_overhead(walk);
	count_garbage(walk);
	add_types(walk);
	return look_at_total(walk) || has_gone(walk, error);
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
	taken = lj_heap_open(&walk.lua, lua, vm->address, error) && take_census(&walk, error);
	lj_heap_close(&walk.lua);
	marks_free(walk.marks);
	tree_clear(&walk.tree);
	g_array_unref(walk.threads);
	return taken;
}
