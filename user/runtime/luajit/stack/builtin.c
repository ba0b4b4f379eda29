// SPDX-License-Identifier: GPL-2.0-only
/*
 * Names the functions that are not written in Lua.
 *
 * A builtin ("fast function") has a number, GCfuncC.ffid, and no name. The numbers are handed out
 * when LuaJIT is built (lj_ffdef.h), and differ between builds. So they are learnt from the VM
 * itself: each standard library in package.loaded is a table from names to builtins. That is done
 * again when a builtin is unknown and the set of modules has changed. Methods and iterators are in
 * no such table, and are named after their call sites.
 *
 * A call through the FFI shows up as the builtin ffi_meta___call (lib_ffi.c), and is named after
 * the C declaration of the function that it calls. A lua_CFunction is named after its call site, or
 * else by its symbol.
 */
#include "runtime/luajit/stack/stack.h"

#include "base/text.h"
#include "process/symbols.h"
#include "runtime/luajit/builtins/holders.h"
#include "runtime/luajit/ctype.h"
#include "runtime/luajit/luajit.h"

#include <string.h>

#define BUILTIN_IDS 256 /* GCfuncC.ffid is one byte */
#define BUILTIN_NAME_MAX 32
#define REMEMBERED_MAX 4096    /* texts kept before all are dropped */
#define METATABLE_NODES_MAX 64 /* a larger table is not the metatable of cdata */

struct lj_builtins {
	char *names[BUILTIN_IDS];
	char *full_names[BUILTIN_IDS]; /* with the library's name in front */
	uint8_t ffi_call;
	bool learnt;
	guint modules_hash;	 /* the VM's, when the names were last learnt */
	GHashTable *c_functions; /* by address, to a struct function */
	struct lj_holders *holders;
	GStringChunk *texts;
	unsigned int text_count;
};

struct lj_builtins *lj_builtins_new(void)
{
	struct lj_builtins *builtins = g_new0(struct lj_builtins, 1);

	builtins->c_functions = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	builtins->holders = lj_holders_new();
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
	lj_holders_free(builtins->holders);
	g_string_chunk_free(builtins->texts);
	g_free(builtins);
}

struct lj_holders *lj_builtins_holders(const struct lj_builtins *builtins)
{
	return builtins->holders;
}

void lj_builtins_trim(struct lj_builtins *builtins)
{
	if (builtins->text_count < REMEMBERED_MAX)
		return;
	g_hash_table_remove_all(builtins->c_functions);
	g_string_chunk_clear(builtins->texts);
	builtins->text_count = 0;
}

/* A copy of the text that lasts until lj_builtins_trim() drops it. */
static const char *keep(const struct lj_view *lua, const char *text)
{
	lua->state->builtins->text_count++;
	return g_string_chunk_insert_const(lua->state->builtins->texts, text);
}

/* The id of the builtin that a value holds, or 0. */
static uint8_t builtin_id(const struct lj_view *lua, uint64_t value)
{
	uint8_t id = lj_closure(lua, lj_value_as(lua->layout, value, LJ_FUNCTION)).id;

	return id > LJ_ID_C ? id : 0;
}

static bool is_taken(const struct lj_builtins *builtins, const char *name)
{
	for (int id = 0; id < BUILTIN_IDS; id++)
		if (!g_strcmp0(builtins->names[id], name))
			return true;
	return false;
}

/* Other libraries use these names too (io.type, ffi.load), but bare they mean the global ones. */
static bool is_global_name(const char *name)
{
	static const char *const names[] = { "type",	     "load",	     "getfenv", "setfenv",
					     "getmetatable", "setmetatable", NULL };

	return g_strv_contains(names, name);
}

static void learn_library(const struct lj_view *lua, uint64_t modules, const char *library)
{
	struct lj_builtins *builtins = lua->state->builtins;
	g_autoptr(GArray) nodes =
		lj_table_nodes(lua, lj_table_object(lua, modules, library, LJ_TABLE));

	for_each_item(const struct lj_node, node, nodes) {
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

/*
 * lib_buffer.c makes the table of a buffer's methods the environment of string.buffer.new(). They
 * get only a full name: in a stack they are named after their call sites, like other methods.
 */
static void learn_buffer_methods(const struct lj_view *lua, uint64_t modules)
{
	uint64_t library = lj_table_object(lua, modules, "string.buffer", LJ_TABLE);
	uint64_t new = lj_table_object(lua, library, "new", LJ_FUNCTION);
	g_autoptr(GArray) nodes =
		lj_table_nodes(lua, lj_read_ref(lua, new + LJ_FUNCTION_ENVIRONMENT(lua->layout)));

	for_each_item(const struct lj_node, node, nodes) {
		uint8_t id = builtin_id(lua, node->value);
		g_autofree char *name = lj_string(
			lua, lj_value_as(lua->layout, node->key, LJ_STRING), BUILTIN_NAME_MAX);

		if (id && name && !lua->state->builtins->full_names[id])
			lua->state->builtins->full_names[id] = g_strconcat("buffer:", name, NULL);
	}
}

/*
 * luaopen_ffi() in lib_ffi.c stores the metatable of all cdata in global_State.gcroot, and its
 * __call makes foreign calls. That offset is not calibrated, so global_State is searched for a
 * reference to a small table whose __call is a builtin.
 */
static void learn_ffi_call(const struct lj_view *lua, uint64_t global)
{
	size_t end = MIN(lua->build->jit ?: lua->layout->dispatch, LJ_GLOBAL_SPAN);

	for (size_t at = 0; at < end && !lua->state->builtins->ffi_call;
	     at += LJ_REF_SIZE(lua->layout)) {
		uint64_t table = lj_read_ref(lua, global + at);

		if (lj_is(lua, table, LJ_TABLE) &&
		    memory_number(lua->memory, table + LJ_TABLE_HASH_MASK(lua->layout), 4) <
			    METATABLE_NODES_MAX)
			lua->state->builtins->ffi_call =
				builtin_id(lua, lj_table_field(lua, table, "__call"));
	}
}

const char *lj_builtin_name(const struct lj_view *lua, const struct lj_vm *vm, uint8_t id)
{
	struct lj_builtins *builtins = lua->state->builtins;
	/*
	 * The first library to use a name gets it without a prefix. _G comes last, because programs
	 * put aliases there.
	 */
	static const char *const libraries[] = { "string",	  "table", "math",    "coroutine",
						 "bit",		  "io",	   "os",      "jit",
						 "ffi",		  "debug", "package", "jit.util",
						 "string.buffer", "_G" };

	if (builtins->names[id] || !vm)
		return builtins->names[id];
	if (builtins->learnt && builtins->modules_hash == vm->modules_hash)
		return NULL;
	builtins->learnt = true;
	builtins->modules_hash = vm->modules_hash;
	for (size_t i = 0; i < G_N_ELEMENTS(libraries); i++)
		learn_library(lua, vm->modules, libraries[i]);
	learn_buffer_methods(lua, vm->modules);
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

/*
 * The call site's name for a function that is not Lua, or NULL. If the variable holds a Lua
 * function, that has made a tail call, and the name is not the callee's.
 */
static const char *called_name(const struct lj_view *lua, const struct lj_callsite *site,
			       bool allow_parameter)
{
	struct lj_callee called = site ? lj_callsite_callee(lua, site) : (struct lj_callee){};
	g_autofree char *name = called.name;

	if (!name || (called.is_parameter && !allow_parameter))
		return NULL;
	return lj_closure(lua, called.closure).proto ? NULL : keep(lua, name);
}

/*
 * A function declared with ffi.cdef() has its name in CType.name, whatever variable holds it. A
 * trace's map supplies the type's @id; otherwise it is that of the cdata at the call site.
 */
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

/* With --native the symbol is preferred, to match the C frames; otherwise the call site's name. */
static const char *c_function_name(const struct lj_view *lua, const struct lj_vm *vm,
				   const struct lj_frame *frame, const struct lj_callsite *site)
{
	uint64_t address = frame->address;
	struct lj_holder holder;
	const char *called = called_name(lua, site, false);
	char number[sizeof("0x") + 16];
	struct symbol symbol;

	if (lj_holder_of_c_closure(lua, vm, frame, &holder) == LJ_HELD)
		called = keep(lua, holder.is_key_shared ? holder.path : holder.key);
	if (called && !native_wanted(lua->process))
		return called;
	if (symbols_name(lua->memory, address, &symbol) && (symbol.is_named || !called))
		return keep(lua, symbol.name);
	g_snprintf(number, sizeof(number), "0x%lx", address);
	return called ?: keep(lua, number);
}

/* The path of the file that holds a C function. Only --native is worth opening the file for. */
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

static struct function c_function(const struct lj_view *lua, const struct lj_vm *vm,
				  const struct lj_frame *frame, const struct lj_callsite *site)
{
	uint64_t address = frame->address;
	void *key = GSIZE_TO_POINTER(address + lj_c_closure_purpose(lua, frame->function));
	struct function *function = g_hash_table_lookup(lua->state->builtins->c_functions, key);
	const char *file = binary_at(lua, address);

	/*
	 * The name is worked out again if the file has become known, or another has been loaded
	 * there.
	 */
	if (function && !strcmp(function->file, file))
		return *function;
	function = g_new0(struct function, 1);
	function->kind = FUNCTION_NATIVE;
	function->file = keep(lua, file);
	function->name = c_function_name(lua, vm, frame, site);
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
		return c_function(lua, vm, frame, site);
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
