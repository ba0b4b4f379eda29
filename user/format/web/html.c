// SPDX-License-Identifier: GPL-2.0-only
/*
 * The format html: one self-contained page with the timeline, the flame graph, the flame chart and
 * the view's tables.
 */
#include "format/web/order/order.h"
#include "view/tables.h"

#include <inttypes.h>

#define DEFAULT_ROWS 1000
#define CHART_STEPS 160
#define CHART_HEIGHT 100
#define INDENT_PIXELS 16
#define CELL_PADDING_PIXELS 12
#define BAR_PIXELS 10

EMBED_TEXT(page_style, "user/format/web/page.css");
EMBED_TEXT(page_script, "user/format/web/page.js");

static void write_step(const struct table *timeline, guint index, FILE *out)
{
	const struct row *row = table_row(timeline, index);
	g_autofree char *mix = mix_text(&row->tally);
	double top = CHART_HEIGHT;

	markup_printf(out, "<g><title>%.10g s: %s\n%s</title>", row->subject / 1000.0,
		      AMOUNT_TEXT(timeline->unit, row->tally.value), mix);
	for (unsigned int part = 0; part < PARTS; part++) {
		double height = percent(part_value(&row->tally, part), timeline->whole);

		top -= height;
		if (height > 0)
			fprintf(out,
				"<rect x=\"%u\" y=\"%.2f\" width=\"0.92\" height=\"%.2f\" fill=\"%s\"/>",
				index, top, height, part_colour(part));
	}
	fputs("</g>\n", out);
}

/*
 * Draws the line of heap sizes. Returns the largest, which is the chart's top, or 0 if there is
 * none.
 */
static uint64_t write_heap(const struct table *timeline, FILE *out)
{
	int column = table_column(timeline, "heap");
	uint64_t peak = 0;

	for_each_row(row, timeline)
		if (row->cells[column].integer != NO_CELL)
			peak = MAX(peak, row->cells[column].integer);
	fputs("<polyline points=\"", out);
	for (guint i = 0; peak && i < timeline->rows->len; i++) {
		uint64_t heap = table_row(timeline, i)->cells[column].integer;

		if (heap != NO_CELL)
			fprintf(out, "%u.5,%.2f ", i, CHART_HEIGHT - 0.98 * percent(heap, peak));
	}
	fputs("\"/>", out);
	return peak;
}

/* Returns whether there is one. */
static bool write_timeline(const struct selection *selection, uint32_t step_ms, FILE *out)
{
	g_autoptr(table_t) timeline = timeline_table(selection, step_ms);
	guint steps = timeline->rows->len;
	uint64_t peak;

	if (!timeline->whole || !steps)
		return false;
	fprintf(out,
		"<section><h2>Timeline</h2><div class=\"timeline\" data-start=\"%u\" data-step=\"%u\" data-steps=\"%u\">",
		table_row(timeline, 0)->subject, step_ms, steps);
	fprintf(out, "<svg class=\"chart\" viewBox=\"0 0 %u %d\" preserveAspectRatio=\"none\">\n",
		steps, CHART_HEIGHT);
	for (guint i = 0; i < steps; i++)
		write_step(timeline, i, out);
	peak = write_heap(timeline, out);
	fprintf(out,
		"</svg></div><div class=\"axis\"><span>%.10g s</span><span>Each bar holds the %s of %.10g s.",
		table_row(timeline, 0)->subject / 1000.0, unit_name(timeline->unit),
		step_ms / 1000.0);
	if (peak)
		fprintf(out, " The line is the heap, at most %s.", BYTES_TEXT(peak));
	fprintf(out, "</span><span>%.10g s</span></div>\n",
		(table_row(timeline, steps - 1)->subject + (double)step_ms) / 1000);
	stretch_write_controls(out);
	fputs("</section>\n", out);
	return true;
}

static void write_picture(const struct table *table, const struct row *row, bool is_bar, FILE *out)
{
	g_autofree char *mix = mix_text(&row->tally);

	fprintf(out, "<td data-key=\"%" PRIu64 "\"><svg%s><title>%s</title>", row->tally.value,
		is_bar ? " class=\"bar\"" : "", mix);
	markup_write_parts(out, &row->tally, percent(row->tally.value, table->whole), 0,
			   BAR_PIXELS);
	fputs("</svg></td>", out);
}

static void write_cell(const struct table *table, const struct row *row, unsigned int index,
		       FILE *out)
{
	const struct column *column = &table->columns[index];
	union cell cell = row->cells[index];
	g_autofree char *text = table_cell_text(table, row, index);

	if (column_is_bar(column))
		write_picture(table, row, column->kind == COLUMN_BAR, out);
	else if (column->kind == COLUMN_NAME)
		markup_printf(out, "<td class=\"name\" style=\"padding-left:%upx\">%s</td>",
			      CELL_PADDING_PIXELS + INDENT_PIXELS * row->depth, text);
	else if (!column_is_figure(column) || !*text)
		markup_printf(out, "<td>%s</td>", text);
	else
		markup_printf(out, "<td class=\"figure\" data-key=\"%.10g\">%s</td>",
			      column->kind < COLUMN_FLAG ? (double)cell.integer : cell.number,
			      text);
}

static bool is_shown(const struct table *table, unsigned int index, guint rows)
{
	const struct column *column = &table->columns[index];

	for (guint i = 0; i < rows && table_shows(table, index, FOR_PEOPLE); i++) {
		union cell cell = table_row(table, i)->cells[index];

		if (!cell_is_blank(column, cell) && (!column_is_text(column) || *cell.text))
			return true;
	}
	return false;
}

static void write_rows(const struct table *table, guint rows, FILE *out)
{
	g_autofree bool *shown = g_new(bool, table->column_count);

	fputs("<div class=\"rows\"><table><thead><tr>", out);
	for (unsigned int i = 0; i < table->column_count; i++) {
		const struct column *column = &table->columns[i];

		shown[i] = is_shown(table, i, rows);
		if (!shown[i])
			continue;
		fprintf(out, "<th%s%s>", column_is_figure(column) ? " class=\"figure\"" : "",
			column_is_figure(column) || column_is_bar(column) ? " data-numeric" : "");
		markup_printf(out, "<button>%s</button></th>", table_title(table, i));
	}
	fputs("</tr></thead><tbody>\n", out);
	for (guint row = 0; row < rows; row++) {
		fprintf(out, "<tr data-depth=\"%u\">", table_row(table, row)->depth);
		for (unsigned int i = 0; i < table->column_count; i++)
			if (shown[i])
				write_cell(table, table_row(table, row), i, out);
		fputs("</tr>\n", out);
	}
	fputs("</tbody></table></div>", out);
}

/* A page scrolls and sorts, so by default it holds more rows than text does. */
static void write_table(const struct report *report, const struct table *table, FILE *out)
{
	guint rows = report->options.limit < 0 ? MIN(table->rows->len, DEFAULT_ROWS) :
						 table_visible_rows(table);

	markup_printf(out, "<section><h2>%s</h2>", table->title);
	if (rows)
		write_rows(table, rows, out);
	else
		markup_printf(out, "<p>%s</p>", table->empty ?: "Nothing to show.");
	if (rows < table->rows->len)
		fprintf(out, "<p>%u more rows are left out; --limit 0 shows all.</p>",
			table->rows->len - rows);
	fputs("</section>\n", out);
}

static void write_head(const struct report *report, FILE *out)
{
	g_auto(GStrv) lines = report_heading(report);

	fputs("<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
	      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
	      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
	      out);
	markup_printf(out, "<title>vmtop: %s</title>\n", lines[0]);
	fprintf(out, "<style>%s</style></head><body>\n<header>", page_style);
	markup_printf(out, "<h1>%s</h1>", lines[0]);
	for (char **line = lines + 1; *line; line++)
		markup_printf(out, "<p>%s</p>", *line);
	fputs("</header>\n", out);
	for_each_pointer(const char, note, report->notes)
		markup_printf(out, "<p class=\"note\">%s</p>\n", note);
}

static bool write_html(const struct report *report, FILE *out, GError **error)
{
	uint32_t step_ms = timeline_steady_step(report->selection, CHART_STEPS);
	bool has_timeline;

	write_head(report, out);
	has_timeline = write_timeline(report->selection, step_ms, out);
	fputs("<section><h2>Flame graph</h2>\n", out);
	flame_write_report(report, false, out);
	fputs("</section>\n", out);
	if (has_timeline) {
		stretch_write(report, step_ms, out);
		chart_write(report->selection, out);
	}
	for_each_part(part, report) {
		if (part->table)
			write_table(report, part->table, out);
		else
			markup_printf(out, "<p>%s</p>\n", part->sentence);
	}
	fprintf(out,
		"<footer>vmtop " VMTOP_VERSION "</footer>\n<script>%s</script></body></html>\n",
		page_script);
	return true;
}

static const struct report_format html_format = {
	.name = "html",
	.suffix = ".html",
	.shows_notes = true,
	.write = write_html,
};
REGISTER(report_formats, html_format);
