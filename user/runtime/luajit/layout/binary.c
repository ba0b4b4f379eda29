// SPDX-License-Identifier: GPL-2.0-only
/* Tells by content which of a process's files holds LuaJIT, looking at each file once. */
#include "runtime/luajit/layout/build.h"

#include "runtime/luajit/layout/arch/x86_interpreter.h"

#define CHUNK_SIZE (256 << 10)
#define CHUNK_OVERLAP 64
#define FILELESS_MAX (256 << 20)

enum finding {
	UNREADABLE,
	NO_INTERPRETER,
	INTERPRETER
};

static enum finding search_code(const struct process *process, const struct mapping *mapping)
{
	g_autofree uint8_t *code = g_malloc(CHUNK_SIZE);

	for (uint64_t at = mapping->start; at < mapping->end; at += CHUNK_SIZE - CHUNK_OVERLAP) {
		size_t size = MIN(CHUNK_SIZE, mapping->end - at);

		if (!process_read(process, code, at, size))
			return UNREADABLE;
		if (x86_has_interpreter(code, size))
			return INTERPRETER;
	}
	return NO_INTERPRETER;
}

/*
 * Keyed by owner too: a process can rewrite its private copy of a library, and must not thereby
 * mislead vmtop about another user's.
 */
static struct lj_binary *look_at(struct process *process, uint64_t owner,
				 const struct mapping *mapping)
{
	static GHashTable *binaries;
	g_autofree char *key =
		g_strdup_printf("%lx %lx %lx %lx %lx %s", owner, mapping->device,
				mapping->inode ?: mapping->start ^ process->stat.start_ticks << 48,
				mapping->offset, mapping->end - mapping->start, mapping->path);
	struct lj_binary *binary;
	enum finding finding;

	if (!binaries)
		binaries = g_hash_table_new(g_str_hash, g_str_equal);
	binary = g_hash_table_lookup(binaries, key);
	if (binary)
		return binary;
	finding = search_code(process, mapping);
	if (finding == UNREADABLE || (finding == NO_INTERPRETER && !mapping->inode))
		return NULL;
	binary = g_new0(struct lj_binary, 1);
	binary->has_interpreter = finding == INTERPRETER;
	g_hash_table_insert(binaries, g_steal_pointer(&key), binary);
	return binary;
}

static struct lj_binary *search_mappings(struct process *process, uint64_t owner, bool in_files,
					 struct mapping *code)
{
	for (guint i = 0; i < process->maps->len; i++) {
		const struct mapping *mapping = &g_array_index(process->maps, struct mapping, i);
		struct lj_binary *binary;

		if (!mapping->executable || !mapping->readable || !mapping->inode == in_files ||
		    (!in_files && mapping->end - mapping->start > FILELESS_MAX))
			continue;
		binary = look_at(process, owner, mapping);
		if (binary && binary->has_interpreter) {
			*code = *mapping;
			return binary;
		}
	}
	return NULL;
}

struct lj_binary *lj_find_binary(struct process *process, bool thorough, struct mapping *code)
{
	uid_t owner = process->source->read_status(process).owner;
	struct lj_binary *binary = search_mappings(process, owner, true, code);

	/* Packed programs, and those that move their text to huge pages, have code with no file. */
	return binary || !thorough ? binary : search_mappings(process, owner, false, code);
}
