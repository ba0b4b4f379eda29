/* SPDX-License-Identifier: GPL-2.0-only */
/* A command that vmtop starts. */
#ifndef SESSION_LAUNCH_H
#define SESSION_LAUNCH_H

#include "session/session.h"

struct launch {
	pid_t pid;
	bool ended;
	int status; /* as a shell gives it */
	int output_fd;
	guint output_source;
	GString *output;
};

/* Lets vmtop open many descriptors. A launched command gets the old limit back. */
bool launch_raise_file_limit(GError **error);

struct launch *launch_start(char **command, enum command_output output, GError **error);

/* Collects the command, and orphans that have been handed to vmtop, if they have ended. */
void launch_reap(struct launch *launch);

/* Asks a command that still runs to end, and waits a little for that. */
void launch_free(struct launch *launch);

#endif
