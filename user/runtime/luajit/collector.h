/* SPDX-License-Identifier: GPL-2.0-only */
/* The collector's state and its list of objects, read while the VM runs on. */
#ifndef LUAJIT_COLLECTOR_H
#define LUAJIT_COLLECTOR_H

#include "runtime/luajit/luajit.h"

/* The total and the white are 0 if the VM cannot be read. */
struct lj_collector_reading lj_collector_read(const struct lj_view *lua, uint64_t global);

/*
 * The addresses of a VM's objects of one type, newest first, down to its main thread. Garbage is
 * among them until it is swept. @is_whole is false if the list kept changing under the walk.
 * Strings are not on the list.
 */
GArray *lj_objects(const struct lj_view *lua, const struct lj_vm *vm, enum lj_type type,
		   bool *is_whole);

#endif
