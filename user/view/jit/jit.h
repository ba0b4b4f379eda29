/* SPDX-License-Identifier: GPL-2.0-only */
/* The parts of the JIT view, which the summary's findings share. */
#ifndef VIEW_JIT_JIT_H
#define VIEW_JIT_JIT_H

#include "view/jit/charges.h"

/* What luajit -jv prints for an abort, but with the name of a bytecode. The caller frees it. */
char *jit_abort_message(enum jit_abort reason, const char *detail);

/* Subject: the function. */
struct table *uncompiled_table(const struct jit_charges *charges);

/* Adds the table of aborts by place and reason, and says how complete it is. */
void report_aborts(struct report *report, const struct jit_seen *seen);

/* A tree of side traces under their roots. */
struct table *traces_table(const struct selection *selection);

/* A row for each VM. */
struct table *compilers_table(const struct selection *selection);

/* Whether a VM of the process flushes its traces again and again. */
bool jit_is_flushing(const struct profile *profile, uint32_t pid);

/* Adds a sentence for each kind of trouble that a compiler is in. */
void compiler_alarms(struct report *report);

/* The report as one table, for CSV. */
struct table *flatten_jit(const struct report *report);

#endif
