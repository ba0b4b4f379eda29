// SPDX-License-Identifier: GPL-2.0-only
/*
 * Names x86-64 code that has no symbol: PLT stubs, and the variants that an IFUNC chooses from. Also
 * places a program's thread-local variables.
 */
#include "elf/parts.h"

#include <Zydis/Zydis.h>

#define RESOLVER_MAX 1024
#define RELOCATIONS_MAX (1 << 20)
/* The size of endbr64 and "jmp rel32". */
#define JUMP_FUNCTION_MAX 9

struct code_cursor {
	const uint8_t *bytes; /* or NULL */
	size_t size;
	uint64_t address;
};

bool elf_is_native(const Elf64_Ehdr *header)
{
	return header->e_ident[EI_CLASS] == ELFCLASS64 && header->e_ident[EI_DATA] == ELFDATA2LSB &&
	       header->e_machine == EM_X86_64;
}

/* Moves past the next @mnemonic that refers to a fixed address, and returns that address or 0. */
static uint64_t next_reference(struct code_cursor *code, ZydisMnemonic mnemonic)
{
	ZydisDecodedInstruction is;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	while (ZYAN_SUCCESS(
		ZydisDecoderDecodeInstruction(&decoder, NULL, code->bytes, code->size, &is))) {
		code->bytes += is.length;
		code->size -= is.length;
		code->address += is.length;
		if (is.mnemonic == mnemonic && is.attributes & ZYDIS_ATTRIB_IS_RELATIVE)
			return code->address + is.raw.disp.value + is.raw.imm[0].value.s;
	}
	return 0;
}

/* Gives @owner's name to each function that it refers to with @mnemonic. */
static void lend_name(struct elf_file *file, const struct elf_symbol *owner, ZydisMnemonic mnemonic)
{
	size_t size = MIN(owner->size, RESOLVER_MAX);
	struct code_cursor code = { elf_file_bytes(file, owner->address, size), size,
				    owner->address };
	struct elf_symbol function = *owner;

	while ((function.address = next_reference(&code, mnemonic))) {
		function.size = eh_frame_size_at(file->eh_frame, function.address);
		if (function.size)
			g_array_append_val(file->functions, function);
	}
}

/* A resolver takes the address of each variant with "lea r, [rip + displacement]". */
void elf_name_ifunc(struct elf_file *file, const struct elf_symbol *resolver)
{
	lend_name(file, resolver, ZYDIS_MNEMONIC_LEA);
}

/* The vDSO's exported functions are often one jump, to a body that has no symbol. */
void elf_name_jump(struct elf_file *file, const struct elf_symbol *function)
{
	if (function->size <= JUMP_FUNCTION_MAX)
		lend_name(file, function, ZYDIS_MNEMONIC_JMP);
}

/* Returns the IFUNCs' names by the address of the resolver, preferring the public name. */
static GHashTable *find_resolvers(const struct elf_file *file)
{
	GHashTable *resolvers = g_hash_table_new(NULL, NULL);

	for_each_item(const struct elf_symbol, symbol, file->symbols) {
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

/* A stub is 8 or 16 bytes, and its first jump goes through the slot of the function it calls. */
static void add_stubs(struct elf_file *file, const char *section, GHashTable *slots)
{
	GElf_Shdr header;
	Elf_Data *data = elf_section_data(elf_section_named(file->elf, section, &header));
	size_t size = data && header.sh_entsize == 8 ? 8 : 16;

	for (size_t i = 0; data && i < MIN(data->d_size / size, RELOCATIONS_MAX); i++) {
		struct elf_symbol stub = { .address = header.sh_addr + i * size,
					   .size = size,
					   .type = STT_FUNC,
					   .is_stub = true };
		struct code_cursor code = { (uint8_t *)data->d_buf + i * size, size, stub.address };
		uint64_t slot = next_reference(&code, ZYDIS_MNEMONIC_JMP);

		stub.name = g_hash_table_lookup(slots, GSIZE_TO_POINTER(slot));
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

/*
 * x86-64 uses variant II of the ELF TLS layout: the executable's block ends at the thread pointer,
 * after padding that keeps the alignment of its PT_TLS segment.
 */
int64_t elf_tls_offset(const struct elf_file *file, const struct elf_symbol *symbol)
{
	uint64_t alignment = MAX(file->tls.p_align, 1);
	uint64_t padding = -(file->tls.p_vaddr + file->tls.p_memsz) & (alignment - 1);

	return (int64_t)(symbol->address - file->tls.p_memsz - padding);
}
