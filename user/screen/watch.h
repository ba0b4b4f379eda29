/* SPDX-License-Identifier: GPL-2.0-only */
/* What the screen and vmtop -b show: a recording, or a live profile of bounded size. */
#ifndef SCREEN_WATCH_H
#define SCREEN_WATCH_H

#include "base/error.h"
#include "profile/filter.h"
#include "session/session.h"
#include "view/view.h"

#define DEFAULT_WINDOW_MS 10000
#define MAX_WINDOW_MS 600000

/* The second sessions that a live screen can start. */
enum beside {
	BESIDE_WALL, /* it counts threads' waiting time too */
	BESIDE_LATENCY,
	BESIDES
};

struct watch {
	/* Set by the owner. */
	struct filter filter;
	const char *source_dir;
	uint32_t delay_ms;
	uint32_t window_ms;
	bool totals; /* show totals in place of the sliding window */

	char *name;		 /* of the file, or of the target as it was asked for */
	struct session *session; /* NULL for a recording */
	bool launched;
	struct profile *profile;
	uint32_t timed_from_ms; /* earlier samples count in totals, but their times are gone */
	guint start_timer;
	struct profile *paused; /* a copy, shown while sampling goes on */
	uint32_t paused_timed_from_ms;

	/* What watch_supply() has started, and when, in the time of @profile. */
	struct watch *beside[BESIDES];
	uint32_t routes_from_ms;
	bool has_tried_routes;

	/* Only for a watch beside another. Its own time starts at 0. */
	GArray *pids;	  /* its target */
	uint32_t from_ms; /* its start, in the other's time */
};

bool watch_open(struct watch *watch, const GPtrArray *paths, GError **error);
bool watch_start(struct watch *watch, struct session_options *options, GError **error);
void watch_close(struct watch *watch);

/* Whether samples are still coming. */
bool watch_running(const struct watch *watch);

/*
 * These may replace a profile: let go of every selection first. While paused, watch_refresh()
 * leaves the one that is shown alone.
 */
void watch_refresh(struct watch *watch);
void watch_reset(struct watch *watch);
void watch_pause(struct watch *watch, bool paused);

static inline const struct profile *watch_shown(const struct watch *watch)
{
	return watch->paused ?: watch->profile;
}

/* As timed_from_ms, for the profile that is shown. */
static inline uint32_t watch_shown_from_ms(const struct watch *watch)
{
	return watch->paused ? watch->paused_timed_from_ms : watch->timed_from_ms;
}

/*
 * Starts what @view needs and a live run lacks, or fails with the reason. It does nothing until
 * there is a VM. Let go of every selection first.
 */
bool watch_supply(struct watch *watch, const struct view *view, GError **error);

/* The watch whose profile serves @view: @watch itself, or one beside it. */
const struct watch *watch_serving(const struct watch *watch, const struct view *view);

/* The owner's filter, cut to the @length_ms that end @back_ms before @profile does. */
struct filter watch_window(const struct watch *watch, const struct profile *profile,
			   uint32_t timed_from_ms, uint32_t length_ms, uint32_t back_ms);

/* vitals.c: the figures in the header. */

#define VITALS_MAX_FIGURES 6

struct vitals {
	char *target;  /* "luajit 4242", "nginx, 8 processes" */
	char *build;   /* or "" */
	char *backend; /* with its rate, or "" */
	char *span;    /* "last 10 s" */
	struct vital {
		const char *name;
		char *text;
		bool alarming;
	} figures[VITALS_MAX_FIGURES + 1]; /* ends with an empty one */
};

void vitals_read(struct vitals *vitals, const struct watch *watch,
		 const struct selection *selection);
void vitals_clear(struct vitals *vitals);

/* Why the selection has no samples. The caller frees the text. */
char *why_empty(const struct watch *watch, const struct selection *selection,
		const char *narrowing);

/* As VALUE_TEXT(), for a moment ("0:42", "1:02:03") and a length of time ("2.5 s", "10 min"). */
#define CLOCK_TEXT(ms) format_clock((char[FIGURE_SIZE]){}, ms)
#define LENGTH_TEXT(ms) format_length((char[FIGURE_SIZE]){}, ms)
const char *format_clock(char text[FIGURE_SIZE], uint32_t ms);
const char *format_length(char text[FIGURE_SIZE], uint32_t ms);

/* batch.c: the screen as plain text, one frame after another. */

/* Prints @count frames, or with 0 until the target ends. A recording has one. */
bool batch_run(struct watch *watch, unsigned long count, GError **error);

#endif
