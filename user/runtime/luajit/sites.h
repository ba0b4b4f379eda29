/* SPDX-License-Identifier: GPL-2.0-only */
/* Where to probe LuaJIT for allocations and calls. These are entries of struct runtime. */
#ifndef LUAJIT_SITES_H
#define LUAJIT_SITES_H

#include "runtime/luajit/luajit.h"

bool luajit_find_sites(struct process *process, enum unit unit, GArray *sites, GError **error);
void luajit_find_entrances(struct process *process, GArray *sites);
bool luajit_is_compiling(struct process *process);

#endif
