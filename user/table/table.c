// SPDX-License-Identifier: GPL-2.0-only
/* Making, filling and sorting tables. */
#include "table/table.h"
#include "base/text.h"

#include <math.h>
#include <string.h>

struct table *table_new(const char *key, const char *title, const struct column *columns)
{
	struct table *table = g_new0(struct table, 1);

	table->key = key;
	table->title = title;
	table->value_title = "";
	table->columns = columns;
	while (columns[table->column_count].key)
		table->column_count++;
	table->rows = g_ptr_array_new_with_free_func(g_free);
	table->texts = g_string_chunk_new(1024);
	table->by_id = g_hash_table_new(NULL, NULL);
	return table;
}

void table_free(struct table *table)
{
	if (!table)
		return;
	g_ptr_array_unref(table->rows);
	g_string_chunk_free(table->texts);
	g_hash_table_unref(table->by_id);
	g_free(table);
}

struct row *table_add_under(struct table *table, struct row *parent, uint64_t id,
			    const struct tally *tally)
{
	struct row *row = g_malloc0(sizeof(*row) + table->column_count * sizeof(union cell));

	row->id = id;
	row->parent = parent;
	row->depth = parent ? parent->depth + 1 : 0;
	if (tally)
		row->tally = *tally;
	g_ptr_array_add(table->rows, row);
	return row;
}

struct row *table_add(struct table *table, uint64_t id, const struct tally *tally)
{
	return table_add_under(table, NULL, id, tally);
}

struct row *table_row_for(struct table *table, struct row *parent, uint64_t id)
{
	struct row *row = g_hash_table_lookup(table->by_id, GSIZE_TO_POINTER(id));

	if (!row) {
		row = table_add_under(table, parent, id, NULL);
		g_hash_table_insert(table->by_id, GSIZE_TO_POINTER(id), row);
	}
	return row;
}

const char *table_keep(struct table *table, char *text)
{
	g_autofree char *owned = text;

	return g_string_chunk_insert(table->texts, owned);
}

const char *table_clean_text(struct table *table, const char *text, size_t limit)
{
	return text ? table_keep(table, text_clean(text, limit)) : NULL;
}

bool table_shows(const struct table *table, unsigned int column, enum column_flag audience)
{
	const struct column *shown = &table->columns[column];
	unsigned int others = (FOR_PEOPLE | FOR_PROGRAMS) & ~audience;

	if (audience == FOR_PEOPLE)
		others |= table->hidden;
	if (shown->kind == COLUMN_BAR && audience == FOR_PROGRAMS)
		return false;
	return !(shown->flags & (others | table->unmet));
}

const char *table_title(const struct table *table, unsigned int column)
{
	const char *title = table->columns[column].title ?: table->value_title;
	g_autofree char *divided = NULL;

	if (!table_divides(table, column))
		return title;
	divided = g_strconcat(title, "/op", NULL);
	return g_intern_string(divided);
}

int table_column(const struct table *table, const char *key)
{
	for (unsigned int i = 0; i < table->column_count; i++)
		if (!strcmp(table->columns[i].key, key))
			return (int)i;
	return -1;
}

int table_name_column(const struct table *table)
{
	for (unsigned int i = 0; i < table->column_count; i++)
		if (table->columns[i].kind == COLUMN_NAME)
			return (int)i;
	return -1;
}

bool column_is_figure(const struct column *column)
{
	return column->kind >= COLUMN_ID && column->kind <= COLUMN_MS &&
	       column->kind != COLUMN_FLAG;
}

bool cell_is_blank(const struct column *column, union cell cell)
{
	if (column_is_text(column))
		return !cell.text;
	if (column->kind <= COLUMN_FLAG)
		return cell.integer == NO_CELL;
	return column->kind <= COLUMN_MS && isnan(cell.number);
}

struct order {
	const struct column *column;
	unsigned int index;
	bool reverse;
};

static int compare_rows(const struct row *a, const struct row *b, const struct order *order)
{
	union cell left = a->cells[order->index], right = b->cells[order->index];

	switch (order->column->kind) {
	case COLUMN_NAME:
	case COLUMN_TEXT:
		return strcmp(left.text, right.text);
	case COLUMN_ID:
		return COMPARE(left.integer, right.integer);
	case COLUMN_SECONDS:
		return COMPARE(left.number, right.number);
	case COLUMN_CHANGE:
	case COLUMN_GROWTH:
	case COLUMN_SHIFT:
		return COMPARE(fabs(right.number), fabs(left.number));
	case COLUMN_PERCENT:
	case COLUMN_COST:
	case COLUMN_MEAN:
	case COLUMN_MS:
		return COMPARE(right.number, left.number);
	case COLUMN_MIX:
	case COLUMN_BAR:
		return COMPARE(b->tally.value, a->tally.value);
	default:
		return COMPARE(right.integer, left.integer);
	}
}

static int compare_blank_last(const void *left, const void *right, void *data)
{
	const struct order *order = data;
	const struct row *a = *(struct row *const *)left;
	const struct row *b = *(struct row *const *)right;
	bool a_blank = cell_is_blank(order->column, a->cells[order->index]);
	bool b_blank = cell_is_blank(order->column, b->cells[order->index]);

	if (a_blank || b_blank)
		return a_blank - b_blank;
	return order->reverse ? compare_rows(b, a, order) : compare_rows(a, b, order);
}

/*
 * Sorts all rows as one list, and links each into its parent's list of children, which keeps that
 * order among siblings. A depth-first walk of those lists then puts the rows back in the table.
 */
void table_sort(struct table *table, unsigned int column, bool reverse)
{
	struct order order = { &table->columns[column], column, reverse };
	struct row *next = NULL;

	g_ptr_array_sort_with_data(table->rows, compare_blank_last, &order);
	for (guint i = table->rows->len; i--;) {
		struct row *row = table_row(table, i);
		struct row **first = row->parent ? &row->parent->child : &next;

		row->sibling = *first;
		*first = row;
	}
	for (guint i = 0; next; i++) {
		struct row *row = next;

		table->rows->pdata[i] = row;
		for (next = g_steal_pointer(&row->child); row && !next; row = row->parent)
			next = row->sibling;
	}
}

guint table_visible_rows(const struct table *table)
{
	guint outermost = 0;

	for (guint i = 0; table->limit && i < table->rows->len; i++)
		if (!table_row(table, i)->depth && ++outermost > table->limit)
			return i;
	return table->rows->len;
}
