/* SPDX-License-Identifier: GPL-2.0-only */
/* The HTTP endpoints. Each client has a thread, so none can hold up the main loop's sampling. */
#ifndef SERVE_HTTP_H
#define SERVE_HTTP_H

#include "serve/capture.h"
#include "serve/metrics.h"

#define DEFAULT_PORT "9779"
#define DEFAULT_ADDRESS "127.0.0.1:" DEFAULT_PORT

struct endpoints {
	struct metrics *metrics;
	struct captures *captures;
	const struct filter *grouping;
};

/* Returns a socket that listens on PORT, HOST:PORT or [HOST]:PORT, or -1. */
int http_listen(const char *address, GError **error);

/* Such as "http://127.0.0.1:9779". The caller frees it. */
char *http_url(int listener);

/* Takes over @listener. */
struct MHD_Daemon *http_start(int listener, const struct endpoints *endpoints, GError **error);

/* Stop the captures first: this waits for every client's thread. */
void http_stop(struct MHD_Daemon *daemon);

#endif
