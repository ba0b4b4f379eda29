// SPDX-License-Identifier: GPL-2.0-only
#include "profile/source/lua_lexer.h"

#include <glib.h>
#include <string.h>

#define BOM "\xef\xbb\xbf"

static bool is_line_end(char byte)
{
	return byte == '\n' || byte == '\r';
}

static bool is_in_name(char byte)
{
	return g_ascii_isalnum(byte) || byte == '_' || byte & 0x80;
}

/* A line ends with CR, LF, or one of each in either order: lex_newline() in lj_lex.c. */
static void step(struct lua_lexer *lexer)
{
	char byte = *lexer->at;

	if (!byte)
		return;
	lexer->at++;
	if (!is_line_end(byte))
		return;
	lexer->line++;
	if (is_line_end(*lexer->at) && *lexer->at != byte)
		lexer->at++;
}

/* lj_lex_setup() skips a byte order mark, and then a first line that starts with "#". */
struct lua_lexer lua_lexer_begin(const char *text)
{
	if (!strncmp(text, BOM, strlen(BOM)))
		text += strlen(BOM);
	if (*text == '#')
		text += strcspn(text, "\r\n");
	return (struct lua_lexer){ text, 1 };
}

/* The length of a long bracket such as "[==[" or "]]" that starts here, or 0. */
static size_t long_bracket(const char *at, char bracket)
{
	size_t length = 1;

	if (*at != bracket)
		return 0;
	while (at[length] == '=')
		length++;
	return at[length] == bracket ? length + 1 : 0;
}

static struct token read_long_string(struct lua_lexer *lexer)
{
	size_t bracket = long_bracket(lexer->at, '[');
	struct token token = { TOKEN_STRING, .line = lexer->line };

	lexer->at += bracket;
	if (is_line_end(*lexer->at))
		step(lexer);
	token.text = lexer->at;
	while (*lexer->at && long_bracket(lexer->at, ']') != bracket)
		step(lexer);
	token.length = lexer->at - token.text;
	if (*lexer->at)
		lexer->at += bracket;
	return token;
}

static struct token read_quoted_string(struct lua_lexer *lexer)
{
	char quote = *lexer->at++;
	struct token token = { TOKEN_STRING, lexer->at, .line = lexer->line };

	while (*lexer->at && *lexer->at != quote) {
		if (*lexer->at == '\\')
			step(lexer);
		step(lexer);
	}
	token.length = lexer->at - token.text;
	step(lexer);
	return token;
}

static void skip_space_and_comments(struct lua_lexer *lexer)
{
	for (;;) {
		const char *at = lexer->at;

		if (g_ascii_isspace(*at) || *at == '\v') {
			step(lexer);
		} else if (at[0] != '-' || at[1] != '-') {
			return;
		} else if (long_bracket(at + 2, '[')) {
			lexer->at += 2;
			read_long_string(lexer);
		} else {
			lexer->at += strcspn(at, "\r\n");
		}
	}
}

/* A sign belongs to a number only after the letter of its exponent: lex_number() in lj_lex.c. */
static size_t number_length(const char *text)
{
	char exponent = text[0] == '0' && g_ascii_tolower(text[1]) == 'x' ? 'p' : 'e';
	size_t length = 1;

	while (is_in_name(text[length]) || text[length] == '.' ||
	       ((text[length] == '+' || text[length] == '-') &&
		g_ascii_tolower(text[length - 1]) == exponent))
		length++;
	return length;
}

static bool is_spelt(const struct token *token, const char *text)
{
	return *token->text == *text && token->length == strlen(text) &&
	       !memcmp(token->text, text, token->length);
}

/* "goto" is left out, since it may also be a name. */
static bool is_keyword(const struct token *token)
{
	static const char *const keywords[] = { "and",	  "break",  "do",   "else",	"elseif",
						"end",	  "false",  "for",  "function", "if",
						"in",	  "local",  "nil",  "not",	"or",
						"repeat", "return", "then", "true",	"until",
						"while" };

	for (size_t i = 0; i < G_N_ELEMENTS(keywords); i++)
		if (is_spelt(token, keywords[i]))
			return true;
	return false;
}

static void read_sign(struct token *token)
{
	const char *text = token->text;

	token->kind = strchr("()[]{}=,;.:", *text) ? TOKEN_PUNCTUATION : TOKEN_OPERATOR;
	token->length = 1;
	if (!strncmp(text, "...", 3)) {
		token->length = 3;
	} else if (!strncmp(text, "::", 2)) {
		token->length = 2;
	} else if (!strncmp(text, "..", 2) || (strchr("=~<>!", *text) && text[1] == '=')) {
		token->kind = TOKEN_OPERATOR;
		token->length = 2;
	}
}

struct token lua_lexer_next(struct lua_lexer *lexer)
{
	struct token token;
	const char *text;

	skip_space_and_comments(lexer);
	text = lexer->at;
	token = (struct token){ TOKEN_END, text, 0, lexer->line };
	if (*text == '"' || *text == '\'')
		return read_quoted_string(lexer);
	if (long_bracket(text, '['))
		return read_long_string(lexer);
	if (g_ascii_isdigit(*text) || (*text == '.' && g_ascii_isdigit(text[1]))) {
		token.kind = TOKEN_NUMBER;
		token.length = number_length(text);
	} else if (is_in_name(*text)) {
		while (is_in_name(text[token.length]))
			token.length++;
		token.kind = is_keyword(&token) ? TOKEN_KEYWORD : TOKEN_NAME;
	} else if (*text) {
		read_sign(&token);
	}
	lexer->at += token.length;
	return token;
}

bool token_is(const struct token *token, const char *text)
{
	return token->kind != TOKEN_STRING && is_spelt(token, text);
}
