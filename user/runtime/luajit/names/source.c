// SPDX-License-Identifier: GPL-2.0-only
/*
 * Names a function from its source: a file, or the chunk's name if it was loaded from a string.
 *
 * Each source is parsed once, and only its outline is kept. A chunk's name is the target's to
 * choose, so a file is opened as profile/source/source.h describes.
 */
#include "runtime/luajit/names/names.h"

#include "base/input_file.h"
#include "process/maps.h"
#include "profile/source/outline.h"
#include "profile/source/source.h"

#include <string.h>

#define CACHE_SIZE_MAX (16 << 20)
#define EVIDENCE_MAX 1024 /* constants, variables or numbers that are looked at */

/* A file may be edited and loaded again. That is likely if a function no longer fits it. */
#define OUTLINE_LIFE_NS (60 * NSEC_PER_SEC)
#define MISFIT_LIFE_NS (200 * NSEC_PER_MSEC)

/* Generated code is mostly short, and may differ from the last in a few letters alone. */
#define UNCACHED_STRING_MAX 4096

struct lj_sources {
	/* As of the last read, for the samples that are named after the process has ended. */
	struct fs_context *fs_context;
	char *program_folder; /* or NULL */
	GHashTable *by_chunk; /* of struct cached_outline */
	size_t size;
};

struct cached_outline {
	struct outline *outline; /* NULL if there is no source */
	uint64_t read_ns;
};

static void cached_outline_free(void *data)
{
	struct cached_outline *cached = data;

	outline_free(cached->outline);
	g_free(cached);
}

static void update_fs_context(struct lj_sources *sources, const struct process *process)
{
	struct fs_context *now = fs_context_new(process->pid);

	if (!now)
		return;
	g_clear_pointer(&sources->fs_context, fs_context_free);
	sources->fs_context = now;
}

struct lj_sources *lj_sources_new(const struct process *process)
{
	const struct mapping *program = process->maps ? process_program(process) : NULL;
	struct lj_sources *sources = g_new0(struct lj_sources, 1);

	sources->program_folder = program ? g_path_get_dirname(program->path) : NULL;
	sources->by_chunk =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, cached_outline_free);
	update_fs_context(sources, process);
	return sources;
}

void lj_sources_free(struct lj_sources *sources)
{
	g_clear_pointer(&sources->fs_context, fs_context_free);
	g_hash_table_unref(sources->by_chunk);
	g_free(sources->program_folder);
	g_free(sources);
}

/* "app.lua" for "app.bc", which is where luajit -b leaves the source of what it has compiled. */
static char *with_lua_extension(const char *file)
{
	const char *dot = strrchr(file, '.');
	size_t length = dot && !strchr(dot, '/') ? (size_t)(dot - file) : strlen(file);

	return g_strdup_printf("%.*s.lua", (int)length, file);
}

/*
 * Neovim's program holds some of its modules, under names such as "vim/shared.lua". It installs
 * their sources too, in the runtime folder that vim_getenv() (os/env.c) finds beside the program.
 */
static char *in_neovim_runtime(const struct lj_sources *sources, const char *file)
{
	g_autofree char *module = with_lua_extension(file);

	if (!sources->program_folder || !g_str_has_prefix(file, "vim/"))
		return NULL;
	return g_build_filename(sources->program_folder, "../share/nvim/runtime/lua", module, NULL);
}

static char *read_file(const struct lj_view *lua, struct lj_sources *sources,
		       const struct lj_proto *proto)
{
	const char *file = proto->function.file;
	g_autofree char *installed = in_neovim_runtime(sources, file);
	g_autofree char *compiled_from = proto->is.lines ? NULL : with_lua_extension(file);
	const char *paths[] = { installed, compiled_from ?: file };
	char *text = NULL;

	update_fs_context(sources, lua->process);
	for (size_t i = 0; i < G_N_ELEMENTS(paths) && !text && sources->fs_context; i++)
		if (paths[i])
			text = source_read_in(sources->fs_context, paths[i]);
	return text;
}

/* "@" starts a file's name and "=" a label: see lj_debug_shortname() in lj_debug.c. */
static bool is_from_file(const struct lj_proto *proto)
{
	return *proto->is.name_head == '@';
}

static struct outline *read_outline(const struct lj_view *lua, struct lj_sources *sources,
				    const struct lj_proto *proto)
{
	g_autofree char *text = NULL;

	if (is_from_file(proto))
		text = read_file(lua, sources, proto);
	else if (proto->is.name_length <= SOURCE_MAX_BYTES)
		text = lj_string(lua, proto->is.chunk_name, SOURCE_MAX_BYTES);
	return text ? outline_new(text) : NULL;
}

/* The chunk's outline, which is read again if it is older than @life_ns. It may be NULL. */
static const struct outline *outline_of(const struct lj_view *lua, struct lj_sources *sources,
					const struct lj_proto *proto, uint64_t life_ns)
{
	const struct lj_proto_identity *is = &proto->is;
	g_autofree char *key =
		is_from_file(proto) ? g_strconcat("@", proto->function.file, NULL) :
				      g_strdup_printf("%lx %x %x %s", is->chunk_name, is->name_hash,
						      is->name_length, proto->function.file);
	struct cached_outline *cached = g_hash_table_lookup(sources->by_chunk, key);

	if (cached && monotonic_ns() - cached->read_ns < life_ns)
		return cached->outline;
	if (sources->size > CACHE_SIZE_MAX) {
		g_hash_table_remove_all(sources->by_chunk);
		sources->size = 0;
	}
	cached = g_new0(struct cached_outline, 1);
	cached->outline = read_outline(lua, sources, proto);
	cached->read_ns = monotonic_ns();
	sources->size += sizeof(*cached) + strlen(key);
	sources->size += cached->outline ? cached->outline->size : 0;
	g_hash_table_insert(sources->by_chunk, g_steal_pointer(&key), cached);
	return cached->outline;
}

/* Leaves out a string that the source may have spelt with escapes. */
static void add_word(struct code_evidence *code, const char *word)
{
	size_t length = strlen(word);
	uint32_t hash = outline_hash(word, length);

	for (const char *at = word; *at; at++)
		if (!g_ascii_isgraph(*at) || strchr("\\'\"", *at))
			return;
	if (length && length < OUTLINE_WORD_MAX)
		g_array_append_val(code->words, hash);
}

static void add_objects(const struct lj_view *lua, const struct lj_proto *proto,
			struct code_evidence *code)
{
	code->is_whole = proto->bytes && proto->is.objects <= EVIDENCE_MAX;
	for (uint32_t i = 0; proto->bytes && i < MIN(proto->is.objects, EVIDENCE_MAX); i++) {
		uint64_t object = lj_proto_object(lua->layout, proto, i);
		g_autofree char *word = lj_string(lua, object, OUTLINE_WORD_MAX);

		if (word)
			add_word(code, word);
		else if (!lj_is(lua, object, LJ_PROTO) && !lj_is(lua, object, LJ_TABLE) &&
			 !lj_is(lua, object, LJ_CDATA))
			code->is_whole = false;
	}
}

static void add_variables(const struct lj_proto *proto, struct code_evidence *code)
{
	struct lj_locals locals = lj_locals_begin(proto);
	const char *name;

	for (int i = 0; i < EVIDENCE_MAX && lj_locals_next(&locals); i++)
		add_word(code, locals.name);
	/* A function also has the upvalues that only the functions inside it name. */
	if (code->counts.functions)
		return;
	for (uint32_t i = 0; (name = lj_upvalue_name(proto, i)); i++)
		add_word(code, name);
}

/* The number that an instruction has for an operand, by BCDEF in lj_bc.h. */
static bool number_operand(const struct lj_proto *proto, uint32_t instruction, double *number)
{
	uint64_t slot;

	switch (LJ_OPCODE(instruction)) {
	case LJ_OP_KSHORT:
		*number = (int16_t)LJ_OPERAND_D(instruction);
		return true;
	case LJ_OP_TGETB:
		*number = LJ_OPERAND_C(instruction);
		return true;
	case LJ_OP_ADDVN ... LJ_OP_MODNV:
		slot = lj_proto_number(proto, LJ_OPERAND_C(instruction));
		break;
	case LJ_OP_ISEQN:
	case LJ_OP_ISNEN:
	case LJ_OP_KNUM:
	case LJ_OP_USETN:
		slot = lj_proto_number(proto, LJ_OPERAND_D(instruction));
		break;
	default:
		return false;
	}
	memcpy(number, &slot, sizeof(*number));
	return true;
}

static void add_instructions(const struct lj_proto *proto, struct code_evidence *code)
{
	for (uint32_t at = 1; proto->bytes && at < proto->is.instructions; at++) {
		uint32_t instruction = lj_proto_instruction(proto, at), hash;
		uint32_t opcode = LJ_OPCODE(instruction);
		double number;

		code->counts.functions += opcode == LJ_OP_FNEW;
		code->counts.calls += opcode >= LJ_OP_CALLM && opcode <= LJ_OP_CALLT;
		code->counts.tables += opcode == LJ_OP_TNEW || opcode == LJ_OP_TDUP;
		if (code->numbers->len == EVIDENCE_MAX ||
		    !number_operand(proto, instruction, &number))
			continue;
		hash = outline_hash_number(number);
		g_array_append_val(code->numbers, hash);
	}
}

static bool is_vararg(const struct lj_view *lua, const struct lj_proto *proto)
{
	size_t flags = LJ_PROTO_FLAGS(lua->layout);

	if (proto->bytes)
		return proto->bytes[flags] & PROTO_VARARG;
	return memory_number(lua->memory, proto->address + flags, 1) & PROTO_VARARG;
}

static bool name_from_outline(const struct lj_view *lua, const struct outline *outline,
			      struct lj_proto *proto)
{
	g_autoptr(GArray) words = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	g_autoptr(GArray) numbers = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	struct code_evidence code = { .first_line = proto->is.first_line,
				      .last_line = proto->is.first_line + proto->is.line_count,
				      .parameters = proto->is.parameters,
				      .words = words,
				      .numbers = numbers };
	const struct definition *definition;

	if (!outline)
		return false;
	code.is_vararg = is_vararg(lua, proto);
	add_objects(lua, proto, &code);
	add_instructions(proto, &code);
	add_variables(proto, &code);
	definition = outline_find(outline, &code);
	if (definition)
		lj_proto_set_name(proto, definition->name, LJ_NAME_DEFINED);
	return definition;
}

void lj_name_from_source(const struct lj_view *lua, struct lj_sources *sources,
			 struct lj_proto *proto)
{
	bool is_cached = is_from_file(proto) || proto->is.name_length > UNCACHED_STRING_MAX;
	uint64_t life_ns = is_cached ? OUTLINE_LIFE_NS : 0;

	if (*proto->is.name_head == '=' ||
	    name_from_outline(lua, outline_of(lua, sources, proto, life_ns), proto))
		return;
	if (is_cached)
		name_from_outline(lua, outline_of(lua, sources, proto, MISFIT_LIFE_NS), proto);
}
