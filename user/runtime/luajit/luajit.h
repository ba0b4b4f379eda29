/* SPDX-License-Identifier: GPL-2.0-only */
/* LuaJIT in one process: its VMs, and what has been learnt of their code. */
#ifndef LUAJIT_LUAJIT_H
#define LUAJIT_LUAJIT_H

#include "runtime/luajit/layout/build.h"
#include "runtime/runtime.h"

#include <vmtop/luajit/zones.h>

struct lj_vm {
	struct lj_vm_config config;
	struct lj_zone_search zone_search;
	guint modules_hash; /* of _LOADED's nodes when they were last searched */
	uint64_t zones_checked_ns;
	uint64_t open_ns; /* when it was last seen not to be closing */
	struct lj_traces *traces;
	struct lj_trace_maps *maps;
	struct lj_compiler *compiler;
	struct lj_dead_ends *dead_ends;
};

/* The start of the collector's state, at one moment. */
struct lj_collector_reading {
	uint64_t time_ns, total;
	uint8_t white;
};

/* What vmtop knows of the LuaJIT in one process. It is process->instance. */
struct luajit {
	struct lj_build build;
	GPtrArray *vms;

	struct lj_protos *protos;
	struct lj_builtins *builtins;
	struct lj_jit *jit;
	struct vmtop_record *last_polled;
	struct lj_collector_reading before_poll, after_pin;
	uint64_t doubted_base; /* of a frame whose closure the next poll is to pin */
	uint64_t pinned_closure;

	struct lj_nginx nginx;
	bool sought_nginx;

	/* The search for new VMs. */
	struct throttle scan_throttle;
	unsigned int scanned_threads;
	bool has_own_allocator, has_version;
	bool host_seen;	   /* since the last scan: the time may belong to an unknown VM */
	bool vm_suspected; /* ...and there is a sign that it does */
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

/* Has samples carry more of what names them, and be delivered at once, for a while. */
void luajit_note_churn(const struct lj_view *lua);

void luajit_poll(struct process *process, const GArray *threads, struct vmtop_probe *probe);

/* Whether a closure of the last poll's stack may have been freed before it was read. */
bool luajit_may_have_swept(const struct lj_view *lua, uint64_t closure);

#endif
