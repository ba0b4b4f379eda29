/* SPDX-License-Identifier: GPL-2.0-only */
/* A back end: something that interrupts or watches processes and delivers sample records. */
#ifndef SAMPLER_SAMPLER_H
#define SAMPLER_SAMPLER_H

#include "base/registry.h"
#include "process/process.h"
#include "profile/profile.h"
#include "sampler/count.h"

#include <vmtop/record.h>

/* How long a record may wait in a ring. What it points at may be freed meanwhile. */
#define SAMPLER_DRAIN_MS 20

#define ALL_RUNTIMES (~0U)

struct sampler_request {
	unsigned int frequency;
	uint64_t period_ns; /* from sampler_period() */
	unsigned int
		poll_share; /* unless 0, a poller takes at most a part in so many of the time */
	enum unit unit;
	/* Under UNIT_EVENTS: its name, and -c or -F. With neither, the back end sets the pace. */
	const char *event;
	uint32_t event_period, event_frequency;
	bool native;
	bool children;		     /* follow forks */
	bool launches;		     /* the target is the next process that vmtop starts */
	bool borrows_events;	     /* it samples when stock perf does, with no clock of its own */
	const GArray *tids;	     /* of pid_t: other threads' samples will be dropped; or NULL */
	const uint64_t *deadline_ns; /* no samples are due after this; NULL outside a session */

	/* Takes a record of any kind. It is valid, up to its data_size, until the call returns. */
	void (*deliver)(void *client, const struct vmtop_record *record);
	/* For any --event but cpu, takes a counter's reading and its sample, or NULL. */
	void (*count)(void *client, const struct count_reading *reading,
		      const struct vmtop_record *record);
	void *client;
};

static inline bool has_clock(const struct sampler_request *request)
{
	return request->unit == UNIT_SAMPLES && !request->borrows_events;
}

/* A back end's own state starts with this. */
struct sampler {
	const struct backend *backend;
	struct sampler_request request;
	uint64_t lost;	    /* samples that were due and were not delivered, in all */
	uint64_t lost_seen; /* the client's own: @lost as of its last drain */
	uint64_t skipped;   /* stacks that were not taken, of hits that were counted all the same */
	const char *gap;    /* a note on events that are missing and cannot be counted; or NULL */
};

struct backend {
	const char *name;
	int preference;	       /* --backend auto tries the lowest first */
	unsigned int runtimes; /* a bit for each enum vmtop_runtime that it can sample */
	bool polls;	       /* it looks from outside, and so has no registers */
	bool reports_forks; /* delivers VMTOP_FORK and VMTOP_EXEC, so /proc need not be watched */

	/*
	 * Fails if the back end does not work here or cannot serve the request. From then on it
	 * delivers records by itself, from sources on the default main context.
	 */
	struct sampler *(*open)(const struct sampler_request *request, GError **error);
	void (*close)(struct sampler *sampler);

	/*
	 * Starts on all threads of a process, which may have no runtime yet, or takes up a change
	 * in process->config. The process stays valid until forget(). Neither delivers records,
	 * and neither is called while one is being delivered. forget() may give last counts.
	 */
	bool (*follow)(struct sampler *sampler, struct process *process, GError **error);
	void (*forget)(struct sampler *sampler, struct process *process);

	/* Delivers what is waiting, and brings the lost count up to date. */
	void (*drain)(struct sampler *sampler);

	/*
	 * For borrows_events: from now on takes a sample, of value 1, just before each one that this
	 * event of perf's writes. It does not keep @fd. NULL if the back end cannot borrow.
	 */
	bool (*borrow)(struct sampler *sampler, int fd, GError **error);

	/* Optional. Opens its clocks again, as a CPU loses its perf events when it goes offline. */
	void (*restart)(struct sampler *sampler);

	/*
	 * One that counts takes its uprobes out of the target. The waiting sampler counts as lost
	 * what no poll has stood for. A last drain may follow.
	 */
	void (*stop)(struct sampler *sampler);

	/* For one that counts: continues a process, given the value of its VMTOP_PAUSED record. */
	void (*resume)(struct sampler *sampler, pid_t pid, uint64_t ticket);
};

DECLARE_REGISTRY(backends, struct backend);

/* Samples threads that are off the CPU. It runs beside a back end, for --wall. */
extern const struct backend waiting_backend;

/* The period for a rate, made a little longer where it would lock step with periodic work. */
uint64_t sampler_period(unsigned int frequency);

/* A power of two within the bounds, with room for the records of @cpus CPUs between drains. */
size_t sampler_ring_size(const struct sampler_request *request, unsigned int cpus, size_t least,
			 size_t most);

/* Fails if the kernel would throttle this rate, and so lose samples. */
bool sampler_rate_allowed(const struct sampler_request *request, GError **error);

/* Opens the back end of this name, or for NULL or "auto" the first that serves all @runtimes. */
struct sampler *sampler_open(const char *name, unsigned int runtimes,
			     const struct sampler_request *request, GError **error);

/* kernel_version.c: whether it is safe to read user memory from inside this kernel. */

#define KERNELS_WITHOUT_DEADLOCK "Linux 6.1.36 or a later 6.1, or 6.3.10 or later"

/* The arguments are `uname -r`, `uname -v`, and /proc/version_signature or NULL. */
bool kernel_can_deadlock(const char *release, const char *version, const char *signature);

/* Fails, with a message about @backend, if the running kernel can deadlock. */
bool kernel_check_deadlock(const char *backend, GError **error);

#endif
