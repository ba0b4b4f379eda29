/* SPDX-License-Identifier: GPL-2.0-only */
/* The module is written for the newest kernel. This supplies what older ones lack. */
#ifndef VMTOP_COMPAT_H
#define VMTOP_COMPAT_H

#include <linux/hrtimer.h>
#include <linux/version.h>

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 1, 0)
#error "vmtop's module needs Linux 6.1 or later"
#endif

#if !defined(CONFIG_X86_64) || !defined(CONFIG_PERF_EVENTS) || !defined(CONFIG_EVENT_TRACING)
#error "vmtop's module needs an x86-64 kernel with CONFIG_PERF_EVENTS and CONFIG_EVENT_TRACING"
#endif

/*
 * Linux 6.13 added hrtimer_setup() (commit 908a1d775422), and 6.15 removed hrtimer_init() (commit
 * 9779489a31d7). A macro, so that it also builds where the new function has been backported.
 */
#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 13, 0)
static inline void compat_hrtimer_setup(struct hrtimer *timer,
					enum hrtimer_restart (*function)(struct hrtimer *),
					clockid_t clock, enum hrtimer_mode mode)
{
	hrtimer_init(timer, clock, mode);
	timer->function = function;
}

#define hrtimer_setup compat_hrtimer_setup
#endif

#endif
