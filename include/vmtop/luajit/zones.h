/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds registry._LOADED["jit.zone"], which is the zone stack, a little at a time. */
#ifndef VMTOP_LUAJIT_ZONES_H
#define VMTOP_LUAJIT_ZONES_H

#include <vmtop/luajit/frame.h>

#define LJ_KEY_MAX 16

/* Starts out zeroed. Hashes differ between builds, so tables are searched node by node. */
struct lj_zone_search {
	__u64 modules; /* _LOADED, once found */
	__u32 next_node;
	__u32 passes; /* how often the search has come to a table's end in vain */
};

static inline bool lj_string_is(void *reader, const struct lj_layout *layout, __u64 string,
				const char *text, __u32 length)
{
	__u8 object[32 + LJ_KEY_MAX];

	if (!string || length > LJ_KEY_MAX || layout->string_data > 32 ||
	    !vmtop_read(reader, object, string, layout->string_data + length) ||
	    (__u32)lj_load(object + layout->string_length) != length)
		return false;
	return !__builtin_memcmp(object + layout->string_data, text, length);
}

/* Looks at up to @budget nodes of a table for a table under @key. */
static inline __u64 lj_search_table(void *reader, const struct lj_layout *layout,
				    struct lj_zone_search *search, __u64 table, const char *key,
				    __u32 length, __u32 budget)
{
	__u64 nodes = lj_ref(layout, vmtop_read_number(reader, table + LJ_TABLE_NODES(layout), 8));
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
		found = lj_value_as(layout, node.value, LJ_TABLE);
		if (found && lj_string_is(reader, layout, lj_value_as(layout, node.key, LJ_STRING),
					  key, length)) {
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
	if (!search->modules) {
		__u64 registry = lj_value_as(
			layout, vmtop_read_number(reader, global + layout->registry, 8), LJ_TABLE);

		search->modules = lj_search_table(reader, layout, search, registry, "_LOADED",
						  sizeof("_LOADED") - 1, budget);
		if (!search->modules)
			return 0;
	}
	return lj_search_table(reader, layout, search, search->modules, "jit.zone",
			       sizeof("jit.zone") - 1, budget);
}

#endif
