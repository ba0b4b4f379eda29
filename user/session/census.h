/* SPDX-License-Identifier: GPL-2.0-only */
/* The processes that a target stands for, as they come and go, and the VMs in them. */
#ifndef SESSION_CENSUS_H
#define SESSION_CENSUS_H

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

struct census {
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

struct census *census_new(const struct target_options *target);
void census_free(struct census *census);

/*
 * Takes in the processes that the target names now, and attaches to their VMs. Fails if it names
 * none that has one, except for -a.
 */
bool census_take(struct census *census, GError **error);

struct member *census_member(struct census *census, pid_t pid);

/* Adds a process that is known to belong. NULL if it has ended. */
struct member *census_add(struct census *census, pid_t pid, GError **error);

/* Adds any that have appeared in /proc. Returns whether there was one. */
bool census_discover(struct census *census, bool even_if_no_fork);

/* Tries to attach to a member now. */
void census_attach(struct census *census, struct member *member);

/* Treats a member as a new program. */
void census_exec(struct member *member);

/* Looks at the members that are due, and drops those that have ended. Returns the next time due. */
uint64_t census_visit(struct census *census);

/* The members, or those that have a runtime, by pid. The caller frees the array. */
GPtrArray *census_members(const struct census *census);
GPtrArray *census_attached(const struct census *census);

/* Whether a member is left out although it has, may have or was said to have a VM. */
bool census_has_refused(const struct census *census, const struct member *member);

/* Whether a VM is left, or one may yet come. */
bool census_is_alive(const struct census *census);

/* Fails with the reason why no VM has been found, if none has. */
bool census_check(const struct census *census, GError **error);

#endif
