// SPDX-License-Identifier: GPL-2.0-only
/*
 * Two functions of one chunk may have the very same code, and start on one line or be stripped.
 * Then only their order in the source tells them apart. Their parent lists them in that order, but
 * nothing leads to a parent, and a module's is soon collected.
 *
 * The collector's list has the order too. Each object's nextgc is the last one that was made before
 * it and is still there, and loading a chunk makes only prototypes, tables and cdata (lj_parse.c and
 * lj_bcread.c; strings are listed elsewhere). So the list leads from a prototype through those that
 * come before it in its chunk. An earlier load of the same chunk lies beyond the closures which
 * keep that one alive, and the search ends at the first of these.
 */
#include "runtime/luajit/identity/identity.h"

#include "runtime/luajit/collector.h"
#include "runtime/luajit/heap/shape.h"

#define STEPS_MAX 4096
#define COMPARISONS_MAX 64

bool lj_is_dead(const struct lj_view *lua, uint64_t object, uint8_t white)
{
	return white && memory_number(lua->memory, object + LJ_OBJECT_MARKS(lua->layout), 1) &
				~white & LJ_WHITES;
}

/* A prototype is made at its last line, so those before it end no later. */
static bool may_follow_twin(const struct lj_proto_identity *is,
			    const struct lj_proto_identity *other)
{
	uint32_t last_line = other->first_line + other->line_count;

	if (other->chunk_name != is->chunk_name || !other->lines != !is->lines)
		return false;
	return !is->lines || (other->first_line && last_line >= is->first_line &&
			      last_line <= is->first_line + is->line_count);
}

static bool has_same_code(const struct lj_view *lua, uint64_t address, const struct lj_proto *proto)
{
	struct lj_proto other;
	bool is_same;

	if (!lj_proto_copy(lua, address, &other))
		return false;
	is_same = lj_hash_captures(lua->layout, &other) == lj_hash_captures(lua->layout, proto) &&
		  lj_fingerprint(lua, &other) == proto->function.fingerprint;
	g_free(other.bytes);
	return is_same;
}

unsigned int lj_count_twins_before(const struct lj_view *lua, const struct lj_proto *proto,
				   uint8_t white)
{
	const struct lj_proto_identity *is = &proto->is;
	unsigned int twins = 0, comparisons = 0;
	uint64_t object = proto->address;

	for (unsigned int step = 0; step < STEPS_MAX && comparisons < COMPARISONS_MAX; step++) {
		struct lj_proto_identity other;

		object = lj_read_ref(lua, object);
		if (lj_is(lua, object, LJ_TABLE) || lj_is(lua, object, LJ_CDATA))
			continue;
		if (!lj_proto_read_identity(lua, object, &other) || !may_follow_twin(is, &other))
			break;
		if (other.first_line != is->first_line || other.instructions != is->instructions ||
		    other.objects != is->objects || lj_is_dead(lua, object, white))
			continue;
		comparisons++;
		twins += has_same_code(lua, object, proto);
	}
	return twins;
}
