// SPDX-License-Identifier: GPL-2.0-only
/* Lists Tarantool's fibers, and reads one. */
#include "runtime/luajit/tarantool/tarantool.h"

#include <string.h>

#define BUCKETS_MAX (1 << 22)
#define LISTING_ATTEMPTS 3

/* The bounds of the size of a fiber's stack, which is 512 KB by default. */
#define FIBER_STACK_MIN (16 << 10)
#define FIBER_STACK_MAX (256 << 20)

/*
 * The start of a hash table of src/lib/salad/mhash.h. Each word of the bitmap is for 16 buckets,
 * and its low half says which are in use. While the table grows, it still has every entry.
 */
struct hash_table {
	uint64_t entries, bitmap;
	uint32_t buckets, dirty, size, upper_bound;
};

#define BUCKETS_PER_WORD 16

/* The start of a struct fiber, which needs no calibration. */
struct fiber_head {
	uint64_t saved_sp; /* ctx */
	uint64_t stack_slab, stack;
	uint64_t next[3];
};

static bool read_table(const struct process *process, uint64_t address, struct hash_table *table)
{
	return process_read(process, table, address, sizeof(*table)) && table->buckets &&
	       table->buckets <= BUCKETS_MAX && table->size <= table->buckets &&
	       table->upper_bound <= table->buckets;
}

static GArray *read_entries(const struct process *process, const struct hash_table *table)
{
	size_t bitmap_size = (table->buckets / BUCKETS_PER_WORD + 1) * sizeof(uint32_t);
	g_autofree uint32_t *bitmap = g_malloc(bitmap_size);
	g_autoptr(GArray) list = g_array_new(FALSE, FALSE, sizeof(struct fiber_entry));
	struct fiber_entry *entries = (void *)g_array_set_size(list, table->buckets)->data;
	guint count = 0;

	/* An entry is written after its bit is set, so it is read after it too. */
	if (!process_read(process, bitmap, table->bitmap, bitmap_size) ||
	    !process_read(process, entries, table->entries, table->buckets * sizeof(*entries)))
		return NULL;
	for (uint32_t i = 0; i < table->buckets; i++)
		if (bitmap[i / BUCKETS_PER_WORD] & 1U << i % BUCKETS_PER_WORD)
			entries[count++] = entries[i];
	return g_array_set_size(g_steal_pointer(&list), count);
}

/* The table lists all fibers in two reads, where cord.alive would take one for each. */
GArray *fibers_list(const struct process *process, uint64_t registry)
{
	struct hash_table before, after;
	uint64_t table;

	if (!process_read(process, &table, registry, sizeof(table)))
		return NULL;
	for (int i = 0; i < LISTING_ATTEMPTS && read_table(process, table, &before); i++) {
		g_autoptr(GArray) list = read_entries(process, &before);

		/* When the table has grown, its old arrays are freed. */
		if (read_table(process, table, &after) && after.entries == before.entries)
			return g_steal_pointer(&list);
	}
	return NULL;
}

int fiber_entry_compare(const void *a, const void *b)
{
	return COMPARE(((const struct fiber_entry *)a)->id, ((const struct fiber_entry *)b)->id);
}

/*
 * A fiber starts with ctx, stack_slab and stack. Some builds have has_guard or stack_watermark next,
 * which is a pointer into the stack, and then comes stack_size. The scheduler's fiber has no slab.
 */
static uint64_t stack_end(const struct fiber_head *head)
{
	for (size_t i = 0; head->stack_slab && i < G_N_ELEMENTS(head->next); i++) {
		uint64_t size = head->next[i];

		if (size >= FIBER_STACK_MIN && size <= FIBER_STACK_MAX && size < head->stack)
			return head->saved_sp - head->stack <= size ? head->stack + size : 0;
	}
	return 0;
}

/* A struct rlist is prev and then next. net.sync comes two words after storage.lua.stack. */
struct fiber fiber_decode(const struct tarantool *tarantool, uint64_t address, const void *bytes)
{
	const struct fiber_layout *layout = &tarantool->layout;
	const size_t word = sizeof(uint64_t);
	const size_t inline_name = tarantool->fibers.name + word;
	const uint8_t *at = bytes;
	struct fiber_head head;
	struct fiber fiber = {
		.address = address,
		.id = (uint32_t)lj_load(at + layout->id),
		.switches = (uint32_t)lj_load(at + layout->switches),
		.newer = lj_load(at + layout->link) - layout->link,
		.older = lj_load(at + layout->link + word) - layout->link,
		.state_next = lj_load(at + layout->state + word),
		.function = lj_load(at + layout->function),
		.thread = lj_load(at + layout->thread),
		.session = lj_load(at + layout->function + FIBER_TO_SESSION),
		.sync = lj_load(at + layout->thread + 2 * word),
		.is_joinable = lj_load(at + layout->flags) & layout->joinable_flag,
	};

	memcpy(&head, bytes, sizeof(head));
	fiber.saved_sp = head.saved_sp;
	fiber.stack = head.stack;
	fiber.stack_end = stack_end(&head);
	if (lj_load(at + layout->wake) != address + layout->wake)
		fiber.joiner = lj_load(at + layout->wake) - layout->state;
	if (lj_load(at + tarantool->fibers.name) != address + inline_name)
		fiber.long_name = lj_load(at + tarantool->fibers.name);
	memcpy(fiber.short_name, at + inline_name, FIBER_NAME_INLINE - 1);
	return fiber;
}

bool fiber_read(const struct memory_view *memory, uint64_t address, struct fiber *fiber)
{
	const struct tarantool *tarantool = tarantool_of(memory->process);
	uint8_t bytes[FIBER_SIZE_MAX];

	if (!memory_read(memory, bytes, address, FIBER_SIZE(&tarantool->fibers)))
		return false;
	*fiber = fiber_decode(tarantool, address, bytes);
	return true;
}

bool fiber_read_now(const struct process *process, uint64_t address, struct fiber *fiber,
		    bool *is_running)
{
	const struct tarantool *tarantool = tarantool_of(process);
	size_t size = FIBER_SIZE(&tarantool->fibers);
	uint8_t bytes[FIBER_SIZE_MAX];
	uint64_t running;
	const struct iovec to[] = { { &running, sizeof(running) }, { bytes, size } };
	const struct iovec from[] = { { GSIZE_TO_POINTER(tarantool->fibers.cord), sizeof(running) },
				      { GSIZE_TO_POINTER(address), size } };

	if (process_gather(process, to, 2, from, 2) != (ssize_t)(sizeof(running) + size))
		return false;
	*fiber = fiber_decode(tarantool, address, bytes);
	*is_running = running == address;
	return true;
}

/* The reads are those of lj_copy_fiber(), in an order that finds either of them in a record. */
bool fiber_name(const struct memory_view *memory, const struct fiber *fiber,
		char name[FIBER_NAME_MAX])
{
	size_t in_page = MIN(FIBER_NAME_MAX, VMTOP_PAGE_SIZE - fiber->long_name % VMTOP_PAGE_SIZE);

	if (!fiber->long_name) {
		g_strlcpy(name, fiber->short_name, FIBER_NAME_MAX);
		return true;
	}
	if (memory_read(memory, name, fiber->long_name, in_page) && memchr(name, '\0', in_page))
		return true;
	return memory_read(memory, name, fiber->long_name, FIBER_NAME_MAX) &&
	       memchr(name, '\0', FIBER_NAME_MAX);
}

GHashTable *fiber_names_by_thread(struct process *process)
{
	const struct tarantool *tarantool = tarantool_of(process);
	const struct memory_view *memory = MEMORY_LIVE(process, NULL);
	GHashTable *names = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autoptr(GArray) list = tarantool ? fibers_list(process, tarantool->registry) : NULL;

	if (!list)
		return names;
	for_each_item(const struct fiber_entry, entry, list) {
		char name[FIBER_NAME_MAX];
		struct fiber fiber;

		if (fiber_read(memory, entry->address, &fiber) && fiber.thread &&
		    fiber_name(memory, &fiber, name))
			g_hash_table_insert(names, GSIZE_TO_POINTER(fiber.thread), g_strdup(name));
	}
	return names;
}
