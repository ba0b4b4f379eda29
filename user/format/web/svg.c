// SPDX-License-Identifier: GPL-2.0-only
/* The flame graph of a report. A frame has the colour of the state that most of it is in. */
#include "format/web/web.h"

static void paint_by_file(const struct flame_graph *graph, uint32_t at, char colour[COLOUR_SIZE],
			  GString *tip)
{
	file_colour(function_of(graph->selection->profile, calltree_at(graph->tree, at)->function),
		    colour);
}

/* stretch.js does the same for a stretch of time. */
static void paint_by_state(const struct flame_graph *graph, uint32_t at, char colour[COLOUR_SIZE],
			   GString *tip)
{
	const struct tally *tally = &calltree_at(graph->tree, at)->total;
	const char *separator = "\n";
	unsigned int most = main_part(tally);

	for (unsigned int part = 0; part < PARTS; part++) {
		double share = percent(part_value(tally, part), tally->value);

		if (share >= 0.5) {
			g_string_append_printf(tip, "%s%s %.0f%%", separator, part_name(part),
					       share);
			separator = ", ";
		}
	}
	g_strlcpy(colour,
		  part_value(tally, most) > tally->value / 2 ? part_colour(most) : MIXED_COLOUR,
		  COLOUR_SIZE);
}

void flame_write_report(const struct report *report, bool standalone, FILE *out)
{
	const struct selection *selection = report->selection;
	g_autoptr(GArray) tree = calltree_new(selection);
	g_auto(GStrv) lines = report_heading(report);
	struct flame_key keys[PARTS + 2] = {}, *key = keys;
	struct flame_graph graph = {
		.selection = selection,
		.tree = tree,
		.paint = selection->has_states ? paint_by_state : paint_by_file,
		.shows_mix = selection->has_states,
	};
	struct flame_page page = {
		standalone ? "Flame graph" : NULL, lines, keys, &graph, 1,
		report->options.min_percent,
	};

	for (unsigned int part = 0; selection->has_states && part < PARTS; part++)
		if (part_value(&selection->total, part))
			*key++ = (struct flame_key){ part_colour(part), part_name(part) };
	if (key - keys > 1)
		*key = (struct flame_key){ MIXED_COLOUR, "Mixed" };
	flame_write(&page, out);
}

static bool write_svg(const struct report *report, FILE *out, GError **error)
{
	flame_write_report(report, true, out);
	return true;
}

static const struct report_format svg_format = {
	.name = "svg",
	.suffix = ".svg",
	.stacks_only = true,
	.write = write_svg,
};
REGISTER(report_formats, svg_format);
