/* SPDX-License-Identifier: GPL-2.0-only */
/* Whether it is safe for a back end to read user memory from inside this kernel. */
#ifndef SAMPLER_KERNEL_VERSION_H
#define SAMPLER_KERNEL_VERSION_H

#include "base/error.h"

#define KERNELS_WITHOUT_DEADLOCK "Linux 6.1.36 or a later 6.1, or 6.3.10 or later"

/* The arguments are `uname -r`, `uname -v`, and /proc/version_signature or NULL. */
bool kernel_can_deadlock(const char *release, const char *version, const char *signature);

/* Fails, with a message about @backend, if the running kernel can deadlock. */
bool kernel_check_deadlock(const char *backend, GError **error);

#endif
