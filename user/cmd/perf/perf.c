// SPDX-License-Identifier: GPL-2.0-only
/*
 * vmtop perf: runs one of the commands that work with stock perf. Each is a file in this folder,
 * which is written as any other command is, and registers itself with .parent = "perf".
 */
#include "cmd/command.h"

static error_t parse(int key, char *arg, struct argp_state *state)
{
	switch (key) {
	case ARGP_KEY_ARG:
		argp_error(state, "'%s' is not one of its commands: run plain perf for that", arg);
		return 0;
	case ARGP_KEY_NO_ARGS:
		argp_error(state, "give a command, such as vmtop perf record -p PID");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static char *add_commands(int key, const char *text, void *input)
{
	g_autofree char *commands = NULL;

	if (key != ARGP_KEY_HELP_POST_DOC)
		return (char *)text;
	commands = subcommand_list("perf");
	return g_strdup_printf("Commands (each has its own --help):\n%s", commands);
}

static const struct argp argp = {
	.parser = parse,
	.args_doc = "COMMAND [ARGUMENT...]",
	.doc = "Give stock perf the names and frames that vmtop knows.",
	.help_filter = add_commands,
};

static bool run(struct invocation *call, GError **error)
{
	const struct command *command = call->argc > 1 ? command_find("perf", call->argv[1]) : NULL;
	g_autofree char *title = NULL;

	/* This prints the help or an error, and exits. */
	if (!command)
		return !argp_parse(&argp, call->argc, call->argv, ARGP_IN_ORDER, NULL, NULL);
	title = g_strjoin(" ", call->argv[0], command->name, NULL);
	call->argc--;
	call->argv++;
	call->argv[0] = title;
	return command->run(call, error);
}

static const struct command perf_command = {
	.name = "perf",
	.summary = "Record with stock perf, or name compiled Lua for it",
	.run = run,
};
REGISTER(commands, perf_command);
