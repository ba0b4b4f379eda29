/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What nginx knows of a Lua thread: the request that it serves, and the thread that resumed it. This
 * cannot wait for user space, as nginx frees a request when it ends.
 *
 * OpenResty's LuaJIT adds exdata and exdata2 to lua_State (lj_obj.h), one after the other. nginx's
 * Lua modules keep a thread's request in the first, and its context in the second.
 *
 * Those modules replace coroutine.resume by a yield to their scheduler, which then resumes the
 * coroutine (ngx_http_lua_coroutine.c). So the resumer is not on the C stack. It is suspended, and
 * only the coroutine's context leads to it.
 */
#ifndef VMTOP_LUAJIT_NGINX_H
#define VMTOP_LUAJIT_NGINX_H

#include <vmtop/probe.h>

/* NGX_HTTP_MODULE, the text "HTTP": the value of a request's first field, signature. */
#define NGINX_REQUEST_SIGNATURE 0x50545448
#define NGINX_PATH_MAX 256 /* a longer path is cut */

/* ngx_str_t */
struct nginx_string {
	__u64 length, data;
};

/* The fields of ngx_http_request_t (ngx_http_request.h) from uri to main. */
struct nginx_request_line {
	struct nginx_string path, others[6];
	__u64 out, main;
};

/* The start of ngx_http_lua_co_ctx_t and of ngx_stream_lua_co_ctx_t: data, co and parent_co_ctx. */
struct nginx_context {
	__u64 data, thread, parent;
};

/* LUA_NOREF (lauxlib.h): the co_ref of a coroutine. Light threads are anchored in the registry. */
#define NGINX_NOT_ANCHORED (-2)

/* The bit fields that follow co_ref, in both modules. */
enum nginx_context_flag {
	NGINX_WAITED_FOR = 1 << 0,   /* waited_by_parent */
	NGINX_LIGHT_THREAD = 1 << 5, /* is_uthread */
	NGINX_SPAWNING = 1 << 6,     /* thread_spawn_yielded */
};

/* Copies exdata and exdata2 of the record's last thread, and returns their offset or 0. */
VMTOP_INLINE __u32 lj_nginx_copy_links(struct vmtop_probe *probe, const struct lj_nginx *nginx)
{
	__u64 last = probe->record.lua.thread_count - 1ULL;

	VMTOP_OPAQUE(last);
	if (!nginx->request || probe->record.state == VMTOP_HOST || last >= LJ_THREADS_MAX)
		return 0;
	return vmtop_copy(probe, probe->record.lua.threads[last].address + nginx->request, 16);
}

/*
 * Copies the start of the connection of @request, which tells it from other requests. An HTTP
 * request has its connection after its signature. ngx_stream_lua_request_t has no signature, and
 * begins with its connection and its session, to which the connection's first field points back.
 */
VMTOP_STEP int lj_nginx_copy_connection(struct vmtop_probe *probe, const struct lj_nginx *nginx,
					__u64 request)
{
	__u64 first, second, connection;
	bool is_http;
	__u32 at;

	if (VMTOP_NULL_ARG(probe) || VMTOP_NULL_ARG(nginx))
		return 0;
	at = request ? vmtop_copy(probe, request, 16) : 0;
	if (!at)
		return 0;
	first = vmtop_peek(probe, at);
	second = vmtop_peek(probe, at + 8);
	is_http = (__u32)first == NGINX_REQUEST_SIGNATURE;
	connection = is_http ? second : first;
	if (is_http)
		probe->record.lua.request = request;
	at = nginx->requests ? vmtop_copy(probe, connection, nginx->requests + 8) : 0;
	if (at && (is_http || vmtop_peek(probe, at) == second))
		probe->record.lua.connection = connection;
	return 0;
}

/* Copies the path of the record's HTTP request. A subrequest has the path of its main request. */
VMTOP_STEP int lj_nginx_copy_path(struct vmtop_probe *probe, const struct lj_nginx *nginx)
{
	__u64 request, owner, length, data;
	__u32 at;

	if (VMTOP_NULL_ARG(probe) || VMTOP_NULL_ARG(nginx) || !nginx->copies_paths)
		return false;
	request = probe->record.lua.request;
	at = request ? vmtop_copy(probe, request + nginx->path, sizeof(struct nginx_request_line)) :
		       0;
	if (!at)
		return false;
	owner = vmtop_peek(probe, at + offsetof(struct nginx_request_line, main));
	if (owner != request &&
	    vmtop_read_number(probe->reader, owner, 4) == NGINX_REQUEST_SIGNATURE) {
		probe->record.lua.request = owner;
		at = vmtop_copy(probe, owner + nginx->path, sizeof(struct nginx_string));
	}
	if (!at)
		return false;
	length = vmtop_peek(probe, at + offsetof(struct nginx_string, length));
	data = vmtop_peek(probe, at + offsetof(struct nginx_string, data));
	if (length > NGINX_PATH_MAX)
		length = NGINX_PATH_MAX;
	/* Timers and start-up code run under a request with no path. */
	if (!length || !vmtop_copy(probe, data, length))
		return false;
	probe->record.lua.path = data;
	probe->record.lua.path_length = length;
	return true;
}

/* The offset of co_ref in the contexts of the module that serves the record's request, or 0. */
VMTOP_INLINE __u64 lj_nginx_anchor(const struct vmtop_record *record, const struct lj_nginx *nginx)
{
	return record->lua.request ? nginx->http_anchor : nginx->stream_anchor;
}

/*
 * The context of the thread that @thread stands on, or 0. If that cannot be told, the record says
 * so. A coroutine stands on its resumer. A light thread has a parent too, but stands on it only
 * while that is in ngx.thread.spawn, or waits for it.
 */
VMTOP_STEP __u64 lj_nginx_parent(struct vmtop_probe *probe, const struct lj_nginx *nginx,
				 __u64 thread, __u64 context)
{
	struct nginx_context own = {};
	__u64 anchor, state, flags;

	if (VMTOP_NULL_ARG(probe) || VMTOP_NULL_ARG(nginx) || !nginx->has_contexts || !context)
		return 0;
	if (vmtop_read(probe->reader, &own, context, sizeof(own)) && !own.parent)
		return 0;
	anchor = lj_nginx_anchor(&probe->record, nginx);
	state = anchor ? vmtop_read_number(probe->reader, context + anchor, 8) : 0;
	flags = state >> 32;
	if (own.thread == thread && (__s32)state == NGINX_NOT_ANCHORED)
		return own.parent;
	if (own.thread != thread || !(flags & NGINX_LIGHT_THREAD)) {
		probe->record.lua.lacks_resumer = true;
		return 0;
	}
	if (flags & NGINX_WAITED_FOR)
		return own.parent;
	flags = vmtop_read_number(probe->reader, own.parent + anchor + 4, 4);
	return flags & NGINX_SPAWNING ? own.parent : 0;
}

VMTOP_INLINE __u64 lj_nginx_thread_of(void *reader, __u64 context)
{
	return vmtop_read_number(reader, context + offsetof(struct nginx_context, thread), 8);
}

#endif
