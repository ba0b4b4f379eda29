// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/luajit/collector.h"

/* Objects made together mostly lie together, so one large read serves many steps. */
#define WINDOW_SIZE (16 << 10)
#define WINDOWS 4096
#define HEADER_SIZE 16

#define OBJECTS_MAX (1U << 28)
#define RETRY_NS NSEC_PER_SEC
#define PATIENCE_NS (30 * NSEC_PER_SEC)

/* From gc.total, past the threshold and the collector's state. */
#define LUA_GC_ROOT(layout) LUA_BY_MODE(layout, 24, 16)

struct window {
	uint64_t start;
	size_t size;
	unsigned int attempt;
	uint8_t bytes[WINDOW_SIZE];
};

struct object_walk {
	struct luajit *lua;
	struct window *windows[WINDOWS];
	unsigned int attempt;
	uint64_t deadline_ns;
};

/* A window may reach past either end of the mapping, or end inside the header. */
static const uint8_t *header_at(struct object_walk *walk, uint64_t object)
{
	struct window **slot = &walk->windows[object / WINDOW_SIZE % WINDOWS];
	struct window *window = *slot = *slot ?: g_new0(struct window, 1);
	const uint64_t starts[] = { object - object % WINDOW_SIZE,
				    object - object % VMTOP_PAGE_SIZE, object };

	for (size_t i = 0;; i++) {
		struct iovec to = { window->bytes, WINDOW_SIZE }, from = { NULL, WINDOW_SIZE };
		ssize_t size;

		if (window->attempt == walk->attempt && object >= window->start &&
		    object - window->start + HEADER_SIZE <= window->size)
			return window->bytes + (object - window->start);
		if (i == G_N_ELEMENTS(starts) || monotonic_ns() > walk->deadline_ns)
			return NULL;
		from.iov_base = GSIZE_TO_POINTER(starts[i]);
		size = memory_gather(walk->lua->memory, &to, 1, &from, 1);
		window->start = starts[i];
		window->size = MAX(size, 0);
		window->attempt = walk->attempt;
	}
}

/* An object that is swept during the walk leads nowhere, or back to one that was seen. */
static bool walk_once(struct object_walk *walk, uint64_t global, enum lua_type wanted,
		      GArray *found)
{
	const struct vmtop_layout *layout = walk->lua->layout;
	uint64_t object = 0, landmark = 0, last = global - layout->main_to_global;

	memory_read_live(walk->lua->memory, &object,
			 global + walk->lua->build.heap_size + LUA_GC_ROOT(layout),
			 LUA_REF_SIZE(layout));
	for (uint32_t steps = 1; steps < OBJECTS_MAX && object != landmark; steps++) {
		const uint8_t *header = object % 4 || object >> 47 ? NULL : header_at(walk, object);
		uint8_t type = header ? header[LUA_OBJECT_TYPE(layout)] : LUA_NIL;

		if (type < LUA_UPVALUE || type > LUA_USERDATA)
			return false;
		if (type == wanted)
			g_array_append_val(found, object);
		if (object == last)
			return true;
		if (!(steps & (steps - 1)))
			landmark = object;
		object = lua_ref(layout, vmtop_load(header));
	}
	return false;
}

GArray *lua_objects(struct luajit *lua, const struct lua_vm *vm, enum lua_type type, bool *is_whole)
{
	g_autofree struct object_walk *walk = g_new0(struct object_walk, 1);
	uint64_t began = monotonic_ns();
	GArray *best = NULL;

	walk->lua = lua;
	walk->deadline_ns = began + PATIENCE_NS;
	do {
		GArray *found = g_array_new(FALSE, FALSE, sizeof(uint64_t));

		walk->attempt++;
		*is_whole = walk_once(walk, vm->probe.global, type, found);
		if (best && !*is_whole && found->len <= best->len) {
			g_array_unref(found);
			continue;
		}
		g_clear_pointer(&best, g_array_unref);
		best = found;
	} while (!*is_whole && (walk->attempt < 3 || monotonic_ns() - began < RETRY_NS));
	for (size_t i = 0; i < WINDOWS; i++)
		g_free(walk->windows[i]);
	return best;
}
