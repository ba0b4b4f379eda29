/* SPDX-License-Identifier: GPL-2.0-only */
/* Cuts Lua source into tokens, as lex_scan() in lj_lex.c does. Any text is accepted. */
#ifndef PROFILE_LUA_LEXER_H
#define PROFILE_LUA_LEXER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum token_kind {
	TOKEN_END,
	TOKEN_NAME,
	TOKEN_KEYWORD,
	TOKEN_STRING, /* its text is what stands between the quotes, with any escapes */
	TOKEN_NUMBER,
	TOKEN_PUNCTUATION, /* brackets, and = , ; . : :: ... */
	TOKEN_OPERATOR,	   /* any other sign, so that forks' new operators need no rule */
};

struct token {
	enum token_kind kind;
	const char *text;
	size_t length;
	uint32_t line;
};

struct lua_lexer {
	const char *at;
	uint32_t line;
};

/* @text must outlast the tokens. */
struct lua_lexer lua_lexer_begin(const char *text);
struct token lua_lexer_next(struct lua_lexer *lexer);

/* Whether it is this keyword or sign. A string that is spelt the same is not. */
bool token_is(const struct token *token, const char *text);

#endif
