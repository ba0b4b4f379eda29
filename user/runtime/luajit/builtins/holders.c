// SPDX-License-Identifier: GPL-2.0-only
/*
 * An index from functions to the fields that hold them.
 *
 * Nothing points from a function to its holder, so the tables are searched breadth first. The
 * roots are package.loaded, the registry (where luaL_newmetatable() puts metatables) and the tables
 * in global_State (the metatables of strings and cdata). From a table the search goes on to its
 * metatable, to the tables in its fields, and to the environments and upvalues of its functions,
 * which is how a module's local classes are reached. Its depth and size are bounded, so that a
 * program's data costs little. The index is made again when a function is missing from it.
 *
 * A function often has several holders, as with M.to_json = cjson.encode. The order of a table's
 * nodes differs from run to run, so the choice must not depend on it: see compare_aliases().
 */
#include "runtime/luajit/builtins/builtins.h"

#include "profile/identity.h"
#include "runtime/luajit/heap/shape.h"

#include <string.h>

#define DEPTH_MAX 5
#define TABLES_MAX 16384
#define NODES_MAX (1 << 19) /* in all of one search */
#define DATA_NODES 4096	    /* a larger table is data, unless it is a root or a module */
#define MODULE_DEPTH 1
#define ALIASES_MAX 128
#define INDEXES_MAX 16 /* VMs whose indexes are kept */
#define C_UPVALUES_MAX 8

/* Searches take at most one part in this many of the time, after a burst. */
#define SEARCH_SHARE 20
#define SEARCH_BURST_NS (150 * NSEC_PER_MSEC)

#define NO_PARENT UINT32_MAX

struct table {
	uint64_t address;
	uint64_t key;	 /* the string under which its parent holds it, or 0 */
	uint32_t parent; /* an index in the tables, or NO_PARENT */
	uint32_t depth;
};

struct field {
	uint64_t closure, key;
	uint64_t code;	     /* the closure's GCproto, or its C function */
	uint64_t chunk_name; /* that GCproto's */
	uint32_t table;	     /* an index in the tables */
	uint32_t next;	     /* one more than the index of another field with this code, or 0 */
	bool is_lua, is_builtin;
};

struct index {
	uint64_t made_ns, vm_found_ns;
	uint64_t globals;
	GArray *tables, *fields;
	GHashTable *by_code; /* to one more than the index of a field */
};

struct lj_holders {
	GHashTable *indexes; /* by the address of global_State */
	struct throttle throttle;
};

struct search {
	const struct lj_layout *layout;
	struct window *window;
	struct index *index;
	GHashTable *seen; /* from a table to one more than its index */
	uint32_t nodes_left;
};

/* One of the fields that hold a function. */
struct alias {
	const struct field *field;
	struct lj_holder holder;
	bool is_global;
	uint32_t kin, depth;
};

static void index_free(void *data)
{
	struct index *index = data;

	g_array_unref(index->tables);
	g_array_unref(index->fields);
	g_hash_table_unref(index->by_code);
	g_free(index);
}

struct lj_holders *lj_holders_new(void)
{
	struct lj_holders *holders = g_new0(struct lj_holders, 1);

	holders->indexes = g_hash_table_new_full(NULL, NULL, NULL, index_free);
	return holders;
}

void lj_holders_free(struct lj_holders *holders)
{
	g_hash_table_unref(holders->indexes);
	g_free(holders);
}

static uint64_t ref_at(const struct search *search, uint64_t address)
{
	return window_number(search->window, address, LJ_REF_SIZE(search->layout));
}

static bool has_type(const struct search *search, uint64_t object, enum lj_type type)
{
	return object && object % 4 == 0 &&
	       window_number(search->window, object + LJ_OBJECT_TYPE(search->layout), 1) == type;
}

/* Whether a key comes before another, which may be 0: by length, and then by its text. */
static bool is_plainer(const struct search *search, uint64_t key, uint64_t other)
{
	const struct lj_layout *layout = search->layout;
	uint64_t length, other_length;

	if (!key || !other || key == other)
		return key && !other;
	length = window_number(search->window, key + layout->string_length, 4);
	other_length = window_number(search->window, other + layout->string_length, 4);
	for (uint64_t i = 0; length == other_length && i < MIN(length, TEXT_NAME_MAX); i++) {
		uint64_t at = layout->string_data + i;
		int order = COMPARE(window_number(search->window, key + at, 1),
				    window_number(search->window, other + at, 1));

		if (order)
			return order < 0;
	}
	return length < other_length;
}

/* Of a table's names at one depth the plainest is kept: "vim", and not "vim.shared". */
static void add_table(struct search *search, struct table table)
{
	void *address = GSIZE_TO_POINTER(table.address);
	GArray *tables = search->index->tables;
	guint number;

	if (!table.address || table.depth > DEPTH_MAX)
		return;
	number = GPOINTER_TO_UINT(g_hash_table_lookup(search->seen, address));
	if (number) {
		struct table *known = &g_array_index(tables, struct table, number - 1);

		if (known->depth == table.depth && is_plainer(search, table.key, known->key))
			*known = table;
	} else if (tables->len < TABLES_MAX) {
		g_array_append_val(tables, table);
		g_hash_table_insert(search->seen, address, GUINT_TO_POINTER(tables->len));
	}
}

static void add_unnamed_table(struct search *search, uint64_t address, uint32_t depth)
{
	add_table(search, (struct table){ address, .parent = NO_PARENT, .depth = depth });
}

/* The address of the TValue of a closure's upvalue: GCfuncL.uvptr[]->v or GCfuncC.upvalue[]. */
static uint64_t upvalue_address(const struct search *search, const struct field *field,
				uint64_t number)
{
	const struct lj_layout *layout = search->layout;
	uint64_t upvalue;

	if (!field->is_lua)
		return field->closure + LJ_FUNCTION_C_UPVALUES(layout) + LJ_SLOT_SIZE * number;
	upvalue = ref_at(search, field->closure + LJ_FUNCTION_UPVALUES(layout) +
					 LJ_REF_SIZE(layout) * number);
	return ref_at(search, upvalue + LJ_UPVALUE_POINTER(layout));
}

static void add_tables_of_closure(struct search *search, const struct field *field, uint32_t depth)
{
	const struct lj_layout *layout = search->layout;
	uint64_t count;

	if (depth > DEPTH_MAX)
		return;
	add_unnamed_table(search, ref_at(search, field->closure + LJ_FUNCTION_ENVIRONMENT(layout)),
			  depth);
	count = window_number(search->window, field->closure + LJ_FUNCTION_UPVALUE_COUNT(layout),
			      1);
	for (uint64_t i = 0; i < count && search->nodes_left; i++, search->nodes_left--) {
		uint64_t value = window_number(search->window, upvalue_address(search, field, i),
					       LJ_SLOT_SIZE);

		add_unnamed_table(search, lj_value_as(layout, value, LJ_TABLE), depth);
	}
}

static void add_field(struct search *search, struct field field)
{
	const struct lj_layout *layout = search->layout;
	uint64_t id;

	if (!has_type(search, field.closure, LJ_FUNCTION))
		return;
	id = window_number(search->window, field.closure + LJ_FUNCTION_ID(layout), 1);
	field.is_lua = id == LJ_ID_LUA;
	field.is_builtin = id > LJ_ID_C;
	if (field.is_lua)
		field.code = ref_at(search, field.closure + LJ_FUNCTION_PC(layout)) -
			     LJ_PROTO_SIZE(layout);
	else
		field.code = window_number(search->window,
					   field.closure + LJ_FUNCTION_ADDRESS(layout), 8);
	if (field.is_lua)
		field.chunk_name = ref_at(search, field.code + LJ_PROTO_CHUNK_NAME(layout));
	g_array_append_val(search->index->fields, field);
}

/* Each chain has the shallowest fields first, as only the first few aliases are compared. */
static void chain_fields(struct index *index)
{
	for (guint number = index->fields->len; number; number--) {
		struct field *field = &g_array_index(index->fields, struct field, number - 1);
		void *code = GSIZE_TO_POINTER(field->code);

		field->next = GPOINTER_TO_UINT(g_hash_table_lookup(index->by_code, code));
		g_hash_table_insert(index->by_code, code, GUINT_TO_POINTER(number));
	}
}

static void search_table(struct search *search, uint32_t number)
{
	const struct table table = g_array_index(search->index->tables, struct table, number);
	const struct lj_layout *layout = search->layout;
	uint64_t nodes, count;

	if (!has_type(search, table.address, LJ_TABLE))
		return;
	add_unnamed_table(search, ref_at(search, table.address + LJ_TABLE_METATABLE(layout)),
			  table.depth + 1);
	nodes = ref_at(search, table.address + LJ_TABLE_NODES(layout));
	count = window_number(search->window, table.address + LJ_TABLE_HASH_MASK(layout), 4) + 1;
	if (count > (table.depth > MODULE_DEPTH ? DATA_NODES : LJ_TABLE_NODES_MAX) ||
	    count > search->nodes_left)
		return;
	search->nodes_left -= count;
	for (uint64_t i = 0; i < count; i++) {
		struct lj_node node;
		const uint8_t *bytes =
			window_peek(search->window, nodes + i * sizeof(node), sizeof(node));
		uint64_t key, closure;

		if (!bytes)
			return;
		memcpy(&node, bytes, sizeof(node));
		key = lj_value_as(layout, node.key, LJ_STRING);
		closure = lj_value_as(layout, node.value, LJ_FUNCTION);
		if (key && closure)
			add_field(search, (struct field){ closure, key, .table = number });
		else
			add_table(search, (struct table){ lj_value_as(layout, node.value, LJ_TABLE),
							  key, number, table.depth + 1 });
	}
}

static void add_roots(struct search *search, const struct lj_view *lua, const struct lj_vm *vm)
{
	size_t end = MIN(lua->build->jit ?: lua->layout->dispatch, LJ_GLOBAL_SPAN);
	uint64_t global = vm->config.global;

	add_unnamed_table(search, vm->modules, 0);
	add_unnamed_table(search, search->index->globals, 0);
	add_unnamed_table(search, lj_registry_table(lua->memory, lua->layout, global), 0);
	/* The offset of global_State.gcroot is not calibrated, so each reference is tried. */
	for (size_t at = 0; at < end; at += LJ_REF_SIZE(lua->layout))
		if (has_type(search, ref_at(search, global + at), LJ_TABLE))
			add_unnamed_table(search, ref_at(search, global + at), MODULE_DEPTH);
}

/* At each depth the fields come first, so that a module is known by its name, not as an upvalue. */
static struct index *make_index(const struct lj_view *lua, const struct lj_vm *vm)
{
	g_autofree struct window *window = window_new(lua->process);
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	struct index *index = g_new0(struct index, 1);
	struct search search = { lua->layout, window, index, seen, NODES_MAX };
	uint64_t main_thread = vm->config.global - lua->layout->main_to_global;
	uint32_t tables_done = 0, fields_done = 0;

	index->made_ns = MAX(monotonic_ns(), lua->memory->moment_ns);
	index->vm_found_ns = vm->found_ns;
	index->globals = ref_at(&search, main_thread + LJ_THREAD_ENVIRONMENT(lua->layout));
	index->tables = g_array_new(FALSE, FALSE, sizeof(struct table));
	index->fields = g_array_new(FALSE, FALSE, sizeof(struct field));
	index->by_code = g_hash_table_new(NULL, NULL);
	add_roots(&search, lua, vm);
	while (tables_done < index->tables->len) {
		uint32_t depth = g_array_index(index->tables, struct table, tables_done).depth;

		search_table(&search, tables_done++);
		if (tables_done < index->tables->len &&
		    g_array_index(index->tables, struct table, tables_done).depth == depth)
			continue;
		for (; fields_done < index->fields->len; fields_done++)
			add_tables_of_closure(
				&search, &g_array_index(index->fields, struct field, fields_done),
				depth + 1);
	}
	chain_fields(index);
	return index;
}

uint64_t lj_file_offset(const struct lj_view *lua, uint64_t address)
{
	const struct mapping *mapping = maps_find(lua->process->maps, address);

	return mapping && mapping->inode ? address - mapping->start + mapping->offset : 0;
}

uint64_t lj_c_closure_purpose(const struct lj_view *lua, uint64_t closure)
{
	const struct lj_layout *layout = lua->layout;
	uint64_t count = memory_number(lua->memory, closure + LJ_FUNCTION_UPVALUE_COUNT(layout), 1);
	uint64_t hash = 0;

	for (uint64_t i = 0; i < MIN(count, C_UPVALUES_MAX); i++) {
		uint64_t value = memory_number(
			lua->memory, closure + LJ_FUNCTION_C_UPVALUES(layout) + LJ_SLOT_SIZE * i,
			LJ_SLOT_SIZE);
		uint64_t wrapped = lj_closure(lua, lj_value_as(layout, value, LJ_FUNCTION)).address;

		if (wrapped)
			hash = row_id(hash, lj_file_offset(lua, wrapped));
	}
	return hash;
}

/* What the functions of one author have in common: a chunk's name, or the code of a binary. */
static uint64_t origin_of(const struct lj_view *lua, const struct field *field)
{
	const struct mapping *mapping;

	if (field->is_lua)
		return field->chunk_name;
	mapping = maps_find(lua->process->maps, field->code);
	return mapping ? mapping->start : 0;
}

/* The fields of a table are adjacent in the index. */
static uint32_t count_kin(const struct lj_view *lua, const struct index *index,
			  const struct field *field)
{
	const struct field *first = (const struct field *)index->fields->data, *other = field;
	uint64_t origin = origin_of(lua, field);
	uint32_t kin = 0;

	while (other > first && other[-1].table == field->table)
		other--;
	for (; other < first + index->fields->len && other->table == field->table; other++)
		kin += other->is_lua == field->is_lua && origin_of(lua, other) == origin;
	return kin;
}

/* False if the key cannot be read. */
static bool describe(const struct lj_view *lua, const struct index *index, struct alias *alias)
{
	const struct table *table =
		&g_array_index(index->tables, struct table, alias->field->table);
	g_autofree char *key = lj_string(lua, alias->field->key, TEXT_NAME_MAX);
	g_autoptr(GString) path = g_string_new(key);

	if (!key || !*key)
		return false;
	alias->is_global = table->address == index->globals;
	alias->depth = table->depth;
	for (; table->key; table = &g_array_index(index->tables, struct table, table->parent)) {
		g_autofree char *name = lj_string(lua, table->key, TEXT_NAME_MAX);

		if (name && strcmp(name, "__index") != 0)
			g_string_prepend(g_string_prepend_c(path, '.'), name);
	}
	g_strlcpy(alias->holder.key, key, sizeof(alias->holder.key));
	g_strlcpy(alias->holder.path, path->str, sizeof(alias->holder.path));
	return true;
}

/*
 * Programs put aliases among the globals, so those come last. The table that an author made holds
 * more of that author's functions than a user's does. Within a table, __gc is an alias of close.
 */
static int compare_aliases(const void *left, const void *right)
{
	const struct alias *a = left, *b = right;

	if (a->is_global != b->is_global)
		return COMPARE(a->is_global, b->is_global);
	if (a->kin != b->kin)
		return COMPARE(b->kin, a->kin);
	if ((*a->holder.key == '_') != (*b->holder.key == '_'))
		return *a->holder.key == '_' ? 1 : -1;
	if (a->depth != b->depth)
		return COMPARE(a->depth, b->depth);
	if (strlen(a->holder.key) != strlen(b->holder.key))
		return COMPARE(strlen(a->holder.key), strlen(b->holder.key));
	return strcmp(a->holder.key, b->holder.key) ?: strcmp(a->holder.path, b->holder.path);
}

static const struct field *field_numbered(const struct index *index, uint32_t number)
{
	return number ? &g_array_index(index->fields, struct field, number - 1) : NULL;
}

static const struct field *first_with(const struct index *index, uint64_t code)
{
	void *number = g_hash_table_lookup(index->by_code, GSIZE_TO_POINTER(code));

	return field_numbered(index, GPOINTER_TO_UINT(number));
}

/* The closure may have been freed since the search, and its address or its code's used again. */
static bool is_current(const struct lj_view *lua, const struct field *field)
{
	struct lj_frame now = lj_closure(lua, field->closure);

	return (field->is_lua ? now.proto : now.address) == field->code;
}

static void add_alias(const struct lj_view *lua, const struct index *index,
		      const struct field *field, GArray *aliases)
{
	struct alias alias = { field };

	if (aliases->len < ALIASES_MAX && is_current(lua, field) && describe(lua, index, &alias))
		g_array_append_val(aliases, alias);
}

/*
 * A library may make a new set of its closures for each instance, as cjson.new() does. One that is
 * in no table is like the held closures that have its C function and its purpose, provided that
 * those all have one key. If they have several, something else tells them apart.
 */
static void add_like_closures(const struct lj_view *lua, const struct index *index,
			      const struct lj_frame *closure, GArray *aliases)
{
	uint64_t purpose = lj_c_closure_purpose(lua, closure->function), key = 0;

	for (const struct field *field = first_with(index, closure->address); field;
	     field = field_numbered(index, field->next)) {
		if (lj_c_closure_purpose(lua, field->closure) != purpose)
			continue;
		if (key && field->key != key)
			return (void)g_array_set_size(aliases, 0);
		key = field->key;
		add_alias(lua, index, field, aliases);
	}
}

/* Closures of one C function can differ only if they have upvalues. */
static void note_sharing(const struct lj_view *lua, const struct index *index,
			 const struct field *field, struct lj_holder *holder)
{
	bool has_upvalues = memory_number(
		lua->memory, field->closure + LJ_FUNCTION_UPVALUE_COUNT(lua->layout), 1);

	for_each_item(const struct field, other, index->fields) {
		bool has_same_code = other->code == field->code;

		if (other->is_lua || other->closure == field->closure ||
		    (has_same_code && !has_upvalues))
			continue;
		if (other->key != field->key)
			holder->is_code_shared |= has_same_code;
		else if (!other->is_builtin && origin_of(lua, other) == origin_of(lua, field))
			holder->is_key_shared = true;
	}
}

/* With @takes_like, a C closure that the index lacks may be named after one that is like it. */
static bool look_up(const struct lj_view *lua, const struct index *index,
		    const struct lj_frame *function, bool takes_like, struct lj_holder *holder)
{
	g_autoptr(GArray) aliases = g_array_new(FALSE, FALSE, sizeof(struct alias));
	const struct alias *best;

	for (const struct field *field = first_with(index, function->proto ?: function->address);
	     field; field = field_numbered(index, field->next))
		if (function->proto || field->closure == function->function)
			add_alias(lua, index, field, aliases);
	if (!aliases->len && !function->proto && takes_like)
		add_like_closures(lua, index, function, aliases);
	if (!aliases->len)
		return false;
	for_each_item(struct alias, alias, aliases)
		alias->kin = aliases->len > 1 ? count_kin(lua, index, alias->field) : 0;
	g_array_sort(aliases, compare_aliases);
	best = &g_array_index(aliases, struct alias, 0);
	*holder = best->holder;
	holder->is_exact = best->field->closure == function->function;
	if (!function->proto)
		note_sharing(lua, index, best->field, holder);
	return true;
}

static enum lj_holding find_holder(const struct lj_view *lua, const struct lj_vm *vm,
				   const struct lj_frame *function, bool may_search,
				   struct lj_holder *holder)
{
	struct lj_holders *holders = lua->state->builtins->holders;
	void *key = GSIZE_TO_POINTER(vm ? vm->config.global : 0);
	struct index *index = g_hash_table_lookup(holders->indexes, key);
	uint64_t began_ns = monotonic_ns();
	bool is_throttled = throttle_due_ns(&holders->throttle, SEARCH_SHARE) >
			    began_ns + SEARCH_BURST_NS * SEARCH_SHARE;

	if (!vm)
		return LJ_NOT_SEARCHED;
	if (index && index->vm_found_ns == vm->found_ns) {
		bool is_fresh = !may_search || index->made_ns >= lua->memory->moment_ns;

		if (look_up(lua, index, function, is_fresh || is_throttled, holder))
			return LJ_HELD;
		if (is_fresh)
			return LJ_NOT_HELD;
	}
	if (is_throttled)
		return LJ_NOT_SEARCHED;
	index = make_index(lua, vm);
	throttle_charge(&holders->throttle, SEARCH_SHARE, began_ns, monotonic_ns() - began_ns);
	/* The process has ended, and the old index may yet serve its last samples. */
	if (!index->fields->len) {
		index_free(index);
		return LJ_NOT_SEARCHED;
	}
	if (g_hash_table_size(holders->indexes) >= INDEXES_MAX)
		g_hash_table_remove_all(holders->indexes);
	g_hash_table_insert(holders->indexes, key, index);
	return look_up(lua, index, function, true, holder) ? LJ_HELD : LJ_NOT_HELD;
}

enum lj_holding lj_holder_of_proto(const struct lj_view *lua, const struct lj_vm *vm,
				   uint64_t proto, struct lj_holder *holder)
{
	return find_holder(lua, vm, &(struct lj_frame){ .proto = proto }, true, holder);
}

enum lj_holding lj_holder_of_c_closure(const struct lj_view *lua, const struct lj_vm *vm,
				       const struct lj_frame *closure, bool may_search,
				       struct lj_holder *holder)
{
	return find_holder(lua, vm, closure, may_search, holder);
}

GArray *lj_fields_of_chunk(const struct lj_view *lua, const struct lj_vm *vm, uint64_t chunk_name)
{
	const struct lj_holders *holders = lua->state->builtins->holders;
	void *key = GSIZE_TO_POINTER(vm ? vm->config.global : 0);
	const struct index *index = g_hash_table_lookup(holders->indexes, key);
	GArray *found = g_array_new(FALSE, FALSE, sizeof(struct lj_field));

	if (!index)
		return found;
	for_each_item(const struct field, field, index->fields)
		if (field->is_lua && field->chunk_name == chunk_name)
			g_array_append_vals(found, &(struct lj_field){ field->closure, field->key },
					    1);
	return found;
}
