// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/luajit/collector.h"

#include "process/window.h"
#include "runtime/luajit/heap/shape.h"

#define HEADER_SIZE 16
#define OBJECTS_MAX (1U << 28)
#define STEPS_PER_CLOCK 4096
#define RETRY_NS NSEC_PER_SEC
#define PATIENCE_NS (30 * NSEC_PER_SEC)

struct object_walk {
	const struct lj_view *lua;
	struct window *window;
	unsigned int attempt;
	uint64_t deadline_ns;
};

struct lj_collector_reading lj_collector_read(const struct lj_view *lua, uint64_t global)
{
	struct lj_collector_reading reading = { monotonic_ns() };
	uint8_t bytes[24] = {};

	process_read(lua->process, bytes, global + lua->build->heap_size, sizeof(bytes));
	reading.total = lj_ref(lua->layout, lj_load(bytes));
	reading.white = bytes[LJ_COLLECTOR_WHITE(lua->layout)];
	return reading;
}

/* An object that is swept during the walk leads nowhere, or back to one that was seen. */
static bool walk_once(struct object_walk *walk, uint64_t global, enum lj_type wanted, GArray *found)
{
	const struct lj_layout *layout = walk->lua->layout;
	uint64_t object = 0, landmark = 0, last = global - layout->main_to_global;

	process_read(walk->lua->process, &object,
		     global + walk->lua->build->heap_size + LJ_COLLECTOR_OBJECTS(layout),
		     LJ_REF_SIZE(layout));
	for (uint32_t steps = 1; steps < OBJECTS_MAX && object != landmark; steps++) {
		const uint8_t *header =
			object % 4 ? NULL : window_peek(walk->window, object, HEADER_SIZE);
		uint8_t type = header ? header[LJ_OBJECT_TYPE(layout)] : LJ_NIL;

		if (type < LJ_UPVALUE || type > LJ_USERDATA ||
		    (steps % STEPS_PER_CLOCK == 0 && monotonic_ns() > walk->deadline_ns))
			return false;
		if (type == wanted)
			g_array_append_val(found, object);
		if (object == last)
			return true;
		if (!(steps & (steps - 1)))
			landmark = object;
		object = lj_ref(layout, lj_load(header));
	}
	return false;
}

GArray *lj_objects(const struct lj_view *lua, const struct lj_vm *vm, enum lj_type type,
		   bool *is_whole)
{
	g_autofree struct object_walk *walk = g_new0(struct object_walk, 1);
	uint64_t began = monotonic_ns();
	GArray *best = NULL;

	walk->lua = lua;
	walk->deadline_ns = began + PATIENCE_NS;
	do {
		GArray *found = g_array_new(FALSE, FALSE, sizeof(uint64_t));

		walk->attempt++;
		walk->window = window_new(lua->process);
		*is_whole = walk_once(walk, vm->config.global, type, found);
		window_free(walk->window);
		if (best && !*is_whole && found->len <= best->len) {
			g_array_unref(found);
			continue;
		}
		g_clear_pointer(&best, g_array_unref);
		best = found;
	} while (!*is_whole && (walk->attempt < 3 || monotonic_ns() - began < RETRY_NS));
	return best;
}
