/* SPDX-License-Identifier: GPL-2.0-only */
/* What a launched command wrote, which is kept off the screen. */
#ifndef SCREEN_PAGES_OUTPUT_H
#define SCREEN_PAGES_OUTPUT_H

#include "session/session.h"

/* Its last lines as plain text, without colours. The caller frees them with g_strfreev(). */
char **output_lines(const struct session *session);

#endif
