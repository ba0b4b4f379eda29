/* SPDX-License-Identifier: GPL-2.0-only */
/* Checks of threads from outside, which tell what samples of the CPU leave open: see checks.c. */
#ifndef SESSION_STALLS_CHECKS_H
#define SESSION_STALLS_CHECKS_H

#include "process/schedstat.h"
#include "profile/stalls/finder.h"
#include "runtime/runtime.h"

#define CHECK_INTERVAL_US 20000

struct checked_thread {
	/* Whether it works for a host, and the evidence that stalls.c weighs at each update. */
	bool is_hosted;
	bool was_in_vm, was_in_host;
	int64_t host_us;
	unsigned int returns;

	/* The rest is as of the last check. */
	struct schedstat totals;
	bool is_asleep;	  /* as of @totals */
	bool was_awake;	  /* for all of the last interval */
	bool is_held_up;  /* it is hosted, and was in the VM when it was last found asleep */
	uint32_t request; /* that it was held up in */
	uint64_t idle_sp; /* the stack pointer of a sleep that holds nothing up, or 0 */
	bool idles_in_host;
	int64_t covered_us; /* the end of its last span */
	int64_t examined_us;
	uint64_t turn;		/* of its host's loop, if it was running or held up; or 0 */
	bool has_excused_sleep; /* in that turn */
	bool knows_sleeps;	/* its struct thread has the count of them as of @totals */
};

struct checked_process {
	uint64_t born_ns, cpu_ns;
	int64_t checked_us;
	GArray *threads;    /* of struct thread */
	GHashTable *by_tid; /* of struct checked_thread */
};

struct checker {
	struct stall_finder *finder;
	int64_t examine_us; /* how often a thread that sleeps briefly is examined */
	struct vmtop_probe probe;
	struct sample sample;
};

struct checked_process *checked_process_new(struct process *process);
void checked_process_free(void *data);
void checked_process_list_threads(struct checked_process *checked, struct process *process);

/* Gives the finder the spans of the time since the last check. */
void checker_check(struct checker *checker, struct checked_process *checked,
		   struct process *process);

/* A check says nothing of a thread that sleeps on. This makes up for that. */
void checker_flush(struct checker *checker, struct checked_process *checked,
		   struct process *process);

#endif
