// SPDX-License-Identifier: GPL-2.0-only
/* The names and aliases are those of tools/perf/util/parse-events.l in Linux's source. */
#include "sampler/perf_event/spec.h"

#include <stdint.h>
#include <string.h>

#define ALIASES_MAX 6

/* Each table is indexed by the kernel's number, and the first name is the one that is shown. */
typedef const char *const aliases[ALIASES_MAX];

static aliases hardware[] = {
	[PERF_COUNT_HW_CPU_CYCLES] = { "cycles", "cpu-cycles" },
	[PERF_COUNT_HW_INSTRUCTIONS] = { "instructions" },
	[PERF_COUNT_HW_CACHE_REFERENCES] = { "cache-references" },
	[PERF_COUNT_HW_CACHE_MISSES] = { "cache-misses" },
	[PERF_COUNT_HW_BRANCH_INSTRUCTIONS] = { "branches", "branch-instructions" },
	[PERF_COUNT_HW_BRANCH_MISSES] = { "branch-misses" },
	[PERF_COUNT_HW_BUS_CYCLES] = { "bus-cycles" },
	[PERF_COUNT_HW_STALLED_CYCLES_FRONTEND] = { "stalled-cycles-frontend",
						    "idle-cycles-frontend" },
	[PERF_COUNT_HW_STALLED_CYCLES_BACKEND] = { "stalled-cycles-backend",
						   "idle-cycles-backend" },
	[PERF_COUNT_HW_REF_CPU_CYCLES] = { "ref-cycles" },
};

static aliases software[] = {
	[PERF_COUNT_SW_CPU_CLOCK] = { "cpu-clock" },
	[PERF_COUNT_SW_TASK_CLOCK] = { "task-clock" },
	[PERF_COUNT_SW_PAGE_FAULTS] = { "page-faults", "faults" },
	[PERF_COUNT_SW_CONTEXT_SWITCHES] = { "context-switches", "cs" },
	[PERF_COUNT_SW_CPU_MIGRATIONS] = { "cpu-migrations", "migrations" },
	[PERF_COUNT_SW_PAGE_FAULTS_MIN] = { "minor-faults" },
	[PERF_COUNT_SW_PAGE_FAULTS_MAJ] = { "major-faults" },
	[PERF_COUNT_SW_ALIGNMENT_FAULTS] = { "alignment-faults" },
	[PERF_COUNT_SW_EMULATION_FAULTS] = { "emulation-faults" },
	[PERF_COUNT_SW_CGROUP_SWITCHES] = { "cgroup-switches" },
};

static aliases caches[] = {
	[PERF_COUNT_HW_CACHE_L1D] = { "L1-dcache", "l1-d", "l1d", "L1-data" },
	[PERF_COUNT_HW_CACHE_L1I] = { "L1-icache", "l1-i", "l1i", "L1-instruction" },
	[PERF_COUNT_HW_CACHE_LL] = { "LLC", "L2" },
	[PERF_COUNT_HW_CACHE_DTLB] = { "dTLB", "d-tlb", "Data-TLB" },
	[PERF_COUNT_HW_CACHE_ITLB] = { "iTLB", "i-tlb", "Instruction-TLB" },
	[PERF_COUNT_HW_CACHE_BPU] = { "branch", "bpu", "btb", "bpc" },
	[PERF_COUNT_HW_CACHE_NODE] = { "node" },
};

/* The second name of each is its plural. */
static aliases operations[] = {
	[PERF_COUNT_HW_CACHE_OP_READ] = { "load", "loads", "read" },
	[PERF_COUNT_HW_CACHE_OP_WRITE] = { "store", "stores", "write" },
	[PERF_COUNT_HW_CACHE_OP_PREFETCH] = { "prefetch", "prefetches", "speculative-read",
					      "speculative-load" },
};

static aliases results[] = {
	[PERF_COUNT_HW_CACHE_RESULT_ACCESS] = { "refs", "Reference", "ops", "access" },
	[PERF_COUNT_HW_CACHE_RESULT_MISS] = { "misses", "miss" },
};

/* The row with a name that is all of @text, or with @rest its start up to a dash; or -1. */
static int find_row(aliases *table, size_t rows, const char *text, const char **rest)
{
	for (size_t row = 0; row < rows; row++) {
		for (const char *const *name = table[row]; *name; name++) {
			size_t length = strlen(*name);

			if (strncmp(text, *name, length) != 0)
				continue;
			if (text[length] && !(rest && text[length] == '-' && text[length + 1]))
				continue;
			if (rest)
				*rest = text + length + (text[length] == '-');
			return (int)row;
		}
	}
	return -1;
}

static bool find_in(aliases *table, size_t rows, uint32_t type, const char *name,
		    struct event_spec *spec)
{
	int row = find_row(table, rows, name, NULL);

	if (row < 0)
		return false;
	spec->name = table[row][0];
	spec->attr.type = type;
	spec->attr.config = row;
	return true;
}

/* CACHE[-OPERATION][-RESULT], where the defaults are loads and accesses. */
static bool find_cache_event(const char *name, struct event_spec *spec)
{
	int cache = find_row(caches, G_N_ELEMENTS(caches), name, &name), operation, result;
	g_autofree char *usual = NULL;

	if (cache < 0)
		return false;
	operation = find_row(operations, G_N_ELEMENTS(operations), name, &name);
	result = find_row(results, G_N_ELEMENTS(results), name, &name);
	if (*name)
		return false;
	operation = MAX(operation, PERF_COUNT_HW_CACHE_OP_READ);
	result = MAX(result, PERF_COUNT_HW_CACHE_RESULT_ACCESS);
	if (result == PERF_COUNT_HW_CACHE_RESULT_MISS)
		usual = g_strdup_printf("%s-%s-misses", caches[cache][0], operations[operation][0]);
	else
		usual = g_strdup_printf("%s-%s", caches[cache][0], operations[operation][1]);
	spec->name = g_intern_string(usual);
	spec->attr.type = PERF_TYPE_HW_CACHE;
	spec->attr.config = cache | operation << 8 | result << 16;
	return true;
}

/* "r" and the processor's own code for the event, in hexadecimal. */
static bool find_raw_event(const char *name, struct event_spec *spec)
{
	g_autofree char *usual = NULL;
	guint64 code;

	if (*name != 'r' || !g_ascii_string_to_unsigned(name + 1, 16, 0, G_MAXUINT64, &code, NULL))
		return false;
	usual = g_strdup_printf("r%lx", code);
	spec->name = g_intern_string(usual);
	spec->attr.type = PERF_TYPE_RAW;
	spec->attr.config = code;
	return true;
}

bool event_find_generic(const char *name, struct event_spec *spec)
{
	return find_in(hardware, G_N_ELEMENTS(hardware), PERF_TYPE_HARDWARE, name, spec) ||
	       find_in(software, G_N_ELEMENTS(software), PERF_TYPE_SOFTWARE, name, spec) ||
	       find_cache_event(name, spec) || find_raw_event(name, spec);
}
