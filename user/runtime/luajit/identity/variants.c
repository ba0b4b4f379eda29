// SPDX-License-Identifier: GPL-2.0-only
/*
 * Decides which function a prototype is, although code comes and goes while it is read.
 *
 * A sample carries only the header of a prototype. The rest is read afterwards, when the collector
 * may have freed it and other objects may lie where its constants were. So a fingerprint is trusted
 * only if the prototype was still alive once it had been taken. Those are remembered by the shape
 * of the header. A prototype that died too soon is taken for the one function that has had its
 * shape, if there is just one.
 *
 * A template's next chunk may have the very header of its last, at the same address, so that the
 * cache of prototypes sees no change. To notice that, fingerprints are taken again from time to
 * time; and at every sample, for a shape to which it has happened.
 */
#include "runtime/luajit/identity/identity.h"

#include "profile/variant.h"

#define SHAPES_MAX 16384
#define CHECK_PARTS 500 /* checks take one part in this many of the time */
#define CHECK_INTERVAL_NS (20 * NSEC_PER_MSEC)

struct shape {
	uint64_t fingerprint; /* with twin, of the first function that had it */
	uint16_t twin;
	bool is_shared; /* by several functions */
	bool is_swapped;
};

struct lj_variants {
	GHashTable *shapes;
	struct throttle checks;
};

struct lj_variants *lj_variants_new(void)
{
	struct lj_variants *variants = g_new0(struct lj_variants, 1);

	variants->shapes = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return variants;
}

void lj_variants_free(struct lj_variants *variants)
{
	g_hash_table_unref(variants->shapes);
	g_free(variants);
}

static uint64_t hash_shape(const struct lj_proto *proto)
{
	const struct lj_proto_identity *is = &proto->is;
	const uint32_t fields[] = { is->instructions, is->objects,    is->size,	     is->first_line,
				    is->line_count,   is->parameters, is->frame_size };
	uint64_t hash = row_id_of_text(0, proto->function.file);

	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
		hash = row_id(hash, fields[i]);
	return hash;
}

/* GCState.currentwhite as it is now, or 0 if it is not known which VM the view is about. */
static uint8_t current_white(const struct lj_view *at_sample)
{
	const struct lj_view *live = LJ_VIEW(MEMORY_LIVE(at_sample->process, NULL));
	const struct vmtop_record *record = at_sample->memory->copies;
	uint64_t global = record ? record->lua.vm.global : 0;

	if (at_sample->state->vms->len == 1)
		global = lj_vm_at(at_sample, 0)->config.global;
	return global ? lj_collector_read(live, global).white : 0;
}

/* Strings are swept first, so a prototype that is dead but still there may have lost constants. */
static bool is_alive(const struct lj_view *at_sample, const struct lj_proto *proto)
{
	const struct lj_view *live = LJ_VIEW(MEMORY_LIVE(at_sample->process, NULL));
	uint8_t white = current_white(at_sample);

	return !(white & LJ_CLOSING) && !lj_is_dead(live, proto->address, white) &&
	       lj_proto_is_there(live, proto);
}

static bool is_of_shape(const struct function *function, const struct shape *shape)
{
	return function->fingerprint == shape->fingerprint && function->twin == shape->twin;
}

static void remember(struct lj_variants *variants, const struct lj_proto *proto)
{
	const struct function *function = &proto->function;
	struct shape *shape = g_hash_table_lookup(variants->shapes, GSIZE_TO_POINTER(proto->shape));

	if (shape) {
		if (!is_of_shape(function, shape))
			shape->is_shared = true;
		return;
	}
	if (g_hash_table_size(variants->shapes) >= SHAPES_MAX)
		g_hash_table_remove_all(variants->shapes);
	shape = g_new(struct shape, 1);
	*shape = (struct shape){ function->fingerprint, function->twin };
	g_hash_table_insert(variants->shapes, GSIZE_TO_POINTER(proto->shape), shape);
}

static void take_variant(const struct lj_view *lua, uint8_t white, struct lj_proto *proto)
{
	struct function *function = &proto->function;

	function->fingerprint = lj_fingerprint(lua, proto);
	function->twin = 0;
	if (function->fingerprint)
		function->twin = lj_hash_captures(lua->layout, proto) +
				 lj_count_twins_before(lua, proto, white);
}

/*
 * A prototype may have died and a like one taken its place while it was read, and then what was
 * read may be a mixture. So a second function of one shape must read the same a second time.
 */
static bool reads_the_same_again(const struct lj_view *at_sample, const struct lj_proto *proto)
{
	const struct lj_view *lua = LJ_VIEW(MEMORY_NOW(at_sample->process));
	struct lj_proto again;

	if (!lj_proto_copy(lua, proto->address, &again))
		return false;
	take_variant(lua, current_white(at_sample), &again);
	g_free(again.bytes);
	return function_variant(&again.function) == function_variant(&proto->function);
}

/* lua_close() frees everything but makes nothing, so whatever can still be read then is right. */
static bool is_closing(const struct lj_view *at_sample)
{
	uint8_t white = current_white(at_sample);

	return !white || white & LJ_CLOSING;
}

void lj_identify(const struct lj_view *at_sample, struct lj_variants *variants,
		 struct lj_proto *proto)
{
	const struct lj_view *lua = LJ_VIEW(MEMORY_WITHOUT_COPIES(at_sample->memory));
	struct function *function = &proto->function;
	const struct shape *shape;
	bool is_expected;

	proto->shape = hash_shape(proto);
	proto->checked_ns = lua->memory->moment_ns;
	shape = g_hash_table_lookup(variants->shapes, GSIZE_TO_POINTER(proto->shape));
	take_variant(lua, current_white(at_sample), proto);
	is_expected = !shape || is_of_shape(function, shape);
	if (function->fingerprint && (is_expected || reads_the_same_again(at_sample, proto)) &&
	    is_alive(at_sample, proto))
		return remember(variants, proto);
	if (function->fingerprint && is_closing(at_sample))
		return;
	if (shape && (is_expected || !shape->is_shared)) {
		function->fingerprint = shape->fingerprint;
		function->twin = shape->twin;
		return;
	}
	function->fingerprint = function->twin = 0;
	/* Stripped code has no line, so nothing says which function of its chunk it may be. */
	function->is_unread = proto->is.lines;
}

static bool has_other_code(const struct lj_view *at_sample, const struct lj_proto *proto)
{
	const struct lj_view *lua = LJ_VIEW(MEMORY_WITHOUT_COPIES(at_sample->memory));
	struct lj_proto now;
	uint64_t fingerprint;

	if (!lj_proto_copy(lua, proto->address, &now))
		return false;
	fingerprint = lj_fingerprint(lua, &now);
	g_free(now.bytes);
	return fingerprint && fingerprint != proto->function.fingerprint &&
	       is_alive(at_sample, proto);
}

bool lj_was_swapped(const struct lj_view *at_sample, struct lj_variants *variants,
		    struct lj_proto *proto)
{
	uint64_t moment_ns = at_sample->memory->moment_ns;
	struct shape *shape;
	bool is_swapped;

	if (!proto->shape || moment_ns <= proto->checked_ns)
		return false;
	shape = g_hash_table_lookup(variants->shapes, GSIZE_TO_POINTER(proto->shape));
	if (shape && shape->is_swapped) {
		proto->checked_ns = moment_ns;
		return has_other_code(at_sample, proto);
	}
	/* Those of a stack take turns, as the one that was checked last must wait the longest. */
	if (moment_ns - proto->checked_ns < CHECK_INTERVAL_NS ||
	    !throttle_allows(&variants->checks, CHECK_PARTS))
		return false;
	proto->checked_ns = moment_ns;
	throttle_begin(&variants->checks);
	is_swapped = has_other_code(at_sample, proto);
	throttle_end(&variants->checks);
	if (is_swapped && shape)
		shape->is_swapped = true;
	return is_swapped;
}
