// SPDX-License-Identifier: GPL-2.0-only
#include "session/state.h"

#include "profile/jit_facts.h"

static uint32_t milliseconds(const struct feed *feed, uint64_t time_ns)
{
	return time_ns > feed->origin_ns ? (time_ns - feed->origin_ns) / NSEC_PER_MSEC : 0;
}

void feeds_add_sample(GArray *feeds, const struct sample *sample, uint64_t time_ns)
{
	for (guint i = 0; i < feeds->len; i++) {
		const struct feed *feed = &g_array_index(feeds, struct feed, i);

		profile_add_sample(feed->profile, sample, milliseconds(feed, time_ns));
	}
}

void feeds_add_gauge(GArray *feeds, pid_t pid, enum gauge_kind kind, uint64_t value)
{
	for (guint i = 0; i < feeds->len; i++) {
		const struct feed *feed = &g_array_index(feeds, struct feed, i);
		struct gauge gauge = { milliseconds(feed, monotonic_ns()), pid, kind, value };

		g_array_append_val(feed->profile->gauges, gauge);
	}
}

void feeds_set_process(GArray *feeds, const struct process *process, bool ended)
{
	g_autofree char *container = ended ? NULL : proc_container(process->pid);

	for (guint i = 0; i < feeds->len; i++) {
		struct profile *profile = g_array_index(feeds, struct feed, i).profile;
		struct profile_process *known = profile_find_process(profile, process->pid);

		if (known && (ended || !process->runtime))
			known->ended = ended;
		else if (process->runtime)
			profile_set_process(
				profile,
				&(struct profile_process){ .pid = process->pid,
							   .command = process->stat.command,
							   .runtime = process->runtime->info->name,
							   .build = process->build,
							   .container = container,
							   .vms = process->vms,
							   .ended = ended });
	}
}

void feeds_set_jit_facts(GArray *feeds, struct process *process, bool is_last)
{
	json_auto_t *facts = process->runtime && process->runtime->jit_facts ?
				     process->runtime->jit_facts(process, is_last) :
				     NULL;

	for (guint i = 0; facts && i < feeds->len; i++) {
		struct profile *profile = g_array_index(feeds, struct feed, i).profile;

		if (profile->unit == UNIT_SAMPLES)
			profile_set_fact(profile, JIT_TOPIC, process->pid, json_incref(facts));
	}
}

void feeds_note(GArray *feeds, const char *sentence)
{
	for (guint i = 0; i < feeds->len; i++)
		profile_note(g_array_index(feeds, struct feed, i).profile, sentence);
}

void feeds_advance(GArray *feeds, uint64_t now_ns, uint64_t lost)
{
	for (guint i = 0; i < feeds->len; i++) {
		const struct feed *feed = &g_array_index(feeds, struct feed, i);

		feed->profile->duration_ms = milliseconds(feed, now_ns);
		feed->profile->lost += lost;
	}
}
