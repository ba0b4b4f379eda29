// SPDX-License-Identifier: GPL-2.0-only
/* Opens a recording or starts a session for the screen, and keeps a live profile from growing. */
#include "screen/watch.h"
#include "view/tables.h"

#include "base/text.h"
#include "format/format.h"
#include "profile/compact.h"
#include "profile/route/fold.h"
#include "profile/source/source.h"
#include "session/demand/demand.h"

/* Ticks and gauges from before the window are kept for the history, up to these numbers. */
#define MAX_TICKS 100000
#define MAX_GAUGES 50000
/* A tick keeps its stack alive, so fewer ticks are kept once profile_weight() is this high. */
#define HEAVY_PROFILE 100000
#define MAX_TICKS_IF_HEAVY 20000

#define for_each_beside(item, owner)                                                               \
	for (struct watch **item = (owner)->beside; item < (owner)->beside + BESIDES; item++)      \
		if (*item)

/* A recording that was saved from the screen may have times for only its last part. */
static uint32_t first_timed_ms(const struct profile *profile)
{
	uint64_t all;

	if (!untimed_value(profile, &all))
		return 0;
	return profile->ticks->len ? g_array_index(profile->ticks, struct tick, 0).ms :
				     profile->duration_ms;
}

static char *files_name(const GPtrArray *paths)
{
	g_autofree char *base = g_path_get_basename(paths->pdata[0]);

	if (paths->len > 1)
		return g_strdup_printf("%u files", paths->len);
	return text_clean(g_str_equal(paths->pdata[0], "-") ? "standard input" : base,
			  TEXT_NAME_MAX);
}

bool watch_open(struct watch *watch, const GPtrArray *paths, GError **error)
{
	watch->name = files_name(paths);
	watch->profile = profile_read_all(paths, watch->filter.routes, error);
	if (!watch->profile)
		return false;
	watch->timed_from_ms = first_timed_ms(watch->profile);
	if (!watch->profile->ticks->len)
		watch->totals = true;
	return filter_check(&watch->filter, watch->profile, error);
}

static char *target_name(const struct target_options *target)
{
	g_autofree char *name = NULL;

	if (target->command)
		name = g_path_get_basename(target->command[0]);
	else if (target->tids)
		name = g_strdup_printf("thread %d", g_array_index(target->tids, pid_t, 0));
	else if (target->pids)
		name = g_strdup_printf("process %d", g_array_index(target->pids, pid_t, 0));
	else
		name = g_strdup(target->name ?: "all processes");
	return text_clean(name, TEXT_NAME_MAX);
}

static gboolean start_feeding(void *data)
{
	struct watch *watch = data;

	watch->start_timer = 0;
	if (watch_running(watch))
		session_feed(watch->session, watch->profile);
	return G_SOURCE_REMOVE;
}

bool watch_start(struct watch *watch, struct session_options *options, GError **error)
{
	struct filter *filter = &watch->filter;
	double to = filter->to_ms / 1000.0;

	/*
	 * Old ticks are dropped, so live --from and --to cannot filter: they start and stop the
	 * counting.
	 */
	if (to && (!options->duration || to < options->duration))
		options->duration = to;
	routes_fold_wanted(filter->routes);
	watch->name = target_name(&options->target);
	watch->launched = options->target.command;
	watch->profile = profile_new();
	watch->session = session_start(options, error);
	if (!watch->session)
		return false;
	/* Routes that were read only from later on would have no mean in flight. */
	if (options->latency)
		session_read_routes(watch->session, NULL);
	if (filter->from_ms)
		watch->start_timer = g_timeout_add(filter->from_ms, start_feeding, watch);
	else
		start_feeding(watch);
	filter->from_ms = filter->to_ms = 0;
	return true;
}

void watch_close(struct watch *watch)
{
	for_each_beside(beside, watch) {
		watch_close(*beside);
		g_clear_pointer(beside, g_free);
	}
	watch_pause(watch, false);
	g_clear_handle_id(&watch->start_timer, g_source_remove);
	if (watch->session)
		source_forget(watch->profile);
	g_clear_pointer(&watch->session, session_free);
	g_clear_pointer(&watch->pids, g_array_unref);
	g_clear_pointer(&watch->profile, profile_free);
	g_clear_pointer(&watch->name, g_free);
}

bool watch_running(const struct watch *watch)
{
	return watch->session && session_end(watch->session) == SESSION_RUNNING;
}

static void replace_profile(struct watch *watch, struct profile *profile)
{
	session_unfeed(watch->session, watch->profile);
	source_forget(watch->profile);
	profile_free(watch->profile);
	watch->profile = profile;
	session_feed(watch->session, profile);
}

/* struct tick and struct gauge both have their time as their first member. */
static uint32_t time_at(GArray *items, guint index)
{
	return *(uint32_t *)(items->data + (size_t)index * g_array_get_element_size(items));
}

static uint32_t oldest_that_fits(GArray *items, guint limit)
{
	return items->len > limit ? time_at(items, items->len - limit) : 0;
}

/* The time from which ticks and gauges are worth keeping. */
static uint32_t keep_from_ms(const struct watch *watch)
{
	const struct profile *profile = watch->profile;
	uint32_t now = profile->duration_ms, from = now - MIN(now, MAX_WINDOW_MS);
	bool heavy = profile_weight(profile) > HEAVY_PROFILE;
	uint32_t ticks_fit =
		oldest_that_fits(profile->ticks, heavy ? MAX_TICKS_IF_HEAVY : MAX_TICKS);
	uint32_t gauges_fit = oldest_that_fits(profile->gauges, MAX_GAUGES);

	from = MAX(from, MAX(ticks_fit, gauges_fit));
	from = MIN(from, now - MIN(now, watch->window_ms));
	return MAX(from, watch->timed_from_ms);
}

void watch_refresh(struct watch *watch)
{
	uint32_t from_ms;

	if (watch->start_timer || !watch->session)
		return;
	for_each_beside(beside, watch) {
		(*beside)->window_ms = watch->window_ms;
		watch_refresh(*beside);
	}
	if (watch_running(watch)) {
		session_sync(watch->session);
		from_ms = keep_from_ms(watch);
		if (profile_wants_compacting(watch->profile, from_ms)) {
			replace_profile(watch, profile_compact(watch->profile, from_ms));
			watch->timed_from_ms = from_ms;
		}
	}
	source_follow(watch->profile);
}

void watch_reset(struct watch *watch)
{
	if (!watch_running(watch) || watch->start_timer)
		return;
	replace_profile(watch, profile_new());
	watch->timed_from_ms = watch->from_ms = watch->routes_from_ms = 0;
	for_each_beside(beside, watch)
		watch_reset(*beside);
	watch_refresh(watch);
}

void watch_pause(struct watch *watch, bool paused)
{
	for_each_beside(beside, watch)
		watch_pause(*beside, paused);
	if (watch->paused)
		source_forget(watch->paused);
	g_clear_pointer(&watch->paused, profile_free);
	if (!paused)
		return;
	watch->paused = profile_copy(watch->profile);
	watch->paused_timed_from_ms = watch->timed_from_ms;
	source_follow(watch->paused);
}

static bool supply_routes(struct watch *watch, GError **error)
{
	if (session_options_of(watch->session)->uri)
		return true;
	if (!session_read_routes(watch->session, error))
		return false;
	watch->routes_from_ms = watch->profile->duration_ms;
	/* So that their pages can be narrowed to a route too. */
	for_each_beside(beside, watch)
		if (watch_running(*beside))
			supply_routes(*beside, NULL);
	return true;
}

/*
 * Waiting time and a higher rate would change what a share means on every other page, and halfway
 * through the run. So they come from a second session, with a profile of its own.
 */
static bool start_beside(struct watch *watch, enum beside kind, unsigned int frequency,
			 GError **error)
{
	g_autoptr(GArray) pids = g_array_new(FALSE, FALSE, sizeof(pid_t));
	struct session *session = session_start_beside(watch->session, kind == BESIDE_LATENCY,
						       frequency, pids, error);
	struct watch *beside;

	if (!session)
		return false;
	beside = watch->beside[kind] = g_new0(struct watch, 1);
	beside->pids = g_steal_pointer(&pids);
	beside->session = session;
	beside->profile = profile_new();
	start_feeding(beside);
	watch_pause(beside, watch->paused);
	session_sync(watch->session);
	beside->from_ms = watch->profile->duration_ms;
	return true;
}

static bool supply_waiting(struct watch *watch, const struct view *view, GError **error)
{
	const struct session_options *options = session_options_of(watch->session);
	unsigned int frequency = options->frequency ?: view->frequency;

	/* The stalls of a run of latency are its longest requests. */
	if (options->latency)
		return true;
	if (watch->beside[BESIDE_WALL] || (options->wall && watch->profile->frequency == frequency))
		return true;
	return start_beside(watch, BESIDE_WALL, frequency, error);
}

static bool supply_latency(struct watch *watch, GError **error)
{
	const struct session_options *options = session_options_of(watch->session);

	if (watch->beside[BESIDE_LATENCY])
		return true;
	/* Only nginx has routes, and the rest is worth showing without them. */
	if (!watch->has_tried_routes)
		supply_routes(watch, NULL);
	watch->has_tried_routes = true;
	return options->latency || start_beside(watch, BESIDE_LATENCY, options->frequency, error);
}

bool watch_supply(struct watch *watch, const struct view *view, GError **error)
{
	if (!watch_running(watch) || watch->start_timer || !session_has_vm(watch->session))
		return true;
	if (view->needs_uri && !supply_routes(watch, error))
		return false;
	if (view->needs_latency)
		return supply_latency(watch, error);
	return !view->needs_wall || supply_waiting(watch, view, error);
}

const struct watch *watch_serving(const struct watch *watch, const struct view *view)
{
	if (view && view->needs_latency)
		return watch->beside[BESIDE_LATENCY] ?: watch;
	if (view && view->needs_wall)
		return watch->beside[BESIDE_WALL] ?: watch;
	return watch;
}

struct filter watch_window(const struct watch *watch, const struct profile *profile,
			   uint32_t timed_from_ms, uint32_t length_ms, uint32_t back_ms)
{
	struct filter filter = watch->filter;
	uint32_t end = MIN(filter.to_ms ?: UINT32_MAX, profile->duration_ms);

	filter.from_ms = MAX(filter.from_ms, timed_from_ms);
	if (back_ms) {
		end -= MIN(back_ms, end - 1);
		filter.to_ms = end;
	}
	filter.last_ms = length_ms;
	return filter;
}
