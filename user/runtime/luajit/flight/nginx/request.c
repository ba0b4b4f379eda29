// SPDX-License-Identifier: GPL-2.0-only
/*
 * Follows one request of nginx to where it waits.
 *
 * The way leads from its entry thread through each thread or subrequest that the last one waits for.
 * If it ends outside Lua, a last frame says what nginx is doing for the request. A request whose Lua
 * code is running is left to the ordinary samples.
 *
 * All of this takes a dozen reads, while the worker runs on. If they do not fit together, or the
 * connection has another request by then, it is begun again, for that slightly later moment. Naming
 * takes longer than reading, so that check comes before it: a request that ends during the naming
 * still counts, or else short requests would read too few.
 */
#include "runtime/luajit/flight/nginx/contexts.h"

#include "profile/latency/timers.h"

#include <string.h>

#define ATTEMPTS 3
#define STEPS_MAX 64 /* threads and subrequests on one way */

enum outcome {
	WAITS,
	IS_LEFT_OUT, /* it is running Lua code, or is no request */
	HAS_NO_THREAD,
	HAS_CHANGED,
	IS_HTTP2,
};

struct way {
	const struct search *search;
	const struct connection *connection;
	const struct request *main;
	struct lua_module *module;
	uint64_t main_thread; /* of the request's VM, or 0 */
	unsigned int steps;
	bool has_other_threads; /* which may run while the one that was found waits */
	char path[NGINX_PATH_MAX];
	size_t path_length;

	struct lj_thread_copy threads[LJ_THREADS_MAX]; /* outermost first */
	unsigned int count;
	bool is_cut;	       /* the outermost threads have been dropped */
	struct sample *sample; /* NULL unless these threads have been named */
	const char *leaf;
};

/* False if there is no request at the address. Its first word is read even then. */
static bool request_read(const struct search *search, uint64_t address, struct request *request)
{
	size_t size = search->nginx->path + sizeof(struct nginx_request_line);
	const struct iovec to = { request->bytes, size };
	/* The first part is all that a session needs, and its memory may end before the second. */
	const struct iovec from[] = { { GSIZE_TO_POINTER(address), SESSION_SIZE },
				      { GSIZE_TO_POINTER(address + SESSION_SIZE),
					size - SESSION_SIZE } };
	ssize_t got = -1;

	memset(request->bytes, 0, SESSION_SIZE);
	if (size > SESSION_SIZE && size <= sizeof(request->bytes))
		got = process_gather(search->lua->process, &to, 1, from, G_N_ELEMENTS(from));
	request->address = address;
	request->is_stream = (uint32_t)lj_load(request->bytes) == SESSION_SIGNATURE;
	if (request->is_stream)
		return got >= SESSION_SIZE;
	return got == (ssize_t)size && (uint32_t)lj_load(request->bytes) == NGINX_REQUEST_SIGNATURE;
}

/* The Lua module's entry in the array that a field of the request points to. */
static uint64_t module_entry(const struct way *way, const struct request *request, size_t field)
{
	uint64_t array = lj_load(request->bytes + field);

	if (!way->module->is_loaded || !array)
		return 0;
	return word_at(way->search, array + way->module->index * WORD);
}

/* The module's main configuration starts with the main thread of its VM. */
static uint64_t shared_main_thread(const struct way *way)
{
	size_t field = way->main->is_stream ? SESSION_MAIN_CONF : REQUEST_MAIN_CONF;
	struct lua_module *module = way->module;
	const struct lj_view *lua = way->search->lua;
	uint64_t thread;

	if (!module->is_loaded || module->main_thread)
		return module->main_thread;
	/* The request may have been freed, so the result is kept only if it is a VM's. */
	thread = word_at(way->search, module_entry(way, way->main, field));
	if (luajit_vm(lua, thread + lua->layout->main_to_global))
		module->main_thread = thread;
	return module->main_thread;
}

/* NULL if the VM has closed. A request that has no Lua at all is named in any VM. */
static const struct lj_vm *vm_of(const struct way *way)
{
	const struct lj_view *lua = way->search->lua;

	if (!way->main_thread)
		return lj_vm_at(lua, 0);
	return luajit_vm(lua, way->main_thread + lua->layout->main_to_global);
}

static struct sample *name_threads(struct way *way)
{
	const struct lj_thread_copy *chain[LJ_THREADS_MAX];
	const struct lj_vm *vm = way->sample ? NULL : vm_of(way);

	for (unsigned int i = 0; i < way->count; i++)
		chain[i] = &way->threads[way->count - 1 - i];
	if (vm)
		way->sample = lj_look_name(way->search->look, vm, chain, way->count);
	return way->sample;
}

/* A C function is named after the field that holds it, or after the path to that. */
static bool waits_in(struct way *way, const char *field)
{
	const struct sample *sample = name_threads(way);
	const struct function *top =
		sample && sample->frame_count ? &sample->frames[0].function : NULL;

	return top && top->kind == FUNCTION_NATIVE && g_str_has_suffix(top->name, field);
}

static bool has_same_request(const struct way *way)
{
	const struct lj_nginx *nginx = way->search->nginx;
	const uint8_t *before = way->connection->bytes;
	uint8_t bytes[CONNECTION_SIZE_MAX];
	const struct connection after = { way->connection->address, bytes };

	return connection_read(way->search, after.address, bytes) &&
	       lj_load(bytes + nginx->number) == lj_load(before + nginx->number) &&
	       lj_load(bytes + nginx->requests) == lj_load(before + nginx->requests) &&
	       connection_may_serve(way->search, &after);
}

static struct lj_thread_copy *next_copy(struct way *way)
{
	if (way->count == LJ_THREADS_MAX) {
		lj_threads_clear(way->threads, 1);
		memmove(way->threads, way->threads + 1, --way->count * sizeof(*way->threads));
		way->is_cut = true;
	}
	way->sample = NULL;
	return &way->threads[way->count++];
}

/* Whether lua_State.exdata and exdata2 point back, which also confirms the contexts' layout. */
static bool belongs(const struct lj_nginx *nginx, const struct lj_thread_copy *copy,
		    const struct contexts *contexts, const struct context *context)
{
	const uint8_t *links = copy->state + nginx->request;

	if (!nginx->has_contexts || nginx->request + 2 * WORD > sizeof(copy->state))
		return true;
	return lj_load(links) == contexts->request && lj_load(links + WORD) == context->address;
}

static enum outcome add_thread(struct way *way, const struct contexts *contexts,
			       const struct context *context)
{
	struct lj_thread_copy copy = { .candidate.thread = context->thread };
	const struct lj_vm *vm = vm_of(way);
	enum outcome outcome = WAITS;

	if (!vm || ++way->steps > STEPS_MAX)
		return HAS_CHANGED;
	lj_threads_read(way->search->lua, vm, &copy, 1, false);
	if (!belongs(way->search->nginx, &copy, contexts, context) || !has_same_request(way))
		outcome = HAS_CHANGED;
	else if (copy.status == LJ_IDLE || copy.status == LJ_NEW)
		way->leaf = ELSEWHERE_NAME; /* nginx is about to start it, or to put it away */
	else if (copy.status != LJ_YIELDED)
		outcome = IS_LEFT_OUT;
	else if (!copy.has_stack)
		outcome = HAS_CHANGED;

	if (outcome == WAITS && !way->leaf)
		*next_copy(way) = copy;
	else
		lj_threads_clear(&copy, 1);
	return outcome;
}

static enum outcome follow_lua(struct way *way, const struct request *request);

/* The first that has not ended, in a random order, so that on average they have equal shares. */
static enum outcome follow_capture(struct way *way, const struct request *parent, uint64_t context)
{
	const struct search *search = way->search;
	g_autoptr(GArray) found = subrequests_find(search, way->main, parent->address, context);
	struct request request;

	while (found->len) {
		guint chosen = g_random_int_range(0, (gint32)found->len);
		enum outcome outcome;

		if (!request_read(search, g_array_index(found, uint64_t, chosen), &request))
			return HAS_CHANGED;
		g_array_remove_index_fast(found, chosen);
		outcome = follow_lua(way, &request);
		if (outcome != HAS_NO_THREAD)
			return outcome;
		if (request_has_upstream(search, way->main, &request)) {
			way->leaf = UPSTREAM_NAME;
			break;
		}
	}
	return WAITS;
}

static enum outcome follow_threads(struct way *way, const struct request *request,
				   struct contexts *contexts)
{
	struct context next = contexts_first(way->search, contexts), waiter;

	if (!next.address)
		return HAS_NO_THREAD;
	do {
		enum outcome outcome = add_thread(way, contexts, &next);

		if (outcome != WAITS || way->leaf)
			return outcome;
		waiter = next;
		if (!context_has_resumed(&waiter) && !waits_in(way, "wait"))
			break;
		next = contexts_next(way->search, contexts, &waiter);
	} while (next.address);
	if (!request->is_stream && (waits_in(way, "capture") || waits_in(way, "capture_multi")))
		return follow_capture(way, request, waiter.address);
	return WAITS;
}

static enum outcome follow_lua(struct way *way, const struct request *request)
{
	const struct lj_nginx *nginx = way->search->nginx;
	uint64_t address =
		module_entry(way, request, request->is_stream ? SESSION_CTX : REQUEST_CTX);
	struct contexts contexts = { .anchor = request->is_stream ? nginx->stream_anchor :
								    nginx->http_anchor };
	enum outcome outcome = HAS_CHANGED;

	if (!address)
		return HAS_NO_THREAD;
	if (contexts_read(way->search, address, &contexts)) {
		/* ngx_http_lua_vm_state_t starts with the main thread. */
		if (contexts.own_vm)
			way->main_thread = word_at(way->search, contexts.own_vm);
		way->has_other_threads |= contexts.list || request != way->main;
		outcome = follow_threads(way, request, &contexts);
	}
	contexts_clear(&contexts);
	return outcome;
}

/*
 * Whether the VM is running Lua code for the request, on any thread. That of a filter, or of the log
 * phase, runs on the main thread, and has no context.
 */
static bool is_running(const struct way *way)
{
	const struct search *search = way->search;
	const struct lj_layout *layout = search->lua->layout;
	uint64_t thread, request;

	if (!way->main_thread || !search->nginx->request)
		return false;
	thread =
		lj_read_ref(search->lua, way->main_thread + layout->main_to_global + layout->cur_l);
	if (!word_at(search, thread + LJ_THREAD_CFRAME(layout)))
		return false;
	request = word_at(search, thread + search->nginx->request);
	/* The second field of ngx_stream_lua_request_t is its session. */
	if (way->main->is_stream)
		return word_at(search, request + WORD) == way->main->address;
	return word_at(search, request + request_main_offset(search)) == way->main->address;
}

static void read_path(struct way *way)
{
	const struct search *search = way->search;
	struct nginx_string path;

	if (way->main->is_stream || !search->nginx->copies_paths)
		return;
	memcpy(&path, way->main->bytes + search->nginx->path, sizeof(path));
	path.length = MIN(path.length, sizeof(way->path));
	if (path.length && memory_read(search->lua->memory, way->path, path.data, path.length))
		way->path_length = path.length;
}

/* @active is the request that may write to the connection: the main one, or a subrequest. */
static enum outcome follow(struct way *way, const struct request *active)
{
	struct worker *worker = way->search->worker;
	enum outcome outcome;

	way->module = way->main->is_stream ? &worker->stream : &worker->http;
	way->main_thread = shared_main_thread(way);
	read_path(way);
	outcome = follow_lua(way, way->main);
	if (outcome == HAS_NO_THREAD && active != way->main)
		outcome = follow_lua(way, active);
	if (outcome == HAS_NO_THREAD && connection_has_socket(way->connection)) {
		way->leaf = request_activity(way->search, way->connection, way->main, active);
		outcome = has_same_request(way) ? WAITS : HAS_CHANGED;
	}
	if (outcome == WAITS && (way->leaf || way->has_other_threads) && is_running(way))
		return IS_LEFT_OUT;
	return outcome;
}

/* Each kind of socket has a receive, so its path is that of a metatable in the registry. */
void name_socket_method(struct sample *sample)
{
	struct function *top = &sample->frames[0].function;

	if (sample->frame_count && top->kind == FUNCTION_NATIVE && *top->name == '_' &&
	    strchr(top->name, '.'))
		top->name = strrchr(top->name, '.') + 1;
}

/* Makes a suspended stack end in the name by which the program knows its wait. */
static void name_wait(struct sample *sample)
{
	if (sample->frame_count < 2)
		return;
	/* lua-resty-core starts a wait through the FFI, and then calls LuaJIT's own yield. */
	if (sample->frames[0].function.kind == FUNCTION_BUILTIN)
		memmove(sample->frames, sample->frames + 1,
			--sample->frame_count * sizeof(*sample->frames));
	else
		name_socket_method(sample);
}

static enum outcome report(struct way *way, double weight)
{
	const struct connection *connection = way->connection;
	const struct search *search = way->search;
	struct sample *sample = name_threads(way);

	if (!sample)
		return HAS_CHANGED;
	if (way->path_length)
		sample->route = nginx_route(search->lua, way->path, way->path_length);
	name_wait(sample);
	if (way->leaf)
		lj_add_leaf(sample, way->leaf);
	if (way->is_cut)
		sample_add_marker(sample, ELISION_NAME);
	if (connection_is_timer(connection))
		sample_add_marker(sample, TIMER_FRAME_NAME);
	sample->request = nginx_request_number(search->lua, connection->address, connection->bytes);
	lj_look_add(search->look, weight);
	return WAITS;
}

static enum outcome attempt(const struct search *search, const struct connection *connection,
			    double weight)
{
	struct request active, main;
	struct way way = { search, connection, &active };
	enum outcome outcome;
	uint64_t owner;

	/* The first field of ngx_http_v2_connection_t is its connection. */
	if (!request_read(search, lj_load(connection->bytes + CONNECTION_DATA), &active))
		return lj_load(active.bytes) == connection->address ? IS_HTTP2 : IS_LEFT_OUT;
	if (lj_load(active.bytes + REQUEST_CONNECTION) != connection->address)
		return HAS_CHANGED;
	if (!lj_look_names(search->look)) {
		lj_look_add(search->look, weight);
		return WAITS;
	}
	owner = active.is_stream ? active.address :
				   lj_load(active.bytes + request_main_offset(search));
	if (owner != active.address) {
		if (!request_read(search, owner, &main) || main.is_stream)
			return HAS_CHANGED;
		way.main = &main;
	}
	outcome = follow(&way, &active);
	if (outcome == WAITS)
		outcome = report(&way, weight);
	lj_threads_clear(way.threads, way.count);
	return outcome;
}

bool request_visit(const struct search *search, const struct connection *connection, double weight)
{
	enum outcome outcome = attempt(search, connection, weight);
	uint8_t bytes[CONNECTION_SIZE_MAX];
	const struct connection later = { connection->address, bytes };

	for (int i = 1; i < ATTEMPTS && outcome == HAS_CHANGED; i++) {
		if (!connection_read(search, later.address, bytes) ||
		    !connection_may_serve(search, &later))
			return false;
		outcome = attempt(search, &later, weight);
	}
	/* ngx_http_lua_init_worker() frees its made-up request, and leaves the connection in use. */
	if (outcome == HAS_CHANGED && connection_has_socket(connection))
		lj_look_miss(search->look, weight);
	return outcome == IS_HTTP2;
}
