// SPDX-License-Identifier: GPL-2.0-only
/*
 * A direct-mapped cache of a process's memory, for a walk of its heap. The denser the reading is,
 * the more each system call reads ahead.
 */
#include "process/memory.h"

#include <string.h>

#define LINE_SIZE 1024UL
#define LINES 8192UL
#define RUN_MAX 128

/*
 * A line's place follows from its address, so lines that are adjacent in the target are adjacent
 * here. The spare bytes at the end take the part of an object that wraps around.
 */
struct window {
	const struct process *process;
	uint64_t held[LINES]; /* the number of the line in each place, or 0 */
	uint8_t bytes[LINES * LINE_SIZE + WINDOW_PEEK_MAX];
};

struct window *window_new(const struct process *process)
{
	struct window *window = g_malloc(sizeof(*window));

	window->process = process;
	memset(window->held, 0, sizeof(window->held));
	return window;
}

static bool holds(const struct window *window, uint64_t line)
{
	return window->held[line % LINES] == line;
}

static bool read_lines(struct window *window, uint64_t first, uint64_t count)
{
	bool read = process_read(window->process, window->bytes + first % LINES * LINE_SIZE,
				 first * LINE_SIZE, count * LINE_SIZE);

	for (uint64_t line = first; line < first + count; line++)
		window->held[line % LINES] = read ? line : 0;
	return read;
}

/*
 * Reads a line, and reads ahead. If the N lines just below it are held then the walk is probably
 * going upward, so up to N lines are read in that direction; and likewise downward. The read stops
 * at a line that is held, and at the end of the buffer.
 */
static bool fetch(struct window *window, uint64_t line)
{
	uint64_t below = 0, above = 0, first = line, last = line;

	while (below < RUN_MAX && holds(window, line - below - 1))
		below++;
	while (above < RUN_MAX && holds(window, line + above + 1))
		above++;
	while (last - line + 1 < below && (last + 1) % LINES && !holds(window, last + 1))
		last++;
	while (line - first + 1 < above && first % LINES && !holds(window, first - 1))
		first--;
	return (first != last && read_lines(window, first, last - first + 1)) ||
	       read_lines(window, line, 1);
}

const uint8_t *window_peek(struct window *window, uint64_t address, size_t size)
{
	const size_t end = LINES * LINE_SIZE, at = address % end;

	if (!vmtop_is_user_address(address) || size > WINDOW_PEEK_MAX)
		return NULL;
	for (uint64_t line = address / LINE_SIZE; line * LINE_SIZE < address + size; line++)
		if (G_UNLIKELY(!holds(window, line)) && !fetch(window, line))
			return NULL;
	if (G_UNLIKELY(at + size > end))
		memcpy(window->bytes + end, window->bytes, at + size - end);
	return window->bytes + at;
}

uint64_t window_number(struct window *window, uint64_t address, size_t size)
{
	const uint8_t *bytes = window_peek(window, address, size);
	uint64_t number = 0;

	if (bytes)
		memcpy(&number, bytes, size);
	return number;
}

void window_forget(struct window *window, uint64_t address, size_t size)
{
	uint64_t first = address / LINE_SIZE;

	for (uint64_t i = 0; i < MIN(size / LINE_SIZE + 2, LINES); i++)
		if (holds(window, first + i))
			window->held[(first + i) % LINES] = 0;
}
