// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/site.h"

#include "base/error.h"

#include <Zydis/Zydis.h>
#include <gelf.h>
#include <unistd.h>

#define INSTRUCTIONS_MAX 32
#define FUNCTION_HEAD 256 /* searched for loops that lead back to a function's start */

struct instruction {
	ZydisDecodedInstruction is;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	uint64_t next, target; /* no target: 0 */
};

struct site_code *site_code_read(struct process *process, uint64_t address, size_t size,
				 GError **error)
{
	const struct mapping *mapping = process_mapping(process, address);
	bool is_code = mapping && mapping->executable && !mapping->writable && !mapping->shared;
	int fd = is_code ? process->source->open_mapping(process, mapping) : -1;
	struct site_code *code;
	ssize_t got;

	if (fd < 0) {
		(void)fail(
			error,
			"cannot probe process %d: its code at 0x%lx is not a read-only mapping of a file that vmtop can open. Use --event cpu",
			process->pid, address);
		return NULL;
	}
	size = MIN(size, mapping->end - address);
	code = g_malloc(sizeof(*code) + size);
	got = pread(fd, code->bytes, size, (off_t)(address - mapping->start + mapping->offset));
	code->start = address;
	code->size = MAX(got, 0);
	close(fd);
	return code;
}

static bool decode(const struct site_code *code, uint64_t address, struct instruction *instruction)
{
	uint64_t at = address - code->start;
	ZydisDecoder decoder;

	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (at >= code->size ||
	    ZYAN_FAILED(ZydisDecoderDecodeFull(&decoder, code->bytes + at, code->size - at,
					       &instruction->is, instruction->operands)))
		return false;
	instruction->next = address + instruction->is.length;
	instruction->target = instruction->is.raw.imm[0].is_relative ?
				      instruction->next + instruction->is.raw.imm[0].value.s :
				      0;
	return true;
}

static bool is_branch(const struct instruction *instruction)
{
	return instruction->is.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE;
}

static bool is_emulated(const struct instruction *instruction)
{
	const ZydisDecodedInstruction *is = &instruction->is;

	return instruction->target ||
	       (is->mnemonic == ZYDIS_MNEMONIC_PUSH && (is->opcode & 0xf8) == 0x50) ||
	       (is->mnemonic == ZYDIS_MNEMONIC_NOP && is->opcode == 0x90);
}

static uint32_t registers_written(const struct instruction *instruction)
{
	static const ZydisRegister numbered[] = {
		[VMTOP_RAX] = ZYDIS_REGISTER_RAX, [VMTOP_RDX] = ZYDIS_REGISTER_RDX,
		[VMTOP_RCX] = ZYDIS_REGISTER_RCX, [VMTOP_RBX] = ZYDIS_REGISTER_RBX,
		[VMTOP_RSI] = ZYDIS_REGISTER_RSI, [VMTOP_RDI] = ZYDIS_REGISTER_RDI,
		[VMTOP_RBP] = ZYDIS_REGISTER_RBP, [VMTOP_RSP] = ZYDIS_REGISTER_RSP,
		[VMTOP_R8] = ZYDIS_REGISTER_R8,	  [VMTOP_R9] = ZYDIS_REGISTER_R9,
		[VMTOP_R10] = ZYDIS_REGISTER_R10, [VMTOP_R11] = ZYDIS_REGISTER_R11,
		[VMTOP_R12] = ZYDIS_REGISTER_R12, [VMTOP_R13] = ZYDIS_REGISTER_R13,
		[VMTOP_R14] = ZYDIS_REGISTER_R14, [VMTOP_R15] = ZYDIS_REGISTER_R15,
	};
	uint32_t written = 0;

	for (unsigned int i = 0; i < instruction->is.operand_count; i++) {
		const ZydisDecodedOperand *operand = &instruction->operands[i];
		ZydisRegister whole;

		if (operand->type != ZYDIS_OPERAND_TYPE_REGISTER ||
		    !(operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
			continue;
		whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64,
							 operand->reg.value);
		for (unsigned int number = 0; number < G_N_ELEMENTS(numbered); number++)
			if (numbered[number] == whole)
				written |= SITE_KEEPS(number);
	}
	return written;
}

/* Whether a branch nearby leads to somewhere after @entry, up to and with @site. */
static bool is_reentered(const struct site_code *code, uint64_t entry, uint64_t site)
{
	struct instruction instruction;

	for (uint64_t at = site; at < entry + FUNCTION_HEAD && decode(code, at, &instruction);
	     at = instruction.next)
		if (instruction.target > entry && instruction.target <= site)
			return true;
	return false;
}

uint64_t site_cheapest(const struct site_code *code, uint64_t entry, uint32_t kept)
{
	struct instruction instruction;
	uint64_t at;

	/* An indirect branch has to land on this one. */
	if (decode(code, entry, &instruction) && instruction.is.mnemonic == ZYDIS_MNEMONIC_ENDBR64)
		entry = instruction.next;
	at = entry;
	for (int i = 0; i < INSTRUCTIONS_MAX && decode(code, at, &instruction); i++) {
		if (is_emulated(&instruction))
			return is_reentered(code, entry, at) ? entry : at;
		if (is_branch(&instruction) || registers_written(&instruction) & kept)
			break;
		at = instruction.next;
	}
	return entry;
}

uint64_t site_next_branch(const struct site_code *code, uint64_t address, enum site_branch which,
			  uint64_t *target)
{
	ZydisMnemonic wanted = which == SITE_IF_ABOVE ? ZYDIS_MNEMONIC_JNBE : ZYDIS_MNEMONIC_JNZ;
	struct instruction instruction;

	for (int i = 0; i < INSTRUCTIONS_MAX && decode(code, address, &instruction); i++) {
		if (which == SITE_ANY_BRANCH ? is_branch(&instruction) :
					       instruction.is.mnemonic == wanted) {
			if (target)
				*target = instruction.target;
			return address;
		}
		address = instruction.next;
	}
	return 0;
}

void site_add(GArray *sites, uint64_t address, union vmtop_site how)
{
	struct site site = { address, how };

	for (guint i = 0; i < sites->len; i++)
		if (g_array_index(sites, struct site, i).address == address)
			return;
	g_array_append_val(sites, site);
}

bool site_add_function(GArray *sites, struct process *process, uint64_t entry, uint32_t kept,
		       union vmtop_site how, GError **error)
{
	g_autofree struct site_code *code = site_code_read(process, entry, FUNCTION_HEAD, error);

	if (code)
		site_add(sites, site_cheapest(code, entry, kept), how);
	return code;
}

/* Where in the file an exported function starts, or 0. */
static uint64_t exported_offset(Elf *elf, const char *name)
{
	GElf_Shdr table = {}, home;
	Elf_Scn *section = NULL;
	Elf_Data *symbols;
	GElf_Sym symbol;

	while (table.sh_type != SHT_DYNSYM) {
		section = elf_nextscn(elf, section);
		if (!section || !gelf_getshdr(section, &table))
			return 0;
	}
	symbols = elf_getdata(section, NULL);
	for (int i = 0; gelf_getsym(symbols, i, &symbol); i++)
		if (symbol.st_shndx != SHN_UNDEF && GELF_ST_TYPE(symbol.st_info) == STT_FUNC &&
		    !g_strcmp0(elf_strptr(elf, table.sh_link, symbol.st_name), name) &&
		    gelf_getshdr(elf_getscn(elf, symbol.st_shndx), &home))
			return symbol.st_value - home.sh_addr + home.sh_offset;
	return 0;
}

void site_add_exported(GArray *sites, struct process *process, const struct mapping *mapping,
		       const char *name, union vmtop_site how)
{
	int fd = mapping ? process->source->open_mapping(process, mapping) : -1;
	uint64_t offset;
	Elf *elf;

	if (fd < 0)
		return;
	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ, NULL);
	offset = elf ? exported_offset(elf, name) : 0;
	elf_end(elf);
	close(fd);
	if (offset && offset - mapping->offset < mapping->end - mapping->start)
		site_add_function(sites, process, mapping->start + offset - mapping->offset, 0, how,
				  NULL);
}
