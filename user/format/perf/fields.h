/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns the text in the fields of a vmtop:sample into a stack, a zone and a state. */
#ifndef FORMAT_PERF_FIELDS_H
#define FORMAT_PERF_FIELDS_H

#include "format/perf/perf_data.h"
#include "profile/profile.h"

struct field_reader;

/*
 * The event gives only a file's base name and a function's first line. Where those fit just one of
 * the files or functions that @profile has by now, they are taken to mean it.
 */
struct field_reader *field_reader_new(struct profile *profile);
void field_reader_free(struct field_reader *reader);

/* Leaves the pid and tid 0. */
struct labels field_reader_labels(struct field_reader *reader,
				  const struct perf_lua_fields *fields);

/* Whether the sample has no stack, and only says to run vmtop probe. */
bool fields_ask_for_probe(const struct perf_lua_fields *fields);

#endif
