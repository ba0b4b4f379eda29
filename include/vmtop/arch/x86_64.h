/* SPDX-License-Identifier: GPL-2.0-only */
/* What the probe knows of the processor, and of how LuaJIT uses it: x86-64. */
#ifndef VMTOP_ARCH_X86_64_H
#define VMTOP_ARCH_X86_64_H

#include <vmtop/types.h>

#define VMTOP_PAGE_SIZE 4096

/* Linux gives a process no address above this many bits unless the process asks for one. */
#define VMTOP_ADDRESS_BITS 47

/* The first page is never mapped, so a small number that is taken for a pointer fails too. */
static inline bool vmtop_is_user_address(__u64 address)
{
	return address >= VMTOP_PAGE_SIZE && !(address >> VMTOP_ADDRESS_BITS);
}

/* In DWARF's numbering, which unwinders want. */
enum vmtop_register {
	VMTOP_RAX,
	VMTOP_RDX,
	VMTOP_RCX,
	VMTOP_RBX,
	VMTOP_RSI,
	VMTOP_RDI,
	VMTOP_RBP,
	VMTOP_RSP,
	VMTOP_R8,
	VMTOP_R9,
	VMTOP_R10,
	VMTOP_R11,
	VMTOP_R12,
	VMTOP_R13,
	VMTOP_R14,
	VMTOP_R15,
	VMTOP_RIP,
	VMTOP_REGISTERS,

	VMTOP_IP = VMTOP_RIP,
	VMTOP_SP = VMTOP_RSP,
	LJ_REG_BASE = VMTOP_RDX,
	LJ_REG_PC = VMTOP_RBX,
	LJ_REG_DISPATCH = VMTOP_R14,
	/* Where the interpreter keeps its base during calls that do not store it in the lua_State. */
	LJ_REG_SAVED_BASE = VMTOP_RBP,
};

struct vmtop_registers {
	__u64 value[VMTOP_REGISTERS]; /* user space's, also when the tick fell in the kernel */
	__u64 thread_pointer; /* the C library keeps it at the top of a new thread's stack */
	__u64 main_stack;     /* the top of the first thread's stack */
};

/* For the kernel's struct pt_regs, or one with the same names. */
#define VMTOP_COPY_REGISTERS(registers, from)                                                      \
	do {                                                                                       \
		__u64 *to_ = (registers)->value;                                                   \
		typeof(from) from_ = (from);                                                       \
                                                                                                   \
		to_[VMTOP_RAX] = from_->ax;                                                        \
		to_[VMTOP_RDX] = from_->dx;                                                        \
		to_[VMTOP_RCX] = from_->cx;                                                        \
		to_[VMTOP_RBX] = from_->bx;                                                        \
		to_[VMTOP_RSI] = from_->si;                                                        \
		to_[VMTOP_RDI] = from_->di;                                                        \
		to_[VMTOP_RBP] = from_->bp;                                                        \
		to_[VMTOP_RSP] = from_->sp;                                                        \
		to_[VMTOP_R8] = from_->r8;                                                         \
		to_[VMTOP_R9] = from_->r9;                                                         \
		to_[VMTOP_R10] = from_->r10;                                                       \
		to_[VMTOP_R11] = from_->r11;                                                       \
		to_[VMTOP_R12] = from_->r12;                                                       \
		to_[VMTOP_R13] = from_->r13;                                                       \
		to_[VMTOP_R14] = from_->r14;                                                       \
		to_[VMTOP_R15] = from_->r15;                                                       \
		to_[VMTOP_RIP] = from_->ip;                                                        \
	} while (0)

#define VMTOP_CALLEE_SAVED (1U << VMTOP_RBX | 1U << VMTOP_RBP | 0xfU << VMTOP_R12)

/* What lies at the top of the VM's C frame, highest first. */
#define LJ_CFRAME_PUSHED VMTOP_RIP, VMTOP_RBP, VMTOP_RBX, VMTOP_R15, VMTOP_R14

/* The registers that the exit handler puts below a trace's frame, and where rsp is among them. */
#define LJ_EXIT_STATE_SIZE 256
#define LJ_EXIT_STATE_SP 160

/* A trace's stack frame starts this far below the VM's C frame. */
#define LJ_TRACE_FRAME_GAP 16

/* How far past a call the interpreter takes its parked base back. */
#define LJ_UNPARK_REACH 24

/* Whether these instructions, which follow a call, hold "mov rdx, rbp" or its 32-bit form. */
static inline bool lj_unparks_base(const __u8 code[LJ_UNPARK_REACH])
{
	for (int i = 0; i + 1 < LJ_UNPARK_REACH; i++)
		if (code[i] == 0x89 && code[i + 1] == 0xea)
			return true;
	return false;
}

#endif
