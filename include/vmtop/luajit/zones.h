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
 * String hashes differ between builds, so each table is searched node by node. The module searches
 * in an interrupt, so a search visits a limited number of nodes and then goes on from there the
 * next time.
 */
#ifndef VMTOP_LUAJIT_ZONES_H
#define VMTOP_LUAJIT_ZONES_H

#include <vmtop/luajit/frame.h>

#define LJ_KEY_MAX 16 /* the longest text that lj_string_is() compares */
#define LJ_MODULES_KEY "_LOADED"
#define LJ_ZONES_KEY "jit.zone"

/* The progress of a search. It starts out zeroed. */
struct lj_zone_search {
	__u64 modules; /* _LOADED, once found */
	__u32 next_node;
	__u32 passes; /* how often the search has come to a table's end in vain */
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

/* Looks at up to @budget more nodes of @table for a table under @key. Returns it, or 0. */
static inline __u64 lj_search_table(void *reader, const struct lj_layout *layout,
				    struct lj_zone_search *search, __u64 table, const char *key,
				    __u32 length, __u32 budget)
{
	__u64 nodes = lj_ref_at(reader, layout, table + LJ_TABLE_NODES(layout));
	__u32 last = vmtop_read_number(reader, table + LJ_TABLE_HASH_MASK(layout), 4);
	struct lj_node node;

	for (; budget; budget--) {
		__u32 index = search->next_node++;
		__u64 found;

		if (index > last ||
		    !vmtop_read(reader, &node, nodes + sizeof(node) * index, sizeof(node))) {
			search->next_node = 0;
			search->passes++;
			break;
		}
		found = lj_table_in_node(reader, layout, &node, key, length);
		if (found) {
			search->next_node = 0;
			return found;
		}
	}
	return 0;
}

/* Goes on with the search for up to twice @budget nodes. Returns the table, or 0. */
static inline __u64 lj_find_zones(void *reader, const struct lj_layout *layout, __u64 global,
				  struct lj_zone_search *search, __u32 budget)
{
	if (!search->modules)
		search->modules = lj_search_table(
			reader, layout, search, lj_registry_table(reader, layout, global),
			LJ_MODULES_KEY, sizeof(LJ_MODULES_KEY) - 1, budget);
	if (!search->modules)
		return 0;
	return lj_search_table(reader, layout, search, search->modules, LJ_ZONES_KEY,
			       sizeof(LJ_ZONES_KEY) - 1, budget);
}

#endif
