/* SPDX-License-Identifier: GPL-2.0-only */
/* Copies the path of the nginx request that a Lua thread serves, while the request is still there. */
#ifndef VMTOP_LUAJIT_NGINX_H
#define VMTOP_LUAJIT_NGINX_H

#include <vmtop/probe.h>

#define NGINX_REQUEST_SIGNATURE 0x50545448 /* "HTTP", a request's first field */
#define NGINX_PATH_MAX 256

struct nginx_string {
	__u64 length, data;
};

VMTOP_STEP int lj_nginx_copy_path(struct vmtop_probe *probe, const struct lj_nginx *nginx)
{
	__u64 outermost, request, length, data;
	__u32 at;

	if (VMTOP_DOUBTED(probe) || VMTOP_DOUBTED(nginx) || !nginx->request ||
	    probe->record.state == VMTOP_HOST)
		return false;
	/* The one that nginx entered: a coroutine keeps the request under which it was made. */
	outermost = probe->record.lua.thread_count - 1ULL;
	VMTOP_OPAQUE(outermost);
	if (outermost >= VMTOP_THREADS_MAX)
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
