/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Finds the stack of zones.
 *
 * The table that require("jit.zone") returns is itself the stack (jit/zone.lua): a push appends the
 * name, and a pop sets the last slot to nil. require() keeps that table in
 * registry._LOADED["jit.zone"] (lib_package.c), so the search has two steps: "_LOADED" in the
 * registry, and "jit.zone" in that. The table does not exist until the program asks for it, so a
 * search that fails is repeated.
 *
 * String hashes differ between builds, so each table is searched node by node. The probe looks on
 * every tick, so that a VM has its zones from their first use, however new the VM is. To keep that
 * cheap it has a hint for each table. If the key was there, one read shows that it still is. If it
 * was not, as in most programs, the keys are read again only once the sum of the nodes has changed.
 */
#ifndef VMTOP_LUAJIT_ZONES_H
#define VMTOP_LUAJIT_ZONES_H

#include <vmtop/luajit/frame.h>

#define LJ_KEY_MAX 16 /* the longest text that lj_string_is() compares */
#define LJ_MODULES_KEY "_LOADED"
#define LJ_ZONES_KEY "jit.zone"

/* The probe copies a table's nodes in parts, and leaves the rest of a larger one to user space. */
#define LJ_PART_NODES 256
#define LJ_PARTS_MAX 8

/* The two steps of the search. */
enum lj_key {
	LJ_KEY_MODULES,
	LJ_KEY_ZONES,
};

/* Whether the GCstr at @string has this text. BPF has no memcmp(). */
VMTOP_INLINE bool lj_string_is(void *reader, const struct lj_layout *layout, __u64 string,
			       const char *text, __u32 length)
{
	char copy[LJ_KEY_MAX];

	if (!string || length > LJ_KEY_MAX)
		return false;
	if (vmtop_read_number(reader, string + layout->string_length, 4) != length ||
	    !vmtop_read(reader, copy, string + layout->string_data, length))
		return false;
	for (__u32 i = 0; i < length; i++)
		if (copy[i] != text[i])
			return false;
	return true;
}

/* The table that a hash node holds if its key is this string, or 0. */
VMTOP_INLINE __u64 lj_table_in_node(void *reader, const struct lj_layout *layout,
				    const struct lj_node *node, const char *key, __u32 length)
{
	__u64 table = lj_value_as(layout, node->value, LJ_TABLE);
	__u64 string = lj_value_as(layout, node->key, LJ_STRING);

	return table && lj_string_is(reader, layout, string, key, length) ? table : 0;
}

/* The table in global_State.registrytv, or 0. */
VMTOP_INLINE __u64 lj_registry_table(void *reader, const struct lj_layout *layout, __u64 global)
{
	return lj_value_as(layout, vmtop_read_number(reader, global + layout->registry, 8),
			   LJ_TABLE);
}

/* The table in the node at @address if it has this key, or 0. */
VMTOP_STEP __u64 lj_table_under_key(const struct vmtop_probe *probe, const struct lj_layout *layout,
				    __u64 address, enum lj_key key)
{
	struct lj_node node;

	if (VMTOP_NULL_ARG(probe) || VMTOP_NULL_ARG(layout) ||
	    !vmtop_read(probe->reader, &node, address, sizeof(node)))
		return 0;
	if (key == LJ_KEY_ZONES)
		return lj_table_in_node(probe->reader, layout, &node, LJ_ZONES_KEY,
					sizeof(LJ_ZONES_KEY) - 1);
	return lj_table_in_node(probe->reader, layout, &node, LJ_MODULES_KEY,
				sizeof(LJ_MODULES_KEY) - 1);
}

/* A checksum of the keys and values of up to LJ_PART_NODES of the @count nodes at @address. */
VMTOP_STEP __u64 lj_sum_part(struct vmtop_probe *probe, __u64 address, __u64 count)
{
	const struct lj_node *nodes;
	__u64 sum = 0;

	if (VMTOP_NULL_ARG(probe))
		return 0;
	count = count < LJ_PART_NODES ? count : LJ_PART_NODES;
	probe->record.data_size = 0;
	if (!vmtop_copy(probe, address, count * sizeof(*nodes)))
		return 0;
	nodes = (const struct lj_node *)&probe->record.data[sizeof(struct vmtop_range)];
	count = vmtop_unknown(count);
	for (__u64 i = 0; i < LJ_PART_NODES && i < count; i++) {
		sum += nodes[i].value + nodes[i].key;
		VMTOP_OPAQUE(count);
	}
	return sum;
}

/* The index of the node with this key among up to LJ_PART_NODES of those at @address, or -1. */
VMTOP_STEP int lj_search_part(const struct vmtop_probe *probe, const struct lj_layout *layout,
			      __u64 address, __u64 count, enum lj_key key)
{
	for (__u64 i = 0; i < LJ_PART_NODES && i < count; i++) {
		if (lj_table_under_key(probe, layout, address + i * sizeof(struct lj_node), key))
			return (int)i;
		VMTOP_OPAQUE(count);
	}
	return -1;
}

/* The table that @table, which is of the record's VM, has under this key; or 0. */
VMTOP_STEP __u64 lj_look_up(struct vmtop_probe *probe, const struct lj_layout *layout, __u64 table,
			    enum lj_key key)
{
	const __u64 node_size = sizeof(struct lj_node);
	__u64 slot, nodes, count, sum, found, first;
	struct lj_key_hint *hint;

	if (VMTOP_NULL_ARG(probe) || VMTOP_NULL_ARG(layout) || !table)
		return 0;
	slot = vmtop_mix(probe->record.pid, probe->record.lua.vm.global) % LJ_HINTS;
	hint = &probe->lua.hints[slot][key & 1];
	nodes = lj_ref_at(probe->reader, layout, table + LJ_TABLE_NODES(layout));
	count = vmtop_read_number(probe->reader, table + LJ_TABLE_HASH_MASK(layout), 4) + 1;
	if (hint->node < count) {
		found = lj_table_under_key(probe, layout, nodes + hint->node * node_size, key);
		if (found)
			return found;
	}
	sum = nodes;
	for (first = 0; first < LJ_PARTS_MAX * LJ_PART_NODES && first < count;
	     first += LJ_PART_NODES)
		sum = vmtop_mix(sum, lj_sum_part(probe, nodes + first * node_size, count - first));
	if (hint->sum == (__u32)sum)
		return 0;
	hint->sum = sum;
	for (first = 0; first < LJ_PARTS_MAX * LJ_PART_NODES && first < count;
	     first += LJ_PART_NODES) {
		int index = lj_search_part(probe, layout, nodes + first * node_size, count - first,
					   key);

		if (index < 0)
			continue;
		hint->node = first + index;
		hint->sum = 0;
		return lj_table_under_key(probe, layout, nodes + hint->node * node_size, key);
	}
	return 0;
}

/*
 * Gives the record's VM its jit.zone table. This overwrites the record's data. A program that has
 * cleared package.loaded goes on using the table that it has, which @config may remember.
 */
VMTOP_STEP int lj_look_up_zones(struct vmtop_probe *probe, const struct lj_config *config,
				const struct lj_layout *layout)
{
	struct lj_vm_config *vm;
	__u64 table;

	if (VMTOP_NULL_ARG(probe) || VMTOP_NULL_ARG(config) || VMTOP_NULL_ARG(layout))
		return 0;
	vm = &probe->record.lua.vm;
	table = lj_registry_table(probe->reader, layout, vm->global);
	table = lj_look_up(probe, layout, table, LJ_KEY_MODULES);
	vm->zones = lj_look_up(probe, layout, table, LJ_KEY_ZONES);
	for (__u32 i = 0; !vm->zones && i < LJ_VMS_MAX && i < config->vm_count; i++)
		if (config->vms[i].global == vm->global)
			vm->zones = config->vms[i].zones;
	return 0;
}

#endif
