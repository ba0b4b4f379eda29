/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A pprof file is one message of any size, and protobuf-c handles only whole messages. So the
 * outermost fields are streamed here, and protobuf-c packs and unpacks each of them.
 */
#ifndef FORMAT_PPROF_WIRE_H
#define FORMAT_PPROF_WIRE_H

#include "format/input.h"
#include "format/pprof/pprof.pb-c.h"

#include <stdio.h>

/* A field is held in memory whole, so a damaged length must not be able to ask for more. */
#define WIRE_MAX_FIELD (256 << 20)

/* The numbers of Profile's fields. */
enum pprof_field {
	PPROF_SAMPLE_TYPE = 1,
	PPROF_SAMPLE,
	PPROF_MAPPING,
	PPROF_LOCATION,
	PPROF_FUNCTION,
	PPROF_STRING,
	PPROF_TIME = 9,
	PPROF_DURATION,
	PPROF_PERIOD_TYPE,
	PPROF_PERIOD,
	PPROF_DEFAULT_TYPE = 14,
	PPROF_LAST_FIELD,
	PPROF_RECORD = 1000,
};

struct wire_field {
	uint64_t number;
	uint64_t integer; /* the value of a varint field; otherwise 0 */
	uint64_t size;	  /* of the bytes that follow the field's head */
};

enum wire_status {
	WIRE_OK,
	WIRE_END,
	WIRE_CUT_OFF,
	WIRE_DAMAGED
};

/* Parses the head of a field, and moves @at past it. */
enum wire_status wire_parse(const uint8_t **at, const uint8_t *end, struct wire_field *field);

/* One gzip stream. A failed write is remembered, and reported by the next flush. */
struct wire_writer;

struct wire_writer *wire_writer_new(FILE *out);
void wire_writer_free(struct wire_writer *writer);

/* Parts of a Profile, written one after another, add up to a Profile. */
void wire_write(struct wire_writer *writer, const Pb__Profile *part);

/* Points at a message that has only the fields given, and lasts until the enclosing block ends. */
#define MESSAGE(Type, name, ...)                                                                   \
	(&(Pb__##Type){ PROTOBUF_C_MESSAGE_INIT(&pb__##name##__descriptor), __VA_ARGS__ })

/* Writes a part that has only the fields given. */
#define WRITE_PART(writer, ...) wire_write(writer, MESSAGE(Profile, profile, __VA_ARGS__))

/* Makes all that was written readable. With @last, ends the stream. Failure sets errno too. */
bool wire_flush(struct wire_writer *writer, bool last, GError **error);

#endif
