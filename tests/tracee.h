/* SPDX-License-Identifier: GPL-2.0-only */
/* For the unit tests and the fuzzers that hold a VM under ptrace. */
#ifndef TESTS_TRACEE_H
#define TESTS_TRACEE_H

#include <glib.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <vmtop/record.h>

/* The registers of a stopped tracee, as a record has them. The caller fills in main_stack. */
static inline struct vmtop_registers tracee_registers(pid_t pid)
{
	struct user_regs_struct user;

	g_assert_no_errno(ptrace(PTRACE_GETREGS, pid, 0, &user));
	return (struct vmtop_registers){
		{ user.rax, user.rdx, user.rcx, user.rbx, user.rsi, user.rdi, user.rbp, user.rsp,
		  user.r8, user.r9, user.r10, user.r11, user.r12, user.r13, user.r14, user.r15,
		  user.rip },
		.thread_pointer = user.fs_base,
	};
}

#endif
