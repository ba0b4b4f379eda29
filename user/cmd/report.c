// SPDX-License-Identifier: GPL-2.0-only
/* vmtop report: one view, in one format, of a file or of a target that it samples first. */
#include "base/output_file.h"
#include "view/mode/mode.h"
#include "cmd/command.h"
#include "format/format.h"
#include "format/text.h"
#include "profile/lost.h"
#include "profile/route/fold.h"
#include "profile/run.h"
#include "profile/source/line_names.h"
#include "profile/source/source.h"
#include "view/rule.h"

#include <string.h>
#include <unistd.h>

/*
 * How often source_follow() runs for annotated source. A launched command may run for only a
 * moment, so it is checked more often.
 */
#define FOLLOW_COMMAND_MS 25
#define FOLLOW_ATTACHED_MS 250

struct report_request {
	struct session_options *session;
	struct filter *filter;
	struct view_options options;
	struct mode mode; /* if options.mode points at it */
	GRegex *within;
	const struct view *view;
	const struct report_format *format;
	GPtrArray *inputs; /* of paths; none for a live target */
	const char *output;
	GPtrArray *rules; /* of struct rule */
};

static gboolean follow_sources(void *profile)
{
	source_follow(profile);
	return G_SOURCE_CONTINUE;
}

static bool run_session(const struct report_request *request, struct session *session,
			struct profile *profile, GError **error)
{
	guint follower = 0;
	bool sampled;

	session_feed(session, profile);
	if (request->mode.annotate) {
		source_follow(profile);
		follower = g_timeout_add(request->session->target.command ? FOLLOW_COMMAND_MS :
									    FOLLOW_ATTACHED_MS,
					 follow_sources, profile);
	}
	if (!request->session->target.command && isatty(STDERR_FILENO))
		g_printerr("Sampling for %g s; Ctrl-C stops sooner.\n", request->session->duration);
	sampled = session_run(session, error);
	if (follower)
		g_source_remove(follower);
	session_unfeed(session, profile);
	return sampled;
}

static bool suits_format(const struct report_request *request, const struct profile *profile,
			 GError **error)
{
	return !request->format->check || request->format->check(profile, error);
}

/* Tries the view on an empty profile, so that a wrong --sort does not cost a whole run. */
static bool check_usage(const struct report_request *request, GError **error)
{
	g_autoptr(profile_t) profile = profile_new();
	g_autoptr(selection_t) selection = NULL;
	g_autoptr(report_t) report = NULL;
	g_autoptr(GError) found = NULL;

	profile->unit = request->session->unit;
	profile->latency = request->session->latency;
	if (!suits_format(request, profile, error))
		return false;
	selection = selection_new(profile, request->filter);
	report = report_new(selection, request->view, &request->options, &found);
	return !g_error_matches(found, VMTOP_ERROR, STATUS_USAGE) ||
	       misuse(error, "%s", found->message);
}

static struct profile *sample(const struct report_request *request, int *command_status,
			      GError **error)
{
	g_autoptr(profile_t) profile = profile_new();
	struct session *session =
		check_usage(request, error) ? session_start(request->session, error) : NULL;
	bool sampled, complete;

	if (!session)
		return NULL;
	sampled = run_session(request, session, profile, error);
	*command_status = session_command_status(session);
	complete = session_end(session) == SESSION_TARGET_ENDED && !*command_status;
	profile_set_run(profile, request->session->target.command, complete);
	session_free(session);
	return sampled ? g_steal_pointer(&profile) : NULL;
}

static bool check_whole_run(const struct profile *profile, GError **error)
{
	if (!profile_is_complete(profile))
		return fail(
			error,
			"--per needs a whole run, and this one was cut short, failed, or does not say: profile -- COMMAND until it ends by itself");
	if (!profile_lost_too_much(profile))
		return true;
	if (unit_is_probed(profile->unit))
		return fail(
			error,
			"--per needs a whole run, and this one lost %s of unknown size: run it again on a quieter machine",
			AMOUNT_TEXT(UNIT_SAMPLES, profile->lost));
	return fail(
		error,
		"--per needs a whole run, and this one lost %.2f%% of its %s, where %d%% is the most: run it again on a quieter machine",
		profile_lost_percent(profile), profile_items(profile), LOST_PERCENT_MAX);
}

static bool write_report(const struct report_request *request, const struct report *report,
			 GError **error)
{
	const struct report_format *format = request->format;
	FILE *out = output_open(request->output, format->binary, error);
	bool written;

	if (!out)
		return false;
	written = format->write(report, out, error);
	written = output_close(out, request->output, written ? error : NULL) && written;
	if (!format->shows_notes)
		text_warn_notes(report);
	return written;
}

/*
 * Prints each --fail-if rule that holds, and sets @status if any does. Fails with the first rule
 * that cannot be judged, but only after it has tried them all.
 */
static bool judge(const struct report_request *request, const struct selection *selection,
		  int *status, GError **error)
{
	bool judged = true;

	for_each_pointer(const struct rule, rule, request->rules) {
		struct verdict verdict;

		if (!rule_judge(rule, selection, &verdict, judged ? error : NULL)) {
			judged = false;
			continue;
		}
		if (verdict.unknown)
			fprintf(stderr, "vmtop: nothing in this profile matches --fail-if '%s'\n",
				rule->text);
		if (verdict.held) {
			fprintf(stderr, "vmtop: --fail-if '%s' holds: %s is %.2f%%\n", rule->text,
				rule->name, verdict.share);
			*status = STATUS_RULE_HELD;
		}
	}
	return judged;
}

static bool report_on(const struct report_request *request, const struct profile *profile,
		      int *status, GError **error)
{
	g_autoptr(selection_t) selection = NULL;
	g_autoptr(report_t) report = NULL;

	if (!suits_format(request, profile, error) ||
	    !filter_check(request->filter, profile, error) ||
	    (request->options.per && !check_whole_run(profile, error)))
		return false;
	selection = selection_new(profile, request->filter);
	report = report_new(selection, request->format->stacks_only ? NULL : request->view,
			    &request->options, error);
	if (!report)
		return false;
	if (request->inputs->len && request->mode.interval_ms)
		report_note(report, "The i in --mode has no effect on a recording.");
	return write_report(request, report, error) && judge(request, selection, status, error);
}

/* How long running processes are sampled without --duration. */
#define DEFAULT_SECONDS 10

enum {
	OPTION_VIEW = 0x3000,
	OPTION_WITHIN,
	OPTION_MODE,
	OPTION_FORMAT,
	OPTION_SORT,
	OPTION_LIMIT,
	OPTION_MIN,
	OPTION_PER,
	OPTION_NO_COLLAPSE,
	OPTION_SOURCE_DIR,
	OPTION_FAIL_IF,
};

static const struct argp_option table[] = {
	{ "input", 'i', "FILE",
	  .doc = "Read a recording, pprof, folded stacks, perf.data or a call trace; - is standard input (default " DEFAULT_RECORDING
		 "). Several are merged" },
	{ "output", 'o', "FILE",
	  .doc = "Write here, in the format that the name's ending implies" },
	{ "view", OPTION_VIEW, "VIEW", .doc = "What to show: see below (default summary)" },
	{ "within", OPTION_WITHIN, "REGEX",
	  .doc = "List the longest single calls of the functions that match; implies --view stalls" },
	{ "mode", OPTION_MODE, "MODE", .doc = "Print what luajit -jp=MODE does" },
	{ "format", OPTION_FORMAT, "FORMAT",
	  .doc = "text (default), json, csv, folded, pprof, pyroscope, svg, html or trace" },
	{ "sort", OPTION_SORT, "COLUMN", .doc = "Such as self, total, children or name" },
	{ "limit", OPTION_LIMIT, "ROWS", .doc = "Rows of each table in text and HTML; 0 for all" },
	{ "min", OPTION_MIN, "PERCENT",
	  .doc = "Leave smaller branches out of the tree and flame graph" },
	{ "per", OPTION_PER, "N",
	  .doc = "Give values per operation, for a whole run of N operations" },
	{ "no-collapse", OPTION_NO_COLLAPSE,
	  .doc = "Keep consecutive repeats in a call trace's tree" },
	{ "source-dir", OPTION_SOURCE_DIR, "DIR",
	  .doc = "Where --mode a and A, and the names for perf.data, find the sources" },
	{ "fail-if", OPTION_FAIL_IF, "RULE",
	  .doc = "Exit 3 if, say, 'G>20', 'zone:NAME>50' or 'func:REGEX>10'; repeatable" },
	{}
};

static char *view_list(bool described)
{
	GPtrArray *lines = g_ptr_array_new();

	for_each_registered(view, views)
		g_ptr_array_add(lines, described ? g_strdup_printf("  %-10s %s", view->name,
								   view->summary) :
						   g_strdup(view->name));
	return join_sorted(lines, described ? "\n" : ", ");
}

static char *filter_help(int key, const char *text, void *input)
{
	g_autofree char *list = NULL;

	if (key != ARGP_KEY_HELP_POST_DOC)
		return (char *)text;
	list = view_list(true);
	return g_strconcat("Views:\n", list, "\n", NULL);
}

static void set_view(struct argp_state *state, const char *name)
{
	struct report_request *request = state->input;
	g_autofree char *list = view_list(false);

	request->view = view_find(name);
	if (!request->view)
		argp_error(state, "--view takes %s; not '%s'", list, name);
}

static void set_within(struct argp_state *state, const char *pattern)
{
	struct report_request *request = state->input;
	g_autoptr(GError) error = NULL;

	option_once(state, "--within", pattern);
	if (!request->within)
		request->within = g_regex_new(pattern, 0, 0, &error);
	if (error)
		argp_error(state, "--within takes a regular expression: %s", error->message);
	request->options.within = request->within;
}

static void finish_within(struct argp_state *state)
{
	struct report_request *request = state->input;
	const struct view *stalls = view_find("stalls");

	if (request->options.mode || (request->view && request->view != stalls))
		argp_error(
			state,
			"--within works with --view stalls: to narrow another view to a function, use --focus");
	if (request->format->stacks_only)
		argp_error(
			state,
			"--format %s holds whole stacks, so it takes no --within: use --focus, or text, json, csv or html",
			request->format->name);
	request->view = stalls;
}

static double parse_percent(struct argp_state *state, const char *text)
{
	char *end;
	double share = g_ascii_strtod(text, &end);

	if (end == text || end[*end == '%'] || !(share >= 0 && share <= 100))
		argp_error(state, "--min takes a percentage from 0 to 100, not '%s'", text);
	return share;
}

static void finish_source(struct argp_state *state)
{
	struct report_request *request = state->input;
	struct session_options *session = request->session;
	unsigned int interval_ms = request->mode.interval_ms;

	if (request->inputs->len)
		request->filter->tids = g_steal_pointer(&session->target.tids);
	if (!target_given(&session->target)) {
		if (sampling_given(session) || session->target.no_children)
			argp_error(
				state,
				"sampling options need a target: -p PID, --name COMM, -a or -- COMMAND");
		if (!request->inputs->len)
			g_ptr_array_add(request->inputs, DEFAULT_RECORDING);
		return;
	}
	if (request->inputs->len)
		argp_error(state, "give either a target or -i FILE, not both");
	if (!session->target.command && !session->duration)
		session->duration = DEFAULT_SECONDS;
	if (interval_ms && !session->frequency)
		session->frequency = (1000 + interval_ms / 2) / interval_ms;
	session->frequency = session->frequency ?: request->view->frequency;
	if (request->view->needs_latency && (session->unit != UNIT_SAMPLES || session->wall))
		argp_error(state, "--view %s implies -e latency: leave out --wall and other events",
			   request->view->name);
	if (request->view->needs_wall && session->unit != UNIT_SAMPLES)
		argp_error(state, "--view %s measures time: leave out --event, or use -e latency",
			   request->view->name);
	session->latency |= request->view->needs_latency;
	session->wall |= request->view->needs_wall && !session->latency;
	session->uri |= request->view->needs_uri || request->filter->routes;
	/* A stall is shown with its route, where there is one. */
	if (!session->uri && request->view == view_find("stalls") && !request->format->stacks_only)
		session->uri = session->uri_is_optional = true;
	routes_fold_wanted(request->filter->routes);
	if (!strcmp(request->output, "-") && !isatty(STDOUT_FILENO))
		session->target.command_output = COMMAND_TO_STDERR;
}

static void finish_output(struct argp_state *state)
{
	struct report_request *request = state->input;

	if (request->view && request->options.mode)
		argp_error(state, "give either --view or --mode, not both");
	if (!request->format)
		request->format =
			report_format_of_path(request->output) ?: report_format_find("text");
	if (request->within)
		finish_within(state);
	if (request->options.mode && request->format->stacks_only && !request->mode.graph)
		argp_error(state, "--format %s holds whole stacks, so it takes no --mode",
			   request->format->name);
	if (request->options.per && (request->format->stacks_only || request->options.mode))
		argp_error(state, "--per works with --view, as text, json, csv or html");
	if (request->format->binary && !strcmp(request->output, "-") && isatty(STDOUT_FILENO))
		argp_error(state, "--format %s is not for a terminal: add -o FILE",
			   request->format->name);
	if (request->options.mode && request->format == report_format_find("text"))
		request->format = &mode_format;
	request->options.reads_ticks = request->format->reads_ticks;
	if (!request->view)
		request->view = request->options.mode ? &mode_view : view_find("summary");
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
	struct report_request *request = state->input;
	struct view_options *options = &request->options;
	g_autoptr(GError) error = NULL;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = state->child_inputs[1] = request->session;
		state->child_inputs[2] = request->filter;
		state->child_inputs[3] = &request->session->target.tids;
		break;
	case 'i':
		option_input(state, request->inputs, arg);
		break;
	case 'o':
		option_once(state, "-o", arg);
		request->output = arg;
		break;
	case OPTION_VIEW:
		option_once(state, "--view", arg);
		set_view(state, arg);
		break;
	case OPTION_WITHIN:
		set_within(state, arg);
		break;
	case OPTION_MODE:
		option_once(state, "--mode", arg);
		if (mode_parse(&request->mode, arg, &error))
			request->options.mode = &request->mode;
		break;
	case OPTION_FORMAT:
		request->format = report_format_find(arg);
		if (!request->format)
			argp_error(
				state,
				"--format takes text, json, csv, folded, pprof, pyroscope, svg, html or trace, not '%s'",
				arg);
		break;
	case OPTION_SORT:
		option_once(state, "--sort", arg);
		options->sort = arg;
		break;
	case OPTION_LIMIT:
		options->limit = (int)option_integer(state, "--limit", arg, 0, G_MAXINT);
		break;
	case OPTION_MIN:
		options->min_percent = parse_percent(state, arg);
		break;
	case OPTION_PER:
		options->per = option_integer(state, "--per", arg, 1, G_MAXINT64);
		break;
	case OPTION_NO_COLLAPSE:
		options->no_collapse = true;
		break;
	case OPTION_SOURCE_DIR:
		option_once(state, "--source-dir", arg);
		if (!g_file_test(arg, G_FILE_TEST_IS_DIR))
			argp_error(state, "--source-dir takes a folder, and '%s' is not one", arg);
		options->source_dir = arg;
		break;
	case OPTION_FAIL_IF:
		g_ptr_array_add(request->rules, rule_parse(arg, &error));
		break;
	case ARGP_KEY_ARG:
		argp_error(
			state,
			"what is '%s'? Read a file with -i FILE, or run a program with -- COMMAND",
			arg);
		break;
	case ARGP_KEY_END:
		finish_output(state);
		finish_source(state);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	if (error)
		argp_error(state, "%s", error->message);
	return 0;
}

static bool run_report(struct invocation *call, GError **error)
{
	static const struct argp_child children[] = {
		{ &target_argp, .group = 1 },
		{ &sampling_argp, .group = 2 },
		{ &filter_argp, .header = "Filters:", .group = 3 },
		{ &thread_argp, .group = 1 },
		{},
	};
	static const struct argp argp = {
		.options = table,
		.parser = parse,
		.args_doc = "[TARGET | -i FILE]",
		.doc = "Report on a recording, or sample a target first: a command until it ends, and running processes for 10 seconds.",
		.children = children,
		.help_filter = filter_help,
	};
	g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func((GDestroyNotify)rule_free);
	g_autoptr(GPtrArray) inputs = g_ptr_array_new();
	struct report_request request = { &call->session,   &call->filter, VIEW_DEFAULTS,
					  .inputs = inputs, .output = "-", .rules = rules };
	G_GNUC_UNUSED g_autoptr(GRegex) within = NULL;
	g_autoptr(profile_t) profile = NULL;
	bool reported;

	command_parse(&argp, call, &request, &call->session.target);
	within = request.within;
	for_each_pointer(const char, input, inputs)
		if (!output_spares(request.output, input, error))
			return false;
	if (!output_check(request.output, error))
		return false;
	profile = inputs->len ? profile_read_all(inputs, call->filter.routes, error) :
				sample(&request, &call->status, error);
	if (profile && inputs->len)
		source_name_lines(profile, request.options.source_dir);
	reported = profile && report_on(&request, profile, &call->status, error);
	source_forget(profile);
	return reported;
}

static const struct command report_command = {
	.name = "report",
	.summary = "Print a profile, of a target or from a file",
	.run = run_report,
};
REGISTER(commands, report_command);
