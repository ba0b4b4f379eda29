/* SPDX-License-Identifier: GPL-2.0-only */
/* The perf cpu-clock events that run the BPF program on each tick. */
#ifndef SAMPLER_BPF_CPU_CLOCKS_H
#define SAMPLER_BPF_CPU_CLOCKS_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define EVERY_CPU (-1)

struct cpu_clocks *cpu_clocks_new(uint64_t period_ns, int program);
void cpu_clocks_free(struct cpu_clocks *clocks);

/* Ticks in all threads of a process and all that they start, or on EVERY_CPU. Fails with errno. */
bool cpu_clocks_open(struct cpu_clocks *clocks, pid_t pid);

/* Notes that @child has inherited the events of @parent, or for 0 of an unknown process. */
void cpu_clocks_inherit(struct cpu_clocks *clocks, pid_t child, pid_t parent);

/* Closes the events that no process needs. Report all forks so far between any two calls. */
void cpu_clocks_sweep(struct cpu_clocks *clocks);

#endif
