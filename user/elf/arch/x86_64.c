// SPDX-License-Identifier: GPL-2.0-only
/* Names that take a look at x86-64 code: PLT stubs, and what IFUNC resolvers choose from. */
#include "elf/eh_frame.h"
#include "elf/parts.h"

#include <string.h>

#define RESOLVER_MAX 1024
#define RELOCATIONS_MAX (1 << 20)
#define JUMP_SIZE 5
#define INDIRECT_JUMP_SIZE 6
#define LEA_SIZE 7

/* What an instruction refers to by the displacement that ends it. */
static uint64_t referent(const uint8_t *code, uint64_t address, size_t end)
{
	int32_t displacement;

	memcpy(&displacement, code + end - sizeof(displacement), sizeof(displacement));
	return address + end + displacement;
}

static void lend_name(struct elf_file *file, const struct elf_symbol *owner, uint64_t address)
{
	struct elf_symbol function = *owner;

	function.address = address;
	function.size = eh_frame_size_at(file->eh_frame, address);
	if (function.size)
		g_array_append_val(file->functions, function);
}

/* A resolver takes the address of each variant with "lea r, [rip + displacement]". */
void elf_name_ifunc(struct elf_file *file, const struct elf_symbol *resolver)
{
	size_t size = MIN(resolver->size, RESOLVER_MAX);
	const uint8_t *code = elf_file_bytes(file, resolver->address, size);

	for (size_t at = 0; code && at + LEA_SIZE <= size; at++)
		if ((code[at] & 0xfb) == 0x48 && code[at + 1] == 0x8d && (code[at + 2] & 0xc7) == 5)
			lend_name(file, resolver, referent(code, resolver->address, at + LEA_SIZE));
}

/* The vDSO's exported functions are often one jump, to a body that has no symbol. */
void elf_name_jump(struct elf_file *file, const struct elf_symbol *function)
{
	size_t size = function->size;
	const uint8_t *code = size >= JUMP_SIZE && size <= JUMP_SIZE + 4 ?
				      elf_file_bytes(file, function->address, size) :
				      NULL;

	if (code && code[size - JUMP_SIZE] == 0xe9)
		lend_name(file, function, referent(code, function->address, size));
}

/* The IFUNCs' names, by the address of the resolver. */
static GHashTable *find_resolvers(const struct elf_file *file)
{
	GHashTable *resolvers = g_hash_table_new(NULL, NULL);

	for (guint i = 0; i < file->symbols->len; i++) {
		const struct elf_symbol *symbol =
			&g_array_index(file->symbols, struct elf_symbol, i);
		void *key = GSIZE_TO_POINTER(symbol->address);

		if (symbol->type == STT_GNU_IFUNC &&
		    (!g_hash_table_contains(resolvers, key) ||
		     (symbol->name[0] != '_' && symbol->binding == STB_GLOBAL)))
			g_hash_table_insert(resolvers, key, (void *)symbol->name);
	}
	return resolvers;
}

/* Notes which function's address the loader puts into each slot of the GOT. */
static void add_slots(struct elf_file *file, const char *section, GHashTable *slots)
{
	struct elf_symbol_table table = elf_symbol_table(file->elf, SHT_DYNSYM);
	g_autoptr(GHashTable) resolvers = find_resolvers(file);
	GElf_Shdr header;
	Elf_Data *data = elf_section_data(elf_section_named(file->elf, section, &header));

	for (size_t i = 0; data && i < MIN(data->d_size / sizeof(Elf64_Rela), RELOCATIONS_MAX);
	     i++) {
		const Elf64_Rela *entry = (const Elf64_Rela *)data->d_buf + i;
		uint32_t type = ELF64_R_TYPE(entry->r_info);
		const char *name = NULL;

		if (type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT)
			name = elf_symbol_name(&table, ELF64_R_SYM(entry->r_info));
		else if (type == R_X86_64_IRELATIVE)
			name = g_hash_table_lookup(resolvers, GSIZE_TO_POINTER(entry->r_addend));
		if (name)
			g_hash_table_insert(slots, GSIZE_TO_POINTER(entry->r_offset), (void *)name);
	}
}

/* A stub starts with "jmp [rip + displacement]", perhaps after endbr64 and a bnd prefix. */
static void add_stubs(struct elf_file *file, const char *section, GHashTable *slots)
{
	GElf_Shdr header;
	Elf_Data *data = elf_section_data(elf_section_named(file->elf, section, &header));
	size_t size = data && header.sh_entsize == 8 ? 8 : 16;

	for (size_t i = 0; data && i < MIN(data->d_size / size, RELOCATIONS_MAX); i++) {
		const uint8_t *code = (const uint8_t *)data->d_buf + i * size;
		struct elf_symbol stub = { .address = header.sh_addr + i * size,
					   .size = size,
					   .type = STT_FUNC,
					   .is_stub = true };
		size_t at = size == 16 && code[0] == 0xf3 ? 4 : 0;

		at += code[at] == 0xf2;
		if (code[at] != 0xff || code[at + 1] != 0x25)
			continue;
		stub.name = g_hash_table_lookup(
			slots,
			GSIZE_TO_POINTER(referent(code, stub.address, at + INDIRECT_JUMP_SIZE)));
		if (stub.name)
			g_array_append_val(file->functions, stub);
	}
}

void elf_name_plt(struct elf_file *file)
{
	g_autoptr(GHashTable) slots = g_hash_table_new(NULL, NULL);

	add_slots(file, ".rela.plt", slots);
	add_slots(file, ".rela.dyn", slots);
	add_stubs(file, ".plt", slots);
	add_stubs(file, ".plt.sec", slots);
	add_stubs(file, ".plt.got", slots);
}
