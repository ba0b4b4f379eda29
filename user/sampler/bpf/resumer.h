/* SPDX-License-Identifier: GPL-2.0-only */
/* A process that outlives vmtop, to continue the processes that vmtop left paused. */
#ifndef SAMPLER_BPF_RESUMER_H
#define SAMPLER_BPF_RESUMER_H

#include "base/error.h"

/* @pauses is the BPF map of that name, and @may_pause the program's variable: see pause.bpf.h. */
struct resumer *resumer_start(int pauses, bool *may_pause, GError **error);

/* Has it do its work now, and waits until it has ended. */
void resumer_finish(struct resumer *resumer);

/* Starts that, and does not wait. resumer_finish() must still be called. */
void resumer_dismiss(struct resumer *resumer);

#endif
