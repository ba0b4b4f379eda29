// SPDX-License-Identifier: GPL-2.0-only
#include "profile/source/landmarks.h"

#include <glib.h>
#include <string.h>

/* A mark is a line, a flag and a value. The value of a span is its start and its end. */
#define LINE_SHIFT 17
#define IS_SPAN (1 << 16)

static void add(struct landmarks *landmarks, uint32_t line, uint32_t rest)
{
	if (line && landmarks->count < LANDMARKS_MAX)
		landmarks->marks[landmarks->count++] = (uint64_t)line << LINE_SHIFT | rest;
}

/* Both Lua and Python allow bytes past ASCII in a name. */
static bool is_in_word(char byte)
{
	return g_ascii_isalnum(byte) || byte == '_' || byte & 0x80;
}

static size_t word_length(const char *text)
{
	size_t length = 0;

	while (is_in_word(text[length]))
		length++;
	return length;
}

static uint16_t hash_word(const char *word, size_t length)
{
	uint32_t hash = 0;

	for (size_t i = 0; i < length; i++)
		hash = (hash + (uint8_t)word[i]) * 0x9e3779b1;
	return hash >> 16;
}

void landmarks_add_word(struct landmarks *landmarks, uint32_t line, const char *word)
{
	size_t length = word_length(word);

	if (length && !word[length])
		add(landmarks, line, hash_word(word, length));
}

void landmarks_add_span(struct landmarks *landmarks, uint32_t line, uint8_t start, uint8_t end)
{
	if (start < end)
		add(landmarks, line, IS_SPAN | start << 8 | end);
}

/*
 * LuaJIT gives an instruction the line of the last token that it has read (bcemit_INS() in
 * lj_parse.c). If an expression goes on at the start of a line, its name is on an earlier one.
 */
static bool continues_expression(const char *line)
{
	const char *first = line + strspn(line, " \t");
	size_t length = word_length(first);

	if (length)
		return !strncmp(first, "and", MAX(length, 3)) ||
		       !strncmp(first, "or", MAX(length, 2));
	return *first && *first != '#' && !g_str_has_prefix(first, "--");
}

static bool has_word(const char *line, uint16_t hash)
{
	for (const char *at = line; *at;) {
		size_t length = word_length(at);

		if (length && hash_word(at, length) == hash)
			return true;
		at += MAX(length, 1);
	}
	return continues_expression(line);
}

static bool splits_word(const char *line, size_t at)
{
	return at && is_in_word(line[at - 1]) && is_in_word(line[at]);
}

/* The pieces of a Python f-string begin and end anywhere. */
static bool has_span(const char *line, size_t start, size_t end)
{
	if (start >= end || strlen(line) < end)
		return false;
	if (strpbrk(line, "\"'{}"))
		return true;
	return !g_ascii_isspace(line[start]) && !g_ascii_isspace(line[end - 1]) &&
	       !splits_word(line, start) && !splits_word(line, end);
}

bool landmark_fits(uint64_t mark, char *const *lines, unsigned int count)
{
	uint64_t line = mark >> LINE_SHIFT;

	if (!line || line > count)
		return false;
	if (mark & IS_SPAN)
		return has_span(lines[line - 1], (uint8_t)(mark >> 8), (uint8_t)mark);
	return has_word(lines[line - 1], (uint16_t)mark);
}
