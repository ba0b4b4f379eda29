// SPDX-License-Identifier: GPL-2.0-only
/* Turns cells and other figures into the text that people read. */
#include "table/table.h"

#include <inttypes.h>
#include <math.h>

/* A state with less of a row than this is left out of its mix. */
#define MIX_MIN_PERCENT 2

static void format_count(char *text, uint64_t count)
{
	char digits[FIGURE_SIZE];
	int length = g_snprintf(digits, sizeof(digits), "%" PRIu64, count);

	for (int i = 0; i <= length; i++) {
		if (i && i < length && (length - i) % 3 == 0)
			*text++ = ',';
		*text++ = digits[i];
	}
}

const char *format_value(char text[FIGURE_SIZE], enum unit unit, uint64_t value)
{
	static const char *const units[] = { "B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB" };
	double size = (double)value;
	int power = 0;

	for (; size >= 1024; power++)
		size /= 1024;
	if (unit == UNIT_BYTES)
		g_snprintf(text, FIGURE_SIZE, "%.*f %s", power > 0, size, units[power]);
	else
		format_count(text, value);
	return text;
}

const char *format_ratio(char text[FIGURE_SIZE], uint64_t value, double per)
{
	double ratio = (double)value / per;

	g_snprintf(text, FIGURE_SIZE, ratio >= 1 || !value ? "%.2f" : "%.3g", ratio);
	return text;
}

static const char *format_time(char text[FIGURE_SIZE], double seconds)
{
	static const char *const units[] = { "s", "ms", "us", "ns" };
	size_t power = 0;

	/* What would round to 1000 of the next unit stays in this one. */
	for (; seconds > 0 && seconds < 0.9995 && power + 1 < G_N_ELEMENTS(units); power++)
		seconds *= 1000;
	g_snprintf(text, FIGURE_SIZE, "%.*f %s",
		   seconds > 0 ? (seconds < 99.95) + (seconds < 9.995) : 0, seconds, units[power]);
	return text;
}

const char *format_cost(char text[FIGURE_SIZE], enum unit unit, bool is_time, double cost)
{
	if (is_time)
		return format_time(text, cost);
	if (cost >= 100)
		return format_value(text, unit, cost < 0x1p64 ? (uint64_t)round(cost) : UINT64_MAX);
	g_snprintf(text, FIGURE_SIZE, "%.3g%s", cost, unit == UNIT_BYTES ? " B" : "");
	return text;
}

const char *format_mean(char text[FIGURE_SIZE], double mean)
{
	if (mean >= 100)
		return format_cost(text, UNIT_SAMPLES, false, mean);
	if (mean > 0 && mean < 0.005)
		g_strlcpy(text, "<0.01", FIGURE_SIZE);
	else
		g_snprintf(text, FIGURE_SIZE, "%.*f", mean < 9.995 ? 2 : 1, mean);
	return text;
}

static char *shift_text(const struct table *table, double shift)
{
	const char *sign = shift > 0 ? "+" : "-";

	if (shift == 0)
		return g_strdup("0");
	return g_strconcat(sign, COST_TEXT(table->unit, table->costs_are_times, fabs(shift)), NULL);
}

bool table_divides(const struct table *table, unsigned int column)
{
	const struct column *divided = &table->columns[column];

	return table->per > 0 && (divided->kind == COLUMN_VALUE ||
				  (divided->kind == COLUMN_COUNT && divided->flags & IF_BYTES));
}

char *mix_text(const struct tally *tally)
{
	GString *text = g_string_new(NULL);
	struct tally left = *tally;

	for (;;) {
		int most = 0;
		double share;

		for (int state = 1; state <= STATE_UNKNOWN; state++)
			if (left.states[state] > left.states[most])
				most = state;
		share = percent(left.states[most], tally->value);
		if (share < MIX_MIN_PERCENT)
			return g_string_free(text, FALSE);
		g_string_append_printf(text, "%s%s %.0f%%", text->len ? " " : "",
				       most == STATE_UNKNOWN ? "unknown" : vmtop_state_key(most),
				       share);
		left.states[most] = 0;
	}
}

char *table_cell_text(const struct table *table, const struct row *row, unsigned int column)
{
	union cell cell = row->cells[column];

	if (cell_is_blank(&table->columns[column], cell))
		return g_strdup("");
	if (table_divides(table, column))
		return g_strdup(RATIO_TEXT(cell.integer, table->per));
	switch (table->columns[column].kind) {
	case COLUMN_NAME:
	case COLUMN_TEXT:
		return g_strdup(cell.text);
	case COLUMN_ID:
		return g_strdup_printf("%" PRIu64, cell.integer);
	case COLUMN_COUNT:
		return g_strdup(COUNT_TEXT(cell.integer));
	case COLUMN_VALUE:
		return g_strdup(VALUE_TEXT(table->unit, cell.integer));
	case COLUMN_BYTES:
		return g_strdup(BYTES_TEXT(cell.integer));
	case COLUMN_FLAG:
		return g_strdup(cell.integer ? "yes" : "no");
	case COLUMN_PERCENT:
		return g_strdup_printf("%.1f%%", cell.number);
	case COLUMN_CHANGE:
		return fabs(cell.number) < 0.05 ? g_strdup("0.0") :
						  g_strdup_printf("%+.1f", cell.number);
	case COLUMN_GROWTH:
		return fabs(cell.number) < 0.05 ? g_strdup("0.0%") :
						  g_strdup_printf("%+.1f%%", cell.number);
	case COLUMN_COST:
		return g_strdup(COST_TEXT(table->unit, table->costs_are_times, cell.number));
	case COLUMN_SHIFT:
		return shift_text(table, cell.number);
	case COLUMN_SECONDS:
		return g_strdup_printf("%.3f s", cell.number);
	case COLUMN_MS:
		return g_strdup_printf("%.*f ms", table->ms_decimals, cell.number);
	case COLUMN_MEAN:
		return g_strdup(MEAN_TEXT(cell.number));
	case COLUMN_MIX:
		return mix_text(&row->tally);
	default:
		return g_strdup("");
	}
}
