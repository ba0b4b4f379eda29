/* SPDX-License-Identifier: GPL-2.0-only */
/* An outline lists the functions that a Lua source defines, with the names that it gives them. */
#ifndef PROFILE_OUTLINE_H
#define PROFILE_OUTLINE_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Longer names and strings are no evidence of which function is which. */
#define OUTLINE_WORD_MAX 64

/* How many of these a function has in its own text. Each becomes one instruction. */
struct construct_counts {
	uint32_t functions, calls, tables;
};

struct definition {
	char *name; /* NULL if it is anonymous */
	/* Of "function", "(" and "end". LuaJIT takes either of the first two for the first line. */
	uint32_t keyword_line, bracket_line, last_line;
	uint32_t parameters;
	bool is_vararg;
	struct construct_counts counts;
	/* Sets of hashes, of its own text without that of the functions in it. */
	GArray *words;	/* every name, string and number */
	GArray *fields; /* the names after "." or ":", each of which must become a constant */
};

struct outline {
	GArray *definitions; /* the main chunk, and then the others in the order of the text */
	size_t size;	     /* roughly, in bytes */
};

/* Any text is accepted. NULL if it has more functions, or nests them deeper, than LuaJIT allows. */
struct outline *outline_new(const char *text);
void outline_free(struct outline *outline);

/* What a loaded function shows of its source. */
struct code_evidence {
	uint32_t first_line, last_line; /* both 0 if it is stripped */
	uint32_t parameters;
	bool is_vararg;
	struct construct_counts counts;
	bool is_whole;	 /* all was read; or else the counts, and the lack of a word, say nothing */
	GArray *words;	 /* from outline_hash(): its variables' names and its strings */
	GArray *numbers; /* from outline_hash_number() */
};

uint32_t outline_hash(const char *word, size_t length);
uint32_t outline_hash_number(double number);

/* Sorts an array of hashes, and drops those that repeat. */
void outline_make_set(GArray *hashes);

/*
 * The definition that was compiled into this code. NULL if none fits, as after an edit, or if
 * several with different names do.
 */
const struct definition *outline_find(const struct outline *outline, struct code_evidence *code);

#endif
