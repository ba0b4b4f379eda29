// SPDX-License-Identifier: GPL-2.0-only
/*
 * Calibrates struct lj_nginx, whose offsets differ between versions of nginx and with its options.
 *
 * nginx's table of variables holds the offset of $uri, and points at the functions that read
 * $connection and $connection_requests. Those functions' machine code has their offsets, as that of
 * lua_getexdata() has lua_State.exdata's. So nothing depends on a request being there.
 */
#include "runtime/luajit/nginx.h"

#include "process/symbols.h"
#include "runtime/luajit/layout/interpreter.h"

#include <string.h>

#define DATA_MAX (8 << 20) /* bytes searched of each file's data */
#define CODE_MAX 512	   /* bytes searched of a function */
#define VARIABLE_CODE_SIZE 160

/*
 * ngx_connection_t.number lies above this, and the other fields that its variable's function reads,
 * a request's connection and pool, below it.
 */
#define NUMBER_MIN 128

/* Fields that come before ngx_http_request_t.uri are found by their distance from it. */
#define PATH_MIN 128

/*
 * ngx_http_variable_t, as in ngx_http_core_variables[] (ngx_http_variables.c). For a variable that
 * is a field of the request, data is the field's offset.
 */
struct nginx_variable {
	struct nginx_string name;
	uint64_t set, get, data, flags, index;
};

/* A copy of a file's data, which may have that table. */
struct data {
	const struct memory_view *memory;
	const uint64_t *words;
	size_t count;
};

/* All zero if there is no such variable. */
static struct nginx_variable find_variable(const struct data *data, const char *name, bool is_field)
{
	const size_t size = sizeof(struct nginx_variable) / sizeof(*data->words);
	size_t length = strlen(name);
	char text[32];

	for (size_t i = 0; i + size <= data->count; i++) {
		const struct nginx_variable *variable = (const void *)&data->words[i];

		if (variable->name.length != length || !variable->get)
			continue;
		if (!!variable->data != is_field || variable->data >= REQUEST_SIZE_MAX)
			continue;
		if (memory_read(data->memory, text, variable->name.data, length + 1) &&
		    !memcmp(text, name, length + 1))
			return *variable;
	}
	return (struct nginx_variable){};
}

/* The offset of the field of ngx_connection_t that a variable shows, or 0. */
static uint16_t connection_field(const struct data *data, const char *name)
{
	uint8_t code[VARIABLE_CODE_SIZE];

	if (!memory_read(data->memory, code, find_variable(data, name, false).get, sizeof(code)))
		return 0;
	return lj_getter_offset(code, sizeof(code), NUMBER_MIN, CONNECTION_SIZE_MAX);
}

/*
 * In ngx_http_request_t the strings uri, args, exten and unparsed_uri follow each other, so the
 * entries for $args and $request_uri confirm the one for $uri. In ngx_connection_t, requests follows
 * number, with start_time between them in later versions.
 */
static void read_variables(struct process *process, const struct mapping *mapping,
			   struct lj_nginx *nginx)
{
	size_t size = MIN(mapping->end - mapping->start, DATA_MAX);
	const size_t string = sizeof(struct nginx_string);
	g_autofree uint64_t *words = g_malloc(size);
	const struct data data = { MEMORY_NOW(process), words, size / sizeof(*words) };
	uint16_t path, number, requests;

	if (!process_read(process, words, mapping->start, size))
		return;
	path = find_variable(&data, "uri", true).data;
	if (path < PATH_MIN || find_variable(&data, "args", true).data != path + string ||
	    find_variable(&data, "request_uri", true).data != path + 3 * string)
		return;
	nginx->path = path;
	number = connection_field(&data, "connection");
	requests = connection_field(&data, "connection_requests");
	if (number && (requests == number + 8 || requests == number + 16)) {
		nginx->number = number;
		nginx->requests = requests;
	}
}

/* Copies the start of a function that the file behind @mapping defines. Returns its size, or 0. */
static size_t read_function(struct process *process, const struct mapping *mapping,
			    const char *name, uint8_t code[CODE_MAX])
{
	uint64_t bias = 0;
	const struct elf_file *file = mapping ? symbols_file(process, mapping, &bias) : NULL;
	const struct elf_symbol *symbol = file ? elf_file_find(file, name, false, NULL) : NULL;
	size_t size;

	while (symbol && symbol->is_stub)
		symbol = elf_file_find(file, name, false, symbol);
	size = symbol ? MIN(symbol->size, CODE_MAX) : 0;
	return size && process_read(process, code, bias + symbol->address, size) ? size : 0;
}

/*
 * The offset of a field that OpenResty adds to lua_State, or 0. Its getter in lj_api.c only returns
 * it, and it comes after all of upstream's.
 */
static uint16_t thread_field(const struct lj_view *lua, const char *getter)
{
	uint64_t interpreter = lj_vm_at(lua, 0)->config.interpreter;
	const struct mapping *mapping = maps_find(lua->process->maps, interpreter);
	uint8_t code[CODE_MAX];
	size_t size = read_function(lua->process, mapping, getter, code);

	return lj_getter_offset(code, size, LJ_THREAD_SIZE(lua->layout),
				lua->layout->main_to_global);
}

/* The offset of co_ref, which the function that makes a context sets to LUA_NOREF; or 0. */
static uint16_t find_anchor(struct process *process, const char *maker)
{
	for_each_item(const struct mapping, mapping, process->maps) {
		uint8_t code[CODE_MAX];
		size_t size;

		if (!mapping->inode || !mapping->executable)
			continue;
		size = read_function(process, mapping, maker, code);
		if (size)
			return lj_setter_offset(code, size, NGINX_NOT_ANCHORED);
	}
	return 0;
}

void nginx_calibrate(const struct lj_view *lua)
{
	struct lj_nginx *nginx = &lua->state->nginx;
	struct process *process = lua->process;

	if (lua->state->sought_nginx)
		return;
	lua->state->sought_nginx = true;
	/* nginx is not the executable if it was started through ld.so. */
	for_each_item(const struct mapping, mapping, process->maps)
		if (!nginx->path && mapping->inode && mapping->writable && !mapping->shared)
			read_variables(process, mapping, nginx);
	if (!nginx->path)
		return;
	nginx->request = thread_field(lua, "lua_getexdata");
	nginx->has_contexts =
		nginx->request && thread_field(lua, "lua_getexdata2") == nginx->request + 8;
	nginx->http_anchor = find_anchor(process, "ngx_http_lua_create_co_ctx");
	nginx->stream_anchor = find_anchor(process, "ngx_stream_lua_create_co_ctx");
}

void nginx_calibrate_if_likely(const struct lj_view *lua)
{
	/* Upstream's lua_State has only stacksize after cframe. */
	bool has_more_fields = lua->layout->main_to_global > LJ_THREAD_SIZE(lua->layout) + 8;

	if (!lua->state->sought_nginx && has_more_fields && thread_field(lua, "lua_getexdata"))
		nginx_calibrate(lua);
}
