// SPDX-License-Identifier: GPL-2.0-only
/*
 * Labels samples with the name of the running fiber.
 *
 * Many programs name a fiber after its request or its peer, as socket.tcp_server() does. Those names
 * would fill a profile and say nothing, while a pool's "worker-1" to "worker-8" are worth telling
 * apart. So the first few names of a family are kept, and later ones are labelled as the family.
 */
#include "runtime/luajit/tarantool/tarantool.h"

#include "profile/threads/families.h"

#include <string.h>

#define FAMILY_MEMBERS_MAX 32
#define NAMES_MAX 4096 /* of members and of families, for a process */

#define UNKNOWN_FIBER "(not known)"
#define NAMELESS_FIBER "(no name)"

const char *fiber_label(struct tarantool *tarantool, const char *name)
{
	const char *known = g_hash_table_lookup(tarantool->names, name);
	guint members;

	if (known || !*name)
		return known ?: NAMELESS_FIBER;
	g_free(tarantool->label);
	tarantool->label = fiber_family(name);
	members = GPOINTER_TO_UINT(g_hash_table_lookup(tarantool->families, tarantool->label));
	if (members == FAMILY_MEMBERS_MAX)
		return tarantool->label;
	if (g_hash_table_size(tarantool->names) == NAMES_MAX)
		return members ? tarantool->label : OTHER_ZONE_NAME;
	g_hash_table_insert(tarantool->families, g_strdup(tarantool->label),
			    GUINT_TO_POINTER(members + 1));
	g_hash_table_add(tarantool->names, g_strdup(name));
	return g_hash_table_lookup(tarantool->names, name);
}

/* The address of the running fiber in a record that lj_copy_fiber() has added to, or 0. */
static uint64_t copied_fiber(const struct tarantool *tarantool, const struct vmtop_record *record)
{
	const void *copy = vmtop_copied(record, tarantool->fibers.cord, sizeof(uint64_t));

	return copy ? lj_load(copy) : 0;
}

bool fiber_of_record(const struct process *process, const struct vmtop_record *record,
		     struct fiber *fiber)
{
	const struct tarantool *tarantool = tarantool_of(process);
	uint64_t address = tarantool ? copied_fiber(tarantool, record) : 0;
	const void *copy =
		address ? vmtop_copied(record, address, FIBER_SIZE(&tarantool->fibers)) : NULL;

	if (copy)
		*fiber = fiber_decode(tarantool, address, copy);
	return copy;
}

/* A fiber of iproto's pool keeps its id from one request to the next. */
uint32_t fiber_request(const struct fiber *fiber)
{
	uint64_t hash = vmtop_mix(0, fiber->id);

	/* Any other fiber gets a session when it first uses the database. */
	if (fiber->sync)
		hash = vmtop_mix(vmtop_mix(hash, fiber->session), fiber->sync);
	return (uint32_t)hash ?: 1;
}

/* Others run whenever a fiber yields, so each of its turns counts as a request of its own. */
void tarantool_label_sample(const struct lj_view *lua, struct sample *sample)
{
	struct tarantool *tarantool = tarantool_of(lua->process);
	char name[FIBER_NAME_MAX];
	struct fiber fiber;

	if (!tarantool || !copied_fiber(tarantool, lua->memory->copies))
		return;
	sample->fiber = UNKNOWN_FIBER;
	if (!fiber_of_record(lua->process, lua->memory->copies, &fiber))
		return;
	/* A fiber that has ended has lost its name, and is about to return to the scheduler. */
	if (fiber.id <= FIBER_ID_SCHED) {
		sample->fiber = "sched";
		return;
	}
	sample->request =
		(uint32_t)vmtop_mix(fiber_request(&fiber), (uint64_t)fiber.switches << 32) ?: 1;
	if (fiber_name(lua->memory, &fiber, name))
		sample->fiber = fiber_label(tarantool, name);
}

const struct vmtop_record *tarantool_begin_poll(const struct lj_view *lua,
						const struct vmtop_record *header)
{
	static struct vmtop_probe before;
	const struct tarantool *tarantool = tarantool_of(lua->process);

	if (!tarantool)
		return NULL;
	before.reader = lua->memory;
	before.record.pid = header->pid;
	before.record.tid = header->tid;
	before.record.data_size = 0;
	lj_copy_fiber(&before, &tarantool->fibers);
	return before.record.data_size ? &before.record : NULL;
}

static bool read_named(const struct memory_view *memory, uint64_t address, struct fiber *fiber,
		       char name[FIBER_NAME_MAX])
{
	return fiber_read(memory, address, fiber) && fiber_name(memory, fiber, name);
}

/*
 * The capture has looked for a call on the C stack of the fiber that was copied before it. If that
 * has been reused since, the call is its own only if it is on the same Lua thread.
 */
static bool has_captured_call(const struct lj_view *lua, const struct memory_view *before,
			      uint64_t address, const struct lj_capture *capture)
{
	char old_name[FIBER_NAME_MAX], name[FIBER_NAME_MAX];
	struct fiber old, fiber;

	if (!read_named(before, address, &old, old_name) ||
	    !read_named(lua->memory, address, &fiber, name))
		return false;
	if (old.id == fiber.id)
		return !strcmp(old_name, name);
	return capture->threads[capture->thread_count - 1].address == old.thread;
}

/* If it is not known whose the call is, the record gets only the fiber's address. */
void tarantool_end_poll(const struct lj_view *lua, const struct vmtop_record *before,
			struct vmtop_probe *probe)
{
	const struct tarantool *tarantool = tarantool_of(lua->process);
	const struct lj_capture *capture = &probe->record.lua;
	void *reader = probe->reader;

	probe->reader = MEMORY_LIVE(lua->process, before);
	if (!capture->thread_count ||
	    has_captured_call(lua, probe->reader, copied_fiber(tarantool, before), capture))
		lj_copy_fiber(probe, &tarantool->fibers);
	else
		vmtop_copy(probe, tarantool->fibers.cord, sizeof(uint64_t));
	probe->reader = reader;
}
