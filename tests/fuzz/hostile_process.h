/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A real, stopped process whose memory reads back as the fuzzer's input has it. Random bytes alone
 * would never get past the first check; this way every depth of a reader meets wrong data, and
 * different data each time that it looks.
 */
#ifndef HOSTILE_PROCESS_H
#define HOSTILE_PROCESS_H

#include "runtime/runtime.h"

/* Starts a fetched program, such as "luajit", on a workload, and lets it get busy. */
pid_t hostile_start(const char *program, const char *workload);

/* The same in an empty folder, for "tarantool" on a script or for "nginx" on a configuration. */
pid_t hostile_start_server(const char *program, const char *workload);

/* The same for any command. */
pid_t hostile_start_command(char **command);

/* Lets it run on a little, stops it again, and gives its registers there. */
void hostile_step(pid_t pid, struct vmtop_registers *registers);

/* Until the next call, reads are changed as these bytes say. Without any they are true. */
void hostile_use(const uint8_t *data, size_t size);

/* Attaches if need be, and polls, names, reads facts and refreshes, checking each sample. */
void hostile_exercise(struct process *process);

/* Names a record, and checks the sample by adding it to a profile. */
void hostile_name(struct process *process, const struct vmtop_record *record);

#endif
