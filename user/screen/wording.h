/* SPDX-License-Identifier: GPL-2.0-only */
/* Words a message for the screen, where no flag can be given. */
#ifndef SCREEN_WORDING_H
#define SCREEN_WORDING_H

/* @message with a key in place of each flag, or without the flag's clause. The caller frees it. */
char *screen_wording(const char *message);

#endif
