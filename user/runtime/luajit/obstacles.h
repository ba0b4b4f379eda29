/* SPDX-License-Identifier: GPL-2.0-only */
/* What keeps one function, or parts of it, in the interpreter. */
#ifndef LUAJIT_OBSTACLES_H
#define LUAJIT_OBSTACLES_H

#include "runtime/luajit/proto.h"

/* The "obstacles" of profile/jit_facts.h, or NULL if the function can no longer be read. */
json_t *lua_obstacles(struct luajit *lua, const struct lua_vm *vm, const struct lua_proto *proto);

#endif
