/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Copies the path of the nginx request that a Lua thread serves. This cannot wait for user space,
 * as nginx frees a request when it ends.
 *
 * lua-nginx-module keeps the ngx_http_request_t in lua_State.exdata, a field that OpenResty's
 * LuaJIT adds (lj_obj.h). The path is the request's uri field.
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

VMTOP_STEP int lj_nginx_copy_path(struct vmtop_probe *probe, const struct lj_nginx *nginx)
{
	__u64 outermost, request, length, data;
	__u32 at;

	if (VMTOP_NULL_ARG(probe) || VMTOP_NULL_ARG(nginx) || !nginx->request ||
	    probe->record.state == VMTOP_HOST)
		return false;
	/*
	 * Use the thread that nginx itself resumed. A coroutine inherits exdata when it is created,
	 * so an inner one may still point at an earlier request.
	 */
	outermost = probe->record.lua.thread_count - 1ULL;
	VMTOP_OPAQUE(outermost);
	if (outermost >= LJ_THREADS_MAX)
		return false;
	at = vmtop_copy(probe, probe->record.lua.threads[outermost].address + nginx->request, 8);
	request = at ? vmtop_peek(probe, at) : 0;
	at = request ? vmtop_copy(probe, request, 8) : 0;
	if (!at || (__u32)vmtop_peek(probe, at) != NGINX_REQUEST_SIGNATURE)
		return false;
	at = vmtop_copy(probe, request + nginx->path, sizeof(struct nginx_string));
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

#endif
