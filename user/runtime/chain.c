// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/chain.h"

G_STATIC_ASSERT(VMTOP_CHAIN_INNER >= PROFILE_MAX_FRAMES);

bool chain_is_sound(const struct vmtop_record *record)
{
	return record->data_size >=
	       sizeof(struct vmtop_range) + vmtop_chain_slots(record) * sizeof(struct vmtop_link);
}

void chain_name(const struct memory_view *at_sample, link_namer *name, struct sample *sample)
{
	const struct vmtop_record *record = at_sample->copies;
	unsigned int depth = record->chain.depth, room = PROFILE_MAX_FRAMES - sample->frame_count;
	bool is_whole = record->chain.end == VMTOP_CHAIN_WHOLE;
	unsigned int inner = depth, outer = 0;

	/* Leave room for a marker, and for the outermost frames if the capture reached them. */
	if (!is_whole || depth > room) {
		outer = is_whole ? VMTOP_CHAIN_OUTER : 0;
		inner = MIN(depth, room - 1 - outer);
	}
	for (unsigned int i = 0; i < inner; i++)
		name(at_sample, i, sample);
	if (record->chain.end == VMTOP_CHAIN_TORN)
		sample_add_marker(sample, TORN_FRAME);
	else if (record->chain.end == VMTOP_CHAIN_NO_THREAD)
		sample_add_marker(sample, INCOMPLETE("thread not found"));
	else if (record->chain.end == VMTOP_CHAIN_NO_RESUMER)
		sample_add_marker(sample, INCOMPLETE("generator's caller not known"));
	else if (record->chain.end == VMTOP_CHAIN_NO_COLLECTOR)
		sample_add_marker(sample, INCOMPLETE("collecting thread not known"));
	else if (!is_whole || outer)
		sample_add_marker(sample, ELISION_NAME);
	for (unsigned int i = depth - outer; i < depth; i++)
		name(at_sample, i, sample);
}
