// SPDX-License-Identifier: GPL-2.0-only
/* Finds the line that called code without source, and sums each line's time by that code. */
#include "view/line_callees.h"

#include <math.h>
#include <string.h>

/* People see this many callees of a line, and none that has less of the line's time than this. */
#define CALLEES_SHOWN 3
#define LEAST_PERCENT_SHOWN 5

struct callee {
	uint32_t function;
	uint64_t value;
};

struct line_callees {
	GHashTable *by_line; /* to a GArray of struct callee */
};

/*
 * The callee is the innermost builtin, so that pcall(find) reads as find, and so does the C code
 * under find that --native shows. Where there is only C code, it is what the line itself called. A
 * marker stands for frames that are not known, so no line beyond one is charged.
 */
struct charged_line charged_line(const struct profile *profile, uint32_t stack)
{
	uint32_t builtin = NO_FUNCTION, outermost = NO_FUNCTION;

	for_each_caller(at, profile, stack) {
		uint32_t function = stack_frame(profile, at)->function;
		enum function_kind kind = function_of(profile, function)->kind;

		if (kind == FUNCTION_MARKER)
			break;
		if (kind == FUNCTION_SOURCE)
			return (struct charged_line){ at, builtin != NO_FUNCTION ? builtin :
										   outermost };
		if (kind == FUNCTION_BUILTIN && builtin == NO_FUNCTION)
			builtin = function;
		outermost = function;
	}
	return (struct charged_line){ stack, NO_FUNCTION };
}

struct line_callees *line_callees_new(void)
{
	struct line_callees *callees = g_new(struct line_callees, 1);

	callees->by_line =
		g_hash_table_new_full(hash_packed_pair, NULL, NULL, (GDestroyNotify)g_array_unref);
	return callees;
}

void line_callees_free(struct line_callees *callees)
{
	g_hash_table_unref(callees->by_line);
	g_free(callees);
}

void line_callees_add(struct line_callees *callees, uint64_t line, uint32_t callee, uint64_t value)
{
	GArray *known;

	if (callee == NO_FUNCTION)
		return;
	known = g_hash_table_lookup(callees->by_line, GSIZE_TO_POINTER(line));
	if (!known) {
		known = g_array_new(FALSE, FALSE, sizeof(struct callee));
		g_hash_table_insert(callees->by_line, GSIZE_TO_POINTER(line), known);
	}
	for_each_item(struct callee, each, known) {
		if (each->function == callee) {
			each->value += value;
			return;
		}
	}
	g_array_append_vals(known, &(struct callee){ callee, value }, 1);
}

static int compare_callees(const void *left, const void *right, void *labels)
{
	const struct callee *a = left, *b = right;

	if (a->value != b->value)
		return COMPARE(b->value, a->value);
	return strcmp(function_label(labels, a->function), function_label(labels, b->function));
}

static char *describe_callees(struct function_labels *labels, const GArray *sorted, uint64_t whole)
{
	GString *text = g_string_new(NULL);

	for (guint i = 0; i < MIN(sorted->len, CALLEES_SHOWN); i++) {
		const struct callee *callee = &g_array_index(sorted, struct callee, i);
		long share = lround(percent(callee->value, whole));

		if (share < LEAST_PERCENT_SHOWN)
			break;
		if (text->len)
			g_string_append(text, ", ");
		g_string_append(text, function_label(labels, callee->function));
		if (share < 100)
			g_string_append_printf(text, " %ld%%", share);
	}
	return g_string_free(text, !text->len);
}

void fill_callee_cells(struct table *table, struct row *row, unsigned int first,
		       struct function_labels *labels, struct line_callees *callees, uint64_t line)
{
	GArray *known = g_hash_table_lookup(callees->by_line, GSIZE_TO_POINTER(line));
	union cell *cells = &row->cells[first];
	const struct callee *busiest;
	char *mix;

	if (!known)
		return;
	g_array_sort_with_data(known, compare_callees, labels);
	busiest = &g_array_index(known, struct callee, 0);
	cells[CALLEE_NAME].text = function_label(labels, busiest->function);
	cells[CALLEE_VALUE].integer = busiest->value;
	mix = describe_callees(labels, known, row->tally.value);
	if (mix)
		cells[CALLEE_MIX].text = table_keep(table, mix);
}
