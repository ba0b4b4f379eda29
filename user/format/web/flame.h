/* SPDX-License-Identifier: GPL-2.0-only */
/* Flame graphs as SVG that reads without scripts, and zooms and searches with them. */
#ifndef FORMAT_WEB_FLAME_H
#define FORMAT_WEB_FLAME_H

#include "profile/calltree.h"
#include "view/view.h"

#define COLOUR_SIZE sizeof("#rrggbb")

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

#endif
