// SPDX-License-Identifier: GPL-2.0-only
/* Symbol tables, and the choice of one name for each function. */
#include "elf/eh_frame.h"
#include "elf/parts.h"

#include <string.h>

#define SYMBOLS_MAX (2 << 20)
#define IFUNCS_MAX 1024
/* Aliases are ranked by this much of their names, however long those are. */
#define RANKED_LENGTH 64

struct elf_symbol_table elf_symbol_table(Elf *elf, GElf_Word type)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		Elf_Data *entries, *strings;
		GElf_Shdr header;

		if (!gelf_getshdr(section, &header) || header.sh_type != type)
			continue;
		entries = elf_section_data(section);
		strings = elf_section_data(elf_getscn(elf, header.sh_link));
		if (!entries || !strings || ((char *)strings->d_buf)[strings->d_size - 1])
			break;
		return (struct elf_symbol_table){
			entries->d_buf, MIN(entries->d_size / sizeof(Elf64_Sym), SYMBOLS_MAX),
			strings->d_buf, strings->d_size
		};
	}
	return (struct elf_symbol_table){};
}

const char *elf_symbol_name(const struct elf_symbol_table *table, size_t index)
{
	size_t offset = index < table->count ? table->entries[index].st_name : table->strings_size;

	return offset < table->strings_size && table->strings[offset] ? table->strings + offset :
									NULL;
}

static void add_table(struct elf_file *file, Elf *elf, GElf_Word type)
{
	struct elf_symbol_table table = elf_symbol_table(elf, type);

	for (size_t i = 0; i < table.count; i++) {
		const Elf64_Sym *entry = &table.entries[i];
		struct elf_symbol symbol = { elf_symbol_name(&table, i), entry->st_value,
					     entry->st_size, ELF64_ST_TYPE(entry->st_info),
					     ELF64_ST_BIND(entry->st_info) };

		if (symbol.name && entry->st_shndx != SHN_UNDEF && entry->st_shndx != SHN_ABS)
			g_array_append_val(file->symbols, symbol);
	}
}

static void add_function(struct elf_file *file, struct elf_symbol function)
{
	/* Assembly often leaves the size out. */
	if (!function.size)
		function.size = eh_frame_size_at(file->eh_frame, function.address);
	if (function.size)
		g_array_append_val(file->functions, function);
}

/* Lower for the name that a programmer would have written: memchr, not __memchr_avx2. */
static size_t rank(const struct elf_symbol *symbol)
{
	size_t underscores = symbol->name[0] == '_' ? 1 + (symbol->name[1] == '_') : 0;

	return (symbol->type != STT_GNU_IFUNC) << 12 | underscores << 10 |
	       (symbol->binding == STB_LOCAL) << 9 | (symbol->binding == STB_WEAK) << 8 |
	       strnlen(symbol->name, RANKED_LENGTH);
}

static int compare_functions(const void *first, const void *second)
{
	const struct elf_symbol *a = first, *b = second;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	return (int)rank(a) - (int)rank(b) ?: strncmp(a->name, b->name, RANKED_LENGTH);
}

static void keep_best_aliases(GArray *functions)
{
	struct elf_symbol *all;
	guint kept = 0;

	g_array_sort(functions, compare_functions);
	all = &g_array_index(functions, struct elf_symbol, 0);
	for (guint i = 0; i < functions->len; i++)
		if (!kept || all[kept - 1].address != all[i].address)
			all[kept++] = all[i];
	g_array_set_size(functions, kept);
}

void elf_read_symbols(struct elf_file *file, bool is_vdso)
{
	unsigned int ifuncs = 0;

	add_table(file, file->elf, SHT_DYNSYM);
	add_table(file, file->debug ?: file->elf, SHT_SYMTAB);
	for (guint i = 0; i < file->symbols->len; i++) {
		const struct elf_symbol *symbol =
			&g_array_index(file->symbols, struct elf_symbol, i);

		if (symbol->type == STT_GNU_IFUNC && ifuncs++ < IFUNCS_MAX)
			elf_name_ifunc(file, symbol);
		if (symbol->type == STT_FUNC && is_vdso)
			elf_name_jump(file, symbol);
		if (symbol->type == STT_FUNC || symbol->type == STT_NOTYPE)
			add_function(file, *symbol);
	}
	elf_name_plt(file);
	if (file->functions->len)
		keep_best_aliases(file->functions);
}

const struct elf_symbol *elf_file_find(const struct elf_file *file, const char *name,
				       bool is_prefix, const struct elf_symbol *previous)
{
	const struct elf_symbol *all = (const void *)file->symbols->data;
	size_t length = strlen(name) + !is_prefix;

	for (size_t i = previous ? previous - all + 1 : 0; i < file->symbols->len; i++)
		if (!strncmp(all[i].name, name, length))
			return &all[i];
	return NULL;
}

static int compare_address(const void *key, const void *item)
{
	const struct elf_symbol *function = item;
	uint64_t address = *(const uint64_t *)key;

	return address < function->address ? -1 : address - function->address >= function->size;
}

const struct elf_symbol *elf_file_function(const struct elf_file *file, uint64_t address)
{
	if (!file->functions->len)
		return NULL;
	return bsearch(&address, file->functions->data, file->functions->len,
		       sizeof(struct elf_symbol), compare_address);
}
