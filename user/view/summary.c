// SPDX-License-Identifier: GPL-2.0-only
/* The view summary, which is made of the sections that other files register. */
#include "view/view.h"

static int compare_sections(const void *a, const void *b)
{
	return (*(const struct summary_section *const *)a)->order -
	       (*(const struct summary_section *const *)b)->order;
}

void report_add_sections(struct report *report, int first, int last)
{
	g_autoptr(GPtrArray) sections = g_ptr_array_new();

	for_each_registered(section, summary_sections)
		if (section->order >= first && section->order <= last)
			g_ptr_array_add(sections, (void *)section);
	g_ptr_array_sort(sections, compare_sections);
	for_each_pointer(const struct summary_section, section, sections)
		section->build(report);
}

static bool build_summary(struct report *report, GError **error)
{
	report_add_sections(report, 0, G_MAXINT);
	return true;
}

enum {
	SECTION,
	NAME,
	DEPTH,
	VALUE,
	SHARE,
	SELF,
	TOTAL
};

static const struct column flat_columns[] = {
	[SECTION] = { "section", "", COLUMN_TEXT }, [NAME] = { "name", "", COLUMN_TEXT },
	[DEPTH] = { "depth", "", COLUMN_ID },	    [VALUE] = { "value", "", COLUMN_VALUE },
	[SHARE] = { "share", "", COLUMN_PERCENT },  [SELF] = { "self", "", COLUMN_VALUE },
	[TOTAL] = { "total", "", COLUMN_VALUE },    {}
};

static void add_flat_rows(struct table *flat, const struct table *table)
{
	int self = table_column(table, "self"), total = table_column(table, "total");
	int name = table_name_column(table);

	for (guint i = 0; name >= 0 && i < table->rows->len; i++) {
		const struct row *row = table_row(table, i);
		union cell *cells = table_add(flat, row->id, &row->tally)->cells;

		cells[SECTION].text = table->title;
		cells[NAME] = row->cells[name];
		cells[DEPTH].integer = row->depth;
		cells[VALUE].integer = row->tally.value;
		cells[SHARE].number = percent(row->tally.value, flat->whole);
		cells[SELF].integer = self < 0 ? row->tally.value : row->cells[self].integer;
		cells[TOTAL].integer = total < 0 ? row->tally.value : row->cells[total].integer;
	}
}

static struct table *flatten_summary(const struct report *report)
{
	struct table *flat = view_table(report->selection, NULL, "Summary", flat_columns);

	flat->per = report->divisor;
	for_each_part(part, report)
		if (part->table)
			add_flat_rows(flat, part->table);
	return flat;
}

static const struct view summary_view = {
	.name = "summary",
	.summary = "states, zones, and the top functions and lines",
	.build = build_summary,
	.flatten = flatten_summary,
};
REGISTER(views, summary_view);
