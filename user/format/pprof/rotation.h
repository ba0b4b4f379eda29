/* SPDX-License-Identifier: GPL-2.0-only */
/* Series of time-stamped files: vmtop.pb.gz stands for vmtop-20260131T235900Z.pb.gz and so on. */
#ifndef FORMAT_PPROF_ROTATION_H
#define FORMAT_PPROF_ROTATION_H

#include <glib.h>
#include <stdbool.h>

/* The file of @series that starts at @unix_time. The caller frees it. */
char *rotation_path(const char *series, gint64 unix_time);

/* Deletes the older files of @series, but for the @keep - 1 that precede the one at @unix_time. */
bool rotation_prune(const char *series, gint64 unix_time, unsigned int keep, GError **error);

#endif
