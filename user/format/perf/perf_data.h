/* SPDX-License-Identifier: GPL-2.0-only */
/* The parser of perf.data files, for vmtop report and vmtop inject. */
#ifndef FORMAT_PERF_PERF_DATA_H
#define FORMAT_PERF_PERF_DATA_H

#include "base/error.h"

#include <linux/perf_event.h>
#include <stdint.h>

/* perf's struct perf_file_section, in tools/perf/util/header.h. */
struct perf_section {
	uint64_t offset, size;
};

/* perf's structure of this name, in the same file. It calls the last field adds_features. */
struct perf_file_header {
	char magic[8];
	uint64_t size, attr_size;
	struct perf_section attrs, data, event_types;
	uint64_t features[4];
};

/* Bits of perf_file_header.features: the HEADER_ constants of that same file. */
enum perf_feature {
	HEADER_TRACING_DATA = 1,
	HEADER_AUXTRACE = 18,
	HEADER_DIR_FORMAT = 24,
	HEADER_COMPRESSED = 27,
};

#define PERF_MAGIC "PERFILE2"

struct perf_data {
	const uint8_t *bytes;
	size_t size;
	bool piped;   /* written by perf record -o - */
	bool cut_off; /* a piped file ended in the middle of a record */
	struct perf_file_header header;
	struct perf_section feature_table; /* an array of struct perf_section */
	GArray *attrs;			   /* of struct perf_event_attr */
	GHashTable *attr_of_id;		   /* a sample's id -> its index in @attrs */

	/* The tracepoint vmtop:sample, as the machine that recorded it described it. */
	bool has_format;
	uint64_t event_id;
	uint64_t state_offset, traceno_offset, zone_offset, stack_offset;
};

/* Bytes of the file, at no particular alignment. */
struct span {
	const uint8_t *start;
	size_t size;
};

struct perf_record {
	struct perf_event_header header;
	struct span body;
};

/* What a vmtop:sample event says, whether it comes from a record or from perf script's text. */
struct perf_lua_fields {
	const char *state, *zone, *stack;
	uint32_t traceno;
};

/* A PERF_RECORD_SAMPLE of vmtop:sample. The spans are its consecutive parts, for rewriting it. */
struct perf_lua_sample {
	const struct perf_event_attr *attr; /* NULL for the sample of another event */
	struct span identifier;
	uint64_t ip;
	struct span middle;    /* from the pid to the counter values */
	struct span callchain; /* the addresses, without their count */
	struct span raw;
	struct span user_state; /* the registers and stack for DWARF unwinding */
	struct span rest;

	uint32_t pid, tid;
	uint64_t time, period; /* in nanoseconds */
	struct perf_lua_fields fields;
};

/* The start of a PERF_RECORD_FORK's body: struct perf_record_fork, in libperf's event.h. */
struct perf_fork {
	uint32_t pid, ppid, tid, ptid;
	uint64_t time;
};

/* Reads what surrounds the records. Borrows @bytes. Call perf_data_clear() whatever the result. */
bool perf_data_parse(struct perf_data *data, const void *bytes, size_t size, GError **error);
void perf_data_clear(struct perf_data *data);

typedef struct perf_data perf_data_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(perf_data_t, perf_data_clear)

bool perf_data_has_feature(const struct perf_data *data, enum perf_feature feature);
bool perf_data_is_lua_event(const struct perf_data *data, const struct perf_event_attr *attr);

/* @sample is NULL unless the record is a vmtop:sample. Both last only until the visitor returns. */
typedef bool perf_visitor(void *context, const struct perf_record *record,
			  const struct perf_lua_sample *sample, GError **error);

/*
 * Visits the records in the file's order, which is not the order of time, and decompresses them if
 * need be. Stops at a damaged record, or when the visitor returns false.
 */
bool perf_data_walk(struct perf_data *data, perf_visitor *visit, void *context, GError **error);

/* The size of the struct sample_id (linux/perf_event.h) that ends each record but a sample. */
size_t perf_data_sample_id_size(const struct perf_data *data);

/* Parses a PERF_RECORD_COMM, and returns the thread's new name, or NULL if there is none. */
const char *perf_data_comm(const struct perf_data *data, const struct perf_record *record,
			   uint32_t *tid, uint64_t *time);

#endif
