// SPDX-License-Identifier: GPL-2.0-only
/*
 * The requests of an HTTP/2 connection. Each has a made-up connection of its own, but that is not in
 * the worker's array. They are found in the tree of the streams' priorities (ngx_http_v2.h).
 */
#include "runtime/luajit/flight/nginx/worker.h"

/* ngx_http_v2_connection_t */
#define PROCESSING_WORD 4 /* how many streams are open */
#define HEAD_WORDS 56	  /* the field dependencies comes within this many */

#define NODES_MAX 1024
#define ROOT UINT64_MAX /* NGX_HTTP_V2_ROOT, the parent of a node at the top */

/* ngx_queue_t */
struct queue {
	uint64_t previous, next;
};

/* ngx_http_v2_node_t */
struct node {
	uint64_t id, index, parent;
	struct queue siblings, children, reuse;
	uint64_t rank, weight, relative_weight;
	uint64_t stream; /* or 0 once it has closed */
};

/* The start of ngx_http_v2_stream_t. */
struct stream {
	uint64_t request, connection;
};

static bool read_node(const struct search *search, uint64_t link, struct node *node)
{
	return memory_read(search->lua->memory, node, link - offsetof(struct node, siblings),
			   sizeof(*node));
}

/* The field is the head of a list whose last node is at the top of the tree. */
static uint64_t find_dependencies(const struct search *search, uint64_t address,
				  const uint64_t *words)
{
	for (size_t i = PROCESSING_WORD + 1; i < HEAD_WORDS; i++) {
		struct node last;

		if (read_node(search, words[i], &last) && last.parent == ROOT &&
		    last.siblings.next == address + i * WORD)
			return i * WORD;
	}
	return 0;
}

/*
 * Lists up to @count streams. Closed ones stay in the tree for a while, and new ones are added at the
 * end of a list, so each list is read backwards.
 */
static GArray *list_streams(const struct search *search, uint64_t top, uint64_t count)
{
	g_autoptr(GArray) lists = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	GArray *streams = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	unsigned int nodes = 0;

	g_array_append_val(lists, top);
	for (guint i = 0; i < lists->len; i++) {
		uint64_t head = g_array_index(lists, uint64_t, i), link = word_at(search, head);
		struct node node;

		for (; link != head; link = node.siblings.previous) {
			uint64_t children = link + sizeof(node.siblings);

			if (streams->len == count || nodes++ == NODES_MAX)
				return streams;
			if (!read_node(search, link, &node))
				break;
			if (node.stream)
				g_array_append_val(streams, node.stream);
			if (node.children.previous != children)
				g_array_append_val(lists, children);
		}
	}
	return streams;
}

static void visit_stream(const struct search *search, uint64_t address, uint64_t owner,
			 double weight)
{
	uint8_t bytes[CONNECTION_SIZE_MAX];
	struct connection connection = { .bytes = bytes };
	struct stream stream;

	if (!memory_read(search->lua->memory, &stream, address, sizeof(stream)) ||
	    stream.connection != owner)
		return;
	connection.address = word_at(search, stream.request + REQUEST_CONNECTION);
	if (connection_read(search, connection.address, bytes) &&
	    connection_may_serve(search, &connection))
		request_visit(search, &connection, weight);
}

void http2_visit(const struct search *search, const struct connection *connection, double weight)
{
	uint64_t address = lj_load(connection->bytes + CONNECTION_DATA), words[HEAD_WORDS], count;
	struct worker *worker = search->worker;
	g_autoptr(GArray) streams = NULL;

	if (!memory_read(search->lua->memory, words, address, sizeof(words)))
		return;
	count = words[PROCESSING_WORD];
	if (!count || count > G_MAXUINT16)
		return;
	if (!lj_look_names(search->look))
		return lj_look_add(search->look, weight * (double)count);
	weight = thinning_take(&worker->multiplexed, weight, (double)count);
	if (!weight)
		return;
	if (!worker->dependencies)
		worker->dependencies = find_dependencies(search, address, words);
	if (!worker->dependencies)
		return lj_look_miss(search->look, weight * (double)count);
	streams = list_streams(search, address + worker->dependencies, count);
	if (streams->len < count)
		lj_look_miss(search->look, weight * (double)(count - streams->len));
	for_each_item(const uint64_t, stream, streams) {
		double stands_for = thinning_take(&worker->streams, weight, 1);

		if (stands_for)
			visit_stream(search, *stream, address, stands_for);
	}
}
