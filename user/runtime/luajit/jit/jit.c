// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/luajit/jit/jit.h"

#include "base/text.h"
#include "profile/identity.h"
#include "profile/jit_facts.h"
#include "runtime/luajit/jit/compiler.h"
#include "runtime/luajit/jit/dead_ends.h"
#include "runtime/luajit/jit/obstacles.h"

#include <string.h>
#include <time.h>

#define FUNCTIONS_MAX 256
#define TRACES_MAX 256
#define COMPILERS_MAX 64

/* The function that was running, and the one that called it. */
#define FRAMES_NOTED 2

/* A new process may be brief, so the wait between looks starts short and grows with its age. */
#define WAIT_MIN_NS (4 * NSEC_PER_MSEC)
#define WAIT_MAX_NS (500 * NSEC_PER_MSEC)
#define AGE_SHARE 8

/* Looking, at all processes together, takes at most one part in this many of the time. */
#define LOOK_SHARE 400
#define EARLY_LOOK_SHARE 40
#define EARLY_LOOKS 16

/* A function or a trace. When there are too many, the one with the least weight makes room. */
struct entry {
	uint64_t key;
	uint64_t weight;
	json_t *facts; /* never changed, only replaced; NULL if there is nothing to say */
	uint64_t global, address; /* the VM and prototype to look at next time, or 0 */
};

struct lj_jit {
	GHashTable *functions, *traces; /* of struct entry, by its key */
	json_t *compilers;
	json_t *document;	 /* NULL when it is out of date */
	bool has_run, has_noted; /* since the last look */
	unsigned int looks;
	uint64_t next_look_ns;
};

static unsigned int process_count;

static void entry_free(void *data)
{
	json_decref(((struct entry *)data)->facts);
	g_free(data);
}

struct lj_jit *lj_jit_new(void)
{
	struct lj_jit *jit = g_new0(struct lj_jit, 1);

	jit->functions = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, entry_free);
	jit->traces = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, entry_free);
	jit->compilers = json_object();
	process_count++;
	return jit;
}

void lj_jit_free(struct lj_jit *jit)
{
	g_hash_table_unref(jit->functions);
	g_hash_table_unref(jit->traces);
	json_decref(jit->compilers);
	json_decref(jit->document);
	g_free(jit);
	process_count--;
}

static void outdate(struct lj_jit *jit)
{
	json_decref(jit->document);
	jit->document = NULL;
}

static void set_facts(struct lj_jit *jit, struct entry *entry, json_t *facts)
{
	if (facts != entry->facts && !json_equal(facts, entry->facts))
		outdate(jit);
	json_decref(entry->facts);
	entry->facts = facts;
}

/* Between equal weights, one that has something to say stays. */
static uint64_t worth(const struct entry *entry)
{
	return 2 * entry->weight + !!entry->facts;
}

/* A newcomer takes over the weight of the entry that it displaces, so no frequent key is lost. */
static struct entry *count_entry(GHashTable *entries, uint64_t key, guint limit)
{
	struct entry *entry = g_hash_table_lookup(entries, &key), *lightest = NULL, *other;
	GHashTableIter each;

	if (!entry) {
		entry = g_new0(struct entry, 1);
		entry->key = key;
		g_hash_table_iter_init(&each, entries);
		while (g_hash_table_size(entries) >= limit &&
		       g_hash_table_iter_next(&each, NULL, (void **)&other))
			if (!lightest || worth(other) < worth(lightest))
				lightest = other;
		if (lightest) {
			entry->weight = lightest->weight;
			g_hash_table_remove(entries, lightest);
		}
		g_hash_table_add(entries, entry);
	}
	entry->weight++;
	return entry;
}

/* The same for a function that is loaded again, as its identity in a profile is. */
static uint64_t function_key(const struct lj_proto *proto)
{
	const struct function *function = &proto->function;
	uint64_t key = row_id(g_str_hash(function->file ?: ""), function->line);

	return function->line ? key : row_id_of_text(key, function->name ?: "");
}

static json_t *describe_function(const struct lj_proto *proto)
{
	const struct function *function = &proto->function;
	g_autofree char *file = text_clean(function->file ?: "", PROFILE_PATH_MAX);
	g_autofree char *name = text_clean(function->name ?: "", TEXT_NAME_MAX);

	return json_pack("{ss sI ss*}", "file", file, "line", (json_int_t)function->line, "name",
			 function->line ? NULL : name);
}

static void set_number(json_t *object, const char *key, uint32_t number)
{
	json_object_set_new(object, key, json_integer(number));
}

static json_t *describe_trace(const struct lj_trace *trace, const struct lj_proto *proto)
{
	/* As jit.util.traceinfo() has them. */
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

/* Traces that are made again after a flush, with the same number and place, count as one. */
static uint32_t note_trace(const struct lj_view *lua, const struct lj_vm *vm,
			   const struct lj_trace *trace, uint32_t root)
{
	const struct lj_proto *proto = lj_proto_at(lua, trace->start_proto);
	struct lj_jit *jit = lua->state->jit;
	uint16_t parent = 0, exit = 0;
	struct entry *entry;
	uint64_t hash;
	uint32_t id;

	if (!proto || (root && !lj_trace_origin(lua, trace, &parent, &exit)))
		return 0;
	hash = row_id(row_id(function_key(proto), vm->config.global),
		      trace->start_pc - proto->entry);
	hash = row_id(row_id(row_id(hash, root), trace_id(parent, exit)), trace->link_type);
	id = trace_id(trace->number, 1 + hash % UINT16_MAX);
	entry = count_entry(jit->traces, id, TRACES_MAX);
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

static uint32_t identify_trace(const struct lj_stack *stack, const struct labels *labels)
{
	uint64_t ip = stack->record->registers.value[VMTOP_IP];
	const struct lj_view *lua = stack->lua;
	const struct lj_vm *vm = stack->vm;
	struct lj_trace trace, root;
	uint32_t root_id = 0;

	if (!lj_trace_read(lua, vm->traces, labels->trace, &trace))
		return 0;
	/* Where traces come and go, only an address in this one shows that it is the same. */
	if (vm->compiler->flushes && ip && ip - trace.code >= trace.code_size && !labels->detail)
		return 0;
	if (trace.root && lj_trace_read(lua, vm->traces, trace.root, &root))
		root_id = note_trace(lua, vm, &root, 0);
	return trace.root && !root_id ? 0 : note_trace(lua, vm, &trace, root_id);
}

static void note_functions(struct lj_jit *jit, const struct lj_stack *stack)
{
	unsigned int noted = 0;

	for (unsigned int i = 0; i < stack->count && noted < FRAMES_NOTED; i++) {
		const struct lj_proto *proto = stack->frames[i].proto;
		struct entry *entry;

		if (!proto || proto->function.kind != FUNCTION_SOURCE)
			continue;
		entry = count_entry(jit->functions, function_key(proto), FUNCTIONS_MAX);
		entry->global = stack->vm->config.global;
		entry->address = proto->address;
		jit->has_noted = true;
		noted++;
	}
}

/* An obstacle that has gone still explains the samples from before, unless it was a passing one. */
static bool is_worth_keeping(const json_t *facts)
{
	const json_t *obstacle;
	size_t i;

	json_array_foreach(json_object_get(facts, "obstacles"), i, obstacle)
		if (!strcmp(json_string_value(json_object_get(obstacle, "cause")), JIT_ABORTED))
			return false;
	return true;
}

static void look_at_function(const struct lj_view *lua, const struct lj_vm *vm, struct entry *entry)
{
	const struct lj_proto *proto = lj_proto_at(lua, entry->address);
	json_auto_t *obstacles = NULL;
	json_t *facts = NULL;

	entry->global = entry->address = 0;
	if (proto && function_key(proto) == entry->key)
		obstacles = lj_obstacles(lua, vm, proto);
	if (json_array_size(obstacles)) {
		facts = describe_function(proto);
		json_object_set(facts, "obstacles", obstacles);
	}
	if (facts || (obstacles && !is_worth_keeping(entry->facts)))
		set_facts(lua->state->jit, entry, facts);
}

static void look_at_vm(const struct lj_view *lua, const struct lj_vm *vm)
{
	struct lj_jit *jit = lua->state->jit;
	g_autofree char *name = g_strdup_printf("%llx", vm->config.global);
	const json_t *known = json_object_get(jit->compilers, name);
	json_auto_t *facts = NULL;
	struct entry *entry;
	GHashTableIter each;

	if (!lj_compiler_inspect(lua, vm->compiler, vm->traces))
		return;
	facts = lj_compiler_facts(vm->compiler);
	if (known ? !json_equal(facts, known) : json_object_size(jit->compilers) < COMPILERS_MAX) {
		json_object_set(jit->compilers, name, facts);
		outdate(jit);
	}
	if (!jit->has_noted)
		return;
	lj_dead_ends_update(vm->dead_ends, lua, vm);
	g_hash_table_iter_init(&each, jit->functions);
	while (g_hash_table_iter_next(&each, NULL, (void **)&entry))
		if (entry->global == vm->config.global)
			look_at_function(lua, vm, entry);
}

/* On a busy machine the time that passes says little about what something has cost. */
static uint64_t own_cpu_ns(void)
{
	return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static void look(struct process *process)
{
	const struct lj_view *lua = LJ_VIEW(MEMORY_NOW(process));
	struct lj_jit *jit = lua->state->jit;
	uint64_t began = own_cpu_ns(), now = monotonic_ns();
	uint64_t wait = CLAMP((now - process->born_ns) / AGE_SHARE, WAIT_MIN_NS, WAIT_MAX_NS);
	uint64_t share = jit->looks < EARLY_LOOKS ? EARLY_LOOK_SHARE : LOOK_SHARE;

	for (guint i = 0; i < lua->state->vms->len; i++)
		look_at_vm(lua, lj_vm_at(lua, i));

	/* A report may be brief too. */
	wait = MIN(wait, WAIT_MIN_NS << MIN(jit->looks, EARLY_LOOKS));
	jit->next_look_ns = now + MAX(wait, (own_cpu_ns() - began) * share * process_count);
	jit->looks += jit->looks < EARLY_LOOKS;
	jit->has_run = jit->has_noted = false;
}

static void keep_up(struct lj_jit *jit, struct process *process)
{
	if ((jit->has_run || !jit->looks) && monotonic_ns() >= jit->next_look_ns)
		look(process);
}

void lj_jit_note_sample(struct lj_jit *jit, const struct lj_stack *stack, struct labels *labels)
{
	if (!stack->vm || labels->flags & LABEL_WAITING)
		return;
	jit->has_run = true;
	if (labels->state == VMTOP_COMPILED)
		labels->trace = identify_trace(stack, labels) ?: labels->trace;
	else
		note_functions(jit, stack);
	/* Reading a closing VM would replace the cached blocks that its next samples need. */
	if (stack->lua->memory->caching != MEMORY_LAST_SEEN)
		keep_up(jit, stack->lua->process);
}

static json_t *list_facts(GHashTable *entries)
{
	json_t *list = json_array();
	struct entry *entry;
	GHashTableIter each;

	g_hash_table_iter_init(&each, entries);
	while (g_hash_table_iter_next(&each, NULL, (void **)&entry))
		if (entry->facts)
			json_array_append(list, entry->facts);
	return list;
}

json_t *luajit_jit_facts(struct process *process, bool is_last)
{
	struct lj_jit *jit = ((struct luajit *)process->instance)->jit;

	if (is_last)
		jit->next_look_ns = 0;
	keep_up(jit, process);
	if (!jit->document)
		jit->document =
			json_pack("{so so so}", "compilers", json_copy(jit->compilers), "functions",
				  list_facts(jit->functions), "traces", list_facts(jit->traces));
	return json_incref(jit->document);
}
