// SPDX-License-Identifier: GPL-2.0-only
/*
 * Preloaded into vmtop, to tamper with what it and the module say to each other.
 *
 * GARBLE=version makes the module seem to be of another version. GARBLE=ranges makes vmtop probe
 * hand over copies of a real target that are out of range, and print any that were accepted.
 * GARBLE=wakeups makes it print whether the device becomes readable while the target is sampled,
 * for each kind of entry.
 */
#include <errno.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <vmtop/module.h>

static struct vmtop_module_info info;

static int request(int device, unsigned long code, const void *argument)
{
	return (int)syscall(SYS_ioctl, device, code, argument);
}

static void sample_raw(int device)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_TRACEPOINT,
					.size = sizeof(attr),
					.config = info.record_event,
					.config1 = device,
					.sample_period = 500000,
					.sample_type = PERF_SAMPLE_RAW };

	for (int cpu = 0; cpu < 2; cpu++)
		if (syscall(SYS_perf_event_open, &attr, -1, cpu, -1, 0) < 0)
			abort();
}

static void expect_refusal(int device, const struct vmtop_module_process *process, const char *what)
{
	if (!request(device, VMTOP_IOC_FOLLOW, process) || errno != EINVAL ||
	    !request(device, VMTOP_IOC_ADD_PROCESS, process) || errno != EINVAL)
		printf("wrongly accepted %s\n", what);
}

/* Sends the real request with one field changed. */
#define EXPECT_REFUSAL(field, value)                                                               \
	do {                                                                                       \
		struct vmtop_module_process changed = *real;                                       \
                                                                                                   \
		changed.field = (value);                                                           \
		expect_refusal(device, &changed, #field);                                          \
	} while (0)

/* Requests that must each be refused. */
static void check_ranges(int device, const struct vmtop_module_process *real)
{
	const __u64 kernel_address = 0xffffffff81000000;
	struct vmtop_module_process bad = *real;

	EXPECT_REFUSAL(descendants, 2);
	EXPECT_REFUSAL(flags, 1000);
	EXPECT_REFUSAL(lua.vm_count, LJ_VMS_MAX + 1);
	EXPECT_REFUSAL(lua.other_count, 1); /* whose layout is all zero */
	EXPECT_REFUSAL(lua.other_count, LJ_BUILDS_MAX);
	EXPECT_REFUSAL(lua.pins, LJ_PINS_MAX + 1);
	EXPECT_REFUSAL(lua.vms[0].global, kernel_address);
	EXPECT_REFUSAL(lua.vms[0].interpreter, kernel_address);
	EXPECT_REFUSAL(lua.vms[0].zones, kernel_address);
	EXPECT_REFUSAL(lua.layout.vmstate, LJ_GLOBAL_SPAN);
	EXPECT_REFUSAL(lua.layout.states[0], VMTOP_STATES);

	/* No other field, such as a tag of zero, may exempt the count from its check. */
	memset(&bad, 0, sizeof(bad));
	bad.pid = real->pid;
	bad.lua.vm_count = ~0U;
	expect_refusal(device, &bad, "a count with no layout");
	bad.lua.layout = real->lua.layout;
	expect_refusal(device, &bad, "a count with only a layout");

	if (!request(device, VMTOP_IOC_ADD_BUILD, NULL) || errno != EFAULT ||
	    !request(device, VMTOP_IOC_FOLLOW_BARE, NULL) || errno != EFAULT ||
	    !request(device, VMTOP_IOC_SKIPPED, NULL) || errno != EFAULT)
		printf("wrongly accepted NULL\n");
	printf("ranges checked\n");
}

static void print_wakeup(int device, const char *entry, int timeout_ms)
{
	struct pollfd readable = { device, POLLIN };

	/* Takes any wakeup that a tick has left under the entry before this one. */
	usleep(50000);
	poll(&readable, 1, 0);
	printf("%s entry: %s\n", entry, poll(&readable, 1, timeout_ms) ? "woken" : "quiet");
}

static void check_wakeups(int device, struct vmtop_module_process process)
{
	sample_raw(device);
	process.flags = 0;
	request(device, VMTOP_IOC_FOLLOW, &process);
	print_wakeup(device, "ordinary", 300);
	process.flags = VMTOP_URGENT;
	request(device, VMTOP_IOC_FOLLOW, &process);
	print_wakeup(device, "urgent", 20000);
	request(device, VMTOP_IOC_FOLLOW_BARE, &process.pid);
	print_wakeup(device, "ignored", 300);
}

int ioctl(int device, unsigned long code, ...)
{
	const char *what = getenv("GARBLE") ?: "";
	void *argument;
	va_list rest;
	int result;

	va_start(rest, code);
	argument = va_arg(rest, void *);
	va_end(rest);
	result = request(device, code, argument);

	if (code == VMTOP_IOC_INFO && !strcmp(what, "version"))
		memcpy(((struct vmtop_module_info *)argument)->version, "0.0.7", sizeof("0.0.7"));
	if (code == VMTOP_IOC_INFO)
		info = *(struct vmtop_module_info *)argument;
	if (code == VMTOP_IOC_ADD_PROCESS && !strcmp(what, "ranges"))
		check_ranges(device, argument);
	if (code == VMTOP_IOC_ADD_PROCESS && !strcmp(what, "wakeups"))
		check_wakeups(device, *(struct vmtop_module_process *)argument);
	return result;
}
