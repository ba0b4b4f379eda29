// SPDX-License-Identifier: GPL-2.0-only
#include "format/text.h"

#include <inttypes.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define GAP 2
#define BAR_WIDTH 24
#define SENTENCE_WIDTH 100
/* One long name should not push every other row's last column off the screen. */
#define MAX_PADDED_WIDTH 60

#define BOLD "\033[1m"
#define DIM "\033[2m"
#define PLAIN "\033[0m"

struct page {
	FILE *out;
	bool colour, ascii;
	int spaces; /* owed, and dropped at the end of a line */
};

static struct page page_for(FILE *out)
{
	const char *no_colour = g_getenv("NO_COLOR");

	return (struct page){
		.out = out,
		.colour = isatty(fileno(out)) && !(no_colour && *no_colour) &&
			  g_strcmp0(g_getenv("TERM"), "dumb") != 0,
		.ascii = !g_get_charset(NULL),
	};
}

static int text_width(const char *text)
{
	int width = 0;

	for (; *text; text = g_utf8_next_char(text)) {
		gunichar c = g_utf8_get_char(text);

		width += c < 0x80 ? 1 : g_unichar_iszerowidth(c) ? 0 : 1 + g_unichar_iswide(c);
	}
	return width;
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
static void put_bar(struct page *page, const struct tally *tally, uint64_t whole)
{
	static const char *const colours[PARTS] = { "\033[32m", "\033[33m", "\033[36m", "\033[31m",
						    "\033[35m", "\033[34m", "",		DIM };
	static const char *const letters[PARTS] = { "N", "I", "C", "G", "J", "h", "#", "." };
	uint64_t sum = 0;
	int drawn = 0;

	for (int part = 0; part < PARTS; part++) {
		g_autoptr(GString) run = g_string_new(NULL);

		sum += part_value(tally, part);
		for (; drawn + 0.5 <= percent(sum, whole) * BAR_WIDTH / 100; drawn++)
			g_string_append(run, page->colour && !page->ascii ? "█" : letters[part]);
		put(page, colours[part], run->str);
	}
	page->spaces += BAR_WIDTH - drawn;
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

struct layout {
	const struct table *table;
	guint rows;
	char **guides;
	int *widths; /* 0 for a column that is not shown, or would be blank */
};

static char *column_title(const struct table *table, unsigned int column)
{
	return g_strconcat(table_title(table, column), table_divides(table, column) ? "/op" : "",
			   NULL);
}

static const char *guide_of(const struct layout *layout, guint row, unsigned int column)
{
	return layout->table->columns[column].kind == COLUMN_NAME ? layout->guides[row] : "";
}

static int column_width(const struct layout *layout, unsigned int column)
{
	const struct table *table = layout->table;
	g_autofree char *title = column_title(table, column);
	int width = 0;

	if (!table_shows(table, column, FOR_PEOPLE))
		return 0;
	if (table->columns[column].kind == COLUMN_BAR)
		return BAR_WIDTH;
	for (guint i = 0; i < layout->rows; i++) {
		g_autofree char *text = table_cell_text(table, table_row(table, i), column);

		width = MAX(width, text_width(guide_of(layout, i, column)) + text_width(text));
	}
	return width ? CLAMP(width, text_width(title), MAX_PADDED_WIDTH) : 0;
}

static void put_titles(struct page *page, const struct layout *layout)
{
	const struct table *table = layout->table;

	for (unsigned int column = 0; column < table->column_count; column++) {
		g_autofree char *title = column_title(table, column);

		if (!layout->widths[column])
			continue;
		page->spaces += GAP;
		put_cell(page, &table->columns[column], layout->widths[column], DIM, "", title);
	}
	end_line(page);
}

static void put_row(struct page *page, const struct layout *layout, guint index)
{
	const struct table *table = layout->table;
	const struct row *row = table_row(table, index);

	for (unsigned int column = 0; column < table->column_count; column++) {
		const struct column *shown = &table->columns[column];
		g_autofree char *text = NULL;

		if (!layout->widths[column])
			continue;
		page->spaces += GAP;
		text = table_cell_text(table, row, column);
		if (shown->kind == COLUMN_BAR)
			put_bar(page, &row->tally, table->whole);
		else
			put_cell(page, shown, layout->widths[column],
				 shown->kind == COLUMN_MIX ? DIM : "",
				 guide_of(layout, index, column), text);
	}
	end_line(page);
}

void text_write_table(const struct table *table, FILE *out)
{
	struct page page = page_for(out);
	g_auto(GStrv) guides = table_guides(table, page.ascii);
	g_autofree int *widths = g_new0(int, table->column_count);
	struct layout layout = { table, table_visible_rows(table), guides, widths };

	put(&page, BOLD, table->title);
	end_line(&page);
	if (!layout.rows) {
		fprintf(out, "  %s\n", table->empty ?: "Nothing to show.");
		return;
	}
	for (unsigned int column = 0; column < table->column_count; column++)
		widths[column] = column_width(&layout, column);
	put_titles(&page, &layout);
	for (guint i = 0; i < layout.rows; i++)
		put_row(&page, &layout, i);
	if (layout.rows < table->rows->len)
		fprintf(out, "  ... and %u more\n", table->rows->len - layout.rows);
}

void text_write_sentence(const char *sentence, FILE *out)
{
	g_auto(GStrv) words = g_strsplit(sentence, " ", 0);
	struct winsize size = {};
	int width = G_MAXINT, used = 0;

	/* In a file a sentence stays on one line, for grep. */
	if (!ioctl(fileno(out), TIOCGWINSZ, &size) && size.ws_col)
		width = MIN(size.ws_col, SENTENCE_WIDTH);
	for (char **word = words; *word; word++) {
		if (word != words) {
			used = used + 1 + text_width(*word) > width ? 0 : used + 1;
			fputc(used ? ' ' : '\n', out);
		}
		fputs(*word, out);
		used += text_width(*word);
	}
	fputc('\n', out);
}

void text_write_parts(const struct report *report, FILE *out)
{
	bool after_sentence = false;

	for_each_part(part, report) {
		if (part->table || !after_sentence)
			fputc('\n', out);
		if (part->table)
			text_write_table(part->table, out);
		else
			text_write_sentence(part->sentence, out);
		after_sentence = !part->table;
	}
	if (report->notes->len)
		fputc('\n', out);
	for (guint i = 0; i < report->notes->len; i++)
		text_write_sentence(report->notes->pdata[i], out);
}

void text_warn_notes(const struct report *report)
{
	for (guint i = 0; i < report->notes->len; i++)
		fprintf(stderr, "vmtop: %s\n", (char *)report->notes->pdata[i]);
}

static bool write_text(const struct report *report, FILE *out, GError **error)
{
	g_auto(GStrv) heading = report_heading(report);

	for (char **line = heading; *line; line++)
		fprintf(out, "%s\n", *line);
	text_write_parts(report, out);
	return true;
}

static const struct report_format text_format = {
	.name = "text",
	.suffix = ".txt",
	.shows_notes = true,
	.write = write_text,
};
REGISTER(report_formats, text_format);
