/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A live run: follows the target's processes, samples them and feeds profiles.
 *
 * The work is done by sources on GLib's default main context, so the owner only has to run a
 * main loop. Samples are named there, within milliseconds: do not block that loop for long.
 */
#ifndef SESSION_SESSION_H
#define SESSION_SESSION_H

#include "profile/sample.h"

#define DEFAULT_FREQUENCY 199
#define MAX_FREQUENCY 10000

enum command_output {
	COMMAND_KEEPS_TERMINAL,
	COMMAND_TO_STDERR, /* its standard output goes to standard error */
	COMMAND_CAPTURED,  /* no input; its output is kept for session_command_output() */
};

/*
 * The target is what the user asked to profile: one of pids, threads, a name, -a and a command.
 * perf's may have both -a and a command.
 */
struct target_options {
	GArray *pids; /* of pid_t, or NULL */
	/* Of pid_t, or NULL: only these threads. Any @pids just say whose they must be. */
	GArray *tids;
	const char *name;
	bool all;
	char **command;
	bool no_children;
	enum command_output command_output;

	/*
	 * Stock perf records it. It then needs no VM, lasts until the session is stopped, and has its
	 * command held at the first instruction until session_release_command().
	 */
	bool is_perfs;
};

static inline bool target_has_children(const struct target_options *target)
{
	return !target->no_children && !target->tids;
}

/* How much of what stock perf records is the module's event, vmtop:sample. */
enum module_use {
	MODULE_UNUSED,
	MODULE_AMONG_EVENTS, /* so the module is taught each process */
	MODULE_ONLY_EVENT,   /* and it captures too, for the runtimes that it reads */
};

struct session_options {
	struct target_options target;
	unsigned int frequency; /* 0 for the default */
	double duration;	/* in seconds; 0 for no limit */
	const char *backend;	/* NULL or "auto" for the first that works */
	enum unit unit;		/* what --event counts */
	const char *event;	/* under UNIT_EVENTS, its name as perf spells it */
	uint32_t event_period;	/* -c: one of this many is sampled; 0 if that was not given */
	bool native;
	bool wall;
	bool latency; /* --event latency, whose unit is UNIT_SAMPLES */
	bool uri;
	bool uri_is_optional;  /* it is no news if the target has no routes */
	bool counts_in_flight; /* read GAUGE_IN_FLIGHT */
	bool audiences;	       /* find out who may see each process; otherwise it is ROOT_ALONE */
	bool no_watchpoints;   /* leave the debug registers to another session */

	/*
	 * If this is set, the session has no clock, and samples only on the events that it has
	 * borrowed. Each sample comes here as well as to the profiles, not always in order of time.
	 * perf does the counting, so no books are kept.
	 */
	void (*on_sample)(void *client, const struct sample *sample, uint64_t time_ns);
	void *client;
	enum module_use module_use;
	bool needs_module; /* its event was asked for by name */
	bool borrows_breakpoint;
};

enum session_end {
	SESSION_RUNNING,
	SESSION_TIMED_OUT,
	SESSION_TARGET_ENDED,
	SESSION_STOPPED,
};

struct session;

/* Attaches, or launches the command. Sampling has begun on return. */
struct session *session_start(const struct session_options *options, GError **error);

/* Ends a launched command that still runs; attached processes are left alone. */
void session_free(struct session *session);

/* perf/borrow.c: for a session that has on_sample. */

/* Takes a sample just before each one that process @perf writes, on the events that it has open. */
bool session_borrow_events(struct session *session, pid_t perf, GError **error);

/* Lets a held command run. Do not run the main loop before this. */
void session_release_command(struct session *session);

/* The pids, in order, of the processes that have a VM now. Free the array. */
GArray *session_vm_pids(const struct session *session);

/* The launched command, or NULL. It belongs to the session. */
struct launch *session_launch(const struct session *session);

/* session.c */

/*
 * Adds everything from now on to @profile. An empty profile starts now, and samples that are still
 * pending go to the other profiles, so feed a new profile before unfeeding the one that it follows.
 * A profile that has a start time, such as a copy, keeps it. No sample is missed if the first
 * profile is fed before the main loop runs.
 */
void session_feed(struct session *session, struct profile *profile);

/*
 * The same, for the processes that @wants picks, which is asked again whenever one may have
 * changed. Nothing of the others reaches the profile, except in its notes and its lost samples.
 */
typedef bool process_test(const struct profile_process *process, void *data);
void session_feed_some(struct session *session, struct profile *profile, process_test *wants,
		       void *data);

void session_unfeed(struct session *session, struct profile *profile);

/* Brings the fed profiles up to this moment: samples, duration, lost count and facts. */
void session_sync(struct session *session);

/* @ended is called once, from the main loop, after a last sync, whatever ends the session. */
void session_on_end(struct session *session, void (*ended)(void *data), void *data);
void session_stop(struct session *session);
enum session_end session_end(const struct session *session);

/*
 * Runs a main loop until the session ends or SIGINT, SIGTERM or SIGHUP stops it.
 * Fails as session_check() does.
 */
bool session_run(struct session *session, GError **error);

/* Fails, saying why, if the session has ended without ever finding a VM that it could read. */
bool session_check(const struct session *session, GError **error);

/* The launched command's exit status as a shell gives it; 0 if there is none or it still runs. */
int session_command_status(const struct session *session);

/* The last few lines that a COMMAND_CAPTURED command wrote, raw. */
const char *session_command_output(const struct session *session);

/* interrupt.c: the signals that ask vmtop to end in good order: SIGINT, SIGTERM and SIGHUP. */

/* Has the main loop call @stop for each of these signals. Call it only once. */
void interrupt_catch(GSourceFunc stop, void *data);

/*
 * Stops calling @stop. SIGINT and SIGTERM become fatal again only a second later, and SIGHUP never
 * does: timeout(1) and a hang-up both send their signal twice, and the second one must not kill
 * vmtop while it writes the result.
 */
void interrupt_release(void);

/* The first of these signals that came, or 0. */
int interrupt_signal(void);

#endif
