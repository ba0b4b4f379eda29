// SPDX-License-Identifier: GPL-2.0-only
/*
 * A sample says what ran at one moment, and stands for some periods that end there. Those times do
 * not fit together: ticks come late, polls come at random, and --wall mixes the two. To stretch
 * each sample to the next would give a slice a length that its samples do not add up to.
 *
 * So each sample keeps its width, and is laid directly after the one before. If that would put it
 * too far ahead of its moment, the thread was not sampled in between. It then goes to its own time,
 * and every slice ends at the gap. With --wall all of a thread's time is sampled, so there only a
 * silence between two samples is a gap.
 *
 * Widths are estimates, and an hour of their errors would move a slow frame to another second. So a
 * sample that would end more than DRIFT_PERIODS from its moment is narrowed or widened to end there.
 *
 * Samples that the filter leaves out take their places too, so a filter moves nothing.
 */
#include "profile/order/slices.h"

#include <math.h>
#include <string.h>

/*
 * What makes a gap, in a sample's own widths. A timer misses no tick of a running thread, while a
 * poll comes anywhere in its period. Under --wall, a poll that finds the thread running and a tick
 * that finds it waiting leave no sample, which can happen a few times in a row, and for longer while
 * the poller's bank (sampler/bank.h) is overdrawn.
 */
#define TIMER_GAP_WIDTHS 0.5
#define POLL_GAP_WIDTHS 1.5
#define LANE_GAP_WIDTHS 2 /* a narrow sample may come just before a late round */
#define WALL_GAP_WIDTHS 6
#define WALL_GAP_MIN_US 20000

#define DRIFT_PERIODS 10

/* No profile is longer, but a damaged file may give a sample any width. */
#define LONGEST_US (G_MAXUINT32 * 1000.0)

struct level {
	enum slice_kind kind;
	uint32_t id, caller_line, line;
};

struct slicer {
	const struct tracks *tracks;
	const struct slice_reader *reader;
	double period_us, gap_widths;
	double rounding_us; /* what the file's times may have been rounded down by */
	bool is_gapless;    /* all of the track's time was sampled */

	/* Of the last sample. */
	double moment_us, widest_us;
	double cursor_us; /* where it was made to end */
	uint32_t request;

	unsigned int depth;
	struct slice open[SLICE_MAX_DEPTH];
};

static uint32_t if_same(uint32_t one, uint32_t other)
{
	return one == other ? one : 0;
}

/* Ends slices until @depth are left. Samples count in the innermost, which passes them on. */
static void end_slices(struct slicer *slicer, unsigned int depth)
{
	while (slicer->depth > depth) {
		struct slice *slice = &slicer->open[--slicer->depth];

		slice->end_us = (uint64_t)llround(slicer->cursor_us);
		slicer->reader->end(slicer->reader->data, slice);
		if (slicer->depth) {
			struct slice *outer = slice - 1;

			tally_merge(&outer->tally, &slice->tally);
			outer->zone = if_same(outer->zone, slice->zone);
			outer->route = if_same(outer->route, slice->route);
		}
	}
}

static void begin_slice(struct slicer *slicer, const struct level *level,
			const struct labels *labels)
{
	struct slice *slice = &slicer->open[slicer->depth];

	*slice = (struct slice){
		.kind = level->kind,
		.id = level->id,
		.caller_line = level->caller_line,
		.depth = slicer->depth++,
		.start_us = (uint64_t)llround(slicer->cursor_us),
		.line = level->line,
		.zone = labels->zone,
		.route = labels->route,
	};
	if (slicer->reader->begin)
		slicer->reader->begin(slicer->reader->data, slice);
}

/* Fills in a bucket's levels backwards from @end, and returns the outermost. */
static struct level *list_levels(const struct profile *profile, const struct bucket *bucket,
				 struct level *end)
{
	const struct labels *labels = &bucket->labels;
	struct level *level = end;

	if (labels->flags & LABEL_RUNNABLE)
		*--level = (struct level){ SLICE_RUNNABLE };
	else if (labels->flags & LABEL_WAITING)
		*--level = (struct level){ SLICE_BLOCKED };
	else if (labels->state == VMTOP_GC)
		*--level = (struct level){ SLICE_GC };
	else if (labels->state == VMTOP_COMPILER)
		*--level = (struct level){ SLICE_COMPILER };
	if (!labels->stack)
		*--level = (struct level){ SLICE_FUNCTION, bucket_function(profile, bucket) };
	for_each_caller(at, profile, labels->stack) {
		const struct frame *frame = stack_frame(profile, at);

		if (at != labels->stack)
			level->caller_line = frame->line;
		*--level = (struct level){ SLICE_FUNCTION, frame->function, .line = frame->line };
	}
	if (labels->route)
		*--level = (struct level){ SLICE_ROUTE, labels->route };
	if (labels->fiber)
		*--level = (struct level){ SLICE_FIBER, labels->fiber };
	return level;
}

/* A call from another line is another call. */
static bool continues(const struct slice *slice, const struct level *level)
{
	return slice->kind == level->kind && slice->id == level->id &&
	       slice->caller_line == level->caller_line;
}

static void add_sample(struct slicer *slicer, const struct bucket *bucket, const struct tick *tick)
{
	struct level levels[SLICE_MAX_DEPTH], *end = levels + SLICE_MAX_DEPTH;
	const struct level *level = list_levels(slicer->tracks->selection->profile, bucket, end);
	unsigned int common = 0;
	struct slice *innermost;

	for (; level < end && common < slicer->depth; level++, common++) {
		struct slice *slice = &slicer->open[common];

		if (!continues(slice, level))
			break;
		slice->line = if_same(slice->line, level->line);
	}
	end_slices(slicer, common);
	for (; level < end; level++)
		begin_slice(slicer, level, &bucket->labels);
	innermost = &slicer->open[slicer->depth - 1];
	tally_add(&innermost->tally,
		  &(struct bucket){ bucket->labels, tick->value, tick->objects });
	innermost->zone = if_same(innermost->zone, bucket->labels.zone);
	innermost->route = if_same(innermost->route, bucket->labels.route);
}

static bool follows_gap(const struct slicer *slicer, double start_us)
{
	double gap_us = slicer->gap_widths * slicer->widest_us + slicer->rounding_us;

	if (slicer->is_gapless)
		return start_us - slicer->moment_us > fmax(gap_us, WALL_GAP_MIN_US);
	return start_us - fmin(slicer->cursor_us, slicer->moment_us) > gap_us;
}

static double end_of(const struct slicer *slicer, double width_us)
{
	double drift_us = DRIFT_PERIODS * slicer->period_us + slicer->rounding_us;
	double end_us = fmin(slicer->cursor_us + width_us,
			     slicer->moment_us + slicer->widest_us + drift_us);

	if (slicer->is_gapless)
		end_us = fmax(end_us, slicer->moment_us - slicer->widest_us - drift_us);
	return fmax(end_us, slicer->cursor_us + 1);
}

static void lay_tick(struct slicer *slicer, const struct track *track, guint index)
{
	const struct tick *tick = tracks_tick(slicer->tracks, index);
	const struct bucket *bucket = selection_tick_bucket(slicer->tracks->selection, tick);
	double width_us =
		fmin(tracks_periods(slicer->tracks, index) * slicer->period_us, LONGEST_US);
	double start_us = (double)tick_time_us(tick) - width_us;
	/* Nothing says that two samples of a lane are of one request, if neither names it. */
	bool is_same_request = tick->request == slicer->request && (tick->request || !track->lane);
	bool starts_anew = !slicer->cursor_us || (track->lane && !is_same_request);

	/* A request's narrow samples on the CPU lie among wide ones, and share their error. */
	slicer->widest_us =
		track->lane && !starts_anew ? fmax(slicer->widest_us, width_us) : width_us;
	starts_anew |= follows_gap(slicer, start_us);
	if (starts_anew || !is_same_request || !bucket)
		end_slices(slicer, 0);
	if (starts_anew)
		slicer->cursor_us = fmax(slicer->cursor_us, start_us);
	if (bucket)
		add_sample(slicer, bucket, tick);
	slicer->request = tick->request;
	slicer->moment_us = (double)tick_time_us(tick);
	slicer->cursor_us = end_of(slicer, width_us);
}

static double gap_widths(const struct profile *profile)
{
	if (profile->latency)
		return LANE_GAP_WIDTHS;
	if (profile->wall)
		return WALL_GAP_WIDTHS;
	return strstr(profile->backend, "poll") ? POLL_GAP_WIDTHS : TIMER_GAP_WIDTHS;
}

/* Older recordings have whole milliseconds. */
static double rounding_us(const struct tracks *tracks, const struct track *track)
{
	for (guint i = 0; i < track->count; i++)
		if (tracks_tick(tracks, track->ticks[i])->us)
			return 0;
	return 1000;
}

void track_slice(const struct tracks *tracks, const struct track *track,
		 const struct slice_reader *reader)
{
	g_autofree struct slicer *slicer = g_new0(struct slicer, 1);

	slicer->tracks = tracks;
	slicer->reader = reader;
	slicer->period_us = fmin(1000 * selection_period_ms(tracks->selection), LONGEST_US);
	slicer->gap_widths = gap_widths(tracks->selection->profile);
	slicer->is_gapless = tracks->selection->profile->wall && !track->lane;
	slicer->rounding_us = rounding_us(tracks, track);
	for (guint i = 0; i < track->count; i++)
		if (tracks_tick(tracks, track->ticks[i])->value)
			lay_tick(slicer, track, track->ticks[i]);
	end_slices(slicer, 0);
}

const char *slice_name(const struct selection *selection, const struct slice *slice)
{
	static const char *const markers[] = {
		[SLICE_GC] = "[GC]",
		[SLICE_COMPILER] = "[JIT compiler]",
		[SLICE_BLOCKED] = "[waiting]",
		[SLICE_RUNNABLE] = "[waiting for a CPU]",
	};

	if (slice->kind == SLICE_FIBER)
		return profile_fiber_at(selection->profile, slice->id);
	if (slice->kind == SLICE_ROUTE)
		return profile_route_at(selection->profile, slice->id);
	if (slice->kind == SLICE_FUNCTION)
		return function_label(selection->labels, slice->id);
	return markers[slice->kind];
}
