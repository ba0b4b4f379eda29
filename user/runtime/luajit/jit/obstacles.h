/* SPDX-License-Identifier: GPL-2.0-only */
/* What keeps one function, or parts of it, in the interpreter. */
#ifndef RUNTIME_LUAJIT_JIT_OBSTACLES_H
#define RUNTIME_LUAJIT_JIT_OBSTACLES_H

#include "runtime/luajit/proto.h"

/* The "obstacles" of profile/jit_facts.h, or NULL if the function can no longer be read. */
json_t *lj_obstacles(const struct lj_view *lua, const struct lj_vm *vm,
		     const struct lj_proto *proto);

#endif
