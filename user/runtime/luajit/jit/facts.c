// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keeps the JSON document of profile/jit_facts.h. A program can make any number of functions and
 * traces, so only the most sampled ones are kept. Documents that were handed out share their
 * objects with the entries here, so facts are replaced and never changed.
 */
#include "base/text.h"
#include "profile/identity.h"
#include "profile/jit_facts.h"
#include "profile/variant.h"
#include "runtime/luajit/jit/jit.h"
#include "runtime/luajit/jit/top_k.h"

#include <string.h>

#define FUNCTIONS_MAX 256
#define TRACES_MAX 256
#define COMPILERS_MAX 64

/* The running function and its callers, whose loops may be what fails to compile. */
#define FRAMES_NOTED 4

static void invalidate_document(struct lj_jit *jit)
{
	json_decref(jit->document);
	jit->document = NULL;
}

static void set_facts(struct lj_jit *jit, struct top_k_entry *entry, json_t *facts)
{
	if (facts != entry->facts && !json_equal(facts, entry->facts))
		invalidate_document(jit);
	json_decref(entry->facts);
	entry->facts = facts;
}

/* Like a function's identity in a profile, the key stays the same if the code is loaded again. */
static uint64_t function_key(const struct lj_proto *proto)
{
	const struct function *function = &proto->function;
	uint64_t key = row_id(g_str_hash(function->file ?: ""), function->line);

	if (function_variant(function))
		return row_id(key, function_variant(function));
	return function->line ? key : row_id_of_text(key, function->name ?: "");
}

static json_t *describe_function(const struct lj_proto *proto)
{
	const struct function *function = &proto->function;
	g_autofree char *file = text_clean(function->file ?: "", PROFILE_PATH_MAX);
	g_autofree char *name = text_clean(function->name ?: "", TEXT_NAME_MAX);

	return json_pack("{ss sI so* ss*}", "file", file, "line", (json_int_t)function->line,
			 "variant", variant_to_json(function_variant(function)), "name",
			 function->line ? NULL : name);
}

static void set_number(json_t *object, const char *key, uint32_t number)
{
	json_object_set_new(object, key, json_integer(number));
}

static json_t *describe_trace(const struct lj_trace *trace, const struct lj_proto *proto)
{
	/* By TraceLink (lj_jit.h), with the names that jit.util.traceinfo() gives. */
	static const char *const links[] = { NULL,	     "root",
					     "loop",	     "tail-recursion",
					     "up-recursion", "down-recursion",
					     "interpreter",  "return",
					     "stitch" };
	json_t *facts = describe_function(proto);

	set_number(facts, "at", lj_proto_line(proto, lj_proto_position(proto, trace->start_pc)));
	set_number(facts, "size", trace->code_size);
	if (trace->link_type)
		json_object_set_new(facts, "link", json_string(links[trace->link_type]));
	if (trace->link_type == LJ_TRACE_TO_ROOT)
		set_number(facts, "target", trace->link);
	return facts;
}

/*
 * Counts a trace and returns its id, or 0. @root is the id of its root trace, or 0 if it is one.
 * The id's tag is a hash of where the trace starts and how it ends, so a trace that is compiled
 * again after a flush, with the same number, keeps its id.
 */
static uint32_t note_trace(const struct lj_view *lua, const struct lj_vm *vm,
			   const struct lj_trace *trace, uint32_t root)
{
	const struct lj_proto *proto = lj_proto_at(lua, trace->start_proto);
	struct lj_jit *jit = lua->state->jit;
	uint16_t parent = 0, exit = 0;
	struct top_k_entry *entry;
	uint64_t hash;
	uint32_t id;

	if (!proto || (root && !lj_trace_origin(lua, trace, &parent, &exit)))
		return 0;
	hash = row_id(row_id(function_key(proto), vm->config.global),
		      trace->start_pc - proto->entry);
	hash = row_id(row_id(row_id(hash, root), trace_id(parent, exit)), trace->link_type);
	id = trace_id(trace->number, 1 + hash % UINT16_MAX);
	entry = top_k_count(jit->traces, id, TRACES_MAX);
	if (entry->facts)
		return id;
	set_facts(jit, entry, describe_trace(trace, proto));
	set_number(entry->facts, "id", id);
	if (root) {
		set_number(entry->facts, "root", root);
		set_number(entry->facts, "parent", parent);
		set_number(entry->facts, "exit", exit);
	}
	return id;
}

uint32_t lj_facts_note_trace(const struct lj_stack *stack, const struct labels *labels)
{
	uint64_t ip = stack->record->registers.value[VMTOP_IP];
	const struct lj_view *lua = stack->lua;
	const struct lj_vm *vm = stack->vm;
	struct lj_trace trace, root;
	uint32_t root_id = 0;
	bool is_outside;

	if (!lj_trace_read(lua, vm->traces, labels->trace, &trace))
		return 0;
	/*
	 * In a VM that flushes, the number may have passed to another trace since the sample. Check
	 * the sample's address, unless it was in a function that the trace had called.
	 */
	is_outside = ip && ip - trace.code >= trace.code_size;
	if (vm->compiler->flushes && is_outside && !labels->detail)
		return 0;
	if (trace.root) {
		if (lj_trace_read(lua, vm->traces, trace.root, &root))
			root_id = note_trace(lua, vm, &root, 0);
		if (!root_id)
			return 0;
	}
	return note_trace(lua, vm, &trace, root_id);
}

void lj_facts_note_functions(struct lj_jit *jit, const struct lj_stack *stack)
{
	unsigned int noted = 0;

	for (unsigned int i = 0; i < stack->count && noted < FRAMES_NOTED; i++) {
		const struct lj_proto *proto = stack->frames[i].proto;
		struct top_k_entry *entry;

		if (!proto || proto->function.kind != FUNCTION_SOURCE)
			continue;
		entry = top_k_count(jit->functions, function_key(proto), FUNCTIONS_MAX);
		entry->global = stack->vm->config.global;
		entry->address = proto->address;
		jit->has_functions = true;
		noted++;
	}
}

static bool has_abort(const json_t *facts)
{
	const json_t *obstacle;
	size_t i;

	json_array_foreach(json_object_get(facts, "obstacles"), i, obstacle)
		if (!strcmp(json_string_value(json_object_get(obstacle, "cause")), JIT_ABORTED))
			return true;
	return false;
}

static void inspect_function(const struct lj_view *lua, const struct lj_vm *vm,
			     struct top_k_entry *entry)
{
	const struct lj_proto *proto = lj_proto_at(lua, entry->address);
	json_auto_t *obstacles = NULL;
	json_t *facts = NULL;

	entry->global = entry->address = 0;
	/* The prototype may have been freed since the sample, and its memory reused. */
	if (proto && function_key(proto) == entry->key)
		obstacles = lj_obstacles(lua, vm, proto);
	if (json_array_size(obstacles)) {
		facts = describe_function(proto);
		json_object_set(facts, "obstacles", obstacles);
	}
	/*
	 * An obstacle that has gone is kept, since it explains the earlier samples. Aborts are the
	 * exception: many precede a successful attempt.
	 */
	if (facts || (obstacles && has_abort(entry->facts)))
		set_facts(lua->state->jit, entry, facts);
}

void lj_facts_inspect(const struct lj_view *lua, const struct lj_vm *vm)
{
	struct lj_jit *jit = lua->state->jit;
	g_autofree char *name = g_strdup_printf("%llx", vm->config.global);
	const json_t *known = json_object_get(jit->compilers, name);
	bool has_room = json_object_size(jit->compilers) < COMPILERS_MAX;
	json_auto_t *facts = NULL;
	struct top_k_entry *entry;
	GHashTableIter each;

	if (!lj_compiler_inspect(lua, vm->compiler, vm->traces))
		return;
	facts = lj_compiler_facts(vm->compiler);
	if ((known || has_room) && !json_equal(facts, known)) {
		json_object_set(jit->compilers, name, facts);
		invalidate_document(jit);
	}
	if (!jit->has_functions)
		return;
	lj_dead_ends_update(lua, vm);
	g_hash_table_iter_init(&each, jit->functions);
	while (g_hash_table_iter_next(&each, NULL, (void **)&entry))
		if (entry->global == vm->config.global)
			inspect_function(lua, vm, entry);
}

static json_t *list_facts(GHashTable *entries)
{
	json_t *list = json_array();
	struct top_k_entry *entry;
	GHashTableIter each;

	g_hash_table_iter_init(&each, entries);
	while (g_hash_table_iter_next(&each, NULL, (void **)&entry))
		if (entry->facts)
			json_array_append(list, entry->facts);
	return list;
}

json_t *lj_facts_document(struct lj_jit *jit)
{
	if (!jit->document)
		jit->document =
			json_pack("{so so so}", "compilers", json_copy(jit->compilers), "functions",
				  list_facts(jit->functions), "traces", list_facts(jit->traces));
	return json_incref(jit->document);
}
