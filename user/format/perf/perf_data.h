/* SPDX-License-Identifier: GPL-2.0-only */
/* The parser of perf.data files, for vmtop report and vmtop inject. */
#ifndef FORMAT_PERF_PERF_DATA_H
#define FORMAT_PERF_PERF_DATA_H

#include "base/error.h"

#include <linux/perf_event.h>
#include <stdint.h>
#include <string.h>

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
	HEADER_BUILD_ID = 2,
	HEADER_EVENT_DESC = 12,
	HEADER_AUXTRACE = 18,
	HEADER_DIR_FORMAT = 24,
	HEADER_COMPRESSED = 27,
};

/* From enum perf_user_event_type. The libperf that vmtop is built with may lack the last. */
enum {
	PERF_RECORD_USER_TYPE_START = 64,
	PERF_RECORD_HEADER_ATTR = 64,
	PERF_RECORD_HEADER_TRACING_DATA = 66,
	PERF_RECORD_AUXTRACE = 71,
	PERF_RECORD_COMPRESSED = 81,
	PERF_RECORD_COMPRESSED2 = 83,
};

/*
 * vmtop ends a file that it rewrites with the parts that this gives the sizes of, in their order,
 * and then this. perf goes by offsets, and so reads only the first part.
 */
struct perf_trailer {
	uint64_t build_ids; /* the section HEADER_BUILD_ID, which has grown */
	uint64_t symbols;   /* a copy of the ELF file that names the frames */
	uint64_t recording; /* the samples as vmtop report reads them, if they were captured */
	char magic[8];
};

#define TRAILER_MAGIC "VMTOPv01"
#define PERF_MAGIC "PERFILE2"

/* Bytes of the file, at no particular alignment. */
struct span {
	const uint8_t *start;
	size_t size;
};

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
	uint64_t name_offset, names_offset; /* 0 if the module had no such fields */

	/* Empty unless the file has a struct perf_trailer. */
	struct span trailer, symbols, recording;
};

struct perf_record {
	struct perf_event_header header;
	struct span body;
};

/* What a vmtop:sample event says, whether it comes from a record or from perf script's text. */
struct perf_lua_fields {
	const char *state, *zone, *stack;
	uint32_t traceno;
	const char *name, *names; /* or NULL */
};

/* A PERF_RECORD_SAMPLE. The spans are its consecutive parts, for rewriting it. */
struct perf_sample {
	const struct perf_event_attr *attr;
	uint32_t event;	  /* the place of @attr in the file's list */
	uint16_t cpumode; /* such as PERF_RECORD_MISC_USER */

	struct span identifier;
	uint64_t ip;
	struct span middle;	/* from the pid to the counter values */
	struct span callchain;	/* the addresses, without their count */
	struct span payload;	/* the raw data, the branches and the user's registers */
	struct span user_stack; /* for DWARF unwinding */
	struct span rest;

	struct span branches; /* of struct perf_branch_entry, within @payload */
	uint32_t pid, tid;
	uint64_t time, period;
	struct perf_lua_fields fields; /* all NULL unless the event is vmtop:sample */
};

static inline uint64_t span_word(struct span words, size_t offset)
{
	uint64_t word;

	memcpy(&word, words.start + offset, sizeof(word));
	return word;
}

/* The offset of PERF_CONTEXT_USER in the sample's call chain, or else the chain's size. */
size_t perf_sample_user_context(const struct perf_sample *sample);

/* Where the thread was in user space, or 0 if the sample does not say. */
uint64_t perf_sample_user_ip(const struct perf_sample *sample);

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
/* The offset at which the table describes that feature's section, which the file must have. */
uint64_t perf_data_feature_entry(const struct perf_data *data, enum perf_feature feature);
/* Empty if the file lacks it. */
struct span perf_data_feature(const struct perf_data *data, enum perf_feature feature);

#define perf_data_attr(data, event) (&g_array_index((data)->attrs, struct perf_event_attr, event))

/* The name that perf gave the event, as any bytes; or NULL. */
const char *perf_data_event_name(const struct perf_data *data, uint32_t event);
bool perf_data_is_lua_event(const struct perf_data *data, const struct perf_event_attr *attr);

/*
 * @sample is NULL unless the record is a sample with an IP and a thread. Both last only until the
 * visitor returns.
 */
typedef bool perf_visitor(void *context, const struct perf_record *record,
			  const struct perf_sample *sample, GError **error);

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

/* Whether the record is a PERF_RECORD_FORK, which is then copied to @fork. */
bool perf_record_fork(const struct perf_record *record, struct perf_fork *fork);

/* How many samples the record says that perf lost. */
uint32_t perf_record_lost(const struct perf_record *record);

#endif
