/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The books, which hold the samples against the CPU time that the kernel has counted.
 *
 * A back end knows of only some of the samples that it misses. It is not told when the kernel
 * throttles its clock, when a CPU comes back online with no clock, or when a hypervisor delays a
 * tick. So each process has an account, where its CPU time is a debt and its samples pay that off.
 * A few times a second the accounts are added up, and a debt that chance cannot explain is lost.
 */
#ifndef SESSION_BOOKS_H
#define SESSION_BOOKS_H

#include <stdbool.h>
#include <stdint.h>

/* A reading of a process's CPU clock. */
struct cpu_reading {
	uint64_t cpu_ns, time_ns;
};

struct account {
	struct cpu_reading last;
	uint64_t used_ns;   /* CPU time up to the last reading that no gauge has yet */
	int64_t debt_ns;    /* CPU time less samples, both up to the last reading */
	uint64_t unread_ns; /* samples that were taken since the last reading */
	double variance;    /* of the number of samples, by chance */
	bool has_samples;
};

struct books {
	uint64_t period_ns;
	int64_t debt_ns;
	int64_t earlier_debt_ns; /* at the previous settlement */
	double variance;
	bool has_lost;
};

/* Of CPU time that may reach past @deadline_ns, only the part before it is owed. */
void account_read(struct account *account, struct cpu_reading reading, uint64_t deadline_ns);

/* @by_chance is whether a clock that is not the thread's own happened to fall on it. */
void account_pay(struct account *account, uint64_t time_ns, uint64_t samples, uint64_t period_ns,
		 bool by_chance);

/* Lets the last samples stand in for a reading, as when a process's clock has gone with it. */
void account_close(struct account *account);

/* Moves an account's debt into the books. */
void books_enter(struct books *books, struct account *account);

/* Takes samples that a back end itself has counted as lost. */
void books_excuse(struct books *books, uint64_t lost);

/* Whether the debt is beyond chance, and beyond the @doubt_ns by which readings may be out. */
bool books_are_short(const struct books *books, uint64_t doubt_ns);

/* Writes off what is lost, and returns it as a number of samples. */
uint64_t books_settle(struct books *books, uint64_t doubt_ns, bool is_last);

#endif
