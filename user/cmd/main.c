// SPDX-License-Identifier: GPL-2.0-only
/* Finds the command and runs it. Also prints errors and lists for all commands. */
#include "base/output_file.h"
#include "base/text.h"
#include "cmd/command.h"
#include "format/json.h"

#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <string.h>

const char *argp_program_version = "vmtop " VMTOP_VERSION;

static int compare_lines(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

char *join_sorted(GPtrArray *lines, const char *separator)
{
	g_auto(GStrv) sorted = NULL;

	g_ptr_array_sort(lines, compare_lines);
	g_ptr_array_add(lines, NULL);
	sorted = (char **)g_ptr_array_free(lines, FALSE);
	return g_strjoinv(separator, sorted);
}

void command_warn(char **sentences)
{
	for (char **sentence = sentences; *sentence; sentence++)
		fprintf(stderr, "vmtop: %s\n", *sentence);
	g_strfreev(sentences);
}

void append_shell_words(GString *line, char **words)
{
	for (char **word = words; *word; word++) {
		g_autofree char *quoted = g_shell_quote(*word);
		bool is_plain = g_regex_match_simple("^[\\w./=:,+-]+\\z", *word, 0, 0);

		g_string_append_printf(line, " %s", is_plain ? *word : quoted);
	}
}

void print_json(json_t *object)
{
	json_auto_t *document = json_pack("{si}", "format", JSON_FORMAT_VERSION);

	json_object_update_new(document, object);
	json_dumpf(document, stdout, JSON_INDENT(1));
	putchar('\n');
}

char *subcommand_list(const char *parent)
{
	GPtrArray *lines = g_ptr_array_new();

	for_each_registered(command, commands)
		if (command->name && !g_strcmp0(command->parent, parent))
			g_ptr_array_add(lines, g_strdup_printf("  %-8s %s", command->name,
							       command->summary));
	return join_sorted(lines, "\n");
}

char *command_list(void)
{
	return subcommand_list(NULL);
}

int command_failed(const GError *error)
{
	g_auto(GStrv) lines = g_strsplit(error->message, "\n", 0);

	/* A message may quote text from a target or a file, which must not act on the terminal. */
	for (char **line = lines; *line; line++) {
		g_autofree char *clean = text_clean(*line, G_MAXSIZE);

		fprintf(stderr, "%s%s\n", line == lines ? "vmtop: " : "       ", clean);
	}
	return error->domain == VMTOP_ERROR ? error->code : STATUS_FAILURE;
}

const struct command *command_find(const char *parent, const char *name)
{
	for_each_registered(command, commands)
		if (!g_strcmp0(command->parent, parent) && !g_strcmp0(command->name, name))
			return command;
	return NULL;
}

int main(int argc, char **argv)
{
	const char *name = argc > 1 && argv[1][0] != '-' ? argv[1] : NULL;
	const struct command *command = command_find(NULL, name);
	g_autofree char *title = g_strjoin(" ", "vmtop", name, NULL);
	g_autoptr(GError) error = NULL;
	struct invocation call = { argc, argv };
	int status;

	/* Take only the character set from the locale, so that numbers look the same everywhere. */
	setlocale(LC_CTYPE, "");
	argp_err_exit_status = STATUS_USAGE;
	if (!command) {
		(void)misuse(
			&error,
			"'%s' is not a command: see vmtop --help, or profile a program with vmtop -- PROGRAM",
			name ?: "");
		return command_failed(error);
	}
	if (name) {
		call.argc--;
		call.argv++;
	}
	call.argv[0] = title;
	status = command->run(&call, &error) ? call.status : command_failed(error);
	g_clear_pointer(&call.session.target.pids, g_array_unref);
	g_clear_pointer(&call.session.target.tids, g_array_unref);
	filter_options_clear(&call.filter);
	g_clear_error(&error);
	if ((fflush(stdout) || ferror(stdout)) && status != STATUS_FAILURE) {
		(void)fail(&error, "cannot write to standard output: %s", output_failure(errno));
		return command_failed(error);
	}
	return status;
}
