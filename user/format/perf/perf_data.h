/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the way around a perf.data file, trusting none of its sizes and offsets. */
#ifndef FORMAT_PERF_PERF_DATA_H
#define FORMAT_PERF_PERF_DATA_H

#include "base/error.h"

#include <linux/perf_event.h>
#include <stdint.h>

/* As in the kernel's tools/perf/Documentation/perf.data-file-format.txt. */
struct perf_section {
	uint64_t offset, size;
};

struct perf_file_header {
	char magic[8];
	uint64_t size, attr_size;
	struct perf_section attrs, data, event_types;
	uint64_t features[4];
};

struct perf_data {
	const uint8_t *bytes;
	size_t size;
	struct perf_file_header header;
	struct perf_section feature_table; /* an array of struct perf_section */
	GArray *attrs;			   /* of struct perf_event_attr */
	GHashTable *attr_of_id;		   /* a sample's id -> its place in @attrs */
	uint64_t event_id;		   /* vmtop:sample's tracepoint on the recording machine */
	uint32_t state_field, stack_field; /* offsets in that event's raw data */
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

/* The body of a vmtop:sample record, as consecutive parts, and the fields that matter here. */
struct perf_lua_sample {
	const struct perf_event_attr *attr; /* NULL for the sample of another event */
	struct span identifier;
	uint64_t ip;
	struct span middle;    /* from the pid to the counter values */
	struct span callchain; /* its addresses alone */
	struct span raw;
	struct span user_state; /* the registers and stack for DWARF unwinding */
	struct span rest;

	uint32_t pid;
	const char *state, *stack;
};

/* Borrows @bytes. Call perf_data_clear() whatever the result. */
bool perf_data_parse(struct perf_data *data, const void *bytes, size_t size, GError **error);
void perf_data_clear(struct perf_data *data);

bool perf_data_is_lua_event(const struct perf_data *data, const struct perf_event_attr *attr);

/* The records not yet read: start with perf_data_records(), and go on while its size is not 0. */
struct span perf_data_records(const struct perf_data *data);
bool perf_data_next(const struct perf_data *data, struct span *records, struct perf_record *record,
		    GError **error);

bool perf_data_sample(const struct perf_data *data, const struct perf_record *record,
		      struct perf_lua_sample *sample, GError **error);

/* The bytes of ids and time that end a record other than a sample. */
size_t perf_data_trailer_size(const struct perf_data *data);

#endif
