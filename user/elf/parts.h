/* SPDX-License-Identifier: GPL-2.0-only */
/* What the parts of the ELF reader share. */
#ifndef ELF_PARTS_H
#define ELF_PARTS_H

#include "elf/file.h"

struct elf_symbol_table {
	const Elf64_Sym *entries;
	size_t count;
	const char *strings;
	size_t strings_size;
};

/* Like elf_begin(), for an x86-64 file whose headers are of a modest size. */
Elf *elf_begin_checked(int fd);

/* The first section of that name, or NULL. */
Elf_Scn *elf_section_named(Elf *elf, const char *name, GElf_Shdr *header);

/* NULL if the section is missing, empty, compressed or too large. */
Elf_Data *elf_section_data(Elf_Scn *section);

/* The first table of type SHT_SYMTAB or SHT_DYNSYM; empty if there is none. */
struct elf_symbol_table elf_symbol_table(Elf *elf, GElf_Word type);
const char *elf_symbol_name(const struct elf_symbol_table *table, size_t index);

void elf_read_symbols(struct elf_file *file, bool is_vdso);

/* These add to the functions what symbols name only indirectly. They read machine code. */
void elf_name_plt(struct elf_file *file);
void elf_name_ifunc(struct elf_file *file, const struct elf_symbol *resolver);
void elf_name_jump(struct elf_file *file, const struct elf_symbol *function);

/* Reads the symbol table of the debug file that belongs to @elf, if there is one. */
Elf *elf_find_debug_file(Elf *elf, const struct elf_origin *origin);

#endif
