/* SPDX-License-Identifier: GPL-2.0-only */
/* The processes that a target stands for, as they come and go, and the VMs in them. */
#ifndef SESSION_PROCESS_SET_H
#define SESSION_PROCESS_SET_H

#include "base/audience.h"
#include "base/throttle.h"
#include "runtime/runtime.h"
#include "session/books.h"
#include "session/session.h"

/* How often a process that has just started is searched: luajit opens its VM within a few ms. */
#define REFRESH_MIN_NS NSEC_PER_MSEC

/* How long a new process is given to open its VM before it counts as having none. */
#define START_UP_NS NSEC_PER_SEC

/* How long a command that is launched only to be inspected may take to open a VM. */
#define LAUNCH_PATIENCE_NS (30 * NSEC_PER_SEC)

/* launch.c: a command that vmtop starts. */

struct launch {
	pid_t pid;
	bool ended, is_held, is_helper;
	int status; /* as a shell gives it */
	int output_fd;
	guint output_source;
	GString *output;
};

/* Lets vmtop open many descriptors. A launched command gets the old limit back. */
bool launch_raise_file_limit(GError **error);

struct launch *launch_start(char **command, enum command_output output, GError **error);

/* The same, but the command waits at its first instruction, and dies if vmtop does meanwhile. */
struct launch *launch_held(char **command, enum command_output output, GError **error);
void launch_release(struct launch *launch);

/* Keeps the status of a child that was started in another way, and that is no part of a target. */
struct launch *launch_helper(pid_t pid);
bool launch_is_helper(pid_t pid);

/* Collects the children that have ended, orphans among them. Returns whether @launch is one. */
bool launch_reap(struct launch *launch);

/* Asks a command that still runs to end, and waits a little for that. */
void launch_free(struct launch *launch);

/* process_set.c */

/* Whether a process has had a VM, which decides whether its time is counted. */
enum vm_history {
	VM_NEVER,
	VM_IN_FORK, /* which is forgotten if the fork goes on to run another program */
	VM_OWN,
};

struct member {
	struct process *process;
	bool is_root;	/* the user named it, or vmtop launched it */
	bool is_wanted; /* else it is only watched, in case it takes the name that --name asks for */
	bool is_launched;	/* it is the target's command, or descends from that */
	bool has_code;		/* a runtime is loaded, though it may have no VM that can be read */
	GError *error;		/* why it has no runtime */
	uint64_t due_ns;	/* when to refresh it next */
	struct throttle search; /* of the last search for a VM */
	uint64_t refreshed_cpu_ns;
	enum vm_history history;
	const struct runtime_info *last_runtime; /* set unless the history is VM_NEVER */
	bool has_called_exec;
	bool is_unreadable;	       /* the last search found a VM, and could not read it */
	GArray *threads;	       /* see threads/chosen.h; NULL unless the target is threads */
	struct cpu_reading cpu;	       /* the latest */
	struct cpu_reading without_vm; /* just before the last search that found no VM */

	/* Only a session uses these. */
	bool wants_audience;
	struct audience audience;
	bool is_announced; /* the profiles have been told of it since it was last attached to */
	bool followed, refusal_noted;
	struct account account;
	struct throttle counting; /* of its requests in flight */
	uint64_t counted_cpu_ns;  /* its CPU time at the last count */
	GArray *held;		  /* see held.c; or NULL */
	uint64_t unheld;	  /* waiting samples that it had no room for */
};

static inline bool member_is_counted(const struct member *member)
{
	return member->history != VM_NEVER;
}

struct process_set {
	const struct target_options *target;
	bool wants_native; /* of every member, from before its first sample is named */
	bool wants_audiences;
	uint64_t turn_ns; /* unless 0, a refresh leaves the members that remain after this long */
	struct launch *launch; /* the target's command, or NULL */
	GHashTable *members;   /* by pid */
	GHashTable *outsiders; /* pids that are known not to belong */
	pid_t last_pid;	       /* the last that the kernel had given out, at the last discovery */
	bool has_dropped;      /* a member has ended since the last discovery, so its pid is free */
	bool found_vm;
	GError *error; /* the reason for having found none, from the attach that got furthest */
	enum attach_result best_result;

	/* Called before a member loses its runtime or is dropped. */
	void (*leaving)(void *client, struct member *member, bool ended);
	void *client;
};

struct process_set *process_set_new(const struct target_options *target);
void process_set_free(struct process_set *set);

/*
 * Takes in the processes that the target names now, and attaches to their VMs. Fails if it names
 * none that has one, except for -a.
 */
bool process_set_attach_all(struct process_set *set, GError **error);

/* Launches the target's command. process_set_free() ends it. */
bool process_set_launch(struct process_set *set, enum command_output output, GError **error);

/*
 * Keeps the set up to date, every @step_ns, until @is_done says so, the target ends or the clock
 * reaches @deadline_ns. @is_done may be NULL. For a launched command, it runs the main loop too.
 */
void process_set_wait(struct process_set *set, uint64_t step_ns, uint64_t deadline_ns,
		      bool (*is_done)(const struct process_set *set, void *data), void *data);

struct member *process_set_member(struct process_set *set, pid_t pid);

/* Adds a process that is known to belong. NULL if it has ended. */
struct member *process_set_add(struct process_set *set, pid_t pid, GError **error);

/* Adds any that have appeared in /proc. Returns whether there was one. */
bool process_set_discover(struct process_set *set, bool even_if_no_fork);

/* Updates member->cpu. False if the process has gone. */
bool process_set_read_cpu(struct member *member);

/* Tries to attach to a member now. */
void process_set_attach(struct process_set *set, struct member *member);

/* Detaches from a member that has called exec, and restarts its age. */
void process_set_exec(struct member *member);

/* Refreshes the members that are due, and drops those that have ended. Returns the next time due. */
uint64_t process_set_refresh(struct process_set *set);

/* The members, those that have a runtime, or those that have had one, by pid. Free the array. */
GPtrArray *process_set_members(const struct process_set *set);
GPtrArray *process_set_attached(const struct process_set *set);
GPtrArray *process_set_counted(const struct process_set *set);

/* Whether a member is left out although it has, may have or was said to have a VM. */
bool process_set_has_refused(const struct process_set *set, const struct member *member);

/* Whether a process that has had a VM is left, or one may yet come. */
bool process_set_is_alive(const struct process_set *set);

/* Fails with the reason why no VM has been found, if none has. */
bool process_set_check(const struct process_set *set, GError **error);

#endif
