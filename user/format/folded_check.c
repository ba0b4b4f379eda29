// SPDX-License-Identifier: GPL-2.0-only
/*
 * Three kinds of line end in a number without being stacks:
 *  - prose, such as the banner "Run of 29 Dec 2026" or "Run 2026";
 *  - a stack with two counts, as difffolded.pl writes, whose first count would join the last name;
 *  - the second level of luajit -jp (prof_top in jit/p.lua). Given v, z or fl as well as G, it lists
 *    each sample once under its stack and once under its state, zone or line, all in the same form.
 * Any of them could also be an odd function, so the file is refused and nothing is guessed. A name
 * is known to be a function's if it calls another anywhere in the file, or has a ';' after it.
 */
#include "format/folded_check.h"

#include "base/error.h"
#include "format/frame_text.h"
#include "profile/filter.h"

#include <inttypes.h>
#include <string.h>

#define DIGITS "0123456789"
#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"

/* A line that may not be a stack. */
struct suspect {
	uint64_t line;
	char *name;	   /* what would be its innermost function */
	bool alone;	   /* it has no other */
	bool only_if_deep; /* in a mere list of names, it is no odder than the rest */
};

/* The lines that could be one kind of second level. */
struct level {
	uint64_t count, line; /* their sum, and the first of them */
};

struct folded_check {
	GArray *suspects;
	GHashTable *suspected; /* their names */
	uint64_t total;
	bool is_deep;	  /* some stack has several frames */
	bool is_from_lua; /* some stack starts as those of luajit -jp do */
	struct level states, no_zone, zones, lines;

	/* The previous line, unless that was counted in @lines. */
	GString *last_name;
	uint64_t last_count;
};

static void clear_suspect(void *suspect)
{
	g_free(((struct suspect *)suspect)->name);
}

struct folded_check *folded_check_new(void)
{
	struct folded_check *check = g_new0(struct folded_check, 1);

	check->suspects = g_array_new(FALSE, FALSE, sizeof(struct suspect));
	g_array_set_clear_func(check->suspects, clear_suspect);
	check->suspected = g_hash_table_new(g_str_hash, g_str_equal);
	check->last_name = g_string_new(NULL);
	return check;
}

void folded_check_free(struct folded_check *check)
{
	g_hash_table_unref(check->suspected);
	g_array_unref(check->suspects);
	g_string_free(check->last_name, TRUE);
	g_free(check);
}

static const char *last_word(const char *text)
{
	const char *word = text + strlen(text);

	while (word > text && !g_ascii_isspace(word[-1]))
		word--;
	return word;
}

static bool ends_in_count(const char *name)
{
	const char *word = last_word(name);

	return word > name && g_ascii_isdigit(*word) && !word[strspn(word, DIGITS ".")];
}

/* A stack's first function has no name, so LuaJIT gives its "file:line", or "@0x..." if it is C. */
static bool starts_as_luajit_does(const char *stack)
{
	const char *end = strchrnul(stack, ';'), *digits = end;

	if (g_str_has_prefix(stack, "@0x"))
		return true;
	while (digits > stack && g_ascii_isdigit(digits[-1]))
		digits--;
	return digits < end && digits > stack && digits[-1] == ':';
}

/* Such as "[no stack]", "my file.lua:main" and "operator new(unsigned long)", but not "at 12:30". */
static bool looks_like_code(const char *name)
{
	const char *colon = strchr(last_word(name), ':'), *bracket = strchr(name, '(');

	if (*name == '[' && g_str_has_suffix(name, "]"))
		return true;
	if (colon && colon > name && colon[1] && !g_ascii_isdigit(colon[-1]))
		return true;
	return bracket && bracket > name && g_ascii_isalnum(bracket[-1]) && strchr(bracket, ')');
}

static bool has_plain_word(const char *name)
{
	g_auto(GStrv) words = g_strsplit_set(name, " \t", 0);

	for (char **word = words; *word; word++) {
		const char *end = *word;

		while (g_ascii_isalnum(*end) || (unsigned char)*end >= 0x80)
			end++;
		if (end > *word && !end[strspn(end, ",.:")])
			return true;
	}
	return false;
}

/* The name of a figure, as in "Samples: 500" or "Total 500". */
static bool is_caption(const char *name)
{
	return g_str_has_suffix(name, ":") || !g_ascii_strcasecmp(name, "total");
}

static bool is_prose(const char *name)
{
	return last_word(name) > name && !looks_like_code(name) && has_plain_word(name);
}

/* The "Run" of a first line such as "Run 2026". Few functions that start a stack are named so. */
static bool is_title(const char *name)
{
	return g_ascii_isupper(*name) && name[1] && !name[1 + strspn(name + 1, LOWER_CASE)];
}

static bool is_state_name(const char *name)
{
	for (int state = 0; state < VMTOP_HOST; state++)
		if (!strcmp(name, state_name(state)))
			return true;
	return false;
}

static void add_to_level(struct level *level, uint64_t count, uint64_t line)
{
	level->count += count;
	level->line = level->line ?: line;
}

/* Returns whether the line repeats the innermost frame, and the count, of the one before it. */
static bool count_levels(struct folded_check *check, const char *name, uint64_t count,
			 uint64_t line)
{
	if (is_state_name(name))
		add_to_level(&check->states, count, line);
	if (!strcmp(name, NO_ZONE_NAME))
		add_to_level(&check->no_zone, count, line);
	if (*name && *name != '[' && !starts_as_luajit_does(name))
		add_to_level(&check->zones, count, line);
	if (count != check->last_count || !g_str_has_suffix(check->last_name->str, name))
		return false;
	add_to_level(&check->lines, count, line);
	return true;
}

void folded_check_line(struct folded_check *check, const char *stack, uint64_t count, uint64_t line)
{
	const char *semicolon = strrchr(stack, ';'), *name = semicolon ? semicolon + 1 : stack;
	struct suspect suspect = { line, .alone = !semicolon };
	bool is_odd = ends_in_count(name), repeats = false;

	if (suspect.alone) {
		is_odd = is_odd || is_caption(name) || is_prose(name);
		suspect.only_if_deep = check->total > 0 && !is_caption(name);
		if (!is_odd && !check->total && is_title(name))
			is_odd = suspect.only_if_deep = true;
		repeats = count_levels(check, name, count, line);
	}
	if (is_odd && !g_hash_table_contains(check->suspected, name)) {
		suspect.name = g_strdup(name);
		g_hash_table_add(check->suspected, suspect.name);
		g_array_append_val(check->suspects, suspect);
	}
	check->total += count;
	check->is_deep |= !suspect.alone;
	check->is_from_lua = check->is_from_lua || starts_as_luajit_does(stack);
	check->last_count = repeats ? 0 : count;
	g_string_assign(check->last_name, name);
}

static bool is_half(const struct folded_check *check, const struct level *level)
{
	return check->is_from_lua && level->count == check->total - level->count;
}

static bool refuse_level(const struct level *level, const char *what, const char *letter,
			 const char *file, GError **error)
{
	return fail(
		error,
		"%s, line %" PRIu64
		": this is a %s among the stacks, so samples would count twice; run luajit -jp=G without %s",
		file, level->line, what, letter);
}

static bool check_levels(const struct folded_check *check, const char *file, GError **error)
{
	if (check->states.count)
		return refuse_level(&check->states, "VM state", "v", file, error);
	if (check->no_zone.count)
		return refuse_level(&check->no_zone, "zone", "z", file, error);
	if (check->is_deep && is_half(check, &check->lines))
		return refuse_level(&check->lines, "source line", "an l after its f or F", file,
				    error);
	if (is_half(check, &check->zones))
		return refuse_level(&check->zones, "zone", "z", file, error);
	return true;
}

static bool refuse_suspect(const struct suspect *suspect, const char *file, GError **error)
{
	bool has_two_words = strchr(suspect->name, ' ') == strrchr(suspect->name, ' ');

	if (ends_in_count(suspect->name) && (has_two_words || !suspect->alone))
		return fail(
			error,
			"%s, line %" PRIu64
			": '%.80s' seems to end in a second count; keep one count a line, and compare two profiles with vmtop diff; if it is a function's name, put a ';' after it",
			file, suspect->line, suspect->name);
	return fail(
		error,
		"%s, line %" PRIu64
		": '%.80s' seems to be a banner or a remark, not a stack; remove the line or start it with '# '; if it is a function's name, put a ';' after it",
		file, suspect->line, suspect->name);
}

bool folded_check_end(const struct folded_check *check, struct profile *profile, const char *file,
		      GError **error)
{
	g_autoptr(GHashTable) callers = g_hash_table_new(NULL, NULL);

	if (!check_levels(check, file, error))
		return false;
	if (!check->suspects->len)
		return true;
	for_each_item(const struct stack, stack, profile->stacks)
		if (stack->parent)
			g_hash_table_add(
				callers,
				GUINT_TO_POINTER(stack_frame(profile, stack->parent)->function));
	for_each_item(const struct suspect, suspect, check->suspects) {
		uint32_t function = function_from_text(profile, suspect->name);

		if (!g_hash_table_contains(callers, GUINT_TO_POINTER(function)) &&
		    (check->is_deep || !suspect->only_if_deep))
			return refuse_suspect(suspect, file, error);
	}
	return true;
}
