// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds the file in which each procedure is defined.
 *
 * TFrame.filename is the file of the line that is running, which may belong to an inlined iterator
 * or a template. Naming frames by it would split one procedure into several. The procedure's own
 * file is only in its machine code, which these macros of initFrame() in compiler/cgen.nim make:
 *
 *   nimfr_(name, file)    on entry, stores the procedure's name and then its own file
 *   nimlf_(line, file)    stores a line and then that line's file
 *   nimln_(line)          stores a further line of the same file
 *
 * So the code is searched for instructions that take the address of a constant string. A file name
 * that closely follows another string is a prologue, nimfr_. Any later one is an nimlf_, with its
 * line in the instruction before. The lines are kept too, so that those of other files can be told
 * from the procedure's own.
 */
#include "runtime/nim/nim.h"

#define TEXT_MAX (64 << 20)
#define PROLOGUE_MAX 64 /* bytes of code between taking the name and taking the file */

/* The string at @address, if that is among the program's own constants. */
static const char *constant_at(const struct memory_view *view, uint64_t address)
{
	struct nim *nim = view->process->instance;
	const struct mapping *mapping = address ? maps_find(nim->process->maps, address) : NULL;

	if (!mapping || mapping->inode != nim->text.inode)
		return NULL;
	return nim_string(view, address);
}

static void definition_free(void *data)
{
	struct nim_definition *definition = data;

	g_hash_table_unref(definition->inlined_lines);
	g_free(definition);
}

static struct nim_definition *add_definition(GHashTable *definitions, uint64_t name, uint64_t file)
{
	struct nim_definition *definition =
		g_hash_table_lookup(definitions, GSIZE_TO_POINTER(name));

	if (!definition) {
		definition = g_new(struct nim_definition, 1);
		*definition = (struct nim_definition){ file, g_hash_table_new(NULL, NULL) };
		g_hash_table_insert(definitions, GSIZE_TO_POINTER(name), definition);
	}
	if (definition->file != file)
		definition->file = 0;
	return definition;
}

/* A line number that occurs both in the procedure's own file and in another counts as its own. */
static void add_line(struct nim_definition *definition, uint32_t line, bool is_inlined)
{
	if (!is_inlined ||
	    !g_hash_table_contains(definition->inlined_lines, GUINT_TO_POINTER(line)))
		g_hash_table_insert(definition->inlined_lines, GUINT_TO_POINTER(line),
				    GUINT_TO_POINTER(is_inlined));
}

GHashTable *nim_definitions_read(const struct memory_view *view)
{
	struct nim *nim = view->process->instance;
	GHashTable *definitions = g_hash_table_new_full(NULL, NULL, NULL, definition_free);
	size_t size = MIN(nim->text.end - nim->text.start, TEXT_MAX), name_at = 0;
	g_autofree uint8_t *code = g_malloc0(size + NIM_INSTRUCTION_MAX);
	struct nim_definition *definition = NULL;
	uint64_t name = 0, own_file = 0, last_file = 0;
	uint32_t line_slot = 0;

	if (!process_read(nim->process, code, nim->text.start, size))
		return definitions;
	for (size_t at = NIM_INSTRUCTION_MAX; at < size; at++) {
		uint64_t address = nim_address_operand(code + at, nim->text.start + at);
		const char *text = constant_at(view, address);
		bool is_file = text && g_str_has_suffix(text, ".nim");
		struct nim_store line = nim_store_before(code + at);

		if (is_file && name && at - name_at <= PROLOGUE_MAX) {
			definition = add_definition(definitions, name, address);
			own_file = address;
			line_slot = 0;
			g_array_append_vals(
				nim->prologues,
				&(struct nim_prologue){ nim->text.start + at, name, address }, 1);
		} else if (is_file && definition) {
			add_line(definition, line.number, address != own_file);
			line_slot = line.slot;
			last_file = address;
		} else if (line_slot && line.slot == line_slot) {
			/* This is nimln_: another store to TFrame.line, with no file after it. */
			add_line(definition, line.number, last_file != own_file);
		}
		if (text) {
			name = is_file ? 0 : address;
			name_at = at;
		}
	}
	return definitions;
}

const char *nim_traced_file(const struct memory_view *view, const char *name, uint64_t start,
			    uint64_t size)
{
	struct nim *nim = view->process->instance;

	for_each_item(const struct nim_prologue, prologue, nim->prologues) {
		/* A prologue with another name belongs to a procedure that was inlined here. */
		if (prologue->code - start < size &&
		    !g_strcmp0(nim_string(view, prologue->name), name))
			return nim_string(view, prologue->file);
	}
	return NULL;
}
