/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The parts of vmtop serve. Each HTTP client has a thread of its own, so that none can hold up the
 * main loop's sampling.
 */
#ifndef SERVE_SERVE_H
#define SERVE_SERVE_H

#include "profile/filter.h"
#include "session/stalls/stalls.h"

#include <sys/socket.h>

/* peer.c: who is at the other end of a TCP connection. */

bool address_is_loopback(const struct sockaddr *address);

/* The user who made the other socket of @connection, which must be over loopback. */
bool peer_user(int connection, uid_t *user, GError **error);

/* access.c: what a client may see. Any thread may read a struct access. */

/* A zeroed one shows each local user what is that user's own. */
struct access {
	bool is_open;
	GArray *users, *groups; /* the ids that see everything; or NULL */
	char *token_digest;	/* or NULL */
};

/* Each takes names or numbers, with commas between them. */
bool access_allow_users(struct access *access, const char *list, GError **error);
bool access_allow_groups(struct access *access, const char *list, GError **error);
bool access_read_token(struct access *access, const char *path, GError **error);
void access_clear(struct access *access);

/* Whether the value of an Authorization header has the token. */
bool access_accepts(const struct access *access, const char *authorization);

struct viewer {
	bool sees_all;
	uid_t user;
	GArray *groups; /* of gid_t; NULL if it sees all, or nothing */
};

struct viewer access_viewer(const struct access *access, uid_t user);
bool viewer_is_in(const struct viewer *viewer, struct audience audience);
void viewer_clear(struct viewer *viewer);

typedef struct viewer viewer_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(viewer_t, viewer_clear)

#define RESTRICTED_NOTE                                                                            \
	"Only the processes that this client's user could profile are shown. See --allow-user "    \
	"and --token-file of vmtop serve."

/* metrics.c: running totals for Prometheus. One thread may add to them while others read. */

/* Past these, a label's value is OTHER_ZONE_NAME. */
#define METRICS_MAX_COMMANDS 32
#define METRICS_MAX_NAMES 200 /* zones, and likewise routes, over all commands */

/* An ordinary user's own totals are dropped after this many updates without a process. */
#define METRICS_IDLE_UPDATES 600

struct metrics *metrics_new(void);
void metrics_free(struct metrics *metrics);

/* Adds a profile that takes up where the previous one ended. */
void metrics_add(struct metrics *metrics, const struct selection *selection);

/* Adds what has been found of stalls, after the @profile that it came from has been added. */
void metrics_add_stalls(struct metrics *metrics, const struct profile *profile,
			const struct stall_news *news);

/* What @viewer may see, in Prometheus's text format. The caller frees it. */
char *metrics_text(struct metrics *metrics, const struct viewer *viewer);

/* capture.c: profiles that other threads ask for, taken from a session on the main loop. */

/*
 * These bound the memory that clients can make vmtop hold. Those who see everything have places of
 * their own, so that no other user can keep a scraper out.
 */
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

struct capture_request {
	unsigned int ms;
	int client; /* a socket */
	const struct viewer *viewer;
	const char *command, *container; /* only processes that have these; NULL for any */
};

/*
 * Waits for a profile of the next @ms, or until the client hangs up. NULL if too many are under way.
 * Not for the main thread.
 */
struct profile *captures_take(struct captures *captures, const struct capture_request *request);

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
	const struct access *access;
};

/* Returns a socket that listens on PORT, HOST:PORT or [HOST]:PORT, or -1. */
int http_listen(const char *address, GError **error);

/* Whether only this machine can reach it. */
bool http_is_local(int listener);

/* Such as "http://127.0.0.1:9779". The caller frees it. */
char *http_url(int listener);

/* Takes over @listener. */
struct MHD_Daemon *http_start(int listener, const struct endpoints *endpoints, GError **error);

/* Stop the captures first: this waits for every client's thread. */
void http_stop(struct MHD_Daemon *daemon);

#endif
