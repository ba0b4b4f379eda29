/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives a perf.data on disk its Lua frames, and puts their names where perf will find them. */
#ifndef FORMAT_PERF_INJECT_FILE_H
#define FORMAT_PERF_INJECT_FILE_H

#include "format/perf/inject.h"

#define SYMBOLS_SUFFIX ".lua-symbols"

struct inject_request {
	const char *input;
	/*
	 * The copy to write, with the names beside it. If NULL, the input is replaced in one step,
	 * and has the names beside it only if they cannot go into perf's build-id cache.
	 */
	const char *output;
	struct captures *captures; /* or NULL, for the stacks that vmtop:sample itself has */
	const char *perf;	   /* the program, or NULL for the one on the path */
	bool no_cache;		   /* as perf record -N */
};

struct inject_result {
	struct injection_counts counts;
	bool has_side_file; /* the names are in the output's path with SYMBOLS_SUFFIX */
};

/*
 * A failure leaves the input as it was. So do captures that go with none of its samples, which is
 * no failure. Several files may be given the same captures.
 */
bool inject_file(const struct inject_request *request, struct inject_result *result,
		 GError **error);

/* The copy of the names that a rewritten file holds. NULL if it has none, or cannot be read. */
GBytes *inject_saved_symbols(const char *path);

/* Puts the names into the build-id cache of @perf, which may be NULL as above. */
bool inject_cache_symbols(GBytes *elf, const char *perf, GError **error);

#endif
