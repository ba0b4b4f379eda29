/* SPDX-License-Identifier: GPL-2.0-only */
/* The census of a LuaJIT heap. */
#ifndef LUAJIT_HEAP_H
#define LUAJIT_HEAP_H

#include "heap/heap.h"

bool luajit_take_heap(struct process *process, unsigned int index, struct heap *heap,
		      struct heap_vm *vm, GError **error);

#endif
