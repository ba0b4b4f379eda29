/* SPDX-License-Identifier: GPL-2.0-only */
/* Profiles that other threads ask for, taken from a session on the main loop. */
#ifndef SERVE_CAPTURE_H
#define SERVE_CAPTURE_H

#include "session/session.h"

/* These bound the memory that clients can make vmtop hold. */
#define CAPTURE_MAX_SECONDS 300
#define CAPTURE_MAX_AT_ONCE 4

struct captures;

struct captures *captures_new(struct session *session);
void captures_free(struct captures *captures);

/* Waits for a profile of the next @ms. NULL if too many are under way. Not for the main thread. */
struct profile *captures_take(struct captures *captures, unsigned int ms);

/* Hands over what each capture has so far, and refuses new ones. */
void captures_stop(struct captures *captures);

#endif
