// SPDX-License-Identifier: GPL-2.0-only
/* vmtop dump: every stack, now. */
#include "session/oneshot.h"
#include "format/text.h"
#include "format/json.h"

#include "cmd/command.h"

struct dump_options {
	struct invocation *call;
	bool coroutines;
};

enum {
	OPTION_COROUTINES = 0x100,
	OPTION_BACKEND,
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct dump_options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = options->call;
		state->child_inputs[1] = &options->call->session.target.tids;
		break;
	case OPTION_COROUTINES:
		options->coroutines = true;
		break;
	case OPTION_BACKEND:
		options->call->session.backend = option_backend(state, arg);
		break;
	case ARGP_KEY_END:
		if (!target_given(&options->call->session.target))
			argp_error(state,
				   "give a target, such as -p PID or -a: vmtop list shows them");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp_option option_table[] = {
	{ "coroutines", OPTION_COROUTINES,
	  .doc = "Add suspended coroutines and fibers, grouped by stack" },
	{ "backend", OPTION_BACKEND, "NAME", .doc = "auto (default), kmod, bpf or poll" },
	{}
};

/* The other threads were read too, as a VM is told to be idle by their stacks. */
static void keep_threads(struct dump *dump, const GArray *tids)
{
	for_each_pointer(struct dump_process, process, dump->processes) {
		GArray *stacks = process->stacks;

		for (guint i = stacks->len; i--;)
			if (!thread_is_listed(tids,
					      g_array_index(stacks, struct dump_stack, i).tid))
				g_array_remove_index(stacks, i);
	}
}

static bool run_dump(struct invocation *call, GError **error)
{
	const struct argp_child children[] = {
		query_children[0], { &thread_argp }, { &route_argp }, {}
	};
	const struct argp argp = {
		option_table, parse_option, "TARGET",
		"Print the state, zone and stack of every thread and VM, without stopping any.",
		children
	};
	struct dump_options options = { call };
	g_auto(oneshot_t) oneshot = {};
	struct dump *dump;

	command_parse(&argp, call, &options, &call->session.target);
	if (!oneshot_attach(&oneshot, &call->session.target, error) ||
	    !process_set_check(oneshot.processes, error))
		return false;
	dump = dump_take(&oneshot, call->session.backend, error);
	if (!dump)
		return false;
	if (options.coroutines)
		dump_add_coroutines(dump);
	keep_threads(dump, call->session.target.tids);
	if (call->as_json)
		print_json(dump_to_json(dump));
	else
		dump_write_text(dump, stdout);
	dump_free(dump);
	return true;
}

static const struct command dump_command = { "dump", "Print every stack, now", run_dump };
REGISTER(commands, dump_command);
