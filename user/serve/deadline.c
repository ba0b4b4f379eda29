// SPDX-License-Identifier: GPL-2.0-only
/*
 * A client's own thread sleeps on its socket, so a source on the main loop keeps its time. Shutting
 * the socket down wakes that thread, which then ends as if the client had hung up.
 */
#include "serve/serve.h"

#include <sys/socket.h>

struct deadline {
	GSource source;
	int socket;
};

/* Keeps a socket from being closed, and its number used again, while it is being shut down. */
static GMutex closing;

static gboolean hang_up(GSource *source, GSourceFunc callback, void *unused)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&closing);

	if (!g_source_is_destroyed(source)) {
		shutdown(((struct deadline *)source)->socket, SHUT_RDWR);
		g_source_set_ready_time(source, -1);
	}
	return G_SOURCE_CONTINUE;
}

struct deadline *deadline_new(int socket)
{
	static GSourceFuncs when_due = { .dispatch = hang_up };
	struct deadline *deadline = (struct deadline *)g_source_new(&when_due, sizeof(*deadline));

	deadline->socket = socket;
	g_source_attach(&deadline->source, NULL);
	return deadline;
}

void deadline_free(struct deadline *deadline)
{
	G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&closing);

	g_source_destroy(&deadline->source);
	g_source_unref(&deadline->source);
}

void deadline_set(struct deadline *deadline, unsigned int seconds)
{
	gint64 due = g_get_monotonic_time() + (gint64)seconds * G_USEC_PER_SEC;

	g_source_set_ready_time(&deadline->source, seconds ? due : -1);
}
