// SPDX-License-Identifier: GPL-2.0-only
/*
 * What vmtop must know of x86-64 to read a Nim program: where its thread-local variables are, and
 * the instructions with which a C compiler fills in a TFrame.
 *
 * definition.c tries these patterns at every byte of the program's code, so it needs no knowledge
 * of where instructions begin. A false match rarely matters, as it must also yield the address of a
 * constant string.
 */
#include "runtime/nim/nim.h"

#define REX_W 0x48
#define REX_R 0x04
#define OPCODE_LEA 0x8d
#define OPCODE_MOV_IMMEDIATE 0xc7
#define LEA_SIZE 7

/* The fields of a ModRM byte. Its mode says whether a displacement of 0, 1 or 4 bytes follows. */
#define MODRM_MODE(byte) ((byte) >> 6)
#define MODRM_REG(byte) ((byte) >> 3 & 7)
#define MODRM_RM(byte) ((byte)&7)
#define MODE_DISP32 2
#define MODE_REGISTER 3
#define RM_SIB 4 /* a SIB byte follows, as it must for rsp */
#define RM_RBP 5 /* in mode 0 it means rip */

/* The sizes of "mov qword [rbp + offset], number" with an offset of one byte and of four. */
#define SHORT_STORE 8
#define LONG_STORE 11

G_STATIC_ASSERT(LONG_STORE <= NIM_INSTRUCTION_MAX);

/*
 * x86-64 uses variant II of the ELF TLS layout: the executable's block ends at the thread pointer,
 * after padding that keeps the alignment of its PT_TLS segment.
 */
int64_t nim_tls_offset(const struct elf_file *file, const struct elf_symbol *symbol)
{
	uint64_t alignment = MAX(file->tls.p_align, 1);
	uint64_t padding = -(file->tls.p_vaddr + file->tls.p_memsz) & (alignment - 1);

	return (int64_t)(symbol->address - file->tls.p_memsz - padding);
}

/* Position-independent code takes an address with "lea register, [rip + number]". */
static uint64_t loaded_address(const uint8_t *at, uint64_t address)
{
	int32_t number;

	if ((at[0] & ~REX_R) != REX_W || at[1] != OPCODE_LEA)
		return 0;
	if (MODRM_MODE(at[2]) || MODRM_RM(at[2]) != RM_RBP)
		return 0;
	memcpy(&number, at + LEA_SIZE - sizeof(number), sizeof(number));
	return address + LEA_SIZE + number;
}

/* Other code stores it directly, with "mov qword [rbp or rsp + offset], number". */
static uint64_t stored_address(const uint8_t *at)
{
	unsigned int mode = MODRM_MODE(at[2]), base = MODRM_RM(at[2]);
	unsigned int offset_size = mode == MODE_DISP32 ? 4 : mode;
	uint32_t number;

	if (at[0] != REX_W || at[1] != OPCODE_MOV_IMMEDIATE || MODRM_REG(at[2]))
		return 0;
	if (mode == MODE_REGISTER || (base != RM_SIB && base != RM_RBP))
		return 0;
	memcpy(&number, at + 3 + (base == RM_SIB) + offset_size, sizeof(number));
	return number;
}

uint64_t nim_address_operand(const uint8_t *at, uint64_t address)
{
	return loaded_address(at, address) ?: stored_address(at);
}

/* The four bytes before the number hold the offset from rbp, so they serve to name the slot. */
struct nim_store nim_store_before(const uint8_t *at)
{
	struct nim_store store = {};

	memcpy(&store.number, at - sizeof(store.number), sizeof(store.number));
	if (!memcmp(at - SHORT_STORE, "\x48\xc7\x45", 3) ||
	    !memcmp(at - LONG_STORE, "\x48\xc7\x85", 3))
		memcpy(&store.slot, at - SHORT_STORE, sizeof(store.slot));
	return store;
}
