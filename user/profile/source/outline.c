// SPDX-License-Identifier: GPL-2.0-only
/*
 * Parses Lua just far enough to see where each function ends and what it is assigned to.
 *
 * A function is named by its statement, as in "function a.b:name()", or else by the variable, field
 * or string key that it is assigned to, in a statement or a table constructor. It may be in
 * brackets, or an operand of "and" and "or". Any other is anonymous: an argument, a result, an
 * element of an array, the value of a computed key, or one that is called on the spot.
 *
 * Expressions are parsed in earnest, but with no precedence. Each leaves the functions that may be
 * its value in a list, from which an assignment names them. Statements are only told apart where
 * one opens a block that "end" closes. What is not understood is skipped, as the text has been
 * compiled already, and outline_find() checks the result against the code.
 */
#include "profile/source/outline.h"

#include "base/text.h"
#include "profile/source/lua_lexer.h"

#define NESTING_MAX 200	      /* LJ_MAX_XLEVEL, lj_def.h */
#define DEFINITIONS_MAX 65536 /* BCMAX_D (lj_bc.h) limits the constants of one function */

struct parser {
	struct lua_lexer lexer;
	struct token token, ahead;
	GArray *definitions;
	guint current;	/* the definition whose text is being read */
	GArray *values; /* the definitions that the open expressions may have for values */
	unsigned int nesting;
	bool has_failed;
};

static const struct token no_name = { TOKEN_END, "" };

static struct token read_expression(struct parser *parser);
static void read_block(struct parser *parser);

static struct definition *definition_at(const struct parser *parser, guint index)
{
	return &g_array_index(parser->definitions, struct definition, index);
}

static void add_word(struct parser *parser, uint32_t hash)
{
	g_array_append_val(definition_at(parser, parser->current)->words, hash);
}

static struct token take(struct parser *parser)
{
	struct token taken = parser->token;

	if (taken.kind == TOKEN_NAME || taken.kind == TOKEN_STRING)
		add_word(parser, outline_hash(taken.text, taken.length));
	else if (taken.kind == TOKEN_NUMBER)
		add_word(parser, outline_hash_number(g_ascii_strtod(taken.text, NULL)));
	parser->token = parser->ahead;
	parser->ahead = lua_lexer_next(&parser->lexer);
	return taken;
}

static bool is_at(const struct parser *parser, const char *text)
{
	return token_is(&parser->token, text);
}

static bool take_if(struct parser *parser, const char *text)
{
	if (!is_at(parser, text))
		return false;
	take(parser);
	return true;
}

/* Every loop ends at the end of the text, so this unwinds the whole parse. */
static void give_up(struct parser *parser)
{
	parser->has_failed = true;
	parser->token = parser->ahead = no_name;
	parser->lexer.at = "";
}

/* Ends the expressions that began when the list of values had @first entries. */
static void assign_values(struct parser *parser, guint first, const struct token *name)
{
	for (guint i = first; name->length && i < parser->values->len; i++)
		definition_at(parser, g_array_index(parser->values, guint, i))->name =
			g_strndup(name->text, MIN(name->length, TEXT_NAME_MAX));
	g_array_set_size(parser->values, first);
}

static struct token read_value_of(struct parser *parser, const struct token *name)
{
	guint first = parser->values->len;
	struct token last = read_expression(parser);

	assign_values(parser, first, name);
	return last;
}

static void begin_definition(struct parser *parser, uint32_t keyword_line, uint32_t bracket_line)
{
	struct definition definition = { .keyword_line = keyword_line,
					 .bracket_line = bracket_line,
					 .words = g_array_new(FALSE, FALSE, sizeof(uint32_t)),
					 .fields = g_array_new(FALSE, FALSE, sizeof(uint32_t)) };

	parser->current = parser->definitions->len;
	g_array_append_val(parser->definitions, definition);
}

static void read_parameters(struct parser *parser, bool is_method)
{
	struct definition *definition = definition_at(parser, parser->current);

	if (is_method) {
		definition->parameters++;
		add_word(parser, outline_hash("self", 4));
	}
	take_if(parser, "(");
	do {
		if (parser->token.kind == TOKEN_NAME) {
			take(parser);
			definition->parameters++;
		} else if (take_if(parser, "...")) {
			definition->is_vararg = true;
		}
	} while (take_if(parser, ","));
	take_if(parser, ")");
}

/* Reads from a function's "(" to its "end", and adds it to the values. */
static void read_function(struct parser *parser, uint32_t keyword_line, bool is_method)
{
	guint parent = parser->current;

	if (parser->definitions->len > DEFINITIONS_MAX || parser->nesting > NESTING_MAX)
		return give_up(parser);
	definition_at(parser, parent)->counts.functions++;
	begin_definition(parser, keyword_line, parser->token.line);
	read_parameters(parser, is_method);
	read_block(parser);
	g_array_append_val(parser->values, parser->current);
	parser->current = parent;
}

/* Reads what follows "." or ":". */
static struct token read_field(struct parser *parser)
{
	struct token name = parser->token;
	uint32_t hash = outline_hash(name.text, name.length);

	if (name.kind != TOKEN_NAME)
		return no_name;
	if (name.length < OUTLINE_WORD_MAX)
		g_array_append_val(definition_at(parser, parser->current)->fields, hash);
	return take(parser);
}

/* Reads what follows "[". Only a string names the key. */
static struct token read_key(struct parser *parser)
{
	struct token key = no_name;

	if (parser->token.kind == TOKEN_STRING && token_is(&parser->ahead, "]"))
		key = parser->token;
	read_value_of(parser, &no_name);
	take_if(parser, "]");
	return key;
}

/* Reads what follows "{". */
static void read_table(struct parser *parser)
{
	definition_at(parser, parser->current)->counts.tables++;
	do {
		struct token key = no_name;

		if (take_if(parser, "["))
			key = read_key(parser);
		else if (parser->token.kind == TOKEN_NAME && token_is(&parser->ahead, "="))
			key = take(parser);
		take_if(parser, "=");
		read_value_of(parser, &key);
	} while (take_if(parser, ",") || take_if(parser, ";"));
	take_if(parser, "}");
}

static bool read_arguments(struct parser *parser)
{
	if (take_if(parser, "{")) {
		read_table(parser);
	} else if (take_if(parser, "(")) {
		do
			read_value_of(parser, &no_name);
		while (take_if(parser, ","));
		take_if(parser, ")");
	} else if (parser->token.kind == TOKEN_STRING) {
		take(parser);
	} else {
		return false;
	}
	definition_at(parser, parser->current)->counts.calls++;
	return true;
}

/* Reads one index or call. If there is one, @name becomes what an assignment to it would give. */
static bool read_suffix(struct parser *parser, struct token *name)
{
	if (take_if(parser, ".") || take_if(parser, ":"))
		*name = read_field(parser);
	else if (take_if(parser, "["))
		*name = read_key(parser);
	else if (read_arguments(parser))
		*name = no_name;
	else
		return false;
	return true;
}

static bool is_at_literal(const struct parser *parser)
{
	return parser->token.kind == TOKEN_STRING || parser->token.kind == TOKEN_NUMBER ||
	       is_at(parser, "nil") || is_at(parser, "true") || is_at(parser, "false") ||
	       is_at(parser, "...");
}

static struct token read_operand(struct parser *parser)
{
	guint first = parser->values->len;
	struct token name = no_name;

	if (parser->token.kind == TOKEN_NAME) {
		name = take(parser);
	} else if (take_if(parser, "(")) {
		read_expression(parser);
		take_if(parser, ")");
	} else {
		if (is_at(parser, "function"))
			read_function(parser, take(parser).line, false);
		else if (take_if(parser, "{"))
			read_table(parser);
		else if (is_at_literal(parser))
			take(parser);
		return no_name;
	}
	while (read_suffix(parser, &name))
		assign_values(parser, first, &no_name);
	return name;
}

/* Any operator but "and" and "or", which alone have one of their operands for a value. */
static bool is_at_operator(const struct parser *parser)
{
	return parser->token.kind == TOKEN_OPERATOR || is_at(parser, "not");
}

/* Returns the name that it gives if it is assigned to. */
static struct token read_expression(struct parser *parser)
{
	struct token name;

	if (++parser->nesting > NESTING_MAX)
		give_up(parser);
	do {
		guint first = parser->values->len;
		bool is_used_up = false;

		for (; is_at_operator(parser); is_used_up = true)
			take(parser);
		name = read_operand(parser);
		if (is_used_up || is_at_operator(parser))
			assign_values(parser, first, &no_name);
	} while (is_at_operator(parser) || take_if(parser, "and") || take_if(parser, "or"));
	parser->nesting--;
	return name;
}

/* Reads a list of expressions, and the values that are assigned to them if "=" follows. */
static void read_assignment(struct parser *parser)
{
	g_autoptr(GArray) targets = g_array_new(FALSE, FALSE, sizeof(struct token));
	guint count = 0;

	do {
		struct token target = read_value_of(parser, &no_name);

		/* parse_assignment() in lj_parse.c counts each target as a level. */
		if (targets->len < NESTING_MAX)
			g_array_append_val(targets, target);
	} while (take_if(parser, ","));
	if (!take_if(parser, "="))
		return;
	do {
		bool has_target = count < targets->len;

		read_value_of(parser, has_target ? &g_array_index(targets, struct token, count++) :
						   &no_name);
	} while (take_if(parser, ","));
}

static void read_function_statement(struct parser *parser)
{
	uint32_t keyword_line = take(parser).line;
	struct token name = take(parser);
	guint first = parser->values->len;
	bool is_method = false;

	while (is_at(parser, ".") || is_at(parser, ":")) {
		is_method = is_at(parser, ":");
		take(parser);
		name = read_field(parser);
	}
	read_function(parser, keyword_line, is_method);
	assign_values(parser, first, &name);
}

/* Reads the statements of the current function, and its "end". */
static void read_block(struct parser *parser)
{
	unsigned int open_blocks = 1;
	struct definition *definition;
	uint32_t line = 0;

	parser->nesting++;
	while (open_blocks && parser->token.kind != TOKEN_END) {
		line = parser->token.line;
		if (is_at(parser, "function") && parser->ahead.kind == TOKEN_NAME) {
			read_function_statement(parser);
		} else if (parser->token.kind == TOKEN_NAME || is_at(parser, "function") ||
			   is_at(parser, "(") || is_at(parser, "{")) {
			read_assignment(parser);
		} else if (take_if(parser, "do") || take_if(parser, "if")) {
			open_blocks++;
		} else if (take_if(parser, "end")) {
			open_blocks--;
		} else if (take_if(parser, "for")) {
			/* parse_for_num() in lj_parse.c supplies a step of 1. */
			add_word(parser, outline_hash_number(1));
		} else {
			take(parser);
		}
	}
	parser->nesting--;
	definition = definition_at(parser, parser->current);
	definition->last_line = line;
	outline_make_set(definition->words);
	outline_make_set(definition->fields);
}

static void definition_clear(void *data)
{
	struct definition *definition = data;

	g_free(definition->name);
	g_array_unref(definition->words);
	g_array_unref(definition->fields);
}

struct outline *outline_new(const char *text)
{
	struct outline *outline = g_new0(struct outline, 1);
	g_autoptr(GArray) values = g_array_new(FALSE, FALSE, sizeof(guint));
	struct parser parser = { .lexer = lua_lexer_begin(text), .values = values };

	outline->definitions = g_array_new(FALSE, FALSE, sizeof(struct definition));
	g_array_set_clear_func(outline->definitions, definition_clear);
	parser.definitions = outline->definitions;
	parser.token = lua_lexer_next(&parser.lexer);
	parser.ahead = lua_lexer_next(&parser.lexer);
	begin_definition(&parser, 0, 0);
	definition_at(&parser, 0)->is_vararg = true;
	read_block(&parser);
	if (parser.has_failed) {
		outline_free(outline);
		return NULL;
	}
	/* No token takes more room here than a few times its text. */
	outline->size = 2 * (parser.lexer.at - text) +
			4 * sizeof(struct definition) * outline->definitions->len;
	return outline;
}

void outline_free(struct outline *outline)
{
	if (outline)
		g_array_unref(outline->definitions);
	g_free(outline);
}
