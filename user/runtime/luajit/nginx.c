// SPDX-License-Identifier: GPL-2.0-only
/* Finds where a Lua thread has its request, and a request its path. Both differ between builds. */
#include "runtime/luajit/nginx.h"

#include "base/error.h"
#include "process/symbols.h"

#include <string.h>
#include <vmtop/luajit/nginx.h>

#define DATA_MAX (8 << 20)
#define REQUEST_SIZE_MAX 4096
#define GETTER_SIZE_MAX 32

/* An entry of nginx's table of variables. For a field of the request, data is its offset. */
struct nginx_variable {
	struct nginx_string name;
	uint64_t set, get, data, flags, index;
};

/* The offset that the table in these words gives for a variable, or 0. */
static uint64_t field_offset(const struct memory_view *memory, const uint64_t *words, size_t count,
			     const char *name)
{
	size_t length = strlen(name);
	char text[16];

	for (size_t i = 0; i + sizeof(struct nginx_variable) / 8 <= count; i++) {
		const struct nginx_variable *variable = (const void *)&words[i];

		if (variable->name.length == length && variable->get && variable->data &&
		    variable->data < REQUEST_SIZE_MAX &&
		    memory_read(memory, text, variable->name.data, length + 1) &&
		    !memcmp(text, name, length + 1))
			return variable->data;
	}
	return 0;
}

/* The path, the query, the extension and the two together lie side by side in every nginx. */
static uint16_t path_offset_in(struct process *process, const struct mapping *mapping)
{
	const struct memory_view *memory = MEMORY_NOW(process);
	size_t size = MIN(mapping->end - mapping->start, DATA_MAX);
	g_autofree uint64_t *words = g_malloc(size);
	uint64_t path;

	if (!process_read(process, words, mapping->start, size))
		return 0;
	path = field_offset(memory, words, size / 8, "uri");
	if (path &&
	    field_offset(memory, words, size / 8, "args") == path + sizeof(struct nginx_string) &&
	    field_offset(memory, words, size / 8, "request_uri") ==
		    path + 3 * sizeof(struct nginx_string))
		return path;
	return 0;
}

/* In the data of any file, as nginx may have been started through the loader or be a library. */
static uint16_t find_path(struct process *process)
{
	uint16_t path = 0;

	for (guint i = 0; i < process->maps->len && !path; i++) {
		const struct mapping *mapping = &g_array_index(process->maps, struct mapping, i);

		if (mapping->inode && mapping->writable && !mapping->shared)
			path = path_offset_in(process, mapping);
	}
	return path;
}

/* lua_getexdata() does nothing but load the field: "mov rax, [register + offset]". */
static uint16_t find_request(const struct lj_view *lua)
{
	const struct lj_vm *vm = lj_vm_at(lua, 0);
	const struct mapping *mapping = maps_find(lua->process->maps, vm->config.interpreter);
	uint64_t bias = 0;
	const struct elf_file *file = mapping ? symbols_file(lua->process, mapping, &bias) : NULL;
	const struct elf_symbol *getter =
		file ? elf_file_find(file, "lua_getexdata", false, NULL) : NULL;
	uint8_t code[GETTER_SIZE_MAX];

	if (!getter || !process_read(lua->process, code, bias + getter->address, sizeof(code)))
		return 0;
	for (size_t i = 0; i + 4 <= MIN(getter->size, sizeof(code)); i++)
		if (code[i] == 0x48 && code[i + 1] == 0x8b && (code[i + 2] & 0xf8) == 0x40 &&
		    code[i + 3] >= LJ_THREAD_SIZE(lua->layout) &&
		    code[i + 3] + 8 <= lua->layout->main_to_global)
			return code[i + 3];
	return 0;
}

bool luajit_find_routes(struct process *process, GError **error)
{
	const struct lj_view *lua = LJ_VIEW(MEMORY_NOW(process));
	struct lj_nginx *nginx = &lua->state->nginx;

	if (!lua->state->sought_nginx) {
		nginx->path = find_path(process);
		nginx->request = nginx->path ? find_request(lua) : 0;
		lua->state->sought_nginx = true;
		process->config.lua.nginx = *nginx;
	}
	if (!nginx->path)
		return fail(error, "process %d (%s) is not nginx", process->pid,
			    process->stat.command);
	if (!nginx->request)
		return fail(
			error,
			"the nginx in process %d does not keep requests in its Lua threads: build it with OpenResty's LuaJIT (luajit2)",
			process->pid);
	return true;
}

void nginx_poll_route(const struct lj_view *lua, struct vmtop_probe *probe)
{
	struct lj_capture *capture = &probe->record.lua;
	uint64_t thread, request, request_now, cframe;
	char text[NGINX_PATH_MAX];
	struct nginx_string path;

	if (!lj_nginx_copy_path(probe, &lua->state->nginx))
		return;
	thread = capture->threads[capture->thread_count - 1].address;
	request = lj_load(vmtop_copied(&probe->record, thread + lua->state->nginx.request, 8));

	/* The next request mostly gets the same thread and the same memory, for another path. */
	const struct iovec from[] = {
		{ GSIZE_TO_POINTER(capture->path), capture->path_length },
		{ GSIZE_TO_POINTER(request + lua->state->nginx.path), sizeof(path) },
		{ GSIZE_TO_POINTER(thread + lua->state->nginx.request), 8 },
		{ GSIZE_TO_POINTER(thread + LJ_THREAD_CFRAME(lua->layout)), 8 },
	};
	const struct iovec to[] = { { text, capture->path_length },
				    { &path, sizeof(path) },
				    { &request_now, 8 },
				    { &cframe, 8 } };

	if (process_gather(lua->process, to, 4, from, 4) !=
		    (ssize_t)(capture->path_length + sizeof(path) + 16) ||
	    !cframe || request_now != request || path.data != capture->path ||
	    MIN(path.length, NGINX_PATH_MAX) != capture->path_length ||
	    memcmp(text, vmtop_copied(&probe->record, capture->path, capture->path_length),
		   capture->path_length) != 0)
		capture->path_length = 0;
}

const char *nginx_route(const struct vmtop_record *record)
{
	static char path[NGINX_PATH_MAX + 1];
	size_t length = MIN(record->lua.path_length, NGINX_PATH_MAX);
	const char *copy = length ? vmtop_copied(record, record->lua.path, length) : NULL;

	/* Under a poller's eyes a request can end, and its buffer be used for something else. */
	if (!copy || *copy != '/' || memchr(copy, '\0', length) || record->flags & VMTOP_SWITCHED)
		return NULL;
	memcpy(path, copy, length);
	path[length] = '\0';
	/* A rewrite can put a query into the path, and queries hold secrets. */
	path[strcspn(path, "?")] = '\0';
	return path;
}
