/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A target that is some threads. Their processes are sampled as usual, and the other threads'
 * samples are dropped. The chosen threads' clocks take the place of the process's, so the books
 * balance, and CPU time and lost samples are theirs alone.
 */
#ifndef SESSION_THREADS_CHOSEN_H
#define SESSION_THREADS_CHOSEN_H

#include "session/process_set.h"

/* Makes the processes of the target's threads members, each with its member->threads. */
bool chosen_add_all(struct process_set *set, GError **error);

/* Reads the CPU time of the member's chosen threads. It never goes back, even as they end. */
uint64_t chosen_cpu_ns(struct member *member);

/* A thread's clock goes with it, so its last samples have to stand in for a last reading. */
void chosen_note_sample(struct member *member, pid_t tid, uint64_t time_ns, uint64_t used_ns);

/* Whether one still ran at the last reading. */
bool chosen_are_alive(const struct member *member);

/* Appends those to an array of pid_t. */
void chosen_list_alive(const struct member *member, GArray *tids);

/* Says in a profile whose samples it has. */
void chosen_note(struct profile *profile, const GArray *tids);

#endif
