/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef TESTS_SMALL_SELECTION_H
#define TESTS_SMALL_SELECTION_H

#include "profile/filter.h"
#include "profile/sample.h"

/* A sample of each state, with stacks of 0 to 5 frames. It is made once, and never freed. */
static inline const struct selection *small_selection(void)
{
	static struct sample sample = {
		.value = 1,
		.zone_count = 1,
		.zones = { "a" },
		.frames = { { { "f", "[string]", 1 }, 2 },
			    { { "", "[string]", 5 } },
			    { { "g", "(command line)", 1 }, 3 },
			    { { "f", "(command line)", 7 } },
			    { { "pcall", "", .kind = FUNCTION_BUILTIN } } },
	};
	static struct selection *selection;
	struct profile *profile;

	if (selection)
		return selection;
	profile = profile_new();
	for (int state = 0; state < VMTOP_STATES; state++) {
		sample.labels.state = sample.frame_count = state;
		profile_add_sample(profile, &sample, state);
	}
	selection = selection_new(profile, &(struct filter){});
	return selection;
}

#endif
