// SPDX-License-Identifier: GPL-2.0-only
/*
 * A perf.data file (tools/perf/Documentation/perf.data-file-format.txt in the kernel's source) has
 * a header, a list of events, the records, and a table with one section for each feature bit that
 * the header sets. Each event is a struct perf_file_attr (tools/perf/util/header.c): a struct
 * perf_event_attr, and the section that lists the ids which its samples carry. The records are
 * those of the kernel's ring buffer (enum perf_event_type, linux/perf_event.h), mixed with perf's
 * own (enum perf_user_event_type, tools/lib/perf/include/perf/event.h).
 *
 * perf record -o - cannot seek, so it writes a short header and then only records, the first of
 * which hold the events and the tracing data. perf record -z passes the kernel's records through
 * one zstd stream, and stores the pieces of that stream as records; a piece may end in the middle
 * of a record.
 *
 * No size or offset in the file is trusted.
 */
#include "format/perf/perf_data.h"

#include <string.h>
#include <zstd.h>

/* Far more than perf records at once. It bounds the memory that a damaged file can ask for. */
#define MAX_EVENTS 65536
/* sizeof(struct perf_pipe_file_header), tools/perf/util/header.h: the magic and this size. */
#define PIPE_HEADER_SIZE 16

/* PERF_SAMPLE_BRANCH_COUNTERS, which came with Linux 6.8. */
#define BRANCH_COUNTERS (1U << 19)

/* Takes parts off the front of a span. After one part overruns it, all later parts are empty. */
struct cursor {
	struct span left;
	bool overrun;
};

static struct span take(struct cursor *cursor, uint64_t count, size_t size)
{
	struct span part = { cursor->left.start, 0 };

	cursor->overrun |= count > cursor->left.size / size;
	if (!cursor->overrun)
		part.size = count * size;
	cursor->left.start += part.size;
	cursor->left.size -= part.size;
	return part;
}

static struct span take_words(struct cursor *cursor, uint64_t count)
{
	return take(cursor, count, sizeof(uint64_t));
}

static uint64_t take_number(struct cursor *cursor, size_t size)
{
	struct span part = take(cursor, 1, size);
	uint64_t number = 0;

	memcpy(&number, part.start, part.size);
	return number;
}

static uint64_t take_word(struct cursor *cursor)
{
	return take_number(cursor, sizeof(uint64_t));
}

/* A field that is present only if @flags has @flag. Gives 0 for an absent one. */
static uint64_t take_word_if(struct cursor *cursor, uint64_t flags, uint64_t flag)
{
	return flags & flag ? take_word(cursor) : 0;
}

static struct span taken_since(const struct cursor *cursor, const uint8_t *start)
{
	return (struct span){ start, cursor->left.start - start };
}

static bool damaged(GError **error, const char *what)
{
	return fail(error, "the file is damaged or cut short (%s): copy or record it again", what);
}

static bool in_file(const struct perf_data *data, struct perf_section section)
{
	return section.offset <= data->size && section.size <= data->size - section.offset;
}

static struct span span_of(const struct perf_data *data, struct perf_section section)
{
	return (struct span){ data->bytes + section.offset, section.size };
}

bool perf_data_has_feature(const struct perf_data *data, enum perf_feature feature)
{
	return data->header.features[0] >> feature & 1;
}

uint64_t perf_data_feature_entry(const struct perf_data *data, enum perf_feature feature)
{
	/* The sections are in the order of their bits. */
	int earlier = __builtin_popcountll(data->header.features[0] & ((1ULL << feature) - 1));

	return data->feature_table.offset + earlier * sizeof(struct perf_section);
}

struct span perf_data_feature(const struct perf_data *data, enum perf_feature feature)
{
	struct perf_section section = {};

	if (perf_data_has_feature(data, feature))
		memcpy(&section, data->bytes + perf_data_feature_entry(data, feature),
		       sizeof(section));
	return span_of(data, section);
}

static bool parse_header(struct perf_data *data, GError **error)
{
	struct perf_file_header *header = &data->header;

	if (data->size < PIPE_HEADER_SIZE ||
	    memcmp(data->bytes, PERF_MAGIC, strlen(PERF_MAGIC)) != 0)
		return fail(error,
			    "not a perf.data file: make one with perf record -e vmtop:sample");
	memcpy(header, data->bytes, MIN(data->size, sizeof(*header)));
	data->piped = header->size == PIPE_HEADER_SIZE;
	if (data->piped) {
		*header = (struct perf_file_header){ .data = { PIPE_HEADER_SIZE,
							       data->size - PIPE_HEADER_SIZE } };
		return true;
	}
	if (header->size < sizeof(*header) || data->size < sizeof(*header))
		return damaged(error, "its header");
	if (perf_data_has_feature(data, HEADER_DIR_FORMAT))
		return fail(error, "the file is part of a directory: record without --threads");
	if (!header->data.size)
		return fail(error, "perf did not finish this file: end perf record with Ctrl-C");
	if (!in_file(data, header->data) || header->data.offset < sizeof(*header))
		return damaged(error, "its records");

	data->feature_table.offset = header->data.offset + header->data.size;
	for (size_t i = 0; i < G_N_ELEMENTS(header->features); i++)
		data->feature_table.size +=
			__builtin_popcountll(header->features[i]) * sizeof(struct perf_section);
	return in_file(data, data->feature_table) || damaged(error, "its table of sections");
}

static bool outside_records(const struct perf_data *data, struct perf_section section)
{
	return in_file(data, section) &&
	       (section.offset + section.size <= data->header.data.offset ||
		section.offset >= data->feature_table.offset);
}

/* @stored is shorter or longer than our struct perf_event_attr if perf is older or newer. */
static void add_event(struct perf_data *data, struct span stored, struct span ids)
{
	struct perf_event_attr attr = {};

	memcpy(&attr, stored.start, MIN(stored.size, sizeof(attr)));
	for (struct cursor id = { ids }; id.left.size >= sizeof(uint64_t);)
		g_hash_table_insert(data->attr_of_id, GSIZE_TO_POINTER(take_word(&id)),
				    GUINT_TO_POINTER(data->attrs->len));
	g_array_append_val(data->attrs, attr);
}

static struct perf_section take_section(struct cursor *cursor)
{
	uint64_t offset = take_word(cursor);

	return (struct perf_section){ offset, take_word(cursor) };
}

static bool parse_attrs(struct perf_data *data, GError **error)
{
	uint64_t each = data->header.attr_size, all = data->header.attrs.size, id_bytes = 0;
	bool size_fits = each >= PERF_ATTR_SIZE_VER0 + sizeof(struct perf_section) && each <= all;
	bool count_fits = size_fits && all % each == 0 && all / each <= MAX_EVENTS;

	if (!count_fits || !outside_records(data, data->header.attrs))
		return damaged(error, "its list of events");

	for (struct cursor attrs = { span_of(data, data->header.attrs) }; attrs.left.size;) {
		struct span stored = take(&attrs, 1, each - sizeof(struct perf_section));
		struct perf_section ids = take_section(&attrs);

		/* Lists that overlap could add up to far more than the file. */
		id_bytes += ids.size;
		if (!outside_records(data, ids) || id_bytes > data->size)
			return damaged(error, "its list of event ids");
		add_event(data, stored, span_of(data, ids));
	}
	return true;
}

/* Nine digits at most, so the number fits 32 bits. */
static bool number_after(struct span text, const char *label, uint64_t *number)
{
	const uint8_t *found = memmem(text.start, text.size, label, strlen(label));
	g_autofree char *digits = NULL;

	if (!found)
		return false;
	found += strlen(label);
	digits = g_strndup((const char *)found, MIN(text.start + text.size - found, 9));
	*number = g_ascii_strtoull(digits, NULL, 10);
	return g_ascii_isdigit(*digits);
}

/*
 * Finds vmtop:sample in the tracing data (record_event_files(),
 * tools/perf/util/trace-event-info.c). For each system of tracepoints that holds the system's name,
 * a 32-bit count, and that many "format" files from tracefs, each after its 64-bit size.
 */
static bool parse_format(struct perf_data *data, struct span tracing)
{
	static const char system[] = "vmtop", heading[] = "name: sample\n";
	const uint8_t *found = memmem(tracing.start, tracing.size, system, sizeof(system));
	struct cursor cursor = { tracing };

	if (!found)
		return false;
	take(&cursor, found - tracing.start + sizeof(system), 1);
	for (uint32_t count = take_number(&cursor, sizeof(count)); count && !cursor.overrun;
	     count--) {
		struct span format = take(&cursor, take_word(&cursor), 1);

		if (format.size < strlen(heading) ||
		    memcmp(format.start, heading, strlen(heading)) != 0)
			continue;
		number_after(format, " name;\toffset:", &data->name_offset);
		number_after(format, " names;\toffset:", &data->names_offset);
		return number_after(format, "\nID: ", &data->event_id) &&
		       number_after(format, " state[8];\toffset:", &data->state_offset) &&
		       number_after(format, " traceno;\toffset:", &data->traceno_offset) &&
		       number_after(format, " zone;\toffset:", &data->zone_offset) &&
		       number_after(format, " stack;\toffset:", &data->stack_offset);
	}
	return false;
}

static bool parse_features(struct perf_data *data, GError **error)
{
	struct cursor table = { span_of(data, data->feature_table) };

	while (table.left.size)
		if (!outside_records(data, take_section(&table)))
			return damaged(error, "a section after the records");
	data->has_format = parse_format(data, perf_data_feature(data, HEADER_TRACING_DATA));
	return true;
}

static bool parse_trailer(struct perf_data *data, GError **error)
{
	uint64_t room = data->size - data->feature_table.offset - data->feature_table.size;
	struct perf_trailer sizes;
	struct cursor parts;

	if (room < sizeof(sizes))
		return true;
	memcpy(&sizes, data->bytes + data->size - sizeof(sizes), sizeof(sizes));
	if (memcmp(sizes.magic, TRAILER_MAGIC, sizeof(sizes.magic)) != 0)
		return true;
	data->trailer.size = sizes.build_ids + sizes.symbols + sizes.recording + sizeof(sizes);
	if (MAX(MAX(sizes.build_ids, sizes.symbols), sizes.recording) > room ||
	    data->trailer.size > room)
		return damaged(error, "vmtop's part, at its end");

	data->trailer.start = data->bytes + data->size - data->trailer.size;
	parts = (struct cursor){ data->trailer };
	take(&parts, sizes.build_ids, 1);
	data->symbols = take(&parts, sizes.symbols, 1);
	data->recording = take(&parts, sizes.recording, 1);
	return true;
}

bool perf_data_parse(struct perf_data *data, const void *bytes, size_t size, GError **error)
{
	*data = (struct perf_data){
		.bytes = bytes,
		.size = size,
		.attrs = g_array_new(FALSE, FALSE, sizeof(struct perf_event_attr)),
		.attr_of_id = g_hash_table_new(NULL, NULL),
	};
	if (!parse_header(data, error))
		return false;
	if (data->piped)
		return true;
	return parse_attrs(data, error) && parse_features(data, error) &&
	       parse_trailer(data, error);
}

void perf_data_clear(struct perf_data *data)
{
	g_clear_pointer(&data->attrs, g_array_unref);
	g_clear_pointer(&data->attr_of_id, g_hash_table_unref);
}

bool perf_data_is_lua_event(const struct perf_data *data, const struct perf_event_attr *attr)
{
	const uint64_t needed = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_RAW;

	if (!data->has_format || attr->type != PERF_TYPE_TRACEPOINT)
		return false;
	return attr->config == data->event_id && (attr->sample_type & needed) == needed;
}

static int count_flags(uint64_t flags, uint64_t among)
{
	return __builtin_popcountll(flags & among);
}

/*
 * The event that a sample belongs to. perf requires the id to be at the same place in the samples
 * of all events (evlist__valid_sample_type(), tools/perf/util/evlist.c), so the first event's flags
 * locate it.
 */
static const struct perf_event_attr *attr_of(const struct perf_data *data, struct span body)
{
	const struct perf_event_attr *attrs = (const void *)data->attrs->data;
	const uint64_t before_id =
		PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
	struct cursor cursor = { body };
	void *index;

	if (data->attrs->len <= 1)
		return data->attrs->len ? attrs : NULL;
	if (!(attrs->sample_type & PERF_SAMPLE_IDENTIFIER))
		take_words(&cursor, count_flags(attrs->sample_type, before_id));
	if (!g_hash_table_lookup_extended(data->attr_of_id, GSIZE_TO_POINTER(take_word(&cursor)),
					  NULL, &index))
		return NULL;
	return &attrs[GPOINTER_TO_UINT(index)];
}

/* struct read_format, as linux/perf_event.h describes it. */
static void skip_counter_values(struct cursor *cursor, uint64_t format)
{
	uint64_t counters = format & PERF_FORMAT_GROUP ? take_word(cursor) : 1;

	take_words(cursor, count_flags(format, PERF_FORMAT_TOTAL_TIME_ENABLED |
						       PERF_FORMAT_TOTAL_TIME_RUNNING));
	take(cursor, counters,
	     sizeof(uint64_t) * (1 + count_flags(format, PERF_FORMAT_ID | PERF_FORMAT_LOST)));
}

/* Returns the entries of the stack of branches. */
static struct span take_branches(struct cursor *cursor, uint64_t branch_type)
{
	uint64_t count = take_word(cursor);
	struct span entries;

	take_word_if(cursor, branch_type, PERF_SAMPLE_BRANCH_HW_INDEX);
	entries = take(cursor, count, sizeof(struct perf_branch_entry));
	if (branch_type & BRANCH_COUNTERS)
		take_words(cursor, count);
	return entries;
}

static const char *string_at(struct span raw, size_t offset)
{
	if (offset >= raw.size || !memchr(raw.start + offset, 0, raw.size - offset))
		return NULL;
	return (const char *)raw.start + offset;
}

static uint32_t number_at(struct span raw, size_t offset, size_t size)
{
	struct cursor cursor = { raw };

	take(&cursor, offset, 1);
	return take_number(&cursor, size);
}

/* The low 16 bits of a __data_loc field are the offset of its text. Offset 0 is the event's type. */
static const char *dynamic_string_at(struct span raw, size_t field)
{
	uint32_t offset = number_at(raw, field, sizeof(uint16_t));

	return offset ? string_at(raw, offset) : NULL;
}

static bool parse_fields(const struct perf_data *data, struct span raw,
			 struct perf_lua_fields *fields)
{
	fields->state = string_at(raw, data->state_offset);
	fields->traceno = number_at(raw, data->traceno_offset, sizeof(uint32_t));
	fields->zone = dynamic_string_at(raw, data->zone_offset);
	fields->stack = dynamic_string_at(raw, data->stack_offset);
	if (data->name_offset && data->names_offset) {
		fields->name = dynamic_string_at(raw, data->name_offset);
		fields->names = dynamic_string_at(raw, data->names_offset);
	}
	return fields->state && fields->zone && fields->stack;
}

/* The fields come in the order that linux/perf_event.h gives under PERF_RECORD_SAMPLE. */
static bool parse_sample(const struct perf_data *data, struct span body, struct perf_sample *sample)
{
	const uint64_t unused =
		PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
	const struct perf_event_attr *attr = sample->attr;
	uint64_t type = attr->sample_type;
	struct cursor cursor = { body };
	const uint8_t *start;
	struct span raw = {};

	sample->identifier = take_words(&cursor, count_flags(type, PERF_SAMPLE_IDENTIFIER));
	sample->ip = take_word(&cursor);

	start = cursor.left.start;
	sample->pid = take_number(&cursor, sizeof(uint32_t));
	sample->tid = take_number(&cursor, sizeof(uint32_t));
	sample->time = take_word_if(&cursor, type, PERF_SAMPLE_TIME);
	take_words(&cursor, count_flags(type, unused));
	sample->period = type & PERF_SAMPLE_PERIOD ? take_word(&cursor) : attr->sample_period;
	if (type & PERF_SAMPLE_READ)
		skip_counter_values(&cursor, attr->read_format);
	sample->middle = taken_since(&cursor, start);

	sample->callchain = take_words(&cursor, take_word_if(&cursor, type, PERF_SAMPLE_CALLCHAIN));

	start = cursor.left.start;
	if (type & PERF_SAMPLE_RAW)
		raw = take(&cursor, take_number(&cursor, sizeof(uint32_t)), 1);
	if (type & PERF_SAMPLE_BRANCH_STACK)
		sample->branches = take_branches(&cursor, attr->branch_sample_type);
	/* The registers follow a nonzero ABI word. */
	if (take_word_if(&cursor, type, PERF_SAMPLE_REGS_USER))
		take_words(&cursor, __builtin_popcountll(attr->sample_regs_user));
	sample->payload = taken_since(&cursor, start);

	/* A stack that is not empty ends in dyn_size. */
	start = cursor.left.start;
	if (take(&cursor, take_word_if(&cursor, type, PERF_SAMPLE_STACK_USER), 1).size)
		take_word(&cursor);
	sample->user_stack = taken_since(&cursor, start);
	sample->rest = cursor.left;

	if (cursor.overrun)
		return false;
	return !perf_data_is_lua_event(data, attr) || parse_fields(data, raw, &sample->fields);
}

size_t perf_sample_user_context(const struct perf_sample *sample)
{
	struct span chain = sample->callchain;
	size_t at = 0;

	while (at < chain.size && span_word(chain, at) != (uint64_t)PERF_CONTEXT_USER)
		at += sizeof(uint64_t);
	return at;
}

uint64_t perf_sample_user_ip(const struct perf_sample *sample)
{
	size_t first = perf_sample_user_context(sample) + sizeof(uint64_t);

	if (first < sample->callchain.size)
		return span_word(sample->callchain, first);
	return sample->cpumode == PERF_RECORD_MISC_USER ? sample->ip : 0;
}

struct walk {
	struct perf_data *data;
	perf_visitor *visit;
	void *context;
	const uint8_t *position; /* in the file, for messages */
	ZSTD_DStream *zstd;
	GByteArray *unpacked; /* decompressed bytes that have not been visited yet */
};

static bool damaged_record(const struct walk *walk, GError **error)
{
	g_autofree char *what =
		g_strdup_printf("the record at byte %td", walk->position - walk->data->bytes);

	return damaged(error, what);
}

/* Overruns the cursor if the record is not all there, or is smaller than its own header. */
static struct perf_record take_record(struct cursor *cursor)
{
	uint64_t header = take_word(cursor);
	struct perf_record record;

	memcpy(&record.header, &header, sizeof(header));
	record.body = take(cursor, record.header.size - sizeof(header), 1);
	return record;
}

static bool visit_record(struct walk *walk, const struct perf_record *record, GError **error)
{
	const uint64_t needed = PERF_SAMPLE_IP | PERF_SAMPLE_TID;
	struct perf_sample sample = {};

	if (record->header.type == PERF_RECORD_SAMPLE)
		sample.attr = attr_of(walk->data, record->body);
	if (!sample.attr || (sample.attr->sample_type & needed) != needed)
		return walk->visit(walk->context, record, NULL, error);
	sample.event = sample.attr - perf_data_attr(walk->data, 0);
	sample.cpumode = record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK;
	if (!parse_sample(walk->data, record->body, &sample))
		return damaged_record(walk, error);
	return walk->visit(walk->context, record, &sample, error);
}

/* Visits the whole records among the decompressed bytes, and keeps the rest for the next piece. */
static bool visit_unpacked(struct walk *walk, GError **error)
{
	struct cursor cursor = { { walk->unpacked->data, walk->unpacked->len } };
	struct perf_record record = take_record(&cursor);
	size_t visited = 0;

	for (; !cursor.overrun; record = take_record(&cursor)) {
		if (!visit_record(walk, &record, error))
			return false;
		visited += record.header.size;
	}
	g_byte_array_remove_range(walk->unpacked, 0, visited);
	/* A record's size has 16 bits, so anything longer is not the start of a record. */
	return walk->unpacked->len < UINT16_MAX || damaged_record(walk, error);
}

static bool visit_compressed(struct walk *walk, struct span piece, GError **error)
{
	uint8_t bytes[UINT16_MAX];
	ZSTD_inBuffer in = { piece.start, piece.size };
	ZSTD_outBuffer out = { bytes, sizeof(bytes) };

	do {
		out.pos = 0;
		if (ZSTD_isError(ZSTD_decompressStream(walk->zstd, &out, &in)))
			return damaged_record(walk, error);
		g_byte_array_append(walk->unpacked, bytes, out.pos);
		if (!visit_unpacked(walk, error))
			return false;
	} while (in.pos < in.size || out.pos == out.size);
	return true;
}

/* struct perf_record_header_attr: a struct perf_event_attr, which says its own size, then ids. */
static bool add_piped_event(struct perf_data *data, struct span body)
{
	uint32_t size = number_at(body, offsetof(struct perf_event_attr, size), sizeof(size));
	struct cursor cursor = { body };
	struct span stored = take(&cursor, size, 1);

	add_event(data, stored, cursor.left);
	return stored.size >= PERF_ATTR_SIZE_VER0 && data->attrs->len <= MAX_EVENTS;
}

/* Visits the next record in @file, unless that overruns it. */
static bool walk_record(struct walk *walk, struct cursor *file, GError **error)
{
	struct perf_record record = take_record(file);
	struct cursor body = { record.body };
	struct span payload;

	if (file->overrun)
		return true;
	switch (record.header.type) {
	case PERF_RECORD_HEADER_ATTR:
		if (walk->data->piped && !add_piped_event(walk->data, record.body))
			return damaged_record(walk, error);
		return true;
	/* These two start with the size of a payload, which follows outside the record. */
	case PERF_RECORD_HEADER_TRACING_DATA:
		payload = take(file, take_number(&body, sizeof(uint32_t)), 1);
		if (walk->data->piped)
			walk->data->has_format = parse_format(walk->data, payload);
		return true;
	case PERF_RECORD_AUXTRACE:
		take(file, take_word(&body), 1);
		return true;
	case PERF_RECORD_COMPRESSED:
		return visit_compressed(walk, record.body, error);
	/* struct perf_record_compressed2 is padded, and starts with the size of its data. */
	case PERF_RECORD_COMPRESSED2:
		return visit_compressed(walk, take(&body, take_word(&body), 1), error);
	default:
		return visit_record(walk, &record, error);
	}
}

bool perf_data_walk(struct perf_data *data, perf_visitor *visit, void *context, GError **error)
{
	g_autoptr(GByteArray) unpacked = g_byte_array_sized_new(UINT16_MAX);
	struct walk walk = { data, visit, context, NULL, ZSTD_createDStream(), unpacked };
	struct cursor file = { span_of(data, data->header.data) };
	bool walked = true;

	while (walked && file.left.size && !file.overrun) {
		walk.position = file.left.start;
		walked = walk_record(&walk, &file, error);
	}
	ZSTD_freeDStream(walk.zstd);
	if (!file.overrun)
		return walked;
	/* A piped file does not say how long it is, so what came before a cut still counts. */
	data->cut_off = data->piped;
	return data->cut_off || damaged_record(&walk, error);
}

/* The fields of struct sample_id that the file's records have, as PERF_SAMPLE_ flags. */
static uint64_t sample_id_fields(const struct perf_data *data)
{
	const struct perf_event_attr *first = (const void *)data->attrs->data;
	const uint64_t fields = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
				PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;

	return data->attrs->len && first->sample_id_all ? first->sample_type & fields : 0;
}

size_t perf_data_sample_id_size(const struct perf_data *data)
{
	return __builtin_popcountll(sample_id_fields(data)) * sizeof(uint64_t);
}

/* struct perf_record_comm: pid, tid, and the name, padded with zeros to whole words. */
const char *perf_data_comm(const struct perf_data *data, const struct perf_record *record,
			   uint32_t *tid, uint64_t *time)
{
	const char *name = string_at(record->body, 2 * sizeof(uint32_t));
	struct cursor cursor = { record->body };

	if (!name)
		return NULL;
	take_number(&cursor, sizeof(uint32_t));
	*tid = take_number(&cursor, sizeof(uint32_t));
	take_words(&cursor, strlen(name) / sizeof(uint64_t) + 1);
	take_word_if(&cursor, sample_id_fields(data), PERF_SAMPLE_TID);
	*time = take_word_if(&cursor, sample_id_fields(data), PERF_SAMPLE_TIME);
	return name;
}

bool perf_record_fork(const struct perf_record *record, struct perf_fork *fork)
{
	if (record->header.type != PERF_RECORD_FORK || record->body.size < sizeof(*fork))
		return false;
	memcpy(fork, record->body.start, sizeof(*fork));
	return true;
}

/* struct perf_record_lost, in libperf's event.h: an event's id, and then the count. */
uint32_t perf_record_lost(const struct perf_record *record)
{
	if (record->header.type != PERF_RECORD_LOST)
		return 0;
	return number_at(record->body, sizeof(uint64_t), sizeof(uint32_t));
}

/* The section's layout is in write_event_desc(), tools/perf/util/header.c. */
const char *perf_data_event_name(const struct perf_data *data, uint32_t event)
{
	struct cursor cursor = { perf_data_feature(data, HEADER_EVENT_DESC) };
	uint32_t events = take_number(&cursor, sizeof(events));
	uint32_t attr_size = take_number(&cursor, sizeof(attr_size));
	struct span name = {};

	for (uint32_t i = 0; event < events && i <= event; i++) {
		uint32_t ids;

		take(&cursor, attr_size, 1);
		ids = take_number(&cursor, sizeof(ids));
		name = take(&cursor, take_number(&cursor, sizeof(uint32_t)), 1);
		take_words(&cursor, ids);
	}
	return string_at(name, 0);
}
