// SPDX-License-Identifier: GPL-2.0-only
/*
 * Goes through a random part of a worker's connections.
 *
 * They are read in windows of a few dozen. A connection is judged by a copy that is microseconds
 * old, so the rest of a window is read again after each request. If all were listed first, those
 * that ended meanwhile would be lost and those that began missed, which would count against short
 * requests.
 *
 * After a burst of connections, most windows are empty. Those that have been busy lately are thinned
 * apart from the others, so that a few requests are still found in every round. Timers are thinned
 * apart too, so that hundreds of them do not use up the stacks that are meant for requests.
 *
 * The first few requests are not thinned at all. They are mostly the same from round to round, so
 * the views in time order have some whole requests to show.
 */
#include "runtime/luajit/flight/nginx/worker.h"

#include "profile/latency/timers.h"

#include <string.h>

#define WINDOW 32
#define BUSY_ROUNDS 64
#define FOLLOWED_WINDOWS 8 /* the followed requests are in the first so many windows */

/* The budgets of a round, for each stack that it may read. */
#define BUSY_WINDOWS_PER_STACK 1.0
#define QUIET_WINDOWS_PER_STACK 0.25
#define FOLLOWED_PER_STACK 0.125
#define TIMERS_PER_STACK 0.25
#define LISTED_STREAMS_PER_STACK 4.0

/* The flags after ngx_connection_t.requests: buffered:8, log_error:3, timedout, error, destroyed. */
#define LOG_ERROR(flags) ((flags) >> 8 & 7)
#define ERROR_INFO 2	     /* NGX_ERROR_INFO, which a client's connection has from its start */
#define ERROR_IGNORE_RESET 3 /* NGX_ERROR_IGNORE_ECONNRESET, which it has at times */
#define DESTROYED (1 << 13)

/* The fields proxy_protocol, quic and ssl of ngx_connection_t, or those that take their places. */
#define CONNECTION_SSL_FROM 136
#define CONNECTION_SSL_WORDS 3

bool connection_has_socket(const struct connection *connection)
{
	return (int32_t)lj_load(connection->bytes + CONNECTION_FD) != -1;
}

bool connection_is_timer(const struct connection *connection)
{
	static const uint64_t none[CONNECTION_SSL_WORDS];

	return !connection_has_socket(connection) &&
	       !memcmp(connection->bytes + CONNECTION_SSL_FROM, none, sizeof(none));
}

/*
 * ngx_http_free_request() marks a client's connection as destroyed until its next request. That only
 * spares a read of its data, so the mark is believed only if the rest looks like those flags.
 */
static bool is_between_requests(const struct search *search, const struct connection *connection)
{
	uint64_t flags = lj_load(connection->bytes + search->nginx->requests + WORD);

	if (flags > UINT32_MAX)
		return false;
	if (LOG_ERROR(flags) != ERROR_INFO && LOG_ERROR(flags) != ERROR_IGNORE_RESET)
		return false;
	return flags & DESTROYED;
}

/* The data of a free connection is the next free one. One to an upstream has no listening socket. */
bool connection_may_serve(const struct search *search, const struct connection *connection)
{
	const struct worker *worker = search->worker;
	uint64_t data = lj_load(connection->bytes + CONNECTION_DATA);

	if (!data ||
	    data - worker->connections < worker->connection_count * worker->connection_size)
		return false;
	if (connection_has_socket(connection) && !lj_load(connection->bytes + CONNECTION_LISTENING))
		return false;
	return !is_between_requests(search, connection);
}

/* What a connection that may serve stands for if it is chosen, or else 0. */
static double choose(const struct search *search, const struct connection *connection,
		     double weight)
{
	struct worker *worker = search->worker;

	/* The gauge is of requests alone. */
	if (connection_is_timer(connection))
		return lj_look_names(search->look) ? thinning_take(&worker->timers, weight, 1) : 0;
	if (!worker->to_follow)
		return thinning_take(&worker->requests, weight, 1);
	worker->to_follow--;
	return weight;
}

/* Returns the index of the connection after the first that it has visited, or else @end. */
static uint64_t visit_next(const struct search *search, uint64_t first, uint64_t end, double weight)
{
	struct worker *worker = search->worker;
	uint64_t size = worker->connection_size, address = worker->connections + first * size;
	uint8_t bytes[WINDOW * CONNECTION_SIZE_MAX];

	if (!memory_read(search->lua->memory, bytes, address, (end - first) * size))
		return end;
	for (uint64_t i = 0; first + i < end; i++) {
		const struct connection connection = { address + i * size, bytes + i * size };
		double stands_for;

		if (!connection_may_serve(search, &connection))
			continue;
		g_array_index(worker->busy_rounds, uint64_t, first / WINDOW) = worker->round;
		stands_for = choose(search, &connection, weight);
		if (!stands_for)
			continue;
		if (request_visit(search, &connection, stands_for))
			http2_visit(search, &connection, stands_for);
		return first + i + 1;
	}
	return end;
}

static void visit_window(const struct search *search, uint64_t window)
{
	struct worker *worker = search->worker;
	uint64_t busy_round = g_array_index(worker->busy_rounds, uint64_t, window);
	bool is_busy = busy_round && worker->round - busy_round <= BUSY_ROUNDS;
	struct thinning *thinning = is_busy ? &worker->busy_windows : &worker->quiet_windows;
	uint64_t next = window * WINDOW, end = MIN(next + WINDOW, worker->connection_count);
	double weight = 1;

	if (window == FOLLOWED_WINDOWS)
		worker->to_follow = 0;
	if (!worker->to_follow)
		weight = thinning_take(thinning, 1, 1);
	while (weight && next < end)
		next = visit_next(search, next, end, weight);
}

static const char *scan(const struct lj_view *lua, void *host, struct lj_look *look,
			unsigned int limit)
{
	struct worker *worker = host;
	const struct search search = { lua, &lua->state->nginx, worker, look };
	const char *gap = NULL;
	uint64_t windows;

	if (!cycle_read(&search, &gap))
		return gap;
	worker->round++;
	worker->to_follow = (unsigned int)(limit * FOLLOWED_PER_STACK);
	/* A window that has only just come into use is busy. */
	windows = (worker->used + WINDOW - 1) / WINDOW;
	while (worker->busy_rounds->len < windows)
		g_array_append_val(worker->busy_rounds, worker->round);
	thinning_begin(&worker->busy_windows, limit * BUSY_WINDOWS_PER_STACK);
	thinning_begin(&worker->quiet_windows, limit * QUIET_WINDOWS_PER_STACK);
	thinning_begin(&worker->requests, limit);
	thinning_begin(&worker->timers, limit * TIMERS_PER_STACK);
	thinning_begin(&worker->multiplexed, limit * LISTED_STREAMS_PER_STACK);
	thinning_begin(&worker->streams, limit);
	for (uint64_t window = 0; window < windows; window++)
		visit_window(&search, window);
	return gap;
}

/* Start-up code, and the VMs of ngx.run_worker_thread(), have no request in lua_State.exdata. */
static double weigh_running(const struct lj_view *lua, void *host, struct vmtop_record *record)
{
	uint64_t thread = record->lua.threads[record->lua.thread_count - 1].address;
	uint16_t field = lua->state->nginx.request;
	const uint8_t *request = field ? vmtop_copied(record, thread + field, WORD) : NULL;

	return !request || lj_load(request);
}

static double finish_running(const struct lj_view *lua, void *host,
			     const struct vmtop_record *record, struct sample *sample,
			     double requests)
{
	struct connection connection = { record->lua.connection };

	name_socket_method(sample);
	if (requests && connection.address)
		connection.bytes = vmtop_copied(record, connection.address,
						CONNECTION_SSL_FROM + CONNECTION_SSL_WORDS * WORD);
	if (connection.bytes && connection_is_timer(&connection))
		sample_add_marker(sample, TIMER_FRAME_NAME);
	return requests;
}

/* The loop sets the time after each wait: ngx_epoll_process_events(). So does ngx.update_time(). */
static uint64_t turn(const struct lj_view *lua, void *host)
{
	const struct worker *worker = host;
	uint64_t ms;

	return memory_read(lua->memory, &ms, worker->time_at, sizeof(ms)) ? ms : 0;
}

static void *open_worker(const struct lj_view *lua, const struct lj_vm *vm)
{
	struct worker worker = {};

	if (!cycle_find(lua, &worker))
		return NULL;
	worker.busy_rounds = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	return g_memdup2(&worker, sizeof(worker));
}

static void close_worker(void *host)
{
	struct worker *worker = host;

	g_array_unref(worker->busy_rounds);
	g_free(worker);
}

static const struct lj_host nginx_host = {
	.preference = 10,
	.open = open_worker,
	.close = close_worker,
	.scan = scan,
	.weigh_running = weigh_running,
	.finish_running = finish_running,
	.turn = turn,
};

REGISTER(lj_hosts, nginx_host);
