/* SPDX-License-Identifier: GPL-2.0-only */
/* The request that a sample of nginx belongs to. */
#ifndef RUNTIME_LUAJIT_NGINX_H
#define RUNTIME_LUAJIT_NGINX_H

#include "runtime/luajit/luajit.h"

/* Bounds on sizeof(ngx_connection_t) and sizeof(ngx_http_request_t), and so on their offsets. */
#define CONNECTION_SIZE_MAX 512
#define REQUEST_SIZE_MAX 4096

/* layout/nginx.c: fills in luajit.nginx, as far as the process is nginx. Only the first call counts. */
void nginx_calibrate(const struct lj_view *lua);

/* The same if the LuaJIT is OpenResty's, which spares other programs a search of their data. */
void nginx_calibrate_if_likely(const struct lj_view *lua);

/*
 * The number for sample.request of the request that is being served on a connection. @copy has the
 * first lj_nginx.requests + 8 bytes of the ngx_connection_t at @address. A subrequest has its main
 * request's number, and a timer one of its own.
 */
uint32_t nginx_request_number(const struct lj_view *lua, uint64_t address, const uint8_t *copy);

/* The route for a copy of 1 to NGINX_PATH_MAX bytes of a path, or NULL. It lasts until the next. */
const char *nginx_route(const struct lj_view *lua, const char *copy, size_t length);

/* Gives a sample the request and the route that its record holds. */
void nginx_label(const struct lj_view *lua, const struct vmtop_record *record,
		 struct sample *sample);

/*
 * Adds the request of its last thread to a poll, with the path if a second reading finds the same
 * request still there. With @is_running, it must also find that thread still in a call.
 */
void nginx_poll_request(const struct lj_view *lua, struct vmtop_probe *probe, bool is_running);

/* co_status, among the flags that follow co_ref in a thread's context. */
#define NGINX_STATUS (7 << 1)
#define NGINX_RUNNING 0	      /* it runs, or waits for an event */
#define NGINX_NORMAL (2 << 1) /* it has resumed a coroutine */

/*
 * Lists the resumers of a thread that has yielded, innermost first, and returns how many there are.
 * Returns -1 if it is a resumer itself. Outside nginx such a thread has none.
 */
int nginx_resumers(const struct lj_view *lua, uint64_t thread, uint64_t resumers[LJ_THREADS_MAX]);

#endif
