/* SPDX-License-Identifier: GPL-2.0-only */
/* Builds the call chain and the IP that a sample has in the rewritten file. */
#ifndef FORMAT_PERF_CHAIN_H
#define FORMAT_PERF_CHAIN_H

#include "format/perf/captures.h"
#include "format/perf/perf_data.h"
#include "format/perf/symbols.h"

/* The most entries that a chain gains: two for each frame, the zones, and a few more. */
#define CHAIN_MAX_GROWTH (2 * PROFILE_MAX_FRAMES + SAMPLE_MAX_ZONES + 16)

struct chain {
	const struct profile *profile;
	const struct symbols *symbols;
	const struct captures *captures; /* NULL if the stacks are vmtop:sample's own */

	/* The result. */
	GArray *entries; /* of uint64_t, innermost first */
	uint64_t ip;
	uint16_t cpumode;
};

/* For a sample whose stack is that of @labels, and not empty. @addresses is a capture's, or 0. */
void chain_build(struct chain *chain, const struct perf_sample *sample, const struct labels *labels,
		 uint32_t addresses);

/* For any other sample of an event that has such samples. perf will show the same frames for it. */
void chain_keep(struct chain *chain, const struct perf_sample *sample);

#endif
