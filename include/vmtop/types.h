/* SPDX-License-Identifier: GPL-2.0-only */
/* The little that code shared by the module, BPF and user space takes from its surroundings. */
#ifndef VMTOP_TYPES_H
#define VMTOP_TYPES_H

#include <linux/types.h>

#ifdef __KERNEL__
#include <linux/stddef.h>
#else
#include <stdbool.h>
#include <stddef.h>
#endif

#endif
