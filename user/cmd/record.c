// SPDX-License-Identifier: GPL-2.0-only
/* vmtop record: writes samples to a file as they come. */
#include "base/output_file.h"
#include "base/clock.h"
#include "cmd/command.h"
#include "format/format.h"
#include "format/json.h"
#include "format/pprof/recording.h"
#include "format/pprof/store.h"
#include "profile/at_least.h"
#include "profile/compact.h"
#include "profile/label.h"
#include "profile/run.h"
#include "session/interrupt.h"
#include "view/view.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

/* How often samples are written out, and so the most that is lost if vmtop is killed. */
#define WRITE_INTERVAL_MS 1000
/* A profile's time is 32 bits of milliseconds, or 49 days. Stop an hour short of that. */
#define MAX_DURATION_MS (G_MAXUINT32 - 3600 * 1000U)
#define MAX_ROTATE_SECONDS (MAX_DURATION_MS / 1000)

struct record_options {
	struct session_options *session;
	const char *output;
	bool jsonl, for_store, format_given;
	unsigned int rotate, keep;
};

struct recorder {
	const struct record_options *options;
	struct session *session;
	struct profile *profile; /* the samples since the file began or last restarted */

	/* The file is opened once there is a VM, so that a failed run replaces nothing. */
	char *path;
	FILE *out;
	struct recording *recording;
	struct spool *spool, *last_spool; /* for a store: of this file, and of the one before */

	uint64_t started_ns; /* by the monotonic clock */
	gint64 started_unix; /* in seconds since the epoch */
	gint64 file_number;
	uint64_t total, lost_before;
	bool progress, reader_gone;
	GError *error;
};

static gint64 file_start(const struct recorder *recorder)
{
	return recorder->started_unix + recorder->file_number * recorder->options->rotate;
}

static bool open_file(struct recorder *recorder, GError **error)
{
	const struct record_options *options = recorder->options;

	g_free(recorder->path);
	recorder->path = options->rotate ? rotation_path(options->output, file_start(recorder)) :
					   g_strdup(options->output);
	recorder->out = output_open(recorder->path, true, error);
	if (!recorder->out)
		return false;
	if (options->for_store) {
		recorder->spool = spool_new(error);
		if (!recorder->spool)
			return false;
		recorder->recording = recording_new(spool_stream(recorder->spool));
	} else if (!options->jsonl) {
		recorder->recording = recording_new(recorder->out);
	}
	return !options->keep ||
	       rotation_prune(options->output, file_start(recorder), options->keep, error);
}

static bool finish_last_spool(struct recorder *recorder, GError **error)
{
	return !recorder->last_spool || spool_finish(g_steal_pointer(&recorder->last_spool), error);
}

static bool close_file(struct recorder *recorder, GError **error)
{
	g_clear_pointer(&recorder->recording, recording_free);
	if (recorder->spool) {
		bool was_written = finish_last_spool(recorder, error);

		recorder->last_spool = g_steal_pointer(&recorder->spool);
		spool_convert(recorder->last_spool, g_steal_pointer(&recorder->out),
			      recorder->path);
		return was_written;
	}
	return !recorder->out ||
	       output_close(g_steal_pointer(&recorder->out), recorder->path, error);
}

static bool write_new_samples(struct recorder *recorder, enum recording_step step, GError **error)
{
	if (!recorder->out && !recorder->profile->processes->len)
		return true;
	if (!recorder->out && !open_file(recorder, error))
		return false;
	if (recorder->recording ?
		    recording_append(recorder->recording, recorder->profile, step, error) :
		    jsonl_write(recorder->profile, recorder->out, error))
		return step != RECORDING_ENDS || close_file(recorder, error);
	recorder->reader_gone = errno == EPIPE;
	if (error && *error && recorder->out != stdout) {
		g_autoptr(GError) cause = g_steal_pointer(error);

		return fail(error, "%s; %s keeps what came before", cause->message, recorder->path);
	}
	return false;
}

static void save(struct recorder *recorder, enum recording_step step)
{
	struct profile *profile = recorder->profile;

	if (!recorder->error && !write_new_samples(recorder, step, &recorder->error))
		close_file(recorder, NULL);
	for_each_item(const struct tick, tick, profile->ticks)
		recorder->total += tick->value;
	g_array_set_size(profile->ticks, 0);
	g_array_set_size(profile->gauges, 0);
}

/* Feeds @next before letting go of the profile, so that no sample falls between the two. */
static void save_and_replace(struct recorder *recorder, enum recording_step step,
			     struct profile *next)
{
	session_feed(recorder->session, next);
	session_unfeed(recorder->session, recorder->profile);
	save(recorder, step);
	recorder->lost_before += recorder->profile->lost - next->lost;
	profile_free(recorder->profile);
	recorder->profile = next;
}

static gint64 elapsed_ms(const struct recorder *recorder)
{
	return (gint64)((monotonic_ns() - recorder->started_ns) / NSEC_PER_MSEC);
}

static void print_totals(const struct recorder *recorder)
{
	const struct profile *profile = recorder->profile;
	uint64_t lost = recorder->lost_before + profile->lost;

	fprintf(stderr, "vmtop: %s%" G_GUINT64_FORMAT " %s%s%s in %.1f s (%s",
		profile_count_prefix(profile), recorder->total, unit_name(profile->unit),
		*profile->event ? " of " : "", profile->event, (double)elapsed_ms(recorder) / 1000,
		profile->backend);
	if (lost)
		fprintf(stderr, ", %" G_GUINT64_FORMAT " lost", lost);
	fputc(')', stderr);
}

static gint64 due_file_number(const struct recorder *recorder)
{
	const struct record_options *options = recorder->options;
	gint64 ms = elapsed_ms(recorder) + WRITE_INTERVAL_MS / 2;

	/* The last moments of a run are not worth a file of their own. */
	if (!options->rotate ||
	    (options->session->duration && (double)ms > options->session->duration * 1000))
		return recorder->file_number;
	return ms / 1000 / options->rotate;
}

static gboolean on_interval(void *data)
{
	struct recorder *recorder = data;
	gint64 number = due_file_number(recorder);

	session_sync(recorder->session);
	if (number != recorder->file_number) {
		save_and_replace(recorder, RECORDING_ENDS, profile_new());
		recorder->file_number = number;
	} else if (recording_wants_restart(recorder->profile)) {
		save_and_replace(recorder, RECORDING_RESTARTS,
				 profile_successor(recorder->profile));
	} else {
		save(recorder, RECORDING_GOES_ON);
	}
	/* After a write error, let a launched command run on: stopping the session would end it. */
	if ((recorder->error && !recorder->options->session->target.command) ||
	    recorder->reader_gone || recorder->profile->duration_ms > MAX_DURATION_MS)
		session_stop(recorder->session);
	if (recorder->progress) {
		fputs(ERASE_LINE, stderr);
		print_totals(recorder);
		fputs("; Ctrl-C stops", stderr);
	}
	return G_SOURCE_CONTINUE;
}

static bool record(struct recorder *recorder, GError **error)
{
	guint timer = g_timeout_add(WRITE_INTERVAL_MS, on_interval, recorder);
	bool ran;

	recorder->started_ns = monotonic_ns();
	recorder->started_unix = (gint64)(clock_ns(CLOCK_REALTIME) / NSEC_PER_SEC);
	session_feed(recorder->session, recorder->profile);
	ran = session_run(recorder->session, error);
	g_source_remove(timer);
	if (recorder->progress)
		fputs(ERASE_LINE, stderr);
	session_unfeed(recorder->session, recorder->profile);
	profile_set_run(recorder->profile, recorder->options->session->target.command,
			session_end(recorder->session) == SESSION_TARGET_ENDED &&
				!session_command_status(recorder->session) &&
				!recorder->file_number);
	save(recorder, RECORDING_ENDS);
	finish_last_spool(recorder, recorder->error ? NULL : &recorder->error);
	if (!ran)
		return false;
	if (recorder->error) {
		g_propagate_error(error, g_steal_pointer(&recorder->error));
		return false;
	}
	if (!recorder->path)
		return fail(error, "no VM was running, so nothing was written: see vmtop list");
	print_totals(recorder);
	fprintf(stderr, ", written to %s\n",
		strcmp(recorder->path, "-") != 0 ? recorder->path : "standard output");
	return true;
}

static bool run_session(const struct record_options *options, int *status, GError **error)
{
	struct recorder recorder = { .options = options };
	bool to_stdout = output_is_stdout(options->output);
	bool recorded;

	if (!output_check(options->output, error))
		return false;
	recorder.session = session_start(options->session, error);
	if (!recorder.session)
		return false;
	/* Ignore these only after the launch, or the command would inherit that. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	interrupt_cuts_output();
	recorder.profile = profile_new();
	recorder.progress = isatty(STDERR_FILENO) && !options->session->target.command &&
			    !(to_stdout && options->jsonl);
	recorded = record(&recorder, error);
	*status = session_command_status(recorder.session);
	session_free(recorder.session);
	profile_free(recorder.profile);
	g_clear_error(&recorder.error);
	g_free(recorder.path);
	/* The reader has closed the pipe, as head does: die of SIGPIPE like any other program. */
	if (recorder.reader_gone) {
		signal(SIGPIPE, SIG_DFL);
		raise(SIGPIPE);
	}
	return recorded;
}

enum {
	OPTION_FORMAT = 0x100,
	OPTION_ROTATE,
	OPTION_KEEP
};

/* A recording is gzip, so it must not go under a name that promises text. */
static void check_name(const struct argp_state *state, struct record_options *options)
{
	const struct report_format *promised = report_format_of_path(options->output);
	bool promises_lines = g_str_has_suffix(options->output, ".jsonl") ||
			      g_str_has_suffix(options->output, ".ndjson");

	if (!options->format_given)
		options->jsonl = promises_lines;
	if (options->jsonl)
		return;
	if (promises_lines)
		argp_error(state,
			   "--format pprof is gzip, not JSON lines: end %s in .pb.gz instead",
			   options->output);
	if (promised && !promised->binary)
		argp_error(
			state,
			"a recording is gzipped pprof, not %s: end its name in .pb.gz, or run vmtop report -o %s instead",
			promised->name, options->output);
}

static void check_options(const struct argp_state *state, struct record_options *options)
{
	if (options->output)
		check_name(state, options);
	if (!options->output && options->jsonl)
		options->output = options->rotate ? "vmtop.jsonl" : "-";
	else if (!options->output)
		options->output = DEFAULT_RECORDING;
	if (!target_given(&options->session->target))
		argp_error(state, "name a target: -p PID, --name COMM, -a or -- COMMAND");
	if (options->keep && !options->rotate)
		argp_error(state, "--keep counts the files of --rotate: give that too");
	if (!output_is_stdout(options->output))
		return;
	if (options->rotate)
		argp_error(state, "--rotate writes files: name them with -o");
	if (!options->jsonl && isatty(STDOUT_FILENO))
		argp_error(state, "a recording is not text: name a file with -o, or use a pipe");
	if (!isatty(STDOUT_FILENO))
		options->session->target.command_output = COMMAND_TO_STDERR;
}

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct record_options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = state->child_inputs[1] = options->session;
		state->child_inputs[2] = &options->session->target.tids;
		break;
	case 'o':
		option_once(state, "-o", arg);
		options->output = arg;
		break;
	case OPTION_FORMAT:
		options->format_given = true;
		options->jsonl = !strcmp(arg, "jsonl");
		options->for_store = !strcmp(arg, "pyroscope");
		if (!options->jsonl && !options->for_store && strcmp(arg, "pprof") != 0)
			argp_error(
				state,
				"--format takes pprof, pyroscope or jsonl, not '%s'; vmtop report writes the others",
				arg);
		break;
	case OPTION_ROTATE:
		options->rotate = option_integer(state, "--rotate", arg, 1, MAX_ROTATE_SECONDS);
		break;
	case OPTION_KEEP:
		options->keep = option_integer(state, "--keep", arg, 1, G_MAXINT32);
		break;
	case ARGP_KEY_ARG:
		argp_error(state, "to launch '%s', put -- before it", arg);
		break;
	case ARGP_KEY_END:
		check_options(state, options);
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp_option option_table[] = {
	{ "output", 'o', "FILE",
	  .doc = "Where to write (default " DEFAULT_RECORDING
		 "; - is standard output). A file already there becomes FILE.old" },
	{ "format", OPTION_FORMAT, "FORMAT",
	  .doc = "pprof (default), pyroscope or jsonl. The last is one sample a line, on standard output unless -o is given" },
	{ "rotate", OPTION_ROTATE, "SECONDS", .doc = "Start a new, time-stamped file this often" },
	{ "keep", OPTION_KEEP, "N", .doc = "With --rotate, delete all but the last N files" },
	{}
};

static bool run_record(struct invocation *call, GError **error)
{
	static const struct argp_child children[] = { { &target_argp, .group = 1 },
						      { &sampling_argp, .group = 2 },
						      { &thread_argp, .group = 1 },
						      { &route_argp, .group = 3 },
						      {} };
	static const struct argp argp = {
		option_table, parse_option, "TARGET",
		"Record samples to a file, for vmtop report, vmtop -i or pprof.", children
	};
	struct record_options options = { &call->session };

	command_parse(&argp, call, &options, &call->session.target);
	return run_session(&options, &call->status, error);
}

static const struct command record_command = { "record", "Record samples to a file", run_record };
REGISTER(commands, record_command);
