/* SPDX-License-Identifier: GPL-2.0-only */
/* Names the frames that a capture has listed, for any runtime that uses <vmtop/chain.h>. */
#ifndef RUNTIME_CHAIN_H
#define RUNTIME_CHAIN_H

#include "runtime/runtime.h"

#include <vmtop/chain.h>

#define TORN_FRAME INCOMPLETE("torn frame")

/* Adds at most one frame, or a marker, to the sample. @index counts from the innermost. */
typedef void link_namer(const struct memory_view *at_sample, unsigned int index,
			struct sample *sample);

/* How many frames, from the innermost, the record lists without a gap. */
static inline unsigned int chain_inner_depth(const struct vmtop_record *record)
{
	return MIN(record->chain.depth, VMTOP_CHAIN_INNER);
}

/* Whether the record holds as many frames as it says. */
bool chain_is_sound(const struct vmtop_record *record);

/* Adds the frames that the sample has room for, and a marker where any are missing. */
void chain_name(const struct memory_view *at_sample, link_namer *name, struct sample *sample);

#endif
