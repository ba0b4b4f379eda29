// SPDX-License-Identifier: GPL-2.0-only
/*
 * Says which request of nginx a sample belongs to: its number, and for --uri its path.
 *
 * The next request usually gets the same lua_State and the same memory, so no address tells two
 * apart. But nginx numbers its connections, and counts the requests of each. A stream of HTTP/2 has
 * a copy of its connection, with the count as it was when the stream began, and a timer has a fake
 * connection with a number of its own.
 */
#include "runtime/luajit/nginx.h"

#include "base/error.h"
#include "profile/identity.h"

#include <string.h>

/* A request keeps its number until at least this many others have been seen. */
#define REQUESTS_KEPT 4096

bool luajit_find_routes(struct process *process, GError **error)
{
	const struct lj_view *lua = LJ_VIEW(MEMORY_NOW(process));
	struct lj_nginx *nginx = &lua->state->nginx;

	nginx_calibrate(lua);
	if (!nginx->path)
		return fail(error, "process %d (%s) is not nginx", process->pid,
			    process->stat.command);
	if (!nginx->request)
		return fail(
			error,
			"the nginx in process %d does not keep requests in its Lua threads: build it with OpenResty's LuaJIT (luajit2)",
			process->pid);
	nginx->copies_paths = true;
	process->config.lua.nginx = *nginx;
	return true;
}

static gboolean is_old(void *request, void *number, void *latest)
{
	return *(uint32_t *)latest - GPOINTER_TO_UINT(number) >= REQUESTS_KEPT;
}

/*
 * Requests are numbered as they are first seen, since near numbers keep a recording small. A sample
 * from the kernel arrives later than a poll, so it may be of a connection's earlier request.
 */
uint32_t nginx_request_number(const struct lj_view *lua, uint64_t address, const uint8_t *copy)
{
	struct luajit *state = lua->state;
	uint64_t connection = row_id(address, lj_load(copy + state->nginx.number));
	void *request = GSIZE_TO_POINTER(row_id(connection, lj_load(copy + state->nginx.requests)));
	uint32_t number;

	if (!state->nginx.requests)
		return 0;
	number = GPOINTER_TO_UINT(g_hash_table_lookup(state->last_requests, request));
	if (number)
		return number;
	if (g_hash_table_size(state->last_requests) >= 2 * REQUESTS_KEPT)
		g_hash_table_foreach_remove(state->last_requests, is_old, &state->request_count);
	number = state->request_count = state->request_count % UINT32_MAX + 1;
	g_hash_table_insert(state->last_requests, request, GUINT_TO_POINTER(number));
	return number;
}

/* The way from a Lua thread to the path of its request, at about one moment. */
struct request_chain {
	uint64_t cframe, request;
	struct nginx_string path;
};

static bool leads_to_path(const struct request_chain *chain, uint64_t request,
			  const struct lj_capture *capture)
{
	return chain->request == request && chain->path.data == capture->path &&
	       MIN(chain->path.length, NGINX_PATH_MAX) == capture->path_length;
}

/*
 * A request may end while it is being read, and the next one usually gets the same thread and the
 * same memory. So the text is read again in one call, between two readings of the chain that leads
 * to it. One is not enough: the buffer takes the next request while the last one's length is there.
 */
static bool is_same_request(const struct lj_view *lua, const struct vmtop_record *record,
			    uint64_t request, bool is_running)
{
	const struct lj_nginx *nginx = &lua->state->nginx;
	const struct lj_capture *capture = &record->lua;
	uint64_t thread = capture->threads[capture->thread_count - 1].address;
	size_t length = capture->path_length;
	struct request_chain before, after;
	char text[NGINX_PATH_MAX];
	const struct iovec cframe_at = { GSIZE_TO_POINTER(thread + LJ_THREAD_CFRAME(lua->layout)),
					 sizeof(before.cframe) };
	const struct iovec request_at = { GSIZE_TO_POINTER(thread + nginx->request),
					  sizeof(before.request) };
	const struct iovec path_at = { GSIZE_TO_POINTER(capture->request + nginx->path),
				       sizeof(before.path) };
	const struct iovec text_at = { GSIZE_TO_POINTER(capture->path), length };
	const struct iovec from[] = { cframe_at, request_at, path_at, text_at,
				      cframe_at, request_at, path_at };
	const struct iovec to[] = { { &before, sizeof(before) },
				    { text, length },
				    { &after, sizeof(after) } };
	ssize_t total = sizeof(before) + length + sizeof(after);

	if (process_gather(lua->process, to, G_N_ELEMENTS(to), from, G_N_ELEMENTS(from)) != total)
		return false;
	if (is_running && !(before.cframe && after.cframe))
		return false;
	return leads_to_path(&before, request, capture) &&
	       leads_to_path(&after, request, capture) &&
	       !memcmp(text, vmtop_copied(record, capture->path, length), length);
}

void nginx_poll_request(const struct lj_view *lua, struct vmtop_probe *probe, bool is_running)
{
	const struct lj_nginx *nginx = &lua->state->nginx;
	uint32_t at = lj_nginx_copy_links(probe, nginx);
	uint64_t request = at ? vmtop_peek(probe, at) : 0;

	lj_nginx_copy_connection(probe, nginx, request);
	if (lj_nginx_copy_path(probe, nginx) &&
	    !is_same_request(lua, &probe->record, request, is_running))
		probe->record.lua.path_length = 0;
}

const char *nginx_route(const struct lj_view *lua, const char *copy, size_t length)
{
	char *path = lua->state->text.route;

	/* During a poll the request can end, and its buffer be used for something else. */
	if (*copy != '/' || memchr(copy, '\0', length))
		return NULL;
	memcpy(path, copy, length);
	path[length] = '\0';
	/* A rewrite can put a query into the path, and queries hold secrets. */
	path[strcspn(path, "?")] = '\0';
	return path;
}

void nginx_label(const struct lj_view *lua, const struct vmtop_record *record,
		 struct sample *sample)
{
	uint64_t connection = record->lua.connection;
	size_t length = MIN(record->lua.path_length, NGINX_PATH_MAX);
	const char *path = length ? vmtop_copied(record, record->lua.path, length) : NULL;
	const uint8_t *copy = NULL;

	if (record->flags & VMTOP_SWITCHED)
		return;
	if (connection)
		copy = vmtop_copied(record, connection, lua->state->nginx.requests + 8);
	if (copy)
		sample->request = nginx_request_number(lua, connection, copy);
	if (path)
		sample->route = nginx_route(lua, path, length);
}

/* What the context of a thread says of it. */
struct standing {
	uint32_t status;
	uint64_t parent; /* the thread that resumed it last, or 0 */
};

/* A coroutine may outlive its request, whose memory has the context. */
static bool read_standing(const struct lj_view *lua, uint64_t thread, struct standing *standing)
{
	const struct lj_nginx *nginx = &lua->state->nginx;
	uint64_t request = memory_number(lua->memory, thread + nginx->request, 8);
	uint64_t address = memory_number(lua->memory, thread + nginx->request + 8, 8);
	bool is_http = memory_number(lua->memory, request, 4) == NGINX_REQUEST_SIGNATURE;
	uint64_t anchor = is_http ? nginx->http_anchor : nginx->stream_anchor;
	uint64_t state = memory_number(lua->memory, address + anchor, 8);
	struct nginx_context context;

	if (!anchor || !memory_read(lua->memory, &context, address, sizeof(context)) ||
	    context.thread != thread)
		return false;
	*standing = (struct standing){ state >> 32 & NGINX_STATUS };
	if ((int32_t)state == NGINX_NOT_ANCHORED && context.parent)
		standing->parent = lj_nginx_thread_of(lua->memory, context.parent);
	return true;
}

/* A coroutine that waits for an event keeps its resumers waiting. One that has yielded does not. */
int nginx_resumers(const struct lj_view *lua, uint64_t thread, uint64_t resumers[LJ_THREADS_MAX])
{
	struct standing standing;
	int count = 0;

	if (!lua->state->nginx.has_contexts || !read_standing(lua, thread, &standing))
		return 0;
	if (standing.status != NGINX_RUNNING)
		return standing.status == NGINX_NORMAL ? -1 : 0;
	while (standing.parent && count < LJ_THREADS_MAX) {
		resumers[count++] = standing.parent;
		if (!read_standing(lua, standing.parent, &standing))
			break;
	}
	return count;
}
