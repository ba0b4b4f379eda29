/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells whether a source file is still the one that a process loaded. */
#ifndef PROFILE_SOURCE_STAMP_H
#define PROFILE_SOURCE_STAMP_H

#include "profile/sample.h"

/* In order of doubt. */
enum source_state {
	SOURCE_SAME,	/* or the profile has nothing to tell by */
	SOURCE_TOUCHED, /* written to since the process began, and its landmarks fit */
	SOURCE_UNSURE,	/* likewise, but there are no landmarks */
	SOURCE_CHANGED,
};

/*
 * Notes in the profile's facts what can be told of the file of function @id, which a live sample has
 * just added. @named is that function as the sample has it.
 */
void source_stamp(struct profile *profile, uint32_t id, const struct function *named,
		  const struct sample *sample);

/* For a command that never shows or saves source, so that it opens no source file. */
void source_stamps_turn_off(void);

/* Judges a @text from source_read(). @is_copy says that it came from --source-dir. */
enum source_state source_state_of(const struct profile *profile, const char *file, const char *text,
				  bool is_copy);

/* The sentence, with no full stop, that reports have for a state; or NULL. */
const char *source_state_note(enum source_state state);

#endif
