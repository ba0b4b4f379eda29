// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds a worker's connections and its Lua modules in ngx_cycle_t (ngx_cycle.h).
 *
 * The places of that structure's fields differ between builds, so they are found by what they point
 * to. The symbols that are needed are exported for dynamic modules.
 */
#include "runtime/luajit/flight/nginx/worker.h"

#include "process/symbols.h"

#include <string.h>

#define CYCLE_WORDS 80 /* the arrays come within this many, and the structure goes on after them */
#define CONNECTIONS_MAX (1 << 26)
#define EVENT_SIZE_MAX 512
#define MODULES_MAX 1024

#define MASTER 1 /* NGX_PROCESS_MASTER, in ngx_process */

/* A new worker has no connections for a moment. */
#define FAILURES_MAX 16

#define NO_CONNECTIONS_NOTE                                                                        \
	"The connections of this build of nginx were not found, so its suspended requests are missing. Please report the output of nginx -V."
#define NO_CONTEXTS_NOTE                                                                           \
	"This build of nginx's Lua module was not understood, so requests that wait in Lua are counted as lost. Please report the output of nginx -V."

/* ngx_module_t (ngx_module.h) */
#define MODULE_INDEX 0
#define MODULE_NAME 16

/* Five fields of ngx_cycle_t in a row. */
struct arrays {
	uint64_t connection_n, files_n, connections, read_events, write_events;
};

static bool find_variables(struct process *process, const struct mapping *mapping,
			   struct worker *worker)
{
	uint64_t bias = 0;
	const struct elf_file *file = mapping ? symbols_file(process, mapping, &bias) : NULL;
	const struct elf_symbol *cycle =
		file ? elf_file_find(file, "ngx_cycle", false, NULL) : NULL;
	const struct elf_symbol *role =
		cycle ? elf_file_find(file, "ngx_process", false, NULL) : NULL;
	const struct elf_symbol *time =
		role ? elf_file_find(file, "ngx_current_msec", false, NULL) : NULL;

	if (!time)
		return false;
	worker->cycle_at = bias + cycle->address;
	worker->role_at = bias + role->address;
	worker->time_at = bias + time->address;
	return true;
}

bool cycle_find(const struct lj_view *lua, struct worker *worker)
{
	struct process *process = lua->process;

	if (find_variables(process, process_program(process), worker)) {
		nginx_calibrate(lua);
		return true;
	}
	/* nginx is not the executable if it was started through ld.so. */
	for_each_item(const struct mapping, mapping, process->maps)
		if (lua->state->nginx.path && mapping->executable &&
		    find_variables(process, mapping, worker))
			return true;
	return false;
}

static bool has_events(const uint8_t *connection, const struct arrays *arrays, uint64_t offset)
{
	return lj_load(connection + CONNECTION_READ) == arrays->read_events + offset &&
	       lj_load(connection + CONNECTION_WRITE) == arrays->write_events + offset;
}

/*
 * ngx_event_process_init() in ngx_event.c points each connection at the events with its own index,
 * for good. So the second connection gives the sizes of both, and the last one confirms them.
 */
static bool measure(const struct search *search, const struct arrays *arrays)
{
	const struct memory_view *memory = search->lua->memory;
	uint8_t first[CONNECTION_SIZE_MAX + CONNECTION_FD], last[CONNECTION_FD];
	uint64_t count = arrays->connection_n;
	struct worker *worker = search->worker;

	if (count < 2 || count > CONNECTIONS_MAX)
		return false;
	if (!memory_read(memory, first, arrays->connections, sizeof(first)) ||
	    !has_events(first, arrays, 0))
		return false;
	/* The flags, which follow the field requests, must lie inside. */
	for (uint64_t size = search->nginx->requests + 2 * WORD; size <= CONNECTION_SIZE_MAX;
	     size += WORD) {
		uint64_t event_size = lj_load(first + size + CONNECTION_READ) - arrays->read_events;
		uint64_t last_at = arrays->connections + (count - 1) * size;

		if (event_size > EVENT_SIZE_MAX || !has_events(first + size, arrays, event_size))
			continue;
		if (!memory_read(memory, last, last_at, sizeof(last)) ||
		    !has_events(last, arrays, (count - 1) * event_size))
			return false;
		worker->connections = arrays->connections;
		worker->connection_size = size;
		worker->connection_count = count;
		worker->read_events = arrays->read_events;
		worker->event_size = event_size;
		return true;
	}
	return false;
}

static bool is_named(const struct search *search, uint64_t module, const char *name)
{
	size_t size = strlen(name) + 1;
	char text[32];

	return memory_read(search->lua->memory, text, word_at(search, module + MODULE_NAME),
			   size) &&
	       !memcmp(text, name, size);
}

static void note_module(const struct search *search, uint64_t address, const char *name,
			struct lua_module *module)
{
	if (!is_named(search, address, name))
		return;
	module->index = word_at(search, address + MODULE_INDEX);
	module->is_loaded = module->index < MODULES_MAX;
}

/* The field modules is a list that starts with the core and ends in NULL. */
static bool find_modules(const struct search *search, uint64_t list)
{
	struct worker *worker = search->worker;

	if (!is_named(search, word_at(search, list), "ngx_core_module"))
		return false;
	worker->http = worker->stream = (struct lua_module){};
	for (unsigned int i = 0; i < MODULES_MAX; i++) {
		uint64_t module = word_at(search, list + i * WORD);

		if (!module)
			break;
		note_module(search, module, "ngx_http_lua_module", &worker->http);
		note_module(search, module, "ngx_stream_lua_module", &worker->stream);
	}
	return true;
}

static bool calibrate(const struct search *search, uint64_t cycle)
{
	uint64_t words[CYCLE_WORDS];
	bool has_arrays = false, has_modules = false;

	if (!search->nginx->requests ||
	    !memory_read(search->lua->memory, words, cycle, sizeof(words)))
		return false;
	for (size_t i = 0; i + sizeof(struct arrays) / WORD <= CYCLE_WORDS && !has_arrays; i++)
		has_arrays = measure(search, (const struct arrays *)&words[i]);
	for (size_t i = 0; has_arrays && i < CYCLE_WORDS && !has_modules; i++)
		has_modules = find_modules(search, words[i]);
	return has_modules;
}

/* ngx_get_connection() in ngx_connection.c points the event back at its connection. */
static bool was_used(const struct search *search, uint64_t index)
{
	const struct worker *worker = search->worker;

	return word_at(search, worker->read_events + index * worker->event_size) ==
	       worker->connections + index * worker->connection_size;
}

/*
 * The free connections are a stack that starts out in the order of the array. So those that have
 * never been used are all at the end, and cost nothing however large worker_connections is.
 */
static void count_used(const struct search *search)
{
	struct worker *worker = search->worker;
	uint64_t unused = worker->connection_count;

	if (worker->used == unused || !was_used(search, worker->used))
		return;
	while (worker->used < unused) {
		uint64_t middle = worker->used + (unused - worker->used) / 2;

		if (was_used(search, middle))
			worker->used = middle + 1;
		else
			unused = middle;
	}
}

bool cycle_read(const struct search *search, const char **gap)
{
	struct worker *worker = search->worker;
	uint64_t cycle = word_at(search, worker->cycle_at);

	if (!cycle || (cycle != worker->cycle && word_at(search, worker->role_at) == MASTER))
		return false;
	if (cycle != worker->cycle) {
		worker->used = 0;
		worker->cycle = calibrate(search, cycle) ? cycle : 0;
		worker->failures = worker->cycle ? 0 : worker->failures + 1;
	}
	if (worker->failures > FAILURES_MAX)
		*gap = NO_CONNECTIONS_NOTE;
	if (!worker->cycle)
		return false;
	if ((worker->http.is_loaded && !search->nginx->http_anchor) ||
	    (worker->stream.is_loaded && !search->nginx->stream_anchor))
		*gap = NO_CONTEXTS_NOTE;
	count_used(search);
	return true;
}
