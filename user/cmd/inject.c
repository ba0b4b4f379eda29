// SPDX-License-Identifier: GPL-2.0-only
/* vmtop inject: puts the Lua frames of a perf.data into its call graphs. */
#include "base/output_file.h"
#include "cmd/command.h"
#include "format/perf/inject.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SYMBOLS_SUFFIX ".lua-symbols"

struct inject_options {
	const char *input, *output;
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
		if (!options->output)
			argp_error(state, "name the file to write with -o");
		else if (!strcmp(options->input, "-") || !strcmp(options->output, "-"))
			argp_error(state, "-i and -o take files, not pipes");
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
	       ": leave that where it is.",
};

static GMappedFile *map_input(const char *path, struct stat *status, GError **error)
{
	if (stat(path, status) || access(path, R_OK))
		(void)fail(error, "cannot read %s: %s; name a perf.data with -i", path,
			   g_strerror(errno));
	else if (!S_ISREG(status->st_mode))
		(void)fail(error, "%s is not a plain file: record with -o FILE, without --threads",
			   path);
	else
		return g_mapped_file_new(path, FALSE, error);
	return NULL;
}

static bool write_symbols(const struct injection *injection, const char *path, GError **error)
{
	g_autoptr(GBytes) elf = injection_symbols(injection);
	FILE *out = output_open(path, false, error);

	if (!out)
		return false;
	fwrite(g_bytes_get_data(elf, NULL), 1, g_bytes_get_size(elf), out);
	return output_close(out, path, error);
}

/* The output holds kernel addresses, and perf reads only a file that its user or root owns. */
static bool keep_private(FILE *out, GError **error)
{
	struct stat status;

	if (fstat(fileno(out), &status) || !S_ISREG(status.st_mode))
		return fail(error, "-o takes a plain file, as perf must be able to seek in it");
	if (fchown(fileno(out), geteuid(), -1) || fchmod(fileno(out), S_IRUSR | S_IWUSR))
		g_debug("this file system has no owners: %s", g_strerror(errno));
	return true;
}

static bool write_files(struct injection *injection, const char *path, const struct stat *input,
			GError **error)
{
	g_autofree char *relative = g_strconcat(path, SYMBOLS_SUFFIX, NULL);
	g_autofree char *symbols = g_canonicalize_filename(relative, NULL);
	FILE *out;

	if (strlen(symbols) >= PATH_MAX || is_same_file(symbols, input))
		return fail(error, "cannot write to %s: choose another name with -o", symbols);
	/* If the output is also the input, which is still mapped, keep the input as FILE.old. */
	out = output_open(path, is_same_file(path, input), error);
	if (!out)
		return false;
	if (!keep_private(out, error) || !write_symbols(injection, symbols, error)) {
		fclose(out);
		return false;
	}
	injection_write(injection, symbols, out);
	return output_close(out, path, error);
}

static bool run(struct invocation *call, GError **error)
{
	struct inject_options options = { .input = "perf.data" };
	g_autoptr(GMappedFile) input = NULL;
	struct stat status;
	struct injection *injection;
	bool written;

	command_parse(&argp, call, &options, NULL);
	input = map_input(options.input, &status, error);
	if (!input)
		return false;
	injection = injection_new(g_mapped_file_get_contents(input),
				  g_mapped_file_get_length(input), error);
	if (!injection) {
		g_prefix_error(error, "%s: ", options.input);
		return false;
	}
	written = write_files(injection, options.output, &status, error);
	if (written)
		fprintf(stderr,
			"Gave %zu samples their Lua frames. Next: perf report -g --sort comm,sym -i %s\n",
			injection_samples(injection), options.output);
	injection_free(injection);
	return written;
}

static const struct command inject_command = {
	.name = "inject",
	.summary = "Put the Lua frames into a perf.data's call graphs",
	.run = run,
};
REGISTER(commands, inject_command);
