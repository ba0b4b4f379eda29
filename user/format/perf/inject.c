// SPDX-License-Identifier: GPL-2.0-only
/*
 * Rewrites a perf.data so that its samples have their Lua stacks as their call chains.
 *
 * A call chain holds only addresses, which perf names from the file that is mapped there. So each
 * distinct frame gets an address in a range that no process can map, symbols.c makes an ELF file
 * with a symbol at each of those addresses, and added PERF_RECORD_MMAP2 records tell perf that every
 * sampled process has that file mapped.
 *
 * A first walk gives each sample its stack in a profile, which settles the frames and their names.
 * A second finds the same stacks again, and writes them.
 */
#include "format/perf/inject.h"

#include "format/frame_text.h"
#include "format/perf/chain.h"
#include "format/perf/fields.h"
#include "format/perf/join.h"
#include "format/perf/report_copy.h"
#include "format/perf/writer.h"

#include <sys/mman.h>

/* struct perf_record_mmap2 (libperf's event.h), between its header and its file name. */
struct mmap_body {
	uint32_t pid, tid;
	uint64_t start, size, offset;
	uint8_t id_size, reserved[3];
	uint8_t id[BUILD_ID_SIZE];
	uint32_t protection, flags;
};

struct injection {
	struct perf_data data;
	struct captures *captures;
	struct join *join;
	struct profile *profile; /* the captures', if there are any */
	struct field_reader *fields;
	uint32_t unknown_stack;

	struct injection_counts counts;
	size_t unprobed;      /* samples that only say to run vmtop probe */
	size_t *event_counts; /* of injected samples, by event */
	uint64_t first_time;  /* of those */
	GHashTable *pids;     /* that have those */

	struct symbols *symbols;
	GBytes *elf;
	GBytes *recording; /* or NULL */

	/* For writing. */
	struct perf_writer *writer;
	const char *symbols_path;
	const uint8_t *build_id;
	struct chain chain;
	GByteArray *body;
};

/* A sample's stack, and where it comes from. */
struct finding {
	size_t *count; /* the one of the injection's counts that it belongs to */
	struct labels labels;
	uint32_t addresses;
};

static bool is_in_task(const struct perf_sample *sample)
{
	return sample->cpumode == PERF_RECORD_MISC_USER ||
	       sample->cpumode == PERF_RECORD_MISC_KERNEL;
}

/* Returns false for a sample that is to be left as it is. */
static bool find_stack(struct injection *injection, const struct perf_sample *sample,
		       struct finding *found)
{
	const struct capture *capture = NULL;

	*found = (struct finding){ &injection->counts.others };
	if (!is_in_task(sample))
		return false;
	if (injection->join)
		capture = join_capture(injection->join, sample);

	if (capture) {
		found->count = &injection->counts.captured;
		found->labels = profile_bucket_at(injection->profile, capture->bucket)->labels;
		found->addresses = capture->addresses;
	}
	/* A VM that vmtop had not found yet may have been known to the module. */
	if (capture && found->labels.state != STATE_UNKNOWN)
		return true;
	if (sample->fields.stack && !fields_ask_for_probe(&sample->fields)) {
		*found =
			(struct finding){ &injection->counts.from_event,
					  field_reader_labels(injection->fields, &sample->fields) };
	} else if (!capture && injection->join && join_has_vm(injection->join, sample)) {
		found->count = &injection->counts.unknown;
		found->labels = (struct labels){ injection->unknown_stack, .state = STATE_UNKNOWN,
						 .flags = LABEL_INCOMPLETE };
	}
	found->labels.pid = sample->pid;
	found->labels.tid = sample->tid;
	return found->count != &injection->counts.others;
}

static bool is_symbols_mapping(const struct perf_record *record)
{
	uint32_t type = record->header.type;

	if (type != PERF_RECORD_MMAP && type != PERF_RECORD_MMAP2)
		return false;
	return record->body.size >= offsetof(struct mmap_body, size) &&
	       span_word(record->body, offsetof(struct mmap_body, start)) == SYMBOLS_MAP_START;
}

/* The copy of the user's stack is dropped if need be, so it does not count. */
static bool has_room_for_chain(const struct perf_record *record, const struct perf_sample *sample)
{
	size_t growth = CHAIN_MAX_GROWTH * sizeof(uint64_t);

	return record->header.size - sample->user_stack.size + sample->branches.size + growth <=
	       UINT16_MAX;
}

static bool survey_record(void *context, const struct perf_record *record,
			  const struct perf_sample *sample, GError **error)
{
	struct injection *injection = context;
	struct finding found;

	if (!sample)
		return true;
	if (!has_room_for_chain(record, sample))
		return fail(error, "a sample has no room for its Lua frames: record without -g");
	if (find_stack(injection, sample, &found)) {
		g_hash_table_add(injection->pids, GUINT_TO_POINTER(sample->pid));
		injection->event_counts[sample->event]++;
		injection->first_time = MIN(injection->first_time, sample->time);
	} else if (sample->fields.stack) {
		injection->unprobed++;
	}
	++*found.count;
	return true;
}

struct copying {
	struct injection *injection;
	struct report_copy *copy;
	uint32_t event;
};

static bool copy_for_report(void *context, const struct perf_record *record,
			    const struct perf_sample *sample, GError **error)
{
	struct copying *copying = context;
	struct finding found;

	if (sample && sample->event == copying->event &&
	    find_stack(copying->injection, sample, &found))
		report_copy_add(copying->copy, sample, &found.labels);
	return true;
}

static GBytes *make_recording(struct injection *injection)
{
	struct copying copying = { injection };

	copying.event = report_copy_event(&injection->data, injection->event_counts);
	copying.copy = report_copy_new(injection->profile, &injection->data,
				       injection->event_counts, injection->first_time);
	perf_data_walk(&injection->data, copy_for_report, &copying, NULL);
	return report_copy_finish(copying.copy);
}

static bool check_kind(const struct injection *injection, GError **error)
{
	const struct perf_data *data = &injection->data;

	if (data->piped)
		return fail(error, "perf wrote this to a pipe: record with -o FILE instead");
	if (perf_data_has_feature(data, HEADER_AUXTRACE))
		return fail(error, "the file holds a hardware trace: record without it");
	if (!data->has_format && !injection->captures && !data->recording.size)
		return fail(
			error,
			"the file has no vmtop:sample event: record with -e vmtop:sample, or with vmtop perf record");
	return true;
}

static bool survey(struct injection *injection, GError **error)
{
	struct profile *profile;

	if (injection->captures) {
		injection->join = join_new(injection->captures, &injection->data, error);
		if (!injection->join)
			return false;
	}
	profile = injection->captures ? captures_profile(injection->captures) : profile_new();
	injection->profile = profile;
	injection->fields = field_reader_new(profile);
	injection->unknown_stack = profile_stack(
		profile, 0,
		profile_frame(profile,
			      &(struct frame){ function_from_text(profile, NOT_CAPTURED) }));
	if (!perf_data_walk(&injection->data, survey_record, injection, error))
		return false;
	if (!injection->captures && !injected_samples(&injection->counts))
		return fail(error, "vmtop:sample has no %s in this file: %s",
			    injection->unprobed ? "stacks" : "samples",
			    "run vmtop probe -p PID before perf record, and keep the process busy");

	injection->symbols = symbols_new(profile);
	injection->elf = symbols_elf(injection->symbols);
	if (injection->captures)
		injection->recording = make_recording(injection);
	return true;
}

static bool survey_finished_record(void *context, const struct perf_record *record,
				   const struct perf_sample *sample, GError **error)
{
	struct injection *injection = context;
	uint32_t pid;

	if (is_symbols_mapping(record)) {
		memcpy(&pid, record->body.start, sizeof(pid));
		g_hash_table_add(injection->pids, GUINT_TO_POINTER(pid));
	}
	if (sample && g_hash_table_contains(injection->pids, GUINT_TO_POINTER(sample->pid)))
		injection->counts.captured++;
	else if (sample)
		injection->counts.others++;
	return true;
}

/* For a file that has been given captures. Its frames are better than any that could be made now. */
static bool survey_finished(struct injection *injection, GError **error)
{
	struct perf_data *data = &injection->data;

	if (!symbols_build_id(data->symbols.start, data->symbols.size))
		return fail(error, "the names in the file are damaged: copy or record it again");
	injection->elf = g_bytes_new_static(data->symbols.start, data->symbols.size);
	injection->recording = g_bytes_new_static(data->recording.start, data->recording.size);
	return perf_data_walk(data, survey_finished_record, injection, error);
}

struct injection *injection_new(const void *bytes, size_t size, struct captures *captures,
				GError **error)
{
	g_autoptr(injection_t) injection = g_new0(struct injection, 1);
	bool is_finished;

	injection->captures = captures;
	injection->first_time = UINT64_MAX;
	injection->pids = g_hash_table_new(NULL, NULL);
	if (!perf_data_parse(&injection->data, bytes, size, error) || !check_kind(injection, error))
		return NULL;
	injection->event_counts = g_new0(size_t, injection->data.attrs->len);
	is_finished = !captures && injection->data.recording.size;
	if (is_finished ? !survey_finished(injection, error) : !survey(injection, error))
		return NULL;
	return g_steal_pointer(&injection);
}

void injection_free(struct injection *injection)
{
	g_clear_pointer(&injection->symbols, symbols_free);
	g_clear_pointer(&injection->fields, field_reader_free);
	g_clear_pointer(&injection->join, join_free);
	if (!injection->captures)
		profile_free(injection->profile);
	g_bytes_unref(injection->elf);
	g_bytes_unref(injection->recording);
	g_hash_table_unref(injection->pids);
	g_free(injection->event_counts);
	perf_data_clear(&injection->data);
	g_free(injection);
}

const struct injection_counts *injection_counts(const struct injection *injection)
{
	return &injection->counts;
}

GBytes *injection_symbols(const struct injection *injection)
{
	return injection->elf;
}

static struct span span_of_bytes(GBytes *bytes)
{
	struct span span = {};

	if (bytes)
		span.start = g_bytes_get_data(bytes, &span.size);
	return span;
}

static void append_span(GByteArray *body, struct span span)
{
	g_byte_array_append(body, span.start, span.size);
}

static void append_word(GByteArray *body, uint64_t word)
{
	g_byte_array_append(body, (const guint8 *)&word, sizeof(word));
}

static void write_body(struct injection *injection, struct perf_event_header header)
{
	perf_writer_record(injection->writer, header,
			   (struct span){ injection->body->data, injection->body->len });
}

static void write_sample(struct injection *injection, const struct perf_record *record,
			 const struct perf_sample *sample)
{
	GByteArray *body = g_byte_array_set_size(injection->body, 0);
	struct perf_event_header header = record->header;
	struct chain *chain = &injection->chain;
	struct finding found;
	bool has_frames = find_stack(injection, sample, &found) && found.labels.stack;
	size_t whole_size;

	if (has_frames)
		chain_build(chain, sample, &found.labels, found.addresses);
	else
		chain_keep(chain, sample);
	header.misc = (header.misc & ~PERF_RECORD_MISC_CPUMODE_MASK) | chain->cpumode;

	append_span(body, sample->identifier);
	append_word(body, chain->ip);
	append_span(body, sample->middle);
	append_word(body, chain->entries->len);
	g_byte_array_append(body, (const guint8 *)chain->entries->data,
			    chain->entries->len * sizeof(uint64_t));
	append_span(body, sample->payload);

	/* Empty the copied stack, or perf would add what it unwinds as callers of the Lua frames. */
	whole_size = sizeof(header) + body->len + sample->user_stack.size + sample->rest.size;
	if (sample->user_stack.size && (has_frames || whole_size > UINT16_MAX))
		append_word(body, 0);
	else
		append_span(body, sample->user_stack);
	append_span(body, sample->rest);
	write_body(injection, header);
}

static void write_mapping(struct injection *injection, uint32_t pid, struct span sample_id)
{
	const struct perf_event_header header = {
		PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER | PERF_RECORD_MISC_MMAP_BUILD_ID
	};
	struct mmap_body mapping = { pid,
				     pid,
				     SYMBOLS_MAP_START,
				     SYMBOLS_MAP_SIZE,
				     .id_size = BUILD_ID_SIZE,
				     .protection = PROT_READ | PROT_EXEC,
				     .flags = MAP_PRIVATE };
	GByteArray *body = g_byte_array_set_size(injection->body, 0);
	size_t path_size = strlen(injection->symbols_path);

	memcpy(mapping.id, injection->build_id, BUILD_ID_SIZE);
	append_span(body, (struct span){ (const void *)&mapping, sizeof(mapping) });
	append_span(body, (struct span){ (const void *)injection->symbols_path, path_size });
	append_word(body, 0);
	g_byte_array_set_size(body, body->len - path_size % sizeof(uint64_t));
	append_span(body, sample_id);
	write_body(injection, header);
}

/*
 * At a fork perf forgets the mappings that it knew for the new pid, so the symbols must be mapped
 * again. Reusing the fork's struct sample_id, of six words at most, gives the mapping the same
 * time, so that perf's sorting keeps it after the fork.
 */
static void map_again_after_fork(struct injection *injection, const struct perf_record *record)
{
	const size_t longest_sample_id = 6 * sizeof(uint64_t);
	struct span body = record->body;
	struct perf_fork fork;

	if (!perf_record_fork(record, &fork) || body.size > sizeof(fork) + longest_sample_id)
		return;
	if (fork.pid == fork.tid &&
	    g_hash_table_contains(injection->pids, GUINT_TO_POINTER(fork.pid)))
		write_mapping(injection, fork.pid,
			      (struct span){ body.start + sizeof(fork), body.size - sizeof(fork) });
}

static bool copy_record(void *context, const struct perf_record *record,
			const struct perf_sample *sample, GError **error)
{
	struct injection *injection = context;

	if (sample && injection->event_counts[sample->event])
		write_sample(injection, record, sample);
	else if (!is_symbols_mapping(record))
		perf_writer_record(injection->writer, record->header, record->body);
	map_again_after_fork(injection, record);
	return true;
}

static void write_records(struct injection *injection)
{
	size_t sample_id_size = perf_data_sample_id_size(&injection->data);
	g_autofree uint8_t *at_time_zero = g_malloc0(sample_id_size + 1);
	GHashTableIter pids;
	void *pid;

	for (g_hash_table_iter_init(&pids, injection->pids);
	     g_hash_table_iter_next(&pids, &pid, NULL);)
		write_mapping(injection, GPOINTER_TO_UINT(pid),
			      (struct span){ at_time_zero, sample_id_size });
	perf_data_walk(&injection->data, copy_record, injection, NULL);
}

/*
 * The path of the frames' shared object, when they are in no file but the cache's. perf inject would
 * take a name in brackets for a kernel module (is_kernel_module(), tools/perf/util/dso.c).
 */
static const char *object_name(const struct profile *profile)
{
	const char *name = NULL;

	for_each_process(process, profile) {
		const char *own = "/vmtop/lua";

		if (!strcmp(process->runtime, "cpython"))
			own = "/vmtop/python";
		else if (!strcmp(process->runtime, "nim"))
			own = "/vmtop/nim";
		name = !name || !strcmp(name, own) ? own : "/vmtop/vm";
	}
	return name ?: "/vmtop/lua";
}

void injection_write(struct injection *injection, const char *symbols_path, FILE *out)
{
	g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	g_autoptr(GByteArray) body = g_byte_array_new();
	struct span elf = span_of_bytes(injection->elf);

	injection->writer = perf_writer_new(&injection->data, out);
	injection->symbols_path = symbols_path ?: object_name(injection->profile);
	injection->build_id = symbols_build_id(elf.start, elf.size);
	injection->chain = (struct chain){ injection->profile, injection->symbols,
					   injection->captures, entries };
	injection->body = body;
	for (guint event = 0; event < injection->data.attrs->len; event++)
		if (injection->event_counts[event])
			perf_writer_add_chains(injection->writer, event);
	write_records(injection);
	perf_writer_finish(injection->writer, injection->symbols_path, elf,
			   span_of_bytes(injection->recording));
}
