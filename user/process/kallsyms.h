/* SPDX-License-Identifier: GPL-2.0-only */
/* The names of the running kernel's functions. */
#ifndef PROCESS_KALLSYMS_H
#define PROCESS_KALLSYMS_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define KERNEL_NAME "[kernel]"

struct kernel_symbol {
	uint64_t address;
	const char *name;   /* NULL where code ends */
	const char *module; /* "[ext4]", or KERNEL_NAME */
};

/* Reads the format of /proc/kallsyms; NULL gives an empty table, as hidden addresses do. */
struct kallsyms *kallsyms_read(FILE *file);
void kallsyms_free(struct kallsyms *kallsyms);

/* The running kernel's, read at the first call. */
const struct kallsyms *kallsyms_running(void);

/* The function around an address, or NULL. */
const struct kernel_symbol *kallsyms_find(const struct kallsyms *kallsyms, uint64_t address);

#endif
