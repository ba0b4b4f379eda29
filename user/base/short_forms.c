// SPDX-License-Identifier: GPL-2.0-only
#include "base/short_forms.h"

#include <glib.h>
#include <stdbool.h>
#include <string.h>

/* A line is kept only beside this many columns of its file, ellipsis included. */
#define MIN_FILE_WIDTH 4

/*
 * The colon that ends the label's file, or NULL. Chunk names hold colons of their own, as in
 * "access_by_lua(nginx.conf:9)", and so do C++ names and URLs.
 */
static const char *end_of_file(const char *label)
{
	int depth = 0;

	for (const char *at = label; *at; at++) {
		if (*at == '(' || *at == '[')
			depth++;
		else if ((*at == ')' || *at == ']') && depth)
			depth--;
		else if (*at == ':' && at[1] == ':')
			at++;
		else if (*at == ':' && !depth && at[1] && at[1] != '/')
			return at;
	}
	return NULL;
}

/* Moves @end back over a @mark and the @digits after it, if the text before @end ends so. */
static const char *skip_number(const char *text, const char *end, char mark, const char *digits)
{
	const char *at = end;

	while (at > text && strchr(digits, at[-1]))
		at--;
	return at < end && at > text && at[-1] == mark ? at - 1 : end;
}

/* Where the line and the fingerprint that end @text start, as in "name:12#a65b6f"; or its end. */
static const char *start_of_numbers(const char *text)
{
	const char *fingerprint = skip_number(text, text + strlen(text), '#', "0123456789abcdef");

	return skip_number(text, fingerprint, ':', "0123456789");
}

static void add_without_folders(GPtrArray *forms, const char *label, const char *file_end)
{
	/* A slash in brackets is part of a chunk's name. */
	for (const char *at = label; at < file_end && *at != '(' && *at != '['; at++)
		if (*at == '/' && at > label && at + 1 < file_end)
			g_ptr_array_add(forms, g_strdup(at + 1));
}

/* "cjson.safe.encode" becomes "safe.encode" and "encode". A name that is not code stays whole. */
static void add_without_qualifiers(GPtrArray *forms, const char *name)
{
	for (const char *at = name; g_ascii_isalnum(*at) || (*at && strchr("_.:", *at)); at++)
		if (strchr(".:", *at) && (g_ascii_isalpha(at[1]) || at[1] == '_'))
			g_ptr_array_add(forms, g_strdup(at + 1));
}

static bool is_source_file(const char *text)
{
	return g_str_has_suffix(text, ".lua") || g_str_has_suffix(text, ".py") ||
	       g_str_has_suffix(text, ".nim");
}

const char *loaded_subject(const char *name)
{
	static const char *const starts[] = { "(module ", "(loading ", "(parsing " };

	for (size_t i = 0; i < G_N_ELEMENTS(starts); i++)
		if (g_str_has_prefix(name, starts[i]) && g_str_has_suffix(name, ")"))
			return name + strlen(starts[i]);
	return NULL;
}

char **short_forms(const char *label)
{
	const char *colon = end_of_file(label), *name = colon ? colon + 1 : label;
	const char *numbers = start_of_numbers(label);
	GPtrArray *forms = g_ptr_array_new();

	g_ptr_array_add(forms, g_strdup(label));
	if (colon)
		add_without_folders(forms, label, colon);
	if (!colon && is_source_file(label)) {
		add_without_folders(forms, label, numbers);
	} else if (numbers > name) {
		g_autofree char *bare = g_strndup(name, numbers - name);
		const char *subject = loaded_subject(bare);

		if (colon)
			g_ptr_array_add(forms, g_strdup(name));
		if (*numbers)
			g_ptr_array_add(forms, g_strdup(bare));
		if (subject)
			g_ptr_array_add(forms, g_strndup(subject, strlen(subject) - 1));
		add_without_qualifiers(forms, bare);
	}
	g_ptr_array_add(forms, NULL);
	return (char **)g_ptr_array_free(forms, FALSE);
}

static char *cut(const char *text, int width, int (*measure)(const char *text),
		 const char *ellipsis)
{
	const char *numbers = start_of_numbers(text);
	const char *tail = measure(numbers) + MIN_FILE_WIDTH <= width ? numbers : "";
	int room = width - measure(ellipsis) - measure(tail);
	const char *end = text;

	while (end < numbers) {
		g_autofree char *character = g_utf8_substring(end, 0, 1);

		room -= measure(character);
		if (room < 0)
			break;
		end = g_utf8_next_char(end);
	}
	return g_strdup_printf("%.*s%s%s", (int)(end - text), text, ellipsis, tail);
}

char *short_form(const char *label, int width, int (*measure)(const char *text),
		 const char *ellipsis)
{
	g_auto(GStrv) forms = short_forms(label);
	char **form = forms;

	while (form[1] && measure(*form) > width)
		form++;
	return measure(*form) <= width ? g_strdup(*form) : cut(*form, width, measure, ellipsis);
}
