/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * How much a profile of latency knows. With many requests in flight, a look reads only a random
 * part of them, and each stack that it reads stands for several.
 */
#ifndef PROFILE_LATENCY_LOOKS_H
#define PROFILE_LATENCY_LOOKS_H

#include "profile/filter.h"

/* How many stacks of equal weight the selection's shares are worth, as a picture of this run. */
double selection_latency_draws(const struct selection *selection);

/*
 * How far chance may have moved each selected bucket's value from one run to another, as an array
 * of variances in the order of selection->buckets. With @joins_looks, successive looks that find a
 * request in one place are one draw. The caller frees the array.
 */
double *selection_latency_variances(const struct selection *selection, bool joins_looks);

#endif
