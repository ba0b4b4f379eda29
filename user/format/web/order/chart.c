// SPDX-License-Identifier: GPL-2.0-only
/*
 * The flame chart: the slices of each track, for chart.js to draw.
 *
 * When there are too many, the shortest go, as it is the long ones that a reader is looking for. The
 * rest keep their exact times and counts. An outermost slice that goes is counted into a filler, so
 * that a thread with many brief requests does not look idle.
 */
#include "format/web/order/order.h"

#include "profile/order/slices.h"

#include <math.h>

/* Of slices, which take about eight bytes each in the page. */
#define BUDGET 100000
/* A filler ends at a gap that is long enough for there to be at most this many. */
#define FILLERS (BUDGET / 4)
#define FILLER_NAME "[shorter slices]"

EMBED_TEXT(chart_script, "user/format/web/order/chart.js");

struct box {
	const char *name; /* NULL for a filler */
	uint64_t start_us, end_us;
	uint64_t value; /* samples, or under latency the stacks that were read */
	uint32_t track, line, zone;
	uint16_t depth;
	uint8_t kind;		    /* enum slice_kind */
	uint8_t part, part_percent; /* the part that has the most of it */
};

struct chart {
	const struct selection *selection;
	GArray *boxes;
	uint32_t track;
	uint64_t shortest_us, filler_gap_us;
};

static void keep(struct chart *chart, GArray *boxes, const struct box *box)
{
	struct box *last = boxes->len ? &g_array_index(boxes, struct box, boxes->len - 1) : NULL;
	bool is_after_filler = last && !last->name && last->track == box->track;

	if (box->name && box->end_us - box->start_us >= chart->shortest_us) {
		g_array_append_vals(boxes, box, 1);
	} else if (box->depth) {
		return;
	} else if (is_after_filler &&
		   box->start_us - last->end_us < MAX(chart->filler_gap_us, chart->shortest_us)) {
		last->end_us = box->end_us;
		last->value += box->value;
	} else {
		struct box filler = { .start_us = box->start_us,
				      .end_us = box->end_us,
				      .value = box->value,
				      .track = box->track };

		g_array_append_val(boxes, filler);
	}
}

/* Each track keeps at least a filler, so those are not held against the budget. */
static void thin(struct chart *chart)
{
	while (chart->boxes->len > BUDGET + chart->track + 1) {
		g_autoptr(GArray) before = chart->boxes;
		/* Half a sample more keeps the rounding of times from parting slices of one length. */
		uint64_t first_us = (uint64_t)(1500 * selection_period_ms(chart->selection)) + 2;

		chart->shortest_us = MAX(2 * chart->shortest_us, first_us);
		chart->boxes = g_array_new(FALSE, FALSE, sizeof(struct box));
		for_each_item(const struct box, box, before)
			keep(chart, chart->boxes, box);
	}
}

static struct box box_of(const struct chart *chart, const struct slice *slice)
{
	const struct tally *tally = &slice->tally;
	unsigned int part = main_part(tally);

	return (struct box){
		.name = slice_name(chart->selection, slice),
		.start_us = slice->start_us,
		.end_us = slice->end_us,
		.value = chart->selection->profile->latency ? tally->objects : tally->value,
		.track = chart->track,
		.line = slice->line,
		.zone = slice->zone,
		.depth = slice->depth,
		.kind = slice->kind,
		.part = part,
		.part_percent = (uint8_t)lround(percent(part_value(tally, part), tally->value)),
	};
}

static void add_slice(void *data, const struct slice *slice)
{
	struct chart *chart = data;
	struct box box;

	/* Nearly all slices of a long profile end here, and keep() would only drop them. */
	if (slice->depth && slice->end_us - slice->start_us < chart->shortest_us)
		return;
	box = box_of(chart, slice);
	keep(chart, chart->boxes, &box);
	thin(chart);
}

static int by_row(const void *left, const void *right)
{
	const struct box *a = left, *b = right;

	if (a->track != b->track)
		return COMPARE(a->track, b->track);
	return COMPARE(a->depth, b->depth) ?: COMPARE(a->start_us, b->start_us);
}

/* Neighbours are mostly in one state, so a function has a hue of its own to tell it from them. */
static guint add_name(struct payload *payload, const struct box *box)
{
	char colour[sizeof("hsl(359 60% 80%)")];

	if (!box->name)
		return payload_name(payload, FILLER_NAME, false, MIXED_COLOUR);
	if (box->kind == SLICE_FIBER || box->kind == SLICE_ROUTE)
		return payload_name(payload, box->name, false, MIXED_COLOUR);
	if (box->kind != SLICE_FUNCTION)
		return payload_name(payload, box->name, false, part_colour(box->part));
	g_snprintf(colour, sizeof(colour), "hsl(%u 60%% 80%%)",
		   (unsigned int)(row_id_of_text(0, box->name) % 360));
	return payload_name(payload, box->name, true, colour);
}

/* A box's start is given from the end of the one before, which is mostly in the same row. */
static void add_boxes(struct payload *payload, GArray *boxes)
{
	GString *tracks = payload_column(payload, "boxTracks");
	GString *depths = payload_column(payload, "depths");
	GString *gaps = payload_column(payload, "gaps");
	GString *lengths = payload_column(payload, "lengths");
	GString *names = payload_column(payload, "boxNames");
	GString *values = payload_column(payload, "values");
	GString *parts = payload_column(payload, "boxParts");
	GString *shares = payload_column(payload, "shares");
	GString *lines = payload_column(payload, "lines");
	GString *zones = payload_column(payload, "zones");
	uint64_t last_us = 0;

	g_array_sort(boxes, by_row);
	for_each_item(const struct box, box, boxes) {
		const char *zone = selection_zone_at(payload->selection, box->zone)->name;

		column_add(tracks, box->track);
		column_add(depths, box->depth);
		column_add(gaps, (int64_t)(box->start_us - last_us));
		column_add(lengths, (int64_t)(box->end_us - box->start_us));
		column_add(names, add_name(payload, box));
		column_add(values, (int64_t)box->value);
		column_add(parts, box->name ? box->part : -1);
		column_add(shares, box->part_percent);
		column_add(lines, box->line);
		column_add(zones,
			   box->zone ? (int64_t)payload_name(payload, zone, false, MIXED_COLOUR) :
				       -1);
		last_us = box->end_us;
	}
}

static json_t *track_title(const struct profile *profile, const struct track *track)
{
	g_autofree char *name = track_name(profile, track);

	if (track->tid == track->pid)
		return json_sprintf("%s (process %u)", name, track->pid);
	return json_sprintf("%s (thread %u of %s, process %u)", name, track->tid,
			    track_command(profile, track), track->pid);
}

static void write_section(const struct chart *chart, FILE *out)
{
	fputs("<section class=\"order\" hidden><h2>Flame chart</h2><div class=\"controls\"><output></output>"
	      "<button class=\"back\" hidden>Reset zoom</button>"
	      "<button class=\"further\" aria-label=\"Zoom out\">&minus;</button>"
	      "<button class=\"closer\" aria-label=\"Zoom in\">+</button></div>"
	      "<div class=\"slices\" tabindex=\"0\"><canvas></canvas><div></div></div>"
	      "<div class=\"tip\" hidden></div>"
	      "<p class=\"hint\">Time runs to the right, and callees hang under their callers. "
	      "Click a slice to zoom to it, drag to move, and zoom with Ctrl and the wheel. "
	      "The keys are +, &minus;, &larr;, &rarr; and Esc.",
	      out);
	if (chart->selection->profile->latency)
		fputs(" A lane holds one request at a time. Of many in flight only some are read, and less often: "
		      "a slice of one stack shows where its request was, and not for how long.",
		      out);
	if (chart->shortest_us)
		fprintf(out,
			" To keep the page small, slices under %.1f ms are left out: --from and --to, or --format trace, show them.",
			(double)chart->shortest_us / 1000);
	fputs("</p></section>\n", out);
}

void chart_write(const struct selection *selection, FILE *out)
{
	g_autoptr(tracks_t) tracks = tracks_new(selection);
	struct chart chart = { selection };
	const struct slice_reader reader = { .end = add_slice, .data = &chart };
	uint64_t span_us = (selection->to_ms - selection->from_ms) * UINT64_C(1000);
	struct payload *payload;
	json_t *titles;

	if (!tracks->list->len)
		return;
	payload = payload_new(selection);
	titles = json_array();
	chart.boxes = g_array_new(FALSE, FALSE, sizeof(struct box));
	chart.filler_gap_us = span_us / FILLERS * tracks->list->len;
	for_each_item(const struct track, track, tracks->list) {
		json_array_append_new(titles, track_title(selection->profile, track));
		track_slice(tracks, track, &reader);
		chart.track++;
	}
	add_boxes(payload, chart.boxes);
	g_array_unref(chart.boxes);
	json_object_update_new(payload->object, json_pack("{so sI sI}", "titles", titles, "fromMs",
							  (json_int_t)selection->from_ms, "toMs",
							  (json_int_t)selection->to_ms));
	if (selection->profile->latency)
		json_object_set_new(payload->object, "unit", json_string("stacks"));
	write_section(&chart, out);
	payload_finish(payload, "chart-data", out);
	fprintf(out, "<script>%s</script>\n", chart_script);
}
