/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The requests that an nginx worker has in flight.
 *
 * A request may have any number of Lua threads, and has none while it is in proxy_pass. But it has
 * exactly one connection, and so have a timer and a session of the stream module. So the search
 * starts from nginx's array of connections, and nothing can be counted twice.
 *
 *   cycle.c        finds that array and the Lua modules
 *   connections.c  goes through a random part of it, and http2.c through a connection's streams
 *   request.c      follows one request to where it waits
 *   contexts.c     says which of a request's Lua threads waits for which
 *   subrequests.c  finds those that ngx.location.capture() waits for
 *   activity.c     names what nginx does for a request that has no Lua thread
 *
 * An offset is a constant only if no build option changes what comes before it in its structure.
 */
#ifndef LUAJIT_FLIGHT_NGINX_WORKER_H
#define LUAJIT_FLIGHT_NGINX_WORKER_H

#include "runtime/luajit/flight/flight.h"
#include "runtime/luajit/nginx.h"

#define WORD sizeof(uint64_t)

/* ngx_connection_t (ngx_connection.h) */
#define CONNECTION_DATA 0
#define CONNECTION_READ 8
#define CONNECTION_WRITE 16
#define CONNECTION_FD 24
#define CONNECTION_LISTENING 64
#define CONNECTION_LOG 80

/* ngx_http_request_t (ngx_http_request.h) and ngx_stream_session_t (ngx_stream.h) start alike. */
#define REQUEST_CONNECTION 8
#define REQUEST_CTX 16
#define REQUEST_MAIN_CONF 24
#define SESSION_SIGNATURE 0x4d525453 /* NGX_STREAM_MODULE, the text "STRM" */
#define SESSION_CTX 48
#define SESSION_MAIN_CONF 56
#define SESSION_SIZE 64 /* as much as is read */

#define UPSTREAM_NAME "[nginx: upstream]"
#define ELSEWHERE_NAME "[nginx: other]"

/* A choice of one item at random from each run of @stride, which then stands for the whole run. */
struct thinning {
	unsigned int stride, position, chosen;
	double budget, spent; /* in the sizes that thinning_take() is given */
	double offered;	      /* the sizes of all items so far */
};

/* lua-nginx-module or stream-lua-nginx-module. */
struct lua_module {
	bool is_loaded;
	uint64_t index;	      /* ngx_module_t.ctx_index: its place in a request's arrays */
	uint64_t main_thread; /* of the VM that its requests share, once one has been seen */
};

struct worker {
	uint64_t cycle_at, role_at; /* the variables ngx_cycle and ngx_process */
	uint64_t time_at;	    /* ngx_current_msec */

	/* From cycle.c. */
	uint64_t cycle;
	unsigned int failures; /* to calibrate, in a row */
	uint64_t connections, connection_size, connection_count;
	uint64_t read_events, event_size;
	uint64_t used; /* how many connections, from the first, have ever been used */
	struct lua_module http, stream;

	/* From connections.c. */
	uint64_t round;
	unsigned int to_follow; /* how many more requests this round reads without thinning */
	GArray *busy_rounds; /* for each window of connections, the last round that found it busy */
	struct thinning busy_windows, quiet_windows, requests, timers, multiplexed, streams;

	uint64_t dependencies; /* the offset of that field of ngx_http_v2_connection_t, or 0 */
};

/* One round's work on a worker. */
struct search {
	const struct lj_view *lua;
	const struct lj_nginx *nginx;
	struct worker *worker;
	struct lj_look *look;
};

/* A copy of an ngx_connection_t. */
struct connection {
	uint64_t address;
	const uint8_t *bytes;
};

/* A copy of the start of an HTTP request or subrequest, or of a stream's session. */
struct request {
	uint64_t address;
	bool is_stream;
	uint8_t bytes[REQUEST_SIZE_MAX];
};

/* The word at an address as it is now, or 0. */
static inline uint64_t word_at(const struct search *search, uint64_t address)
{
	return memory_number(search->lua->memory, address, WORD);
}

static inline bool connection_read(const struct search *search, uint64_t address,
				   uint8_t bytes[CONNECTION_SIZE_MAX])
{
	return memory_read(search->lua->memory, bytes, address, search->worker->connection_size);
}

static inline size_t request_main_offset(const struct search *search)
{
	return search->nginx->path + offsetof(struct nginx_request_line, main);
}

/* thinning.c: starts a round, in which it should choose items whose sizes add up to @budget. */
void thinning_begin(struct thinning *thinning, double budget);

/* thinning.c: what an item that stands for @weight stands for if it is chosen, or else 0. */
double thinning_take(struct thinning *thinning, double weight, double size);

/* cycle.c: finds the worker's variables. False if the process is not nginx. */
bool cycle_find(const struct lj_view *lua, struct worker *worker);

/*
 * cycle.c: brings the worker's fields up to date. False if there are no connections to read. Sets
 * @gap to a note if requests are missed or misnamed because a layout is not known.
 */
bool cycle_read(const struct search *search, const char **gap);

/* connections.c: whether it is a client's or a timer's, and is not known to be idle. */
bool connection_may_serve(const struct search *search, const struct connection *connection);

/* connections.c: the Lua modules make up one with no socket for a timer, or for a phase of SSL. */
bool connection_has_socket(const struct connection *connection);
bool connection_is_timer(const struct connection *connection);

/* http2.c: counts the streams of a connection whose data is an ngx_http_v2_connection_t. */
void http2_visit(const struct search *search, const struct connection *connection, double weight);

/*
 * request.c: counts a connection's request, if it has one, as @weight requests. The copy must be
 * new. Returns whether the connection is instead one of HTTP/2.
 */
bool request_visit(const struct search *search, const struct connection *connection, double weight);

/* request.c: gives a socket's method at the top of a stack its bare name, running or waiting. */
void name_socket_method(struct sample *sample);

/* activity.c: the offset of ngx_http_request_t.pool, or 0 if it cannot be told. */
size_t request_pool_offset(const struct request *main);

/* activity.c: whether @request, which is @main or a subrequest of it, waits for an upstream. */
bool request_has_upstream(const struct search *search, const struct request *main,
			  const struct request *request);

/* activity.c: the name of the frame for a request that has no Lua thread. */
const char *request_activity(const struct search *search, const struct connection *connection,
			     const struct request *main, const struct request *active);

/*
 * subrequests.c: the addresses of the subrequests that the thread with this context has started, in
 * no order. Some may have ended.
 */
GArray *subrequests_find(const struct search *search, const struct request *main, uint64_t parent,
			 uint64_t context);

#endif
