// SPDX-License-Identifier: GPL-2.0-only
#include "session/state.h"

#include "profile/jit_facts.h"

static uint32_t milliseconds(const struct feed *feed, uint64_t time_ns)
{
	return time_ns > feed->origin_ns ? (time_ns - feed->origin_ns) / NSEC_PER_MSEC : 0;
}

void feeds_add_sample(GArray *feeds, const struct sample *sample, uint64_t time_ns)
{
	for_each_item(const struct feed, feed, feeds)
		profile_add_sample(feed->profile, sample, milliseconds(feed, time_ns));
}

void feeds_add_gauge(GArray *feeds, pid_t pid, enum gauge_kind kind, uint64_t value)
{
	for_each_item(const struct feed, feed, feeds) {
		struct gauge gauge = { milliseconds(feed, monotonic_ns()), pid, kind, value };

		g_array_append_val(feed->profile->gauges, gauge);
	}
}

void feeds_set_process(GArray *feeds, const struct member *member, bool ended)
{
	const struct process *process = member->process;
	g_autofree char *container = ended ? NULL : proc_container(process->pid);

	for_each_item(const struct feed, feed, feeds) {
		struct profile_process *known = profile_find_process(feed->profile, process->pid);

		if (known && (ended || !process->runtime))
			known->ended = ended;
		else if (member_is_counted(member))
			profile_set_process(
				feed->profile,
				&(struct profile_process){ .pid = process->pid,
							   .command = process->stat.command,
							   .runtime = member->last_runtime->name,
							   .build = process->build,
							   .container = container,
							   .vms = process->vms,
							   .ended = ended });
	}
}

void feeds_set_jit_facts(GArray *feeds, struct process *process, bool is_last)
{
	json_auto_t *facts = NULL;

	if (process->runtime && process->runtime->jit_facts)
		facts = process->runtime->jit_facts(process, is_last);
	for_each_item(const struct feed, feed, feeds)
		if (facts && !unit_is_probed(feed->profile->unit))
			profile_set_fact(feed->profile, JIT_TOPIC, process->pid,
					 json_incref(facts));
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
