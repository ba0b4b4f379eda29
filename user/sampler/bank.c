// SPDX-License-Identifier: GPL-2.0-only
#include "sampler/bank.h"

#include <glib.h>

/* Income is remembered for about this many reviews. */
#define RECENT_REVIEWS 8

/* A weight is chosen to clear the balance in this many reviews. With one, it would oscillate. */
#define CLEARING_REVIEWS 2

/* A bank holds what it could clear in this many times as long. Older time would be a guess. */
#define SAVED_HORIZONS 2

void bank_pay(struct bank *bank, int64_t ns)
{
	bank->balance_ns += ns;
	bank->recent_ns += ns;
}

uint64_t bank_spend(struct bank *bank, uint64_t periods, uint64_t period_ns)
{
	double worth = bank->fraction + bank->weight * (double)periods;
	uint64_t samples = (uint64_t)worth;

	bank->found_ns += (int64_t)(periods * period_ns);
	bank->fraction = worth - (double)samples;
	bank->balance_ns -= (int64_t)(samples * period_ns);
	return samples;
}

static double beyond_slack(int64_t ns, int64_t slack_ns)
{
	return (double)(ns - CLAMP(ns, -slack_ns, slack_ns));
}

int64_t bank_review(struct bank *bank, const struct bank_review *review)
{
	int64_t elapsed = (int64_t)review->elapsed_ns, slack = (int64_t)review->slack_ns;
	/* A bank that several threads share can earn more than the time that passes. */
	int64_t horizon = CLEARING_REVIEWS * MAX(elapsed, bank->recent_ns / RECENT_REVIEWS);
	int64_t excess = MAX(bank->balance_ns - slack - SAVED_HORIZONS * horizon, 0);
	double missed, imbalance;

	bank->balance_ns -= excess;
	/* Adding to the divisor keeps a few polls from having much of a say. */
	missed = beyond_slack(bank->recent_ns - bank->found_ns, slack) /
		 (double)(bank->found_ns + elapsed);
	imbalance = beyond_slack(bank->balance_ns, slack) / (double)horizon;
	bank->weight = CLAMP(1 + missed + imbalance, 0, review->weight_max);
	bank->recent_ns -= bank->recent_ns / RECENT_REVIEWS;
	bank->found_ns -= bank->found_ns / RECENT_REVIEWS;
	return excess;
}

/* That is an eighth of one thread's time. */
bool bank_is_busy(const struct bank *bank, const struct bank_review *review)
{
	return bank->recent_ns >= (int64_t)review->elapsed_ns;
}
