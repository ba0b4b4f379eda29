// SPDX-License-Identifier: GPL-2.0-only
/* vmtop with no command: the screen, or the same as plain text. */
#include "cmd/command.h"
#include "screen/screen.h"

#define MIN_DELAY_MS 50

enum {
	OPTION_WINDOW = 0x4000,
	OPTION_SOURCE_DIR,
};

struct top_options {
	struct session_options *session;
	struct watch watch;
	GPtrArray *inputs; /* of paths; none for a live target */
	bool batch, window_given;
	unsigned long count;
};

static void finish_options(const struct argp_state *state, struct top_options *options)
{
	struct watch *watch = &options->watch;

	if (options->inputs->len)
		watch->filter.tids = g_steal_pointer(&options->session->target.tids);
	if (options->inputs->len && target_given(&options->session->target))
		argp_error(state, "give either a target or -i FILE, not both");
	if (options->inputs->len && sampling_given(options->session))
		argp_error(state, "sampling options need a live target, not -i FILE");
	if (!options->inputs->len && !target_given(&options->session->target))
		options->session->target.all = true;
	if (!options->inputs->len && watch->filter.routes)
		options->session->uri = true;
	watch->totals = options->window_given ? !watch->window_ms : options->inputs->len > 0;
	/* The window is at least as long as the delay, so that every sample is in some frame. */
	if (!watch->window_ms)
		watch->window_ms = CLAMP(watch->delay_ms, DEFAULT_WINDOW_MS, MAX_WINDOW_MS);
	/* A number of frames makes sense only where they are printed. */
	options->batch |= options->count || !terminal_present();
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct top_options *options = state->input;
	struct watch *watch = &options->watch;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = state->child_inputs[1] = options->session;
		state->child_inputs[2] = &watch->filter;
		state->child_inputs[3] = &options->session->target.tids;
		break;
	case 'i':
		option_input(state, options->inputs, arg);
		break;
	case 'b':
		options->batch = true;
		break;
	case 'n':
		options->count = option_integer(state, "-n", arg, 1, G_MAXINT32);
		break;
	case 'd':
		watch->delay_ms = option_ms(state, "-d", arg);
		if (watch->delay_ms < MIN_DELAY_MS)
			argp_error(state, "-d must be at least %g seconds", MIN_DELAY_MS / 1000.0);
		break;
	case OPTION_WINDOW:
		watch->window_ms = option_ms(state, "--window", arg);
		if (watch->window_ms > MAX_WINDOW_MS)
			argp_error(state, "--window takes at most %d seconds, or 0 for totals",
				   MAX_WINDOW_MS / 1000);
		options->window_given = true;
		break;
	case OPTION_SOURCE_DIR:
		option_once(state, "--source-dir", arg);
		watch->source_dir = arg;
		break;
	case ARGP_KEY_ARG:
		argp_error(state, "unexpected '%s': a command to profile goes after --", arg);
		break;
	case ARGP_KEY_END:
		finish_options(state, options);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static char *add_commands(int key, const char *text, void *input)
{
	g_autofree char *commands = command_list();

	if (key != ARGP_KEY_HELP_POST_DOC)
		return (char *)text;
	return g_strdup_printf("Commands, each with its own --help:\n%s", commands);
}

static const struct argp_option option_table[] = {
	{ .doc = "Screen:" },
	{ "input", 'i', "FILE", .doc = "Show a recording; several are merged" },
	{ "batch", 'b', .doc = "Print plain text, as when not on a terminal" },
	{ "iterations", 'n', "COUNT", .doc = "Print this many times and exit; implies -b" },
	{ "delay", 'd', "SECONDS", .doc = "Time between refreshes (default 1)" },
	{ "window", OPTION_WINDOW, "SECONDS",
	  .doc = "Show the last SECONDS (default 10), or with 0 the totals" },
	{ "source-dir", OPTION_SOURCE_DIR, "DIR", .doc = "Look for source files here" },
	{}
};

static const struct argp_child children[] = { { &target_argp, .group = 2 },
					      { &sampling_argp, .group = 3 },
					      { &filter_argp, .header = "Filters:", .group = 4 },
					      { &thread_argp, .group = 2 },
					      {} };

static const struct argp top_argp = {
	.options = option_table,
	.parser = parse_option,
	.args_doc = "[TARGET]\n-i FILE\nCOMMAND ...",
	.doc = "Show where running LuaJIT, CPython and Nim processes spend their time: by VM state, zone and function. With no TARGET, every VM on the machine. On the screen, ? lists the keys.\v",
	.children = children,
	.help_filter = add_commands,
};

static bool watch_and_show(struct top_options *options, GError **error)
{
	struct watch *watch = &options->watch;

	options->session->target.command_output =
		options->batch ? COMMAND_TO_STDERR : COMMAND_CAPTURED;
	if (!options->batch && !terminal_check(error))
		return false;
	if (options->inputs->len ? !watch_open(watch, options->inputs, error) :
				   !watch_start(watch, options->session, error))
		return false;
	return options->batch ? batch_run(watch, options->count, error) : screen_run(watch, error);
}

/* The screen hid the output of a launched command, so print it if the run failed. */
static void repeat_output(const struct session *session)
{
	g_auto(GStrv) lines = output_lines(session);

	for (char **line = lines; *line; line++)
		fprintf(stderr, "%s\n", *line);
}

static bool run_top(struct invocation *call, GError **error)
{
	g_autoptr(GPtrArray) inputs = g_ptr_array_new();
	struct top_options options = { &call->session, .watch.delay_ms = 1000, .inputs = inputs };
	struct watch *watch = &options.watch;
	bool shown, was_hidden;

	command_parse(&top_argp, call, &options, &call->session.target);
	shown = watch_and_show(&options, error);
	call->status = watch->session ? session_command_status(watch->session) : STATUS_OK;
	was_hidden = watch->session && watch->launched && !options.batch;
	if (was_hidden && (call->status || !shown))
		repeat_output(watch->session);
	watch_close(watch);
	filter_options_clear(&watch->filter);
	return shown;
}

static const struct command top = { .run = run_top };
REGISTER(commands, top);
