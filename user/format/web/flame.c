// SPDX-License-Identifier: GPL-2.0-only
/*
 * Writes flame graphs. Each frame is a nested <svg> that is placed in percentages, so the picture
 * fits any width, each frame clips its own text, and zooming changes only a frame's place
 * and the form of its label.
 */
#include "format/web/web.h"

#include "base/short_forms.h"
#include "base/text.h"

#include <inttypes.h>

#define LABEL_MIN_PERCENT 1.5

/* In pixels. */
#define ROW 20
#define STRIP 3
#define LINE 18
#define TITLE 40
#define TOOLBAR 36
#define CAPTION 28
#define FOOTER 30
#define KEY_CHARACTER 7
#define KEY_PADDING 34
#define LABEL_MARGIN 5
/* Labels are cut for a picture of this width, until the script cuts them for the real one. */
#define USUAL_WIDTH 1200
#define LABEL_CHARACTER 7

EMBED_TEXT(flame_style, "user/format/web/flame.css");
EMBED_TEXT(flame_script, "user/format/web/flame.js");

static bool is_drawn(const struct flame_page *page, const GArray *tree, uint32_t node)
{
	return percent(calltree_at(tree, node)->total.value, calltree_at(tree, 0)->total.value) >=
	       (page->min_percent < 0 ? FLAME_MIN_PERCENT : page->min_percent);
}

static uint32_t rows_of(const struct flame_page *page, const GArray *tree)
{
	uint32_t at = 0, depth = 0, deepest = 0;

	while ((at = calltree_next(tree, at, !at || is_drawn(page, tree, at), &depth)))
		if (is_drawn(page, tree, at))
			deepest = MAX(deepest, depth);
	return deepest + 1;
}

static int height_of(const struct flame_page *page, const struct flame_graph *graph)
{
	return (graph->caption ? CAPTION : 0) + (int)rows_of(page, graph->tree) * ROW;
}

static void write_label(const char *label, double share, FILE *out)
{
	int columns = (int)(share * USUAL_WIDTH / 100 - LABEL_MARGIN) / LABEL_CHARACTER;
	g_autofree char *shown = short_form(label, columns, text_width, "…");
	g_auto(GStrv) forms = short_forms(label);

	fprintf(out, "<text x=\"%d\" y=\"13\" data-forms=\"", LABEL_MARGIN);
	/* A label holds no line breaks, so they can part its forms. */
	for (char **form = forms; *form; form++) {
		fputs(form == forms ? "" : "&#10;", out);
		markup_printf(out, "%s", *form);
	}
	markup_printf(out, "\">%s</text>", shown);
}

static void write_frame(const struct flame_graph *graph, uint32_t at, uint64_t start, int y,
			FILE *out)
{
	const struct selection *selection = graph->selection;
	const struct call_node *node = calltree_at(graph->tree, at);
	const char *label = at ? function_label(selection->labels, node->function) : "all";
	double share = percent(node->total.value, selection->total.value);
	g_autoptr(GString) tip = g_string_new(NULL);
	char colour[COLOUR_SIZE];

	g_string_printf(tip, "%s\n%s, %.2f%% (self %.2f%%)", label,
			AMOUNT_TEXT(selection->profile->unit, node->total.value), share,
			percent(node->self, selection->total.value));
	graph->paint(graph, at, colour, tip);
	fprintf(out,
		"<svg class=\"frame%s\" x=\"%.4f%%\" y=\"%d\" width=\"%.4f%%\" height=\"%d\" data-start=\"%" PRIu64
		"\" data-value=\"%" PRIu64 "\">",
		share < LABEL_MIN_PERCENT ? " narrow" : "", percent(start, selection->total.value),
		y, share, ROW - 1, start, node->total.value);
	markup_printf(
		out,
		"<title>%s</title><rect class=\"box\" fill=\"%s\" width=\"100%%\" height=\"100%%\"/>",
		tip->str, colour);
	if (graph->shows_mix)
		markup_write_parts(out, &node->total, 100, ROW - 1 - STRIP, STRIP);
	write_label(label, share, out);
	fputs("<line y2=\"100%\"/></svg>\n", out);
}

/* The root is at the bottom, and each frame comes before those above it. */
static void write_graph(const struct flame_page *page, const struct flame_graph *graph, int top,
			FILE *out)
{
	const char *margin = page->title ? "x=\"1%\" width=\"98%\"" : "width=\"100%\"";
	int height = height_of(page, graph);
	uint64_t starts[PROFILE_MAX_FRAMES + 2] = {}; /* by depth: where the next frame goes */
	uint32_t at = 0, depth = 0;
	bool drawn;

	fprintf(out, "<svg class=\"graph\" %s y=\"%d\" height=\"%d\">\n", margin, top, height);
	if (graph->caption)
		markup_printf(out, "<text class=\"caption\" y=\"%d\">%s</text>\n", LINE + 2,
			      graph->caption);
	do {
		drawn = is_drawn(page, graph->tree, at) && graph->selection->total.value;
		if (drawn)
			write_frame(graph, at, starts[depth], height - (int)(depth + 1) * ROW, out);
		starts[depth + 1] = starts[depth];
		starts[depth] += calltree_at(graph->tree, at)->total.value;
	} while ((at = calltree_next(graph->tree, at, drawn, &depth)));
	fputs("</svg>\n", out);
}

static void write_toolbar(const struct flame_page *page, int top, FILE *out)
{
	int x = 0;

	fprintf(out, "<svg %s y=\"%d\" height=\"%d\">\n",
		page->title ? "x=\"1%\" width=\"98%\"" : "width=\"100%\"", top, TOOLBAR);
	for (const struct flame_key *key = page->keys; key->colour; key++) {
		markup_printf(
			out,
			"<rect x=\"%d\" y=\"9\" width=\"12\" height=\"12\" rx=\"3\" fill=\"%s\"/><text class=\"key\" x=\"%d\" y=\"19\">%s</text>\n",
			x, key->colour, x + 17, key->meaning);
		x += KEY_PADDING + KEY_CHARACTER * (int)strlen(key->meaning);
	}
	fputs("<foreignObject width=\"100%\" height=\"100%\"><div xmlns=\"http://www.w3.org/1999/xhtml\" class=\"tools\" hidden=\"\">"
	      "<span class=\"matched\"></span><button class=\"reset\" hidden=\"\">Reset zoom</button>"
	      "<input class=\"search\" type=\"search\" placeholder=\"Search (regular expression)\" aria-label=\"Search\"/>"
	      "</div></foreignObject></svg>\n",
	      out);
}

static int heading_height(const struct flame_page *page)
{
	return page->title ? TITLE + LINE * (int)g_strv_length(page->lines) : 0;
}

static void write_heading(const struct flame_page *page, FILE *out)
{
	int y = TITLE - 12;

	markup_printf(out, "<text class=\"title\" x=\"1%%\" y=\"%d\">%s</text>\n", y, page->title);
	y += 2;
	for (char **line = page->lines; *line; line++)
		markup_printf(out, "<text class=\"key\" x=\"1%%\" y=\"%d\">%s</text>\n", y += LINE,
			      *line);
}

void flame_write(const struct flame_page *page, FILE *out)
{
	int y = heading_height(page), height = y + TOOLBAR + FOOTER;

	for (unsigned int i = 0; i < page->graph_count; i++)
		height += height_of(page, &page->graphs[i]);
	if (page->title)
		fputs("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n", out);
	fprintf(out,
		"<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"flame\" width=\"100%%\" height=\"%d\">\n<style>%s</style>\n",
		height, flame_style);
	if (page->title) {
		fputs("<rect class=\"paper\" width=\"100%\" height=\"100%\"/>\n", out);
		write_heading(page, out);
	}
	write_toolbar(page, y, out);
	y += TOOLBAR;
	for (unsigned int i = 0; i < page->graph_count; i++) {
		write_graph(page, &page->graphs[i], y, out);
		y += height_of(page, &page->graphs[i]);
	}
	fprintf(out, "<text class=\"status\" x=\"%s\" y=\"%d\"></text>\n", page->title ? "1%" : "0",
		y + LINE + 2);
	fprintf(out, "<script><![CDATA[\n%s]]></script>\n</svg>\n", flame_script);
}
