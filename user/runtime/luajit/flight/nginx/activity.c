// SPDX-License-Identifier: GPL-2.0-only
/* Names what nginx is doing for a request that has no Lua thread. */
#include "runtime/luajit/flight/nginx/worker.h"

#define READING_NAME "[nginx: reading request]"
#define SENDING_NAME "[nginx: sending]"
#define CONNECTING_NAME "[nginx: connecting to upstream]"
#define UPGRADED_NAME "[nginx: upgraded connection]"
#define SESSION_NAME "[nginx: stream session]"

/* ngx_http_request_t: pool comes here, or one word later after the field cache. */
#define REQUEST_POOL 80
#define UPSTREAM_BEFORE_POOL 16
#define BODY_BEFORE_PATH 64 /* from request_body to uri */

#define POOL_HEADER_MAX 128 /* bounds sizeof(ngx_pool_t) */
#define UPSTREAM_PEER 16    /* ngx_http_upstream_t.peer.connection */
#define BODY_REST 24	    /* ngx_http_request_body_t.rest */
#define LOG_ACTION 64	    /* ngx_log_t.action */

/* The starts of the phrases that nginx keeps for its error log, where they follow "while". */
static const struct {
	const char *action, *name;
	bool needs_upstream;
} actions[] = {
	{ "reading client", READING_NAME },
	{ "connecting to upstream", CONNECTING_NAME, true },
	{ "SSL handshaking to upstream", CONNECTING_NAME, true },
	{ "proxying upgraded", UPGRADED_NAME, true },
};

/* A main request is the first thing that is allocated from its pool. */
size_t request_pool_offset(const struct request *main)
{
	for (size_t at = REQUEST_POOL; at <= REQUEST_POOL + WORD; at += WORD)
		if (main->address - lj_load(main->bytes + at) <= POOL_HEADER_MAX)
			return at;
	return 0;
}

/* ngx_http_upstream_finalize_request() clears the peer's connection. */
bool request_has_upstream(const struct search *search, const struct request *main,
			  const struct request *request)
{
	size_t pool = request_pool_offset(main);
	uint64_t upstream = pool ? lj_load(request->bytes + pool - UPSTREAM_BEFORE_POOL) : 0;

	return upstream && word_at(search, upstream + UPSTREAM_PEER);
}

static const char *name_by_action(const struct search *search, const struct connection *connection,
				  bool has_upstream)
{
	uint64_t action = word_at(search, lj_load(connection->bytes + CONNECTION_LOG) + LOG_ACTION);
	char text[32] = "";

	if (!action || !memory_read(search->lua->memory, text, action, sizeof(text) - 1))
		return NULL;
	for (size_t i = 0; i < G_N_ELEMENTS(actions); i++)
		if (actions[i].needs_upstream == has_upstream &&
		    g_str_has_prefix(text, actions[i].action))
			return actions[i].name;
	return NULL;
}

const char *request_activity(const struct search *search, const struct connection *connection,
			     const struct request *main, const struct request *active)
{
	const uint8_t *line = main->bytes + search->nginx->path;
	bool has_upstream;
	const char *name;
	uint64_t body;

	if (main->is_stream)
		return name_by_action(search, connection, true) ?: SESSION_NAME;
	has_upstream = request_has_upstream(search, main, active);
	name = name_by_action(search, connection, has_upstream);
	if (name)
		return name;
	/* The field out has the output that the client has not yet taken. */
	if (lj_load(line + offsetof(struct nginx_request_line, out)))
		return SENDING_NAME;
	body = lj_load(line - BODY_BEFORE_PATH);
	if (body && (int64_t)word_at(search, body + BODY_REST) > 0)
		return READING_NAME;
	return has_upstream ? UPSTREAM_NAME : ELSEWHERE_NAME;
}
