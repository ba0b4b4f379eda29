// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/luajit/stack/builtin.h"

#include "base/text.h"
#include "process/symbols.h"
#include "runtime/luajit/ctype.h"
#include "runtime/luajit/object.h"
#include "runtime/native.h"

#include <string.h>

#define BUILTIN_IDS 256
#define BUILTIN_NAME_MAX 32
#define REMEMBERED_MAX 4096

struct lj_builtins {
	/* Ids differ between builds, so they are learnt from the libraries that the VM has loaded. */
	char *names[BUILTIN_IDS];
	char *full_names[BUILTIN_IDS]; /* with the library's */
	uint8_t ffi_call;
	bool learnt;
	guint modules_hash;	 /* the VM's, when they were */
	GHashTable *c_functions; /* by address, to a struct function */
	GStringChunk *texts;
	unsigned int text_count;
};

struct lj_builtins *lj_builtins_new(void)
{
	struct lj_builtins *builtins = g_new0(struct lj_builtins, 1);

	builtins->c_functions = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	builtins->texts = g_string_chunk_new(256);
	return builtins;
}

void lj_builtins_free(struct lj_builtins *builtins)
{
	for (int id = 0; id < BUILTIN_IDS; id++) {
		g_free(builtins->names[id]);
		g_free(builtins->full_names[id]);
	}
	g_hash_table_unref(builtins->c_functions);
	g_string_chunk_free(builtins->texts);
	g_free(builtins);
}

void lj_builtins_trim(struct lj_builtins *builtins)
{
	if (builtins->text_count < REMEMBERED_MAX)
		return;
	g_hash_table_remove_all(builtins->c_functions);
	g_string_chunk_clear(builtins->texts);
	builtins->text_count = 0;
}

static const char *keep(const struct lj_view *lua, const char *text)
{
	lua->state->builtins->text_count++;
	return g_string_chunk_insert_const(lua->state->builtins->texts, text);
}

static uint8_t builtin_id(const struct lj_view *lua, uint64_t value)
{
	struct lj_frame frame = { .function = lj_value_as(lua->layout, value, LJ_FUNCTION) };

	return lj_read_function(lua->memory, lua->layout, &frame) && frame.id > LJ_ID_C ? frame.id :
											  0;
}

static bool is_taken(const struct lj_builtins *builtins, const char *name)
{
	for (int id = 0; id < BUILTIN_IDS; id++)
		if (!g_strcmp0(builtins->names[id], name))
			return true;
	return false;
}

/* Names that the base library has too, and keeps. */
static bool is_global_name(const char *name)
{
	static const char *const names[] = { "type",	     "load",	     "getfenv", "setfenv",
					     "getmetatable", "setmetatable", NULL };

	return g_strv_contains(names, name);
}

static void learn_library(const struct lj_view *lua, uint64_t modules, const char *library)
{
	struct lj_builtins *builtins = lua->state->builtins;
	uint64_t table = lj_value_as(lua->layout, lj_table_field(lua, modules, library), LJ_TABLE);
	g_autoptr(GArray) nodes = lj_table_nodes(lua, table);

	for (guint i = 0; i < nodes->len; i++) {
		const struct lj_node *node = &g_array_index(nodes, struct lj_node, i);
		uint8_t id = builtin_id(lua, node->value);
		g_autofree char *name = NULL;

		if (!id || builtins->names[id])
			continue;
		name = lj_string(lua, lj_value_as(lua->layout, node->key, LJ_STRING),
				 BUILTIN_NAME_MAX);
		if (!name)
			continue;
		g_free(builtins->full_names[id]);
		builtins->full_names[id] = g_strjoin(".", library, name, NULL);
		if (strcmp(library, "_G") != 0 &&
		    (is_global_name(name) || is_taken(builtins, name)))
			builtins->names[id] = g_strdup(builtins->full_names[id]);
		else
			builtins->names[id] = g_steal_pointer(&name);
	}
}

/* A buffer's methods are in the environment of string.buffer.new(), and are shown as they are called. */
static void learn_buffer_methods(const struct lj_view *lua, uint64_t modules)
{
	uint64_t library =
		lj_value_as(lua->layout, lj_table_field(lua, modules, "string.buffer"), LJ_TABLE);
	uint64_t new = lj_value_as(lua->layout, lj_table_field(lua, library, "new"), LJ_FUNCTION);
	g_autoptr(GArray) nodes =
		lj_table_nodes(lua, lj_read_ref(lua, new + LJ_FUNCTION_ENVIRONMENT(lua->layout)));

	for (guint i = 0; i < nodes->len; i++) {
		const struct lj_node *node = &g_array_index(nodes, struct lj_node, i);
		uint8_t id = builtin_id(lua, node->value);
		g_autofree char *name = lj_string(
			lua, lj_value_as(lua->layout, node->key, LJ_STRING), BUILTIN_NAME_MAX);

		if (id && name && !lua->state->builtins->full_names[id])
			lua->state->builtins->full_names[id] = g_strconcat("buffer:", name, NULL);
	}
}

/* The global state refers to the metatable of all cdata, whose __call makes foreign calls. */
static void learn_ffi_call(const struct lj_view *lua, uint64_t global)
{
	size_t end = MIN(lua->build->jit ?: lua->layout->dispatch, LJ_GLOBAL_SPAN);

	for (size_t at = 0; at < end && !lua->state->builtins->ffi_call;
	     at += LJ_REF_SIZE(lua->layout)) {
		uint64_t table = lj_read_ref(lua, global + at);

		if (lj_is(lua, table, LJ_TABLE) &&
		    memory_number(lua->memory, table + LJ_TABLE_HASH_MASK(lua->layout), 4) < 64)
			lua->state->builtins->ffi_call =
				builtin_id(lua, lj_table_field(lua, table, "__call"));
	}
}

const char *lj_builtin_name(const struct lj_view *lua, const struct lj_vm *vm, uint8_t id)
{
	struct lj_builtins *builtins = lua->state->builtins;
	/* The first to have a name gets it bare. Programs put aliases in _G, so it comes last. */
	static const char *const libraries[] = { "string",	  "table", "math",    "coroutine",
						 "bit",		  "io",	   "os",      "jit",
						 "ffi",		  "debug", "package", "jit.util",
						 "string.buffer", "_G" };

	if (builtins->names[id] || !vm ||
	    (builtins->learnt && builtins->modules_hash == vm->modules_hash))
		return builtins->names[id];
	builtins->learnt = true;
	builtins->modules_hash = vm->modules_hash;
	for (size_t i = 0; i < G_N_ELEMENTS(libraries); i++)
		learn_library(lua, vm->zone_search.modules, libraries[i]);
	learn_buffer_methods(lua, vm->zone_search.modules);
	learn_ffi_call(lua, vm->config.global);
	return builtins->names[id];
}

const char *lj_builtin_full_name(const struct lj_view *lua, const struct lj_vm *vm, uint8_t id)
{
	lj_builtin_name(lua, vm, id);
	return lua->state->builtins->full_names[id];
}

uint8_t lj_builtin_ffi_call(const struct lj_view *lua, const struct lj_vm *vm)
{
	if (!lua->state->builtins->ffi_call)
		learn_ffi_call(lua, vm->config.global);
	return lua->state->builtins->ffi_call;
}

bool lj_builtin_calls_ffi(const struct lj_view *lua, uint8_t id)
{
	return id > LJ_ID_C && id == lua->state->builtins->ffi_call;
}

/* The name that a call site has for a function that is not Lua, unless it reached it by a tail call. */
static const char *called_name(const struct lj_view *lua, const struct lj_callsite *site,
			       bool allow_parameter)
{
	struct lj_callee called = site ? lj_callsite_callee(lua, site) : (struct lj_callee){};
	struct lj_frame held = { .function = called.closure };
	g_autofree char *name = called.name;

	if (!name || (called.is_parameter && !allow_parameter) ||
	    (lj_read_function(lua->memory, lua->layout, &held) && held.proto))
		return NULL;
	return keep(lua, name);
}

/* A function of a C library has the name that it was declared by, whatever variable holds it. */
static const char *foreign_name(const struct lj_view *lua, const struct lj_vm *vm, uint16_t id,
				const struct lj_callsite *site)
{
	g_autofree char *name = NULL;
	struct ctypes types;
	struct ctype type;

	ctypes_find(&types, lua, vm);
	if (!id && site) {
		struct lj_callee called = lj_callsite_callee(lua, site);

		g_free(called.name);
		if (!called.is_parameter && lj_is(lua, called.cdata, LJ_CDATA))
			id = ctype_of_object(&types, called.cdata);
	}
	type = ctype_get(&types, id);
	if (type.kind == CTYPE_FUNCTION)
		name = lj_string(lua, type.name, TEXT_NAME_MAX);
	return name ? keep(lua, name) : called_name(lua, site, true);
}

/* Among C frames a function goes by its symbol; among Lua frames by what Lua calls it. */
static const char *c_function_name(const struct lj_view *lua, uint64_t address,
				   const struct lj_callsite *site)
{
	const char *called = called_name(lua, site, false);
	char number[sizeof("0x") + 16];
	struct symbol symbol;

	if (called && !native_wanted(lua->process))
		return called;
	if (symbols_name(lua->memory, address, &symbol) && (symbol.is_named || !called))
		return keep(lua, symbol.name);
	g_snprintf(number, sizeof(number), "0x%lx", address);
	return called ?: keep(lua, number);
}

/* Only --native is worth reading a binary for each C function. */
static const char *binary_at(const struct lj_view *lua, uint64_t address)
{
	const struct mapping *mapping;

	if (native_wanted(lua->process)) {
		const struct code *code = symbols_code(lua->memory, address);

		mapping = code ? &code->mapping : NULL;
	} else {
		mapping = process_mapping(lua->process, address);
	}
	return mapping ? mapping->path : "";
}

static struct function c_function(const struct lj_view *lua, uint64_t address,
				  const struct lj_callsite *site)
{
	void *key = GSIZE_TO_POINTER(address);
	struct function *function = g_hash_table_lookup(lua->state->builtins->c_functions, key);
	const char *file = binary_at(lua, address);

	/* A name is made anew once its library is known, or another has been loaded there. */
	if (function && !strcmp(function->file, file))
		return *function;
	function = g_new0(struct function, 1);
	function->kind = FUNCTION_NATIVE;
	function->file = keep(lua, file);
	function->name = c_function_name(lua, address, site);
	g_hash_table_insert(lua->state->builtins->c_functions, key, function);
	return *function;
}

struct function lj_builtin_function(const struct lj_view *lua, const struct lj_vm *vm,
				    const struct lj_frame *frame, uint16_t foreign,
				    const struct lj_callsite *site)
{
	struct function function = { .kind = FUNCTION_BUILTIN };
	char number[sizeof("builtin#255")];

	if (frame->id == LJ_ID_C)
		return c_function(lua, frame->address, site);
	function.name = lj_builtin_name(lua, vm, frame->id);
	/* With C frames, a foreign function is there under its own symbol. */
	if (!function.name && !lj_builtin_calls_ffi(lua, frame->id))
		function.name = called_name(lua, site, true);
	else if (!function.name && vm && !native_wanted(lua->process))
		function.name = foreign_name(lua, vm, foreign, site);
	if (function.name)
		return function;
	if (lj_builtin_calls_ffi(lua, frame->id)) {
		function.name = "(ffi call)";
	} else if (site &&
		   LJ_OPCODE(lj_proto_instruction(site->caller, site->position)) == LJ_OP_ITERC) {
		function.name = "(for generator)";
	} else {
		g_snprintf(number, sizeof(number), "builtin#%u", frame->id);
		function.name = keep(lua, number);
	}
	return function;
}
