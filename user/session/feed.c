// SPDX-License-Identifier: GPL-2.0-only
#include "session/state.h"

#include "process/rights/audience.h"
#include "profile/aborts/aborts.h"
#include "profile/filter.h"
#include "profile/threads/names.h"

void feed_clear(void *feed)
{
	g_clear_pointer(&((struct feed *)feed)->pids, g_hash_table_unref);
}

static uint64_t microseconds(const struct feed *feed, uint64_t time_ns)
{
	return time_ns > feed->origin_ns ? (time_ns - feed->origin_ns) / 1000 : 0;
}

static uint32_t milliseconds(const struct feed *feed, uint64_t time_ns)
{
	return microseconds(feed, time_ns) / 1000;
}

/*
 * The first thread takes the name of a new program at an exec, before the feed has been asked whether
 * it may see that program. So it keeps the name under which its process was chosen.
 */
static void keep_chosen_name(const struct feed *feed, uint32_t pid)
{
	const struct profile_process *process = profile_find_process(feed->profile, pid);

	if (process)
		profile_name_thread(feed->profile, pid, pid, process->command);
}

void feeds_add_sample(GArray *feeds, const struct sample *sample, uint64_t time_ns)
{
	const struct labels *labels = &sample->labels;

	for_each_item(const struct feed, feed, feeds) {
		if (!feed_takes(feed, (pid_t)labels->pid) ||
		    !thread_is_listed(feed->tids, labels->tid))
			continue;
		profile_add_sample(feed->profile, sample, microseconds(feed, time_ns));
		if (feed->pids && labels->tid == labels->pid)
			keep_chosen_name(feed, labels->pid);
	}
}

void feeds_add_gauge(GArray *feeds, pid_t pid, enum gauge_kind kind, uint64_t value)
{
	for_each_item(const struct feed, feed, feeds) {
		struct gauge gauge = { milliseconds(feed, monotonic_ns()), pid, kind, value };

		if (feed_takes(feed, pid))
			g_array_append_val(feed->profile->gauges, gauge);
	}
}

/* Gauges are kept in the order of time, and a flush is heard of a little after it. */
void feeds_add_flush(GArray *feeds, pid_t pid, uint64_t time_ns)
{
	for_each_item(const struct feed, feed, feeds) {
		struct gauge gauge = { milliseconds(feed, time_ns), pid, GAUGE_FLUSHES_SEEN, 1 };
		guint at = feed->profile->gauges->len;

		if (!feed_takes(feed, pid) || time_ns < feed->origin_ns)
			continue;
		while (at && profile_gauge_at(feed->profile, at - 1)->ms > gauge.ms)
			at--;
		g_array_insert_val(feed->profile->gauges, at, gauge);
	}
}

/* Whether the feed is to be told of the process. A pid is let go at its end, as it may be reused. */
static bool choose(const struct feed *feed, const struct profile_process *process)
{
	void *pid = GUINT_TO_POINTER(process->pid);

	if (!feed->pids)
		return true;
	if (process->ended)
		return g_hash_table_remove(feed->pids, pid);
	if (!feed->wants(process, feed->data)) {
		g_hash_table_remove(feed->pids, pid);
		return false;
	}
	g_hash_table_add(feed->pids, pid);
	return true;
}

void feeds_set_process(GArray *feeds, struct member *member, bool ended)
{
	struct process *process = member->process;
	g_autofree char *container = ended ? NULL : proc_container(process->pid);
	bool is_counted = member_is_counted(member);

	if (!ended && is_counted && member->wants_audience)
		process_read_audience(process, &member->audience);
	member->is_announced = true;
	for_each_item(const struct feed, feed, feeds) {
		struct profile_process *known = profile_find_process(feed->profile, process->pid);
		struct profile_process now = { .pid = process->pid,
					       .command = process->stat.command,
					       .runtime =
						       is_counted ? member->last_runtime->name : "",
					       .build = process->build,
					       .container = container ?: "",
					       .vms = process->vms,
					       .ended = ended,
					       .audience = member->audience };

		if (!choose(feed, &now))
			continue;
		if (known && !audiences_are_equal(known->audience, now.audience))
			known->audience = now.audience = ROOT_ALONE;
		if (known && (ended || !process->runtime))
			known->ended = ended;
		else if (is_counted)
			profile_set_process(feed->profile, &now);
	}
}

static void set_jit_facts(const struct feed *feed, uint32_t pid, json_t *facts)
{
	struct gauge gauge = { milliseconds(feed, monotonic_ns()), pid, GAUGE_FLUSHES_FOUND,
			       flushes_found_since(profile_fact(feed->profile, JIT_TOPIC, pid),
						   facts) };

	if (gauge.value)
		g_array_append_val(feed->profile->gauges, gauge);
	profile_set_fact(feed->profile, JIT_TOPIC, pid, json_incref(facts));
}

void feeds_set_jit_facts(GArray *feeds, struct process *process, bool is_last)
{
	json_auto_t *facts = NULL;

	if (process->runtime && process->runtime->jit_facts)
		facts = process->runtime->jit_facts(process, is_last);
	for_each_item(const struct feed, feed, feeds)
		if (facts && !unit_is_probed(feed->profile->unit) && feed_takes(feed, process->pid))
			set_jit_facts(feed, process->pid, facts);
}

void feeds_note(GArray *feeds, const char *sentence)
{
	for_each_item(const struct feed, feed, feeds)
		profile_note(feed->profile, sentence);
}

void feeds_advance(GArray *feeds, uint64_t now_ns, uint64_t lost)
{
	for_each_item(const struct feed, feed, feeds) {
		feed->profile->duration_ms = milliseconds(feed, now_ns);
		feed->profile->lost += lost;
	}
}
