// SPDX-License-Identifier: GPL-2.0-only
#include "profile/freed.h"

bool selection_freed(const struct selection *selection, uint64_t *bytes)
{
	const struct profile *profile = selection->profile;
	const struct filter *filter = &selection->filter;
	bool known = false;

	*bytes = 0;
	for (guint i = 0; i < profile->processes->len; i++)
		known |= !g_strcmp0(
			g_array_index(profile->processes, struct profile_process, i).runtime,
			"luajit");
	for (guint i = 0; i < profile->gauges->len; i++) {
		const struct gauge *gauge = &g_array_index(profile->gauges, struct gauge, i);

		if (gauge->kind == GAUGE_FREED_BYTES && gauge->ms >= selection->from_ms &&
		    (!filter->to_ms || gauge->ms < filter->to_ms) &&
		    (!filter->pid || gauge->pid == filter->pid))
			*bytes += gauge->value;
	}
	return known && profile->unit == UNIT_BYTES;
}
