// SPDX-License-Identifier: GPL-2.0-only
/*
 * The differential flame graph. Both sides are drawn, because a call path that has gone has no
 * width in the later one.
 */
#include "format/web/web.h"
#include "view/diff/diff.h"

#include <math.h>

#define NOISE_COLOUR "#dde1e8"
#define GROWN_COLOUR "#f4665a"
#define SHRUNK_COLOUR "#5a9bf4"
/* The weakest tint, from 0 to 1: even the smallest change must stand out from noise. */
#define FAINTEST 0.3

struct path {
	uint64_t values[SIDES];
};

struct comparison {
	const struct diff *diff;
	GHashTable *paths;	    /* by the id of a chain of common functions */
	struct path **nodes[SIDES]; /* by a side's node */
	double largest;		    /* change, in points */
};

static void add_paths(struct comparison *comparison, enum side side, const GArray *tree)
{
	g_autofree uint64_t *ids = g_new0(uint64_t, tree->len);

	comparison->nodes[side] = g_new(struct path *, tree->len);
	for (guint at = 0; at < tree->len; at++) {
		const struct call_node *node = calltree_at(tree, at);
		uint32_t function =
			comparison->diff->functions[side][function_slot(node->function)];
		struct path *path;

		ids[at] = row_id(ids[node->parent], function);
		path = g_hash_table_lookup(comparison->paths, GSIZE_TO_POINTER(ids[at]));
		if (!path) {
			path = g_new0(struct path, 1);
			g_hash_table_insert(comparison->paths, GSIZE_TO_POINTER(ids[at]), path);
		}
		path->values[side] += node->total.value;
		comparison->nodes[side][at] = path;
	}
}

static struct change change_of(const struct comparison *comparison, const struct path *path)
{
	return diff_change(comparison->diff, path->values[BEFORE], path->values[AFTER]);
}

static void find_largest(void *id, void *path, void *data)
{
	struct comparison *comparison = data;
	struct change change = change_of(comparison, path);

	comparison->largest = fmax(comparison->largest, fabs(change.after - change.before));
}

/* Blends from white, at a @strength of 0, to the @full colour at 1. */
static void tint(char tinted[COLOUR_SIZE], const char *full, double strength)
{
	unsigned int colour = g_ascii_strtoull(full + 1, NULL, 16), mixed = 0;

	for (int shift = 0; shift < 24; shift += 8)
		mixed |= (unsigned int)(0xff - strength * (0xff - (colour >> shift & 0xff)))
			 << shift;
	g_snprintf(tinted, COLOUR_SIZE, "#%06x", mixed);
}

static void paint_change(const struct flame_graph *graph, uint32_t at, char colour[COLOUR_SIZE],
			 GString *tip)
{
	const struct comparison *comparison = graph->data;
	enum side side = graph->selection == comparison->diff->sides[BEFORE] ? BEFORE : AFTER;
	struct change change = change_of(comparison, comparison->nodes[side][at]);
	double points = change.after - change.before;

	if (change.noise)
		tint(colour, NOISE_COLOUR, 1);
	else
		tint(colour, points > 0 ? GROWN_COLOUR : SHRUNK_COLOUR,
		     FAINTEST + (1 - FAINTEST) * fabs(points) / comparison->largest);
	g_string_append_printf(tip, "\n%.2f%% before, %.2f%% after: %+.2f points%s", change.before,
			       change.after, points, change.noise ? ", within noise" : "");
}

void diff_write_flame(const struct diff *diff, double min_percent, FILE *out)
{
	static const struct flame_key keys[] = {
		{ GROWN_COLOUR, "Larger share" },
		{ SHRUNK_COLOUR, "Smaller share" },
		{ NOISE_COLOUR, "Within noise" },
		{},
	};
	g_autoptr(GHashTable) paths = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autoptr(GArray) before = calltree_new(diff->sides[BEFORE]);
	g_autoptr(GArray) after = calltree_new(diff->sides[AFTER]);
	g_auto(GStrv) lines = diff_heading(diff);
	struct comparison comparison = { diff, paths };
	const struct flame_graph graphs[SIDES] = {
		{ "Before", diff->sides[BEFORE], before, paint_change, .data = &comparison },
		{ "After", diff->sides[AFTER], after, paint_change, .data = &comparison },
	};

	add_paths(&comparison, BEFORE, before);
	add_paths(&comparison, AFTER, after);
	g_hash_table_foreach(paths, find_largest, &comparison);
	flame_write(&(struct flame_page){ "Differential flame graph", lines, keys, graphs, SIDES,
					  min_percent },
		    out);
	g_free(comparison.nodes[BEFORE]);
	g_free(comparison.nodes[AFTER]);
}
