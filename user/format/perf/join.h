/* SPDX-License-Identifier: GPL-2.0-only */
/* Pairs perf's samples with the stacks that vmtop captured in the same interrupts. */
#ifndef FORMAT_PERF_JOIN_H
#define FORMAT_PERF_JOIN_H

#include "format/perf/captures.h"
#include "format/perf/perf_data.h"

struct join;

/* Borrows @captures. Fails if a record is damaged. */
struct join *join_new(struct captures *captures, struct perf_data *data, GError **error);
void join_free(struct join *join);

/* The capture of one of the file's samples, or NULL. */
const struct capture *join_capture(const struct join *join, const struct perf_sample *sample);

/* Whether the program that the sample is of had a VM at any time. */
bool join_has_vm(const struct join *join, const struct perf_sample *sample);

#endif
