// SPDX-License-Identifier: GPL-2.0-only
/* The output of vmtop record --format jsonl: a line of JSON for each sample. */
#include "format/json.h"

#include "base/output_file.h"
#include "profile/jit_facts.h"
#include "profile/variant.h"

#include <errno.h>
#include <stdlib.h>

static json_t *stack_json(const struct profile *profile, uint32_t stack)
{
	json_t *frames = json_array();

	for_each_caller(at, profile, stack) {
		const struct frame *frame = stack_frame(profile, at);
		const struct function *function = profile_function_at(profile, frame->function);
		json_t *item =
			json_pack("{ss ss sI so sI sb}", "name", function->name, "file",
				  function->file, "line", (json_int_t)function->line, "variant",
				  variant_to_json(function_variant(function)), "current_line",
				  (json_int_t)frame->line, "inlined", (int)frame->inlined);

		json_array_insert_new(frames, 0, item);
	}
	return frames;
}

json_t *json_from_zones(const struct profile *profile, uint32_t zone)
{
	json_t *names = json_array();

	for (; zone; zone = profile_zone_at(profile, zone)->parent)
		json_array_insert_new(names, 0, json_string(profile_zone_at(profile, zone)->name));
	return names;
}

/* The members of an object, without its braces. */
static char *labels_text(const struct profile *profile, const struct labels *labels)
{
	json_auto_t *object = json_pack(
		"{sI sI ss ss sI sb sb sb sb sb ss so ss so}", "pid", (json_int_t)labels->pid,
		"thread", (json_int_t)labels->tid, "state", state_key(labels->state), "detail",
		detail_key(labels->detail), "trace", (json_int_t)trace_number(labels->trace),
		"kernel", labels->flags & LABEL_KERNEL, "waiting", labels->flags & LABEL_WAITING,
		"incomplete", labels->flags & LABEL_INCOMPLETE, "approximate",
		labels->flags & LABEL_APPROXIMATE, "by_order", labels->flags & LABEL_BY_ORDER,
		"zone", profile_zone_at(profile, labels->zone)->name, "zones",
		json_from_zones(profile, labels->zone), "route",
		profile_route_at(profile, labels->route), "stack",
		stack_json(profile, labels->stack));

	if (labels->fiber)
		json_object_set_new(object, "fiber",
				    json_string(profile_fiber_at(profile, labels->fiber)));
	if (profile->unit == UNIT_EVENTS || profile->latency)
		json_object_set_new(object, "event", json_string(profile_counts(profile)));
	return json_dumps(object, JSON_COMPACT | JSON_EMBED);
}

bool jsonl_write(const struct profile *profile, FILE *out, GError **error)
{
	g_autoptr(GHashTable) texts = g_hash_table_new_full(NULL, NULL, NULL, free);

	for (guint i = 0; i < profile->ticks->len && !ferror(out); i++) {
		const struct tick *tick = &g_array_index(profile->ticks, struct tick, i);
		char *text = g_hash_table_lookup(texts, GUINT_TO_POINTER(tick->bucket));

		if (!text) {
			text = labels_text(profile,
					   &profile_bucket_at(profile, tick->bucket)->labels);
			g_hash_table_insert(texts, GUINT_TO_POINTER(tick->bucket), text);
		}
		fprintf(out, "{\"time\":%u.%03u%03u,\"unit\":\"%s\",\"value\":%u,", tick->ms / 1000,
			tick->ms % 1000, tick->us, unit_name(profile->unit), tick->value);
		if (profile->unit == UNIT_EVENTS || profile->latency)
			fprintf(out, "\"taken\":%u,", tick->objects);
		if (tick->request)
			fprintf(out, "\"request\":%u,", tick->request);
		fprintf(out, "%s}\n", text);
	}
	return (!ferror(out) && !fflush(out)) ||
	       fail(error, "cannot write the samples: %s", output_failure(errno));
}
