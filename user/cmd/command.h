/* SPDX-License-Identifier: GPL-2.0-only */
/* What the commands share: their list, argument parsing and the way they fail. */
#ifndef CMD_COMMAND_H
#define CMD_COMMAND_H

#include "base/error.h"
#include "base/registry.h"
#include "session/session.h"

#include <argp.h>

struct command {
	const char *name;    /* NULL for the screen, which runs when no command is named */
	const char *summary; /* one line of vmtop --help */
	/* argv[0] is "vmtop NAME". Returns the exit status. */
	int (*run)(int argc, char **argv);
};

DECLARE_REGISTRY(commands, struct command);

/*
 * Children for a command's argp. Both take a struct session_options as input: one parses
 * TARGET, the other -F, --duration, --backend, --native, --wall, --event and --uri.
 */
extern const struct argp target_argp, sampling_argp;

/* As argp_parse(), exiting on a usage error. What follows "--" goes to @target, if not NULL. */
void command_parse(const struct argp *argp, int argc, char **argv, void *input,
		   struct target_options *target);

bool target_given(const struct target_options *target);
void target_options_clear(struct target_options *target);

/* An option's value, or a usage error that names @option. */
unsigned long option_integer(const struct argp_state *state, const char *option, const char *text,
			     unsigned long min, unsigned long max);
double option_seconds(const struct argp_state *state, const char *option, const char *text);
const char *option_backend(const struct argp_state *state, const char *name);

/* The list of commands for vmtop --help. The caller frees it. */
char *command_list(void);

/* Prints "vmtop: MESSAGE" on standard error, and returns the exit status for it. */
int command_failed(const GError *error);

#endif
