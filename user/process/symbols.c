// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keeps a list of a process's code, to name addresses by.
 *
 * A sample is named some time after it was taken, and libraries are loaded and unloaded meanwhile.
 * So each piece of code records from when and until when it is known to have been there, and an
 * address is named only if the sample's time falls in between. Files are opened when first needed.
 */
#include "process/symbols.h"

#include "elf/parts.h"
#include "process/file_cache.h"

#include <string.h>

#define NAMES_MAX 16384
#define UNLOADED_MAX 64

/* Reading the maps takes at most one part in this many of the time. */
#define MAPS_SHARE 50
/* Maps are read again at this age, as is_replaced() can miss a library that has no build id. */
#define MAPS_LIFE_NS NSEC_PER_SEC

struct symbols {
	GPtrArray *codes;   /* by address; code that was unloaded stays until its place is taken */
	GPtrArray *retired; /* replaced code, whose names the current sample may still point to */
	uint64_t maps_ns;
	struct throttle maps_throttle;
	unsigned int name_count;
};

static void code_free(void *data)
{
	struct code *code = data;

	if (code->file)
		file_cache_put_elf(code->file);
	g_hash_table_unref(code->names);
	g_free(code->mapping.path);
	g_free(code);
}

static struct code *code_new(const struct mapping *mapping)
{
	struct code *code = g_new0(struct code, 1);

	code->mapping = *mapping;
	code->mapping.path = g_strdup(mapping->path);
	code->names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return code;
}

static bool is_same_code(const struct mapping *a, const struct mapping *b)
{
	return a->start == b->start && a->end == b->end && a->offset == b->offset &&
	       a->device == b->device && a->inode == b->inode;
}

static void keep_unloaded(struct symbols *symbols, struct code *code, unsigned int *count)
{
	code->unloaded_ns = code->unloaded_ns ?: symbols->maps_ns;
	g_ptr_array_add(++*count <= UNLOADED_MAX ? symbols->codes : symbols->retired, code);
}

/* Merges the process's maps into the list of code. Both are in order of address. */
static void follow_maps(struct symbols *symbols, const struct process *process)
{
	g_autoptr(GPtrArray) before = symbols->codes;
	struct code **old = (struct code **)before->pdata;
	unsigned int next = 0, unloaded = 0;

	symbols->codes = g_ptr_array_new();
	symbols->maps_ns = process->maps_ns;
	for (guint i = 0; process->maps && i < process->maps->len; i++) {
		const struct mapping *mapping = &g_array_index(process->maps, struct mapping, i);
		struct code *code = NULL;
		uint64_t since_ns = 0;

		if (!mapping->executable)
			continue;
		while (next < before->len && old[next]->mapping.end <= mapping->start)
			keep_unloaded(symbols, old[next++], &unloaded);
		for (; next < before->len && old[next]->mapping.start < mapping->end; next++) {
			if (is_same_code(&old[next]->mapping, mapping) && !old[next]->is_stale) {
				code = old[next];
			} else {
				if (old[next]->mapping.inode != mapping->inode ||
				    old[next]->is_stale)
					since_ns = process->maps_ns;
				g_ptr_array_add(symbols->retired, old[next]);
			}
		}
		if (!code) {
			code = code_new(mapping);
			code->since_ns = since_ns;
		}
		code->unloaded_ns = 0;
		g_ptr_array_add(symbols->codes, code);
	}
	while (next < before->len)
		keep_unloaded(symbols, old[next++], &unloaded);
}

static struct symbols *symbols_of(struct process *process)
{
	struct symbols *symbols = process->symbols;

	if (!symbols) {
		symbols = process->symbols = g_new0(struct symbols, 1);
		symbols->codes = g_ptr_array_new();
		symbols->retired = g_ptr_array_new_with_free_func(code_free);
		process_note_root(process);
	}
	if (symbols->maps_ns != process->maps_ns)
		follow_maps(symbols, process);
	return symbols;
}

void symbols_prepare(struct process *process)
{
	symbols_of(process);
}

static int compare_address(const void *key, const void *item)
{
	const struct mapping *mapping = &(*(const struct code *const *)item)->mapping;
	uint64_t address = *(const uint64_t *)key;

	return address < mapping->start ? -1 : address >= mapping->end;
}

/* Reads the file, and works out the bias from the executable segment that the mapping overlaps. */
static void open_code(struct process *process, struct code *code)
{
	const struct mapping *mapping = &code->mapping;
	struct elf_file *file = file_cache_get_elf(process, mapping);

	code->is_opened = true;
	if (!file)
		return;
	for_each_item(const GElf_Phdr, segment, file->segments) {
		if (segment->p_flags & PF_X &&
		    mapping->offset < segment->p_offset + segment->p_filesz &&
		    segment->p_offset < mapping->offset + mapping->end - mapping->start) {
			code->file = file;
			code->bias = mapping->start - mapping->offset + segment->p_offset -
				     segment->p_vaddr;
			return;
		}
	}
	file_cache_put_elf(file);
}

static struct code *find_code(struct process *process, uint64_t address)
{
	GPtrArray *codes = symbols_of(process)->codes;
	struct code **found = codes->len ? bsearch(&address, codes->pdata, codes->len,
						   sizeof(void *), compare_address) :
					   NULL;

	if (found && !(*found)->is_opened)
		open_code(process, *found);
	return found ? *found : NULL;
}

/*
 * dlopen() often puts a library exactly where an unloaded one was. To notice that, the file's first
 * bytes are compared with the memory. One comparison serves every sample taken before it.
 */
static bool is_replaced(const struct memory_view *view, struct code *code)
{
	const struct elf_file *file = code->file;
	uint8_t head[ELF_HEAD_SIZE];

	if (!file || !file->head || code->checked_ns >= view->moment_ns)
		return code->is_stale;
	code->checked_ns = monotonic_ns();
	if (process_read(view->process, head, code->bias + file->head_address, file->head_size))
		code->is_stale = memcmp(head, file->head, file->head_size) != 0;
	return code->is_stale;
}

static bool read_newer_maps(const struct memory_view *view)
{
	struct throttle *throttle = &symbols_of(view->process)->maps_throttle;
	bool is_read;

	if (view->process->maps_ns >= view->moment_ns || !throttle_allows(throttle, MAPS_SHARE))
		return false;
	throttle_begin(throttle);
	is_read = process_read_maps(view->process, NULL);
	throttle_end(throttle);
	return is_read;
}

const struct mapping *symbols_mapping(const struct memory_view *view, uint64_t address)
{
	struct process *process = view->process;
	const struct mapping *mapping = maps_find(process->maps, address);

	if (mapping)
		return mapping;
	/* Only reading in vain is throttled, as a program may load many libraries in a row. */
	if (read_newer_maps(view) && maps_find(process->maps, address))
		symbols_of(process)->maps_throttle = (struct throttle){};
	return maps_find(process->maps, address);
}

const struct code *symbols_code(const struct memory_view *view, uint64_t address)
{
	struct process *process = view->process;
	struct code *code = find_code(process, address);
	bool is_missing = !code || code->unloaded_ns || is_replaced(view, code);
	bool has_old_maps = view->moment_ns > process->maps_ns + MAPS_LIFE_NS;

	if ((is_missing || has_old_maps) && read_newer_maps(view))
		code = find_code(process, address);
	if (!code || code->since_ns > view->moment_ns)
		return NULL;
	if (code->unloaded_ns)
		return code->unloaded_ns > view->moment_ns ? code : NULL;
	return is_replaced(view, code) ? NULL : code;
}

static char *make_name(const struct code *code, const struct elf_symbol *function, uint64_t place)
{
	g_autofree char *text =
		function ? demangle(function->name) : g_path_get_basename(code->mapping.path);

	if (!function)
		return g_strdup_printf("%s+0x%lx", text, place);
	return g_strconcat(text, function->is_stub ? "@plt" : "", NULL);
}

bool symbols_name(const struct memory_view *view, uint64_t address, struct symbol *symbol)
{
	const struct code *code = symbols_code(view, address);
	const struct elf_symbol *function = NULL;
	const struct eh_range *range = NULL;
	uint64_t place;

	if (!code || !*code->mapping.path)
		return false;
	if (code->file) {
		place = address - code->bias;
		function = elf_file_function(code->file, place);
		range = function ? NULL : eh_frame_range(code->file->eh_frame, place);
		if (function)
			place = function->address;
		else if (range)
			place = range->start;
	} else {
		place = address - code->mapping.start + code->mapping.offset;
	}
	*symbol = (struct symbol){
		.name = g_hash_table_lookup(code->names, GSIZE_TO_POINTER(place)),
		.file = code->mapping.path,
		.start = function || range ? place + code->bias : 0,
		.is_named = function,
	};
	if (!symbol->name) {
		char *name = make_name(code, function, place);

		g_hash_table_insert(code->names, GSIZE_TO_POINTER(place), name);
		view->process->symbols->name_count++;
		symbol->name = name;
	}
	return true;
}

const struct elf_file *symbols_file(struct process *process, const struct mapping *mapping,
				    uint64_t *bias)
{
	const struct code *code = find_code(process, mapping->start);

	if (!code || !code->file)
		return NULL;
	*bias = code->bias;
	return code->file;
}

void symbols_trim(struct process *process)
{
	struct symbols *symbols = process->symbols;

	if (!symbols)
		return;
	g_ptr_array_set_size(symbols->retired, 0);
	if (symbols->name_count < NAMES_MAX)
		return;
	for_each_pointer(struct code, code, symbols->codes)
		g_hash_table_remove_all(code->names);
	symbols->name_count = 0;
}

void symbols_forget(struct process *process)
{
	struct symbols *symbols = g_steal_pointer(&process->symbols);

	if (!symbols)
		return;
	g_ptr_array_set_free_func(symbols->codes, code_free);
	g_ptr_array_unref(symbols->codes);
	g_ptr_array_unref(symbols->retired);
	g_free(symbols);
}
