// SPDX-License-Identifier: GPL-2.0-only
/* vmtop -b: the header and the summary as plain text, one frame after another. */
#include "screen/watch.h"

#include "base/output_file.h"
#include "format/text.h"
#include "session/interrupt.h"

#include <errno.h>
#include <signal.h>

struct batch {
	struct watch *watch;
	unsigned long printed, count;
	bool finished;
	GError *error;
};

static void print_header(const struct watch *watch, const struct selection *selection,
			 const char *filter)
{
	struct vitals vitals = {};

	vitals_read(&vitals, watch, selection);

	const char *facts[] = { vitals.target, vitals.build, vitals.backend, vitals.span, filter };

	printf("vmtop %s", CLOCK_TEXT(selection->profile->duration_ms));
	for (size_t i = 0; i < G_N_ELEMENTS(facts); i++)
		if (*facts[i])
			printf(" | %s", facts[i]);
	for (const struct vital *figure = vitals.figures; figure->name; figure++)
		printf("%s%s %s", figure == vitals.figures ? "\n" : "   ", figure->name,
		       figure->text);
	putchar('\n');
	vitals_clear(&vitals);
}

static bool print_frame(struct watch *watch, GError **error)
{
	struct filter filter = watch->totals ?
				       watch->filter :
				       watch_window(watch, watch->profile, watch->timed_from_ms,
						    watch->window_ms, 0);
	g_autoptr(selection_t) selection = selection_new(watch->profile, &filter);
	g_autoptr(report_t) report =
		report_new(selection, view_find("summary"), &VIEW_DEFAULTS, error);
	g_autofree char *narrowing = filter_describe(&watch->filter);
	g_autofree char *why =
		selection->total.value ? NULL : why_empty(watch, selection, narrowing);

	if (!report)
		return false;
	print_header(watch, selection, narrowing);
	if (why)
		printf("\n%s\n", why);
	else
		text_write_report((char *[]){ NULL }, report, stdout);
	return true;
}

static void print_next(struct batch *batch)
{
	watch_refresh(batch->watch);
	if (batch->printed++)
		putchar('\n');
	batch->finished =
		!print_frame(batch->watch, &batch->error) || batch->printed == batch->count;
	if (fflush(stdout) || ferror(stdout)) {
		batch->finished = true;
		/* It is not a failure if the reader closes the pipe, as head does. */
		if (errno != EPIPE && !batch->error)
			(void)fail(&batch->error, "cannot write to standard output: %s",
				   output_failure(errno));
		clearerr(stdout);
	}
}

static gboolean on_delay(void *data)
{
	struct batch *batch = data;

	if (!batch->finished && watch_running(batch->watch))
		print_next(batch);
	if (batch->finished)
		session_stop(batch->watch->session);
	return G_SOURCE_CONTINUE;
}

bool batch_run(struct watch *watch, unsigned long count, GError **error)
{
	struct batch batch = { watch, .count = count };
	guint timer;
	bool ran;

	if (!watch->session)
		return print_frame(watch, error);
	/* Dying of a closed pipe would leave a launched command behind. */
	signal(SIGPIPE, SIG_IGN);
	interrupt_cuts_output();
	timer = g_timeout_add(watch->delay_ms, on_delay, &batch);
	ran = session_run(watch->session, error);
	if (ran && !batch.finished)
		print_next(&batch);
	g_source_remove(timer);
	if (batch.error)
		g_propagate_error(ran ? error : NULL, batch.error);
	return ran && !batch.error;
}
