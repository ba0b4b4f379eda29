// SPDX-License-Identifier: GPL-2.0-only
/*
 * This is a weighted longest common subsequence, filled in row by row. best[c] is the greatest
 * weight that the rows so far reach within the first c columns. Each row looks only at its own
 * band of columns, and bands never move backwards, so all beyond a band equals the band's last
 * cell. One byte for each cell records how it got its weight, and the matching is read off those
 * from the end.
 */
#include "runtime/luajit/trace/ir.h"

/* Bands are narrowed until all of them together have about this many cells. */
#define CELLS_MAX (1 << 20)

enum step {
	SKIP_ROW,
	SKIP_COLUMN,
	MATCH
};

/*
 * Narrows each band to the columns around the row's likely match, taking rows that share a band to
 * be spread evenly over it. It also makes sure that no band moves backwards.
 */
static void narrow_bands(struct align_row *rows, int count, int columns)
{
	int reach = MAX(CELLS_MAX / 2 / count, 8), low = 0, high = 0;

	for (int first = 0, end = 0; first < count; first = end) {
		struct align_row band = rows[first];

		while (end < count && rows[end].low == band.low && rows[end].high == band.high)
			end++;
		for (int i = first; i < end; i++) {
			int middle = band.low +
				     (int64_t)(band.high - band.low) * (i - first) / (end - first);

			low = MIN(MAX(low, MAX(band.low, middle - reach)), columns);
			high = MIN(MAX(high, MIN(band.high, middle + reach)), columns);
			high = MAX(high, low);
			rows[i] = (struct align_row){ low, high, ALIGN_UNMATCHED };
		}
	}
}

static void read_back(struct align_row *rows, int count, int column, const uint8_t *steps_end)
{
	for (int i = count; i--;) {
		const uint8_t *steps = steps_end - (rows[i].high - rows[i].low);

		column = MIN(column, rows[i].high);
		while (column > rows[i].low && steps[column - 1 - rows[i].low] == SKIP_COLUMN)
			column--;
		if (column > rows[i].low && steps[column - 1 - rows[i].low] == MATCH)
			rows[i].match = --column;
		steps_end = steps;
	}
}

void align(struct align_row *rows, int count, int columns, align_weight *weight, void *context)
{
	g_autofree int *best = g_new0(int, columns + 1);
	g_autofree uint8_t *steps = NULL;
	size_t cells = 0;
	int filled = 0;

	if (!count)
		return;
	narrow_bands(rows, count, columns);
	for (int i = 0; i < count; i++)
		cells += rows[i].high - rows[i].low;
	steps = g_malloc(cells + 1);

	cells = 0;
	for (int i = 0; i < count; i++) {
		int diagonal;

		for (; filled < rows[i].high; filled++)
			best[filled + 1] = best[filled];
		diagonal = best[rows[i].low];
		for (int column = rows[i].low; column < rows[i].high; column++) {
			int fit = weight(context, i, column), above = best[column + 1];
			enum step step = above >= best[column] ? SKIP_ROW : SKIP_COLUMN;

			best[column + 1] = MAX(above, best[column]);
			if (fit && diagonal + fit >= best[column + 1]) {
				best[column + 1] = diagonal + fit;
				step = MATCH;
			}
			steps[cells++] = step;
			diagonal = above;
		}
	}
	read_back(rows, count, columns, steps + cells);
}
