/* SPDX-License-Identifier: GPL-2.0-only */
/* The signals that ask vmtop to end in good order: SIGINT, SIGTERM and SIGHUP. */
#ifndef SESSION_INTERRUPT_H
#define SESSION_INTERRUPT_H

#include <glib.h>

/* Has the main loop call @stop for each of them. A run does this once. */
void interrupt_catch(GSourceFunc stop, void *data);

/*
 * Ends the calls. SIGINT and SIGTERM kill again a second later, and SIGHUP never does: a hang-up
 * and timeout(1) both send their signal twice, and the second must not cost the result.
 */
void interrupt_release(void);

#endif
