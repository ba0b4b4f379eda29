/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Landmarks are what loaded code says of its source text, such as "line 12 has the word insert".
 * They show whether a file still has its lines where the code has them. None holds any text: a word
 * is kept as a hash of 16 bits.
 */
#ifndef PROFILE_LANDMARKS_H
#define PROFILE_LANDMARKS_H

#include "profile/source/loops.h"

#include <stdbool.h>
#include <stdint.h>

#define LANDMARKS_MAX 12

/* Those of one function. Recordings store the numbers. */
struct landmarks {
	uint64_t count;
	uint64_t marks[LANDMARKS_MAX];
	struct loops loops;
};

/* The line has this name or keyword. Anything that is not spelt as one is ignored. */
void landmarks_add_word(struct landmarks *landmarks, uint32_t line, const char *word);

/* Whole tokens of the line begin at byte @start, and end before byte @end. */
void landmarks_add_span(struct landmarks *landmarks, uint32_t line, uint8_t start, uint8_t end);

/* Whether a text of @count lines has the landmark. */
bool landmark_fits(uint64_t mark, char *const *lines, unsigned int count);

#endif
