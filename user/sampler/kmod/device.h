/* SPDX-License-Identifier: GPL-2.0-only */
/* Requests to the kernel module, with errors that say what to do. */
#ifndef SAMPLER_KMOD_DEVICE_H
#define SAMPLER_KMOD_DEVICE_H

#include "base/error.h"

#include <sys/types.h>
#include <vmtop/module.h>

/* Returns a descriptor, or -1 unless the module is loaded, of this version, and open to us. */
int kmod_device_open(struct vmtop_module_info *info, GError **error);

bool kmod_device_request(int device, unsigned long request, const void *argument, GError **error);

/* A request that takes a struct vmtop_module_process. A process that has ended is no error. */
bool kmod_device_add(int device, unsigned long request, pid_t pid, bool descendants,
		     const struct vmtop_config *config, GError **error);

#endif
