// SPDX-License-Identifier: GPL-2.0-only
/* The format text: tables in aligned columns, and sentences wrapped to the terminal. */
#include "format/text.h"
#include "base/text.h"

#include <sys/ioctl.h>
#include <unistd.h>

#define SENTENCE_WIDTH 100

#define BOLD "\033[1m"
#define DIM "\033[2m"
#define PLAIN "\033[0m"

struct page {
	FILE *out;
	bool colour, ascii;
	int spaces; /* to write before the next text, so that no line ends in spaces */
};

static struct page page_for(FILE *out)
{
	const char *no_colour = g_getenv("NO_COLOR") ?: "";
	bool has_colour = isatty(fileno(out)) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;

	return (struct page){ out, .colour = has_colour && !*no_colour,
			      .ascii = !g_get_charset(NULL) };
}

static void put(struct page *page, const char *style, const char *text)
{
	bool styled = page->colour && *style;

	if (!*text)
		return;
	fprintf(page->out, "%*s%s%s%s", page->spaces, "", styled ? style : "", text,
		styled ? PLAIN : "");
	page->spaces = 0;
}

static void end_line(struct page *page)
{
	page->spaces = 0;
	fputc('\n', page->out);
}

/* Without colour a state's part of the bar is drawn with its letter, and waiting with dots. */
static void put_bar(struct page *page, const struct tally *tally, uint64_t whole, int width)
{
	static const char *const colours[PARTS] = { "\033[32m", "\033[33m", "\033[36m", "\033[31m",
						    "\033[35m", "\033[34m", "",		DIM };
	static const char *const letters[PARTS] = { "N", "I", "C", "G", "J", "h", "#", "." };
	uint64_t sum = 0;
	int drawn = 0;

	for (int part = 0; part < PARTS; part++) {
		g_autoptr(GString) run = g_string_new(NULL);

		sum += part_value(tally, part);
		for (; drawn + 0.5 <= percent(sum, whole) * width / 100; drawn++)
			g_string_append(run, page->colour && !page->ascii ? "█" : letters[part]);
		put(page, colours[part], run->str);
	}
	page->spaces += width - drawn;
}

static void put_cell(struct page *page, const struct column *column, int width, const char *style,
		     const char *guide, const char *text)
{
	int padding = MAX(0, width - text_width(guide) - text_width(text));

	if (column_is_figure(column))
		page->spaces += padding;
	put(page, DIM, guide);
	put(page, style, text);
	if (!column_is_figure(column))
		page->spaces += padding;
}

/* With no @row, writes the titles. */
static void put_line(struct page *page, const struct layout *layout, const struct row *row,
		     const char *guide)
{
	const struct table *table = layout->table;

	for (int i = 0; i < layout->count; i++) {
		const struct column *column = &table->columns[i];
		int width = layout->widths[i];

		if (!width)
			continue;
		page->spaces += LAYOUT_GAP;
		if (!row) {
			put_cell(page, column, width, DIM, "", table_title(table, i));
		} else if (column->kind == COLUMN_BAR) {
			put_bar(page, &row->tally, table->whole, width);
		} else {
			g_autofree char *text = table_cell_text(table, row, i);

			put_cell(page, column, width, column->kind == COLUMN_MIX ? DIM : "",
				 column->kind == COLUMN_NAME ? guide : "", text);
		}
	}
	end_line(page);
}

void text_write_table(const struct table *table, FILE *out)
{
	struct page page = page_for(out);
	g_auto(GStrv) guides = table_guides(table, page.ascii);
	guint rows = table_visible_rows(table);
	struct layout layout;

	put(&page, BOLD, table->title);
	end_line(&page);
	if (!rows) {
		fprintf(out, "  %s\n", table->empty ?: "Nothing to show.");
		return;
	}
	layout_natural(&layout, table, guides);
	put_line(&page, &layout, NULL, "");
	for (guint i = 0; i < rows; i++)
		put_line(&page, &layout, table_row(table, i), guides[i]);
	if (rows < table->rows->len)
		fprintf(out, "  ... and %u more\n", table->rows->len - rows);
}

void text_write_sentence(const char *sentence, FILE *out)
{
	struct winsize size = {};
	int width = G_MAXINT;
	g_auto(GStrv) lines = NULL;
	g_autofree char *wrapped = NULL;

	/* In a file a sentence stays on one line, for grep. */
	if (!ioctl(fileno(out), TIOCGWINSZ, &size) && size.ws_col)
		width = MIN(size.ws_col, SENTENCE_WIDTH);
	lines = text_wrap(sentence, width, false);
	wrapped = g_strjoinv("\n", lines);
	fprintf(out, "%s\n", wrapped);
}

void text_write_report(char **heading, const struct report *report, FILE *out)
{
	bool in_paragraph = !heading;

	for (; heading && *heading; heading++)
		fprintf(out, "%s\n", *heading);

	for_each_part(part, report) {
		if (part->table || !in_paragraph)
			fputc('\n', out);
		if (part->table)
			text_write_table(part->table, out);
		else
			text_write_sentence(part->sentence, out);
		in_paragraph = !part->table;
	}
	if (report->notes->len)
		fputc('\n', out);
	for_each_pointer(const char, note, report->notes)
		text_write_sentence(note, out);
}

void text_warn_notes(const struct report *report)
{
	for_each_pointer(const char, note, report->notes)
		fprintf(stderr, "vmtop: %s\n", note);
}

static bool write_text(const struct report *report, FILE *out, GError **error)
{
	g_auto(GStrv) heading = report_heading(report);

	text_write_report(heading, report, out);
	return true;
}

static const struct report_format text_format = {
	.name = "text",
	.suffix = ".txt",
	.shows_notes = true,
	.write = write_text,
};
REGISTER(report_formats, text_format);
