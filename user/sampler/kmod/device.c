// SPDX-License-Identifier: GPL-2.0-only
/* Opens /dev/vmtop and makes requests of it, turning each errno into a cause and a remedy. */
#include "sampler/kmod/kmod.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static bool cannot_open(int cause, GError **error)
{
	if (cause == EACCES || cause == EPERM)
		return fail(error,
			    "the vmtop module takes orders only from root with CAP_SYS_PTRACE: "
			    "run vmtop with sudo");
	if (access("/sys/module/vmtop", F_OK))
		return fail(error,
			    "the vmtop module is not loaded: run sudo modprobe vmtop, or build "
			    "it with make module and run sudo insmod build/vmtop.ko");
	return fail(error,
		    "the vmtop module is loaded, but " VMTOP_DEVICE " cannot be used (%s): "
		    "in a container, pass that device in",
		    g_strerror(cause));
}

static bool check_version(int device, struct vmtop_module_info *info, GError **error)
{
	if (device < 0 || ioctl(device, VMTOP_IOC_INFO, info))
		return cannot_open(errno, error);
	if (!strncmp(info->version, VMTOP_VERSION, sizeof(info->version)) &&
	    info->shape == VMTOP_SHAPE)
		return true;
	return fail(
		error,
		"the loaded module is from another build of vmtop: it has version %.*s, and this is "
		"%s. Run sudo rmmod vmtop, and load the module that came with this vmtop",
		(int)sizeof(info->version), info->version, VMTOP_VERSION);
}

int kmod_device_open(struct vmtop_module_info *info, GError **error)
{
	int device = open(VMTOP_DEVICE, O_RDONLY | O_CLOEXEC);

	if (check_version(device, info, error))
		return device;
	if (device >= 0)
		close(device);
	return -1;
}

bool kmod_device_request(int device, unsigned long request, const void *argument, GError **error)
{
	if (!ioctl(device, request, argument) || errno == ESRCH)
		return true;
	if (errno == ENOSPC && request == VMTOP_IOC_ADD_BUILD)
		return fail(error,
			    "the module holds at most %d LuaJIT builds: run vmtop probe --clear",
			    VMTOP_BUILDS_MAX);
	if (errno == ENOSPC)
		return fail(error, "the module holds at most %d processes: choose fewer",
			    VMTOP_PROCESSES_MAX);
	return fail(error,
		    "the module refused a request (%s): load the one that came with this vmtop",
		    g_strerror(errno));
}

bool kmod_device_add(int device, unsigned long request, pid_t pid, bool descendants,
		     const struct vmtop_config *config, GError **error)
{
	struct vmtop_module_process process = { pid, descendants, config->flags, config->lua };

	if (config->runtime != VMTOP_LUAJIT)
		return kmod_device_request(device, VMTOP_IOC_FOLLOW_BARE, &pid, error);
	return kmod_device_request(device, request, &process, error);
}
