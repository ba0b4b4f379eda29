// SPDX-License-Identifier: GPL-2.0-only
/* The options that choose a target and say how to sample it. */
#include "cmd/command.h"

#include "base/clock.h"
#include "sampler/perf_event/spec.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A profile's milliseconds are 32 bits wide. */
#define MAX_SECONDS (G_MAXUINT32 / 1000)

enum {
	OPTION_NAME = 0x1000,
	OPTION_NO_CHILDREN,
	OPTION_DURATION,
	OPTION_BACKEND,
	OPTION_NATIVE,
	OPTION_WALL,
	OPTION_URI,
	OPTION_FORMAT,
};

unsigned long option_integer(const struct argp_state *state, const char *option, const char *text,
			     unsigned long min, unsigned long max)
{
	guint64 value = min;

	if (!g_ascii_string_to_unsigned(text, 10, min, max, &value, NULL))
		argp_error(state, "%s takes a whole number from %lu to %lu, not '%s'", option, min,
			   max, text);
	return value;
}

double option_seconds(const struct argp_state *state, const char *option, const char *text)
{
	char *end;
	double seconds = g_ascii_strtod(text, &end);

	if (end == text || *end || !(seconds >= 0 && seconds <= MAX_SECONDS))
		argp_error(state, "%s takes seconds from 0 to %u, such as 2.5, not '%s'", option,
			   MAX_SECONDS, text);
	return seconds;
}

uint32_t option_ms(const struct argp_state *state, const char *option, const char *text)
{
	return llround(option_seconds(state, option, text) * 1000);
}

const char *option_backend(const struct argp_state *state, const char *name)
{
	static const char *const backends[] = { "auto", "kmod", "bpf", "poll", NULL };

	if (!g_strv_contains(backends, name))
		argp_error(state, "--backend takes auto, kmod, bpf or poll, not '%s'", name);
	return name;
}

void option_append(GPtrArray **list, char *text)
{
	if (!*list)
		*list = g_ptr_array_new();
	g_ptr_array_add(*list, text);
}

void option_input(const struct argp_state *state, GPtrArray *inputs, char *path)
{
	if (!strcmp(path, "-") && g_ptr_array_find_with_equal_func(inputs, path, g_str_equal, NULL))
		argp_error(state, "only one of the files can be standard input");
	g_ptr_array_add(inputs, path);
}

void option_once(const struct argp_state *state, const char *option, const char *text)
{
	static GData *given;
	const char *earlier = g_datalist_get_data(&given, option);

	if (earlier && strcmp(earlier, text) != 0)
		argp_error(state, "%s takes one value, and has both '%s' and '%s': leave one out",
			   option, earlier, text);
	g_datalist_set_data(&given, option, (char *)text);
}

static int target_kinds(const struct target_options *target)
{
	return (target->pids || target->tids) + !!target->name + target->all + !!target->command;
}

bool target_given(const struct target_options *target)
{
	return target_kinds(target);
}

bool sampling_given(const struct session_options *session)
{
	return session->frequency || session->duration || session->backend || session->unit ||
	       session->latency || session->native || session->wall || session->uri;
}

/* Adds the ids in @list to @ids, each only once. */
static void add_ids(const struct argp_state *state, const char *option, GArray **ids,
		    const char *list)
{
	/* Split at blanks too, so that -p "$(pgrep nginx)" works. */
	g_auto(GStrv) words = g_strsplit_set(list, ", \t\r\n", 0);

	if (!*ids)
		*ids = g_array_new(FALSE, FALSE, sizeof(pid_t));
	for (char **word = words; *word; word++) {
		if (**word) {
			pid_t id = option_integer(state, option, *word, 1, G_MAXINT32);

			if (!thread_is_listed(*ids, id))
				g_array_append_val(*ids, id);
		}
	}
}

static error_t parse_target(int key, char *arg, struct argp_state *state)
{
	struct target_options *target = &((struct session_options *)state->input)->target;

	switch (key) {
	case 'p':
		add_ids(state, "-p", &target->pids, arg);
		if (!target->pids->len)
			argp_error(state, "-p takes a process id: vmtop list shows them");
		break;
	case OPTION_NAME:
		option_once(state, "--name", arg);
		target->name = arg;
		break;
	case 'a':
		target->all = true;
		break;
	case OPTION_NO_CHILDREN:
		target->no_children = true;
		break;
	case ARGP_KEY_END:
		if (target->tids && target_kinds(target) > 1)
			argp_error(state,
				   "-t names the target: leave out --name, -a and -- COMMAND");
		if (target_kinds(target) > 1)
			argp_error(state, "give only one of -p, --name, -a and -- COMMAND");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp_option target_table[] = {
	{ .doc = "TARGET is -- COMMAND..., or one of:" },
	{ "pid", 'p', "PID[,PID]", .doc = "These processes" },
	{ "name", OPTION_NAME, "COMM", .doc = "Processes with this command name" },
	{ "all", 'a', .doc = "Every process that has a VM" },
	{ "no-children", OPTION_NO_CHILDREN, .doc = "Leave out the target's descendants" },
	{}
};

const struct argp target_argp = { .options = target_table, .parser = parse_target };

static error_t parse_threads(int key, char *arg, struct argp_state *state)
{
	GArray **tids = state->input;

	if (key != 't')
		return ARGP_ERR_UNKNOWN;
	add_ids(state, "-t", tids, arg);
	if (!(*tids)->len)
		argp_error(state,
			   "-t takes a thread's id: vmtop dump and --view threads show them");
	return 0;
}

static const struct argp_option thread_table[] = {
	{ "tid", 't', "TID[,TID]", .doc = "Only these threads: as the target, or of a file" }, {}
};

const struct argp thread_argp = { .options = thread_table, .parser = parse_threads };

static error_t parse_query(int key, char *arg, struct argp_state *state)
{
	struct invocation *call = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &call->session;
		return 0;
	case OPTION_FORMAT:
		call->as_json = !strcmp(arg, "json");
		if (!call->as_json && strcmp(arg, "text") != 0)
			argp_error(state, "--format takes text or json, not '%s'", arg);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp_option query_table[] = {
	{ "format", OPTION_FORMAT, "FORMAT", .doc = "text (default) or json" }, {}
};

static const struct argp query_argp = {
	.options = query_table,
	.parser = parse_query,
	.children = (const struct argp_child[]){ { &target_argp, .group = 1 }, {} },
};

const struct argp_child query_children[] = { { &query_argp }, {} };

/* Sets @name only for one of perf's events. */
static enum unit parse_event(const struct argp_state *state, const char *event, const char **name)
{
	g_autoptr(GError) error = NULL;
	struct event_spec spec;

	if (!strcmp(event, "alloc"))
		return UNIT_BYTES;
	if (!strcmp(event, "calls"))
		return UNIT_CALLS;
	if (!strcmp(event, "cpu") || !strcmp(event, "cpu-clock") || !strcmp(event, "task-clock"))
		return UNIT_SAMPLES;
	if (event_spec_parse(event, &spec, &error))
		*name = spec.name;
	else if (error->code == STATUS_USAGE)
		argp_error(state, "%s", error->message);
	else
		argp_failure(state, error->code, 0, "%s", error->message);
	return UNIT_EVENTS;
}

/* For CPU time, perf's -c is in nanoseconds. */
static void settle_count(const struct argp_state *state, struct session_options *options)
{
	uint32_t count = options->event_period;

	if (options->frequency)
		argp_error(state, "give either -c or -F, not both");
	if (unit_is_probed(options->unit))
		argp_error(state, "--event alloc and calls count every event: leave out -c");
	if (options->latency)
		argp_error(state, "--event latency is sampled by the clock: use -F in place of -c");
	if (options->unit == UNIT_EVENTS)
		return;
	if (count < NSEC_PER_SEC / MAX_FREQUENCY || count > NSEC_PER_SEC)
		argp_error(
			state,
			"for CPU time, -c takes nanoseconds from %llu to %llu, not %u: use -F, or choose an event with -e",
			NSEC_PER_SEC / MAX_FREQUENCY, NSEC_PER_SEC, count);
	options->frequency = (NSEC_PER_SEC + count / 2) / count;
	options->event_period = 0;
}

static error_t parse_sampling(int key, char *arg, struct argp_state *state)
{
	struct session_options *options = state->input;

	switch (key) {
	case 'F':
		options->frequency = option_integer(state, "-F", arg, 1, MAX_FREQUENCY);
		break;
	case OPTION_DURATION:
		options->duration = option_seconds(state, "--duration", arg);
		if (options->duration < 0.001)
			argp_error(state, "--duration must be at least 0.001 seconds");
		break;
	case OPTION_BACKEND:
		options->backend = option_backend(state, arg);
		break;
	case 'e':
		option_once(state, "--event", arg);
		options->latency = !strcmp(arg, "latency");
		if (!options->latency)
			options->unit = parse_event(state, arg, &options->event);
		break;
	case 'c':
		options->event_period = option_integer(state, "-c", arg, 1, G_MAXUINT32);
		break;
	case OPTION_NATIVE:
		options->native = true;
		break;
	case OPTION_WALL:
		options->wall = true;
		break;
	case OPTION_URI:
		options->uri = true;
		break;
	case ARGP_KEY_END:
		if (options->event_period)
			settle_count(state, options);
		if (options->latency && options->wall)
			argp_error(state,
				   "--event latency counts waiting already: leave out --wall");
		if (options->latency && options->native)
			argp_error(
				state,
				"a suspended request has no C frames: leave out --native, or use --wall in place of --event latency");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp_option sampling_table[] = {
	{ .doc = "Sampling:" },
	{ "frequency", 'F', "HZ", .doc = "Samples a second (default 199, at most 10000)" },
	{ "duration", OPTION_DURATION, "SECONDS", .doc = "Stop after this long" },
	{ "backend", OPTION_BACKEND, "NAME", .doc = "auto (default), kmod, bpf or poll" },
	{ "event", 'e', "EVENT",
	  .doc = "cpu (default), latency, alloc, calls or page-faults; or any other of perf's events" },
	{ "count", 'c', "COUNT", .doc = "Sample one in this many of perf's events" },
	{ "native", OPTION_NATIVE, .doc = "Add C and kernel frames" },
	{ "wall", OPTION_WALL, .doc = "Count time off the CPU too" },
	{ "uri", OPTION_URI, .doc = "Label samples with the path of the nginx request" },
	{}
};

const struct argp sampling_argp = { .options = sampling_table, .parser = parse_sampling };

void command_parse(const struct argp *argp, struct invocation *call, void *input,
		   struct target_options *target)
{
	char **argv = call->argv;
	int argc = call->argc;

	for (int i = 1; target && i < argc; i++) {
		if (strcmp(argv[i], "--") != 0)
			continue;
		if (i + 1 == argc) {
			g_printerr("%s: give a command after --\n", argv[0]);
			exit(STATUS_USAGE);
		}
		target->command = &argv[i + 1];
		argc = i;
	}
	argp_parse(argp, argc, argv, 0, NULL, input);
}

bool is_same_file(const char *path, const struct stat *other)
{
	struct stat status;

	return !stat(path, &status) && status.st_dev == other->st_dev &&
	       status.st_ino == other->st_ino;
}

bool output_spares(const char *output, const char *input, GError **error)
{
	struct stat read;

	if (!strcmp(output, "-"))
		return true;
	if (stat(input, &read) || !S_ISREG(read.st_mode) || !is_same_file(output, &read))
		return true;
	return misuse(error, "-o %s would overwrite the input: choose another name", output);
}
