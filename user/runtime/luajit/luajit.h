/* SPDX-License-Identifier: GPL-2.0-only */
/* LuaJIT in one process: its VMs, and what has been learnt of their code. */
#ifndef LUAJIT_LUAJIT_H
#define LUAJIT_LUAJIT_H

#include "base/text.h"
#include "runtime/inspector.h"
#include "runtime/luajit/layout/build.h"

#include <vmtop/luajit/nginx.h>
#include <vmtop/luajit/zones.h>

#define LJ_INSTRUCTION_SIZE 4ULL /* sizeof(BCIns), lj_obj.h */
#define LJ_SLOT_SIZE 8ULL	 /* sizeof(TValue), lj_obj.h */

/* One global_State, with all of its Lua threads. */
struct lj_vm {
	struct lj_vm_config config;
	struct lj_zone_search zone_search;
	guint modules_hash; /* of _LOADED's nodes when they were last searched */
	uint64_t zones_checked_ns;
	uint64_t open_ns; /* when it was last seen not to be closing */
	struct lj_traces *traces;
	struct lj_trace_maps *maps;
	struct lj_compiler *compiler;
};

/* GCState.total and GCState.currentwhite (lj_obj.h), at one moment. */
struct lj_collector_reading {
	uint64_t time_ns, total;
	uint8_t white;
};

/* Text that the sample which was named last has borrowed. */
struct lj_sample_text {
	char zones[LJ_ZONES_MAX][TEXT_NAME_MAX + 1];
	char whole_trace[TEXT_NAME_MAX + sizeof("[" WHOLE_TRACE_SUFFIX)];
	char route[NGINX_PATH_MAX + 1];
};

/* What vmtop knows of the LuaJIT in one process. It is process->instance. */
struct luajit {
	struct lj_build build;
	GPtrArray *vms;

	struct lj_protos *protos;
	struct lj_builtins *builtins;
	struct lj_jit *jit;
	struct lj_poll *poll; /* NULL until the first poll; freed with g_free() */
	struct lj_sample_text text;
	uint64_t
		broken_ns; /* when a stack that was copied at one moment last failed to be walked */
	bool has_version;  /* jit.version has been read, so the standard libraries are open */

	struct lj_nginx nginx;
	bool sought_nginx;

	/* The search for new VMs. */
	struct throttle scan_throttle;
	unsigned int scanned_threads; /* how many threads the process had at the last scan */
	bool has_own_allocator;	      /* a VM lies where the quick scan does not look */
	bool host_seen;	   /* since the last scan, a sample fell outside every known VM */
	bool vm_suspected; /* since the last scan, a VM was closed or unknown code ran */
};

/*
 * What a function needs to read a VM: a view of the process's memory, which decides the moment that
 * it sees, and what is known of the process. A view lasts for one piece of work, such as naming one
 * sample, so nothing that outlives that work may keep a pointer to it.
 */
struct lj_view {
	struct memory_view *memory;
	struct process *process;
	struct luajit *state;
	const struct lj_build *build;
	const struct lj_layout *layout;
};

static inline const struct lj_view *lj_view_init(struct lj_view *lua, struct memory_view *memory)
{
	struct luajit *state = memory->process->instance;

	*lua = (struct lj_view){ memory, memory->process, state, &state->build,
				 &state->build.layout };
	return lua;
}

/* It lasts to the end of the block, as a memory view does. */
#define LJ_VIEW(memory) lj_view_init(&(struct lj_view){}, memory)

static inline struct lj_vm *lj_vm_at(const struct lj_view *lua, unsigned int index)
{
	return lua->state->vms->pdata[index];
}

/* The VM with this global state, which is added if it is new. NULL if there is none there. */
struct lj_vm *luajit_vm(const struct lj_view *lua, uint64_t global);

/* Looks for the jit.zone table again, if the modules have changed. */
void luajit_find_zones(const struct lj_view *lua, struct lj_vm *vm);

/*
 * Notes that code has been freed. For a while, samples then carry copies of more of their
 * functions, and are delivered at once: see runtime_update_urgency().
 */
void luajit_note_churn(const struct lj_view *lua);

/* collector.c: reads past any cache. The total and the white are 0 if the VM cannot be read. */
struct lj_collector_reading lj_collector_read(const struct lj_view *lua, uint64_t global);

/*
 * collector.c: the addresses of a VM's objects of one type, newest first. Garbage is among them
 * until it is swept. @is_whole is false if the list kept changing under the walk. It finds no
 * strings and no userdata, which LuaJIT links elsewhere.
 */
GArray *lj_objects(const struct lj_view *lua, const struct lj_vm *vm, enum lj_type type,
		   bool *is_whole);

/* nginx.c: adds the path to a poll, if a second reading finds the same request still running. */
void nginx_poll_route(const struct lj_view *lua, struct vmtop_probe *probe);

/* nginx.c: the path that a record holds, or NULL. It lasts until the next call. */
const char *nginx_route(const struct lj_view *lua, const struct vmtop_record *record);

/* Entries of struct runtime, from nginx.c, sites.c and inspector.c. */
bool luajit_find_routes(struct process *process, GError **error);
bool luajit_find_sites(struct process *process, enum unit unit, GArray *sites, GError **error);
void luajit_find_entrances(struct process *process, GArray *sites);
bool luajit_is_compiling(struct process *process);
extern const struct inspector luajit_inspector;

/* object.c reads a VM's strings and tables. Any address may be wrong, and gives nothing if so. */

#define LJ_TABLE_NODES_MAX (1 << 16)

/* A TValue that is nil with and without GC64: LJ_TNIL is ~0 (lj_obj.h). */
#define LJ_NIL_VALUE UINT64_MAX

/* A GCRef or MRef, which has 8 bytes with GC64 and 4 without; or 0. */
uint64_t lj_read_ref(const struct lj_view *lua, uint64_t address);
bool lj_is(const struct lj_view *lua, uint64_t object, enum lj_type type);

/* The first @limit bytes of a string, or NULL. A zero byte in it reads as a space. */
char *lj_string(const struct lj_view *lua, uint64_t string, size_t limit);

/* A table's hash part, as an array of struct lj_node. Empty if it has over LJ_TABLE_NODES_MAX. */
GArray *lj_table_nodes(const struct lj_view *lua, uint64_t table);

/* Changes when a table's hash part does. */
guint lj_table_hash(const struct lj_view *lua, uint64_t table);

/* The value under a key, given as a short text or as the VM's own string; or LJ_NIL_VALUE. */
uint64_t lj_table_field(const struct lj_view *lua, uint64_t table, const char *key);
uint64_t lj_table_get(const struct lj_view *lua, uint64_t table, uint64_t string);

/* The object under a key if it is of this type, or 0. */
uint64_t lj_table_object(const struct lj_view *lua, uint64_t table, const char *key,
			 enum lj_type type);

/* What a GCfunc says of itself. If it is none, the id and the prototype are 0. */
struct lj_frame lj_closure(const struct lj_view *lua, uint64_t function);

#endif
