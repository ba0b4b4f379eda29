/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Watches the compilers of a session's processes, for the facts of ABORTS_TOPIC. watch.c ties that
 * to the session, compilers.c decides which threads of a process have watchpoints and when, and
 * gate.c holds a launched command back until it has its first.
 */
#ifndef SESSION_WATCH_WATCH_H
#define SESSION_WATCH_WATCH_H

#include "runtime/watcher.h"
#include "session/state.h"

struct compiler_probe;

/* watch.c. Each function takes NULL for a session that watches nothing. */

/* Call before a command is launched. */
struct jit_watch *jit_watch_new(struct session *session);
void jit_watch_free(struct jit_watch *watch);

/* These go around a round of upkeep. The second returns when it next needs one. */
void jit_watch_begin_round(struct jit_watch *watch);
uint64_t jit_watch_end_round(struct jit_watch *watch);

/* Call once a sample has been named. Time that a watchpoint has taken is made the compiler's. */
void jit_watch_note_sample(struct jit_watch *watch, struct member *member,
			   const struct vmtop_record *sample, struct labels *labels);

/* Call before a member loses its runtime. */
void jit_watch_forget(struct jit_watch *watch, struct member *member);

/* Adds to the profiles all that has been seen. If the session has ended, so does the watching. */
void jit_watch_sync(struct jit_watch *watch);

/* compilers.c: the watchpoints of one process, which must keep its runtime meanwhile. */

struct compilers *compilers_new(struct compiler_probe *probe, struct process *process);
void compilers_free(struct compilers *compilers);

/* Notes which thread runs which VM. Returns whether that is news, which calls for an update. */
bool compilers_note_sample(struct compilers *compilers, const struct vmtop_record *sample);

/* Whether a sample was taken in the handling of a hit. */
bool compilers_caused(const struct compilers *compilers, const struct vmtop_record *sample);

/* What the session knows at an update. */
struct occasion {
	bool is_before_run; /* what VMs have done so far is no part of any profile */
	bool is_last;
	struct process *parent; /* of which the process is a fork; or NULL */
	pid_t maker;		/* the thread that has made a new VM, or 0 if that is not known */
};

/* Follows the process's VMs and threads, and keeps the cost within the caps. */
void compilers_update(struct compilers *compilers, const struct occasion *occasion);

struct coverage {
	uint64_t since_ns; /* when the first watchpoint was placed, or 0 */
	bool from_start;
	const char *gap; /* why something may have been missed since the last call; or NULL */
};

struct coverage compilers_coverage(struct compilers *compilers);

/* gate.c */

/*
 * Call just before the command is launched. NULL if it cannot be paused. With @guards_exits, it is
 * also paused before it frees a VM or ends, for a round in which its samples are named.
 */
struct gate *gate_new(struct compiler_probe *probe, struct process_set *processes,
		      bool guards_exits);
void gate_free(struct gate *gate);
void gate_note_pause(struct gate *gate, const struct vmtop_record *record);

/* If the command is paused, makes it due for a refresh. Call before the back end is drained. */
void gate_begin_round(struct gate *gate);

/* After that refresh, moves the breakpoints on, or gives their registers back if it has a VM. */
void gate_advance(struct gate *gate);

/* The thread that is about to enter a VM, if this round has the process @pid paused; or 0. */
pid_t gate_paused_thread(const struct gate *gate, pid_t pid);

/* Continues the command. Returns when the gate next needs a round. */
uint64_t gate_end_round(struct gate *gate);

#endif
