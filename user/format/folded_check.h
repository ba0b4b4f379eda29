/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds the lines of a folded file that read as stacks, but are not. */
#ifndef FORMAT_FOLDED_CHECK_H
#define FORMAT_FOLDED_CHECK_H

#include "profile/profile.h"

struct folded_check;

struct folded_check *folded_check_new(void);
void folded_check_free(struct folded_check *check);

typedef struct folded_check folded_check_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(folded_check_t, folded_check_free)

/* Takes each line in turn, as its @stack and its @count. */
void folded_check_line(struct folded_check *check, const char *stack, uint64_t count,
		       uint64_t line);

/* Fails, naming a line of @file, unless all were stacks. @profile is what they were read into. */
bool folded_check_end(const struct folded_check *check, struct profile *profile, const char *file,
		      GError **error);

#endif
