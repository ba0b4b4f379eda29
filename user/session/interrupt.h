/* SPDX-License-Identifier: GPL-2.0-only */
/* What a signal does to output that is blocked. session.h has the rest of interrupt.c. */
#ifndef SESSION_INTERRUPT_H
#define SESSION_INTERRUPT_H

/*
 * For a command that writes as it samples: after a signal, even its last write waits only a moment
 * for the reader. Others wait for ever, as their reader may be a pager that shows the whole result.
 */
void interrupt_cuts_output(void);

#endif
