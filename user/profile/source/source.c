// SPDX-License-Identifier: GPL-2.0-only
#include "profile/source/source.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/input_file.h"
#include "profile/filter.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define BOM "\xef\xbb\xbf"
#define REMEDY "give --source-dir with a copy of the sources"

/* For each followed profile, a table from pid to struct fs_context. */
static GHashTable *followed;

void source_follow(const struct profile *profile)
{
	GHashTable *fs_contexts;

	if (!followed)
		followed =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_hash_table_unref);
	fs_contexts = g_hash_table_lookup(followed, profile);
	if (!fs_contexts) {
		fs_contexts =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)fs_context_free);
		g_hash_table_insert(followed, (void *)profile, fs_contexts);
	}
	for_each_process(process, profile) {
		void *pid = GUINT_TO_POINTER(process->pid);
		struct fs_context *fs_context = g_hash_table_lookup(fs_contexts, pid);

		/* Root's context is read again, as a server's worker soon gives up root. */
		if (process->ended || (fs_context && !fs_context_is_privileged(fs_context)))
			continue;
		fs_context = fs_context_new((pid_t)process->pid);
		if (fs_context)
			g_hash_table_insert(fs_contexts, pid, fs_context);
	}
}

void source_forget(const struct profile *profile)
{
	if (followed)
		g_hash_table_remove(followed, profile);
}

/*
 * Returns the context of a process whose own samples name the file, so that one process cannot
 * have a file read with the rights of another.
 */
static const struct fs_context *find_fs_context(const struct profile *profile,
						GHashTable *fs_contexts, const char *file)
{
	g_autofree bool *in_file = g_new0(bool, profile->functions->len + 1);

	for (guint id = 0; id < profile->functions->len; id++)
		in_file[id] = !strcmp(profile_function_at(profile, id)->file, file);
	for (guint id = 0; id < profile->buckets->len; id++) {
		const struct labels *labels = &profile_bucket_at(profile, id)->labels;
		const struct fs_context *fs_context =
			g_hash_table_lookup(fs_contexts, GUINT_TO_POINTER(labels->pid));

		for_each_caller(at, profile, fs_context ? labels->stack : 0)
			if (in_file[stack_frame(profile, at)->function])
				return fs_context;
	}
	return NULL;
}

static bool ends_another_path(const struct profile *profile, const char *file, const char *end)
{
	for (guint id = 0; id < profile->functions->len; id++) {
		const char *other = profile_function_at(profile, id)->file, *start;

		if (!g_str_has_suffix(other, end) || !strcmp(other, file))
			continue;
		start = other + strlen(other) - strlen(end);
		if (start == other || start[-1] == '/')
			return true;
	}
	return false;
}

/*
 * Tries a/b/c.lua, then b/c.lua, then c.lua. It stops at a path that another file of the profile
 * also ends with, since showing the wrong handler.lua is worse than showing none.
 */
static int open_under(const struct profile *profile, const char *file, int folder)
{
	int fd = open_regular(folder, file);

	for (const char *slash = strchr(file, '/'); slash && (fd == -ENOENT || fd == -ENOTDIR);
	     slash = strchr(slash + 1, '/')) {
		if (ends_another_path(profile, file, slash + 1))
			break;
		fd = open_regular(folder, slash + 1);
	}
	return fd;
}

static const char *reason_for(int fd)
{
	return fd == -ENOTSUP ? "it is not a regular file" : g_strerror(-fd);
}

static bool open_in_source_dir(const struct profile *profile, const char *file,
			       const char *source_dir, int *fd, GError **error)
{
	int folder = open(source_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (folder < 0)
		return fail(error, "cannot open --source-dir %s: %s", source_dir,
			    g_strerror(errno));
	*fd = open_under(profile, file, folder);
	close(folder);
	return *fd >= 0 ||
	       fail(error, "cannot read %s under %s: %s", file, source_dir, reason_for(*fd));
}

static bool open_source(const struct profile *profile, const char *file, int *fd, GError **error)
{
	GHashTable *fs_contexts = followed ? g_hash_table_lookup(followed, profile) : NULL;
	const struct fs_context *fs_context;

	if (!fs_contexts && !geteuid())
		return fail(error, "root does not open a path that a recording names (%s): " REMEDY,
			    file);
	if (!fs_contexts) {
		*fd = open_regular(AT_FDCWD, file);
		return *fd >= 0 ||
		       fail(error, "cannot read %s: %s; " REMEDY, file, reason_for(*fd));
	}
	fs_context = find_fs_context(profile, fs_contexts, file);
	if (!fs_context)
		return fail(error, "cannot see the files of the process that ran %s: " REMEDY,
			    file);
	*fd = fs_context_open(fs_context, file);
	return *fd >= 0 || fail(error, "cannot read %s as the target would: %s; " REMEDY, file,
				reason_for(*fd));
}

static bool read_all(int fd, const char *file, GString *text, GError **error)
{
	struct stat status;
	ssize_t size;

	if (fstat(fd, &status))
		return fail(error, "cannot read %s: %s", file, g_strerror(errno));
	if (status.st_size > SOURCE_MAX_BYTES)
		return fail(error, "%s is larger than the limit of %d MiB for a source file", file,
			    SOURCE_MAX_BYTES >> 20);
	g_string_set_size(text, status.st_size);
	size = read(fd, text->str, text->len);
	if (size < 0)
		return fail(error, "cannot read %s: %s", file, g_strerror(errno));
	g_string_truncate(text, size);
	/* Bytecode starts with an escape character: BCDUMP_HEAD1, lj_bcdump.h. */
	if (*text->str == '\033' || strlen(text->str) != text->len)
		return fail(error, "%s holds bytecode or other binary data: " REMEDY, file);
	return true;
}

/* A line ends with CR, LF, or one of each in either order, as in lex_newline(), lj_lex.c. */
static void unify_line_ends(GString *text)
{
	char *to = text->str;

	for (const char *at = text->str + (g_str_has_prefix(text->str, BOM) ? strlen(BOM) : 0); *at;
	     at++) {
		bool ends = *at == '\r' || *at == '\n';
		char kept = ends ? '\n' : *at;

		if (ends && at[1] == '\r' + '\n' - *at)
			at++;
		*to++ = kept;
	}
	g_string_truncate(text, to - text->str);
}

/* Closes @fd. The file's status is taken last, so that it tells of a write during the read. */
static char *read_text(int fd, const char *file, struct stat *status, GError **error)
{
	g_autoptr(GString) text = g_string_new(NULL);
	bool whole = read_all(fd, file, text, error);

	if (status && fstat(fd, status))
		whole = false;
	close(fd);
	if (!whole)
		return NULL;
	unify_line_ends(text);
	return g_string_free(g_steal_pointer(&text), FALSE);
}

char *source_read_as(pid_t pid, const char *file, int64_t *written_ns)
{
	struct fs_context *fs_context = fs_context_new(pid);
	struct stat status = {};
	char *text = NULL;
	int fd;

	if (!fs_context)
		return NULL;
	fd = fs_context_open(fs_context, file);
	fs_context_free(fs_context);
	if (fd >= 0)
		text = read_text(fd, file, &status, NULL);
	/* Unlike the time of modification, this one is not kept by a copy or a rename. */
	*written_ns = status.st_ctim.tv_sec * (int64_t)NSEC_PER_SEC + status.st_ctim.tv_nsec;
	return text;
}

char *source_read_in(const struct fs_context *fs_context, const char *file)
{
	int fd = fs_context_open(fs_context, file);

	return fd < 0 ? NULL : read_text(fd, file, NULL, NULL);
}

char *source_read(const struct profile *profile, const char *file, const char *source_dir,
		  GError **error)
{
	int fd;

	if (source_dir ? !open_in_source_dir(profile, file, source_dir, &fd, error) :
			 !open_source(profile, file, &fd, error))
		return NULL;
	return read_text(fd, file, NULL, error);
}
