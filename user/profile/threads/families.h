/* SPDX-License-Identifier: GPL-2.0-only */
/* Fibers whose names differ only in their numbers are of one family, such as "worker-{id}". */
#ifndef PROFILE_THREADS_FAMILIES_H
#define PROFILE_THREADS_FAMILIES_H

/* The name of a fiber's family, which is its own if that has no numbers. The caller frees it. */
char *fiber_family(const char *name);

#endif
