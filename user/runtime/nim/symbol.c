// SPDX-License-Identifier: GPL-2.0-only
/* Caches the functions behind a Nim program's symbols, and the strings that its frames point at. */
#include "process/symbols.h"
#include "profile/identity.h"
#include "runtime/nim/nim.h"

#define KEPT_MAX 65536

bool nim_is_collector(const char *name)
{
	static const char *const names[] = {
		/* refc, and mark and sweep: lib/system/gc.nim and gc_ms.nim */
		"collectCTBody", "collectZCT", "markStackAndRegisters", "unmarkStackAndRegisters",
		"markGlobals", "markS", "gcMark", "sweep", "freeCyclicCell", "nimGCvisit",
		"doOperation", "forAllChildren", "forAllChildrenAux", "forAllSlotsAux",
		/* ORC: lib/system/orc.nim */
		"collectCyclesBacon", "collectColor", "markGray", "scan", "scanBlack",
		"partialCollect", "nimTraceRef", "nimTraceRefDyn",
		/* the ways into a collection */
		"collectCycles", "GC_fullCollect", "GC_runOrc", NULL
	};

	/*
	 * compiler/ccgtrav.nim makes a Marker_ procedure for each type that the collector
	 * traverses.
	 */
	return g_strv_contains(names, name) || g_str_has_prefix(name, "Marker_ty");
}

static void symbol_free(void *data)
{
	struct nim_symbol *symbol = data;

	g_free((char *)symbol->function.name);
	g_free((char *)symbol->function.file);
	g_free(symbol);
}

GHashTable *nim_symbols_new(void)
{
	return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, symbol_free);
}

/*
 * Exported procedures and the runtime's helpers have plain C names. They are known by lying among
 * the mangled ones, or by a name such as NimMain or nimGCvisit.
 */
static bool is_unmangled_nim(const struct nim *nim, const char *name, uint64_t address)
{
	if (address < nim->text.start || address >= nim->text.end)
		return false;
	return (address >= nim->low && address < nim->high) ||
	       !g_ascii_strncasecmp(name, "nim", 3) || !strcmp(name, "main");
}

static struct nim_symbol *symbol_new(const struct nim *nim, const struct code *code,
				     const struct elf_symbol *function)
{
	struct nim_symbol *symbol = g_new0(struct nim_symbol, 1);
	char *name, *file;

	if (nim_demangle(function->name, nim->has_itanium_names, &name, &file)) {
		symbol->function = (struct function){ name, file, .kind = FUNCTION_SOURCE };
		/* Overloads and a generic's instances differ in the rest of their symbols. */
		symbol->function.fingerprint = row_id_of_bytes(0, (const uint8_t *)function->name,
							       strcspn(function->name, "."));
		symbol->is_nim = true;
		symbol->is_collector = !strcmp(file, "system.nim") && nim_is_collector(name);
		return symbol;
	}
	name = g_strndup(function->name, strcspn(function->name, "."));
	symbol->function =
		(struct function){ name, g_strdup(code->mapping.path), .kind = FUNCTION_NATIVE };
	symbol->is_nim = is_unmangled_nim(nim, name, function->address + code->bias);
	symbol->is_collector = symbol->is_nim && nim_is_collector(name) &&
			       (g_str_has_prefix(name, "nim") || g_str_has_prefix(name, "Marker_"));
	return symbol;
}

/*
 * Gives a symbol the function that its TFrame has. A procedure is named from its symbol just before it
 * pushes its frame and just after it pops it, and would otherwise show as two functions.
 */
static void use_traced_function(const struct memory_view *view, struct nim_symbol *symbol,
				uint64_t start, uint64_t size)
{
	struct function traced;

	symbol->prologue = nim_prologue_in(view, symbol->function.name, start, size);
	if (!symbol->prologue)
		return;
	traced = nim_traced_function(view, symbol->prologue);
	if (!traced.file)
		return;
	g_free((char *)symbol->function.file);
	traced.name = symbol->function.name;
	traced.file = g_strdup(traced.file);
	symbol->function = traced;
}

const struct nim_symbol *nim_symbol_at(const struct memory_view *view, uint64_t address)
{
	struct nim *nim = view->process->instance;
	const struct code *code = symbols_code(view, address);
	const struct elf_symbol *function =
		code && code->file ? elf_file_function(code->file, address - code->bias) : NULL;
	struct nim_symbol *symbol;

	/* Outside the program's own code, consider only names with the "__" of Nim's mangling. */
	if (!function || function->is_stub ||
	    (code->mapping.start != nim->text.start && !strstr(function->name, "__")))
		return NULL;
	symbol = g_hash_table_lookup(nim->symbols, function->name);
	if (!symbol) {
		symbol = symbol_new(nim, code, function);
		use_traced_function(view, symbol, function->address + code->bias, function->size);
		g_hash_table_insert(nim->symbols, g_strdup(function->name), symbol);
	}
	return symbol;
}

/* Reads in aligned pieces, so as not to run into an unmapped page after the string's end. */
static char *read_string(const struct memory_view *memory, uint64_t address)
{
	char text[PROFILE_PATH_MAX];

	for (size_t length = 0, part; length < sizeof(text); length += part) {
		part = MIN(sizeof(text) - length, 256 - (address + length) % 256);
		if (!memory_read(memory, text + length, address + length, part))
			return NULL;
		if (memchr(text + length, 0, part))
			return g_strdup(text);
	}
	return NULL;
}

/*
 * The program's own constants never change, so they are read once. A library may be unloaded and
 * another loaded in its place, so its strings are read each time and compared with the cached ones.
 */
const char *nim_string(const struct memory_view *view, uint64_t address)
{
	struct nim *nim = view->process->instance;
	const char *known = g_hash_table_lookup(nim->strings, GSIZE_TO_POINTER(address));
	const struct mapping *mapping = process_mapping(nim->process, address);
	g_autofree char *text = NULL;

	if (!mapping || !mapping->inode || mapping->writable)
		return NULL;
	if (known && mapping->inode == nim->text.inode)
		return known;
	text = read_string(view, address);
	if (text && known && !strcmp(text, known))
		return known;
	/*
	 * The string has changed. The sample may point at the old one, so only a trim may free it.
	 */
	if (known) {
		nim->has_stale_strings = true;
		return NULL;
	}
	if (text)
		g_hash_table_insert(nim->strings, GSIZE_TO_POINTER(address), text);
	return g_steal_pointer(&text);
}

void nim_symbols_trim(struct nim *nim)
{
	if (g_hash_table_size(nim->symbols) > KEPT_MAX)
		g_hash_table_remove_all(nim->symbols);
	if (g_hash_table_size(nim->strings) > KEPT_MAX || nim->has_stale_strings)
		g_hash_table_remove_all(nim->strings);
	nim->has_stale_strings = false;
}
