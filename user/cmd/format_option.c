// SPDX-License-Identifier: GPL-2.0-only
/* --format, for the commands that write either text or one JSON object. */
#include "cmd/format_option.h"

#include "format/json.h"

#include <string.h>

enum {
	OPTION_FORMAT = 0x1800
};

static error_t parse_format(int key, char *arg, struct argp_state *state)
{
	bool *as_json = state->input;

	if (key != OPTION_FORMAT)
		return ARGP_ERR_UNKNOWN;
	*as_json = !strcmp(arg, "json");
	if (!*as_json && strcmp(arg, "text") != 0)
		argp_error(state, "--format takes text or json, not '%s'", arg);
	return 0;
}

static const struct argp_option format_table[] = {
	{ "format", OPTION_FORMAT, "FORMAT", .doc = "text (default) or json" }, {}
};

const struct argp format_argp = { .options = format_table, .parser = parse_format };

void print_json(json_t *object)
{
	json_auto_t *document = json_pack("{si}", "format", JSON_FORMAT_VERSION);

	json_object_update(document, object);
	json_dumpf(document, stdout, JSON_INDENT(1));
	putchar('\n');
}
