// SPDX-License-Identifier: GPL-2.0-only
/* The page of what a launched command has written, which would otherwise spoil the screen. */
#include "screen/screen.h"

#include "base/text.h"

static struct pager pager;
static bool following = true; /* the end stays in sight as more comes */

char **output_lines(const struct session *session)
{
	g_autoptr(GRegex) noise = g_regex_new("\033\\[[0-9;]*[mK]|\r(?=\n)|\\s+\\z", 0, 0, NULL);
	g_autofree char *valid = g_utf8_make_valid(session_command_output(session) ?: "", -1);
	g_autofree char *text = g_regex_replace_literal(noise, valid, -1, 0, "", 0, NULL);
	char **lines = g_strsplit(text ?: valid, "\n", 0);

	for (char **line = lines; *line; line++)
		*line = text_clean_take(*line);
	return lines;
}

static void page_lines(char **lines, const char *title, struct area area)
{
	area_title(&area, title, true);
	pager_begin(&pager, area);
	if (!*lines)
		pager_paragraph(&pager, ROLE_DIM, "It has written nothing.");
	for (; *lines; lines++)
		pager_text(&pager, ROLE_TEXT, *lines);
}

static void draw(struct screen *screen, struct area area)
{
	const struct watch *watch = screen->watch;
	int status = session_command_status(watch->session);
	g_auto(GStrv) lines = output_lines(watch->session);
	g_autofree char *title =
		status ? g_strdup_printf("%s failed with status %d", watch->name, status) :
			 g_strdup_printf("Output of %s", watch->name);

	if (following) {
		page_lines(lines, title, (struct area){ .width = area.width });
		pager.top = pager.count;
	}
	page_lines(lines, title, area);
	pager_end(&pager);
}

static bool scroll_key(struct screen *screen, int key)
{
	if (!pager_key(&pager, key))
		return false;
	following = pager.top + pager.area.height >= pager.count;
	return true;
}

struct page output_page = { .draw = draw, .key = scroll_key };
