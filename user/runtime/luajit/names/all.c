// SPDX-License-Identifier: GPL-2.0-only
/*
 * Names all of a process's Lua functions at once, with no sample to say which of them matter.
 *
 * The collector's list has the prototypes, but mostly at its far end, behind every table that the
 * program has made since. So they are sought as VMs are, in one pass over the memory, whose speed
 * does not depend on what the heap holds. A prototype is known by its pointer into itself.
 *
 * That also finds some that have been freed. Naming those does no harm, as a name is given only to
 * the same code again. But they are no evidence for the names of others, since what they point at
 * may have been replaced. So the enclosing functions that names.c wants come from a Lua stack.
 */
#include "runtime/luajit/names/names.h"

#include <vmtop/luajit/key.h>

#define PROTO_ALIGNMENT 8
#define CODE_SIZE_MAX (16 << 20) /* how far into a prototype its constants may start */
#define BATCH 256		 /* functions that are named between two trims of the cache */
#define STACK_SLOTS 512 /* from the bottom of the main thread's stack, where the main chunk is */
#define VMS_MAX 16	/* that are searched for the holders of functions with no source */

struct search {
	const struct lj_view *lua;
	struct lj_naming *naming;
	GArray *functions;
	uint64_t deadline_ns;
};

static uint64_t key_of(const struct lj_view *lua, uint64_t address)
{
	uint8_t header[LJ_PROTO_SIZE_MAX + sizeof(uint64_t)] = {};
	struct lj_proto_identity is;

	if (!lj_proto_read_identity(lua, address, &is) ||
	    !memory_read(lua->memory, header, address, LJ_PROTO_SIZE(lua->layout)))
		return 0;
	return lj_proto_key(lua->memory, lua->layout, address, header);
}

static void consider(struct search *search, uint64_t address)
{
	struct lj_function function = { address, key_of(search->lua, address) };
	GHashTable *seen = search->naming->seen;

	if (!function.key)
		return;
	function.chunk_name =
		lj_read_ref(search->lua, address + LJ_PROTO_CHUNK_NAME(search->lua->layout));
	if (g_hash_table_size(seen) == search->naming->functions_max)
		search->naming->is_full = true;
	else if (g_hash_table_add(seen, GSIZE_TO_POINTER(lj_key_at(function.key, address))))
		g_array_append_val(search->functions, function);
}

/* The fast filter: the type, and then GCproto.k if the copy reaches that far. */
static bool search_bytes(void *client, const uint8_t *bytes, uint64_t address, size_t size)
{
	struct search *search = client;
	const struct lj_layout *layout = search->lua->layout;
	const size_t type = LJ_OBJECT_TYPE(layout), constants = LJ_PROTO_CONSTANTS(layout) - type;

	for (size_t at = type % PROTO_ALIGNMENT; at < size; at += PROTO_ALIGNMENT) {
		uint64_t proto = address + at - type;

		if (G_LIKELY(bytes[at] != LJ_PROTO))
			continue;
		if (at + constants + sizeof(uint64_t) > size ||
		    lj_ref(layout, lj_load(bytes + at + constants)) - proto <= CODE_SIZE_MAX)
			consider(search, proto);
	}
	if (monotonic_ns() <= search->deadline_ns)
		return !search->naming->is_full;
	search->naming->is_late = true;
	return false;
}

/* The collector clears the slots above the top before it frees what they held (lj_gc.c). */
static void list_closures(struct lj_stack *stack)
{
	const struct lj_view *lua = stack->lua;
	const struct lj_layout *layout = lua->layout;
	uint64_t thread = stack->vm->config.global - layout->main_to_global;
	uint64_t slot = lj_read_ref(lua, thread + LJ_THREAD_STACK(layout));
	uint64_t end = lj_read_ref(lua, thread + LJ_THREAD_MAXSTACK(layout));

	for (int i = 0; i < STACK_SLOTS && slot < end; i++, slot += LJ_SLOT_SIZE) {
		uint64_t value = memory_number(lua->memory, slot, LJ_SLOT_SIZE);
		struct lj_frame raw = lj_closure(lua, lj_value_object(layout, value));

		if (raw.proto)
			stack->frames[stack->count++] =
				(struct lj_named_frame){ raw, lj_proto_at(lua, raw.proto) };
	}
}

static void name_function(const struct lj_stack *stack, struct lj_function *function,
			  struct lj_family **family)
{
	struct lj_proto *proto = lj_proto_at(stack->lua, function->address);

	if (!proto || proto->function.kind != FUNCTION_SOURCE)
		return;
	lj_find_name_now(stack, proto, family);
	g_free(function->name);
	function->name = g_strdup(proto->function.name);
	function->rank = proto->function.name_rank;
	function->fingerprint = proto->function.fingerprint;
	/*
	 * A twin with the same lines may have been freed, and so be missed. There can be none if the
	 * function spans lines, and a source names a function only if no twin fits its code.
	 */
	function->has_no_twin = (proto->is.lines && proto->is.line_count) ||
				(!stack->vm && function->rank == LJ_NAME_DEFINED);
}

static void name_functions(const struct lj_view *lua, struct lj_vm *vm, GArray *functions,
			   struct lj_naming *naming)
{
	g_autofree struct lj_named_frame *frames = g_new(struct lj_named_frame, STACK_SLOTS);
	struct lj_stack stack = { lua, vm, .frames = frames };
	struct lj_family *family = NULL;
	unsigned int done = 0;

	for_each_item(struct lj_function, function, functions) {
		if (function->rank > LJ_UNNAMED)
			continue;
		if (monotonic_ns() > naming->deadline_ns) {
			naming->is_late = true;
			break;
		}
		if (done++ % BATCH == 0) {
			g_clear_pointer(&family, lj_family_free);
			lj_protos_trim(lua->state->protos);
			stack.count = 0;
			if (vm)
				list_closures(&stack);
		}
		name_function(&stack, function, &family);
	}
	g_clear_pointer(&family, lj_family_free);
}

static int compare_chunks(const void *a, const void *b)
{
	const struct lj_function *first = a, *second = b;

	return (first->chunk_name > second->chunk_name) - (first->chunk_name < second->chunk_name);
}

/* The process runs on, so other code may have taken an address between the search and the naming. */
static void forget_replaced(const struct lj_view *now, GArray *functions)
{
	for_each_item(struct lj_function, function, functions) {
		if (key_of(now, function->address) == function->key)
			continue;
		g_clear_pointer(&function->name, g_free);
		function->rank = LJ_UNNAMED;
	}
}

static void *likeness_of(const struct lj_function *function)
{
	return GSIZE_TO_POINTER(lj_key_mix(function->chunk_name, function->fingerprint));
}

/* Twins on other lines have other keys, until an edit moves one of them to the lines of another. */
static void find_twins(GArray *functions)
{
	g_autoptr(GHashTable) firsts = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) twins = g_hash_table_new(NULL, NULL);

	for_each_item(struct lj_function, function, functions) {
		void *likeness = likeness_of(function);
		const struct lj_function *first = g_hash_table_lookup(firsts, likeness);

		if (function->rank == LJ_UNNAMED)
			continue;
		if (!first)
			g_hash_table_insert(firsts, likeness, function);
		else if (g_strcmp0(first->name, function->name))
			g_hash_table_add(twins, likeness);
	}
	for_each_item(struct lj_function, function, functions)
		if (g_hash_table_contains(twins, likeness_of(function)))
			function->has_no_twin = false;
}

static void clear_function(void *function)
{
	g_free(((struct lj_function *)function)->name);
}

GArray *lj_name_all(struct process *process, struct lj_naming *naming)
{
	const struct lj_view *lua = LJ_VIEW(MEMORY_NOW(process));
	GArray *functions = g_array_new(FALSE, FALSE, sizeof(struct lj_function));
	uint64_t now = monotonic_ns();
	/* The search leaves half of the time for naming what it has found. */
	struct search search = { lua, naming, functions, now / 2 + naming->deadline_ns / 2 };

	g_array_set_clear_func(functions, clear_function);
	if (process_read_maps(process, NULL))
		lj_scan_heap(process, search_bytes, &search);
	g_array_sort(functions, compare_chunks);
	name_functions(lua, NULL, functions, naming);
	for (unsigned int i = 0; i < MIN(lj_open_vms(lua->state), VMS_MAX); i++)
		name_functions(lua, lj_vm_at(lua, i), functions, naming);
	forget_replaced(LJ_VIEW(MEMORY_NOW(process)), functions);
	find_twins(functions);
	lj_protos_trim(lua->state->protos);
	return functions;
}
