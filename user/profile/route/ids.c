// SPDX-License-Identifier: GPL-2.0-only
/*
 * A path is taken apart in three steps: into segments at slashes, into pieces at characters that
 * base64 does not have, and into words of ASCII letters and digits. The largest part that looks like
 * an id is replaced, so "/img/8471.jpg" keeps its ending and "/order-8471" its first word. Ids with
 * only punctuation between them become one, which takes care of dates, IP addresses and JWTs.
 *
 * Length alone cannot tell a token from "getUserAccountSettings". What does is how often one
 * character follows another in a way that is rare in words: about three times in four in a random
 * token, and once in four in a name in camel case.
 */
#include "profile/route/ids.h"

#include <stdbool.h>
#include <string.h>

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define WORD DIGITS LOWER UPPER
#define PIECE WORD "-_+"
#define PUNCTUATION "-_+.,:~= "

#define UUID_SHAPE "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"

/* Names have up to three digits, as in "oauth2", "sha256" and "v1beta1". */
#define MIN_DIGITS 4
/* A short git hash has seven characters. "defaced" does too, but no longer word is all hex. */
#define MIN_HEX_WITH_DIGIT 6
#define MIN_HEX 8
/* A short token must be more plainly random than a long one. */
#define MIN_TOKEN 10
#define MIN_TOKEN_ODD_PERCENT 50
#define LONG_TOKEN 16
#define LONG_TOKEN_ODD_PERCENT 40
#define LONGER_TOKEN 20 /* unless it may be in camel case */
#define LONGER_TOKEN_ODD_PERCENT 33

static size_t count_of(const char *text, size_t length, const char *set)
{
	size_t count = 0;

	for (size_t i = 0; i < length; i++)
		count += !!strchr(set, text[i]);
	return count;
}

/* Whether words often have these two lower-case letters in a row. */
static bool is_common_pair(char first, char second)
{
	static const char clusters[] =
		"bl br bs ch ck cl cr ct dg dl dr ds ex fl fr ft gh gl gn gr gs ht iz ks ld ls lt "
		"mb mp ms nc nd nf ng nk ns nt nv ph pl pr ps pt qu rc rd rg rk rl rm rn rs rt rv "
		"sc sh sk sl sp st sw th tl tp tr ts wh wn xp xt ze";
	const char pair[] = { first, second, '\0' };

	if (first == second || strstr(clusters, pair))
		return true;
	return strpbrk(pair, "aeiouy") && !strpbrk(pair, "jqxz");
}

static bool is_odd_pair(char first, char second)
{
	if (g_ascii_isdigit(first) || g_ascii_isdigit(second))
		return g_ascii_isdigit(first) != g_ascii_isdigit(second);
	if (g_ascii_islower(first) && g_ascii_isupper(second))
		return true;
	return !is_common_pair(g_ascii_tolower(first), g_ascii_tolower(second));
}

static bool has_both_cases(const char *text, size_t length)
{
	return count_of(text, length, LOWER) && count_of(text, length, UPPER);
}

static bool may_be_camel_case(const char *text, size_t length)
{
	return has_both_cases(text, length) && !count_of(text, length, DIGITS);
}

static bool is_token(const char *text, size_t length)
{
	size_t pairs = 0, odd = 0;

	for (size_t i = 1; i < length; i++) {
		if (g_ascii_isalnum(text[i - 1]) && g_ascii_isalnum(text[i])) {
			pairs++;
			odd += is_odd_pair(text[i - 1], text[i]);
		}
	}
	if (pairs + 1 >= LONGER_TOKEN && !may_be_camel_case(text, length))
		return 100 * odd >= LONGER_TOKEN_ODD_PERCENT * pairs;
	if (pairs + 1 >= LONG_TOKEN)
		return 100 * odd >= LONG_TOKEN_ODD_PERCENT * pairs;
	return pairs + 1 >= MIN_TOKEN && 100 * odd >= MIN_TOKEN_ODD_PERCENT * pairs;
}

static bool word_is_id(const char *word, size_t length)
{
	size_t digits = count_of(word, length, DIGITS);

	if (digits == length || digits >= MIN_DIGITS)
		return true;
	/* This is the end of a time such as 10:30:00Z. */
	if (digits && digits == length - 1 && word[digits] == 'Z')
		return true;
	if (count_of(word, length, HEX_DIGITS) == length)
		return length >= (digits ? MIN_HEX_WITH_DIGIT : MIN_HEX);
	return is_token(word, length);
}

static bool starts_with_uuid(const char *text)
{
	for (const char *shape = UUID_SHAPE; *shape; shape++, text++)
		if (*shape == '-' ? *text != '-' : !g_ascii_isxdigit(*text))
			return false;
	return !g_ascii_isalnum(*text);
}

/* The length of a version such as "v2" or "v2.1" at the start of a word, or 0. */
static size_t version_length(const char *word)
{
	size_t length = 0;

	if (*word != 'v' && *word != 'V')
		return 0;
	do {
		size_t digits = strspn(word + length + 1, DIGITS);

		if (!digits || digits >= MIN_DIGITS || g_ascii_isalpha(word[length + 1 + digits]))
			break;
		length += 1 + digits;
	} while (word[length] == '.');
	return length;
}

/* Not "react@18.2.0", which has no top-level domain, nor "logo@2x.png". */
static bool is_mail_address(const char *segment)
{
	const char *at = strchr(segment, '@'), *dot = strrchr(segment, '.');
	size_t scale;

	if (!at || at == segment || !dot || dot < at || !g_ascii_isalpha(dot[1]))
		return false;
	scale = strspn(at + 1, DIGITS ".");
	return !scale || !g_str_has_prefix(at + 1 + scale, "x.");
}

static void append_id(GString *route)
{
	size_t end = route->len;

	while (end && strchr(PUNCTUATION, route->str[end - 1]))
		end--;
	if (end >= strlen(ROUTE_ID) &&
	    g_str_has_prefix(route->str + end - strlen(ROUTE_ID), ROUTE_ID))
		g_string_truncate(route, end);
	else
		g_string_append(route, ROUTE_ID);
}

/* The length of a token of base64 that is the whole piece at @text, with its padding, or 0. */
static size_t base64_length(const char *text)
{
	size_t length = strspn(text, PIECE);

	if (!has_both_cases(text, length) || !is_token(text, length))
		return 0;
	return length + strspn(text + length, "=");
}

/* The length of the id that starts at @at, or 0. */
static size_t id_length(const char *segment, const char *at)
{
	bool starts_piece = at == segment || !strchr(PIECE, at[-1]);
	size_t token = starts_piece ? base64_length(at) : 0;
	size_t word = strspn(at, WORD);

	if (token)
		return token;
	if (starts_with_uuid(at))
		return strlen(UUID_SHAPE);
	return word && word_is_id(at, word) ? word : 0;
}

static void append_segment(GString *route, const char *segment)
{
	if (is_mail_address(segment))
		return append_id(route);
	for (const char *at = segment; *at;) {
		size_t length = id_length(segment, at);

		if (length) {
			append_id(route);
		} else {
			length = MAX(version_length(at) ?: strspn(at, WORD), 1);
			g_string_append_len(route, at, (gssize)length);
		}
		at += length;
	}
}

void route_append_folded(GString *route, const char *path)
{
	g_auto(GStrv) segments = g_strsplit(path, "/", 0);

	for (char **segment = segments; *segment; segment++) {
		if (segment != segments)
			g_string_append_c(route, '/');
		append_segment(route, *segment);
	}
}
