/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Makes the samples that polls give add up to the time that the kernel counted.
 *
 * A poll sees what a thread is doing at one instant, while the kernel reports how long it has run
 * only later and in scheduler ticks. Charging that time to the poll that first sees it would blame
 * whatever came next, often a sleep. So the time is paid into a bank, and spent by the polls that
 * find the thread in the matching state.
 *
 * If every such poll could be used, a period for each would be right. Some cannot, so each is
 * weighted by how much of the recent income the polls have missed, and by the balance. That weight
 * is set only at reviews, which come by the clock. Were it to follow the balance from poll to poll,
 * the start of each burst of work would outweigh its end.
 */
#ifndef SAMPLER_BANK_H
#define SAMPLER_BANK_H

#include <stdbool.h>
#include <stdint.h>

struct bank {
	int64_t balance_ns;
	int64_t recent_ns; /* a sum of its income, in which older payments count for less */
	int64_t found_ns;  /* likewise, of the time that its polls stood for before weighting */
	double weight;
	double fraction; /* of a sample, carried over to the next poll */
};

#define EMPTY_BANK ((struct bank){ .weight = 1, .fraction = 0.5 })

struct bank_review {
	uint64_t elapsed_ns; /* since the last review */
	uint64_t slack_ns;   /* a balance of this size only shows when the last poll fell */
	unsigned int weight_max;
};

void bank_pay(struct bank *bank, int64_t ns);

/* The samples for a poll that stands for so many periods. */
uint64_t bank_spend(struct bank *bank, uint64_t periods, uint64_t period_ns);

/* Sets the weight. Returns, and takes out, the time that is too much to be spent soon. */
int64_t bank_review(struct bank *bank, const struct bank_review *review);

/* Whether it has lately had enough income for its balance to say more than chance does. */
bool bank_is_busy(const struct bank *bank, const struct bank_review *review);

#endif
