/* SPDX-License-Identifier: GPL-2.0-only */
/* The processes that a target stands for, as they come and go, and the VMs in them. */
#ifndef SESSION_PROCESS_SET_H
#define SESSION_PROCESS_SET_H

#include "runtime/runtime.h"
#include "session/session.h"

struct member {
	struct process *process;
	bool is_root;	/* the user named it, or vmtop launched it */
	bool is_wanted; /* else it is only watched, in case it takes the name that --name asks for */
	bool has_code;	/* a runtime is loaded, though it may have no VM that can be read */
	GError *error;	/* why it has no runtime */
	uint64_t due_ns; /* when to look at it next */
	uint64_t visited_cpu_ns;

	/* The session's own. */
	bool followed, announced;
	uint64_t cpu_ns;
};

struct process_set {
	const struct target_options *target;
	bool wants_native;     /* of every member, from before its first sample is named */
	pid_t adopter;	       /* its children are the target's orphans; or 0 */
	GHashTable *members;   /* by pid */
	GHashTable *strangers; /* pids that are known not to belong */
	pid_t last_pid;
	bool has_dropped; /* a member, since the last discovery: its pid may be another's by now */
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

struct member *process_set_member(struct process_set *set, pid_t pid);

/* Adds a process that is known to belong. NULL if it has ended. */
struct member *process_set_add(struct process_set *set, pid_t pid, GError **error);

/* Adds any that have appeared in /proc. Returns whether there was one. */
bool process_set_discover(struct process_set *set, bool even_if_no_fork);

/* Tries to attach to a member now. */
void process_set_attach(struct process_set *set, struct member *member);

/* Treats a member as a new program. */
void process_set_exec(struct member *member);

/* Looks at the members that are due, and drops those that have ended. Returns the next time due. */
uint64_t process_set_visit(struct process_set *set);

/* The members, or those that have a runtime, by pid. The caller frees the array. */
GPtrArray *process_set_members(const struct process_set *set);
GPtrArray *process_set_attached(const struct process_set *set);

/* Whether a member is left out although it has, may have or was said to have a VM. */
bool process_set_has_refused(const struct process_set *set, const struct member *member);

/* Whether a VM is left, or one may yet come. */
bool process_set_is_alive(const struct process_set *set);

/* Fails with the reason why no VM has been found, if none has. */
bool process_set_check(const struct process_set *set, GError **error);

#endif
