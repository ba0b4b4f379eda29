/* SPDX-License-Identifier: GPL-2.0-only */
/* Puts C and kernel frames among a runtime's own, for --native. */
#ifndef RUNTIME_NATIVE_H
#define RUNTIME_NATIVE_H

#include "runtime/runtime.h"

static inline bool native_wanted(const struct process *process)
{
	return process->config.flags & VMTOP_WANT_NATIVE;
}

/*
 * Each of the sample's frames takes the place of the C frame that holds its stack_address.
 */
void native_interleave(struct memory_view *at_sample, struct sample *sample);

#endif
