/* SPDX-License-Identifier: GPL-2.0-only */
/* Checks of the machine and of a target, each as a JSON object in an array. */
#ifndef CMD_DOCTOR_DOCTOR_H
#define CMD_DOCTOR_DOCTOR_H

#include "session/session.h"

/* Adds a check to @checks and returns it. A check with no @remedy has passed. */
json_t *doctor_add(json_t *checks, const char *name, const char *remedy, const char *format, ...)
	G_GNUC_PRINTF(4, 5);

/* @again is the command that vmtop was run with, for remedies. */
void doctor_check_machine(json_t *checks, const char *again);

/* False if the target has no VM that vmtop can read. */
bool doctor_check_target(json_t *checks, const struct target_options *target, const char *again);

/* The command that lets this vmtop read other processes' memory. The caller frees it. */
char *doctor_reading_remedy(const char *again);

#endif
