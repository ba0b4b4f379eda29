// SPDX-License-Identifier: GPL-2.0-only
#include "format/input.h"

#include <errno.h>
#include <string.h>

#define READ_SIZE (256 << 10)
#define LOOK_AHEAD_AT (UINT64_C(64) * READ_SIZE)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct input *input_new(int fd, const char *name)
{
	struct input *input = g_new0(struct input, 1);

	input->name = name;
	input->limit = INPUT_MAX_UNPACKED;
	input->buffer = g_byte_array_sized_new(READ_SIZE);
	input->file = gzdopen(fd, "rb");
	gzbuffer(input->file, READ_SIZE / 4);
	return input;
}

void input_free(struct input *input)
{
	gzclose(input->file);
	g_byte_array_unref(input->buffer);
	g_clear_error(&input->error);
	g_free(input);
}

static void note_end(struct input *input)
{
	int reason = errno, code;

	gzerror(input->file, &code);
	input->ended = true;
	input->cut_off = code == Z_BUF_ERROR;
	if (code == Z_ERRNO)
		(void)fail(&input->error, "cannot read %s: %s", input->name, g_strerror(reason));
	else if (code != Z_OK && !input->cut_off)
		(void)fail(&input->error, "%s is damaged: its gzip data is corrupt; copy it again",
			   input->name);
}

/* Unpacking alone is quick and takes no memory, so look ahead before parsing a large file. */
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
	if (input->limit == G_MAXUINT64 || gzdirect(input->file))
		return false;
	return input->unpacked > input->limit ||
	       (input->unpacked == LOOK_AHEAD_AT && input->path && will_pass_limit(input));
}

static void read_more(struct input *input)
{
	GByteArray *buffer = g_byte_array_remove_range(input->buffer, 0, input->at);
	guint kept = buffer->len;
	int size;

	input->at = 0;
	g_byte_array_set_size(buffer, kept + READ_SIZE);
	size = gzread(input->file, buffer->data + kept, READ_SIZE);
	input->unpacked += MAX(size, 0);
	if (size < READ_SIZE)
		note_end(input);
	g_byte_array_set_size(buffer, kept + MAX(size, 0));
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
	return *line == *BYTE_ORDER_MARK && g_str_has_prefix(line, BYTE_ORDER_MARK) ?
		       line + strlen(BYTE_ORDER_MARK) :
		       line;
}

char *input_line(struct input *input)
{
	char *line, *end;

	for (;;) {
		size_t size = input->buffer->len - input->at;

		line = (char *)input->buffer->data + input->at;
		end = memchr(line, '\n', size);
		if (input->error || (input->ended && !size))
			return NULL;
		if (end || size > INPUT_MAX_LINE)
			break;
		if (!input->ended)
			read_more(input);
		else if (input->cut_off)
			return NULL;
		else
			g_byte_array_append(input->buffer, (const guint8 *)"\n", 1);
	}
	input->line_number++;
	if (!end || end - line > INPUT_MAX_LINE)
		return refuse_line(input, "is longer than the limit of 1 MiB");
	if (memchr(line, '\0', end - line))
		return refuse_line(input, "holds a zero byte, which text never does");
	input->at += end - line + 1;
	while (end > line && g_ascii_isspace(end[-1]))
		end--;
	*end = '\0';
	return skip_mark(line);
}

char **input_head_lines(const char *head, size_t size)
{
	char **lines = g_strsplit(strlen(head) == size ? skip_mark((char *)head) : "", "\n", 0);

	for (char **line = lines; *line; line++)
		g_strstrip(*line);
	return lines;
}
