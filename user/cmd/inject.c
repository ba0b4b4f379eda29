// SPDX-License-Identifier: GPL-2.0-only
/* vmtop inject: puts the Lua frames of a perf.data into its call graphs. */
#include "cmd/command.h"
#include "format/perf/inject_file.h"

#include <string.h>

struct inject_options {
	const char *input, *output;
	GBytes *saved_symbols; /* the input's own, if there is no output */
};

static error_t parse(int key, char *arg, struct argp_state *state)
{
	struct inject_options *options = state->input;

	switch (key) {
	case 'i':
		options->input = arg;
		break;
	case 'o':
		options->output = arg;
		break;
	case ARGP_KEY_END:
		if (!strcmp(options->input, "-") || !g_strcmp0(options->output, "-"))
			argp_error(state, "-i and -o take files, not pipes");
		if (!options->output)
			options->saved_symbols = inject_saved_symbols(options->input);
		if (!options->output && !options->saved_symbols)
			argp_error(
				state,
				"name the file to write with -o, or with -i one that vmtop perf record made");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp_option table[] = {
	{ "input", 'i', "FILE", .doc = "From perf record -e vmtop:sample (default perf.data)" },
	{ "output", 'o', "FILE", .doc = "The copy to write, for perf report -g" },
	{}
};

static const struct argp argp = {
	.options = table,
	.parser = parse,
	.doc = "Put the Lua frames of a perf.data into its call graphs.\v"
	       "perf finds their names in a second file, written as FILE" SYMBOLS_SUFFIX
	       ", or in its build-id cache. Without -o, a file that vmtop perf record made on another "
	       "machine has its names put into that cache.",
};

static bool restore(const struct inject_options *options, GError **error)
{
	g_autoptr(GBytes) symbols = options->saved_symbols;

	if (!inject_cache_symbols(symbols, NULL, error))
		return false;
	fprintf(stderr, "Put the names into perf's build-id cache. Next: perf report -i %s\n",
		options->input);
	return true;
}

static bool run(struct invocation *call, GError **error)
{
	struct inject_options options = { .input = "perf.data" };
	struct inject_result result;

	command_parse(&argp, call, &options, NULL);
	if (!options.output)
		return restore(&options, error);
	if (!inject_file(&(struct inject_request){ options.input, options.output }, &result, error))
		return false;
	fprintf(stderr,
		"Gave %zu samples their Lua frames. Next: perf report -g --sort comm,sym -i %s\n",
		injected_samples(&result.counts), options.output);
	return true;
}

static const struct command inject_command = {
	.name = "inject",
	.summary = "Put the Lua frames into a perf.data's call graphs",
	.run = run,
};
REGISTER(commands, inject_command);
