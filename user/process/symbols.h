/* SPDX-License-Identifier: GPL-2.0-only */
/* The names of a process's machine code and data, whichever runtime it has. */
#ifndef PROCESS_SYMBOLS_H
#define PROCESS_SYMBOLS_H

#include "elf/file.h"
#include "process/memory.h"

#include <stdio.h>

/* An executable mapping. */
struct code {
	struct mapping mapping;
	struct elf_file *file; /* NULL if it has none that can be read */
	uint64_t bias;	       /* what the loader added to the file's addresses */
	uint64_t since_ns;     /* other code may have been here until then */
	uint64_t unloaded_ns;  /* when it was found gone, or 0 */
	uint64_t checked_ns;   /* when the memory was last compared with the file */
	GHashTable *names;     /* by the function's address in the file */
	bool is_opened;
	bool is_stale; /* the memory no longer matches the file */
};

struct symbol {
	const char *name; /* demangled, or "libfoo.so+0x1234" */
	const char *file; /* as the process sees it */
	uint64_t start;	  /* of the function, or 0 if it is not known */
	bool is_named;
};

/* The mapping of code that ran at the view's moment, however new it is; or NULL. */
const struct mapping *symbols_mapping(const struct memory_view *view, uint64_t address);

/* The code that was at an address at the view's moment, or NULL. */
const struct code *symbols_code(const struct memory_view *view, uint64_t address);

/*
 * Names an address; for a return address, pass one less. False if no file is mapped there. The
 * text lasts until symbols_trim(), which runtime_name() calls before each sample.
 */
bool symbols_name(const struct memory_view *view, uint64_t address, struct symbol *symbol);

/*
 * The file behind any of the process's executable mappings, for elf_file_find() and its fields.
 * It lasts as long as the text does. NULL if it cannot be read.
 */
const struct elf_file *symbols_file(struct process *process, const struct mapping *mapping,
				    uint64_t *bias);

/* Notes, while the process is sure to be alive, what it takes to find its files later. */
void symbols_prepare(struct process *process);

/* The first frees retired code and surplus names, and the second frees everything. */
void symbols_trim(struct process *process);
void symbols_forget(struct process *process);

/* The names of the running kernel's functions, from kallsyms.c. */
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
