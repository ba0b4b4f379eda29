// SPDX-License-Identifier: GPL-2.0-only
/* Which functions --within names. */
#include "view/stalls/stalls.h"

#define SUGGESTIONS 5

static bool is_named(const struct selection *selection, uint32_t id, const GRegex *within,
		     bool by_name_alone)
{
	const struct function *function = profile_function_at(selection->profile, id);

	if (function_hides_frames(selection->profile, id))
		return false;
	if (by_name_alone)
		return *function->name && g_regex_match(within, function->name, 0, NULL);
	return function_matches(selection->labels, id, within);
}

static bool mark_named(const struct selection *selection, const GRegex *within, bool by_name_alone,
		       bool *called)
{
	bool has_any = false;

	for (guint id = 0; id < selection->profile->functions->len; id++) {
		called[id] = is_named(selection, id, within, by_name_alone);
		has_any |= called[id];
	}
	return has_any;
}

/* Names come first, or "frame" would also mean every function of frames.lua. */
bool *functions_within(const struct selection *selection, const GRegex *within)
{
	g_autofree bool *called = g_new0(bool, selection->profile->functions->len + 1);

	if (mark_named(selection, within, true, called) ||
	    mark_named(selection, within, false, called))
		return g_steal_pointer(&called);
	return NULL;
}

/* By function id, the time of each named function that has source, with that of its callees. */
static uint64_t *total_values(const struct selection *selection)
{
	const struct profile *profile = selection->profile;
	uint64_t *values = g_new0(uint64_t, profile->functions->len + 1);

	for_each_bucket(bucket, selection) {
		for_each_caller(at, profile, bucket->labels.stack) {
			uint32_t id = stack_frame(profile, at)->function;
			const struct function *function = profile_function_at(profile, id);

			if (function->kind == FUNCTION_SOURCE && *function->name)
				values[id] += bucket->value;
		}
	}
	return values;
}

char *why_none_within(const struct selection *selection, const GRegex *within)
{
	g_autofree uint64_t *values = total_values(selection);
	GString *text = g_string_new(NULL);

	g_string_printf(
		text,
		"No sampled function matches '%s'. One that is brief, or that ends in a tail call, may be in no sample.",
		g_regex_get_pattern(within));
	for (int count = 0; count < SUGGESTIONS; count++) {
		guint most = 0;

		for (guint id = 1; id < selection->profile->functions->len; id++)
			if (values[id] > values[most])
				most = id;
		if (!values[most])
			break;
		g_string_append_printf(text, "%s%s", count ? ", " : " The busiest are: ",
				       function_label(selection->labels, most));
		values[most] = 0;
	}
	return g_string_free(text, FALSE);
}
