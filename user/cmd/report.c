// SPDX-License-Identifier: GPL-2.0-only
#include "base/output_file.h"
#include "cmd/command.h"
#include "cmd/overwrite.h"
#include "cmd/report_options.h"
#include "format/format.h"
#include "format/text.h"
#include "profile/source.h"
#include "view/rule.h"

#include <string.h>
#include <unistd.h>

/* Often enough to see a command that runs for only a moment. */
#define FOLLOW_COMMAND_MS 25
#define FOLLOW_ATTACHED_MS 250

static gboolean follow_sources(void *profile)
{
	source_follow(profile);
	return G_SOURCE_CONTINUE;
}

static bool run_session(const struct report_request *request, struct session *session,
			struct profile *profile, GError **error)
{
	guint follower = 0;
	bool sampled;

	session_feed(session, profile);
	if (request->mode.annotate) {
		source_follow(profile);
		follower = g_timeout_add(request->session.target.command ? FOLLOW_COMMAND_MS :
									   FOLLOW_ATTACHED_MS,
					 follow_sources, profile);
	}
	if (!request->session.target.command && isatty(STDERR_FILENO))
		g_printerr("Sampling for %g s; Ctrl-C stops sooner.\n", request->session.duration);
	sampled = session_run(session, error);
	if (follower)
		g_source_remove(follower);
	session_unfeed(session, profile);
	return sampled;
}

/* Tries the view on an empty profile, so that a wrong --sort does not cost a whole run. */
static bool check_usage(const struct report_request *request, GError **error)
{
	g_autoptr(profile_t) profile = profile_new();
	g_autoptr(selection_t) selection = NULL;
	g_autoptr(report_t) report = NULL;
	g_autoptr(GError) found = NULL;

	profile->unit = request->session.unit;
	selection = selection_new(profile, &request->filter);
	report = report_new(selection, request->view, &request->options, &found);
	return !g_error_matches(found, VMTOP_ERROR, STATUS_USAGE) ||
	       misuse(error, "%s", found->message);
}

static struct profile *sample(const struct report_request *request, int *command_status,
			      GError **error)
{
	g_autoptr(profile_t) profile = profile_new();
	struct session *session =
		check_usage(request, error) ? session_start(&request->session, error) : NULL;
	bool sampled, complete;

	if (!session)
		return NULL;
	sampled = run_session(request, session, profile, error);
	*command_status = session_command_status(session);
	complete = session_end(session) == SESSION_TARGET_ENDED && !*command_status;
	profile_set_fact(profile, "run", 0, json_pack("{sb}", "complete", complete));
	session_free(session);
	return sampled ? g_steal_pointer(&profile) : NULL;
}

static bool check_whole_run(const struct profile *profile, GError **error)
{
	if (!json_is_true(json_object_get(profile_fact(profile, "run", 0), "complete")))
		return fail(
			error,
			"--per needs a whole run, and this one was cut short, failed, or does not say: profile -- COMMAND until it ends by itself");
	if (profile->lost)
		return fail(
			error,
			"--per needs a whole run, and this one lost samples: run it again on a quieter machine");
	return true;
}

static bool write_report(const struct report_request *request, const struct report *report,
			 GError **error)
{
	const struct report_format *format = request->format;
	FILE *out = output_open(request->output, format->binary, error);
	bool written;

	if (!out)
		return false;
	written = format->write(report, out, error);
	written = output_close(out, request->output, written ? error : NULL) && written;
	if (!format->shows_notes)
		text_warn_notes(report);
	return written;
}

/* Says which rules held. */
static bool judge(const struct report_request *request, const struct selection *selection,
		  bool *held, GError **error)
{
	for (guint i = 0; i < request->rules->len; i++) {
		const struct rule *rule = request->rules->pdata[i];
		struct verdict verdict;

		if (!rule_judge(rule, selection, &verdict, error))
			return false;
		if (verdict.held)
			fprintf(stderr, "vmtop: --fail-if '%s' holds: %s is %.2f%%\n", rule->text,
				rule->name, verdict.share);
		else if (verdict.unknown)
			fprintf(stderr, "vmtop: nothing in this profile matches --fail-if '%s'\n",
				rule->text);
		*held |= verdict.held;
	}
	return true;
}

static bool report_on(const struct report_request *request, const struct profile *profile,
		      bool *held, GError **error)
{
	g_autoptr(selection_t) selection = NULL;
	g_autoptr(report_t) report = NULL;

	if (!filter_check(&request->filter, profile, error) ||
	    (request->options.per && !check_whole_run(profile, error)))
		return false;
	selection = selection_new(profile, &request->filter);
	report = report_new(selection, request->format->stacks_only ? NULL : request->view,
			    &request->options, error);
	if (!report)
		return false;
	if (request->input && request->mode.interval_ms)
		report_note(report, "The i in --mode has no effect on a recording.");
	return write_report(request, report, error) && judge(request, selection, held, error);
}

static int run_report(int argc, char **argv)
{
	g_autoptr(profile_t) profile = NULL;
	g_autoptr(GError) error = NULL;
	struct report_request request;
	int status = STATUS_OK;
	bool held = false;

	report_request_parse(&request, argc, argv);
	if (output_spares(request.output, request.input, &error) &&
	    output_check(request.output, &error))
		profile = request.input ? profile_read(request.input, &error) :
					  sample(&request, &status, &error);
	if (!profile || !report_on(&request, profile, &held, &error))
		status = command_failed(error);
	else if (held)
		status = STATUS_RULE_HELD;
	source_forget(profile);
	report_request_clear(&request);
	return status;
}

static const struct command report_command = {
	.name = "report",
	.summary = "Print a profile, of a target or from a file",
	.run = run_report,
};
REGISTER(commands, report_command);
