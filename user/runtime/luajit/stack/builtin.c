// SPDX-License-Identifier: GPL-2.0-only
/*
 * Names the frames that are not Lua functions', with what ../builtins/ has found out.
 *
 * A call through the FFI shows up as the builtin ffi_meta___call (lib_ffi.c), and is named after
 * the C declaration of the function that it calls.
 */
#include "runtime/luajit/builtins/builtins.h"

#include "base/text.h"
#include "profile/identity.h"
#include "runtime/luajit/ctype.h"

#include <string.h>

#define REMEMBERED_MAX 16384 /* texts kept before all are dropped */

struct lj_builtins *lj_builtins_new(void)
{
	struct lj_builtins *builtins = g_new0(struct lj_builtins, 1);

	builtins->holders = lj_holders_new();
	builtins->c_functions = lj_c_functions_new();
	builtins->texts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	return builtins;
}

void lj_builtins_free(struct lj_builtins *builtins)
{
	lj_holders_free(builtins->holders);
	lj_c_functions_free(builtins->c_functions);
	g_hash_table_unref(builtins->texts);
	g_free(builtins);
}

void lj_builtins_trim(struct lj_builtins *builtins)
{
	if (g_hash_table_size(builtins->texts) < REMEMBERED_MAX)
		return;
	lj_c_functions_forget(builtins->c_functions);
	g_hash_table_remove_all(builtins->texts);
}

const char *lj_builtins_keep(const struct lj_view *lua, const char *text)
{
	GHashTable *texts = lua->state->builtins->texts;
	char *kept = g_hash_table_lookup(texts, text);

	if (!kept) {
		kept = g_strdup(text);
		g_hash_table_add(texts, kept);
	}
	return kept;
}

static uint8_t id_of(const struct lj_libraries *libraries, const char *full_name)
{
	for (int id = 0; id < LJ_BUILTIN_IDS; id++)
		if (!strcmp(libraries->names[id].full, full_name))
			return id;
	return 0;
}

void lj_builtins_learn(const struct lj_view *lua, const struct lj_vm *vm)
{
	struct lj_builtins *builtins = lua->state->builtins;
	struct lj_libraries *libraries = &builtins->libraries;

	if (libraries->is_known || !vm ||
	    !lj_libraries_read(lua->process, vm->config.interpreter, libraries))
		return;
	builtins->ffi_call = id_of(libraries, "cdata.__call");
	builtins->dofile = id_of(libraries, "_G.dofile");
	builtins->loadfile = id_of(libraries, "_G.loadfile");
	builtins->load = id_of(libraries, "_G.load");
	builtins->loadstring = id_of(libraries, "_G.loadstring");
	builtins->wrapped = id_of(libraries, "coroutine.wrap_aux");
}

static const struct lj_builtin_names *names_of(const struct lj_view *lua, const struct lj_vm *vm,
					       uint8_t id)
{
	lj_builtins_learn(lua, vm);
	return &lua->state->builtins->libraries.names[id];
}

const char *lj_builtin_name(const struct lj_view *lua, const struct lj_vm *vm, uint8_t id)
{
	const char *name = names_of(lua, vm, id)->shown;

	return *name ? name : NULL;
}

const char *lj_builtin_full_name(const struct lj_view *lua, const struct lj_vm *vm, uint8_t id)
{
	const char *name = names_of(lua, vm, id)->full;

	return *name ? name : NULL;
}

uint8_t lj_builtin_ffi_call(const struct lj_view *lua, const struct lj_vm *vm)
{
	lj_builtins_learn(lua, vm);
	return lua->state->builtins->ffi_call;
}

bool lj_builtin_calls_ffi(const struct lj_view *lua, uint8_t id)
{
	return id > LJ_ID_C && id == lua->state->builtins->ffi_call;
}

const char *lj_called_name(const struct lj_view *lua, const struct lj_callsite *site,
			   bool allow_parameter)
{
	struct lj_callee called = site ? lj_callsite_callee(lua, site) : (struct lj_callee){};
	g_autofree char *name = called.name;

	if (!name || (called.is_parameter && !allow_parameter))
		return NULL;
	return lj_closure(lua, called.closure).proto ? NULL : lj_builtins_keep(lua, name);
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
	return name ? lj_builtins_keep(lua, name) : lj_called_name(lua, site, true);
}

/* A function that its author has named, who may have chosen the name of a builtin. */
static struct function namesake(const char *name, const char *kind)
{
	return (struct function){ name, .kind = FUNCTION_BUILTIN, .name_rank = NAME_IS_IDENTITY,
				  .fingerprint = row_id_of_text(0, kind) };
}

struct function lj_builtin_function(const struct lj_view *lua, const struct lj_vm *vm,
				    const struct lj_frame *frame, uint16_t foreign,
				    const struct lj_callsite *site)
{
	const char *name, *own = NULL;

	if (frame->id == LJ_ID_C)
		return lj_c_function(lua, vm, frame, site).function;
	name = lj_builtin_name(lua, vm, frame->id);
	if (lj_builtin_calls_ffi(lua, frame->id)) {
		/* With C frames, a foreign function is there under its own symbol. */
		if (vm && !native_wanted(lua->process))
			own = foreign_name(lua, vm, foreign, site);
		if (own)
			return namesake(own, "foreign");
		name = "(ffi call)";
	} else if (frame->id == lua->state->builtins->wrapped) {
		/* Each call of coroutine.wrap() makes another function, which its variable names. */
		own = lj_called_name(lua, site, false);
		if (own)
			return namesake(own, "wrapped");
	}
	if (name)
		return (struct function){ name, .kind = FUNCTION_BUILTIN };
	/* It is of a fork whose additions are not known. Its id keeps it apart from the others. */
	name = lj_called_name(lua, site, false);
	return (struct function){ name ?: "(builtin)", .kind = FUNCTION_BUILTIN,
				  .name_rank = name != NULL, .fingerprint = frame->id };
}
