// SPDX-License-Identifier: GPL-2.0-only
/*
 * perf looks for a mapped file in its build-id cache first, and from outside the target's mount
 * namespace. So names that are kept there outlast the target, a new name for perf.data and a later
 * recording. perf itself is asked to put them there, as only it knows which folder its settings name.
 */
#include "format/perf/inject_file.h"

#include "base/output_file.h"
#include "format/perf/perf_data.h"
#include "format/perf/symbols.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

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

static bool is_file(const char *path, const struct stat *other)
{
	struct stat status;

	return !stat(path, &status) && status.st_dev == other->st_dev &&
	       status.st_ino == other->st_ino;
}

static bool write_symbols(GBytes *elf, const char *path, GError **error)
{
	FILE *out = output_open(path, false, error);

	if (!out)
		return false;
	fwrite(g_bytes_get_data(elf, NULL), 1, g_bytes_get_size(elf), out);
	if (output_close(out, path, error))
		return true;
	unlink(path);
	return false;
}

/* When it cannot add a file, perf buildid-cache says so and still exits with 0. */
static bool add_to_cache(const char *perf, const char *path, GError **error)
{
	const char *argv[] = { perf ?: "perf", "buildid-cache", "--add", path, NULL };
	g_autofree char *complaint = NULL;
	int status;

	if (!g_spawn_sync(NULL, (char **)argv, NULL,
			  G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL, NULL, NULL, NULL,
			  &complaint, &status, NULL))
		return fail(error,
			    "cannot run perf: install it, as with apt-get install linux-perf");
	if (status || *g_strstrip(complaint))
		return fail(error, "perf cannot keep the names (%s); write them to a file with -o",
			    g_strdelimit(complaint, "\n", ' '));
	return true;
}

/* perf may keep a hard link to the file that it is given, so that is one which nobody else has. */
bool inject_cache_symbols(GBytes *elf, const char *perf, GError **error)
{
	g_autofree char *folder = g_dir_make_tmp("vmtop-XXXXXX", error);
	g_autofree char *path = NULL;
	bool is_cached;

	if (!folder)
		return false;
	path = g_build_filename(folder, "lua-symbols", NULL);
	is_cached = write_symbols(elf, path, error) && add_to_cache(perf, path, error);
	unlink(path);
	rmdir(folder);
	return is_cached;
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

/* Closes @out. @symbols is the side file to write, or NULL. */
static bool write_files(struct injection *injection, FILE *out, const char *path,
			const char *symbols, GError **error)
{
	if (!keep_private(out, error) ||
	    (symbols && !write_symbols(injection_symbols(injection), symbols, error))) {
		fclose(out);
		return false;
	}
	injection_write(injection, symbols, out);
	return output_close(out, path, error);
}

/* perf follows a link that -o names, so it is the link's target that is replaced. */
static bool replace(struct injection *injection, const char *path, const char *symbols,
		    GError **error)
{
	g_autofree char *real = realpath(path, NULL);
	g_autofree char *temporary = g_strconcat(real ?: path, ".XXXXXX", NULL);
	int fd = g_mkstemp_full(temporary, O_WRONLY | O_CLOEXEC, S_IRUSR | S_IWUSR);

	if (fd < 0)
		return fail(error, "cannot write beside %s: %s", path, g_strerror(errno));
	if (write_files(injection, fdopen(fd, "w"), path, symbols, error)) {
		if (!rename(temporary, real ?: path))
			return true;
		(void)fail(error, "cannot replace %s: %s", path, g_strerror(errno));
	}
	unlink(temporary);
	if (symbols)
		unlink(symbols);
	return false;
}

static bool write_result(struct injection *injection, const struct inject_request *request,
			 const struct stat *input, struct inject_result *result, GError **error)
{
	const char *path = request->output ?: request->input;
	g_autofree char *relative = g_strconcat(path, SYMBOLS_SUFFIX, NULL);
	g_autofree char *symbols = g_canonicalize_filename(relative, NULL);
	bool is_cached = !request->no_cache &&
			 inject_cache_symbols(injection_symbols(injection), request->perf, NULL);
	FILE *out;

	result->has_side_file = request->output || !is_cached;
	if (strlen(symbols) >= PATH_MAX || is_file(symbols, input))
		return fail(error, "cannot write to %s: choose another name with -o", symbols);
	if (!request->output)
		return replace(injection, path, result->has_side_file ? symbols : NULL, error);
	/* If the output is also the input, which is still mapped, keep the input as FILE.old. */
	out = output_open(path, is_file(path, input), error);
	return out && write_files(injection, out, path, symbols, error);
}

bool inject_file(const struct inject_request *request, struct inject_result *result, GError **error)
{
	struct stat status;
	g_autoptr(GMappedFile) input = map_input(request->input, &status, error);
	g_autoptr(injection_t) injection = NULL;

	*result = (struct inject_result){};
	if (!input)
		return false;
	injection = injection_new(g_mapped_file_get_contents(input),
				  g_mapped_file_get_length(input), request->captures, error);
	if (!injection) {
		g_prefix_error(error, "%s: ", request->input);
		return false;
	}
	result->counts = *injection_counts(injection);
	if (!request->output && !injected_samples(&result->counts))
		return true;
	return write_result(injection, request, &status, result, error);
}

/*
 * The file may come from anyone. Its names go into the cache only under an id that is their own
 * hash, so that they cannot take the place of another file there.
 */
GBytes *inject_saved_symbols(const char *path)
{
	struct stat status;
	g_autoptr(GMappedFile) input = map_input(path, &status, NULL);
	g_auto(perf_data_t) data = {};

	if (!input || !perf_data_parse(&data, g_mapped_file_get_contents(input),
				       g_mapped_file_get_length(input), NULL))
		return NULL;
	if (!symbols_build_id(data.symbols.start, data.symbols.size))
		return NULL;
	return g_bytes_new(data.symbols.start, data.symbols.size);
}
