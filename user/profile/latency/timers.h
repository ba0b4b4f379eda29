/* SPDX-License-Identifier: GPL-2.0-only */
/* Background work in a profile of latency, which no client waits for. */
#ifndef PROFILE_LATENCY_TIMERS_H
#define PROFILE_LATENCY_TIMERS_H

#include "profile/filter.h"

/* The outermost frame of every sample of one of nginx's timers. */
#define TIMER_FRAME_NAME "[timer]"

bool bucket_is_timer(const struct profile *profile, const struct bucket *bucket);

/* The part of the selection's value that is of timers. */
uint64_t selection_timers(const struct selection *selection);

#endif
