// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reads a file in chunks through zlib, which passes on unchanged what is not gzipped. While one
 * chunk of a gzipped file is parsed, a thread unpacks the next.
 */
#include "format/input.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define READ_SIZE (1 << 20)
/* A file that has unpacked to this much is checked against the limit before more is parsed. */
#define LOOK_AHEAD_AT (UINT64_C(16) * READ_SIZE)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct chunk {
	gzFile file;
	GThread *reader;	/* set while a thread is filling the chunk */
	int size, code, reason; /* from gzread(), gzerror() and errno */
	uint8_t bytes[READ_SIZE];
};

struct input *input_new(int fd, const char *name)
{
	struct input *input = g_new0(struct input, 1);

	input->name = name;
	input->limit = INPUT_MAX_UNPACKED;
	input->buffer = g_byte_array_sized_new(1);
	input->buffer->data[0] = '\0';
	input->next = g_new(struct chunk, 1);
	input->next->file = gzdopen(fd, "rb");
	input->next->reader = NULL;
	gzbuffer(input->next->file, INPUT_HEAD_SIZE);
	input->packed = !gzdirect(input->next->file);
	return input;
}

struct input *input_open(const char *path)
{
	bool piped = !strcmp(path, "-");
	int fd = piped ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
	struct input *input;

	if (fd < 0)
		return NULL;
	input = input_new(fd, piped ? "standard input" : path);
	if (!piped && g_file_test(path, G_FILE_TEST_IS_REGULAR))
		input->path = path;
	return input;
}

void input_free(struct input *input)
{
	g_clear_pointer(&input->next->reader, g_thread_join);
	gzclose(input->next->file);
	g_free(input->next);
	g_byte_array_unref(input->buffer);
	g_clear_error(&input->error);
	g_free(input);
}

static void *fill_chunk(void *data)
{
	struct chunk *chunk = data;

	chunk->size = gzread(chunk->file, chunk->bytes, READ_SIZE);
	chunk->size = MAX(chunk->size, 0);
	chunk->reason = errno;
	gzerror(chunk->file, &chunk->code);
	return NULL;
}

static void note_end(struct input *input, const struct chunk *last)
{
	input->ended = true;
	input->cut_off = last->code == Z_BUF_ERROR;
	if (last->code == Z_ERRNO)
		(void)fail(&input->error, "cannot read %s: %s", input->name,
			   g_strerror(last->reason));
	else if (last->code != Z_OK && !input->cut_off)
		(void)fail(&input->error, "%s is damaged: its gzip data is corrupt; copy it again",
			   input->name);
}

/* Unpacks the file a second time, keeping nothing, which is far cheaper than parsing it. */
static bool will_pass_limit(const struct input *input)
{
	gzFile file = gzopen(input->path, "rbe");
	bool passes =
		file && gzseek(file, (z_off_t)input->limit, SEEK_SET) >= 0 && gzgetc(file) >= 0;

	gzclose(file);
	return passes;
}

static bool is_past_limit(const struct input *input)
{
	if (input->limit == G_MAXUINT64 || !input->packed)
		return false;
	return input->unpacked > input->limit ||
	       (input->unpacked == LOOK_AHEAD_AT && input->path && will_pass_limit(input));
}

static void read_more(struct input *input)
{
	GByteArray *buffer = g_byte_array_remove_range(input->buffer, 0, input->at);
	struct chunk *chunk = input->next;

	if (chunk->reader)
		g_thread_join(g_steal_pointer(&chunk->reader));
	else
		fill_chunk(chunk);
	input->at = 0;
	input->unpacked += chunk->size;
	g_byte_array_append(buffer, chunk->bytes, chunk->size);
	g_byte_array_append(buffer, (const uint8_t *)"", 1);
	g_byte_array_set_size(buffer, buffer->len - 1);
	if (chunk->size < READ_SIZE)
		note_end(input, chunk);
	/* Use no thread for a pipe: input_free() would wait for ever on a read that blocks. */
	else if (input->packed && input->path)
		chunk->reader = g_thread_try_new("unpack", fill_chunk, chunk, NULL);
	if (!input->error && is_past_limit(input)) {
		input->ended = true;
		(void)fail(
			&input->error,
			"%s unpacks to more than 2 GiB, the limit for another tool's file: take a shorter profile",
			input->name);
	}
}

const uint8_t *input_peek(struct input *input, size_t *size)
{
	while (input->buffer->len - input->at < *size && !input->ended)
		read_more(input);
	*size = MIN(*size, input->buffer->len - input->at);
	return input->buffer->data + input->at;
}

bool input_skip(struct input *input, uint64_t size)
{
	while (size > input->buffer->len - input->at) {
		size -= input->buffer->len - input->at;
		input->at = input->buffer->len;
		if (input->ended)
			return false;
		read_more(input);
	}
	input->at += size;
	return true;
}

static char *refuse_line(struct input *input, const char *fault)
{
	if (!input->error)
		(void)fail(&input->error, "%s is damaged: line %" G_GUINT64_FORMAT " %s",
			   input->name, input->line_number, fault);
	return NULL;
}

static char *skip_mark(char *line)
{
	if (*line == *BYTE_ORDER_MARK && g_str_has_prefix(line, BYTE_ORDER_MARK))
		return line + strlen(BYTE_ORDER_MARK);
	return line;
}

/*
 * Reads until the buffer holds a whole line, and returns its length. One byte past the line's
 * ending is read too, so that a CR LF is never split.
 */
static size_t buffer_line(struct input *input)
{
	for (;; read_more(input)) {
		size_t size = input->buffer->len - input->at;
		size_t length = strcspn((char *)input->buffer->data + input->at, "\r\n");

		if (length + 1 < size || length > INPUT_MAX_LINE || input->ended)
			return length;
	}
}

char *input_line(struct input *input)
{
	size_t length = buffer_line(input), size = input->buffer->len - input->at;
	char *line = (char *)input->buffer->data + input->at, *end = line + length;

	if (input->error || !size || (length == size && input->cut_off))
		return NULL;
	input->line_number++;
	if (length > INPUT_MAX_LINE)
		return refuse_line(input, "is longer than the limit of 1 MiB");
	if (length < size && !*end)
		return refuse_line(input, "holds a zero byte, which text never does");
	input->at += MIN(size, length + (end[0] == '\r' && end[1] == '\n' ? 2 : 1));
	while (end > line && g_ascii_isspace(end[-1]))
		end--;
	*end = '\0';
	return skip_mark(line);
}

char **input_head_lines(const char *head, size_t size)
{
	char **lines =
		g_strsplit_set(strlen(head) == size ? skip_mark((char *)head) : "", "\r\n", 0);

	for (char **line = lines; *line; line++)
		g_strstrip(*line);
	return lines;
}
