/* SPDX-License-Identifier: GPL-2.0-only */
/* What tells a function from others of its file and line, as one number and as text. */
#ifndef PROFILE_VARIANT_H
#define PROFILE_VARIANT_H

#include "profile/identity.h"
#include "profile/profile.h"

#include <inttypes.h>

#define VARIANT_DIGITS 16
#define VARIANT_FORMAT "%016" PRIx64

/* Its fingerprint and twin together; 0 if it has neither. */
static inline uint64_t function_variant(const struct function *function)
{
	if (!function->twin)
		return function->fingerprint;
	return row_id(function->fingerprint, function->twin);
}

/* A label shows the first six digits of a variant, unless it takes the rest too. */
#define VARIANT_HEAD_FORMAT "%06" PRIx64
#define VARIANT_TAIL_FORMAT "%010" PRIx64
#define VARIANT_TAIL_BITS 40
#define variant_head(variant) ((variant) >> VARIANT_TAIL_BITS)
#define variant_tail(variant) ((variant) & ((UINT64_C(1) << VARIANT_TAIL_BITS) - 1))

/* For the key "variant" of a fact or a report, as JSON's numbers are too narrow. Null if it is 0. */
static inline json_t *variant_to_json(uint64_t variant)
{
	return variant ? json_sprintf(VARIANT_FORMAT, variant) : json_null();
}

/* 0 for anything but such text, as in the facts of an older recording. */
static inline uint64_t variant_from_json(const json_t *text)
{
	return g_ascii_strtoull(json_string_value(text) ?: "", NULL, 16);
}

#endif
