// SPDX-License-Identifier: GPL-2.0-only
/* The flame graph, with the outermost function on top so that it reads down like the tree. */
#include "profile/calltree.h"
#include "profile/label.h"
#include "screen/screen.h"

#include <curses.h>
#include <math.h>

#define FOOT_LINES 2

/* A call wide enough to draw. */
struct box {
	uint32_t node;
	int depth, x, width;
};

static struct {
	GArray *tree;
	GArray *boxes; /* by depth, and then from left to right */
	struct area area;
	uint64_t zoom_id, cursor_id; /* nodes' ids, which outlast the tree */
	uint32_t zoom;
	guint cursor; /* an index in boxes */
	int top;
} flame;

static const struct call_node *node_at(uint32_t node)
{
	return calltree_at(flame.tree, node);
}

static const struct box *box_at(guint box)
{
	return &g_array_index(flame.boxes, struct box, box);
}

static const char *node_label(const struct screen *screen, uint32_t node)
{
	return node ? function_label(screen->selection->labels, node_at(node)->function) : "all";
}

/* The node with this id, or the root if it has gone. */
static uint32_t find_node(uint64_t id)
{
	for (guint node = 0; node < flame.tree->len; node++)
		if (node_at(node)->id == id)
			return node;
	return 0;
}

static void update(struct screen *screen)
{
	flame.tree = calltree_new(screen->selection);
	flame.boxes = g_array_new(FALSE, FALSE, sizeof(struct box));
	flame.zoom = find_node(flame.zoom_id);
}

static void release(void)
{
	g_clear_pointer(&flame.tree, g_array_unref);
	g_clear_pointer(&flame.boxes, g_array_unref);
}

static int compare_labels(const void *a, const void *b, void *screen)
{
	return g_strcmp0(node_label(screen, *(const uint32_t *)a),
			 node_label(screen, *(const uint32_t *)b));
}

/* Orders children by name, so that they keep their places. Those under half a cell are left out. */
static void place_children(struct screen *screen, struct box parent)
{
	g_autoptr(GArray) children = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	double scale = (double)parent.width / node_at(parent.node)->total.value, x = parent.x;

	for (uint32_t child = node_at(parent.node)->child; child; child = node_at(child)->sibling)
		if (node_at(child)->total.value * scale >= 0.5)
			g_array_append_val(children, child);
	g_array_sort_with_data(children, compare_labels, screen);
	for (guint i = 0; i < children->len; i++) {
		struct box box = { g_array_index(children, uint32_t, i), parent.depth + 1,
				   lround(x) };

		x += node_at(box.node)->total.value * scale;
		box.width = lround(x) - box.x;
		if (box.width)
			g_array_append_val(flame.boxes, box);
	}
}

/* The box of @node, or else of its nearest caller that has one. */
static guint find_box(uint32_t node)
{
	for (; node; node = node_at(node)->parent)
		for (guint box = 0; box < flame.boxes->len; box++)
			if (box_at(box)->node == node)
				return box;
	return 0;
}

static void place_boxes(struct screen *screen)
{
	int depth = 0;

	for (uint32_t node = flame.zoom; node; node = node_at(node)->parent)
		depth++;
	g_array_set_size(flame.boxes, depth + 1);
	for (uint32_t node = flame.zoom, at = depth + 1; at--; node = node_at(node)->parent)
		g_array_index(flame.boxes, struct box, at) =
			(struct box){ node, at, 0, flame.area.width };
	for (guint box = depth; box < flame.boxes->len; box++)
		place_children(screen, *box_at(box));
	flame.cursor = find_box(find_node(flame.cursor_id));
	flame_page.zoomed = flame.zoom;
}

static unsigned int main_shade(const struct tally *tally)
{
	unsigned int most = 0;

	if (tally->waiting > tally->value / 2)
		return PART_WAITING;
	for (unsigned int state = 1; state <= STATE_UNKNOWN; state++)
		if (tally->states[state] > tally->states[most])
			most = state;
	return most;
}

static void draw_box(const struct screen *screen, guint index)
{
	const struct box *box = box_at(index);
	const char *label = node_label(screen, box->node);
	unsigned int shade = main_shade(&node_at(box->node)->total);
	bool faded = screen->search->len ? !search_matches(screen->search->str, label) :
					   !box->node || box->node < flame.zoom;
	const char *edge = "|";
	enum role role = faded ? ROLE_FADED : ROLE_BLOCK + shade;
	struct pen pen = { flame.area.y + box->depth - flame.top, flame.area.x + box->x };

	pen.end = pen.x + box->width;
	if (index == flame.cursor) {
		role = ROLE_CURSOR;
		edge = ">";
	}
	/* Every other row is paler, or boxes of one state would run together. */
	pen.selected = theme.colour && role >= ROLE_BLOCK && box->depth % 2 == 0;
	pen_text(&pen, role, theme.colour ? theme.glyphs->edge : edge);
	if (pen_room(&pen) > 2)
		pen_name(&pen, role, label);
	pen_repeat(&pen, role, " ", pen_room(&pen));
}

static void draw_foot(const struct screen *screen, struct area area)
{
	uint32_t node = box_at(flame.cursor)->node;
	const struct tally *total = &node_at(node)->total;
	uint64_t whole = screen->selection->total.value;
	g_autofree char *shares =
		g_strdup_printf("  Total %.1f%%  Self %.1f%%  ", percent(total->value, whole),
				percent(node_at(node)->self, whole));
	struct pen pen = area_line(&area), mix = pen_cut_right(&pen, area.width / 6);

	pen_right(&mix, ROLE_TEXT, " ");
	pen_tally(&mix, total, whole);
	pen_repeat(&mix, ROLE_RULE, theme.glyphs->track, pen_room(&mix));
	pen_right(&pen, ROLE_TEXT, shares);
	if (screen->profile->unit == UNIT_EVENTS)
		pen_right(&pen, ROLE_TEXT, AMOUNT_TEXT(UNIT_EVENTS, total->value));
	pen_skip(&pen, 1);
	pen_name(&pen, ROLE_STRONG, node_label(screen, node));
	states_draw_legend(screen, area_line(&area));
}

static void draw(struct screen *screen, struct area area)
{
	struct area foot = area_cut_bottom(&area, area.height > 4 ? FOOT_LINES : 0);
	int depth, deepest;

	area_cut_left(&area, 1);
	flame.area = area_cut_left(&area, area.width - 1);
	place_boxes(screen);
	depth = box_at(flame.cursor)->depth;
	deepest = box_at(flame.boxes->len - 1)->depth;
	/* Scroll so that some callees of the cursor's function stay in sight. */
	flame.top = MAX(flame.top, MIN(depth + area.height / 3, deepest) - area.height + 1);
	flame.top = MAX(MIN(flame.top, MIN(depth, deepest - area.height + 1)), 0);
	for (guint box = 0; box < flame.boxes->len; box++)
		if (box_at(box)->depth >= flame.top && box_at(box)->depth < flame.top + area.height)
			draw_box(screen, box);
	draw_foot(screen, foot);
}

static void zoom_to(uint32_t node)
{
	flame.zoom = node;
	flame.zoom_id = node_at(node)->id;
}

static uint32_t widest_child(uint32_t node)
{
	const struct box *widest = NULL;

	for (guint box = 1; box < flame.boxes->len; box++)
		if (node_at(box_at(box)->node)->parent == node &&
		    (!widest || box_at(box)->width > widest->width))
			widest = box_at(box);
	return widest ? widest->node : node;
}

static uint32_t neighbour(int direction)
{
	guint box = flame.cursor + direction;

	if (box >= flame.boxes->len || box_at(box)->depth != box_at(flame.cursor)->depth)
		box = flame.cursor;
	return box_at(box)->node;
}

/* Zooms to the nearest caller that is wider, because one of the same width would look the same. */
static void zoom_out(void)
{
	uint32_t node = flame.zoom;

	while (node && node_at(node)->total.value == node_at(flame.zoom)->total.value)
		node = node_at(node)->parent;
	zoom_to(node_at(node)->total.value == node_at(0)->total.value ? 0 : node);
}

static bool press(struct screen *screen, int key)
{
	uint32_t node;

	if (!flame.boxes || !flame.boxes->len)
		return false;
	node = box_at(flame.cursor)->node;
	if (key == KEY_UP)
		node = node_at(node)->parent;
	else if (key == KEY_DOWN)
		node = widest_child(node);
	else if (key == KEY_LEFT || key == KEY_RIGHT)
		node = neighbour(key == KEY_LEFT ? -1 : 1);
	else if (key == KEY_HOME)
		zoom_to(node = 0);
	else if (key == KEY_RETURN)
		zoom_to(node);
	else if (key == KEY_ESCAPE && flame.zoom)
		zoom_out();
	else
		return false;
	flame.cursor_id = node_at(node)->id;
	/*
	 * The mouse wheel presses several keys between two drawings, and each needs the boxes in
	 * place.
	 */
	place_boxes(screen);
	return true;
}

static bool click(struct screen *screen, int y, int x)
{
	if (!area_holds(flame.area, y, x))
		return false;
	for_each_item(const struct box, box, flame.boxes) {
		struct area place = { flame.area.y + box->depth - flame.top, flame.area.x + box->x,
				      1, box->width };

		if (area_holds(place, y, x)) {
			flame.cursor_id = node_at(box->node)->id;
			return box != box_at(flame.cursor) || press(screen, KEY_RETURN);
		}
	}
	return false;
}

const char *flame_function_label(const struct screen *screen)
{
	return screen->page == &flame_page ? "Function" : NULL;
}

void flame_open_function(struct screen *screen, int key)
{
	if (screen->page == &flame_page && flame.boxes->len && flame.cursor)
		function_open(screen, node_at(box_at(flame.cursor)->node)->function);
}

struct page flame_page = {
	.tab = "Flame",
	.needs_samples = true,
	.searched = true,
	.update = update,
	.release = release,
	.draw = draw,
	.key = press,
	.click = click,
	.verb = "Zoom",
};
