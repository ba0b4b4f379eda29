// SPDX-License-Identifier: GPL-2.0-only
/*
 * Turns the C name of a Nim procedure back into its name and its module's file. For fib in
 * pure/math.nim:
 *
 *   fib__pureZmath_12     1.6: the name, the module's path and a number
 *   fib__pureZmath_u12    2.x: mangleProcNameExt() in compiler/mangleutils.nim
 *   _ZN4math3fibE3int     from 2.2 on, with --debugger:native: mangleProc() in
 *                         compiler/ccgtypes.nim, in the style of the Itanium C++ ABI
 */
#include "runtime/nim/nim.h"

#include <stdlib.h>
#include <string.h>

/* mangle() in compiler/mangleutils.nim spells these signs as words, and other bytes as XHH. */
static const struct spelling {
	const char *word;
	char sign;
} spellings[] = {
	{ "dollar", '$' }, { "percent", '%' }, { "amp", '&' },	      { "roof", '^' },
	{ "emark", '!' },  { "qmark", '?' },   { "star", '*' },	      { "plus", '+' },
	{ "minus", '-' },  { "slash", '/' },   { "backslash", '\\' }, { "eq", '=' },
	{ "lt", '<' },	   { "gt", '>' },      { "tilde", '~' },      { "colon", ':' },
	{ "dot", '.' },	   { "at", '@' },      { "bar", '|' },
};

/* Takes XHH from the start of @text, if it is there. */
static bool take_escape(const char **text, GString *name)
{
	const char *at = *text;

	if (at[0] != 'X' || !g_ascii_isxdigit(at[1]) || !g_ascii_isxdigit(at[2]) ||
	    g_ascii_islower(at[1]) || g_ascii_islower(at[2]))
		return false;
	g_string_append_c(name, g_ascii_xdigit_value(at[1]) << 4 | g_ascii_xdigit_value(at[2]));
	*text += 3;
	return true;
}

static bool take_sign(const char **text, GString *name)
{
	for (size_t i = 0; i < G_N_ELEMENTS(spellings); i++) {
		if (g_str_has_prefix(*text, spellings[i].word)) {
			g_string_append_c(name, spellings[i].sign);
			*text += strlen(spellings[i].word);
			return true;
		}
	}
	return false;
}

/*
 * Undoes the spelling. The words have no delimiters, so the "at" in "data" cannot be told from an @
 * by itself. A name that is made of nothing but words and escapes is an operator. In any other, a
 * sign can only be at an end: :anonymous, a setter such as len=, or a hook such as =destroy.
 */
static char *unspell(const char *text)
{
	GString *name = g_string_new(NULL);
	const char *at = text;
	bool has_escape = false;

	while (take_escape(&at, name) || take_sign(&at, name))
		;
	if (!*at)
		return g_string_free(name, FALSE);
	g_string_truncate(name, 0);
	for (at = text; *at;) {
		if (take_escape(&at, name))
			has_escape = true;
		else
			g_string_append_c(name, *at++);
	}
	if (g_str_has_prefix(text, "colon"))
		g_string_replace(name, "colon", ":", 1);
	else if (g_str_has_suffix(text, "eq") && !has_escape)
		g_string_append_c(g_string_truncate(name, name->len - 2), '=');
	else if (g_str_has_prefix(text, "eq") && !has_escape)
		g_string_replace(name, "eq", "=", 1);
	return g_string_free(name, FALSE);
}

/* mangle() appends an underscore if it spelt anything out. No Nim identifier ends in one. */
static char *procedure_name(const char *text, size_t length)
{
	bool is_spelt = text[length - 1] == '_';
	g_autofree char *plain = g_strndup(text, length - is_spelt);

	return is_spelt ? unspell(plain) : g_steal_pointer(&plain);
}

/* Two digits may also be just that, so only the characters that module names have are decoded. */
static bool is_written_as_code(int character, bool keeps_digits)
{
	if (g_ascii_isdigit(character))
		return !keeps_digits;
	return character == '_' || character == '-' || g_ascii_isupper(character);
}

/*
 * uniqueModuleName() in compiler/modulegraphs.nim writes Z for a slash and O for a dot, keeps small
 * letters, and writes any other character as its decimal code. 2.x also keeps digits.
 */
static char *module_file(const char *at, const char *end, bool keeps_digits)
{
	GString *file = g_string_new(NULL);

	for (; at < end; at++) {
		int code = 0;

		if (end - at >= 2 && g_ascii_isdigit(at[0]) && g_ascii_isdigit(at[1]))
			code = (at[0] - '0') * 10 + at[1] - '0';
		if (is_written_as_code(code, keeps_digits)) {
			g_string_append_c(file, code);
			at++;
		} else if (*at == 'Z') {
			g_string_append_c(file, '/');
		} else {
			g_string_append_c(file, *at == 'O' ? '.' : *at);
		}
	}
	return g_string_free(g_string_append(file, ".nim"), FALSE);
}

/* Parses NAME__MODULE_NUMBER from its end, as the name may have underscores of its own. */
static bool demangle_plain(const char *symbol, char **name, char **file)
{
	const char *number = strrchr(symbol, '_'), *module = number, *digits;

	if (!number)
		return false;
	digits = number + 1 + (number[1] == 'u');
	if (!*digits || digits[strspn(digits, "0123456789")])
		return false;
	while (module > symbol && g_ascii_isalnum(module[-1]))
		module--;
	if (module == number || *symbol == '_')
		return false;
	if (module - symbol < 3 || !g_str_has_prefix(module - 2, "__"))
		return false;
	*name = procedure_name(symbol, module - 2 - symbol);
	*file = module_file(module, number, number[1] == 'u');
	return true;
}

/* Takes a length and that many characters. Returns where those are, or NULL. */
static const char *take_counted(const char **text, size_t *length)
{
	char *start;

	if (!g_ascii_isdigit(**text))
		return NULL;
	*length = strtoul(*text, &start, 10);
	if (!*length || strnlen(start, *length) < *length)
		return NULL;
	*text = start + *length;
	return start;
}

static bool demangle_itanium(const char *at, char **name, char **file)
{
	size_t module_length, length;
	const char *module = take_counted(&at, &module_length);
	const char *procedure = module ? take_counted(&at, &length) : NULL;

	/*
	 * C++ that is linked in has such names too, but mostly of classes, with a capital letter.
	 */
	if (!procedure || *at != 'E' || !g_ascii_islower(*module))
		return false;
	*name = procedure_name(procedure, length);
	*file = g_strdup_printf("%.*s.nim", (int)module_length, module);
	return true;
}

bool nim_demangle(const char *symbol, bool itanium, char **name, char **file)
{
	/* The C compiler's own variants end in .constprop.0, .cold and the like. */
	g_autofree char *plain = g_strndup(symbol, strcspn(symbol, "."));

	if (g_str_has_prefix(plain, "_ZN"))
		return itanium && demangle_itanium(plain + strlen("_ZN"), name, file);
	return demangle_plain(plain, name, file);
}
