// SPDX-License-Identifier: GPL-2.0-only
/*
 * A builtin ("fast function") has a number, GCfuncC.ffid, and no name. The numbers are handed out
 * when LuaJIT is built, and differ between builds. The libraries' tables cannot be relied on for
 * them: a program may empty or replace those, and some builtins are in none.
 *
 * But the binary holds the script from which lj_lib_register() in lj_lib.c fills each library: the
 * arrays lj_lib_init_* of lj_libdef.h, which host/buildvm_lib.c writes. One is laid out as
 *
 *   first ffid | first GG_State.bcff | number of fields | entries... | LIBINIT_END
 *
 * and each function's entry has its name and takes the next ffid. The arrays have no symbols in a
 * stripped binary. So that of the base library is found by its first bytes, and each offset around
 * it is tried as the start of another. It is one if it parses, and has as many fields as it says.
 */
#include "runtime/luajit/builtins/libraries.h"

#include "process/file_cache.h"
#include "process/memory.h"

#include <string.h>
#include <vmtop/luajit/object.h>

/* LIBINIT_* in lj_lib.h. A lower byte is a kind in its top two bits, and the length of a text. */
enum {
	INIT_LENGTH = 0x3f,
	INIT_STRING = 0xc0,
	INIT_LUA = 0xf9,
	INIT_SET,
	INIT_NUMBER,
	INIT_COPY,
	INIT_LAST_CLOSURE,
	INIT_SKIP_ID,
	INIT_END,
};

#define HEADER_SIZE 3
#define SCRIPT_SIZE_MAX 2048
#define ENTRIES_MAX 64
#define KGC_STRING 5 /* BCDUMP_KGC_STR in lj_bcdump.h */

/* The base library's first function, and the first of the names of types that type() returns. */
#define ANCHOR                                                                                     \
	"\x46"                                                                                     \
	"assert\xc3nil"
#define REACH (128U << 10) /* searched on each side of it; the linker keeps them within 16 KB */
#define CHUNK_SIZE (256U << 10)
#define SEARCHED_MAX (256U << 20)
#define NEIGHBOURS 3 /* mappings searched on each side of the interpreter's */

struct entry {
	char name[LJ_BUILTIN_NAME_MAX]; /* empty if the library has no field for it */
	unsigned int id;		/* 0 for a builtin that is written in Lua */
};

struct script {
	size_t library; /* an index in the array below, or its length */
	unsigned int count;
	struct entry entries[ENTRIES_MAX];
};

/*
 * A script does not name its library, so that is the first one here whose member it has. This is
 * also the order in which libraries get to show a name without their prefix.
 */
static const struct library {
	const char *member, *prefix;
	bool needs_prefix;
} known_libraries[] = {
	{ "assert", "_G." },
	{ "gsub", "string." },
	{ "concat", "table." },
	{ "floor", "math." },
	{ "yield", "coroutine." },
	{ "tobit", "bit." },
	{ "popen", "io." },
	{ "getenv", "os." },
	{ "attach", "jit." },
	{ "cdef", "ffi." },
	{ "getinfo", "debug." },
	{ "funcinfo", "jit.util." },
	{ "new", "string.buffer." },
	{ "__call", "cdata." },
	{ "setvbuf", "file:" },
	{ "putf", "buffer:" },
	{ "__newindex", "clib:", true },
	{ "free", "callback:", true },
	{ "dumpstack", "jit.profile.", true },
	{ "getmetrics", "misc.", true },
	{ "report", "misc.sysprof.", true },
	{ "stop", "misc.memprof.", true },
	{ "start", "jit.opt.", true },
};

/*
 * The builtins with LJLIB_NOREG or LJLIB_NOREGUV in lib_*.c, which their scripts leave unnamed:
 * each by the one before it, under the name that jit.vmdef has for it.
 */
static const struct {
	const char *previous, *name;
} hidden_builtins[] = {
	{ "_G.pairs", "ipairs_aux" },
	{ "coroutine.resume", "coroutine.wrap_aux" },
	{ "string.match", "string.gmatch_aux" },
	{ "table.sort", "table.new" },
	{ "table.pack", "table.new" },
	{ "table.new", "table.clear" },
	/* OpenResty's. */
	{ "coroutine.wrap", "thread.exdata" },
	{ "thread.exdata", "thread.exdata2" },
	{ "table.concat", "table.clone" },
	{ "table.clone", "table.isarray" },
	{ "table.isarray", "table.nkeys" },
	{ "table.nkeys", "table.isempty" },
};

/* Past its end it gives zeros, and @at goes on growing. */
struct cursor {
	const uint8_t *bytes;
	size_t at, size;
};

static uint8_t next_byte(struct cursor *cursor)
{
	size_t at = cursor->at++;

	return at < cursor->size ? cursor->bytes[at] : 0;
}

static uint32_t next_uleb128(struct cursor *cursor)
{
	uint32_t number = 0;

	for (unsigned int shift = 0; shift < 32; shift += 7) {
		uint8_t byte = next_byte(cursor);

		number |= (uint32_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			break;
	}
	return number;
}

/* A stripped prototype, as lj_bcread_proto() in lj_bcread.c reads it. Objects must be strings. */
static bool skip_prototype(struct cursor *cursor)
{
	size_t upvalues, objects, numbers, instructions;

	cursor->at += 3; /* flags, numparams and framesize */
	upvalues = next_byte(cursor);
	objects = next_uleb128(cursor);
	numbers = next_uleb128(cursor);
	instructions = next_uleb128(cursor);
	cursor->at += sizeof(uint32_t) * instructions + sizeof(uint16_t) * upvalues;
	for (; objects && cursor->at < cursor->size; objects--) {
		uint32_t kind = next_uleb128(cursor);

		if (kind < KGC_STRING)
			return false;
		cursor->at += kind - KGC_STRING;
	}
	/* The low bit marks a floating-point number, which has a second half. */
	for (; numbers && cursor->at < cursor->size; numbers--)
		if (next_uleb128(cursor) & 1)
			next_uleb128(cursor);
	return true;
}

static bool add_entry(struct cursor *cursor, size_t length, unsigned int id, struct script *script)
{
	struct entry *entry = &script->entries[script->count];

	if (script->count == ENTRIES_MAX || length >= sizeof(entry->name) || id >= LJ_BUILTIN_IDS)
		return false;
	for (size_t i = 0; i < length; i++) {
		entry->name[i] = (char)next_byte(cursor);
		if (!g_ascii_isalnum(entry->name[i]) && entry->name[i] != '_')
			return false;
	}
	entry->name[length] = '\0';
	entry->id = id;
	script->count++;
	return true;
}

static bool parse_script(struct cursor *cursor, struct script *script)
{
	unsigned int id = next_byte(cursor), fields = 0, promised;
	bool is_valid = id > LJ_ID_C;

	next_byte(cursor);
	promised = next_byte(cursor);
	script->count = 0;
	if (!promised || promised > ENTRIES_MAX)
		return false;
	while (is_valid && cursor->at < cursor->size) {
		uint8_t tag = next_byte(cursor);

		switch (tag) {
		case INIT_END:
			return fields == promised;
		case INIT_LUA:
			fields++;
			is_valid = add_entry(cursor, next_byte(cursor), 0, script) &&
				   skip_prototype(cursor);
			break;
		case INIT_SET:
			fields++;
			break;
		case INIT_NUMBER:
			cursor->at += sizeof(double);
			break;
		case INIT_COPY:
			cursor->at++;
			break;
		case INIT_LAST_CLOSURE:
			break;
		case INIT_SKIP_ID:
			is_valid = add_entry(cursor, 0, id++, script);
			break;
		case INIT_STRING ... INIT_LUA - 1:
			cursor->at += tag & INIT_LENGTH;
			break;
		default:
			fields += (tag & INIT_LENGTH) != 0;
			is_valid = tag && add_entry(cursor, tag & INIT_LENGTH, id++, script);
		}
	}
	return false;
}

static size_t library_of(const struct script *script)
{
	for (size_t library = 0; library < G_N_ELEMENTS(known_libraries); library++)
		for (unsigned int i = 0; i < script->count; i++)
			if (!strcmp(script->entries[i].name, known_libraries[library].member))
				return library;
	return G_N_ELEMENTS(known_libraries);
}

static void name_hidden(struct lj_builtin_names *names, const char *previous)
{
	for (size_t i = 0; i < G_N_ELEMENTS(hidden_builtins); i++) {
		if (strcmp(hidden_builtins[i].previous, previous) != 0)
			continue;
		g_strlcpy(names->full, hidden_builtins[i].name, sizeof(names->full));
		g_strlcpy(names->shown, hidden_builtins[i].name, sizeof(names->shown));
	}
}

/* @taken has the names that are shown so far. */
static void name_entries(const struct script *script, GHashTable *taken,
			 struct lj_libraries *libraries)
{
	const struct library *library = &known_libraries[script->library];

	for (unsigned int i = 0; i < script->count; i++) {
		const struct entry *entry = &script->entries[i];
		struct lj_builtin_names *names = &libraries->names[entry->id];
		bool is_bare =
			!library->needs_prefix && g_hash_table_add(taken, (char *)entry->name);

		if (!entry->id || *names->full)
			continue;
		if (!*entry->name) {
			name_hidden(names, names[-1].full);
			continue;
		}
		g_snprintf(names->full, sizeof(names->full), "%s%s", library->prefix, entry->name);
		g_strlcpy(names->shown, is_bare ? entry->name : names->full, sizeof(names->shown));
	}
}

static int compare_scripts(const void *a, const void *b)
{
	return COMPARE(((const struct script *)a)->library, ((const struct script *)b)->library);
}

void lj_libraries_parse(const uint8_t *bytes, size_t size, struct lj_libraries *libraries)
{
	g_autoptr(GArray) scripts = g_array_new(FALSE, FALSE, sizeof(struct script));
	g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
	struct script script;

	for (size_t at = 0; at + HEADER_SIZE < size && scripts->len < LJ_BUILTIN_IDS; at++) {
		struct cursor cursor = { bytes + at, .size = MIN(size - at, SCRIPT_SIZE_MAX) };

		if (!parse_script(&cursor, &script))
			continue;
		script.library = library_of(&script);
		if (script.library == G_N_ELEMENTS(known_libraries))
			continue;
		g_array_append_val(scripts, script);
		at += cursor.at - 1;
	}
	g_array_sort(scripts, compare_scripts);
	for_each_item(const struct script, found, scripts)
		name_entries(found, taken, libraries);
}

/* Sets *@anchor to the address of the base library's script, or leaves it. False if unreadable. */
static bool find_anchor(const struct process *process, const struct mapping *mapping,
			uint64_t *anchor)
{
	g_autofree uint8_t *bytes = g_malloc(CHUNK_SIZE);
	uint64_t end = MIN(mapping->end, mapping->start + SEARCHED_MAX);

	for (uint64_t at = mapping->start; at < end && !*anchor;
	     at += CHUNK_SIZE - sizeof(ANCHOR)) {
		size_t size = MIN(CHUNK_SIZE, end - at);
		const uint8_t *found;

		if (!process_read(process, bytes, at, size))
			return false;
		found = memmem(bytes, size, ANCHOR, strlen(ANCHOR));
		if (found)
			*anchor = at + (found - bytes);
	}
	return true;
}

/* False if the mapping cannot be read. */
static bool search_mapping(const struct process *process, const struct mapping *mapping,
			   struct lj_libraries *libraries)
{
	g_autofree uint8_t *bytes = NULL;
	uint64_t anchor = 0, start, end;

	if (!find_anchor(process, mapping, &anchor))
		return false;
	if (!anchor)
		return true;
	start = anchor - MIN(anchor - mapping->start, REACH);
	end = MIN(mapping->end, anchor + REACH);
	bytes = g_malloc(end - start);
	if (!process_read(process, bytes, start, end - start))
		return false;
	lj_libraries_parse(bytes, end - start, libraries);
	libraries->is_known = true;
	return true;
}

/*
 * Constants mostly follow the code. Some linkers put them before it, and old ones in with it. A
 * packed program has them in memory with no file.
 */
static void search_binary(const struct process *process, const struct mapping *code,
			  struct lj_libraries *libraries)
{
	static const int order[] = { 1, 2, NEIGHBOURS, -1, -2, -NEIGHBOURS, 0 };
	const struct mapping *first = (const struct mapping *)process->maps->data;

	for (size_t i = 0; i < G_N_ELEMENTS(order) && !libraries->is_known; i++) {
		size_t index = code - first + order[i];
		const struct mapping *mapping = index < process->maps->len ? first + index : NULL;

		if (!mapping || !mapping->readable || mapping->writable)
			continue;
		if (mapping->inode != code->inode && (mapping->inode || *mapping->path))
			continue;
		if (!search_mapping(process, mapping, libraries))
			return;
	}
	libraries->is_known = true;
}

bool lj_libraries_read(struct process *process, uint64_t interpreter,
		       struct lj_libraries *libraries)
{
	static const struct file_slot slot = { sizeof(struct lj_libraries) };
	const struct mapping *code = process_mapping(process, interpreter);
	struct lj_libraries *cached = code ? file_cache_facts(process, code, &slot) : NULL;

	if (!cached)
		return false;
	if (!cached->is_known)
		search_binary(process, code, cached);
	*libraries = *cached;
	return libraries->is_known;
}
