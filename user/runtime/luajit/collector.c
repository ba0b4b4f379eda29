// SPDX-License-Identifier: GPL-2.0-only
/* The collector's state and its list of objects, read while the VM runs on. */
#include "runtime/luajit/collector.h"

#include "runtime/luajit/heap/shape.h"

#define HEADER_SIZE 16	/* covers GCHeader (lj_obj.h): nextgc, marked and gct */
#define READING_SIZE 24 /* covers GCState's total, threshold and currentwhite */
#define OBJECTS_MAX (1U << 28)
#define STEPS_PER_CLOCK 256

/* A broken walk is repeated at least this often, and for at least this long. */
#define ATTEMPTS_MIN 3
#define RETRY_NS NSEC_PER_SEC
#define TIMEOUT_NS (30 * NSEC_PER_SEC)

struct lj_collector_reading lj_collector_read(const struct lj_view *lua, uint64_t global)
{
	struct lj_collector_reading reading = { monotonic_ns() };
	uint8_t bytes[READING_SIZE] = {};

	memory_read(MEMORY_WITH_CACHING(lua->memory, MEMORY_UNCACHED), bytes,
		    global + lua->build->heap_size, sizeof(bytes));
	reading.total = lj_ref(lua->layout, lj_load(bytes));
	reading.white = bytes[LJ_COLLECTOR_WHITE(lua->layout)];
	return reading;
}

struct lj_object_walk lj_object_walk_begin(const struct lj_view *lua, uint64_t global)
{
	struct lj_object_walk walk = { .last = global - lua->layout->main_to_global };

	process_read(lua->process, &walk.next,
		     global + lua->build->heap_size + LJ_COLLECTOR_OBJECTS(lua->layout),
		     LJ_REF_SIZE(lua->layout));
	return walk;
}

/*
 * Follows nextgc from GCState.root to the main thread, which is the oldest object. An object that
 * is freed during the walk may lead anywhere, so each header is checked. It may also lead back to
 * one that was seen: Brent's method detects that, by remembering the object at each power of two.
 */
const uint8_t *lj_object_walk_step(const struct lj_view *lua, struct window *window,
				   struct lj_object_walk *walk)
{
	uint64_t object = walk->next;
	const uint8_t *header = object % 4 ? NULL : window_peek(window, object, HEADER_SIZE);
	uint8_t type = header ? header[LJ_OBJECT_TYPE(lua->layout)] : LJ_NIL;

	walk->next = 0;
	if (type < LJ_UPVALUE || type > LJ_USERDATA)
		return NULL;
	if (object == walk->remembered || ++walk->steps == OBJECTS_MAX)
		return NULL;
	if (!(walk->steps & (walk->steps - 1)))
		walk->remembered = object;
	walk->is_whole = object == walk->last;
	if (!walk->is_whole)
		walk->next = lj_ref(lua->layout, lj_load(header));
	return header;
}

void lj_object_walk_until(const struct lj_view *lua, struct lj_object_walk *walk,
			  enum lj_type wanted, uint64_t deadline_ns, GArray *found)
{
	g_autofree struct window *window = window_new(lua->process);

	while (walk->next) {
		uint64_t object = walk->next;
		const uint8_t *header = lj_object_walk_step(lua, window, walk);

		if (header && header[LJ_OBJECT_TYPE(lua->layout)] == wanted)
			g_array_append_val(found, object);
		if (walk->steps % STEPS_PER_CLOCK == 0 && monotonic_ns() > deadline_ns)
			break;
	}
}

/* If no walk is whole, the one that found the most is kept. */
GArray *lj_objects(const struct lj_view *lua, const struct lj_vm *vm, enum lj_type type,
		   bool *is_whole)
{
	uint64_t began = monotonic_ns();
	unsigned int attempts = 0;
	GArray *best = NULL;

	do {
		g_autoptr(GArray) found = g_array_new(FALSE, FALSE, sizeof(uint64_t));
		struct lj_object_walk walk = lj_object_walk_begin(lua, vm->config.global);

		lj_object_walk_until(lua, &walk, type, began + TIMEOUT_NS, found);
		*is_whole = walk.is_whole;
		if (!best || *is_whole || found->len > best->len) {
			g_clear_pointer(&best, g_array_unref);
			best = g_steal_pointer(&found);
		}
	} while (!*is_whole && (++attempts < ATTEMPTS_MIN || monotonic_ns() - began < RETRY_NS));
	return best;
}
