/* SPDX-License-Identifier: GPL-2.0-only */
/* Errors are GErrors whose message names the cause and the remedy. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <glib.h>
#include <stdbool.h>

#define VMTOP_ERROR g_quark_from_static_string("vmtop")

/* An error's code is the exit status that it leads to. */
enum exit_status {
	STATUS_OK,
	STATUS_FAILURE,
	STATUS_USAGE,
	STATUS_RULE_HELD,
};

/* Both set the error and evaluate to false, for "return fail(...)". */
#define fail(error, ...) (g_set_error(error, VMTOP_ERROR, STATUS_FAILURE, __VA_ARGS__), false)
#define misuse(error, ...) (g_set_error(error, VMTOP_ERROR, STATUS_USAGE, __VA_ARGS__), false)

#endif
