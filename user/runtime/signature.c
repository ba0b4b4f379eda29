// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/signature.h"

#include "elf/parts.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILES_MAX 65536

static bool defines(Elf_Scn *table, const Elf_Data *names, const char *name)
{
	size_t size = strlen(name) + 1;
	const Elf_Data *symbols;

	/* Nearly every file ends here. */
	if (!memmem(names->d_buf, names->d_size, name, size))
		return false;
	symbols = elf_section_data(table);
	for (size_t i = 0; symbols && i < symbols->d_size / sizeof(Elf64_Sym); i++) {
		Elf64_Sym symbol;

		memcpy(&symbol, (const Elf64_Sym *)symbols->d_buf + i, sizeof(symbol));
		if (symbol.st_shndx != SHN_UNDEF && symbol.st_name + size <= names->d_size &&
		    !memcmp((const char *)names->d_buf + symbol.st_name, name, size))
			return true;
	}
	return false;
}

/* A bit for each runtime that the file holds. */
static unsigned int read_signatures(int fd)
{
	Elf *elf = elf_begin_checked(fd);
	unsigned int found = 0, tables = 0;

	for (Elf_Scn *section = NULL; elf && tables < 2 && (section = elf_nextscn(elf, section));) {
		const Elf_Data *names;
		GElf_Shdr header;

		if (!gelf_getshdr(section, &header) ||
		    (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
			continue;
		tables++;
		names = elf_section_data(elf_getscn(elf, header.sh_link));
		for_each_registered(runtime, runtimes)
			if (names && runtime->signature &&
			    defines(section, names, runtime->signature))
				found |= 1U << runtime->info->id;
	}
	elf_end(elf);
	return found;
}

static unsigned int signatures_of(const struct process *process, const struct mapping *mapping)
{
	static GHashTable *files;
	g_autofree char *key = g_strdup_printf("%lx %lx %lx %s", mapping->device, mapping->inode,
					       mapping->end - mapping->start, mapping->path);
	void *found;
	int fd;

	if (!files)
		files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	if (g_hash_table_lookup_extended(files, key, NULL, &found))
		return GPOINTER_TO_UINT(found);
	fd = process->source->open_mapping(process, mapping);
	if (fd < 0)
		return 0;
	found = GUINT_TO_POINTER(read_signatures(fd));
	close(fd);
	if (g_hash_table_size(files) >= FILES_MAX)
		g_hash_table_remove_all(files);
	g_hash_table_insert(files, g_steal_pointer(&key), found);
	return GPOINTER_TO_UINT(found);
}

const struct mapping *signature_find(const struct process *process, const struct runtime *runtime)
{
	for (guint i = 0; i < process->maps->len; i++) {
		const struct mapping *mapping = &g_array_index(process->maps, struct mapping, i);

		if (mapping->executable && mapping->inode &&
		    signatures_of(process, mapping) & 1U << runtime->info->id)
			return mapping;
	}
	return NULL;
}
