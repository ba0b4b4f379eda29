// SPDX-License-Identifier: GPL-2.0-only
/* Makes an ELF file with symbols and no code, from which perf takes the names of Lua frames. */
#include "format/perf/inject.h"

#include <elf.h>
#include <string.h>

enum {
	TEXT = 1,
	SYMBOLS,
	STRINGS,
	SECTIONS
};

struct headers {
	Elf64_Ehdr file;
	Elf64_Phdr segment;
	Elf64_Shdr sections[SECTIONS];
};

static Elf64_Word add_string(GString *strings, const char *text)
{
	Elf64_Word offset = strings->len;

	g_string_append_len(strings, text, (gssize)strlen(text) + 1);
	return offset;
}

static void describe_file(struct headers *headers, size_t text_size)
{
	headers->file = (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_DYN,
		.e_version = EV_CURRENT,
		.e_phoff = offsetof(struct headers, segment),
		.e_shoff = offsetof(struct headers, sections),
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_phentsize = sizeof(Elf64_Phdr),
		.e_phnum = 1,
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = SECTIONS,
		.e_shstrndx = STRINGS,
	};
	headers->segment = (Elf64_Phdr){
		.p_type = PT_LOAD,
		.p_flags = PF_R | PF_X,
		.p_filesz = SYMBOLS_FIRST_OFFSET + text_size,
		.p_memsz = SYMBOLS_FIRST_OFFSET + text_size,
	};
}

static void describe_sections(Elf64_Shdr *sections, size_t text_size, size_t symbol_count,
			      GString *strings)
{
	sections[TEXT] = (Elf64_Shdr){
		.sh_name = add_string(strings, ".text"),
		.sh_type = SHT_PROGBITS,
		.sh_flags = SHF_ALLOC | SHF_EXECINSTR,
		.sh_addr = SYMBOLS_FIRST_OFFSET,
		.sh_offset = SYMBOLS_FIRST_OFFSET,
		.sh_size = text_size,
	};
	sections[SYMBOLS] = (Elf64_Shdr){
		.sh_name = add_string(strings, ".symtab"),
		.sh_type = SHT_SYMTAB,
		.sh_offset = SYMBOLS_FIRST_OFFSET + text_size,
		.sh_size = symbol_count * sizeof(Elf64_Sym),
		.sh_link = STRINGS,
		.sh_info = 1,
		.sh_entsize = sizeof(Elf64_Sym),
	};
	sections[STRINGS] = (Elf64_Shdr){
		.sh_name = add_string(strings, ".strtab"),
		.sh_type = SHT_STRTAB,
		.sh_offset = sections[SYMBOLS].sh_offset + sections[SYMBOLS].sh_size,
	};
	sections[STRINGS].sh_size = strings->len;
}

GBytes *symbols_to_elf(const GPtrArray *names)
{
	g_autoptr(GString) strings = g_string_new_len("", 1);
	g_autofree Elf64_Sym *symbols = g_new0(Elf64_Sym, names->len + 1);
	/* One byte for each name, padded so that the symbol table after it is aligned. */
	size_t text_size = (names->len | 7) + 1, size;
	struct headers headers = {};
	const Elf64_Shdr *sections = headers.sections;
	char *image;

	for (guint i = 0; i < names->len; i++)
		symbols[i + 1] = (Elf64_Sym){
			.st_name = add_string(strings, names->pdata[i]),
			.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_FUNC),
			.st_shndx = TEXT,
			.st_value = SYMBOLS_FIRST_OFFSET + i,
			.st_size = 1,
		};
	describe_file(&headers, text_size);
	describe_sections(headers.sections, text_size, names->len + 1, strings);

	size = sections[STRINGS].sh_offset + strings->len;
	image = g_malloc0(size);
	memcpy(image, &headers, sizeof(headers));
	memcpy(image + sections[SYMBOLS].sh_offset, symbols, sections[SYMBOLS].sh_size);
	memcpy(image + sections[STRINGS].sh_offset, strings->str, strings->len);
	return g_bytes_new_take(image, size);
}
