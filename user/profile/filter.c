// SPDX-License-Identifier: GPL-2.0-only
/*
 * Selects from a profile. The filter is tested once for each bucket. A time window then adds up the
 * ticks inside it; with no window the buckets' own totals are used.
 */
#include "profile/filter.h"

#include "base/error.h"
#include "profile/threads/families.h"
#include "profile/route/unread.h"
#include "profile/threads/names.h"

#include <math.h>
#include <string.h>

/* Ticks of different threads are not in order. A sliding window looks this much further back. */
#define TICK_DISORDER_MS 5000

#define NOT_SEEN 0
#define LEFT_OUT UINT32_MAX

/* Regular expressions are slow, so each is matched against a function only once. */
struct function_memo {
	bool focus_known, focused;
	bool group_known;
	uint32_t group;
};

struct selection_index {
	uint32_t *places; /* by the profile's bucket id: NOT_SEEN, LEFT_OUT or its index + 1 */
	guint place_count;
	struct function_memo *memos; /* by function slot */
	struct profile *groups;	     /* a profile used only to intern the groups, as zones */
	GHashTable *thread_owners;   /* the pids of the filter's threads; NULL if it has none */
};

static bool has_window(const struct filter *filter)
{
	return filter->from_ms || filter->to_ms || filter->last_ms;
}

/*
 * True for an empty profile too, as a live one may have had no samples yet, or only the incomplete
 * ones of a process whose VM is still to be found.
 */
static bool profile_has_states(const struct profile *profile)
{
	for_each_item(const struct bucket, bucket, profile->buckets)
		if (bucket->labels.state != STATE_UNKNOWN ||
		    (bucket->labels.pid && bucket->labels.flags & LABEL_INCOMPLETE))
			return true;
	return !profile->buckets->len;
}

static bool profile_has_unknown(const struct profile *profile)
{
	for_each_item(const struct bucket, bucket, profile->buckets)
		if (bucket->labels.state == STATE_UNKNOWN && bucket->value)
			return true;
	return false;
}

static bool profile_has_pid(const struct profile *profile, uint32_t pid)
{
	for_each_item(const struct bucket, bucket, profile->buckets)
		if (bucket->labels.pid == pid)
			return true;
	return profile_find_process(profile, pid);
}

static bool check_threads(const GArray *tids, const struct profile *profile, GError **error)
{
	for_each_item(const pid_t, tid, tids)
		if (!profile_has_thread(profile, *tid))
			return fail(
				error,
				"this profile has no sample of thread %d: --view threads lists those it has",
				*tid);
	return true;
}

bool filter_check(const struct filter *filter, const struct profile *profile, GError **error)
{
	if (has_window(filter) && profile->buckets->len && !profile->ticks->len)
		return fail(
			error,
			"this profile does not say when its samples were taken: leave out --from and --to");
	if (filter->states && !profile_has_states(profile))
		return fail(error, "this profile has no VM states: leave out --state");
	if (filter->pid && !profile_has_pid(profile, filter->pid))
		return fail(error,
			    "this profile has no process %u: --view processes lists those it has",
			    filter->pid);
	return !filter->tids || check_threads(filter->tids, profile, error);
}

static void describe_names(GString *text, const char *what, const char *one, GPtrArray *any)
{
	if (one) {
		g_string_append_printf(text, ", %s %s", what, one);
	} else if (any) {
		g_string_append_printf(text, ", %s ", what);
		for (guint i = 0; i < any->len; i++)
			g_string_append_printf(text, "%s%s", i ? " or " : "",
					       (char *)any->pdata[i]);
	}
}

static void describe_threads(GString *text, const struct filter *filter)
{
	const char *before = ", thread ";

	if (filter->tid) {
		g_string_append_printf(text, "%s%u", before, filter->tid);
	} else if (filter->tids) {
		for_each_item(const pid_t, tid, filter->tids) {
			g_string_append_printf(text, "%s%d", before, *tid);
			before = " or ";
		}
	}
}

char *filter_describe(const struct filter *filter)
{
	GString *text = g_string_new(NULL);
	const char *before = ", state ";

	for (int state = 0; state <= STATE_UNKNOWN; state++) {
		if (filter->states & 1U << state) {
			g_string_append_printf(text, "%s%s", before, state_key(state));
			before = ",";
		}
	}
	describe_names(text, "zone", filter->zone, filter->zones);
	describe_names(text, "route", filter->route, filter->routes);
	describe_names(text, "fiber", filter->fiber, filter->fibers);
	if (filter->focus)
		g_string_append_printf(text, ", focus %s", g_regex_get_pattern(filter->focus));
	if (filter->pid)
		g_string_append_printf(text, ", pid %u", filter->pid);
	describe_threads(text, filter);
	if (filter->from_ms)
		g_string_append_printf(text, ", from %.10g s", filter->from_ms / 1000.0);
	if (filter->to_ms)
		g_string_append_printf(text, ", to %.10g s", filter->to_ms / 1000.0);
	return g_string_free(g_string_erase(text, 0, MIN(text->len, strlen(", "))), FALSE);
}

static bool function_focused(struct selection *selection, uint32_t function)
{
	struct function_memo *memo = &selection->index->memos[function_slot(function)];

	if (!memo->focus_known) {
		memo->focus_known = true;
		memo->focused =
			function_matches(selection->labels, function, selection->filter.focus);
	}
	return memo->focused;
}

static bool bucket_focused(struct selection *selection, const struct bucket *bucket)
{
	for_each_caller(at, selection->profile, bucket->labels.stack)
		if (function_focused(selection, stack_frame(selection->profile, at)->function))
			return true;
	return function_focused(selection, bucket_function(selection->profile, bucket));
}

/* The group that @path is in: the first capture that is not empty, or else the whole match. */
static uint32_t match_group(struct selection *selection, const char *path)
{
	g_autoptr(GMatchInfo) match = NULL;
	g_auto(GStrv) captures = NULL;
	char **name;

	if (!*path || !g_regex_match(selection->filter.group, path, 0, &match))
		return 0;
	captures = g_match_info_fetch_all(match);
	for (name = captures + 1; *name && !**name; name++)
		continue;
	if (!*name)
		name = captures;
	return **name ? profile_zone(selection->index->groups, 0, *name) : 0;
}

static uint32_t stack_group(struct selection *selection, uint32_t stack)
{
	const struct profile *profile = selection->profile;

	for_each_caller(at, profile, stack) {
		uint32_t function = stack_frame(profile, at)->function;
		struct function_memo *memo = &selection->index->memos[function_slot(function)];

		if (!memo->group_known) {
			memo->group_known = true;
			memo->group = match_group(selection, function_of(profile, function)->file);
		}
		if (memo->group)
			return memo->group;
	}
	return 0;
}

uint64_t selection_zone_id(const struct selection *selection, uint32_t zone)
{
	uint64_t id = 0;

	do {
		id = row_id_of_text(id, selection_zone_at(selection, zone)->name);
		zone = selection_zone_at(selection, zone)->parent;
	} while (zone);
	return id;
}

static bool is_listed(GPtrArray *names, const char *name)
{
	return !names || g_ptr_array_find_with_equal_func(names, name, g_str_equal, NULL);
}

static bool zone_wanted(const struct selection *selection, uint32_t zone)
{
	const struct filter *filter = &selection->filter;
	bool listed = false, named = !filter->zone, inside = !filter->zone_row;

	do {
		const char *name = selection_zone_at(selection, zone)->name;

		listed = listed || is_listed(filter->zones, name);
		named = named || !strcmp(name, filter->zone);
		inside = inside || selection_zone_id(selection, zone) == filter->zone_row;
		zone = selection_zone_at(selection, zone)->parent;
	} while (zone && !(listed && named && inside));
	return listed && named && inside;
}

static bool route_wanted(const struct filter *filter, const char *route)
{
	return is_listed(filter->routes, route) &&
	       (!filter->route || !strcmp(route, filter->route));
}

static bool fiber_is_listed(const GPtrArray *patterns, const char *name)
{
	for_each_pointer(const char, pattern, patterns)
		if (g_pattern_match_simple(pattern, name))
			return true;
	return false;
}

static bool fiber_wanted(const struct filter *filter, const char *name)
{
	g_autofree char *family = fiber_family(name);

	if (filter->fiber && strcmp(filter->fiber, name) != 0 && strcmp(filter->fiber, family) != 0)
		return false;
	return !filter->fibers || fiber_is_listed(filter->fibers, name) ||
	       fiber_is_listed(filter->fibers, family);
}

bool thread_is_listed(const GArray *tids, uint32_t tid)
{
	if (!tids)
		return true;
	for_each_item(const pid_t, listed, tids)
		if ((uint32_t)*listed == tid)
			return true;
	return false;
}

static bool thread_wanted(const struct filter *filter, uint32_t tid)
{
	return thread_is_listed(filter->tids, tid) && (!filter->tid || filter->tid == tid);
}

static GHashTable *find_thread_owners(const struct profile *profile, const struct filter *filter)
{
	GHashTable *owners = g_hash_table_new(NULL, NULL);

	for_each_item(const struct bucket, bucket, profile->buckets)
		if (thread_wanted(filter, bucket->labels.tid))
			g_hash_table_add(owners, GUINT_TO_POINTER(bucket->labels.pid));
	return owners;
}

bool selection_has_pid(const struct selection *selection, uint32_t pid)
{
	GHashTable *owners = selection->index->thread_owners;

	if (owners && !g_hash_table_contains(owners, GUINT_TO_POINTER(pid)))
		return false;
	return !selection->filter.pid || selection->filter.pid == pid;
}

bool bucket_lacks_top(const struct profile *profile, const struct bucket *bucket)
{
	const struct function *top = function_of(profile, bucket_function(profile, bucket));

	return bucket->labels.flags & LABEL_INCOMPLETE && top->kind == FUNCTION_MARKER;
}

/*
 * Zones are read apart from the stack, so a sample with some frames has its zone too. A group comes
 * from the frames, so it may be among the missing ones.
 */
bool selection_lacks_zone(const struct selection *selection, const struct bucket *bucket)
{
	if (bucket->labels.zone)
		return false;
	if (selection->filter.group)
		return bucket->labels.flags & LABEL_INCOMPLETE;
	return bucket_lacks_top(selection->profile, bucket);
}

/* The outcome of one of the filter's tests, for a sample that may lack what it asks about. */
static bool passes(const struct filter *filter, bool matches, bool in_doubt)
{
	if (in_doubt && filter->doubt != DOUBT_IGNORED)
		return filter->doubt == DOUBT_KEPT;
	return matches;
}

/* Tests a bucket against the filter. Under filter.group, also replaces its zone with its group. */
static bool bucket_wanted(struct selection *selection, struct bucket *bucket)
{
	const struct profile *profile = selection->profile;
	const struct filter *filter = &selection->filter;
	struct labels *labels = &bucket->labels;

	if (filter->states &&
	    !passes(filter, filter->states & 1U << labels->state, labels->state == STATE_UNKNOWN))
		return false;
	if (!selection_has_pid(selection, labels->pid) || !thread_wanted(filter, labels->tid))
		return false;
	if ((filter->routes || filter->route) &&
	    !passes(filter, route_wanted(filter, profile_route_at(profile, labels->route)),
		    !labels->route && bucket_lacks_top(profile, bucket)))
		return false;
	if ((filter->fibers || filter->fiber) &&
	    !fiber_wanted(filter,
			  labels->fiber ? profile_fiber_at(profile, labels->fiber) : NO_ZONE_NAME))
		return false;
	if (filter->group)
		labels->zone = stack_group(selection, labels->stack);
	if ((filter->zones || filter->zone || filter->zone_row) &&
	    !passes(filter, zone_wanted(selection, labels->zone),
		    selection_lacks_zone(selection, bucket)))
		return false;
	if (!filter->focus || bucket_focused(selection, bucket))
		return true;
	return passes(filter, false, labels->flags & LABEL_INCOMPLETE);
}

static void select_value(struct selection *selection, uint32_t id, uint64_t value, uint64_t objects)
{
	uint32_t *place = &selection->index->places[id];
	struct bucket *chosen;

	if (!value && !objects)
		return;
	selection->unfiltered += value;
	if (*place == NOT_SEEN) {
		struct bucket bucket = { profile_bucket_at(selection->profile, id)->labels };

		*place = bucket_wanted(selection, &bucket) ?
				 g_array_append_val(selection->buckets, bucket)->len :
				 LEFT_OUT;
	}
	if (*place == LEFT_OUT)
		return;
	chosen = &g_array_index(selection->buckets, struct bucket, *place - 1);
	chosen->value += value;
	chosen->objects += objects;
}

/*
 * Whether a tick shows that all those ahead of it are older than the window. Time from before a
 * process's VM was found is held back until then, so a tick that may be of that kind shows nothing.
 */
static bool ends_search(const struct selection *selection, const struct tick *tick)
{
	uint8_t state = profile_bucket_at(selection->profile, tick->bucket)->labels.state;

	return (uint64_t)tick->ms + TICK_DISORDER_MS < selection->from_ms && state != VMTOP_HOST &&
	       state != STATE_UNKNOWN;
}

static void select_ticks(struct selection *selection)
{
	const GArray *all = selection->profile->ticks;
	const struct tick *ticks = (void *)all->data;
	guint first = selection->filter.last_ms ? all->len : 0;

	while (first && !ends_search(selection, &ticks[first - 1]))
		first--;
	selection->first_tick = first;
	for (guint i = first; i < all->len; i++)
		if (selection_has_time(selection, ticks[i].ms))
			select_value(selection, ticks[i].bucket, ticks[i].value, ticks[i].objects);
}

static void set_window(struct selection *selection)
{
	const struct filter *filter = &selection->filter;
	uint32_t end = selection->profile->duration_ms;

	if (filter->to_ms)
		end = MIN(end, filter->to_ms);
	selection->from_ms = filter->from_ms;
	if (filter->last_ms && end > filter->last_ms)
		selection->from_ms = MAX(selection->from_ms, end - filter->last_ms);
	selection->to_ms = MAX(end, selection->from_ms);
}

struct selection *selection_new(const struct profile *profile, const struct filter *filter)
{
	struct selection *selection = g_new0(struct selection, 1);
	struct selection_index *index = g_new0(struct selection_index, 1);

	index->place_count = profile->buckets->len;
	index->places = g_new0(uint32_t, index->place_count + 1);
	index->memos = g_new0(struct function_memo, function_slots(profile));
	index->groups = filter->group ? profile_new() : NULL;
	if (filter_has_threads(filter))
		index->thread_owners = find_thread_owners(profile, filter);
	selection->index = index;
	selection->profile = profile;
	selection->filter = *filter;
	selection->buckets = g_array_new(FALSE, FALSE, sizeof(struct bucket));
	selection->zones = (index->groups ?: profile)->zones;
	selection->labels = function_labels_new(profile, filter->path_map);
	selection->has_states = profile_has_states(profile);
	selection->has_unknown = selection->has_states && profile_has_unknown(profile);
	set_window(selection);

	if (has_window(filter))
		select_ticks(selection);
	else
		for (guint id = 0; id < profile->buckets->len; id++)
			select_value(selection, id, profile_bucket_at(profile, id)->value,
				     profile_bucket_at(profile, id)->objects);
	for_each_bucket(bucket, selection) {
		tally_add(&selection->total, bucket);
		if (bucket->labels.flags & LABEL_INCOMPLETE)
			selection->incomplete += bucket->value;
		if (bucket->labels.flags & LABEL_APPROXIMATE)
			selection->approximate += bucket->value;
	}
	return selection;
}

void selection_free(struct selection *selection)
{
	if (!selection)
		return;
	function_labels_free(selection->labels);
	g_array_unref(selection->buckets);
	profile_free(selection->index->groups);
	g_clear_pointer(&selection->index->thread_owners, g_hash_table_unref);
	g_free(selection->index->memos);
	g_free(selection->index->places);
	g_free(selection->index);
	g_free(selection);
}

const struct bucket *selection_tick_bucket(const struct selection *selection,
					   const struct tick *tick)
{
	uint32_t place;

	if (tick->bucket >= selection->index->place_count ||
	    !selection_has_time(selection, tick->ms))
		return NULL;
	place = selection->index->places[tick->bucket];
	if (place == NOT_SEEN || place == LEFT_OUT)
		return NULL;
	return &g_array_index(selection->buckets, struct bucket, place - 1);
}

uint32_t *selection_mark_stacks(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	uint32_t *marks = g_new0(uint32_t, profile->stacks->len);

	for_each_bucket(bucket, selection)
		for (uint32_t at = bucket->labels.stack; at && !marks[at];
		     at = stack_parent(profile, at))
			marks[at] = 1;
	return marks;
}

static bool applies(const struct selection *selection, enum gauge_kind kind)
{
	return kind != GAUGE_CPU_MS || !filter_has_threads(&selection->filter);
}

bool selection_has_gauge(const struct selection *selection, const struct gauge *gauge)
{
	if (!applies(selection, gauge->kind))
		return false;
	return selection_has_time(selection, gauge->ms) && selection_has_pid(selection, gauge->pid);
}

bool selection_sum_gauge(const struct selection *selection, enum gauge_kind kind, uint64_t *sum)
{
	bool is_known = false;

	*sum = 0;
	for_each_item(const struct gauge, gauge, selection->profile->gauges) {
		if (gauge->kind != kind)
			continue;
		is_known = true;
		if (selection_has_gauge(selection, gauge))
			*sum += gauge->value;
	}
	return is_known && applies(selection, kind);
}

bool selection_freed(const struct selection *selection, uint64_t *bytes)
{
	const struct profile *profile = selection->profile;
	bool known = false;

	for_each_process(process, profile)
		known |= !g_strcmp0(process->runtime, "luajit");
	selection_sum_gauge(selection, GAUGE_FREED_BYTES, bytes);
	return known && profile->unit == UNIT_BYTES;
}

double selection_period_ms(const struct selection *selection)
{
	const struct profile *profile = selection->profile;

	if (profile->unit != UNIT_SAMPLES)
		return 0;
	if (profile->period_ns)
		return (double)profile->period_ns / 1e6;
	return profile->frequency ? 1000.0 / profile->frequency : 0;
}

double selection_seconds(const struct selection *selection)
{
	return (double)selection->total.value * selection_period_ms(selection) / 1000;
}

/* Whether the filter asks for a route, over a time in some of which routes were not read. */
static bool misses_unread(const struct selection *selection)
{
	const struct profile *profile = selection->profile;

	if (!selection->filter.route && !selection->filter.routes)
		return false;
	for (guint id = 0; id < selection->index->place_count; id++)
		if (selection->index->places[id] == LEFT_OUT &&
		    route_is_unread(profile, profile_bucket_at(profile, id)->labels.route))
			return true;
	return false;
}

double selection_in_flight(const struct selection *selection, uint64_t value)
{
	double period_ms = selection_period_ms(selection);
	uint32_t length_ms = selection->to_ms - selection->from_ms;

	if (!selection->profile->latency || period_ms <= 0 || !length_ms ||
	    misses_unread(selection))
		return NAN;
	return (double)value * period_ms / length_ms;
}

uint32_t source_stack(const struct profile *profile, uint32_t stack)
{
	for_each_caller(at, profile, stack)
		if (function_of(profile, stack_frame(profile, at)->function)->kind ==
		    FUNCTION_SOURCE)
			return at;
	return 0;
}
