/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the commands share: their registry, their options, and the way that they fail.
 *
 * To add a command, write one file in this folder; list.c is a short example. Its run() parses the
 * arguments with command_parse(), using the argp children below for the usual options, and returns
 * whether it succeeded. Name it in a struct command, REGISTER(commands, the_command), and describe
 * it in the man page. The build and vmtop --help find it by themselves.
 */
#ifndef CMD_COMMAND_H
#define CMD_COMMAND_H

#include "base/error.h"
#include "profile/filter.h"
#include "base/registry.h"
#include "session/session.h"

#include <argp.h>
#include <sys/stat.h>

/* One run of vmtop. main() owns it, and frees what the parsers below put in it. */
struct invocation {
	int argc;
	char **argv; /* argv[0] is "vmtop NAME" */
	struct session_options session;
	struct filter filter;
	bool as_json;
	int status; /* the exit status, unless the command fails */
};

struct command {
	const char *name;    /* NULL for the screen, which runs when no command is named */
	const char *summary; /* one line of its parent's --help */

	/* main() prints the error, whose code is then the exit status. */
	bool (*run)(struct invocation *call, GError **error);

	const char *parent; /* "perf" for vmtop perf NAME, and else NULL */
};

DECLARE_REGISTRY(commands, struct command);

/*
 * Children for a command's argp. Both take a struct session_options as input: one parses
 * TARGET, the other -F, --duration, --backend, --native, --wall, --event and --uri.
 */
extern const struct argp target_argp, sampling_argp;

/* A child that parses -t. Its input is the address of a target's tids, or of a filter's. */
extern const struct argp thread_argp;

/*
 * All the children of a command that reads a target once and prints text or one JSON object: one,
 * which parses TARGET and --format into the struct invocation. An argp that has no parser of its
 * own passes its input on to it.
 */
extern const struct argp_child query_children[];

/* Prints @object with the format's version as its first key, and releases it. */
void print_json(json_t *object);

/* As argp_parse(), exiting on a usage error. What follows "--" goes to @target, if not NULL. */
void command_parse(const struct argp *argp, struct invocation *call, void *input,
		   struct target_options *target);

bool target_given(const struct target_options *target);
bool sampling_given(const struct session_options *session);

/* An option's value, or a usage error that names @option. */
unsigned long option_integer(const struct argp_state *state, const char *option, const char *text,
			     unsigned long min, unsigned long max);
double option_seconds(const struct argp_state *state, const char *option, const char *text);
uint32_t option_ms(const struct argp_state *state, const char *option, const char *text);
const char *option_backend(const struct argp_state *state, const char *name);

/* Adds a repeatable option's value to @list, which is NULL before the first. */
void option_append(GPtrArray **list, char *text);

/* Adds the value of -i to @inputs. */
void option_input(const struct argp_state *state, GPtrArray *inputs, char *path);

/*
 * For an option that chooses what is read, shown or written, and takes only one value: a usage
 * error if it has had another. A mere setting, such as -F, is overridden by a later one.
 */
void option_once(const struct argp_state *state, const char *option, const char *text);

/* The list of commands for vmtop --help. The caller frees it. */
char *command_list(void);

/* The same for the commands under @parent. */
char *subcommand_list(const char *parent);

/* The command under @parent, or at the top for NULL, that has this name. NULL if there is none. */
const struct command *command_find(const char *parent, const char *name);

/* Prints "vmtop: MESSAGE" on standard error, and returns the exit status for it. */
int command_failed(const GError *error);

/*
 * Children whose input is a zeroed struct filter. grouping_argp parses --group and --path-map.
 * filter_argp parses those, and --state, --zone, --route, --focus, --only-pid, --from and --to.
 */
extern const struct argp filter_argp, grouping_argp;

/* Frees what those parsers put in a filter. */
void filter_options_clear(struct filter *filter);

/*
 * Children with no input. route_argp parses --route-map and --raw-routes, and is in grouping_argp.
 * file_route_argp parses --fold-routes, and is in filter_argp.
 */
extern const struct argp route_argp, file_route_argp;

/* Whether @path names the file that @other describes. */
bool is_same_file(const char *path, const struct stat *other);

/* Fails if writing to @output would destroy @input. */
bool output_spares(const char *output, const char *input, GError **error);

/* Prints each of the @sentences on standard error, and frees them. */
void command_warn(char **sentences);

/* Sorts the @lines, frees them, and returns them joined by @separator. */
char *join_sorted(GPtrArray *lines, const char *separator);

/* Appends each of the @words after a space, quoted if a shell would need that. */
void append_shell_words(GString *line, char **words);

/* Starts a line of progress on a terminal, in place of the last one. */
#define ERASE_LINE "\r\033[K"

#endif
