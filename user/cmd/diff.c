// SPDX-License-Identifier: GPL-2.0-only
/* vmtop diff: what changed between two profiles. */
#include "base/output_file.h"
#include "format/web/web.h"
#include "cmd/command.h"
#include "format/text.h"
#include "format/format.h"
#include "format/json.h"
#include "profile/route/fold.h"
#include "profile/threads/names.h"
#include "view/diff/diff.h"

static const char *const formats[] = { "text", "json", "csv", "svg", NULL };

struct diff_request {
	const char *inputs[SIDES];
	const char *output;
	const char *format;
	struct filter *filter;
	struct view_options options;
	uint64_t operations[SIDES]; /* 0 without --per */
	GPtrArray *rules;	    /* of struct rule */
};

static void write_json(const struct diff *diff, const struct report *report, FILE *out)
{
	json_auto_t *total = json_from_table(diff_total(report));
	enum unit unit = diff->sides[AFTER]->profile->unit;

	json_write_report(json_pack("{si so so ss ss sO}", "format", JSON_FORMAT_VERSION, "before",
				    json_from_totals(diff->sides[BEFORE]), "after",
				    json_from_totals(diff->sides[AFTER]), "basis",
				    basis_name(diff->basis), "cost_unit",
				    diff->is_time ? "seconds" : unit_name(unit), "total",
				    json_array_get(total, 0)),
			  report, out);
}

static void write_as(const char *format, const struct diff *diff, const struct report *report,
		     FILE *out)
{
	if (!strcmp(format, "text")) {
		g_auto(GStrv) heading = diff_heading(diff);

		text_write_report(heading, report, out);
		return;
	}
	if (!strcmp(format, "json")) {
		write_json(diff, report, out);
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
	OPTION_PER,
	OPTION_FAIL_IF,
};

static void parse_operations(struct argp_state *state, const char *text)
{
	struct diff_request *request = state->input;
	g_auto(GStrv) counts = g_strsplit(*text ? text : ",", ",", SIDES);

	option_once(state, "--per", text);
	for (int side = 0; side < SIDES; side++) {
		const char *count = counts[side] ?: counts[BEFORE];

		/* With a leading zero, 10,000 is surely one number with its thousands marked. */
		if (*count == '0' || !g_ascii_string_to_unsigned(count, 10, 1, G_MAXINT64,
								 &request->operations[side], NULL))
			argp_error(
				state,
				"--per takes the number of operations, such as 5000, or those of each run, such as 5000,6200; not '%s'",
				text);
	}
}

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
	g_autoptr(GError) error = NULL;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = request->filter;
		state->child_inputs[1] = &request->filter->tids;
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
	case OPTION_PER:
		parse_operations(state, arg);
		break;
	case OPTION_FAIL_IF:
		g_ptr_array_add(request->rules, rule_parse_growth(arg, &error));
		if (error)
			argp_error(state, "%s", error->message);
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
	{ "per", OPTION_PER, "N[,M]",
	  .doc = "Give the cost of each of N operations; M is the second run's count if it differs" },
	{ "fail-if", OPTION_FAIL_IF, "RULE",
	  .doc = "Exit 3 if a cost grew by over a percentage and beyond noise: say, 'total>10', 'func:REGEX>10', 'zone:NAME>10' or 'G>25'; repeatable" },
	{}
};

static const struct argp diff_argp = {
	.options = table,
	.parser = parse,
	.args_doc = "BEFORE AFTER",
	.doc = "Show which states, zones and functions cost more or less in the second profile: for the whole run if both are whole runs of a launched command, and otherwise for each second.",
	.children = (const struct argp_child[]){ { &filter_argp, .header = "Filters, for both:" },
						 { &thread_argp },
						 {} },
};

/* Sets @status if a rule holds. Fails with the first that cannot be judged, but tries them all. */
static bool judge(const struct diff *diff, GPtrArray *rules, int *status, GError **error)
{
	bool judged = true;

	for_each_pointer(const struct rule, rule, rules) {
		struct gate gate;

		if (!diff_judge(diff, rule, &gate, judged ? error : NULL)) {
			judged = false;
			continue;
		}
		if (gate.remark)
			fprintf(stderr, "vmtop: --fail-if '%s' %s\n", rule->text, gate.remark);
		if (gate.held)
			*status = STATUS_RULE_HELD;
		g_free(gate.remark);
	}
	return judged;
}

static bool write_diff(const struct diff_request *request, const struct profile *earlier,
		       const struct profile *later, int *status, GError **error)
{
	g_autoptr(selection_t) before = selection_new(earlier, request->filter);
	g_autoptr(selection_t) after = selection_new(later, request->filter);
	g_autoptr(diff_t) diff = diff_new(
		before, after, request->operations[BEFORE] ? request->operations : NULL, error);
	g_autoptr(report_t) report = diff ? diff_report(diff, &request->options) : NULL;
	FILE *out = diff ? output_open(request->output, false, error) : NULL;

	if (!out)
		return false;
	write_as(request->format, diff, report, out);
	return output_close(out, request->output, error) &&
	       judge(diff, request->rules, status, error);
}

static struct profile *read_side(const struct diff_request *request, enum side side, GError **error)
{
	g_autoptr(profile_t) profile = NULL;
	struct filter filter = *request->filter;

	/* Each run has its own threads, so a list may name those of both. */
	filter.tids = NULL;
	if (!output_spares(request->output, request->inputs[side], error))
		return NULL;
	profile = profile_read(request->inputs[side], error);
	if (!profile || filter_check(&filter, profile, error))
		return g_steal_pointer(&profile);
	g_prefix_error(error, "%s: ", request->inputs[side]);
	return NULL;
}

static bool check_threads(const GArray *tids, const struct profile *before,
			  const struct profile *after, GError **error)
{
	for_each_item(const pid_t, tid, tids)
		if (!profile_has_thread(before, *tid) && !profile_has_thread(after, *tid))
			return fail(
				error,
				"neither profile has a sample of thread %d: vmtop report --view threads lists those of each",
				*tid);
	return true;
}

static bool run_diff(struct invocation *call, GError **error)
{
	g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);
	struct diff_request request = {
		.filter = &call->filter, .output = "-", .options = VIEW_DEFAULTS, .rules = rules
	};
	g_autoptr(profile_t) before = NULL;
	g_autoptr(profile_t) after = NULL;

	command_parse(&diff_argp, call, &request, NULL);
	before = read_side(&request, BEFORE, error);
	after = before ? read_side(&request, AFTER, error) : NULL;
	if (!after)
		return false;
	if (call->filter.tids && !check_threads(call->filter.tids, before, after, error))
		return false;
	routes_align((struct profile *[]){ before, after }, SIDES, call->filter.routes);
	return write_diff(&request, before, after, &call->status, error);
}

static const struct command diff_command = {
	.name = "diff",
	.summary = "Show what got slower between two profiles",
	.run = run_diff,
};
REGISTER(commands, diff_command);
