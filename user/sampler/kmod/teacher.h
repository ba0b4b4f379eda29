/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells the kernel module what its vmtop:sample event needs to know of a process. */
#ifndef SAMPLER_KMOD_TEACHER_H
#define SAMPLER_KMOD_TEACHER_H

#include "base/error.h"
#include "process/process.h"

/* NULL unless the module is loaded, of this version, and ours to use. */
struct kmod_teacher *kmod_teacher_new(GError **error);
void kmod_teacher_free(struct kmod_teacher *teacher);

/* Whether the process has a runtime that the module reads. */
bool kmod_can_teach(const struct process *process);

/*
 * Teaches the builds and VMs of a process, and does nothing unless kmod_can_teach(). Call it again
 * whenever the process has changed, as a build is sent only if there is news of it. The module
 * drops a process's entry after its end, and all processes of one layout share one build, so a
 * long session does not use up the tables.
 */
bool kmod_teach(struct kmod_teacher *teacher, struct process *process, bool descendants,
		GError **error);

struct kmod_names_taught {
	unsigned int functions; /* that have a name */
	const char *shortfall;	/* why others were left out, or NULL */
};

/*
 * Teaches the names of the Lua functions that the processes have loaded. This reads all of their
 * heaps, and takes up to ten seconds, so it is not for a live session.
 */
bool kmod_teach_names(struct kmod_teacher *teacher, const GPtrArray *processes,
		      struct kmod_names_taught *taught, GError **error);

#endif
