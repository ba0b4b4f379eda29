// SPDX-License-Identifier: GPL-2.0-only
#include "sketch.h"

#include "format/text.h"
#include "view/mode/mode.h"

#include <stdlib.h>

static uint32_t sketch_frame(struct profile *profile, const char *text)
{
	g_auto(GStrv) parts = g_strsplit(text, ":", 0);
	struct function function = { text, "", .kind = FUNCTION_BUILTIN };
	struct frame frame = {};

	if (g_str_has_prefix(text, INCOMPLETE_PREFIX) || g_str_has_suffix(text, WHOLE_TRACE_SUFFIX))
		function.kind = FUNCTION_MARKER;
	if (g_strv_length(parts) >= 3) {
		function = (struct function){ parts[1], parts[0], strtoul(parts[2], NULL, 10) };
		frame.line = parts[3] ? strtoul(parts[3], NULL, 10) : 0;
	}
	frame.function = profile_function(profile, &function);
	return profile_frame(profile, &frame);
}

void sketch_add(struct profile *profile, const struct sketch *sketch)
{
	static const char states[] = "NICGJh?";
	g_auto(GStrv) frames = g_strsplit(sketch->stack ?: "", ";", 0);
	g_auto(GStrv) zones = g_strsplit(sketch->zones ?: "", "/", 0);
	struct labels labels = {
		.route = profile_route(profile, sketch->route ?: ""),
		.fiber = profile_fiber(profile, sketch->fiber ?: ""),
		.pid = sketch->pid,
		.tid = sketch->tid,
		.state = strchr(states, sketch->state) - states,
		.detail = sketch->detail,
		.flags = sketch->flags,
	};

	for (char **frame = frames; *frame; frame++)
		labels.stack = profile_stack(profile, labels.stack, sketch_frame(profile, *frame));
	for (char **zone = zones; *zone; zone++)
		labels.zone = profile_zone(profile, labels.zone, *zone);
	profile_tick(profile,
		     &(struct tick){ sketch->ms, profile_bucket(profile, &labels), sketch->value,
				     sketch->objects, .request = sketch->request });
	profile->duration_ms = MAX(profile->duration_ms, sketch->ms + 1);
}

struct profile *sketch_profile(const struct sketch *sketches)
{
	struct profile *profile = profile_new();

	profile->frequency = 1000;
	for (; sketches->value; sketches++)
		sketch_add(profile, sketches);
	return profile;
}

char *sketch_rows(const struct table *table, const char *keys)
{
	g_auto(GStrv) wanted = g_strsplit(keys, " ", 0);
	GString *text = g_string_new(NULL);

	for (guint i = 0; i < table->rows->len; i++) {
		const struct row *row = table_row(table, i);

		g_string_append(text, i ? "|" : "");
		for (uint32_t level = 0; level < row->depth; level++)
			g_string_append_c(text, '.');
		for (char **key = wanted; *key; key++) {
			int column = table_column(table, *key);
			g_autofree char *cell = column < 0 ? g_strdup("NO SUCH COLUMN") :
							     table_cell_text(table, row, column);

			g_string_append_printf(text, "%s%s", key == wanted ? "" : " ", cell);
		}
	}
	return g_string_free(text, FALSE);
}

char *sketch_report(const struct profile *profile, const struct filter *filter, const char *view,
		    const char *format, struct view_options options)
{
	g_autoptr(selection_t) selection = selection_new(profile, filter ?: &(struct filter){});
	g_autoptr(report_t) report = NULL;
	const struct report_format *writer = format ? report_format_find(format) : &mode_format;
	struct mode mode;
	char *text;
	size_t size;
	bool written;
	FILE *out;

	if (*view == '=' && !mode_parse(&mode, view + 1, NULL))
		return NULL;
	options.mode = &mode;
	report = report_new(selection, *view == '=' ? &mode_view : view_find(view), &options, NULL);
	if (!report)
		return NULL;
	out = open_memstream(&text, &size);
	written = writer->write(report, out, NULL);
	fclose(out);
	if (!written)
		g_clear_pointer(&text, free);
	return text;
}
