// SPDX-License-Identifier: GPL-2.0-only
/* See perf_data.c for the layout. The records grow, so the sections that follow them move. */
#include "format/perf/writer.h"

#include "format/perf/symbols.h"

#include <zstd.h>

/*
 * How many bytes of records are compressed into one. perf unpacks each into a buffer of the size of
 * its ring (perf_session__process_compressed_event(), tools/perf/util/session.c): a page or more.
 */
#define PIECE_SIZE 4096

/* struct perf_record_header_build_id (libperf's event.h), which a padded file name follows. */
struct build_id_entry {
	struct perf_event_header header;
	int32_t pid;
	uint8_t id[BUILD_ID_SIZE];
	uint8_t id_size, reserved[3];
};

#define HOST_KERNEL_ID (-1)
#define MISC_BUILD_ID_SIZE (1 << 15)
#define NAME_ALIGN 64

struct perf_writer {
	const struct perf_data *model;
	FILE *out;
	uint8_t *metadata; /* a copy of the model with the records cut out */
	uint64_t written;  /* bytes of records */

	ZSTD_CStream *zstd; /* NULL unless the records are compressed */
	GByteArray *pending;
};

static uint8_t *metadata_at(const struct perf_writer *writer, uint64_t offset)
{
	const struct perf_data *model = writer->model;

	if (offset >= model->feature_table.offset)
		offset -= model->header.data.size;
	return writer->metadata + offset;
}

struct perf_writer *perf_writer_new(const struct perf_data *model, FILE *out)
{
	size_t before = model->header.data.offset,
	       after = model->size - model->feature_table.offset;
	struct perf_writer *writer = g_new0(struct perf_writer, 1);

	writer->model = model;
	writer->out = out;
	writer->metadata = g_malloc(before + after);
	memcpy(writer->metadata, model->bytes, before);
	memcpy(writer->metadata + before, model->bytes + model->feature_table.offset, after);
	writer->pending = g_byte_array_new();
	if (perf_data_has_feature(model, HEADER_COMPRESSED))
		writer->zstd = ZSTD_createCStream();
	/* This is written again once the size of the records is known. */
	fwrite(writer->metadata, 1, before, out);
	return writer;
}

static uint8_t *stored_attr(const struct perf_writer *writer, uint32_t event)
{
	const struct perf_file_header *header = &writer->model->header;

	return metadata_at(writer, header->attrs.offset) + event * header->attr_size;
}

void perf_writer_add_chains(struct perf_writer *writer, uint32_t event)
{
	struct perf_event_attr attr = *perf_data_attr(writer->model, event);
	size_t stored_size = writer->model->header.attr_size - sizeof(struct perf_section);

	attr.sample_type |= PERF_SAMPLE_CALLCHAIN;
	attr.branch_sample_type &= ~(uint64_t)PERF_SAMPLE_BRANCH_CALL_STACK;
	memcpy(stored_attr(writer, event), &attr, MIN(stored_size, sizeof(attr)));
}

static void write_span(const struct perf_writer *writer, struct span span)
{
	if (span.size)
		fwrite(span.start, 1, span.size, writer->out);
}

static void write_plain(struct perf_writer *writer, struct perf_event_header header,
			struct span body)
{
	header.size = sizeof(header) + body.size;
	writer->written += header.size;
	fwrite(&header, sizeof(header), 1, writer->out);
	write_span(writer, body);
}

static void compress_pending(struct perf_writer *writer)
{
	const struct perf_event_header header = { PERF_RECORD_COMPRESSED };
	uint8_t packed[2 * PIECE_SIZE];

	for (size_t at = 0; at < writer->pending->len; at += PIECE_SIZE) {
		ZSTD_inBuffer in = { writer->pending->data + at,
				     MIN(writer->pending->len - at, PIECE_SIZE) };
		ZSTD_outBuffer out = { packed, sizeof(packed) };

		ZSTD_compressStream2(writer->zstd, &out, &in, ZSTD_e_flush);
		write_plain(writer, header, (struct span){ packed, out.pos });
	}
	g_byte_array_set_size(writer->pending, 0);
}

void perf_writer_record(struct perf_writer *writer, struct perf_event_header header,
			struct span body)
{
	bool is_packed = writer->zstd && header.type < PERF_RECORD_USER_TYPE_START;

	header.size = sizeof(header) + body.size;
	if (!is_packed || writer->pending->len + header.size > PIECE_SIZE)
		compress_pending(writer);
	if (!is_packed)
		return write_plain(writer, header, body);
	g_byte_array_append(writer->pending, (const guint8 *)&header, sizeof(header));
	g_byte_array_append(writer->pending, body.start, body.size);
}

/* The model's list of build ids, with that of @symbols in place of an earlier injection's. */
static GByteArray *list_build_ids(const struct perf_data *model, const char *path,
				  struct span symbols)
{
	const uint8_t *earlier = symbols_build_id(model->symbols.start, model->symbols.size);
	struct span left = perf_data_feature(model, HEADER_BUILD_ID);
	size_t name_size = (strlen(path) / NAME_ALIGN + 1) * NAME_ALIGN;
	g_autofree char *name = g_malloc0(name_size);
	GByteArray *list = g_byte_array_new();
	struct build_id_entry entry;

	while (left.size >= sizeof(entry)) {
		memcpy(&entry, left.start, sizeof(entry));
		if (entry.header.size < sizeof(entry) || entry.header.size > left.size)
			break;
		if (!earlier || memcmp(entry.id, earlier, BUILD_ID_SIZE) != 0)
			g_byte_array_append(list, left.start, entry.header.size);
		left.start += entry.header.size;
		left.size -= entry.header.size;
	}
	entry = (struct build_id_entry){
		.header = { 0, PERF_RECORD_MISC_USER | MISC_BUILD_ID_SIZE,
			    sizeof(entry) + name_size },
		.pid = HOST_KERNEL_ID,
		.id_size = BUILD_ID_SIZE,
	};
	memcpy(entry.id, symbols_build_id(symbols.start, symbols.size), BUILD_ID_SIZE);
	g_strlcpy(name, path, name_size);
	g_byte_array_append(list, (const guint8 *)&entry, sizeof(entry));
	return g_byte_array_append(list, (const guint8 *)name, name_size);
}

/* Corrects the section described at @place, if it comes after the records. */
static void move_section(const struct perf_writer *writer, void *place)
{
	struct perf_section section;

	memcpy(&section, place, sizeof(section));
	if (section.offset >= writer->model->feature_table.offset)
		section.offset += writer->written - writer->model->header.data.size;
	memcpy(place, &section, sizeof(section));
}

static void move_sections(const struct perf_writer *writer)
{
	const struct perf_data *model = writer->model;
	struct perf_file_header header = model->header;
	uint8_t *table = metadata_at(writer, model->feature_table.offset);

	for (guint event = 0; event < model->attrs->len; event++)
		move_section(writer, stored_attr(writer, event + 1) - sizeof(struct perf_section));
	for (size_t at = 0; at < model->feature_table.size; at += sizeof(struct perf_section))
		move_section(writer, table + at);
	move_section(writer, &header.attrs);
	header.data.size = writer->written;
	memcpy(writer->metadata, &header, sizeof(header));
}

void perf_writer_finish(struct perf_writer *writer, const char *path, struct span symbols,
			struct span recording)
{
	const struct perf_data *model = writer->model;
	size_t before = model->header.data.offset, end = model->size - model->trailer.size;
	g_autoptr(GByteArray) ids = list_build_ids(model, path, symbols);
	struct perf_trailer trailer = { 0, symbols.size, recording.size, TRAILER_MAGIC };
	off_t size;

	compress_pending(writer);
	/* With -B or --buildid-mmap there is no list, and perf goes by the mapping's own id. */
	if (perf_data_has_feature(model, HEADER_BUILD_ID)) {
		trailer.build_ids = ids->len;
		memcpy(metadata_at(writer, perf_data_feature_entry(model, HEADER_BUILD_ID)),
		       &(struct perf_section){ end, ids->len }, sizeof(struct perf_section));
	}
	move_sections(writer);

	write_span(writer,
		   (struct span){ writer->metadata + before, end - model->feature_table.offset });
	write_span(writer, (struct span){ ids->data, trailer.build_ids });
	write_span(writer, symbols);
	write_span(writer, recording);
	fwrite(&trailer, sizeof(trailer), 1, writer->out);
	size = ftello(writer->out);
	if (!fseeko(writer->out, 0, SEEK_SET)) {
		write_span(writer, (struct span){ writer->metadata, before });
		fseeko(writer->out, size, SEEK_SET);
	}

	ZSTD_freeCStream(writer->zstd);
	g_byte_array_unref(writer->pending);
	g_free(writer->metadata);
	g_free(writer);
}
