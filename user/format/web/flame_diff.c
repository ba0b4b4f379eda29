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

/* A path is a chain of common functions. Paths are numbered from 0, which is the root. */
struct comparison {
	const struct diff *diff;
	GHashTable *paths;	     /* a path and a function, packed, to the longer path */
	uint32_t *nodes[SIDES];	     /* by a side's node: its path */
	struct cost_change *changes; /* by path */
	double largest;		     /* difference that is not noise */
};

/* One side's samples, as diff_measure() is to see them. */
struct path_map {
	const struct comparison *comparison;
	enum side side;
	uint32_t *stacks; /* by stack id: its path */
};

static void *path_key(const struct comparison *comparison, enum side side, uint32_t parent,
		      uint32_t function)
{
	return pack_pair(parent, comparison->diff->functions[side][function_slot(function)]);
}

/* 0 if no selected sample has that path. */
static uint32_t find_path(const struct comparison *comparison, enum side side, uint32_t parent,
			  uint32_t function)
{
	return GPOINTER_TO_UINT(g_hash_table_lookup(comparison->paths,
						    path_key(comparison, side, parent, function)));
}

static void add_paths(struct comparison *comparison, enum side side, const GArray *tree)
{
	uint32_t *nodes = g_new0(uint32_t, tree->len);

	for (guint at = 1; at < tree->len; at++) {
		const struct call_node *node = calltree_at(tree, at);

		nodes[at] = find_path(comparison, side, nodes[node->parent], node->function);
		if (nodes[at])
			continue;
		nodes[at] = g_hash_table_size(comparison->paths) + 1;
		g_hash_table_insert(comparison->paths,
				    path_key(comparison, side, nodes[node->parent], node->function),
				    GUINT_TO_POINTER(nodes[at]));
	}
	comparison->nodes[side] = nodes;
}

static void list_paths(struct meter *meter, const struct bucket *bucket, const void *data)
{
	const struct path_map *map = data;
	const struct profile *profile = map->comparison->diff->sides[map->side]->profile;
	int depth = NO_FRAME;

	meter_add(meter, 0, NO_FRAME);
	if (!bucket->labels.stack)
		meter_add(
			meter,
			find_path(map->comparison, map->side, 0, bucket_function(profile, bucket)),
			NO_FRAME);
	/* A path starts at the root, so it takes the whole stack to tell. */
	for_each_caller(at, profile, bucket->labels.stack)
		depth++;
	for_each_caller(at, profile, bucket->labels.stack)
		meter_add(meter, map->stacks[at], depth);
}

static struct amount *measure_paths(const struct comparison *comparison, enum side side,
				    uint32_t count)
{
	const struct selection *selection = comparison->diff->sides[side];
	const struct profile *profile = selection->profile;
	g_autofree uint32_t *stacks = g_new0(uint32_t, profile->stacks->len);
	struct path_map map = { comparison, side, stacks };
	struct amount *amounts;

	for (uint32_t id = 1; id < profile->stacks->len; id++)
		stacks[id] = find_path(comparison, side, stacks[stack_parent(profile, id)],
				       stack_frame(profile, id)->function);
	amounts = diff_measure(comparison->diff, side, count, list_paths, &map);
	amounts[0].is_all = selection_is_whole(selection);
	return amounts;
}

static void compare_paths(struct comparison *comparison)
{
	uint32_t count = g_hash_table_size(comparison->paths) + 1;
	g_autofree struct amount *before = measure_paths(comparison, BEFORE, count);
	g_autofree struct amount *after = measure_paths(comparison, AFTER, count);

	comparison->changes = g_new(struct cost_change, count);
	for (uint32_t path = 0; path < count; path++) {
		struct cost_change change =
			diff_cost(comparison->diff, (struct amount[]){ before[path], after[path] });

		comparison->changes[path] = change;
		if (!change.noise)
			comparison->largest =
				fmax(comparison->largest, fabs(change.after - change.before));
	}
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
	const struct cost_change *change = &comparison->changes[comparison->nodes[side][at]];
	double shift = change->after - change->before;
	g_autofree char *costs = diff_change_text(comparison->diff, change);

	if (change->noise)
		tint(colour, NOISE_COLOUR, 1);
	else
		tint(colour, shift > 0 ? GROWN_COLOUR : SHRUNK_COLOUR,
		     FAINTEST + (1 - FAINTEST) * fabs(shift) / comparison->largest);
	g_string_append_printf(tip, "\n%s%s", costs, change->noise ? ", within noise" : "");
}

void diff_write_flame(const struct diff *diff, double min_percent, FILE *out)
{
	static const struct flame_key keys[] = {
		{ GROWN_COLOUR, "Costs more" },
		{ SHRUNK_COLOUR, "Costs less" },
		{ NOISE_COLOUR, "Within noise" },
		{},
	};
	g_autoptr(GHashTable) paths = g_hash_table_new(hash_packed_pair, NULL);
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
	compare_paths(&comparison);
	flame_write(&(struct flame_page){ "Differential flame graph", lines, keys, graphs, SIDES,
					  min_percent },
		    out);
	g_free(comparison.nodes[BEFORE]);
	g_free(comparison.nodes[AFTER]);
	g_free(comparison.changes);
}
