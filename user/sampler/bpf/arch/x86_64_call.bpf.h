/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads the x86-64 instruction that has called the function in which a uprobe was hit. */
#ifndef SAMPLER_BPF_ARCH_X86_64_CALL_BPF_H
#define SAMPLER_BPF_ARCH_X86_64_CALL_BPF_H

#include <vmtop/probe.h>

/* "call r/m64" is 0xff and a ModRM byte with 2 in its middle field (Intel SDM, volume 2). */
#define CALL_OPCODE 0xff
#define CALL_MODRM 0x10
#define MODRM_HAS_BYTE 0x40 /* a displacement of one byte follows */
#define MODRM_HAS_SIB 4	    /* in the low field; rsp and r12 can be named only so */
#define SIB_BASE_ONLY 0x24
#define REX_HIGH_BASE 0x41

/*
 * If the call was "call [base + @offset]", the set of registers that may be its base; or else 0.
 * Code is read backwards here, so what looks like a REX prefix may end the instruction before.
 */
VMTOP_INLINE __u32 call_bases(const struct vmtop_registers *registers, __u8 offset)
{
	/* The low eight registers in the order of their encoding, a nibble for each. */
	const __u32 numbers = VMTOP_RAX | VMTOP_RCX << 4 | VMTOP_RDX << 8 | VMTOP_RBX << 12 |
			      VMTOP_RSP << 16 | VMTOP_RBP << 20 | VMTOP_RSI << 24 | VMTOP_RDI << 28;
	__u64 returns_to = vmtop_read_number(NULL, registers->value[VMTOP_SP], 8);
	__u64 code = __builtin_bswap64(vmtop_read_number(NULL, returns_to - 8, 8));
	__u32 form = CALL_MODRM, base, bases;

	if ((__u8)code == offset) {
		form |= MODRM_HAS_BYTE;
		code >>= 8;
	} else if (offset) {
		return 0;
	}
	if ((__u8)code == SIB_BASE_ONLY && (code >> 8 & 7) == MODRM_HAS_SIB)
		code >>= 8;
	if ((code & 0xfff8) != (CALL_OPCODE << 8 | form))
		return 0;
	base = code & 7;
	bases = 1U << (numbers >> 4 * base & 0xf);
	if ((__u8)(code >> 16) == REX_HIGH_BASE)
		bases |= 1U << (VMTOP_R8 + base);
	return bases;
}

#endif
