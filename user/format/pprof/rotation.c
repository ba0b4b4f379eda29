// SPDX-License-Identifier: GPL-2.0-only
/* Names the files of record --rotate, and deletes the old ones for --keep. */
#include "format/pprof/recording.h"

#include "base/error.h"
#include "base/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define STAMP_FORMAT "-%Y%m%dT%H%M%SZ"
#define STAMP_SHAPE "-00000000T000000Z"

/* The time stamp goes before the name's first dot, not counting the dots that start it. */
static size_t stamp_offset(const char *series)
{
	const char *name = strrchr(series, '/') ? strrchr(series, '/') + 1 : series;

	name += strspn(name, ".");
	return name - series + strcspn(name, ".");
}

char *rotation_path(const char *series, gint64 unix_time)
{
	g_autoptr(GDateTime) start = g_date_time_new_from_unix_utc(unix_time);
	g_autofree char *stamp = g_date_time_format(start, STAMP_FORMAT);

	return g_string_free(
		g_string_insert(g_string_new(series), (gssize)stamp_offset(series), stamp), FALSE);
}

static bool is_in_series(const char *name, const char *series)
{
	size_t offset = stamp_offset(series);

	if (strncmp(name, series, offset) != 0)
		return false;
	name += offset;
	for (const char *shape = STAMP_SHAPE; *shape; shape++, name++)
		if (*shape == '0' ? !g_ascii_isdigit(*name) : *name != *shape)
			return false;
	return !strcmp(name, series + offset);
}

static int newest_first(const void *a, const void *b)
{
	return strcmp(*(char *const *)b, *(char *const *)a);
}

bool rotation_prune(const char *series, gint64 unix_time, unsigned int keep, GError **error)
{
	g_autofree char *base = g_path_get_basename(series), *place = g_path_get_dirname(series);
	g_autofree char *newest = rotation_path(base, unix_time);
	g_autoptr(GPtrArray) older = g_ptr_array_new_with_free_func(g_free);
	DIR *folder = output_open_folder(place, error);
	struct stat ours = {}, found;
	bool removed = true;

	if (!folder)
		return false;
	/* Count and delete only the files that have the same owner as the newest one. */
	if (fstatat(dirfd(folder), newest, &ours, AT_SYMLINK_NOFOLLOW))
		ours.st_uid = geteuid();
	for (const struct dirent *entry; (entry = readdir(folder));) {
		if (!is_in_series(entry->d_name, base) || strcmp(entry->d_name, newest) >= 0)
			continue;
		if (!fstatat(dirfd(folder), entry->d_name, &found, AT_SYMLINK_NOFOLLOW) &&
		    S_ISREG(found.st_mode) && found.st_uid == ours.st_uid)
			g_ptr_array_add(older, g_strdup(entry->d_name));
	}
	g_ptr_array_sort(older, newest_first);
	for (guint i = keep - 1; removed && i < older->len; i++)
		if (unlinkat(dirfd(folder), older->pdata[i], 0) && errno != ENOENT)
			removed = fail(error, "cannot remove %s from %s: %s",
				       (char *)older->pdata[i], place, g_strerror(errno));
	closedir(folder);
	return removed;
}
