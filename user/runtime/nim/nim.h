/* SPDX-License-Identifier: GPL-2.0-only */
/* A Nim program in one process. */
#ifndef NIM_NIM_H
#define NIM_NIM_H

#include "runtime/chain.h"

#include <vmtop/nim/capture.h>

struct nim {
	struct process *process;
	const struct vmtop_nim_config *config;
	struct mapping text;
	uint64_t low, high;	/* what the Nim compiler made lies between these */
	bool has_itanium_names; /* as 2.2 gives with --debugger:native */

	GHashTable *symbols; /* struct nim_symbol, by its name in the file */
	GHashTable *strings; /* the frames' names and files, by address */
	GHashTable *homes;   /* see nim_homes_read() */
	GArray *openings;    /* struct nim_opening, in the order of the code */
	bool has_stale_strings;
};

struct nim_symbol {
	struct function function;
	bool is_nim, is_collector;
};

/* Splits a procedure's symbol into its name and its module's file, which the caller frees. */
bool nim_demangle(const char *symbol, bool itanium, char **name, char **file);

/* Whether a procedure of the system module runs only within a collection. */
bool nim_is_collector(const char *name);

GHashTable *nim_symbols_new(void);

/* The function around an address, or NULL. It lasts until nim_symbols_trim(). */
const struct nim_symbol *nim_symbol_at(const struct memory_view *view, uint64_t address);
void nim_symbols_trim(struct nim *nim);

/* A constant string of the program, or NULL. It lasts until nim_symbols_trim(). */
const char *nim_string(const struct memory_view *view, uint64_t address);

/* What the machine code says of the procedures of one name. */
struct nim_home {
	uint64_t file;		 /* the address of their file's name; 0 if they are in several */
	GHashTable *guest_lines; /* by line: whether it is only another file's */
};

/* Where the code fills in a frame. All three are addresses. */
struct nim_opening {
	uint64_t code, name, file;
};

/*
 * A frame's file is that of the line being run, which may be an inlined iterator's or a template's.
 * This finds where procedures are defined: a struct nim_home by the address of each name.
 * It adds to the openings too.
 */
GHashTable *nim_homes_read(const struct memory_view *view);

/* The file that procedure @name, with this code, puts into its frame. NULL if it is not traced. */
const char *nim_traced_file(const struct memory_view *view, const char *name, uint64_t start,
			    uint64_t size);

void nim_poll(struct process *process, const GArray *threads, struct vmtop_probe *probe);
void nim_name(struct memory_view *at_sample, struct sample *sample);

#endif
