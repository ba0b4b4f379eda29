// SPDX-License-Identifier: GPL-2.0-only
/*
 * A session may be used only on the main loop. So a client's thread queues a capture and waits,
 * while a timer on the main loop starts the capture's profile, keeps it small, and ends it.
 */
#include "serve/serve.h"

#include "base/clock.h"
#include "profile/compact.h"

#include <poll.h>

/* How often a capture is checked against MAX_TICKS, and for a client that has hung up. */
#define CHECK_INTERVAL_MS 100
/* 16 MB of ticks. Past this a capture keeps counts without times, and only its busiest stacks. */
#define MAX_TICKS 1000000

/* Lives on the stack of the thread that waits for it. */
struct capture {
	struct captures *owner;
	unsigned int ms;
	int client;
	uint64_t end_ns; /* by monotonic_ns() */
	guint source;
	struct profile *profile;
	bool timeless, done;
};

static void finish(struct capture *capture)
{
	struct captures *captures = capture->owner;

	if (capture->profile) {
		json_auto_t *facts = NULL;

		session_sync(captures->session);
		session_unfeed(captures->session, capture->profile);
		/* The session may go on changing documents that it shared with the profile. */
		facts = capture->profile->facts;
		capture->profile->facts = json_deep_copy(facts);
		if (capture->timeless)
			g_array_set_size(capture->profile->ticks, 0);
	}
	capture->done = true;
	g_queue_remove(&captures->running, capture);
	g_cond_broadcast(&captures->finished);
}

static void trim(struct capture *capture)
{
	struct session *session = capture->owner->session;

	capture->timeless |= capture->profile->ticks->len > MAX_TICKS;
	if (!capture->timeless)
		return;
	g_array_set_size(capture->profile->ticks, 0);
	if (profile_wants_compacting(capture->profile, 0)) {
		g_autoptr(profile_t) old = capture->profile;

		session_unfeed(session, old);
		capture->profile = profile_compact(old, 0);
		session_feed(session, capture->profile);
	}
}

/* As in Go's net/http, a client that has closed only its own half counts as gone. */
static bool has_hung_up(int client)
{
	return poll(&(struct pollfd){ client, POLLRDHUP }, 1, 0) > 0;
}

static gboolean advance(void *data)
{
	struct capture *capture = data;
	struct captures *captures = capture->owner;
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&captures->lock);
	gint64 left_ms;

	if (!capture->profile) {
		capture->profile = profile_new();
		capture->end_ns = monotonic_ns() + capture->ms * NSEC_PER_MSEC;
		session_feed(captures->session, capture->profile);
	}
	trim(capture);
	left_ms = (int64_t)(capture->end_ns - monotonic_ns()) / (int64_t)NSEC_PER_MSEC;
	if (left_ms > 0 && !has_hung_up(capture->client))
		capture->source = g_timeout_add(MIN(left_ms, CHECK_INTERVAL_MS), advance, capture);
	else
		finish(capture);
	return G_SOURCE_REMOVE;
}

/* A client that has hung up holds no slot, though its capture may not have noticed yet. */
static unsigned int count_clients(const struct captures *captures)
{
	unsigned int count = 0;

	for (const GList *link = captures->running.head; link; link = link->next)
		count += !has_hung_up(((const struct capture *)link->data)->client);
	return count;
}

struct profile *captures_take(struct captures *captures, unsigned int ms, int client)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&captures->lock);
	struct capture capture = { captures, ms, client };

	if (captures->stopped || count_clients(captures) >= CAPTURE_MAX_AT_ONCE)
		return NULL;
	g_queue_push_tail(&captures->running, &capture);
	capture.source = g_timeout_add(0, advance, &capture);
	while (!capture.done)
		g_cond_wait(&captures->finished, &captures->lock);
	return capture.profile;
}

void captures_stop(struct captures *captures)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&captures->lock);

	captures->stopped = true;
	for (struct capture *capture; (capture = g_queue_peek_head(&captures->running));) {
		g_source_remove(capture->source);
		finish(capture);
	}
}
