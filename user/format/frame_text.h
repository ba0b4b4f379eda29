/* SPDX-License-Identifier: GPL-2.0-only */
/* Frames and stacks as other tools spell them. */
#ifndef FORMAT_FRAME_TEXT_H
#define FORMAT_FRAME_TEXT_H

#include "profile/profile.h"

/* The function that "file.lua:name", "file.lua:firstline", a marker or a bare name stands for. */
uint32_t function_from_text(struct profile *profile, const char *text);

/*
 * Sets the stack in @labels to @frames, which are root first, and adds the flags that they imply.
 * A stack past PROFILE_MAX_FRAMES loses its middle.
 */
void labels_set_stack(struct profile *profile, struct labels *labels, const uint32_t *frames,
		      size_t count);

/* Remembers the frame that each name stands for, in one profile. */
GHashTable *frame_cache_new(void);

/* As labels_set_stack(), from "root;...;leaf". Overwrites @text. */
void labels_parse_stack(struct profile *profile, struct labels *labels, char *text,
			GHashTable *cache);

/* The state whose key, such as "G", is @text, or STATE_UNKNOWN. */
uint8_t state_from_key(const char *text);

#endif
