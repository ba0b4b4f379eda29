// SPDX-License-Identifier: GPL-2.0-only
#include "session/books.h"

#include <glib.h>
#include <math.h>

/* The books are looked at again and again, so chance gets many tries at passing this. */
#define STANDARD_DEVIATIONS 4

/* The first and the last tick can each fall just outside the time that was read. */
#define EDGE_SAMPLES 2

/* Past this variance the books start afresh, or a long run would hide ever larger losses. */
#define VARIANCE_MAX 250000

void account_read(struct account *account, struct cpu_reading reading, uint64_t deadline_ns)
{
	struct cpu_reading last = account->last;
	uint64_t used_ns = reading.cpu_ns - last.cpu_ns;

	if (reading.time_ns <= last.time_ns || reading.cpu_ns < last.cpu_ns)
		return;
	if (reading.time_ns > deadline_ns) {
		double before_ns = (double)(deadline_ns - MIN(deadline_ns, last.time_ns));

		used_ns = (uint64_t)((double)used_ns * before_ns /
				     (double)(reading.time_ns - last.time_ns));
	}
	account->used_ns += used_ns;
	account->debt_ns += (int64_t)(used_ns - account->unread_ns);
	account->unread_ns = 0;
	account->last = reading;
}

void account_pay(struct account *account, uint64_t time_ns, uint64_t samples, uint64_t period_ns,
		 bool by_chance)
{
	if (time_ns > account->last.time_ns)
		account->unread_ns += samples * period_ns;
	else
		account->debt_ns -= (int64_t)(samples * period_ns);
	account->has_samples = true;
	if (by_chance)
		account->variance += (double)(samples * samples);
}

void account_close(struct account *account)
{
	account->used_ns += account->unread_ns;
	account->last.cpu_ns += account->unread_ns;
	account->unread_ns = 0;
}

void books_enter(struct books *books, struct account *account)
{
	books->debt_ns += account->debt_ns;
	books->variance += account->variance;
	account->debt_ns = 0;
	account->variance = 0;
}

void books_excuse(struct books *books, uint64_t lost)
{
	books->debt_ns -= (int64_t)(lost * books->period_ns);
}

/* The 1 is for brief bursts of which no tick has hit any, and so left no sign of chance. */
static int64_t margin_ns(const struct books *books, uint64_t doubt_ns)
{
	double samples = EDGE_SAMPLES + STANDARD_DEVIATIONS * sqrt(books->variance + 1);

	return (int64_t)(samples * (double)books->period_ns) + (int64_t)doubt_ns;
}

bool books_are_short(const struct books *books, uint64_t doubt_ns)
{
	return books->debt_ns > margin_ns(books, doubt_ns);
}

uint64_t books_settle(struct books *books, uint64_t doubt_ns, bool is_last)
{
	int64_t margin = margin_ns(books, doubt_ns), period = (int64_t)books->period_ns;
	/* A poll may yet pay for recent time, so a debt is lost only if it has lasted a round. */
	int64_t lasting = is_last ? books->debt_ns : MIN(books->debt_ns, books->earlier_debt_ns);
	int64_t lost = 0;

	/* Once some have been lost, what remains at the end is no longer put down to chance. */
	if (lasting > margin || (is_last && books->has_lost && lasting > 0)) {
		lost = lasting / period;
		books->debt_ns -= lost * period;
		books->variance = 0;
		books->has_lost = true;
	}
	/* Too many samples now must not make up for a loss later. */
	books->debt_ns = MAX(books->debt_ns, -margin);
	if (books->variance > VARIANCE_MAX) {
		books->debt_ns /= 2;
		books->variance /= 4;
	}
	books->earlier_debt_ns = books->debt_ns;
	return lost;
}
