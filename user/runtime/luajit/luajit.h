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

/* The most VMs of one build that vmtop keeps track of in a process. */
#define LJ_TRACKED_VMS_MAX 4096

/* Scans for new VMs take at most one part in this many of the time. */
#define LJ_SCAN_SHARE 2000

#define LJ_VERSION_MAX 64
#define LJ_CODE_COMPARED 64 /* bytes of the interpreter that show that it is still there */

/* One global_State, with all of its Lua threads. */
struct lj_vm {
	struct lj_vm_config config;
	/* A build's last VM stays in its list after it has closed, so that the list is never empty. */
	bool is_closed;
	bool has_samples; /* since its compiler was last inspected */
	bool is_gauged[GAUGE_KINDS];
	uint64_t found_ns;
	uint64_t gauges[GAUGE_KINDS]; /* as they were last read */
	uint64_t modules;	      /* registry._LOADED, once found */
	guint modules_hash;	      /* of _LOADED's nodes when they were last searched */
	uint64_t zones_checked_ns;
	struct lj_traces *traces;
	struct lj_trace_maps *maps;
	struct lj_compiler *compiler;
	struct lj_zone_owners *zone_owners; /* NULL until a zone has been seen */
	struct lj_flight *flight;	    /* NULL until its requests are first looked for */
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

/* What vmtop knows of a process, whichever build of LuaJIT it concerns. */
struct lj_process {
	GPtrArray *builds; /* of struct luajit, in the order that the probe numbers them */
	struct lj_jit *jit;
	struct tarantool *tarantool; /* NULL unless the first build is Tarantool's */
	uint64_t stack_top;	     /* the first thread's, which an exec moves */
	uint64_t missed_frame_ns;    /* when the probe's search of a C stack last fell short */
	bool zones_cross_yields;     /* in any VM */

	/* The search for new VMs. */
	struct throttle scan_throttle;
	unsigned int scanned_threads;  /* how many threads the process had at the last scan */
	uint64_t scanned_libraries_kb; /* and the size of its libraries */
	bool host_seen;	   /* since the last scan, a sample fell outside every known VM */
	bool vm_suspected; /* since the last scan, a VM was closed or unknown code ran */
	struct lj_code_check {
		uint64_t time_ns, libraries_kb;
		uint64_t unexplained; /* the sum of the addresses of code that no known VM made */
		uint64_t settled;     /* the same, when it last caused a search or was 0 */
	} code_check;		      /* see trace/listing.c */
};

/* What vmtop knows of one build of LuaJIT in a process. It is process->instance: see builds.c. */
struct luajit {
	struct lj_process *shared;
	struct lj_build build;
	char version[LJ_VERSION_MAX + 1];
	uint8_t code[LJ_CODE_COMPARED]; /* the start of the interpreter */

	GPtrArray *vms;
	GHashTable *vms_by_global;
	unsigned int next_checked, next_gauged[GAUGE_KINDS]; /* the VMs whose turns are next */
	struct throttle sweep;
	bool has_too_many; /* a VM was left out for lack of room */

	struct lj_protos *protos;
	struct lj_names *names;
	struct lj_builtins *builtins;
	struct lj_jit *jit;   /* the shared one */
	struct lj_poll *poll; /* NULL until the first poll; freed with g_free() */
	struct lj_sample_text text;
	uint64_t
		broken_ns; /* when a stack that was copied at one moment last failed to be walked */
	bool has_version;  /* jit.version has been read, so the standard libraries are open */

	struct lj_nginx nginx;
	bool sought_nginx;
	GHashTable *last_requests; /* to their numbers: see nginx.c */
	uint32_t request_count;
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

static inline struct lj_process *lj_process_of(const struct process *process)
{
	return ((const struct luajit *)process->instance)->shared;
}

/* builds.c: makes a build the one that new views see, or if there is no such build, the first. */
bool luajit_select(struct process *process, unsigned int build);

/* Selects each build in turn. Leave it only at its end, which selects the first again. */
#define for_each_build(process) for (unsigned int at_ = 0; luajit_select(process, at_); at_++)

/* builds.c: starts and ends the state of a process, which has no build at first. */
struct lj_process *lj_process_new(const struct process *process);
void lj_process_free(struct lj_process *shared);

/* builds.c: adds and selects a build that has a VM at @global. False if it has none there. */
bool luajit_add_build(struct process *process, struct lj_process *shared,
		      const struct lj_build *build, uint64_t global);

/* builds.c: selects the build of the VM at @index, which is below process->vms. Gives its own. */
unsigned int luajit_select_vm(struct process *process, unsigned int index);

/* vms.c: the VM with this global state, which is added if it is new. NULL if there is none. */
struct lj_vm *luajit_vm(const struct lj_view *lua, uint64_t global);
void lj_vm_free(void *data);

/* vms.c: whether a VM of this layout is at @global now. If so, fills in @vm. */
bool lj_vm_is_at(struct process *process, const struct lj_layout *layout, uint64_t global,
		 struct lj_vm_config *vm);

/* vms.c: drops the VMs that have closed, and looks for the others' zones. */
void luajit_check_vms(const struct lj_view *lua);

/* vms.c: looks for the jit.zone table again, if the modules have changed. */
void luajit_find_zones(const struct lj_view *lua, struct lj_vm *vm);

/* vms.c: the sum of GAUGE_HEAP_BYTES or GAUGE_TRACES over the build's VMs. */
uint64_t luajit_sum_gauge(const struct lj_view *lua, enum gauge_kind kind);

static inline unsigned int lj_open_vms(const struct luajit *state)
{
	const struct lj_vm *first = state->vms->pdata[0];

	return state->vms->len - first->is_closed;
}

/* runtime.c: scans for VMs if there is a reason to, and if the scans have time left. */
void lj_look_for_new_vms(struct process *process);

/* runtime.c: updates the config that the probe reads, and flags the process if that has changed. */
void luajit_publish(struct process *process);

/*
 * Notes that code has been freed. For a while, samples then carry copies of more of their
 * functions, and are delivered at once: see runtime_update_urgency().
 */
void luajit_note_churn(const struct lj_view *lua);

#define UNKNOWN_BUILD INCOMPLETE("unknown build of LuaJIT")

/*
 * stack/doubt.c: whether the record has a Lua stack that the thread was running. If not, the sample
 * is made the host's, or incomplete.
 */
bool lj_settle_doubt(const struct lj_view *lua, const struct vmtop_record *record,
		     struct sample *sample);

/* collector.c: reads past any cache. The total and the white are 0 if the VM cannot be read. */
struct lj_collector_reading lj_collector_read(const struct lj_view *lua, uint64_t global);

/*
 * collector.c: the addresses of a VM's objects of one type, newest first. Garbage is among them
 * until it is swept. @is_whole is false if the list kept changing under the walk. It finds no
 * strings and no userdata, which LuaJIT links elsewhere.
 */
GArray *lj_objects(const struct lj_view *lua, const struct lj_vm *vm, enum lj_type type,
		   bool *is_whole);

/* builds.c: entries of struct runtime, each of which calls its namesake for the right builds. */
void lj_builds_poll(struct process *process, const GArray *threads, struct vmtop_probe *probe);
void lj_builds_name(struct memory_view *at_sample, struct sample *sample);
bool lj_builds_gauge(struct process *process, enum gauge_kind kind, uint64_t *value);
bool lj_builds_find_sites(struct process *process, enum unit unit, GArray *sites, GError **error);
bool lj_builds_are_compiling(struct process *process);
bool lj_builds_take_heap(struct process *process, unsigned int index, struct heap *heap,
			 struct heap_vm *vm, GError **error);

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

/* The number in a TValue whose type is LJ_NUMBER or above. */
double lj_value_number(const struct lj_layout *layout, uint64_t value);

/* The first @limit bytes of a string, or NULL. A zero byte in it reads as a space. */
char *lj_string(const struct lj_view *lua, uint64_t string, size_t limit);

/* A table's hash part, as an array of struct lj_node. Empty if it has over LJ_TABLE_NODES_MAX. */
GArray *lj_table_nodes(const struct lj_view *lua, uint64_t table);

/* Changes when a table's hash part does. */
guint lj_table_hash(const struct lj_view *lua, uint64_t table);

/* The value under a key, given as a short text or as the VM's own string; or LJ_NIL_VALUE. */
uint64_t lj_table_field(const struct lj_view *lua, uint64_t table, const char *key);
uint64_t lj_table_get(const struct lj_view *lua, uint64_t table, uint64_t string);

/* As lj_table_get(), but through __index where that is a table. */
uint64_t lj_table_index(const struct lj_view *lua, uint64_t table, uint64_t key);

/* The object under a key if it is of this type, or 0. */
uint64_t lj_table_object(const struct lj_view *lua, uint64_t table, const char *key,
			 enum lj_type type);

/* The value of a Lua closure's upvalue, or LJ_NIL_VALUE. */
uint64_t lj_upvalue(const struct lj_view *lua, uint64_t closure, uint32_t index);

/* The object in an upvalue of a C function or a builtin, if it is of this type; or 0. */
uint64_t lj_c_upvalue(const struct memory_view *memory, const struct lj_layout *layout,
		      uint64_t closure, uint64_t index, enum lj_type type);

/* What a GCfunc says of itself. If it is none, the id and the prototype are 0. */
struct lj_frame lj_closure(const struct lj_view *lua, uint64_t function);

#endif
