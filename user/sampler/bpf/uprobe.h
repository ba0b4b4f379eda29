/* SPDX-License-Identifier: GPL-2.0-only */
/* Uprobes in one process. Each lives only as long as a descriptor of vmtop's. */
#ifndef SAMPLER_BPF_UPROBE_H
#define SAMPLER_BPF_UPROBE_H

#include "runtime/site.h"

struct bpf_program;

/* Before the program is loaded. */
void uprobes_prepare(struct bpf_program *program);

struct uprobes *uprobes_new(const struct bpf_program *program);

/* Places those of @sites that are not there yet. */
bool uprobes_add(struct uprobes *uprobes, struct process *process, const GArray *sites,
		 GError **error);

/* Removes them all. */
void uprobes_free(struct uprobes *uprobes);

#endif
