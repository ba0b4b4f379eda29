/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Hardware watchpoints and breakpoints, each of which runs a BPF program. They change no byte of
 * the target and send it no signal, and the kernel removes them however vmtop ends, or at an exec.
 * A thread has four debug registers, which debuggers use too.
 */
#ifndef SAMPLER_WATCH_WATCHPOINT_H
#define SAMPLER_WATCH_WATCHPOINT_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define DEBUG_REGISTERS 4

struct watchpoint_request {
	pid_t tid;
	uint64_t address;
	unsigned int size; /* 1, 2, 4 or 8, which the address must be a multiple of */
	int program;	   /* it must return 1 */
	uint64_t cookie;
	unsigned int hits; /* see watchpoint_allow() */
};

/* Watches one thread's writes. Fails with errno, which is ENOSPC if it has no register free. */
struct watchpoint *watchpoint_open(const struct watchpoint_request *request);

/* Watches an instruction, in a thread and those that it starts, with no limit and no cookie. */
struct watchpoint *breakpoint_open(pid_t tid, uint64_t address, int program);

void watchpoint_close(struct watchpoint *watchpoint);

/*
 * Lets a watchpoint be hit at least @hits more times. When it has none left the kernel turns it off,
 * so its cost is bounded even if vmtop is stopped. Returns false if that has happened, and the
 * watchpoint must then be closed.
 */
bool watchpoint_allow(struct watchpoint *watchpoint, unsigned int hits);

#endif
