// SPDX-License-Identifier: GPL-2.0-only
/* Sums, merges and ranks the entries of a heap census. */
#include "profile/heap/heap.h"

#include <string.h>

static void clear_vm(void *vm)
{
	g_free(((struct heap_vm *)vm)->command);
}

static void clear_holder(void *holder)
{
	g_free(((struct heap_holder *)holder)->path);
}

struct heap *heap_new(void)
{
	struct heap *heap = g_new0(struct heap, 1);

	heap->vms = g_array_new(FALSE, FALSE, sizeof(struct heap_vm));
	heap->types = g_array_new(FALSE, FALSE, sizeof(struct heap_type));
	heap->holders = g_array_new(FALSE, TRUE, sizeof(struct heap_holder));
	heap->time = g_get_real_time() / G_USEC_PER_SEC;
	g_array_set_clear_func(heap->vms, clear_vm);
	g_array_set_clear_func(heap->holders, clear_holder);
	return heap;
}

void heap_free(struct heap *heap)
{
	if (!heap)
		return;
	g_array_unref(heap->vms);
	g_array_unref(heap->types);
	g_array_unref(heap->holders);
	heap_free(heap->earlier);
	g_free(heap);
}

void heap_move_entries(struct heap *to, struct heap *from)
{
	for_each_item(const struct heap_type, type, from->types)
		heap_add_type(to, type);
	for_each_item(struct heap_holder, holder, from->holders) {
		heap_add_holder(to, holder);
		holder->path = NULL;
	}
}

void heap_add_type(struct heap *heap, const struct heap_type *type)
{
	for_each_item(struct heap_type, sum, heap->types) {
		if (!strcmp(sum->name, type->name)) {
			sum->count += type->count;
			sum->bytes += type->bytes;
			sum->garbage_count += type->garbage_count;
			sum->garbage_bytes += type->garbage_bytes;
			sum->growth += type->growth;
			return;
		}
	}
	g_array_append_vals(heap->types, type, 1);
}

void heap_add_holder(struct heap *heap, const struct heap_holder *holder)
{
	g_array_append_vals(heap->holders, holder, 1);
}

static int compare_types(const void *one, const void *other)
{
	const struct heap_type *a = one, *b = other;

	return COMPARE(b->bytes, a->bytes);
}

static int compare_holders(const void *one, const void *other)
{
	const struct heap_holder *a = one, *b = other;

	return COMPARE(b->bytes, a->bytes) ?: strcmp(a->path, b->path);
}

void heap_rank(struct heap *heap)
{
	g_autoptr(GHashTable) by_path = g_hash_table_new(g_str_hash, g_str_equal);
	guint kept = 0;

	for (guint i = 0; i < heap->holders->len; i++) {
		struct heap_holder holder = *heap_holder_at(heap, i);
		struct heap_holder *sum = g_hash_table_lookup(by_path, holder.path);

		heap_holder_at(heap, i)->path = NULL;
		if (sum) {
			sum->bytes += holder.bytes;
			sum->objects += holder.objects;
			sum->vms = MIN(sum->vms + holder.vms, heap->vms->len);
			g_free(holder.path);
		} else {
			*heap_holder_at(heap, kept) = holder;
			g_hash_table_insert(by_path, holder.path, heap_holder_at(heap, kept++));
		}
	}
	g_array_set_size(heap->holders, kept);
	g_array_sort(heap->holders, compare_holders);
	g_array_set_size(heap->holders, MIN(kept, HEAP_HOLDERS_MAX));
	g_array_sort(heap->types, compare_types);
}

struct heap_vm heap_sum(const struct heap *heap)
{
	struct heap_vm sum = {};

	for_each_item(const struct heap_vm, vm, heap->vms) {
		sum.total += vm->total;
		sum.total_after += vm->total_after;
		sum.counted += vm->counted;
		sum.garbage += vm->garbage;
		sum.changed += vm->changed;
		sum.seconds += vm->seconds;
		sum.ran |= vm->ran;
		sum.cut_short |= vm->cut_short;
	}
	return sum;
}
