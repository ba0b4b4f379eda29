/* SPDX-License-Identifier: GPL-2.0-only */
/* A named sample as plain text, on its way from a runtime or a file into any number of profiles. */
#ifndef PROFILE_SAMPLE_H
#define PROFILE_SAMPLE_H

#include "profile/profile.h"

#define SAMPLE_MAX_ZONES 32

struct sample_frame {
	struct function function;
	uint32_t line;
	bool inlined;
	bool has_alias; /* its name is the runtime's own, and not the symbol at @address */
	/*
	 * For --native: an address in the C frame that runs this one; 0 for that of the previous
	 * frame.
	 */
	uint64_t stack_address;
	uint64_t c_function; /* the C function that this frame stands for, or 0 */
	uint64_t address;    /* for --native: the machine code that it is running, or 0 */
};

/* The text is borrowed. */
struct sample {
	struct labels labels; /* stack, zone, route and fiber are left 0 */
	uint32_t value, objects;
	uint64_t ip; /* in user space, or 0 if it is not known */
	/* Since the epoch: its process loaded no code before then. 0 unless the process is live. */
	int64_t began_ns;
	const char *route, *fiber; /* or NULL */
	uint32_t request;	   /* as in struct tick */
	char thread_name[16];	   /* as the kernel has it, or "" if it is not known */
	unsigned int zone_count, frame_count;
	const char *zones[SAMPLE_MAX_ZONES];		/* outermost first */
	struct sample_frame frames[PROFILE_MAX_FRAMES]; /* innermost first */
};

/* Returns the bucket of the sample's labels, without counting anything. */
uint32_t profile_sample_bucket(struct profile *profile, const struct sample *sample);
void profile_add_sample(struct profile *profile, const struct sample *sample, uint64_t time_us);

#endif
