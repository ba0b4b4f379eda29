/* SPDX-License-Identifier: GPL-2.0-only */
/* Writes a perf.data that has another one's events and sections, and new records. */
#ifndef FORMAT_PERF_WRITER_H
#define FORMAT_PERF_WRITER_H

#include "format/perf/perf_data.h"

#include <stdio.h>

struct perf_writer;

/* @out must be able to seek. The caller checks it for errors at the end. */
struct perf_writer *perf_writer_new(const struct perf_data *model, FILE *out);

/* Says that the event's samples now have call chains, and that perf is to go by those alone. */
void perf_writer_add_chains(struct perf_writer *writer, uint32_t event);

/* Sets the size in @header. The record is compressed if the model's were. */
void perf_writer_record(struct perf_writer *writer, struct perf_event_header header,
			struct span body);

/*
 * Writes the rest, with a struct perf_trailer, and frees the writer. @symbols is an ELF file from
 * symbols_elf(), which the records call @path.
 */
void perf_writer_finish(struct perf_writer *writer, const char *path, struct span symbols,
			struct span recording);

#endif
