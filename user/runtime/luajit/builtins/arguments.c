// SPDX-License-Identifier: GPL-2.0-only
/*
 * Some frames say little without their first argument: which module is being loaded, or which of
 * the host's functions is being called.
 *
 *   require -> package.loader_lua     becomes   require -> (loading a.b)
 *   require -> a loader in Lua                  require -> (loading a.b) -> that loader
 *   require -> a main chunk                     require -> that chunk, named (module a.b)
 *   dofile, loadfile or load, on top            dofile -> (parsing a/b.lua)
 *   vim.call                                    expand
 *
 * The argument must be that of the sample's moment, so its slot is read from the record alone,
 * unless that is a poll's, which is named at once. The probe pins the string too: see
 * lj_pin_argument() in <vmtop/luajit/capture.h>.
 */
#include "runtime/luajit/builtins/builtins.h"

#include "profile/identity.h"

#include <string.h>

#define FOLDER_FILE "/init.lua"

/* The object in a slot of a frame at the moment of the sample, if it is of this type; or 0. */
static uint64_t slot_as(const struct lj_stack *stack, unsigned int index, uint64_t slot,
			enum lj_type type)
{
	const struct lj_view *lua = stack->lua;
	uint64_t address = stack->frames[index].raw.base + LJ_SLOT_SIZE * slot;

	if (!vmtop_copied(stack->record, address, LJ_SLOT_SIZE) && !lj_stack_is_polled(stack))
		return 0;
	return lj_value_as(lua->layout, memory_number(lua->memory, address, LJ_SLOT_SIZE), type);
}

/*
 * Whether a string in a frame's slot may be read. One that the probe has not pinned may have been
 * freed, and another put in its place. That is risked only for a caller that is beyond the probe's
 * reach, as an outer call mostly outlasts the wait. A vararg frame takes two of its pins.
 */
static bool is_trusted(const struct lj_stack *stack, unsigned int index, uint64_t string)
{
	const struct lj_view *lua = stack->lua;

	if (lj_stack_is_polled(stack) ||
	    vmtop_copied(stack->record, string, lua->layout->string_data))
		return true;
	return index > lua->process->config.lua.pins / 2;
}

/* An argument if that is a string, or NULL. The caller frees it. */
static char *argument_of(const struct lj_stack *stack, unsigned int index, uint64_t slot)
{
	uint64_t string = slot_as(stack, index, slot, LJ_STRING);
	char *text;

	if (!is_trusted(stack, index, string))
		return NULL;
	text = lj_string(stack->lua, string, LJ_PINNED_ARGUMENT);
	if (text && !*text)
		g_clear_pointer(&text, g_free);
	return text;
}

/*
 * Programs replace require() by wrappers, so it is known by its slots: lj_cf_package_require() in
 * lib_package.c keeps the name in the first, and package.loaded in the second.
 */
bool lj_is_requiring(const struct lj_stack *stack, unsigned int index)
{
	return index && stack->frames[index].raw.id == LJ_ID_C && stack->vm && stack->vm->modules &&
	       slot_as(stack, index, 1, LJ_TABLE) == stack->vm->modules &&
	       slot_as(stack, index, 0, LJ_STRING);
}

/* A stripped function has no first line, but only a main chunk is certain to be function(...). */
static bool is_main_chunk(const struct lj_view *lua, const struct lj_proto *proto)
{
	if (!proto || proto->is.first_line || proto->is.parameters)
		return false;
	return proto->is.lines ||
	       memory_number(lua->memory, proto->address + LJ_PROTO_FLAGS(lua->layout), 1) &
		       PROTO_VARARG;
}

/*
 * The end of a path, as much as tells a plugin's file from another's: the module's own part, below
 * a folder named lua, or else the file with its two folders, as in "fugitive/plugin/main.lua".
 */
static const char *short_path(const char *path)
{
	const char *modules = g_strrstr(path, "/lua/"), *end = path + strlen(path);

	if (modules && strcmp(modules, "/lua" FOLDER_FILE) != 0)
		return modules + strlen("/lua/");
	for (int slashes = 0; end > path; end--)
		if (end[-1] == '/' && ++slashes == 3)
			break;
	return g_str_has_prefix(end, "./") && strchr(end + 2, '/') ? end + 2 : end;
}

static const char *keep_formatted(const struct lj_view *lua, const char *what, const char *name)
{
	g_autofree char *text = g_strdup_printf("(%s %s)", what, name);

	return lj_builtins_keep(lua, text);
}

/* A bundle or a loader may give several modules one chunk name and one text, so the name counts. */
static void name_module(const struct lj_view *lua, struct function *chunk, const char *module)
{
	chunk->name = keep_formatted(lua, "module", module);
	chunk->name_rank = NAME_IS_IDENTITY;
}

/* A chunk that was not required has its file to go by, which says nothing if that is init.lua. */
static void name_by_folder(const struct lj_view *lua, struct function *function)
{
	g_autofree char *folder = NULL;
	const char *path;

	if (!function->file || !g_str_has_suffix(function->file, FOLDER_FILE))
		return;
	path = short_path(function->file);
	folder = g_strndup(path, strlen(path) - strlen(FOLDER_FILE));
	/* The folder of "./init.lua" says nothing either. */
	if (folder[strspn(folder, "./")])
		name_module(lua, function, folder);
}

/* The named frames that are being revised. Working outermost first keeps the indexes below valid. */
struct revision {
	const struct lj_stack *stack;
	struct sample *sample;
	struct sample_frame *named;
	bool is_loading; /* further out, and no main chunk has begun since */
};

static size_t size_from(const struct revision *revision, const struct sample_frame *frame)
{
	const struct sample *sample = revision->sample;

	return (sample->frames + sample->frame_count - frame) * sizeof(*frame);
}

/* Puts a frame just inside the one at @index. */
static void add_inside(struct revision *revision, unsigned int index, const char *what,
		       const char *name)
{
	struct sample_frame *frame = &revision->named[index];

	/* The rest of the room may be needed for a marker and the outermost frames. */
	if (revision->sample->frame_count >= PROFILE_MAX_FRAMES - LJ_OUTERMOST_KEPT - 1)
		return;
	memmove(frame + 1, frame, size_from(revision, frame));
	revision->sample->frame_count++;
	*frame = (struct sample_frame){
		{ keep_formatted(revision->stack->lua, what, name), .kind = FUNCTION_BUILTIN },
		.stack_address = frame[1].stack_address,
	};
}

/* With --native a frame stays, as the C frames around it do. */
static void drop(struct revision *revision, unsigned int index)
{
	struct sample_frame *frame = &revision->named[index];

	if (native_wanted(revision->stack->lua->process))
		return;
	memmove(frame, frame + 1, size_from(revision, frame + 1));
	revision->sample->frame_count--;
}

static void revise_require(struct revision *revision, unsigned int index)
{
	const struct lj_stack *stack = revision->stack;
	g_autofree char *module = argument_of(stack, index, 0);
	struct function *require = &revision->named[index].function;
	unsigned int callee = index - 1;

	/* Behind a wrapper, no table holds it. */
	if (!native_wanted(stack->lua->process))
		*require = (struct function){ "require", require->file, .kind = FUNCTION_NATIVE };
	if (!module)
		return;
	/* A host that has its modules built in runs their chunks from a C function in preload. */
	while (callee && stack->frames[callee].raw.id == LJ_ID_C && !lj_is_requiring(stack, callee))
		callee--;
	if (is_main_chunk(stack->lua, stack->frames[callee].proto)) {
		struct function *chunk = &revision->named[callee].function;
		struct lj_proto *proto = stack->frames[callee].proto;

		name_module(stack->lua, chunk, module);
		/* It serves the samples that lack the argument. */
		if (!proto->function.name)
			lj_proto_set_name(proto, chunk->name, chunk->name_rank);
	} else {
		add_inside(revision, index, "loading", module);
		revision->is_loading = true;
	}
}

/*
 * Whether a C function that C called says no more than its neighbour: the closure that wraps it, or
 * the Lua function that it calls, as Tarantool's execute_lua_call() does.
 */
static bool is_go_between(const struct lj_stack *stack, unsigned int index)
{
	const struct lj_named_frame *frame = &stack->frames[index];

	if (index + 1 == stack->count || frame[1].raw.id != LJ_ID_C)
		return false;
	if (lj_c_closure_wraps(stack->lua, frame[1].raw.function, frame->raw.function))
		return true;
	/* Under require it opens a module, and its symbol says which. */
	return index && frame[-1].proto && !lj_is_requiring(stack, index + 1);
}

static void revise_c_function(struct revision *revision, unsigned int index)
{
	const struct lj_stack *stack = revision->stack;
	const struct lj_frame *frame = &stack->frames[index].raw;
	enum lj_c_role role = lj_c_function(stack->lua, stack->vm, frame, NULL).role;
	struct function *function = &revision->named[index].function;
	g_autofree char *argument = NULL;

	if (role == LJ_C_GLUE || role == LJ_C_LOADER)
		argument = argument_of(stack, index, 0);
	if (role == LJ_C_GLUE && argument) {
		function->name = lj_builtins_keep(stack->lua, argument);
		function->name_rank = NAME_IS_IDENTITY;
		/* The binary may have a lua_CFunction of the same name. */
		function->fingerprint = row_id_of_text(0, "glue");
	} else if (role == LJ_C_LOADER && revision->is_loading) {
		drop(revision, index);
	} else if (role == LJ_C_LOADER && argument) {
		add_inside(revision, index, "loading", argument);
	} else if (role == LJ_C_NAMELESS && is_go_between(stack, index)) {
		drop(revision, index);
	}
}

/* dofile() is on top only while it reads and parses, and the others do nothing else. */
static void revise_builtin(struct revision *revision, unsigned int index)
{
	const struct lj_stack *stack = revision->stack;
	const struct lj_builtins *builtins = stack->lua->state->builtins;
	uint32_t id = stack->frames[index].raw.id;
	g_autofree char *argument = NULL;

	if (id == builtins->loadfile || (id == builtins->dofile && !index)) {
		argument = argument_of(stack, index, 0);
		if (argument)
			add_inside(revision, index, "parsing", short_path(argument));
	} else if (id == builtins->load || id == builtins->loadstring) {
		/* A cache of bytecode, such as vim.loader, gives the chunk's name as "@PATH". */
		argument = argument_of(stack, index, 1);
		if (argument && *argument == '@')
			add_inside(revision, index, "parsing", short_path(argument + 1));
	}
}

void lj_stack_name_by_arguments(const struct lj_stack *stack, struct sample *sample)
{
	struct revision revision = { stack, sample,
				     sample->frames + sample->frame_count - stack->count };
	struct lj_sample_text *text = &stack->lua->state->text;

	for (unsigned int i = stack->count; i--;) {
		const struct lj_named_frame *frame = &stack->frames[i];
		struct function *function = &revision.named[i].function;

		if (frame->builtin)
			continue;
		if (is_main_chunk(stack->lua, frame->proto)) {
			revision.is_loading = false;
			if (frame->proto->is.lines && function->name_rank != NAME_IS_IDENTITY)
				name_by_folder(stack->lua, function);
		} else if (lj_is_requiring(stack, i)) {
			revise_require(&revision, i);
		} else if (frame->raw.id == LJ_ID_C) {
			revise_c_function(&revision, i);
		} else if (frame->raw.id > LJ_ID_C) {
			revise_builtin(&revision, i);
		}
	}
	/* The marker of a polled trace lies just inside the frames, and bears the innermost's name. */
	if (stack->is_whole_trace && stack->count && revision.named->function.name)
		g_snprintf(text->whole_trace, sizeof(text->whole_trace), "[%.*s" WHOLE_TRACE_SUFFIX,
			   TEXT_NAME_MAX, revision.named->function.name);
}
