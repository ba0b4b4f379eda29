// SPDX-License-Identifier: GPL-2.0-only
/*
 * Preloaded into vmtop, to tamper with what it and the module say to each other.
 *
 * GARBLE=version makes the module seem to be of another version. GARBLE=layouts makes vmtop probe
 * hand over many damaged copies of a real target, while both events sample it, and print how
 * many were accepted and refused.
 */
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <vmtop/module.h>

static struct vmtop_module_build build;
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

static void damage(void *bytes, size_t size, int times)
{
	while (times--)
		((__u8 *)bytes)[random() % size] ^= random() % 2 ? 1 << random() % 8 : random();
}

/* Requests that must each be refused. */
static void check_ranges(int device, const struct vmtop_module_process *real)
{
	struct vmtop_module_process bad[7];

	for (int i = 0; i < 7; i++)
		bad[i] = *real;
	bad[0].config.lua.vm_count = LJ_VMS_MAX + 1;
	bad[1].config.lua.pins = LJ_PINS_MAX + 1;
	bad[2].config.lua.vms[0].global = 0xffffffff81000000;
	bad[3].config.lua.layout.vmstate = LJ_GLOBAL_SPAN;
	bad[4].config.lua.layout.states[0] = VMTOP_STATES;
	bad[5].config.runtime = 1000;
	damage(&bad[6].config, sizeof(bad[6].config), 100000);
	for (int i = 0; i < 7; i++)
		if (!request(device, VMTOP_IOC_FOLLOW, &bad[i]) || errno != EINVAL)
			printf("wrongly accepted %d\n", i);
	if (!request(device, VMTOP_IOC_ADD_BUILD, NULL) || errno != EFAULT)
		printf("wrongly accepted NULL\n");
}

static void hand_over_garbage(int device, const struct vmtop_module_process *real)
{
	int accepted = 0, refused = 0;

	check_ranges(device, real);
	sample_raw(device);
	while (accepted < 40) {
		struct vmtop_module_process process = *real;
		struct lj_config *lua = &process.config.lua;

		damage(&lua->layout, sizeof(lua->layout), 1 + accepted % 3);
		damage(&lua->vms[0], sizeof(lua->vms[0]), accepted % 4 == 0);
		process.config.flags = accepted % 2 ? VMTOP_WANT_NATIVE : 0;
		build.layout = lua->layout;
		if (request(device, VMTOP_IOC_FOLLOW, &process)) {
			refused++;
			continue;
		}
		if (request(device, VMTOP_IOC_CLEAR, NULL) ||
		    request(device, VMTOP_IOC_ADD_BUILD, &build) ||
		    request(device, VMTOP_IOC_ADD_PROCESS, &process))
			abort();
		accepted++;
		usleep(4000);
	}
	printf("accepted %d refused %d\n", accepted, refused);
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
	if (code == VMTOP_IOC_ADD_BUILD)
		build = *(struct vmtop_module_build *)argument;
	if (code == VMTOP_IOC_ADD_PROCESS && !strcmp(what, "layouts"))
		hand_over_garbage(device, argument);
	return result;
}
