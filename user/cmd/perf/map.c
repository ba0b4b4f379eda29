// SPDX-License-Identifier: GPL-2.0-only
/* vmtop perf map: names a target's compiled code for perf and others, in /tmp/perf-PID.map. */
#include "cmd/command.h"
#include "session/perf_map/perf_map.h"

#include <stdio.h>

enum {
	OPTION_DURATION = 0x100,
	OPTION_PRECISE,
};

struct map_arguments {
	struct session_options *session;
	struct perf_map_options options;
};

static error_t parse(int key, char *arg, struct argp_state *state)
{
	struct map_arguments *arguments = state->input;
	struct perf_map_options *options = &arguments->options;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = arguments->session;
		break;
	case OPTION_DURATION:
		options->duration = option_seconds(state, "--duration", arg);
		options->is_once = !options->duration;
		break;
	case OPTION_PRECISE:
		options->is_precise = true;
		break;
	case ARGP_KEY_END:
		if (!target_given(options->target))
			argp_error(state, "give a target: -p PID, --name COMM, -a or -- COMMAND");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp_option table[] = {
	{ "duration", OPTION_DURATION, "SECONDS",
	  .doc = "Stop after this long; 0 writes each map once" },
	{ "precise", OPTION_PRECISE,
	  .doc = "Fit the ranges to events that have no skid, such as cycles:P and page faults" },
	{}
};

static const struct argp argp = {
	.options = table,
	.parser = parse,
	.args_doc = "TARGET",
	.doc = "Write /tmp/perf-PID.map for each process, and keep it current until stopped.\v"
	       "With it, plain perf record, perf top and bpftrace name compiled Lua. "
	       "For interpreted code and call graphs, use vmtop perf record.",
	.children = (const struct argp_child[]){ { &target_argp }, {} },
};

static void tell(const char *sentence)
{
	fprintf(stderr, "vmtop: %s\n", sentence);
}

static bool run(struct invocation *call, GError **error)
{
	struct map_arguments arguments = { &call->session,
					   { &call->session.target, .tell = tell } };

	command_parse(&argp, call, &arguments, &call->session.target);
	return perf_map_run(&arguments.options, &call->status, error);
}

static const struct command map_command = {
	.name = "map",
	.parent = "perf",
	.summary = "Name compiled Lua for plain perf, in /tmp/perf-PID.map",
	.run = run,
};
REGISTER(commands, map_command);
