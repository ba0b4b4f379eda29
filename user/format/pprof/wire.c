// SPDX-License-Identifier: GPL-2.0-only
/* Protobuf's framing of the outermost fields, and the gzip stream that they are written to. */
#include "format/pprof/wire.h"

#include "base/output_file.h"

#include <errno.h>

#define CHUNK_SIZE (64 << 10)
#define GZIP_WINDOW_BITS (MAX_WBITS + 16) /* adding 16 asks zlib for a gzip header */
#define GZIP_LEVEL 4
#define GZIP_MEMORY_LEVEL 8 /* zlib's default */

struct wire_writer {
	FILE *out;
	z_stream stream;
	GByteArray *pending;
	int failure; /* an errno */
};

static enum wire_status parse_varint(const uint8_t **at, const uint8_t *end, uint64_t *value)
{
	*value = 0;
	for (int shift = 0; shift < 64; shift += 7) {
		if (*at == end)
			return WIRE_CUT_OFF;
		*value |= (uint64_t)(**at & 0x7f) << shift;
		if (!(*(*at)++ & 0x80))
			return WIRE_OK;
	}
	return WIRE_DAMAGED;
}

enum wire_status wire_parse(const uint8_t **at, const uint8_t *end, struct wire_field *field)
{
	enum wire_status status;
	uint64_t tag;

	if (*at == end)
		return WIRE_END;
	status = parse_varint(at, end, &tag);
	*field = (struct wire_field){ .number = tag >> 3 };
	if (status != WIRE_OK)
		return status;
	if (!field->number)
		return WIRE_DAMAGED;
	switch (tag & 7) {
	case PROTOBUF_C_WIRE_TYPE_VARINT:
		return parse_varint(at, end, &field->integer);
	case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
		return parse_varint(at, end, &field->size);
	case PROTOBUF_C_WIRE_TYPE_64BIT:
		field->size = sizeof(uint64_t);
		return WIRE_OK;
	case PROTOBUF_C_WIRE_TYPE_32BIT:
		field->size = sizeof(uint32_t);
		return WIRE_OK;
	default:
		return WIRE_DAMAGED;
	}
}

struct wire_writer *wire_writer_new(FILE *out)
{
	struct wire_writer *writer = g_new0(struct wire_writer, 1);

	writer->out = out;
	writer->pending = g_byte_array_new();
	if (deflateInit2(&writer->stream, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS,
			 GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		writer->failure = ENOMEM;
	return writer;
}

void wire_writer_free(struct wire_writer *writer)
{
	deflateEnd(&writer->stream);
	g_byte_array_unref(writer->pending);
	g_free(writer);
}

static void pack_pending(struct wire_writer *writer, int flush)
{
	z_stream *stream = &writer->stream;
	uint8_t chunk[CHUNK_SIZE];

	stream->next_in = writer->pending->data;
	stream->avail_in = writer->pending->len;
	for (bool more = true; more && !writer->failure; more = !stream->avail_out) {
		size_t size;

		stream->next_out = chunk;
		stream->avail_out = sizeof(chunk);
		deflate(stream, flush);
		size = sizeof(chunk) - stream->avail_out;
		if (fwrite(chunk, 1, size, writer->out) != size)
			writer->failure = errno;
	}
	g_byte_array_set_size(writer->pending, 0);
}

void wire_write(struct wire_writer *writer, const Pb__Profile *part)
{
	guint start = writer->pending->len;
	size_t size = pb__profile__get_packed_size(part);

	if (size > WIRE_MAX_FIELD) {
		writer->failure = EFBIG;
		return;
	}
	g_byte_array_set_size(writer->pending, start + size);
	pb__profile__pack(part, writer->pending->data + start);
	if (writer->pending->len >= CHUNK_SIZE)
		pack_pending(writer, Z_NO_FLUSH);
}

bool wire_flush(struct wire_writer *writer, bool last, GError **error)
{
	pack_pending(writer, last ? Z_FINISH : Z_SYNC_FLUSH);
	if (!writer->failure && fflush(writer->out))
		writer->failure = errno;
	if (!writer->failure)
		return true;
	(void)fail(error, "cannot write the recording: %s", output_failure(writer->failure));
	errno = writer->failure;
	return false;
}
