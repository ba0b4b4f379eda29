// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds the first thread's struct cord, and the layout of struct fiber, in a running Tarantool.
 *
 * Both structures change with the release and with its build options, and from 2.10 on no symbol
 * that leads to a cord is exported. So they are found by how their fields point at each other:
 *
 * 1. main_cord is among the program's variables. It holds the scheduler's own fiber, whose name
 *    points to the text "sched" just after itself. The cord's name, "main", follows.
 * 2. Some word before that is cord.fiber_registry, a hash table from ids to fibers.
 * 3. In a fiber from that table, name points just after itself too. Its offset tells where the
 *    scheduler's fiber starts, and so which field is caller, as that points there. csw and fid
 *    follow caller, and fid must be the key in the table, and 1 in the scheduler's fiber.
 * 4. link and state are the first of its lists, and wake the last. f is the pointer to code after
 *    them, and storage.lua.stack the pointer to a lua_State.
 * 5. cord.fiber, which is where the cord starts, is the nearest pointer to a fiber before the table.
 *
 * Every step confirms those before it. The process runs on meanwhile, so a failure is tried again.
 */
#include "runtime/luajit/tarantool/tarantool.h"

#include "elf/parts.h"
#include "process/file_cache.h"

#include <string.h>
#include <unistd.h>

#define WORD sizeof(uint64_t)
#define LIST_SIZE (2 * WORD)   /* sizeof(struct rlist) */
#define DATA_MAX (16 << 20)    /* bytes of variables that are searched */
#define CORD_WORDS_MAX 512     /* bounds the size of struct cord, which is 179 words in 2.6 */
#define CORD_NAME_WORDS_MAX 32 /* from the scheduler's name to the cord's */
#define EXAMPLES_MAX 16	       /* fibers tried */

/* Once the process has started, attempts take at most one part in this many of the time. */
#define CALIBRATION_SHARE 2000
/* An attempt ends after this long, as every word of a hostile cord may claim to be a huge table. */
#define CALIBRATION_MAX_NS NSEC_PER_SEC

/* Some of the process's memory, as words. */
struct words {
	uint64_t address;
	const uint64_t *at;
	size_t count;
};

static uint64_t address_of(const struct words *words, size_t index)
{
	return words->address + index * WORD;
}

static const struct mapping *interpreter_mapping(const struct lj_view *lua)
{
	return maps_find(lua->process->maps, lj_vm_at(lua, 0)->config.interpreter);
}

/* Tarantool has LuaJIT linked in, and exports the functions of its API for modules. */
static bool is_tarantool(const struct process *process, const struct mapping *mapping)
{
	struct verdict {
		bool is_known, is_tarantool;
	};
	static const struct file_slot slot = { sizeof(struct verdict) };
	struct verdict *verdict = file_cache_facts(process, mapping, &slot);
	int fd = verdict->is_known ? -1 : process->source->open_mapping(process, mapping);
	Elf *elf;

	if (fd < 0)
		return verdict->is_tarantool;
	elf = elf_begin_checked(fd);
	*verdict = (struct verdict){ true, elf_defines(elf, "fiber_self") };
	elf_end(elf);
	close(fd);
	return verdict->is_tarantool;
}

struct tarantool *tarantool_new(const struct lj_view *lua)
{
	const struct mapping *code = interpreter_mapping(lua);
	struct tarantool *tarantool;

	if (!code || !code->inode || !is_tarantool(lua->process, code))
		return NULL;
	tarantool = g_new0(struct tarantool, 1);
	tarantool->names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	tarantool->families = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	return tarantool;
}

void tarantool_free(struct tarantool *tarantool)
{
	if (!tarantool)
		return;
	g_hash_table_unref(tarantool->names);
	g_hash_table_unref(tarantool->families);
	g_free(tarantool->label);
	g_free(tarantool);
}

/* Variables that start as zero follow the file's own data, in a mapping with no file. */
GArray *tarantool_read_data(const struct lj_view *lua, uint64_t *start)
{
	const struct mapping *code = interpreter_mapping(lua);
	GArray *data = g_array_new(FALSE, FALSE, WORD);
	uint64_t end = 0;

	*start = 0;
	for_each_item(const struct mapping, mapping, lua->process->maps) {
		if (!code || !mapping->writable)
			continue;
		if (mapping->inode == code->inode && mapping->device == code->device) {
			*start = mapping->start;
			end = mapping->end;
		} else if (!mapping->inode && mapping->start == end) {
			end = mapping->end;
			break;
		}
	}
	g_array_set_size(data, MIN(end - *start, DATA_MAX) / WORD);
	if (!process_read(lua->process, data->data, *start, data->len * WORD))
		g_array_set_size(data, 0);
	return data;
}

static bool is_text(const struct words *words, size_t index, const char *text)
{
	return index < words->count && !memcmp(&words->at[index], text, strlen(text) + 1);
}

static bool is_inline_name(const struct words *words, size_t index)
{
	return words->at[index] == address_of(words, index + 1);
}

/* The index of main_cord.sched.name, or 0. The cords of some other threads are variables too. */
static size_t find_scheduler_name(const struct words *data)
{
	for (size_t i = 0; i < data->count; i++) {
		if (!is_inline_name(data, i) || !is_text(data, i + 1, "sched"))
			continue;
		for (size_t j = i + 2; j < i + CORD_NAME_WORDS_MAX; j++)
			if (is_text(data, j, "main"))
				return i;
	}
	return 0;
}

/* fid has 32 bits up to Tarantool 2.8, and shares a word with csw. Later it has 64. */
static bool find_id(const struct words *fiber, const struct words *scheduler, uint32_t id,
		    struct fiber_layout *layout)
{
	size_t caller = 0;
	bool is_narrow;

	while (caller + 4 < fiber->count && fiber->at[caller] != scheduler->address)
		caller++;
	if (fiber->at[caller] != scheduler->address)
		return false;
	is_narrow = scheduler->at[caller + 1] >> 32 == FIBER_ID_SCHED;
	layout->switches = (caller + 1) * WORD;
	layout->id = layout->switches + (is_narrow ? 4 : 8);
	layout->flags = layout->id + (is_narrow ? 4 : 8);
	return (uint32_t)lj_load((const uint8_t *)fiber->at + layout->id) == id &&
	       (uint32_t)lj_load((const uint8_t *)scheduler->at + layout->id) == FIBER_ID_SCHED;
}

/* link is the first of the lists, and is never empty. Its next has it as its prev. */
static uint32_t find_link(const struct lj_view *lua, const struct words *fiber, size_t first)
{
	for (size_t i = first; i + 1 < fiber->count; i++)
		if (memory_number(lua->memory, fiber->at[i + 1], WORD) == address_of(fiber, i))
			return i * WORD;
	return 0;
}

/* f follows wake, the last of the lists. An empty struct rlist points to itself twice. */
static uint32_t find_function(const struct lj_view *lua, const struct words *fiber, size_t first)
{
	for (size_t i = first; i + 2 < fiber->count; i++) {
		const struct mapping *mapping = maps_find(lua->process->maps, fiber->at[i + 2]);
		bool is_list =
			fiber->at[i] == address_of(fiber, i) && fiber->at[i + 1] == fiber->at[i];

		if (is_list && mapping && mapping->executable)
			return (i + 2) * WORD;
	}
	return 0;
}

/* The reference to the fiber's storage and net.sync come between the field and the name. */
static uint32_t find_thread(const struct lj_view *lua, const struct words *fiber, size_t first)
{
	uint64_t global = lj_vm_at(lua, 0)->config.global;

	for (size_t i = fiber->count - 3; i > first; i--)
		if (lj_is(lua, fiber->at[i], LJ_THREAD) &&
		    lj_read_ref(lua, fiber->at[i] + LJ_THREAD_GLOBAL(lua->layout)) == global)
			return i * WORD;
	return 0;
}

/* Takes the layout from a fiber that runs Lua. @name is the index of the scheduler's in @data. */
static bool learn_from(const struct lj_view *lua, const struct words *data, size_t name,
		       const struct fiber_entry *example, struct tarantool *found)
{
	uint64_t copy[FIBER_SIZE_MAX / WORD];
	const size_t most = G_N_ELEMENTS(copy) - 1 - FIBER_NAME_INLINE / WORD;
	struct words fiber = { example->address, copy, 4 }, scheduler;
	struct fiber_layout *layout = &found->layout;
	bool was_cancellable;

	if (!process_read(lua->process, copy, fiber.address, sizeof(copy)))
		return false;
	while (fiber.count < most && !is_inline_name(&fiber, fiber.count))
		fiber.count++;
	if (fiber.count == most || fiber.count > name)
		return false;
	scheduler = (struct words){ address_of(data, name - fiber.count),
				    data->at + name - fiber.count, fiber.count };
	if (!find_id(&fiber, &scheduler, example->id, layout))
		return false;
	found->fibers.name = fiber.count * WORD;
	layout->link = find_link(lua, &fiber, layout->flags / WORD);
	layout->state = layout->link + LIST_SIZE;
	layout->function = find_function(lua, &fiber, layout->state / WORD);
	layout->wake = layout->function - LIST_SIZE;
	layout->thread = find_thread(lua, &fiber, (layout->function + FIBER_TO_SESSION) / WORD);
	/*
	 * Up to 2.10 the lowest flag is FIBER_IS_CANCELLABLE, which is set by default. When it was
	 * dropped the others moved down, and FIBER_IS_CANCELLED took its place. The example is the
	 * oldest Lua fiber, which Tarantool starts for itself and never cancels.
	 */
	was_cancellable = lj_load((const uint8_t *)copy + layout->flags) & 1;
	layout->joinable_flag = was_cancellable ? 1 << 2 : 1 << 1;
	return layout->link && layout->function && layout->thread;
}

static uint64_t find_cord(const struct words *data, size_t registry, uint64_t scheduler,
			  const GArray *fibers)
{
	for (size_t i = registry; i-- && registry - i < CORD_WORDS_MAX;) {
		if (data->at[i] == scheduler)
			return address_of(data, i);
		for_each_item(const struct fiber_entry, entry, fibers)
			if (data->at[i] == entry->address)
				return address_of(data, i);
	}
	return 0;
}

static bool try_registry(const struct lj_view *lua, const struct words *data, size_t name,
			 size_t registry, struct tarantool *found)
{
	g_autoptr(GArray) fibers = fibers_list(lua->process, address_of(data, registry));

	if (!fibers)
		return false;
	g_array_sort(fibers, fiber_entry_compare);
	for (guint i = 0; i < MIN(fibers->len, EXAMPLES_MAX); i++) {
		if (!learn_from(lua, data, name, &g_array_index(fibers, struct fiber_entry, i),
				found))
			continue;
		found->registry = address_of(data, registry);
		found->fibers.cord = find_cord(data, registry,
					       address_of(data, name) - found->fibers.name, fibers);
		return found->fibers.cord;
	}
	return false;
}

void tarantool_calibrate(const struct lj_view *lua)
{
	struct tarantool *tarantool = lua->state->shared->tarantool;
	g_autoptr(GArray) copy = NULL;
	struct words data;
	uint64_t deadline_ns;
	size_t name;

	if (!tarantool || tarantool->fibers.cord)
		return;
	if (!runtime_is_young(lua->process) &&
	    !throttle_allows(&tarantool->calibrating, CALIBRATION_SHARE))
		return;
	throttle_begin(&tarantool->calibrating);
	copy = tarantool_read_data(lua, &data.address);
	data.at = (const void *)copy->data;
	data.count = copy->len;
	name = find_scheduler_name(&data);
	deadline_ns = monotonic_ns() + CALIBRATION_MAX_NS;
	for (size_t i = name; i-- && name - i < CORD_WORDS_MAX && monotonic_ns() < deadline_ns;) {
		struct tarantool found = *tarantool;

		if (data.at[i] && try_registry(lua, &data, name, i, &found)) {
			*tarantool = found;
			break;
		}
	}
	throttle_end(&tarantool->calibrating);
}
