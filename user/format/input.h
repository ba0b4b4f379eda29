/* SPDX-License-Identifier: GPL-2.0-only */
/* A file being read as a stream, unpacked if it is gzipped, and the readers that take one. */
#ifndef FORMAT_INPUT_H
#define FORMAT_INPUT_H

#include "base/error.h"
#include "base/registry.h"
#include "profile/profile.h"

#include <zlib.h>

/* A small gzip file can unpack to any size, so these bound the memory and time that it costs. */
#define INPUT_MAX_UNPACKED (UINT64_C(2) << 30)
#define INPUT_MAX_LINE (1 << 20)

/* How much of a file the readers see in order to recognise it. */
#define INPUT_HEAD_SIZE (64 << 10)

struct input {
	const char *name; /* for messages */
	const char *path; /* NULL if it cannot be opened a second time */
	uint64_t limit;	  /* on what a gzipped file unpacks to */
	uint64_t line_number;
	bool packed;   /* with gzip */
	bool cut_off;  /* the gzip stream stopped before its end */
	GError *error; /* why the stream ended early; reported in place of a reader's error */

	/* The rest is private to input.c. */
	struct chunk *next;
	GByteArray *buffer; /* a zero follows its last byte */
	size_t at;
	uint64_t unpacked;
	bool ended;
};

/* Readers are asked in this order, as a loose format would claim the files of a strict one. */
enum reader_evidence {
	READER_BY_MAGIC,
	READER_BY_KEYWORD,
	READER_BY_SHAPE,
	READER_EVIDENCES
};

struct reader {
	const char *name;
	enum reader_evidence evidence;
	/* @head is the file's first INPUT_HEAD_SIZE bytes or fewer, followed by a zero. */
	bool (*recognises)(const char *head, size_t size);
	bool (*read)(struct input *input, struct profile *profile, GError **error);
};

DECLARE_REGISTRY(readers, struct reader);

/* Takes over @fd. */
struct input *input_new(int fd, const char *name);
/* "-" is standard input. Returns NULL, with errno set, on failure. */
struct input *input_open(const char *path);
void input_free(struct input *input);

typedef struct input input_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(input_t, input_free)

/* The next bytes, valid until the next call. Lowers @size if fewer are left. */
const uint8_t *input_peek(struct input *input, size_t *size);
bool input_skip(struct input *input, uint64_t size);

/* The next line, with no byte order mark, line ending or trailing blanks; NULL at the end. */
char *input_line(struct input *input);

/* The lines of a reader's @head, trimmed at both ends; none if it is not text. */
char **input_head_lines(const char *head, size_t size);

/* Reads the stream with whichever reader recognises it. */
struct profile *input_read_profile(struct input *input, GError **error);

#endif
