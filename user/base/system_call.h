/* SPDX-License-Identifier: GPL-2.0-only */
/* The names of system calls, whose numbers differ between processors. */
#ifndef BASE_SYSTEM_CALL_H
#define BASE_SYSTEM_CALL_H

/* NULL if @number is negative. The caller frees it. */
char *system_call_name(long number);

#endif
