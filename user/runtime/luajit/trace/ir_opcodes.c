// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds out how a build numbers its IR opcodes.
 *
 * Three opcodes (ATAN2, TMPREF and ALEN) have come or gone in the middle of the list during LuaJIT
 * 2.1, and forks have taken those changes in any order. Every build with a compiler has the table
 * lj_ir_mode (lj_ir.c), with one byte for each opcode's operands and effects. The table has no
 * symbol in a stripped build, so it is found by its first bytes, and the rest then shows which of
 * the three there are.
 */
#include "runtime/luajit/trace/ir_opcodes.h"

#include <string.h>

#define CHUNK_SIZE (64 << 10)
#define SEARCHED_MAX (256 << 20)

/*
 * A mode is made by IRMODE in lj_ir.h. The mask keeps the kinds of the two operands (bits 0 to 3)
 * and the kind of effect (bits 5 and 6), and leaves out the flags IRM_C and IRM_W.
 */
#define MODE_MASK 0x6f
#define MODE_OF_FPMATH 0x04
#define MODE_OF_TMPREF 0x64
#define MODE_OF_ALEN 0x40
#define MODE_OF_CALLXS 0x60

/* The modes from LT to GCSTEP. */
static const uint8_t first_modes[] = { 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80, 0x80,
				       0x90, 0x90, 0x80, 0xe0, 0x8f, 0x85, 0x8d, 0xef };

/* Whether the build has @opcode. @modes points at where its mode would be. */
static bool has_opcode(enum ir_opcode opcode, const uint8_t *modes)
{
	switch (opcode) {
	case IR_ATAN2:
		/* ATAN2 has the same mode as LDEXP after it, so look at where FPMATH is. */
		return (modes[IR_FPMATH - IR_ATAN2] & MODE_MASK) == MODE_OF_FPMATH;
	case IR_TMPREF:
		return (modes[0] & MODE_MASK) == MODE_OF_TMPREF;
	case IR_ALEN:
		return (modes[0] & MODE_MASK) == MODE_OF_ALEN;
	default:
		return true;
	}
}

static bool read_modes(const uint8_t *modes, struct ir_numbering *numbering)
{
	struct ir_numbering found = {};

	for (enum ir_opcode opcode = 0; opcode < IR_OPCODES; opcode++)
		if (has_opcode(opcode, modes + found.count))
			found.opcodes[found.count++] = opcode;
	/* A list with any other change would not end with CALLXS and CARG here. */
	if ((modes[found.count - 2] & MODE_MASK) != MODE_OF_CALLXS ||
	    modes[found.count - 1] & MODE_MASK)
		return false;
	*numbering = found;
	return true;
}

static bool search_mapping(const struct process *process, const struct mapping *mapping,
			   struct ir_numbering *numbering)
{
	g_autofree uint8_t *bytes = g_malloc(CHUNK_SIZE);
	uint64_t end = MIN(mapping->end, mapping->start + SEARCHED_MAX);

	for (uint64_t at = mapping->start; at < end; at += CHUNK_SIZE - IR_OPCODES) {
		size_t size = MIN(CHUNK_SIZE, end - at);
		const uint8_t *modes;

		if (!process_read(process, bytes, at, size))
			return false;
		modes = memmem(bytes, size, first_modes, sizeof(first_modes));
		if (modes && modes + IR_OPCODES <= bytes + size && read_modes(modes, numbering))
			return true;
	}
	return false;
}

void ir_learn_numbering(struct process *process, const struct mapping *code,
			struct ir_numbering *numbering)
{
	const GArray *maps = process->maps;
	unsigned int first = 0;

	*numbering = (struct ir_numbering){};
	while (first < maps->len && g_array_index(maps, struct mapping, first).start < code->start)
		first++;
	/* Linkers put constant data in the mapping after the code, in the same one, or before. */
	for (int step = 1; step >= -1; step--) {
		const struct mapping *mapping;

		if (first + step >= maps->len)
			continue;
		mapping = &g_array_index(maps, struct mapping, first + step);
		if (mapping->readable && search_mapping(process, mapping, numbering))
			return;
	}
}
