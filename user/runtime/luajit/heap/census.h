/* SPDX-License-Identifier: GPL-2.0-only */
/* The census of a LuaJIT heap. */
#ifndef RUNTIME_LUAJIT_HEAP_CENSUS_H
#define RUNTIME_LUAJIT_HEAP_CENSUS_H

#include "process/process.h"
#include "profile/heap.h"

bool luajit_take_heap(struct process *process, unsigned int index, struct heap *heap,
		      struct heap_vm *vm, GError **error);

#endif
