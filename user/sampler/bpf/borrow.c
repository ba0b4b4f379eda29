// SPDX-License-Identifier: GPL-2.0-only
/* Attaches the programs of borrow.bpf.h to the events of stock perf. */
#include "sampler/bpf/bpf.h"

#include "base/error.h"
#include "sampler/bpf/sample.skel.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>

#define BORROWERS(programs)                                                                        \
	{                                                                                          \
		(programs)->progs.on_borrowed_counter, (programs)->progs.on_borrowed_tracepoint,   \
			(programs)->progs.on_borrowed_probe                                        \
	}

void borrow_prepare(struct sample_bpf *programs, const struct sampler_request *request)
{
	struct bpf_program *borrowers[] = BORROWERS(programs);

	for (size_t i = 0; i < G_N_ELEMENTS(borrowers); i++)
		bpf_program__set_autoload(borrowers[i], request->borrows_events);
	if (request->borrows_events)
		context_prepare(programs);
}

/*
 * A descriptor does not tell what kind of event it is, but the kernel refuses a program of the wrong
 * type with EINVAL: see perf_event_set_bpf_prog() in kernel/events/core.c. A tracepoint has one list
 * of programs for all of its events, so any descriptor of it after the first gives EEXIST.
 */
bool borrow_event(struct sample_bpf *programs, int fd, GError **error)
{
	struct bpf_program *borrowers[] = BORROWERS(programs);

	for (size_t i = 0; i < G_N_ELEMENTS(borrowers); i++) {
		if (!ioctl(fd, PERF_EVENT_IOC_SET_BPF, bpf_program__fd(borrowers[i])) ||
		    errno == EEXIST)
			return true;
		if (errno != EINVAL)
			break;
	}
	return fail(error,
		    "the kernel will not run BPF on one of perf's events (%s), so it can have no "
		    "Lua frames: leave that event out, or use perf record itself",
		    g_strerror(errno));
}
