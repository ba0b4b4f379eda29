/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Part of sample.bpf.c. Reads a hit on a uprobe in LuaJIT: how much it counts for, which VM it is
 * in, and a hash of its zones and its place in the program. count.bpf.h says what the hash is for.
 *
 * This runs at every call or allocation, so it cannot afford the capture's copy of the whole stack,
 * nor therefore the walk of <vmtop/luajit/walk.h>, which reads that copy. lj_hash_frame() follows a
 * few links in the live stack instead. It can skip the walk's search and checks: at a function
 * header the BASE register is known to be right.
 */
#ifndef SAMPLER_BPF_LUAJIT_HIT_BPF_H
#define SAMPLER_BPF_LUAJIT_HIT_BPF_H

#include "sampler/bpf/luajit/caller.bpf.h"

#include <vmtop/luajit/capture.h>
#include <vmtop/luajit/zones.h>
#include <vmtop/site.h>

/* The innermost frames that go into a call's hash. A vararg function takes two. */
#define EXACT_FRAMES 5

/* What is remembered of an OS thread between hits. */
struct lj_hit_state {
	bool is_retrying; /* the next call has been counted already: see VMTOP_SITE_LUA_RETRY */
	struct lj_last_heap heap;
};

/* Whether a call has been recorded for a trace, which then makes it without being counted. */
bool has_recorded_call;
/* Whether an allocation has been counted that could not be told from one of the host's. */
bool has_hidden_caller;

/*
 * A new string may have a freed one's address, so this takes in GCstr.hash and GCstr.len, which are
 * adjacent in every known build (lj_obj.h).
 */
VMTOP_INLINE __u64 lj_string_hash(const struct lj_layout *layout, __u64 string)
{
	return vmtop_mix(string, vmtop_read_number(NULL, string + layout->string_length - 4, 8));
}

/* Makes the VM at @global the record's, even if user space has not found it or its zones yet. */
VMTOP_INLINE bool lj_select_vm(struct vmtop_probe *probe, const struct lj_config *config,
			       const struct lj_layout *layout, __u64 global)
{
	if (!lj_recognise(probe, layout, global))
		return false;
	lj_look_up_zones(probe, config, layout);
	return true;
}

/* The VM that has most likely called the allocator, if any has; or 0. */
VMTOP_STEP __u64 lj_likely_vm(struct vmtop_probe *probe, const struct lj_config *config,
			      const struct lj_layout *layout, __u64 data_to_global)
{
	__u64 chosen, global;

	if (!probe || !config || !layout)
		return 0;
	if (data_to_global)
		return probe->record.registers.value[VMTOP_ARGUMENT_1] + data_to_global;
	/* The dispatch register usually survives into the allocator, and can reveal a new VM. */
	global = lj_global_from_registers(layout, &probe->record.registers);
	if (lj_recognise(probe, layout, global))
		return global;
	chosen = lj_choose(probe, config);
	VMTOP_OPAQUE(chosen);
	return chosen < LJ_VMS_MAX ? config->vms[chosen].global : 0;
}

/*
 * Sets *@global to the VM that the allocator works for, or 0 if that is unknown. Returns false if it
 * works for the host.
 */
VMTOP_INLINE bool lj_allocating_vm(struct vmtop_probe *probe, const struct lj_config *config,
				   struct lj_hit_state *state, const union vmtop_site *site,
				   __u64 *global)
{
	const struct lj_layout *layout = lj_layout_of(config, site->build);
	/* Builds may share an allocator of the host's, whose site then describes only one of them. */
	bool sees_all_vms = site->shows_caller && (site->data_to_global || !config->other_count);

	if (site->shows_caller) {
		*global = lj_calling_vm(probe, layout, &state->heap, site->cookie);
		if (*global)
			return true;
	}
	*global = lj_likely_vm(probe, config, layout, site->data_to_global);
	if (sees_all_vms && !lj_is_wrapped(probe, layout, *global, site->cookie))
		return false;
	has_hidden_caller = true;
	return true;
}

VMTOP_STEP __u64 lj_zone_hash(const struct lj_layout *layout, __u64 value)
{
	__u64 name = layout ? lj_value_as(layout, value, LJ_STRING) : 0;

	return name ? lj_string_hash(layout, name) : value;
}

/*
 * Once zones are held across yields, the VM's stack has other threads' zones in ever new orders,
 * which would use up the counters. The innermost is then enough, and the samples divide the rest.
 */
VMTOP_STEP __u64 lj_zones_hash(struct vmtop_probe *probe, const struct lj_config *config,
			       const struct lj_layout *layout)
{
	__u64 hash = 0, at;

	if (!probe || !config || !layout)
		return 0;
	probe->record.lua.zone_count = 0;
	probe->record.data_size = 0;
	lj_copy_zones(probe, layout, 0);
	/* The record's first range is the GCtab, and its second is the zones. */
	at = 2 * sizeof(struct vmtop_range) + LJ_TABLE_SIZE(layout);
	if (config->zones_cross_yields && probe->record.lua.zone_count)
		return lj_zone_hash(
			layout, vmtop_peek(probe, at + 8ULL * (probe->record.lua.zone_count - 1)));
	for (__u64 i = 0; i < LJ_ZONES_MAX && i < probe->record.lua.zone_count; i++)
		hash = vmtop_mix(hash, lj_zone_hash(layout, vmtop_peek(probe, at + 8 * i)));
	return hash;
}

/*
 * A hash of where an allocation is made: the trace, the interpreter's SAVE_PC, or for C code the
 * link of the running frame. One place must always give one hash. Places may share a hash, as the
 * samples then tell them apart.
 */
VMTOP_STEP __u64 lj_allocation_hash(const struct lj_layout *layout, __u64 global)
{
	__u64 thread, cframe, base;
	__s32 vmstate;

	if (!layout)
		return 0;
	vmstate = (__s32)vmtop_read_number(NULL, global + layout->vmstate, 4);
	if (vmstate >= 0)
		return vmstate;
	thread = lj_ref_at(NULL, layout, global + layout->cur_l);
	cframe = lj_cframe_of(NULL, layout, thread);
	if (!cframe)
		return vmstate;
	if (layout->states[lj_vmstate_index(vmstate)] == VMTOP_INTERPRETED)
		return vmtop_mix(vmstate, lj_ref_at(NULL, layout, cframe + layout->cframe_pc));
	base = vmtop_read_number(NULL, thread + LJ_THREAD_BASE(layout), 8);
	return vmtop_mix(vmstate, lj_slot_link(layout, vmtop_read_number(NULL, base - 8, 8)));
}

/* A hash that all closures of one function share, or 0 if @function is not a GCfunc. */
VMTOP_STEP __u64 lj_function_hash(struct vmtop_probe *probe, const struct lj_layout *layout,
				  __u64 function)
{
	__u64 at, id, proto, hash, chunk;

	if (!probe || !layout)
		return 0;
	at = lj_copy_object(probe, layout, function, LJ_FUNCTION_SIZE(layout), LJ_FUNCTION);
	if (!at)
		return 0;
	id = (__u8)vmtop_peek(probe, at + LJ_FUNCTION_ID(layout));
	if (id != LJ_ID_LUA)
		return vmtop_mix(id, vmtop_peek(probe, at + LJ_FUNCTION_ADDRESS(layout)));
	/* Other code may be loaded at the same address later, so add its lines and chunk name. */
	proto = lj_peek_ref(probe, layout, at + LJ_FUNCTION_PC(layout)) - LJ_PROTO_SIZE(layout);
	at = vmtop_copy(probe, proto, LJ_PROTO_SIZE(layout));
	hash = vmtop_mix(proto, vmtop_peek(probe, at + LJ_PROTO_FIRST_LINE(layout)));
	chunk = lj_peek_ref(probe, layout, at + LJ_PROTO_CHUNK_NAME(layout));
	return vmtop_mix(hash, lj_string_hash(layout, chunk));
}

struct call_walk {
	__u64 base, hash;
	__u64 frames; /* hashed so far */
	__u64 has_pc; /* whether the hash has a PC of the frame at base */
};

/*
 * Adds the frame at walk->base to the hash, and steps to its caller. <vmtop/luajit/frame.h> has a
 * picture of the three slots. A PC identifies its function until that code is freed, so the dearer
 * lj_function_hash() is kept for the innermost two frames and those with no PC.
 */
VMTOP_STEP int lj_hash_frame(struct vmtop_probe *probe, const struct lj_layout *layout,
			     struct call_walk *walk)
{
	__u64 slots[3], link;

	if (!probe || !layout || !walk)
		return false;
	if (!vmtop_read(NULL, slots, walk->base - sizeof(slots), sizeof(slots)))
		return false;
	if (walk->frames++ < 2 || !walk->has_pc) {
		__u64 function = lj_value_object(layout, LJ_BY_MODE(layout, slots[1], slots[2]));
		__u64 hash = lj_function_hash(probe, layout, function);

		if (!hash)
			return false;
		walk->hash = vmtop_mix(walk->hash, hash);
	}
	if (walk->frames == EXACT_FRAMES)
		return false;
	link = lj_slot_link(layout, slots[2]);
	walk->has_pc = LJ_LINK_IS_PC(link);
	if (walk->has_pc) {
		walk->hash = vmtop_mix(walk->hash, link);
		walk->base -= lj_call_distance(layout, vmtop_read_number(NULL, link - 4, 4));
		return true;
	}
	if (LJ_LINK_TYPE(link) == LJ_LINK_CONTINUATION)
		walk->hash = vmtop_mix(
			walk->hash, lj_slot_link(layout, LJ_BY_MODE(layout, slots[0], slots[1])));
	walk->base -= LJ_LINK_DISTANCE(link);
	return true;
}

/* Reads a hit on a function header. */
VMTOP_STEP int lj_read_call_hit(struct vmtop_probe *probe, const struct lj_config *config,
				struct lj_hit_state *state, struct vmtop_hit *hit)
{
	const struct lj_layout *layout;
	struct call_walk walk = {};
	__u64 global;

	if (!probe || !config || !state || !hit)
		return 0;
	layout = lj_layout_of(config, hit->site.build);
	if (state->is_retrying) {
		state->is_retrying = false;
		return 0;
	}
	hit->value = 1;
	global = lj_global_from_registers(layout, &probe->record.registers);
	/* The interpreter runs what is being recorded, and only then has J->cur a number. */
	if (!has_recorded_call && hit->site.recorded_trace &&
	    vmtop_read_number(NULL, global + hit->site.recorded_trace, 2))
		has_recorded_call = true;
	hit->has_lua_vm = lj_select_vm(probe, config, layout, global);
	if (!hit->has_lua_vm)
		return 0;
	walk.base = probe->record.registers.value[LJ_REG_BASE];
	walk.hash = lj_zones_hash(probe, config, layout);
	for (int i = 0; i < EXACT_FRAMES; i++)
		if (!lj_hash_frame(probe, layout, &walk))
			break;
	hit->hash = walk.hash;
	return 0;
}

/* Reads a hit on a lua_Alloc(ud, ptr, osize, nsize). What lua_close() frees is not counted. */
VMTOP_STEP int lj_read_allocation_hit(struct vmtop_probe *probe, const struct lj_config *config,
				      struct lj_hit_state *state, struct vmtop_hit *hit)
{
	const struct lj_layout *layout;
	__u64 old, new, global;
	const __u64 *registers;

	if (!probe || !config || !state || !hit)
		return 0;
	layout = lj_layout_of(config, hit->site.build);
	registers = probe->record.registers.value;
	old = registers[VMTOP_ARGUMENT_2] ? registers[VMTOP_ARGUMENT_3] : 0;
	new = registers[VMTOP_ARGUMENT_4];
	if (!lj_allocating_vm(probe, config, state, &hit->site, &global))
		return 0;
	if (new <= old) {
		__u64 white = global + hit->site.heap_size + LJ_COLLECTOR_WHITE(layout);

		if (!(vmtop_read_number(NULL, white, 1) & LJ_CLOSING))
			hit->freed = old - new;
		return 0;
	}
	hit->value = new - old;
	hit->objects = !registers[VMTOP_ARGUMENT_2];
	hit->has_lua_vm = lj_select_vm(probe, config, layout, global);
	if (hit->has_lua_vm)
		hit->hash = vmtop_mix(lj_zones_hash(probe, config, layout),
				      lj_allocation_hash(layout, global));
	return 0;
}

#endif
