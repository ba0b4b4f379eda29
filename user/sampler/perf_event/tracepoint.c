// SPDX-License-Identifier: GPL-2.0-only
/* Looks a tracepoint up in tracefs. */
#include "sampler/perf_event/spec.h"

#include <errno.h>
#include <mntent.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Where tracefs is, or NULL. debugfs has it too, in a folder that mounts it when it is entered. */
static char *find_tracefs(void)
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	char *path = NULL;

	for (const struct mntent *mount; mounts && (mount = getmntent(mounts));) {
		g_autofree char *folder = NULL, *events = NULL;

		if (!strcmp(mount->mnt_type, "tracefs"))
			folder = g_strdup(mount->mnt_dir);
		else if (!strcmp(mount->mnt_type, "debugfs"))
			folder = g_build_filename(mount->mnt_dir, "tracing", NULL);
		else
			continue;
		/* A mount is still listed when another one hides it. */
		events = g_build_filename(folder, "events", NULL);
		if (!access(events, F_OK) || errno == EACCES) {
			path = g_steal_pointer(&folder);
			break;
		}
	}
	if (mounts)
		endmntent(mounts);
	return path;
}

static char *read_file(const char *tracefs, const char *file, GError **error)
{
	g_autofree char *path = g_build_filename(tracefs, file, NULL);
	char *text = NULL;

	g_file_get_contents(path, &text, NULL, error);
	return text;
}

/* A line of dynamic_events starts with "p:SYSTEM/NAME " for a kprobe or uprobe, or with r or f. */
static bool is_probe(const char *tracefs, const char *system, const char *name)
{
	g_autofree char *probes = read_file(tracefs, "dynamic_events", NULL);
	g_autofree char *entry = g_strdup_printf(":%s/%s ", system, name);

	return probes && strstr(probes, entry);
}

bool event_find_tracepoint(const char *system, const char *name, struct event_spec *spec,
			   GError **error)
{
	g_autofree char *whole = g_strdup_printf("%s:%s", system, name);
	g_autofree char *file = g_strdup_printf("events/%s/%s/id", system, name);
	g_autofree char *tracefs = find_tracefs(), *id = NULL;
	g_autoptr(GError) reason = NULL;

	if (!strcmp(system, "vmtop"))
		return misuse(error, "%s is for perf: here, --event cpu samples the same", whole);
	if (!tracefs)
		return fail(
			error,
			"cannot look up the tracepoint %s, as tracefs is not mounted: run sudo mount -t tracefs none /sys/kernel/tracing",
			whole);
	id = read_file(tracefs, file, &reason);
	if (g_error_matches(reason, G_FILE_ERROR, G_FILE_ERROR_ACCES))
		return fail(error,
			    "no permission to look up the tracepoint %s: run vmtop with sudo",
			    whole);
	if (!id)
		return misuse(
			error,
			"this kernel has no tracepoint %s: perf list tracepoint shows those it has",
			whole);
	if (is_probe(tracefs, system, name))
		return misuse(error, "%s is a probe, not a tracepoint: use vmtop perf record -e %s",
			      whole, whole);
	spec->name = g_intern_string(whole);
	spec->attr.type = PERF_TYPE_TRACEPOINT;
	spec->attr.config = g_ascii_strtoull(id, NULL, 10);
	return true;
}
