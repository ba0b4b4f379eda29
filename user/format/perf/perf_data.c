// SPDX-License-Identifier: GPL-2.0-only
#include "format/perf/perf_data.h"

#include <string.h>

#define MAX_EVENTS 65536
#define PIPE_HEADER_SIZE 16

enum feature {
	FEATURE_TRACING_DATA = 1,
	FEATURE_AUXTRACE = 18,
	FEATURE_DIRECTORY = 24,
	FEATURE_COMPRESSED = 27,
};

/* Reads parts off the front of a span. Once one is missing, all are empty. */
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

static bool has_feature(const struct perf_data *data, enum feature feature)
{
	return data->header.features[0] >> feature & 1;
}

static bool parse_header(struct perf_data *data, GError **error)
{
	struct perf_file_header *header = &data->header;

	if (data->size < PIPE_HEADER_SIZE || memcmp(data->bytes, "PERFILE2", 8) != 0)
		return fail(error,
			    "not a perf.data file: make one with perf record -e vmtop:sample");
	memcpy(header, data->bytes, MIN(data->size, sizeof(*header)));
	if (header->size == PIPE_HEADER_SIZE)
		return fail(error, "perf wrote this to a pipe: record with -o FILE instead");
	if (header->size < sizeof(*header) || data->size < sizeof(*header))
		return damaged(error, "its header");
	if (has_feature(data, FEATURE_COMPRESSED))
		return fail(error, "the file is compressed: record without -z");
	if (has_feature(data, FEATURE_DIRECTORY))
		return fail(error, "the file is part of a directory: record without --threads");
	if (has_feature(data, FEATURE_AUXTRACE))
		return fail(error,
			    "the file holds a hardware trace: record vmtop:sample without it");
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

static bool parse_attrs(struct perf_data *data, GError **error)
{
	const struct perf_file_header *header = &data->header;
	uint64_t id_bytes = 0;
	struct cursor attrs;

	if (!outside_records(data, header->attrs) || header->attr_size > header->attrs.size ||
	    header->attr_size < PERF_ATTR_SIZE_VER0 + sizeof(struct perf_section) ||
	    header->attrs.size % header->attr_size ||
	    header->attrs.size / header->attr_size > MAX_EVENTS)
		return damaged(error, "its list of events");

	for (attrs = (struct cursor){ span_of(data, header->attrs) }; attrs.left.size;) {
		struct span stored =
			take(&attrs, 1, header->attr_size - sizeof(struct perf_section));
		struct perf_event_attr attr = {};
		struct perf_section ids;

		memcpy(&attr, stored.start, MIN(stored.size, sizeof(attr)));
		ids.offset = take_word(&attrs);
		ids.size = take_word(&attrs);
		/* Lists that overlap could add up to far more than the file. */
		id_bytes += ids.size;
		if (!outside_records(data, ids) || id_bytes > data->size)
			return damaged(error, "its list of event ids");
		for (struct cursor id = { span_of(data, ids) }; id.left.size >= sizeof(uint64_t);)
			g_hash_table_insert(data->attr_of_id, GSIZE_TO_POINTER(take_word(&id)),
					    GUINT_TO_POINTER(data->attrs->len));
		g_array_append_val(data->attrs, attr);
	}
	return true;
}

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

/* The tracing section has, for each system: its name, a count, and each format after its size. */
static bool parse_format(struct perf_data *data, struct span tracing)
{
	static const char system[] = "vmtop", heading[] = "name: sample\n";
	const uint8_t *found = memmem(tracing.start, tracing.size, system, sizeof(system));
	struct cursor cursor = { tracing };
	uint64_t state, stack;

	if (!found)
		return false;
	take(&cursor, found - tracing.start + sizeof(system), 1);
	for (uint32_t count = take_number(&cursor, sizeof(count)); count && !cursor.overrun;
	     count--) {
		struct span format = take(&cursor, take_word(&cursor), 1);

		if (format.size < strlen(heading) ||
		    memcmp(format.start, heading, strlen(heading)) != 0)
			continue;
		if (!number_after(format, "\nID: ", &data->event_id) ||
		    !number_after(format, " state[8];\toffset:", &state) ||
		    !number_after(format, " stack;\toffset:", &stack))
			return false;
		data->state_field = state;
		data->stack_field = stack;
		return true;
	}
	return false;
}

static bool find_event(struct perf_data *data, GError **error)
{
	struct cursor table = { span_of(data, data->feature_table) };
	bool described = false;

	for (int i = 0; table.left.size; i++) {
		struct perf_section section;

		section.offset = take_word(&table);
		section.size = take_word(&table);
		if (!outside_records(data, section))
			return damaged(error, "a section after the records");
		if (i == 0 && has_feature(data, FEATURE_TRACING_DATA))
			described = parse_format(data, span_of(data, section));
	}
	for (guint i = 0; described && i < data->attrs->len; i++)
		if (perf_data_is_lua_event(data,
					   &g_array_index(data->attrs, struct perf_event_attr, i)))
			return true;
	return fail(error, "the file has no vmtop:sample event: record with -e vmtop:sample");
}

bool perf_data_parse(struct perf_data *data, const void *bytes, size_t size, GError **error)
{
	*data = (struct perf_data){
		.bytes = bytes,
		.size = size,
		.attrs = g_array_new(FALSE, FALSE, sizeof(struct perf_event_attr)),
		.attr_of_id = g_hash_table_new(NULL, NULL),
	};
	return parse_header(data, error) && parse_attrs(data, error) && find_event(data, error);
}

void perf_data_clear(struct perf_data *data)
{
	g_clear_pointer(&data->attrs, g_array_unref);
	g_clear_pointer(&data->attr_of_id, g_hash_table_unref);
}

bool perf_data_is_lua_event(const struct perf_data *data, const struct perf_event_attr *attr)
{
	const uint64_t needed = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_RAW;

	return attr->type == PERF_TYPE_TRACEPOINT && attr->config == data->event_id &&
	       (attr->sample_type & needed) == needed;
}

struct span perf_data_records(const struct perf_data *data)
{
	return span_of(data, data->header.data);
}

static bool damaged_record(const struct perf_data *data, const uint8_t *start, GError **error)
{
	g_autofree char *what = g_strdup_printf("the record at byte %td", start - data->bytes);

	return damaged(error, what);
}

bool perf_data_next(const struct perf_data *data, struct span *records, struct perf_record *record,
		    GError **error)
{
	struct cursor cursor = { *records };
	uint64_t header = take_word(&cursor);

	memcpy(&record->header, &header, sizeof(header));
	record->body = take(&cursor, record->header.size - sizeof(header), 1);
	if (cursor.overrun)
		return damaged_record(data, records->start, error);
	*records = cursor.left;
	return true;
}

static int count_flags(uint64_t flags, uint64_t among)
{
	return __builtin_popcountll(flags & among);
}

/* perf lays out all the events of a file so that the first one's flags locate the id. */
static const struct perf_event_attr *attr_of(const struct perf_data *data, struct span body)
{
	const struct perf_event_attr *attrs = (const void *)data->attrs->data;
	const uint64_t before_id =
		PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
	struct cursor cursor = { body };
	void *index;

	if (data->attrs->len == 1)
		return attrs;
	if (!(attrs->sample_type & PERF_SAMPLE_IDENTIFIER))
		take_words(&cursor, count_flags(attrs->sample_type, before_id));
	if (!g_hash_table_lookup_extended(data->attr_of_id, GSIZE_TO_POINTER(take_word(&cursor)),
					  NULL, &index))
		return NULL;
	return &attrs[GPOINTER_TO_UINT(index)];
}

static void skip_counter_values(struct cursor *cursor, uint64_t format)
{
	uint64_t counters = format & PERF_FORMAT_GROUP ? take_word(cursor) : 1;

	take_words(cursor, count_flags(format, PERF_FORMAT_TOTAL_TIME_ENABLED |
						       PERF_FORMAT_TOTAL_TIME_RUNNING));
	take(cursor, counters,
	     sizeof(uint64_t) * (1 + count_flags(format, PERF_FORMAT_ID | PERF_FORMAT_LOST)));
}

static void skip_user_state(struct cursor *cursor, const struct perf_event_attr *attr)
{
	if (attr->sample_type & PERF_SAMPLE_REGS_USER && take_word(cursor))
		take_words(cursor, __builtin_popcountll(attr->sample_regs_user));
	if (attr->sample_type & PERF_SAMPLE_STACK_USER && take(cursor, take_word(cursor), 1).size)
		take_word(cursor);
}

static const char *string_at(struct span raw, size_t offset)
{
	if (offset >= raw.size || !memchr(raw.start + offset, 0, raw.size - offset))
		return NULL;
	return (const char *)raw.start + offset;
}

static bool parse_fields(const struct perf_data *data, struct span raw,
			 struct perf_lua_sample *sample)
{
	struct cursor cursor = { raw };

	/* A dynamic field's first 16 bits say where its text is. */
	take(&cursor, data->stack_field, 1);
	sample->stack = string_at(raw, take_number(&cursor, sizeof(uint16_t)));
	sample->state = string_at(raw, data->state_field);
	return !cursor.overrun && sample->stack && sample->state;
}

bool perf_data_sample(const struct perf_data *data, const struct perf_record *record,
		      struct perf_lua_sample *sample, GError **error)
{
	const uint64_t after_pid = PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID |
				   PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD;
	const struct perf_event_attr *attr = attr_of(data, record->body);
	struct cursor cursor = { record->body };
	const uint8_t *start;
	struct span raw;

	*sample = (struct perf_lua_sample){};
	if (!attr || !perf_data_is_lua_event(data, attr))
		return true;
	sample->attr = attr;
	sample->identifier =
		take_words(&cursor, count_flags(attr->sample_type, PERF_SAMPLE_IDENTIFIER));
	sample->ip = take_word(&cursor);

	start = cursor.left.start;
	sample->pid = (uint32_t)take_word(&cursor);
	take_words(&cursor, count_flags(attr->sample_type, after_pid));
	if (attr->sample_type & PERF_SAMPLE_READ)
		skip_counter_values(&cursor, attr->read_format);
	sample->middle = taken_since(&cursor, start);

	sample->callchain = take_words(
		&cursor, attr->sample_type & PERF_SAMPLE_CALLCHAIN ? take_word(&cursor) : 0);

	start = cursor.left.start;
	raw = take(&cursor, take_number(&cursor, sizeof(uint32_t)), 1);
	sample->raw = taken_since(&cursor, start);

	start = cursor.left.start;
	skip_user_state(&cursor, attr);
	sample->user_state = taken_since(&cursor, start);
	sample->rest = cursor.left;

	if (cursor.overrun || !parse_fields(data, raw, sample))
		return damaged_record(data, record->body.start - sizeof(record->header), error);
	return true;
}

size_t perf_data_trailer_size(const struct perf_data *data)
{
	const struct perf_event_attr *first = (const void *)data->attrs->data;
	const uint64_t fields = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID |
				PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;

	return first->sample_id_all ? count_flags(first->sample_type, fields) * sizeof(uint64_t) :
				      0;
}
