// SPDX-License-Identifier: GPL-2.0-only
/*
 * A C closure is named after the field that holds it, which its author chose. One that no table
 * holds is named after its call site, and failing that by its symbol. With --native the symbol
 * comes first, to match the C frames, unless it may be that of several held closures.
 *
 * The upvalues of a closure may decide what it does: a binding generator has one C function for
 * all. So only a C function with no upvalues is remembered by its address, and any other by the
 * address of its closure.
 */
#include "runtime/luajit/builtins/builtins.h"

#include "process/symbols.h"
#include "profile/identity.h"
#include "runtime/luajit/heap/shape.h"

#include <string.h>

#define REMEMBERED_MAX 4096

/* A C function that makes a closure at each call is not worth a search for each of those. */
#define SEARCHES_MAX 4

#define USERDATA_FILE 1 /* UDTYPE_IO_FILE in lj_obj.h */
#define LOADERS_MAX 32

enum rank {
	RANK_SYMBOL = 1,
	RANK_CALL_SITE,
};

struct known {
	struct lj_c_function named;
	uint64_t address, purpose;
	bool is_searched; /* a table holds it, or none does */
	bool is_final;
};

struct lj_c_functions {
	GHashTable *known;    /* to a struct known */
	GHashTable *searches; /* from a C function's address to the number that were in vain */
};

/* The paths of the functions that call whichever function of the host their argument names. */
static const char *const glue[] = {
	"vim.call",		  /* Neovim's nlua_call(), behind all of vim.fn */
	"box.internal.func_call", /* Tarantool's lbox_func_call(), behind box.func.NAME:call() */
	NULL,
};

struct lj_c_functions *lj_c_functions_new(void)
{
	struct lj_c_functions *functions = g_new0(struct lj_c_functions, 1);

	functions->known = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	functions->searches = g_hash_table_new(NULL, NULL);
	return functions;
}

void lj_c_functions_free(struct lj_c_functions *functions)
{
	g_hash_table_unref(functions->known);
	g_hash_table_unref(functions->searches);
	g_free(functions);
}

void lj_c_functions_forget(struct lj_c_functions *functions)
{
	g_hash_table_remove_all(functions->known);
	if (g_hash_table_size(functions->searches) >= REMEMBERED_MAX)
		g_hash_table_remove_all(functions->searches);
}

static uint64_t upvalue_count(const struct lj_view *lua, uint64_t closure)
{
	return memory_number(lua->memory, closure + LJ_FUNCTION_UPVALUE_COUNT(lua->layout), 1);
}

bool lj_c_closure_wraps(const struct lj_view *lua, uint64_t closure, uint64_t wrapped)
{
	for (uint64_t i = 0; i < upvalue_count(lua, closure); i++)
		if (lj_c_upvalue(lua->memory, lua->layout, closure, i, LJ_FUNCTION) == wrapped)
			return true;
	return false;
}

/* io_file_iter() in lib_io.c, which io.lines() returns, has the file as its first upvalue. */
static bool is_lines_iterator(const struct lj_view *lua, uint64_t closure)
{
	uint64_t file = lj_c_upvalue(lua->memory, lua->layout, closure, 0, LJ_USERDATA);

	return lj_is(lua, file, LJ_USERDATA) &&
	       memory_number(lua->memory, file + LJ_USERDATA_KIND(lua->layout), 1) == USERDATA_FILE;
}

static uint64_t environment_of(const struct lj_view *lua, uint64_t closure)
{
	return lj_read_ref(lua, closure + LJ_FUNCTION_ENVIRONMENT(lua->layout));
}

/*
 * The name of one of package_loaders[] in lib_package.c, or NULL. Their environment is the package
 * table, and they stay in their order when a program adds loaders of its own.
 */
static const char *loader_name(const struct lj_view *lua, uint64_t closure)
{
	static const char *const names[] = { "package.loader_preload", "package.loader_lua",
					     "package.loader_c", "package.loader_croot" };
	const struct lj_layout *layout = lua->layout;
	uint64_t package = environment_of(lua, closure);
	uint64_t loaders = lj_table_object(lua, package, "loaders", LJ_TABLE);
	uint64_t size = memory_number(lua->memory, loaders + LJ_TABLE_ARRAY_SIZE(layout), 4);
	uint64_t array = lj_read_ref(lua, loaders + LJ_TABLE_ARRAY(layout));
	size_t count = 0, position = 0;

	for (uint64_t i = 1; loaders && i < MIN(size, LOADERS_MAX); i++) {
		uint64_t value = memory_number(lua->memory, array + LJ_SLOT_SIZE * i, LJ_SLOT_SIZE);
		uint64_t loader = lj_value_as(layout, value, LJ_FUNCTION);

		if (lj_closure(lua, loader).id != LJ_ID_C || environment_of(lua, loader) != package)
			continue;
		count++;
		if (loader == closure)
			position = count;
	}
	if (!position)
		return NULL;
	return count == G_N_ELEMENTS(names) ? names[position - 1] : "package.loader";
}

/* The path of the file that holds a C function. Only --native is worth opening the file for. */
static const char *binary_at(const struct lj_view *lua, uint64_t address)
{
	const struct mapping *mapping;

	if (native_wanted(lua->process)) {
		const struct code *code = symbols_code(lua->memory, address);

		mapping = code ? &code->mapping : NULL;
	} else {
		mapping = symbols_mapping(lua->memory, address);
	}
	return mapping ? mapping->path : "";
}

/* Tells C functions of one name apart, in the same way in every run. */
static uint64_t fingerprint_of(const struct lj_view *lua, const struct known *known)
{
	return row_id(known->purpose, lj_file_offset(lua, known->address));
}

static void set_name(const struct lj_view *lua, struct known *known, const char *name)
{
	struct function *function = &known->named.function;

	*function = (struct function){ lj_builtins_keep(lua, name), function->file,
				       .kind = FUNCTION_NATIVE };
	known->named.role = LJ_C_PLAIN;
	known->is_final = true;
}

/* Reading the maps is throttled, so a new library may have been found only since binary_at(). */
static void set_symbol(const struct lj_view *lua, struct known *known, const struct symbol *symbol)
{
	known->named.function.file = lj_builtins_keep(lua, symbol->file);
	set_name(lua, known, symbol->name);
}

static bool has_symbol(const struct lj_view *lua, uint64_t address, struct symbol *symbol)
{
	return symbols_name(lua->memory, address, symbol) && symbol->is_named;
}

static void name_by_holder(const struct lj_view *lua, struct known *known,
			   const struct lj_holder *holder)
{
	struct function *function = &known->named.function;
	struct symbol symbol;

	if (native_wanted(lua->process) && !holder->is_code_shared &&
	    has_symbol(lua, known->address, &symbol)) {
		set_symbol(lua, known, &symbol);
	} else if (!holder->is_key_shared) {
		set_name(lua, known, holder->key);
	} else {
		set_name(lua, known, holder->path);
		/* Its table has no name to tell it from the other by. */
		if (!strcmp(holder->path, holder->key))
			function->fingerprint = fingerprint_of(lua, known);
		function->name_rank = NAME_IS_IDENTITY;
	}
	if (g_strv_contains(glue, holder->path))
		known->named.role = LJ_C_GLUE;
}

static void search(const struct lj_view *lua, const struct lj_vm *vm, const struct lj_frame *frame,
		   struct known *known)
{
	GHashTable *searches = lua->state->builtins->c_functions->searches;
	void *key = GSIZE_TO_POINTER(frame->address);
	guint in_vain = GPOINTER_TO_UINT(g_hash_table_lookup(searches, key));
	const char *loader = loader_name(lua, frame->function);
	struct lj_holder holder;
	enum lj_holding holding;

	if (loader || is_lines_iterator(lua, frame->function)) {
		set_name(lua, known, loader ?: "io.lines_aux");
		known->named.role = loader ? LJ_C_LOADER : LJ_C_PLAIN;
		known->is_searched = true;
		return;
	}
	holding = lj_holder_of_c_closure(lua, vm, frame, in_vain < SEARCHES_MAX, &holder);
	known->is_searched = holding != LJ_NOT_SEARCHED;
	if (holding == LJ_HELD)
		name_by_holder(lua, known, &holder);
	if (holding != LJ_HELD || !holder.is_exact)
		g_hash_table_insert(searches, key, GUINT_TO_POINTER(in_vain + known->is_searched));
}

static void name_by_site_or_symbol(const struct lj_view *lua, const struct lj_frame *frame,
				   const struct lj_callsite *site, struct known *known)
{
	struct function *function = &known->named.function;
	const char *called = lj_called_name(lua, site, false);
	bool is_native = native_wanted(lua->process);
	bool has_upvalues = upvalue_count(lua, frame->function);
	struct symbol symbol;

	if (is_native && has_symbol(lua, frame->address, &symbol))
		return set_symbol(lua, known, &symbol);
	if (called) {
		set_name(lua, known, called);
		/* No table keeps this closure alive, so another may soon have its address. */
		known->is_final = !has_upvalues;
	} else if (!function->name) {
		g_autofree char *number = g_strdup_printf("0x%llx", frame->address);

		if (symbols_name(lua->memory, frame->address, &symbol))
			set_symbol(lua, known, &symbol);
		else
			set_name(lua, known, number);
		known->named.role = LJ_C_NAMELESS;
		known->is_final = false;
	}
	/* Until it has been searched for, its name is the likeliest link to its later samples. */
	if (is_native || (called && !known->is_searched))
		return;
	function->fingerprint = fingerprint_of(lua, known);
	if (has_upvalues)
		function->name_rank = NAME_IS_IDENTITY;
	else
		function->name_rank = called ? RANK_CALL_SITE : RANK_SYMBOL;
}

struct lj_c_function lj_c_function(const struct lj_view *lua, const struct lj_vm *vm,
				   const struct lj_frame *frame, const struct lj_callsite *site)
{
	GHashTable *all = lua->state->builtins->c_functions->known;
	void *key = GSIZE_TO_POINTER(upvalue_count(lua, frame->function) ? frame->function :
									   frame->address);
	uint64_t purpose = lj_c_closure_purpose(lua, frame->function);
	const char *file = binary_at(lua, frame->address);
	struct known *known = g_hash_table_lookup(all, key);

	/* Another closure may be there by now, or its file have become known or been replaced. */
	if (!known || known->address != frame->address || known->purpose != purpose ||
	    strcmp(known->named.function.file, file) != 0) {
		if (g_hash_table_size(all) >= REMEMBERED_MAX)
			lj_c_functions_forget(lua->state->builtins->c_functions);
		known = g_new(struct known, 1);
		*known = (struct known){ .named.function.file = lj_builtins_keep(lua, file),
					 .address = frame->address,
					 .purpose = purpose };
		g_hash_table_insert(all, key, known);
	}
	if (!known->is_searched) {
		known->is_final = false;
		search(lua, vm, frame, known);
	}
	if (!known->is_final && (site || !known->named.function.name))
		name_by_site_or_symbol(lua, frame, site, known);
	return known->named;
}
