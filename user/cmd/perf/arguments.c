// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reads perf record's arguments. Its parser, tools/lib/subcmd/parse-options.c, takes the same forms
 * as getopt_long(), and stops at the first word that is no option.
 */
#include "cmd/perf/arguments.h"

#include "base/error.h"
#include "base/words.h"

#include <getopt.h>
#include <string.h>

/* perf's own rate for an event that is given with none. */
#define PERFS_FREQUENCY 4000

enum {
	OPTION_OTHER = 0x100,
	OPTION_HELP,
	OPTION_PFM_EVENTS,
	OPTION_RECORDS_NOTHING,
	OPTION_AUX_SAMPLE,
	OPTION_CONTROL,
	OPTION_KCORE,
	OPTION_NO_TIMESTAMP,
	OPTION_OVERWRITE,
	OPTION_SWITCH_OUTPUT,
	OPTION_SWITCH_OUTPUT_EVENT,
	OPTION_THREADS,
	OPTION_TIMESTAMP_FILENAME,
};

/*
 * From __record_options in tools/perf/builtin-record.c: the options that matter here, and those
 * whose value might be taken for an option or the command. Any other is taken to have no value.
 */
static const char short_options[] = "+:ac:C:D:e:F:gG:hI::j:k:m:No:p:qr:S::t:u:Vz::";

static const struct option long_options[] = {
	{ "affinity", required_argument, NULL, OPTION_OTHER },
	{ "all-cpus", no_argument, NULL, 'a' },
	{ "aux-sample", optional_argument, NULL, OPTION_AUX_SAMPLE },
	{ "branch-filter", required_argument, NULL, 'j' },
	{ "call-graph", required_argument, NULL, 'g' },
	{ "cgroup", required_argument, NULL, 'G' },
	{ "clang-opt", required_argument, NULL, OPTION_OTHER },
	{ "clang-path", required_argument, NULL, OPTION_OTHER },
	{ "clockid", required_argument, NULL, 'k' },
	{ "control", required_argument, NULL, OPTION_CONTROL },
	{ "count", required_argument, NULL, 'c' },
	{ "cpu", required_argument, NULL, 'C' },
	{ "delay", required_argument, NULL, 'D' },
	{ "dry-run", no_argument, NULL, OPTION_RECORDS_NOTHING },
	{ "event", required_argument, NULL, 'e' },
	{ "filter", required_argument, NULL, OPTION_OTHER },
	{ "freq", required_argument, NULL, 'F' },
	{ "help", no_argument, NULL, OPTION_HELP },
	{ "kcore", no_argument, NULL, OPTION_KCORE },
	{ "max-size", required_argument, NULL, OPTION_OTHER },
	{ "mmap-flush", required_argument, NULL, OPTION_OTHER },
	{ "mmap-pages", required_argument, NULL, 'm' },
	{ "no-buildid", no_argument, NULL, OPTION_OTHER },
	{ "no-buildid-cache", no_argument, NULL, 'N' },
	{ "no-timestamp", no_argument, NULL, OPTION_NO_TIMESTAMP },
	{ "num-thread-synthesize", required_argument, NULL, OPTION_OTHER },
	{ "off-cpu", no_argument, NULL, OPTION_OTHER },
	{ "off-cpu-thresh", required_argument, NULL, OPTION_OTHER },
	{ "output", required_argument, NULL, 'o' },
	{ "overwrite", no_argument, NULL, OPTION_OVERWRITE },
	{ "pfm-events", required_argument, NULL, OPTION_PFM_EVENTS },
	{ "pid", required_argument, NULL, 'p' },
	{ "proc-map-timeout", required_argument, NULL, OPTION_OTHER },
	{ "quiet", no_argument, NULL, 'q' },
	{ "realtime", required_argument, NULL, 'r' },
	{ "setup-filter", required_argument, NULL, OPTION_RECORDS_NOTHING },
	{ "snapshot", optional_argument, NULL, 'S' },
	{ "switch-max-files", required_argument, NULL, OPTION_OTHER },
	{ "switch-output", optional_argument, NULL, OPTION_SWITCH_OUTPUT },
	{ "switch-output-event", required_argument, NULL, OPTION_SWITCH_OUTPUT_EVENT },
	{ "synth", required_argument, NULL, OPTION_OTHER },
	{ "threads", optional_argument, NULL, OPTION_THREADS },
	{ "tid", required_argument, NULL, 't' },
	{ "timestamp", no_argument, NULL, OPTION_OTHER },
	{ "timestamp-filename", no_argument, NULL, OPTION_TIMESTAMP_FILENAME },
	{ "uid", required_argument, NULL, 'u' },
	{ "usage", no_argument, NULL, OPTION_HELP },
	{ "version", no_argument, NULL, 'V' },
	{ "vmlinux", required_argument, NULL, OPTION_OTHER },
	{}
};

#define ONE_FILE "the Lua frames are added to one plain file, once perf has ended"
#define NO_AUX "the samples of a hardware trace are made later, when no Lua stack is to be had"

static const struct refusal {
	int key;
	const char *name, *reason;
} refusals[] = {
	{ 'S', "-S", NO_AUX },
	{ OPTION_AUX_SAMPLE, "--aux-sample", NO_AUX },
	{ OPTION_CONTROL, "--control", "vmtop itself controls perf in that way" },
	{ OPTION_KCORE, "--kcore", ONE_FILE },
	{ OPTION_NO_TIMESTAMP, "--no-timestamp", "a sample's Lua stack is found by its time" },
	{ OPTION_OVERWRITE, "--overwrite", "vmtop would keep every stack that perf lets go" },
	{ OPTION_SWITCH_OUTPUT, "--switch-output", ONE_FILE },
	{ OPTION_SWITCH_OUTPUT_EVENT, "--switch-output-event", ONE_FILE },
	{ OPTION_THREADS, "--threads", ONE_FILE },
	{ OPTION_TIMESTAMP_FILENAME, "--timestamp-filename", ONE_FILE },
};

static bool refuse(const char *option, const char *reason, GError **error)
{
	return misuse(error, "%s cannot work here, as %s: leave it out, or use perf record itself",
		      option, reason);
}

/* These are the spellings that parse_clockid() takes, in tools/perf/util/clockid.c. */
static bool is_monotonic(const char *clock)
{
	return g_regex_match_simple("^(1|(clock_)?mono(tonic)?)$", clock, G_REGEX_CASELESS, 0);
}

static bool take_delay(struct perf_arguments *arguments, const char *text, GError **error)
{
	guint64 ms = 0;

	arguments->has_ranges = g_ascii_isdigit(*text) && strchr(text, '-');
	if (!arguments->has_ranges && !g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT, &ms, NULL))
		return misuse(error, "-D takes milliseconds, or ranges such as 10-20, not '%s'",
			      text);
	arguments->delay_ms = ms;
	return true;
}

static void take_event(struct perf_arguments *arguments, const char *text)
{
	arguments->events++;
	/* Terms or modifiers may follow the name. */
	if (g_regex_match_simple("^" MODULE_EVENT "(/[^/]*/)?:?\\w*$", text, 0, 0))
		arguments->module_events++;
	arguments->names_breakpoint |= !!strstr(text, "mem:");
	arguments->names_module |= !!strstr(text, MODULE_EVENT);
}

static bool take_option(struct perf_arguments *arguments, int key, char *value, GError **error)
{
	switch (key) {
	case 'a':
	case 'C':
	case 'u':
		arguments->is_wide = true;
		break;
	case 'p':
	case 't':
		/* perf prefers -p to -t, and either to the other targets. */
		if (key == 'p' || !arguments->ids || arguments->has_threads) {
			arguments->ids = value;
			arguments->has_threads = key == 't';
		}
		break;
	case 'c':
		arguments->has_period = true;
		break;
	case 'F':
		arguments->frequency = value;
		break;
	case 'e':
	case OPTION_PFM_EVENTS:
		if (!strcmp(value, "latency"))
			return misuse(
				error,
				"perf samples only threads, and not requests that wait: use vmtop record -e latency");
		take_event(arguments, value);
		break;
	case 'D':
		return take_delay(arguments, value, error);
	case 'k':
		return is_monotonic(value) ||
		       refuse("-k", "the Lua stacks are timed by CLOCK_MONOTONIC", error);
	case 'o':
		arguments->output = value;
		return strcmp(value, "-") != 0 || refuse("-o -", ONE_FILE, error);
	case 'g':
		arguments->has_call_graph = true;
		break;
	case 'N':
		arguments->spares_cache = true;
		break;
	case 'q':
		arguments->is_quiet = true;
		break;
	case 'h':
	case OPTION_RECORDS_NOTHING:
		arguments->records_nothing = true;
		break;
	default:
		for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++)
			if (refusals[i].key == key)
				return refuse(refusals[i].name, refusals[i].reason, error);
	}
	return true;
}

bool perf_arguments_parse(struct perf_arguments *arguments, int argc, char **argv, GError **error)
{
	int key, end = 1;

	*arguments = (struct perf_arguments){ .options = &argv[1], .output = "perf.data" };
	optind = 0;
	while ((key = getopt_long(argc, argv, short_options, long_options, NULL)) != -1) {
		end = optind;
		if (key == OPTION_HELP || key == 'V' || (key == '?' && optopt == '?'))
			arguments->help = argv[end - 1];
		/* perf would take the first of the words that vmtop adds for it. */
		if (key == ':')
			return misuse(error, "%s takes a value: see perf record -h", argv[end - 1]);
		if (!take_option(arguments, key, optarg, error))
			return false;
	}
	arguments->option_count = end - 1;
	arguments->command = optind < argc ? &argv[optind] : NULL;
	arguments->is_wide = !arguments->ids && (arguments->is_wide || !arguments->command);
	return true;
}

static bool add_ids(const struct perf_arguments *arguments, GArray *pids, GError **error)
{
	g_auto(GStrv) words = g_strsplit(arguments->ids, ",", 0);

	for (char **word = words; *word; word++) {
		guint64 id;

		if (!g_ascii_string_to_unsigned(g_strstrip(*word), 10, 1, G_MAXINT32, &id, NULL))
			break;
		g_array_append_val(pids, (pid_t){ (pid_t)id });
		if (!word[1])
			return true;
	}
	return misuse(error, "%s takes ids with commas between them, such as 12,34, not '%s'",
		      arguments->has_threads ? "-t" : "-p", arguments->ids);
}

/* This only sizes the back end's buffers, so a period or "max" counts as the highest rate. */
static unsigned int expected_frequency(const struct perf_arguments *arguments)
{
	const char *given = arguments->frequency;
	guint64 frequency = MAX_FREQUENCY;

	if (!given && !arguments->has_period && arguments->events)
		return PERFS_FREQUENCY;
	if (!arguments->has_period)
		g_ascii_string_to_unsigned(given ?: DEFAULT_PERF_FREQUENCY, 10, 1, MAX_FREQUENCY,
					   &frequency, NULL);
	return frequency;
}

bool perf_arguments_session(const struct perf_arguments *arguments, struct session_options *session,
			    GError **error)
{
	struct target_options *target = &session->target;

	session->native = arguments->has_call_graph;
	session->frequency = expected_frequency(arguments);
	if (arguments->module_events == arguments->events)
		session->module_use = MODULE_ONLY_EVENT;
	else if (arguments->names_module)
		session->module_use = MODULE_AMONG_EVENTS;
	session->needs_module = arguments->names_module;
	session->borrows_breakpoint = arguments->names_breakpoint;
	target->is_perfs = true;
	target->all = arguments->is_wide;
	if (!arguments->ids) {
		target->command = arguments->command;
		return true;
	}
	target->pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
	return add_ids(arguments, target->pids, error);
}

/* The default event comes first, as --filter and -G apply to the event before them. */
char **perf_arguments_line(const struct perf_arguments *arguments, const char *event,
			   pid_t launched)
{
	g_autoptr(GStrvBuilder) line = g_strv_builder_new();
	g_autofree char *pid = g_strdup_printf("%d", launched);

	words_add(line, "perf", "record");
	if (!arguments->events)
		words_add(line, "-e", event);
	if (!arguments->events && !arguments->frequency && !arguments->has_period)
		words_add(line, "-F", DEFAULT_PERF_FREQUENCY);
	for (int i = 0; i < arguments->option_count; i++)
		g_strv_builder_add(line, arguments->options[i]);
	if (!arguments->ids && !arguments->is_wide)
		words_add(line, "-p", pid);
	/* With no -o, perf would write to standard output if that is a pipe. */
	words_add(line, "-o", arguments->output, "-T", "-k", "CLOCK_MONOTONIC");
	if (!arguments->has_ranges)
		words_add(line, "-D", "-1");
	return g_strv_builder_end(line);
}
