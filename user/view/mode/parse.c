// SPDX-License-Identifier: GPL-2.0-only
/* Parses the argument of --mode into the keys that samples are counted under. */
#include "view/mode/mode.h"

#include <math.h>
#include <string.h>

#define DIGITS "0123456789"
#define LETTERS "fFlspvzraAG"
/* As prof_min in LuaJIT's jit/p.lua. */
#define DEFAULT_MIN_PERCENT 3
#define MAX_INTERVAL_MS 1000

static double take_number(const char **at, const char *characters)
{
	g_autofree char *digits = g_strndup(*at, strspn(*at, characters));
	char *end;
	double number = g_ascii_strtod(digits, &end);

	*at += strlen(digits);
	return *digits && !*end ? number : NAN;
}

static bool take_interval(struct mode *mode, const char **at, GError **error)
{
	double interval = take_number(at, DIGITS);

	if (interval < 1 || interval > MAX_INTERVAL_MS)
		return misuse(error, "in --mode, i takes 1 to %d milliseconds", MAX_INTERVAL_MS);
	mode->interval_ms = isnan(interval) ? 0 : (unsigned int)interval;
	return true;
}

/* Takes the numbers into @mode, and leaves the rest in @letters. */
static bool scan(struct mode *mode, const char *text, GString *letters, GError **error)
{
	for (const char *at = text; *at;) {
		bool negative = *at == '-' && g_ascii_isdigit(at[1]);

		if (negative || g_ascii_isdigit(*at)) {
			at += negative;
			mode->depth = (int)fmin(take_number(&at, DIGITS), PROFILE_MAX_FRAMES);
			mode->depth *= negative ? -1 : 1;
			if (!mode->depth)
				return misuse(error, "in --mode, a depth of 0 would show nothing");
		} else if (*at == 'm') {
			at++;
			mode->min_percent = take_number(&at, DIGITS ".");
			if (!(mode->min_percent <= 100))
				return misuse(error,
					      "in --mode, m takes a percentage, as in m1 or m0.5");
		} else if (*at == 'i') {
			at++;
			if (!take_interval(mode, &at, error))
				return false;
		} else if (*at == ',') {
			return misuse(error,
				      "--mode takes no file name after a comma: use -o FILE");
		} else if (strchr(LETTERS "-", *at)) {
			g_string_append_c(letters, *at++);
		} else {
			return misuse(
				error,
				"--mode cannot read '%s': it takes f F l s p v z r a A G, a depth, mN and iN",
				at);
		}
	}
	return true;
}

/* Whether one of @first comes somewhere before one of @then. */
static bool in_order(const char *letters, const char *first, const char *then)
{
	const char *found = strpbrk(letters, first);

	return found && strpbrk(found, then);
}

static void choose_keys(struct mode *mode, const char *letters)
{
	if (strpbrk(letters, "zv"))
		mode->label = strchr(letters, 'z') ? KEY_ZONE : KEY_STATE;
	mode->frames = strchr(letters, 'l') ? 'l' : 'f';
	if (strchr(letters, 'F'))
		mode->frames = 'F';
	mode->outer = KEY_STACK;
	mode->inner = mode->label;
	if (mode->label && !strpbrk(letters, "fFl")) {
		mode->outer = mode->label;
		mode->inner = KEY_NONE;
	} else if (strchr(letters, 's')) {
		mode->outer = KEY_STACK_HEAD;
		mode->inner = KEY_STACK_TAIL;
		if (mode->depth == -1 || strchr(letters, '-'))
			mode->depth = -2;
		else if (mode->depth == 1)
			mode->depth = 2;
	} else if (in_order(letters, "fF", "l")) {
		mode->frames = strchr(letters, 'f') ? 'f' : 'F';
		mode->inner = KEY_LEAF_LINE;
	} else if (in_order(letters, "zv", "fFl")) {
		mode->outer = mode->label;
		mode->inner = KEY_STACK;
	}
}

static void choose_graph(struct mode *mode, const char *letters)
{
	mode->graph = true;
	mode->depth = -PROFILE_MAX_FRAMES;
	mode->min_percent = 0;
	if (strpbrk(letters, "lf"))
		mode->frames = strchr(letters, 'l') ? 'l' : 'f';
	if (mode->outer == KEY_STACK_HEAD) {
		mode->outer = KEY_STACK;
		mode->inner = mode->label;
	}
}

bool mode_parse(struct mode *mode, const char *text, GError **error)
{
	g_autoptr(GString) scanned = g_string_new(NULL);
	const char *letters;

	*mode = (struct mode){ .depth = 1, .min_percent = DEFAULT_MIN_PERCENT };
	if (!scan(mode, text, scanned, error))
		return false;
	letters = scanned->str;
	mode->full_paths = strchr(letters, 'p');
	mode->raw = strchr(letters, 'r');
	mode->whole_files = strchr(letters, 'A');
	mode->annotate = strpbrk(letters, "aA");
	if (mode->annotate) {
		mode->outer = KEY_STACK;
		mode->frames = 'l';
		mode->depth = 1;
		mode->full_paths = true;
		return true;
	}
	choose_keys(mode, letters);
	if (strchr(letters, 'G') && (mode->outer != mode->label || mode->inner))
		choose_graph(mode, letters);
	return true;
}

/* jit/p.lua rounds a share before comparing it. A threshold such as m0.5 needs the exact share. */
bool mode_shows(const struct mode *mode, double share)
{
	bool whole = mode->min_percent == floor(mode->min_percent);

	return (whole ? floor(share + 0.5) : share) >= mode->min_percent;
}
