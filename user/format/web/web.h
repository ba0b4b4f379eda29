/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What the SVG and HTML formats share: escaping, embedded files, colours and flame graphs. A flame
 * graph can be read without scripts; with them it can also be zoomed and searched.
 */
#ifndef FORMAT_WEB_WEB_H
#define FORMAT_WEB_WEB_H

#include "profile/calltree.h"
#include "view/view.h"

/* Defines the string @name, with the content of a file. */
#define EMBED_TEXT(name, path)                                                                     \
	__asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");    \
	extern const char(name)[]

/* As fprintf(), with every argument escaped. */
void markup_printf(FILE *out, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* The name and the colour of one of the parts that part_value() gives. */
const char *part_name(unsigned int part);
const char *part_colour(unsigned int part);

/* Draws the parts of @tally as a row of rectangles, which fill @percent_wide of their container. */
void markup_write_parts(FILE *out, const struct tally *tally, double percent_wide, int y,
			int height);

#define COLOUR_SIZE sizeof("#rrggbb")
#define MIXED_COLOUR "#e9e2d3"

/* The part that has the most of @tally. */
unsigned int main_part(const struct tally *tally);

/* With no states to show, warm shades tell one file from the next. */
void file_colour(const struct function *function, char colour[COLOUR_SIZE]);

#define FLAME_MIN_PERCENT 0.05

struct flame_graph {
	const char *caption; /* or NULL */
	const struct selection *selection;
	const GArray *tree;
	/* Chooses a node's colour, and may add to what hovering over it says. */
	void (*paint)(const struct flame_graph *graph, uint32_t node, char colour[COLOUR_SIZE],
		      GString *tip);
	bool shows_mix; /* as a strip under each frame */
	const void *data;
};

struct flame_key {
	const char *colour, *meaning;
};

struct flame_page {
	const char *title;	      /* NULL inside an HTML page, which has its own */
	char **lines;		      /* under the title */
	const struct flame_key *keys; /* ends with an empty one */
	const struct flame_graph *graphs;
	unsigned int graph_count;
	double min_percent; /* negative for the default */
};

void flame_write(const struct flame_page *page, FILE *out);

/* The graph of a report, coloured by state. */
void flame_write_report(const struct report *report, bool standalone, FILE *out);

struct diff;

/* Each side's flame graph, coloured by how each call path's cost moved. */
void diff_write_flame(const struct diff *diff, double min_percent, FILE *out);

#endif
