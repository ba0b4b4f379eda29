// SPDX-License-Identifier: GPL-2.0-only
/*
 * Chooses a random part of items that come one at a time, in a number that is not known beforehand.
 *
 * The stride comes from the last round's total. Whether an item is chosen depends only on what came
 * before it, so the weights of the chosen add up, on average, to the total for any kind of item.
 */
#include "runtime/luajit/flight/nginx/worker.h"

#include <math.h>

#define STRIDE_MAX (1 << 20)

void thinning_begin(struct thinning *thinning, double budget)
{
	double stride = ceil(thinning->offered / budget);

	*thinning = (struct thinning){ .stride = (unsigned int)CLAMP(stride, 1, STRIDE_MAX),
				       .budget = budget };
}

static void begin_run(struct thinning *thinning)
{
	/* There are far more than in the last round. */
	if (thinning->spent >= 2 * thinning->budget) {
		thinning->stride = MIN(4 * thinning->stride, STRIDE_MAX);
		thinning->spent = thinning->budget;
	}
	thinning->chosen = g_random_int_range(0, (gint32)thinning->stride);
}

double thinning_take(struct thinning *thinning, double weight, double size)
{
	bool is_chosen;

	if (!thinning->position)
		begin_run(thinning);
	is_chosen = thinning->position == thinning->chosen;
	thinning->position = (thinning->position + 1) % thinning->stride;
	thinning->offered += size;
	if (!is_chosen)
		return 0;
	thinning->spent += size;
	return weight * thinning->stride;
}
