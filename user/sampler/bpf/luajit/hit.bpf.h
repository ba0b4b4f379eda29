/* SPDX-License-Identifier: GPL-2.0-only */
/* Part of sample.bpf.c. What a hit in LuaJIT is of: its VM, zones and calls, each as a hash. */
#ifndef SAMPLER_BPF_LUAJIT_HIT_BPF_H
#define SAMPLER_BPF_LUAJIT_HIT_BPF_H

#include <vmtop/luajit/capture.h>
#include <vmtop/site.h>

#define WATCHED_NODES 256 /* at one hit */
#define WATCHED_PARTS 32

/* Frames of a call that are exact. A vararg function takes two. */
#define EXACT_FRAMES 5

/* Finds the jit.zone table by the time it is first used, which user space would be too late for. */
struct zone_watch {
	struct lj_vm_config vm;
	__u64 modules;
	__u64 next_node;
	__u64 hashes[WATCHED_PARTS];
};

static __always_inline __u64 mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 29;
}

static __always_inline __u64 read_ref(const struct lj_layout *layout, __u64 address)
{
	return lj_ref(layout, vmtop_read_number(0, address, 8));
}

/* A new string may have an old one's address, so this takes in the hash that it holds. */
static __always_inline __u64 string_likeness(const struct lj_layout *layout, __u64 string)
{
	return mix(string, vmtop_read_number(0, string + layout->string_length - 4, 8));
}

/* The table in the copied node at @at, if its key is the one that @watch is looking for. */
VMTOP_STEP __u64 lj_watched_table(const struct vmtop_probe *probe, const struct lj_layout *layout,
				  const struct zone_watch *watch, __u64 at)
{
	const __u64 loaded = 0x00444544414f4c5f, jit_zone = 0x656e6f7a2e74696a; /* as text */
	__u64 table, key;

	if (!probe || !layout || !watch)
		return 0;
	table = lj_value_as(layout, vmtop_peek(probe, at), LJ_TABLE);
	key = lj_value_as(layout, vmtop_peek(probe, at + 8), LJ_STRING);
	if (!table || !key ||
	    vmtop_read_number(0, key + layout->string_data, 8) !=
		    (watch->modules ? jit_zone : loaded) ||
	    vmtop_read_number(0, key + layout->string_length, 4) != (watch->modules ? 8 : 7))
		return 0;
	return table;
}

VMTOP_STEP __u64 lj_nodes_hash(const struct vmtop_probe *probe, __u64 at, __u64 count)
{
	const struct lj_node *nodes;
	__u64 hash = 0;

	if (!probe || at > VMTOP_DATA_MAX)
		return 0;
	nodes = (const struct lj_node *)&probe->record.data[at];
	for (__u64 i = 0; i < WATCHED_NODES && i < count; i++) {
		hash += nodes[i].value;
		/* Or the compiler makes one bound of the two, which the verifier loses sight of. */
		VMTOP_OPAQUE(count);
	}
	return hash;
}

/* Looks at the registry until it has _LOADED, and then at that, searching what has changed. */
VMTOP_STEP int lj_watch_zones(struct vmtop_probe *probe, const struct lj_layout *layout,
			      struct zone_watch *watch)
{
	__u64 table, nodes, count, first, at, hash, part;

	if (!probe || !layout || !watch)
		return 0;
	table = watch->modules ?:
				 lj_value_as(layout,
					     vmtop_read_number(0, watch->vm.global + layout->registry, 8),
					     LJ_TABLE);
	at = vmtop_copy(probe, table, LJ_TABLE_SIZE(layout));
	if (!at)
		return 0;
	nodes = lj_peek_ref(probe, layout, at + LJ_TABLE_NODES(layout));
	count = (__u32)vmtop_peek(probe, at + LJ_TABLE_HASH_MASK(layout)) + 1ULL;
	first = watch->next_node < count ? watch->next_node : 0;
	count = count < WATCHED_NODES ? count : WATCHED_NODES;
	watch->next_node = first + count;

	at = vmtop_copy(probe, nodes + first * sizeof(struct lj_node),
			count * sizeof(struct lj_node));
	hash = lj_nodes_hash(probe, at, count);
	part = first / WATCHED_NODES % WATCHED_PARTS;
	if (!at || watch->hashes[part] == hash)
		return 0;
	watch->hashes[part] = hash;
	for (__u64 i = 0; i < WATCHED_NODES && i < count; i++) {
		VMTOP_OPAQUE(count);
		table = lj_watched_table(probe, layout, watch, at + i * sizeof(struct lj_node));
		if (!table)
			continue;
		if (watch->modules)
			watch->vm.zones = table;
		else
			watch->modules = table;
		break;
	}
	return 0;
}

/* Makes the VM at @global the record's, whether or not user space has heard of it. */
VMTOP_STEP int lj_select_vm(struct vmtop_probe *probe, const struct lj_config *config,
			    struct zone_watch *watch, __u64 global)
{
	struct lj_vm_config *vm;
	__u32 i;

	if (!probe || !config || !watch)
		return false;
	vm = &probe->record.lua.vm;
	for (i = 0; i < LJ_VMS_MAX && i < config->vm_count; i++)
		if (config->vms[i].global == global)
			break;
	VMTOP_OPAQUE(i);
	if (i < LJ_VMS_MAX && i < config->vm_count)
		*vm = config->vms[i];
	else if (!lj_recognise(probe, &config->layout, global))
		return false;
	if (vm->zones)
		return true;
	if (watch->vm.global != global || watch->vm.interpreter != vm->interpreter) {
		__builtin_memset(watch, 0, sizeof(*watch));
		watch->vm = *vm;
	}
	if (!watch->vm.zones)
		lj_watch_zones(probe, &config->layout, watch);
	vm->zones = watch->vm.zones;
	return true;
}

/* The global state of the VM that has called its allocator, or 0. */
VMTOP_STEP __u64 lj_allocating_vm(struct vmtop_probe *probe, const struct lj_config *config,
				  __u64 data_to_global)
{
	__u64 chosen, global;

	if (!probe || !config)
		return 0;
	if (data_to_global)
		return probe->record.registers.value[VMTOP_ARGUMENT_1] + data_to_global;
	/* The interpreter's register mostly survives this far, and tells of a VM that is new. */
	global = probe->record.registers.value[LJ_REG_DISPATCH] - config->layout.dispatch;
	if (lj_recognise(probe, &config->layout, global))
		return global;
	chosen = lj_choose(probe, config);
	VMTOP_OPAQUE(chosen);
	return chosen < LJ_VMS_MAX ? config->vms[chosen].global : 0;
}

VMTOP_STEP __u64 lj_zone_likeness(const struct vmtop_probe *probe, const struct lj_layout *layout,
				  __u64 at)
{
	__u64 value, name;

	if (!probe || !layout)
		return 0;
	value = vmtop_peek(probe, at);
	name = lj_value_as(layout, value, LJ_STRING);
	return name ? string_likeness(layout, name) : value;
}

VMTOP_STEP __u64 lj_zones_likeness(struct vmtop_probe *probe, const struct lj_layout *layout)
{
	__u64 hash = 0, at;

	if (!probe || !layout)
		return 0;
	probe->record.lua.zone_count = 0;
	probe->record.data_size = 0;
	lj_copy_zones(probe, layout, 0);
	/* The table was copied, and then the zones. */
	at = 2 * sizeof(struct vmtop_range) + LJ_TABLE_SIZE(layout);
	for (__u64 i = 0; i < VMTOP_ZONES_MAX && i < probe->record.lua.zone_count; i++)
		hash = mix(hash, lj_zone_likeness(probe, layout, at + 8 * i));
	return hash;
}

/* The state, and what is cheap to learn of the line. It need only be the same for the same place. */
VMTOP_STEP __u64 lj_place_likeness(const struct lj_layout *layout, __u64 global)
{
	__u64 thread, cframe;
	__s32 vmstate;

	if (!layout)
		return 0;
	vmstate = (__s32)vmtop_read_number(0, global + layout->vmstate, 4);
	if (vmstate >= 0)
		return vmstate;
	thread = read_ref(layout, global + layout->cur_l);
	cframe = vmtop_read_number(0, thread + LJ_THREAD_CFRAME(layout), 8) & ~LJ_CFRAME_FLAGS;
	if (!cframe)
		return vmstate;
	if (layout->states[~vmstate & (LJ_VMSTATES - 1)] == VMTOP_INTERPRETED)
		return mix(vmstate, read_ref(layout, cframe + layout->cframe_pc));
	return mix(vmstate,
		   vmtop_read_number(
			   0, vmtop_read_number(0, thread + LJ_THREAD_BASE(layout), 8) - 8, 8) >>
			   LJ_BY_MODE(layout, 0, 32));
}

/* The same for all closures of one function; 0 for what is no function. */
VMTOP_STEP __u64 lj_function_likeness(struct vmtop_probe *probe, const struct lj_layout *layout,
				      __u64 function)
{
	__u64 at, id, proto;

	if (!probe || !layout)
		return 0;
	at = vmtop_copy(probe, function, LJ_FUNCTION_SIZE(layout));
	if (!at || (__u8)vmtop_peek(probe, at + LJ_OBJECT_TYPE(layout)) != LJ_FUNCTION)
		return 0;
	id = (__u8)vmtop_peek(probe, at + LJ_FUNCTION_ID(layout));
	if (id != LJ_ID_LUA)
		return mix(id, vmtop_peek(probe, at + LJ_FUNCTION_ADDRESS(layout)));
	/* Other code may be loaded at the same address later. */
	proto = lj_peek_ref(probe, layout, at + LJ_FUNCTION_PC(layout)) - LJ_PROTO_SIZE(layout);
	at = vmtop_copy(probe, proto, LJ_PROTO_SIZE(layout));
	return mix(mix(proto, vmtop_peek(probe, at + LJ_PROTO_FIRST_LINE(layout))),
		   string_likeness(layout,
				   lj_peek_ref(probe, layout, at + LJ_PROTO_CHUNK_NAME(layout))));
}

struct call_walk {
	__u64 base, hash;
	__u64 frames;
	__u64 has_pc; /* which tells the function too, if it is not one of the innermost two */
};

VMTOP_STEP int lj_hash_frame(struct vmtop_probe *probe, const struct lj_layout *layout,
			     struct call_walk *walk)
{
	__u64 slots[3], link;

	if (!probe || !layout || !walk ||
	    !vmtop_read(0, slots, walk->base - sizeof(slots), sizeof(slots)))
		return false;
	if (walk->frames++ < 2 || !walk->has_pc) {
		__u64 function = lj_function_likeness(
			probe, layout,
			lj_value_object(layout, LJ_BY_MODE(layout, slots[1], slots[2])));

		if (!function)
			return false;
		walk->hash = mix(walk->hash, function);
	}
	if (walk->frames == EXACT_FRAMES)
		return false;
	link = lj_slot_link(layout, slots[2]);
	walk->has_pc = LJ_LINK_IS_PC(link);
	if (walk->has_pc) {
		walk->hash = mix(walk->hash, link);
		walk->base -= lj_call_distance(layout, vmtop_read_number(0, link - 4, 4));
		return true;
	}
	if (LJ_LINK_TYPE(link) == LJ_LINK_CONTINUATION)
		walk->hash = mix(walk->hash,
				 lj_slot_link(layout, LJ_BY_MODE(layout, slots[0], slots[1])));
	walk->base -= LJ_LINK_DISTANCE(link);
	return true;
}

/* The function being entered, and the calls that led to it. */
static __always_inline __u64 lj_call_likeness(struct vmtop_probe *probe,
					      const struct lj_layout *layout)
{
	struct call_walk walk = { probe->record.registers.value[LJ_REG_BASE] };

	for (int i = 0; i < EXACT_FRAMES; i++)
		if (!lj_hash_frame(probe, layout, &walk))
			break;
	return walk.hash;
}

#endif
