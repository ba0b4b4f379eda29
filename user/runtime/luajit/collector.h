/* SPDX-License-Identifier: GPL-2.0-only */
/* The collector's list of objects, walked while the VM runs on. Strings are not on it. */
#ifndef LUAJIT_COLLECTOR_H
#define LUAJIT_COLLECTOR_H

#include "runtime/luajit/luajit.h"

/*
 * The addresses of a VM's objects of one type, newest first, down to its main thread. Garbage is
 * among them until it is swept. @is_whole is false if the list kept changing under the walk.
 */
GArray *lua_objects(struct luajit *lua, const struct lua_vm *vm, enum lua_type type,
		    bool *is_whole);

#endif
