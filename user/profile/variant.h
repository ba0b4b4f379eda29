/* SPDX-License-Identifier: GPL-2.0-only */
/* What tells a function from others of its file and line, as one number and as text. */
#ifndef PROFILE_VARIANT_H
#define PROFILE_VARIANT_H

#include "profile/identity.h"
#include "profile/profile.h"

#include <inttypes.h>

#define VARIANT_DIGITS 16

/* Its fingerprint and twin together; 0 if it has neither. */
static inline uint64_t function_variant(const struct function *function)
{
	if (!function->twin)
		return function->fingerprint;
	return row_id(function->fingerprint, function->twin);
}

/* For the key "variant" of a fact or a report, as JSON's numbers are too narrow. Null if it is 0. */
static inline json_t *variant_to_json(uint64_t variant)
{
	return variant ? json_sprintf("%0*" PRIx64, VARIANT_DIGITS, variant) : json_null();
}

/* 0 for anything but such text, as in the facts of an older recording. */
static inline uint64_t variant_from_json(const json_t *text)
{
	return g_ascii_strtoull(json_string_value(text) ?: "", NULL, 16);
}

#endif
