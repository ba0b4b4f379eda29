// SPDX-License-Identifier: GPL-2.0-only
/* vmtop diff: what changed between two profiles. */
#include "base/output_file.h"
#include "format/web/web.h"
#include "cmd/command.h"
#include "format/text.h"
#include "format/format.h"
#include "format/json.h"
#include "view/diff/diff.h"

static const char *const formats[] = { "text", "json", "csv", "svg", NULL };

struct diff_request {
	const char *inputs[SIDES];
	const char *output;
	const char *format;
	struct filter *filter;
	struct view_options options;
};

static void write_as(const char *format, const struct diff *diff, const struct report *report,
		     FILE *out)
{
	if (!strcmp(format, "text")) {
		g_auto(GStrv) heading = diff_heading(diff);

		text_write_report(heading, report, out);
		return;
	}
	if (!strcmp(format, "json")) {
		json_t *object = json_pack("{si so so}", "format", JSON_FORMAT_VERSION, "before",
					   json_from_totals(diff->sides[BEFORE]), "after",
					   json_from_totals(diff->sides[AFTER]));

		json_write_report(object, report, out);
	} else if (!strcmp(format, "csv")) {
		g_autoptr(table_t) table = diff_flatten(report);

		csv_write_table(table, out);
	} else {
		diff_write_flame(diff, report->options.min_percent, out);
	}
	text_warn_notes(report);
}

enum {
	OPTION_FORMAT = 0x3000,
	OPTION_LIMIT,
};

static void finish_options(struct argp_state *state)
{
	struct diff_request *request = state->input;
	const struct report_format *implied = report_format_of_path(request->output);

	if (state->arg_num != SIDES)
		argp_error(state, "give two files: the profile before, then the one after");
	else if (!strcmp(request->inputs[BEFORE], "-") && !strcmp(request->inputs[AFTER], "-"))
		argp_error(state, "only one of the files can be standard input");
	if (!request->format)
		request->format = implied ? implied->name : "text";
	if (!g_strv_contains(formats, request->format))
		argp_error(state, "-o %s implies %s, but a diff is text, json, csv or svg",
			   request->output, request->format);
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
	struct diff_request *request = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = request->filter;
		break;
	case 'o':
		option_once(state, "-o", arg);
		request->output = arg;
		break;
	case OPTION_FORMAT:
		request->format = arg;
		if (!g_strv_contains(formats, arg))
			argp_error(state, "--format takes text, json, csv or svg, not '%s'", arg);
		break;
	case OPTION_LIMIT:
		request->options.limit = (int)option_integer(state, "--limit", arg, 0, G_MAXINT);
		break;
	case ARGP_KEY_ARG:
		if (state->arg_num < SIDES)
			request->inputs[state->arg_num] = arg;
		break;
	case ARGP_KEY_END:
		finish_options(state);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp_option table[] = {
	{ "output", 'o', "FILE",
	  .doc = "Write here, in the format that the name's ending implies" },
	{ "format", OPTION_FORMAT, "FORMAT",
	  .doc = "text (default), json, csv, or svg for a differential flame graph" },
	{ "limit", OPTION_LIMIT, "ROWS", .doc = "Rows of each table in text; 0 for all" },
	{}
};

static const struct argp diff_argp = {
	.options = table,
	.parser = parse,
	.args_doc = "BEFORE AFTER",
	.doc = "Show which states, zones and functions changed their share between two profiles.",
	.children =
		(const struct argp_child[]){ { &filter_argp, .header = "Filters, for both:" }, {} },
};

static bool write_diff(const struct diff_request *request, const struct profile *earlier,
		       const struct profile *later, GError **error)
{
	g_autoptr(selection_t) before = selection_new(earlier, request->filter);
	g_autoptr(selection_t) after = selection_new(later, request->filter);
	g_autoptr(diff_t) diff = diff_new(before, after, error);
	g_autoptr(report_t) report = diff ? diff_report(diff, &request->options) : NULL;
	FILE *out = diff ? output_open(request->output, false, error) : NULL;

	if (!out)
		return false;
	write_as(request->format, diff, report, out);
	return output_close(out, request->output, error);
}

static struct profile *read_side(const struct diff_request *request, enum side side, GError **error)
{
	g_autoptr(profile_t) profile = NULL;

	if (!output_spares(request->output, request->inputs[side], error))
		return NULL;
	profile = profile_read(request->inputs[side], error);
	if (!profile || filter_check(request->filter, profile, error))
		return g_steal_pointer(&profile);
	g_prefix_error(error, "%s: ", request->inputs[side]);
	return NULL;
}

static bool run_diff(struct invocation *call, GError **error)
{
	struct diff_request request = { .filter = &call->filter,
					.output = "-",
					.options = VIEW_DEFAULTS };
	g_autoptr(profile_t) before = NULL;
	g_autoptr(profile_t) after = NULL;

	command_parse(&diff_argp, call, &request, NULL);
	before = read_side(&request, BEFORE, error);
	after = before ? read_side(&request, AFTER, error) : NULL;
	return after && write_diff(&request, before, after, error);
}

static const struct command diff_command = {
	.name = "diff",
	.summary = "Show what changed between two profiles",
	.run = run_diff,
};
REGISTER(commands, diff_command);
