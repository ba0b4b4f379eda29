/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The parts of vmtop serve. Each HTTP client has a thread of its own, so that none can hold up the
 * main loop's sampling.
 */
#ifndef SERVE_SERVE_H
#define SERVE_SERVE_H

#include "profile/filter.h"
#include "session/session.h"

/* metrics.c: running totals for Prometheus. One thread may add to them while others read. */

/* Past these, a label's value is OTHER_ZONE_NAME. */
#define METRICS_MAX_COMMANDS 32
#define METRICS_MAX_NAMES 200 /* zones, and likewise routes, over all commands */

struct metrics *metrics_new(void);
void metrics_free(struct metrics *metrics);

/* Adds a profile that takes up where the previous one ended. */
void metrics_add(struct metrics *metrics, const struct selection *selection);

/* Prometheus's text format. The caller frees it. */
char *metrics_text(struct metrics *metrics);

/* capture.c: profiles that other threads ask for, taken from a session on the main loop. */

/* These bound the memory that clients can make vmtop hold. */
#define CAPTURE_MAX_SECONDS 300
#define CAPTURE_MAX_AT_ONCE 4

/* To make one, set the session of a static one. */
struct captures {
	struct session *session;
	GMutex lock;
	GCond finished;
	GQueue running;
	bool stopped;
};

/*
 * Waits for a profile of the next @ms, or until the socket @client hangs up. NULL if too many are
 * under way. Not for the main thread.
 */
struct profile *captures_take(struct captures *captures, unsigned int ms, int client);

/* Hands over what each capture has so far, and refuses new ones. */
void captures_stop(struct captures *captures);

/* deadline.c: hangs up on a client that is too slow. Any thread may call these. */

/* The main loop shuts @socket down when its time is up. There is no limit at first. */
struct deadline *deadline_new(int socket);

/* Call this before the socket is closed. */
void deadline_free(struct deadline *deadline);

/* Gives the client @seconds from now, or with 0 as long as it takes. */
void deadline_set(struct deadline *deadline, unsigned int seconds);

/* http.c: the server. */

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
