/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef RUNTIME_LUAJIT_JIT_WATCHER_H
#define RUNTIME_LUAJIT_JIT_WATCHER_H

#include "runtime/luajit/jit/jit.h"
#include "runtime/watcher.h"

/* compiler.c: the mark of struct watcher. */
uint64_t lj_compiler_mark(const struct lj_view *lua, struct lj_compiler *compiler);

#endif
