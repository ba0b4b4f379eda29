// SPDX-License-Identifier: GPL-2.0-only
/* vmtop doctor: what works here, what does not, and the remedy. */
#include "cmd/doctor/doctor.h"

#include "base/text.h"
#include "cmd/command.h"

#include <string.h>

#define LINE_WIDTH 100
#define INDENT "        "

json_t *doctor_add(json_t *checks, const char *name, const char *remedy, const char *format, ...)
{
	g_autofree char *command = remedy ? text_clean(remedy, G_MAXSIZE) : NULL;
	g_autofree char *detail = NULL;
	va_list arguments;
	json_t *check;

	va_start(arguments, format);
	detail = text_clean_take(g_strdelimit(g_strdup_vprintf(format, arguments), "\n", ' '));
	va_end(arguments);
	check = json_pack("{ss sb ss ss?}", "name", name, "ok", !remedy, "detail", detail, "remedy",
			  command);
	json_array_append_new(checks, check);
	return check;
}

/* Prints a layout (an object) as key=value words, or a list of files (an array) one to a line. */
static void print_words(json_t *words)
{
	int used = 0;
	const char *key;
	json_t *value;
	size_t i;

	json_object_foreach(words, key, value) {
		g_autofree char *word =
			json_is_string(value) ?
				g_strdup_printf("%s=%s", key, json_string_value(value)) :
				g_strdup_printf("%s=%lld", key, json_integer_value(value));

		if (used && used + strlen(word) >= LINE_WIDTH) {
			putchar('\n');
			used = 0;
		}
		used += printf("%s%s", used ? " " : INDENT, word);
	}
	if (used)
		putchar('\n');
	json_array_foreach(words, i, value)
		printf(INDENT "%s\n", json_string_value(value));
}

static void print_checks(const json_t *checks)
{
	json_t *check, *last_layout = NULL;
	size_t i;

	printf("vmtop %s\n", VMTOP_VERSION);
	json_array_foreach(checks, i, check) {
		const char *remedy = json_string_value(json_object_get(check, "remedy"));
		json_t *layout = json_object_get(check, "layout");

		printf("%-6s%s: %s\n", remedy ? "FAIL" : "ok",
		       json_string_value(json_object_get(check, "name")),
		       json_string_value(json_object_get(check, "detail")));
		if (remedy)
			printf(INDENT "$ %s\n", remedy);
		/* A server's workers all have the same layout, so print it only when it changes. */
		if (!json_equal(layout, last_layout))
			print_words(layout);
		print_words(json_object_get(check, "binaries"));
		last_layout = layout ?: last_layout;
	}
}

static bool run_doctor(struct invocation *call, GError **error)
{
	static const struct argp argp = {
		NULL, NULL, "[TARGET]",
		"Check what vmtop may do on this machine, and whether it can read the TARGET.\v"
		"One back end is enough, so the exit status is 1 only if the TARGET cannot be read.",
		query_children
	};
	g_autoptr(GString) again = g_string_new(call->argv[0]);
	struct target_options *target = &call->session.target;
	json_auto_t *checks = json_array(), *of_target = json_array();
	bool is_readable;

	/* Remedies repeat the command line. Copy it first, as parsing reorders it. */
	append_shell_words(again, call->argv + 1);
	command_parse(&argp, call, call, target);
	/* The target goes first: opening poll changes the priority that a command would inherit. */
	is_readable = !target_given(target) || doctor_check_target(of_target, target, again->str);
	doctor_check_machine(checks, again->str);
	json_array_extend(checks, of_target);
	if (call->as_json)
		print_json(json_pack("{ss sO}", "version", VMTOP_VERSION, "checks", checks));
	else
		print_checks(checks);
	fflush(stdout);
	return is_readable || fail(error, "the target cannot be read: the last check says why");
}

static const struct command doctor_command = { "doctor", "Check what works here, and give remedies",
					       run_doctor };
REGISTER(commands, doctor_command);
