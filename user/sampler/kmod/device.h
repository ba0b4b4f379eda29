/* SPDX-License-Identifier: GPL-2.0-only */
/* Requests to the kernel module, with errors that say what to do. */
#ifndef SAMPLER_KMOD_DEVICE_H
#define SAMPLER_KMOD_DEVICE_H

#include "base/error.h"

#include <sys/types.h>
#include <vmtop/module.h>

/* Returns a descriptor, or -1 unless the module is loaded, of this version, and ours to use. */
int kmod_device_open(struct vmtop_module_info *info, GError **error);

/* Makes a VMTOP_IOC_* request. A process that has ended is not an error. */
bool kmod_device_request(int device, unsigned long request, const void *argument, GError **error);

/*
 * Makes a request that takes a struct vmtop_module_process. If @config is not LuaJIT's, the
 * vmtop:record events of this descriptor are told to ignore the process instead.
 */
bool kmod_device_add(int device, unsigned long request, pid_t pid, bool descendants,
		     const struct vmtop_config *config, GError **error);

#endif
