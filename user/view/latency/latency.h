/* SPDX-License-Identifier: GPL-2.0-only */
/* Where requests wait, in a profile of latency. */
#ifndef VIEW_LATENCY_LATENCY_H
#define VIEW_LATENCY_LATENCY_H

#include "view/view.h"

/* For waits_table(): whose waits it lists. Any other number is the id of one route. */
#define ALL_WAITS UINT32_MAX
#define REQUEST_WAITS (UINT32_MAX - 1)
#define TIMER_WAITS (UINT32_MAX - 2)

/*
 * A row for each call that waits and each line that led to it, with timers apart from requests.
 * Subject: the line's function, or NO_FUNCTION. Shares are of all that is @whose, running or not.
 * Keys: share, in_flight, value, call, label, through, timer.
 */
struct table *waits_table(const struct selection *selection, uint32_t whose);

/* Says how many requests are in flight and where their time goes, for up to @routes routes too. */
void latency_say(struct report *report, unsigned int routes);

/* Whether some selected process is one whose requests wait outside its VM: nginx or Tarantool. */
bool selection_has_server(const struct selection *selection);

#endif
