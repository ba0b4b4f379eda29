/* SPDX-License-Identifier: GPL-2.0-only */
/* The requests of nginx's Lua module, for --uri. */
#ifndef LUAJIT_NGINX_H
#define LUAJIT_NGINX_H

#include "runtime/luajit/luajit.h"

bool luajit_find_routes(struct process *process, GError **error);

/* Adds the path to a poll, if a second reading finds the same request still running. */
void nginx_poll_route(const struct lj_view *lua, struct vmtop_probe *probe);

/* The path that a record holds, or NULL. It lasts until the next call. */
const char *nginx_route(const struct vmtop_record *record);

#endif
