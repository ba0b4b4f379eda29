// SPDX-License-Identifier: GPL-2.0-only
/* Compares two heap censuses, matching types by name and holders by path. */
#include "profile/heap/heap.h"

#include <string.h>

static void compare_types(struct heap *heap, const struct heap *earlier)
{
	for_each_item(struct heap_type, type, heap->types)
		type->growth = (int64_t)type->bytes;
	for_each_item(const struct heap_type, then, earlier->types)
		heap_add_type(heap,
			      &(struct heap_type){ then->name, .growth = -(int64_t)then->bytes });
}

/* The listed holder whose path is the longest prefix of @holder's, or NULL. */
static struct heap_holder *ancestor_of(GHashTable *by_path, const struct heap_holder *holder)
{
	g_autofree char *path = g_strdup(holder->path);
	struct heap_holder *ancestor = NULL;

	for (size_t end = strlen(path); end-- && !ancestor;) {
		if (path[end] == '.' || path[end] == '[' ||
		    g_str_has_prefix(path + end, HEAP_STEP)) {
			path[end] = '\0';
			ancestor = g_hash_table_lookup(by_path, path);
		}
	}
	return ancestor;
}

/*
 * A census lists only the larger holders, so one that is in only one census may have been counted
 * within its ancestor in the other. As far as the gain of one matches the loss of the other, the
 * bytes have only moved between rows, and are not growth.
 */
static void cancel_moved_bytes(struct heap_holder *holder, struct heap_holder *ancestor)
{
	int64_t moved = 0;

	if (holder->is_new && ancestor->growth < 0)
		moved = MIN(holder->growth, -ancestor->growth);
	else if (!holder->bytes && ancestor->growth > 0)
		moved = MAX(holder->growth, -ancestor->growth);
	holder->growth -= moved;
	ancestor->growth += moved;
}

static int compare_growth(const void *one, const void *other)
{
	const struct heap_holder *a = one, *b = other;

	return COMPARE(b->growth, a->growth);
}

static void compare_holders(struct heap *heap, const struct heap *earlier)
{
	g_autoptr(GHashTable) by_path = g_hash_table_new(g_str_hash, g_str_equal);
	guint count = heap->holders->len;

	/* Grow the array first, as by_path points into it. */
	g_array_set_size(heap->holders, count + earlier->holders->len);
	for (guint i = 0; i < count; i++) {
		struct heap_holder *holder = heap_holder_at(heap, i);

		holder->growth = (int64_t)holder->bytes;
		holder->is_new = true;
		g_hash_table_insert(by_path, holder->path, holder);
	}
	for_each_item(const struct heap_holder, then, earlier->holders) {
		struct heap_holder *holder = g_hash_table_lookup(by_path, then->path);

		if (!holder) {
			holder = heap_holder_at(heap, count++);
			*holder = (struct heap_holder){ g_strdup(then->path), then->type };
			g_hash_table_insert(by_path, holder->path, holder);
		}
		holder->growth -= (int64_t)then->bytes;
		holder->is_new = false;
	}
	for (guint i = 0; i < count; i++) {
		struct heap_holder *ancestor = ancestor_of(by_path, heap_holder_at(heap, i));

		if (ancestor)
			cancel_moved_bytes(heap_holder_at(heap, i), ancestor);
	}
	for (guint i = heap->holders->len; i--;)
		if (!heap_holder_at(heap, i)->bytes && !heap_holder_at(heap, i)->growth)
			g_array_remove_index(heap->holders, i);
	g_array_sort(heap->holders, compare_growth);
}

void heap_compare(struct heap *heap, struct heap *earlier)
{
	heap->earlier = earlier;
	compare_types(heap, earlier);
	compare_holders(heap, earlier);
}

bool heap_same_vms(const struct heap *heap, const struct heap *other)
{
	if (heap->vms->len != other->vms->len)
		return false;
	for (guint i = 0; i < heap->vms->len; i++)
		if (heap_vm_at(heap, i)->pid != heap_vm_at(other, i)->pid ||
		    heap_vm_at(heap, i)->address != heap_vm_at(other, i)->address)
			return false;
	return true;
}
