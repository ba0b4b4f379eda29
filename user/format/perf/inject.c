// SPDX-License-Identifier: GPL-2.0-only
/*
 * Rewrites a perf.data so that each vmtop:sample has its Lua stack as its call chain.
 *
 * A call chain holds only addresses, which perf names from the file that is mapped there. So each
 * distinct frame gets an address in a range that no process can map, symbols.c makes an ELF file
 * with a symbol at each of those addresses, and added PERF_RECORD_MMAP records tell perf that every
 * sampled process has that file mapped. The records grow, so the sections that follow them move.
 */
#include "base/text.h"
#include "format/perf/inject.h"
#include "format/perf/perf_data.h"

#include <string.h>

/* Above the 57 bits that a user address can have, and below the kernel's addresses. */
#define SYMBOLS_MAP_START (1ULL << 60)
#define MAX_FRAMES (1U << 20)
#define SYMBOLS_MAP_SIZE (SYMBOLS_FIRST_OFFSET + MAX_FRAMES)

/* struct perf_record_mmap (libperf's event.h), between its header and its file name. */
struct mmap_body {
	uint32_t pid, tid;
	uint64_t start, size, offset;
};

struct injection {
	struct perf_data data;
	GHashTable *frame_numbers; /* a frame's text in the file -> its place in @names */
	GPtrArray *names;
	GHashTable *pids; /* those that have samples */
	size_t samples;
	GByteArray *body; /* of the sample being rewritten */

	const char *symbols_path;
	FILE *out;	  /* NULL to measure without writing */
	uint64_t written; /* bytes of records */
};

static void append_span(GByteArray *body, struct span span)
{
	g_byte_array_append(body, span.start, span.size);
}

static void append_word(GByteArray *body, uint64_t word)
{
	g_byte_array_append(body, (const guint8 *)&word, sizeof(word));
}

static uint64_t word_at(struct span words, size_t offset)
{
	uint64_t word;

	memcpy(&word, words.start + offset, sizeof(word));
	return word;
}

static uint64_t frame_address(struct injection *injection, const char *frame)
{
	void *number;

	if (!g_hash_table_lookup_extended(injection->frame_numbers, frame, NULL, &number)) {
		number = GUINT_TO_POINTER(injection->names->len);
		g_hash_table_insert(injection->frame_numbers, g_strdup(frame), number);
		g_ptr_array_add(injection->names, text_clean(frame, TEXT_NAME_MAX));
	}
	return SYMBOLS_MAP_START + SYMBOLS_FIRST_OFFSET + GPOINTER_TO_UINT(number);
}

static bool is_lua_address(uint64_t address)
{
	return address - SYMBOLS_MAP_START < SYMBOLS_MAP_SIZE;
}

static bool in_user_mode(const struct perf_record *record)
{
	return (record->header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER;
}

/*
 * Keeps the kernel's frames, and the innermost native frame unless that is the VM running Lua code.
 * The native frames further out are unreliable, as LuaJIT keeps no frame pointers.
 */
static void append_native_frames(GByteArray *body, const struct perf_record *record,
				 const struct perf_lua_sample *sample, bool in_lua_code)
{
	uint64_t leaf = in_user_mode(record) ? sample->ip : 0;
	struct span chain = sample->callchain;
	size_t user = 0;

	while (user < chain.size && word_at(chain, user) != (uint64_t)PERF_CONTEXT_USER)
		user += sizeof(uint64_t);
	append_span(body, (struct span){ chain.start, user });
	if (!chain.size && !in_user_mode(record)) {
		append_word(body, PERF_CONTEXT_KERNEL);
		append_word(body, sample->ip);
	}
	append_word(body, PERF_CONTEXT_USER);
	if (user + sizeof(uint64_t) < chain.size)
		leaf = word_at(chain, user + sizeof(uint64_t));
	if (leaf && !in_lua_code && !is_lua_address(leaf))
		append_word(body, leaf);
}

static void rewrite_sample(struct injection *injection, const struct perf_record *record,
			   const struct perf_lua_sample *sample)
{
	const uint64_t user_state = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	g_auto(GStrv) frames = g_strsplit(sample->fields.stack, ";", 0);
	const char *state = sample->fields.state;
	guint depth = strcmp(state, "host") != 0 ? g_strv_length(frames) : 0;
	bool in_lua_state = !strcmp(state, "N") || !strcmp(state, "I");
	bool in_lua_code = depth && in_lua_state && in_user_mode(record);
	GByteArray *body = g_byte_array_set_size(injection->body, 0);
	uint64_t length;
	size_t chain;

	append_span(body, sample->identifier);
	append_word(body, in_lua_code ? frame_address(injection, frames[depth - 1]) : sample->ip);
	append_span(body, sample->middle);

	chain = body->len;
	append_word(body, 0);
	if (!depth && sample->attr->sample_type & PERF_SAMPLE_CALLCHAIN)
		append_span(body, sample->callchain);
	else
		append_native_frames(body, record, sample, in_lua_code);
	for (guint i = depth; i--;)
		append_word(body, frame_address(injection, frames[i]));
	length = (body->len - chain) / sizeof(uint64_t) - 1;
	memcpy(body->data + chain, &length, sizeof(length));

	append_span(body, sample->raw);
	/*
	 * Empty the copied registers and stack, or perf would add the frames that it unwinds from
	 * them as callers of the Lua frames.
	 */
	if (depth)
		for (int i = __builtin_popcountll(sample->attr->sample_type & user_state); i; i--)
			append_word(body, 0);
	else
		append_span(body, sample->user_state);
	append_span(body, sample->rest);
}

/* Rewrites a sample without writing it, to gather its frames and check that it will fit. */
static bool survey_record(void *context, const struct perf_record *record,
			  const struct perf_lua_sample *sample, GError **error)
{
	struct injection *injection = context;

	if (!sample)
		return true;
	rewrite_sample(injection, record, sample);
	if (sizeof(record->header) + injection->body->len > UINT16_MAX)
		return fail(error, "a sample has no room for its Lua frames: record without -g");
	if (injection->names->len > MAX_FRAMES)
		return fail(error, "more than %u distinct Lua functions: record for less time",
			    MAX_FRAMES);
	g_hash_table_add(injection->pids, GUINT_TO_POINTER(sample->pid));
	injection->samples++;
	return true;
}

static bool survey(struct injection *injection, GError **error)
{
	struct perf_data *data = &injection->data;

	if (data->piped)
		return fail(error, "perf wrote this to a pipe: record with -o FILE instead");
	if (perf_data_has_feature(data, HEADER_COMPRESSED))
		return fail(error, "the file is compressed: record without -z");
	if (perf_data_has_feature(data, HEADER_AUXTRACE))
		return fail(error,
			    "the file holds a hardware trace: record vmtop:sample without it");
	if (!data->has_format)
		return fail(error,
			    "the file has no vmtop:sample event: record with -e vmtop:sample");
	if (!perf_data_walk(data, survey_record, injection, error))
		return false;
	return injection->samples ||
	       fail(error,
		    "vmtop:sample has no samples in this file: run vmtop probe -p PID before "
		    "perf record, and keep the process busy");
}

struct injection *injection_new(const void *bytes, size_t size, GError **error)
{
	struct injection *injection = g_new0(struct injection, 1);

	injection->frame_numbers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	injection->names = g_ptr_array_new_with_free_func(g_free);
	injection->pids = g_hash_table_new(NULL, NULL);
	injection->body = g_byte_array_new();
	if (perf_data_parse(&injection->data, bytes, size, error) && survey(injection, error))
		return injection;
	injection_free(injection);
	return NULL;
}

void injection_free(struct injection *injection)
{
	perf_data_clear(&injection->data);
	g_hash_table_unref(injection->frame_numbers);
	g_ptr_array_unref(injection->names);
	g_hash_table_unref(injection->pids);
	g_byte_array_unref(injection->body);
	g_free(injection);
}

size_t injection_samples(const struct injection *injection)
{
	return injection->samples;
}

GBytes *injection_symbols(const struct injection *injection)
{
	return symbols_to_elf(injection->names);
}

static void write_record(struct injection *injection, struct perf_event_header header,
			 struct span body)
{
	header.size = sizeof(header) + body.size;
	injection->written += header.size;
	if (injection->out) {
		fwrite(&header, sizeof(header), 1, injection->out);
		fwrite(body.start, 1, body.size, injection->out);
	}
}

static void write_body(struct injection *injection, struct perf_event_header header)
{
	write_record(injection, header,
		     (struct span){ injection->body->data, injection->body->len });
}

static void write_mapping(struct injection *injection, uint32_t pid, struct span sample_id)
{
	struct mmap_body mapping = { pid, pid, SYMBOLS_MAP_START, SYMBOLS_MAP_SIZE };
	GByteArray *body = g_byte_array_set_size(injection->body, 0);
	size_t path_size = strlen(injection->symbols_path);

	append_span(body, (struct span){ (const void *)&mapping, sizeof(mapping) });
	append_span(body, (struct span){ (const void *)injection->symbols_path, path_size });
	append_word(body, 0);
	g_byte_array_set_size(body, body->len - path_size % sizeof(uint64_t));
	append_span(body, sample_id);
	write_body(injection,
		   (struct perf_event_header){ PERF_RECORD_MMAP, PERF_RECORD_MISC_USER });
}

/*
 * At a fork perf forgets the mappings that it knew for the new pid, so the symbols must be mapped
 * again. Reusing the fork's struct sample_id, of six words at most, gives the mapping the same
 * time, so that perf's sorting keeps it after the fork.
 */
static void map_again_after_fork(struct injection *injection, struct span body)
{
	const size_t longest_sample_id = 6 * sizeof(uint64_t);
	struct perf_fork fork;

	if (body.size < sizeof(fork) || body.size > sizeof(fork) + longest_sample_id)
		return;
	memcpy(&fork, body.start, sizeof(fork));
	if (fork.pid == fork.tid &&
	    g_hash_table_contains(injection->pids, GUINT_TO_POINTER(fork.pid)))
		write_mapping(injection, fork.pid,
			      (struct span){ body.start + sizeof(fork), body.size - sizeof(fork) });
}

static bool is_earlier_injection(const struct perf_record *record)
{
	return record->header.type == PERF_RECORD_MMAP &&
	       record->body.size >= sizeof(struct mmap_body) &&
	       word_at(record->body, offsetof(struct mmap_body, start)) == SYMBOLS_MAP_START;
}

static bool copy_record(void *context, const struct perf_record *record,
			const struct perf_lua_sample *sample, GError **error)
{
	struct injection *injection = context;

	if (sample) {
		rewrite_sample(injection, record, sample);
		write_body(injection, record->header);
	} else if (!is_earlier_injection(record)) {
		write_record(injection, record->header, record->body);
	}
	if (record->header.type == PERF_RECORD_FORK)
		map_again_after_fork(injection, record->body);
	return true;
}

static void write_records(struct injection *injection, FILE *out)
{
	size_t sample_id_size = perf_data_sample_id_size(&injection->data);
	g_autofree uint8_t *at_time_zero = g_malloc0(sample_id_size + 1);
	GHashTableIter pids;
	void *pid;

	injection->out = out;
	injection->written = 0;
	for (g_hash_table_iter_init(&pids, injection->pids);
	     g_hash_table_iter_next(&pids, &pid, NULL);)
		write_mapping(injection, GPOINTER_TO_UINT(pid),
			      (struct span){ at_time_zero, sample_id_size });
	perf_data_walk(&injection->data, copy_record, injection, NULL);
}

/* Finds a file offset in @metadata, which is a copy of the file with the records cut out. */
static uint8_t *metadata_at(const struct perf_data *data, uint8_t *metadata, uint64_t offset)
{
	return metadata + offset -
	       (offset >= data->feature_table.offset ? data->header.data.size : 0);
}

/* Corrects the section described at @place, if it comes after the records. */
static void move_section(const struct injection *injection, void *place)
{
	struct perf_section section;

	memcpy(&section, place, sizeof(section));
	if (section.offset >= injection->data.feature_table.offset)
		section.offset += injection->written - injection->data.header.data.size;
	memcpy(place, &section, sizeof(section));
}

static void correct_metadata(const struct injection *injection, uint8_t *metadata)
{
	const struct perf_data *data = &injection->data;
	struct perf_file_header header = data->header;
	uint8_t *place = metadata_at(data, metadata, header.attrs.offset);

	for (guint i = 0; i < data->attrs->len; i++, place += header.attr_size) {
		const struct perf_event_attr *attr =
			&g_array_index(data->attrs, struct perf_event_attr, i);
		uint64_t sample_type = attr->sample_type | PERF_SAMPLE_CALLCHAIN;

		if (perf_data_is_lua_event(data, attr))
			memcpy(place + offsetof(struct perf_event_attr, sample_type), &sample_type,
			       sizeof(sample_type));
		move_section(injection, place + header.attr_size - sizeof(struct perf_section));
	}
	place = metadata_at(data, metadata, data->feature_table.offset);
	for (size_t i = 0; i < data->feature_table.size; i += sizeof(struct perf_section))
		move_section(injection, place + i);
	move_section(injection, &header.attrs);
	header.data.size = injection->written;
	memcpy(metadata, &header, sizeof(header));
}

void injection_write(struct injection *injection, const char *symbols_path, FILE *out)
{
	const struct perf_data *data = &injection->data;
	size_t before = data->header.data.offset, after = data->size - data->feature_table.offset;
	g_autofree uint8_t *metadata = g_malloc(before + after);

	/* The header comes first and gives the size of the records, so measure them first. */
	injection->symbols_path = symbols_path;
	write_records(injection, NULL);
	memcpy(metadata, data->bytes, before);
	memcpy(metadata + before, data->bytes + data->feature_table.offset, after);
	correct_metadata(injection, metadata);

	fwrite(metadata, 1, before, out);
	write_records(injection, out);
	fwrite(metadata + before, 1, after, out);
}
