// SPDX-License-Identifier: GPL-2.0-only
/* vmtop dump: every stack, now. */
#include "session/dump.h"
#include "format/text.h"
#include "format/json.h"

#include "cmd/format_option.h"

struct dump_options {
	struct session_options session;
	bool as_json, coroutines;
};

static bool print_dump(const struct dump_options *options, GError **error)
{
	g_auto(oneshot_t) oneshot = {};
	json_auto_t *document = NULL;
	struct dump *dump;

	if (!oneshot_attach(&oneshot, &options->session.target, error) ||
	    !process_set_check(oneshot.processes, error))
		return false;
	dump = dump_take(&oneshot, options->session.backend, error);
	if (!dump)
		return false;
	if (options->coroutines)
		dump_add_coroutines(dump);
	if (options->as_json) {
		document = dump_to_json(dump);
		print_json(document);
	} else {
		dump_write_text(dump, stdout);
	}
	dump_free(dump);
	return true;
}

enum {
	OPTION_COROUTINES = 0x100,
	OPTION_BACKEND,
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct dump_options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &options->as_json;
		state->child_inputs[1] = &options->session;
		break;
	case OPTION_COROUTINES:
		options->coroutines = true;
		break;
	case OPTION_BACKEND:
		options->session.backend = option_backend(state, arg);
		break;
	case ARGP_KEY_END:
		if (!target_given(&options->session.target))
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

static int run_dump(int argc, char **argv)
{
	static const struct argp_child children[] = { { &format_argp },
						      { &target_argp, .group = 1 },
						      {} };
	static const struct argp argp = {
		option_table, parse_option, "TARGET",
		"Print the state, zone and stack of every thread and VM, without stopping any.",
		children
	};
	struct dump_options options = {};
	g_autoptr(GError) error = NULL;
	int status;

	command_parse(&argp, argc, argv, &options, &options.session.target);
	status = print_dump(&options, &error) ? STATUS_OK : command_failed(error);
	target_options_clear(&options.session.target);
	return status;
}

static const struct command dump_command = { "dump", "Print every stack, now", run_dump };
REGISTER(commands, dump_command);
