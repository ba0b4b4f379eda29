/* SPDX-License-Identifier: GPL-2.0-only */
/* The names of a build's builtins, by GCfuncC.ffid. */
#ifndef RUNTIME_LUAJIT_BUILTINS_LIBRARIES_H
#define RUNTIME_LUAJIT_BUILTINS_LIBRARIES_H

#include "process/process.h"

#define LJ_BUILTIN_IDS 256 /* GCfuncC.ffid is one byte */
#define LJ_BUILTIN_NAME_MAX 32

/* Both names are empty for an id that is not known. */
struct lj_builtin_names {
	char shown[LJ_BUILTIN_NAME_MAX]; /* "find"; the full name if another builtin has that too */
	char full[LJ_BUILTIN_NAME_MAX];	 /* "string.find", "_G.select", "buffer:put" */
};

struct lj_libraries {
	bool is_known;
	struct lj_builtin_names names[LJ_BUILTIN_IDS];
};

/* Reads them from the binary whose interpreter is at this address. False if it could not be read. */
bool lj_libraries_read(struct process *process, uint64_t interpreter,
		       struct lj_libraries *libraries);

/* The same from bytes of a binary. */
void lj_libraries_parse(const uint8_t *bytes, size_t size, struct lj_libraries *libraries);

#endif
