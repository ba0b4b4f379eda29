/* SPDX-License-Identifier: GPL-2.0-only */
/* The census of a heap, or the sum of several: what is in it, and what holds that. */
#ifndef PROFILE_HEAP_H
#define PROFILE_HEAP_H

#include "base/array.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define HEAP_HOLDERS_MAX 1000

/* Between steps of a path that Lua has no syntax for. Every other step begins with . or [. */
#define HEAP_STEP " -> "
#define HEAP_LOST_STEP HEAP_STEP "(changed)"

struct heap_type {
	const char *name; /* static, or interned */
	uint64_t count, bytes;
	uint64_t garbage_count, garbage_bytes; /* the part of those that nothing holds */
	int64_t growth;
};

/* An object where memory gathers. No byte is counted under two of them. */
struct heap_holder {
	char *path;
	const char *type;
	uint64_t bytes, objects;
	unsigned int vms; /* how many have a holder with this path */
	int64_t growth;
	bool is_new; /* the earlier census does not list it */
};

struct heap_vm {
	pid_t pid;
	char *command;
	uint64_t address;
	uint64_t total, total_after; /* its own count of bytes, before and after it was read */
	uint64_t counted, garbage;
	uint64_t changed; /* objects that were freed or resized under the census */
	double seconds;
	bool ran;	/* its process did, meanwhile */
	bool cut_short; /* it changed too much to be read to the end */
};

struct heap {
	GArray *vms, *types, *holders;
	int64_t time;	      /* seconds since the epoch */
	struct heap *earlier; /* what growth is measured from, or NULL: see heap_compare() */

	/* Optional. Called often while a VM is being read. */
	void (*progress)(const struct heap_vm *vm);
};

struct heap *heap_new(void);
void heap_free(struct heap *heap);

typedef struct heap heap_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(heap_t, heap_free)

/* Adds the types and holders of @from, which gives up its paths, to those of @to. */
void heap_move_entries(struct heap *to, struct heap *from);

/* The holder's path is taken over. */
void heap_add_type(struct heap *heap, const struct heap_type *type);
void heap_add_holder(struct heap *heap, const struct heap_holder *holder);

/* Merges holders with one path, and puts the largest first. */
void heap_rank(struct heap *heap);

/*
 * Sets the growth of the heap's types and holders, adds those that have gone, with no bytes, and
 * puts first what grew the most. The heap takes over @earlier.
 */
void heap_compare(struct heap *heap, struct heap *earlier);

/* Whether both censuses are of the same VMs, by pid and address. */
bool heap_same_vms(const struct heap *heap, const struct heap *other);

/* The figures of all its VMs, added up. */
struct heap_vm heap_sum(const struct heap *heap);

/* Below zero if the heap grew while it was being read. */
static inline int64_t heap_unattributed(const struct heap_vm *vm)
{
	return (int64_t)(vm->total - vm->counted);
}

#define heap_vm_at(heap, index) (&g_array_index((heap)->vms, struct heap_vm, index))
#define heap_type_at(heap, index) (&g_array_index((heap)->types, struct heap_type, index))
#define heap_holder_at(heap, index) (&g_array_index((heap)->holders, struct heap_holder, index))

#endif
