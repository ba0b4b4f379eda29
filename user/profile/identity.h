/* SPDX-License-Identifier: GPL-2.0-only */
/* Ids that let a row be recognised in a later selection, whatever its place there. */
#ifndef PROFILE_IDENTITY_H
#define PROFILE_IDENTITY_H

#include <glib.h>
#include <stdint.h>
#include <string.h>

/* Hashes the id of a row's parent, or 0, with a value that tells the row from its siblings. */
static inline uint64_t row_id(uint64_t parent, uint64_t own)
{
	uint64_t id = (parent * 0xff51afd7ed558ccd + own + 1) * 0x9e3779b97f4a7c15;

	return id ^ id >> 32;
}

static inline uint64_t row_id_of_text(uint64_t parent, const char *text)
{
	uint64_t id = row_id(parent, 0);

	for (; *text; text++)
		id = row_id(id, (unsigned char)*text);
	return id;
}

static inline uint64_t row_id_of_bytes(uint64_t id, const uint8_t *bytes, size_t size)
{
	for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
		uint64_t word = 0;

		memcpy(&word, bytes + at, MIN(size - at, sizeof(word)));
		id = row_id(id, word);
	}
	return id;
}

/* Two ids as one key of a GHashTable, with nothing to allocate. */
static inline void *pack_pair(uint32_t high, uint32_t low)
{
	return GSIZE_TO_POINTER((uint64_t)high << 32 | low);
}

static inline guint hash_packed_pair(const void *key)
{
	return row_id(0, GPOINTER_TO_SIZE(key));
}

#endif
