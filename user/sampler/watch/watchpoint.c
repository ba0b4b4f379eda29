// SPDX-License-Identifier: GPL-2.0-only
#include "sampler/watch/watchpoint.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <glib.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

struct watchpoint {
	int event, link;
	uint64_t limit; /* of all its hits */
};

static struct watchpoint *open_event(struct perf_event_attr *attr, pid_t tid, int program,
				     uint64_t cookie)
{
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = cookie);
	struct watchpoint opened = {};
	int cause;

	attr->type = PERF_TYPE_BREAKPOINT;
	attr->size = sizeof(*attr);
	attr->sample_period = 1;
	attr->disabled = 1;
	attr->exclude_kernel = 1;
	attr->remove_on_exec = 1;
	opened.event = (int)syscall(SYS_perf_event_open, attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
	if (opened.event < 0)
		return NULL;
	opened.link = bpf_link_create(program, opened.event, BPF_PERF_EVENT, &options);
	if (opened.link >= 0)
		return g_memdup2(&opened, sizeof(opened));
	cause = errno;
	close(opened.event);
	errno = cause;
	return NULL;
}

static struct watchpoint *start(struct watchpoint *watchpoint, unsigned long command,
				unsigned int argument)
{
	int cause;

	if (!watchpoint || !ioctl(watchpoint->event, command, argument))
		return watchpoint;
	cause = errno;
	watchpoint_close(watchpoint);
	errno = cause;
	return NULL;
}

/* The kernel allows no limit on an event that is inherited, so new threads and forks get none. */
struct watchpoint *watchpoint_open(const struct watchpoint_request *request)
{
	struct perf_event_attr attr = { .bp_type = HW_BREAKPOINT_W,
					.bp_addr = request->address,
					.bp_len = request->size };
	struct watchpoint *watchpoint =
		open_event(&attr, request->tid, request->program, request->cookie);

	if (!watchpoint)
		return NULL;
	/* A limit of 0 would mean none. */
	watchpoint->limit = MAX(request->hits, 1);
	return start(watchpoint, PERF_EVENT_IOC_REFRESH, watchpoint->limit);
}

struct watchpoint *breakpoint_open(pid_t tid, uint64_t address, int program)
{
	struct perf_event_attr attr = { .bp_type = HW_BREAKPOINT_X,
					.bp_addr = address,
					.bp_len = sizeof(long),
					.inherit = 1,
					.inherit_thread = 1 };

	return start(open_event(&attr, tid, program, 0), PERF_EVENT_IOC_ENABLE, 0);
}

void watchpoint_close(struct watchpoint *watchpoint)
{
	close(watchpoint->link);
	close(watchpoint->event);
	g_free(watchpoint);
}

static uint64_t hits_left(const struct watchpoint *watchpoint)
{
	uint64_t hits;

	if (read(watchpoint->event, &hits, sizeof(hits)) != sizeof(hits))
		return 0;
	return watchpoint->limit - MIN(hits, watchpoint->limit);
}

/*
 * If a watchpoint that has run out is given more, some kernels let it trap again, but neither count
 * the hits nor run its program. It may run out at any moment, so that is checked again afterwards.
 */
bool watchpoint_allow(struct watchpoint *watchpoint, unsigned int hits)
{
	uint64_t left = hits_left(watchpoint);

	if (!left || left >= hits)
		return left;
	/* This fails only if its thread has ended or called exec. */
	if (ioctl(watchpoint->event, PERF_EVENT_IOC_REFRESH, hits - left))
		return true;
	if (!hits_left(watchpoint))
		return false;
	watchpoint->limit += hits - left;
	return true;
}
