/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A real VM's memory and sample records, saved for tests to replay.
 *
 * A scene of tests/workloads/replay.lua runs under ptrace, and raises SIGUSR1 at the moments that
 * matter. At the first, its memory is saved and a runtime is attached to the saved copy. If there
 * is a second, the probe takes a record at every machine instruction up to it. At the last, the
 * memory is saved again, so records are named from memory that is later than they are, as in a
 * live run. Nothing that a test does afterwards reads the process or depends on time.
 */
#ifndef TESTS_SAVED_PROCESS_H
#define TESTS_SAVED_PROCESS_H

#include "runtime/runtime.h"

struct saved_process {
	pid_t pid;
	GPtrArray *records;		  /* a struct vmtop_record for each instruction */
	struct vmtop_registers registers; /* when the memory was last saved */
	char **printed;			  /* the lines that the scene has printed */
};

extern struct saved_process saved;

/* Answers for the saved process. */
extern const struct process_source saved_source;

/* Starts the fake clock, and saves @scene at its first stop. @build is a program in VMTOP_DEPS. */
void save_first_stop(const char *build, const char *scene);
/* The same for a scene of another script. */
void save_first_stop_of(const char *build, const char *script, const char *scene);

/* Saves the memory at the next stop, a millisecond later. */
void save_next_stop(void);

/* Saves the record that a back end in the kernel would take on a tick at this stop. */
void save_one_record(const struct vmtop_config *config);

/* Saves a record for each instruction up to the second stop, and then the memory at the last. */
void save_records(const struct vmtop_config *config);

/* Opens the saved process, which must have a VM, and attaches to it. */
struct process *saved_attach(void);

/* What the scene printed after "@key ". */
const char *saved_fact(const char *key);

/* The saved copy of the byte at an address, for a test to damage. */
void *saved_memory_at(uint64_t address);

#endif
