// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds, among the aborts that were seen, the one that explains some interpreted code.
 *
 * Most aborts explain nothing: a trace that leaves its loop or meets an inner one is tried again,
 * and then usually compiles. Those count for less than aborts that will come back every time. And
 * an abort at blacklisted code only passes the blame on, so it is followed to the aborts for which
 * that code was blacklisted.
 */
#include "view/jit/seen.h"

#include "profile/variant.h"

#include <string.h>

/* Bounds the searches through facts, which come from a file and may be of any length. */
#define ABORTS_PER_FUNCTION 256

#define CAUSES_FOLLOWED 8
#define LASTING_WEIGHT 4

static uint64_t key_of(const char *file, uint32_t first_line, uint64_t variant)
{
	return row_id_of_text(row_id(variant, first_line), file);
}

uint64_t jit_function_key(const struct function *function)
{
	return key_of(function->file, function->line, function_variant(function));
}

bool jit_abort_is_local(enum jit_abort reason)
{
	switch (reason) {
	case JIT_ABORT_BLACKLISTED:
	case JIT_ABORT_BYTECODE:
	case JIT_ABORT_CALLEE_OFF:
	case JIT_ABORT_BUILTIN:
	case JIT_ABORT_MIXED_TABLE:
	case JIT_ABORT_C_CONVERSION:
	case JIT_ABORT_C_CALL:
		return true;
	default:
		return false;
	}
}

bool jit_is_tail_call(const struct jit_abort_seen *abort)
{
	const struct jit_place *start = &abort->start, *stop = &abort->stop;

	if (abort->reason != JIT_ABORT_LEFT_LOOP || strcmp(abort->kind, JIT_FROM_ROOT) != 0)
		return false;
	/* A loop may be on its function's first line, and is then most likely left there too. */
	return start->line && start->line == start->first_line &&
	       (stop->key != start->key || stop->line != start->line);
}

static bool is_lasting(const struct jit_abort_seen *abort)
{
	switch (abort->reason) {
	case JIT_ABORT_LEFT_LOOP:
		return jit_is_tail_call(abort);
	case JIT_ABORT_RETRY:
	case JIT_ABORT_INNER_LOOP:
	case JIT_ABORT_UNROLLED:
	case JIT_ABORT_DOWN_RECURSION:
	case JIT_ABORT_NEW_SYMBOL:
		return false;
	default:
		return true;
	}
}

static bool is_better(const struct jit_abort_seen *abort, const struct jit_abort_seen *best)
{
	if (!best)
		return true;
	/* UCLO closes the variables of a closure, so the FNEW that made it says more. */
	if (abort->stop.key == best->stop.key) {
		if (!strcmp(abort->detail, "FNEW") && !strcmp(best->detail, "UCLO"))
			return true;
		if (!strcmp(abort->detail, "UCLO") && !strcmp(best->detail, "FNEW"))
			return false;
	}
	return abort->count * (is_lasting(abort) ? LASTING_WEIGHT : 1) >
	       best->count * (is_lasting(best) ? LASTING_WEIGHT : 1);
}

static GPtrArray *aborts_of(const struct jit_seen *seen, uint32_t pid, uint64_t key)
{
	return g_hash_table_lookup(seen->by_function, GSIZE_TO_POINTER(row_id(key, pid)));
}

const struct jit_abort_seen *jit_seen_from(const struct jit_seen *seen, uint32_t pid, uint64_t key,
					   uint32_t line, const char *kind)
{
	const GPtrArray *aborts = aborts_of(seen, pid, key);
	const struct jit_abort_seen *best = NULL;

	if (!aborts)
		return NULL;
	for_each_pointer(const struct jit_abort_seen, abort, aborts)
		if (abort->start.key == key && abort->start.line == line &&
		    !strcmp(abort->kind, kind) && is_better(abort, best))
			best = abort;
	return best;
}

const struct jit_abort_seen *jit_seen_in(const struct jit_seen *seen, uint32_t pid, uint64_t key)
{
	const GPtrArray *aborts = aborts_of(seen, pid, key);
	const struct jit_abort_seen *caused = NULL, *suffered = NULL;

	if (!aborts)
		return NULL;
	for_each_pointer(const struct jit_abort_seen, abort, aborts) {
		bool is_caused = abort->stop.key == key && jit_abort_is_local(abort->reason) &&
				 abort->reason != JIT_ABORT_BLACKLISTED &&
				 abort->reason != JIT_ABORT_CALLEE_OFF;

		if (is_caused && is_better(abort, caused))
			caused = abort;
		if (abort->start.key == key && is_lasting(abort) && is_better(abort, suffered))
			suffered = abort;
	}
	return caused ?: suffered;
}

static const struct jit_abort_seen *find_first_cause(const struct jit_seen *seen,
						     const struct jit_abort_seen *abort)
{
	for (int step = 0; step < CAUSES_FOLLOWED; step++) {
		bool is_blacklisted = abort->reason == JIT_ABORT_BLACKLISTED;
		const struct jit_abort_seen *earlier;

		if (!is_blacklisted && abort->reason != JIT_ABORT_INNER_LOOP)
			break;
		earlier = jit_seen_from(seen, abort->pid, abort->stop.key, abort->stop.line,
					JIT_FROM_ROOT);
		if (!earlier || (!is_blacklisted && !is_lasting(earlier)))
			break;
		abort = earlier;
	}
	return abort;
}

static void index_abort(struct jit_seen *seen, struct jit_abort_seen *abort, uint64_t key)
{
	GPtrArray *aborts = aborts_of(seen, abort->pid, key);

	if (!aborts) {
		aborts = g_ptr_array_new();
		g_hash_table_insert(seen->by_function, GSIZE_TO_POINTER(row_id(key, abort->pid)),
				    aborts);
	}
	if (aborts->len < ABORTS_PER_FUNCTION)
		g_ptr_array_add(aborts, abort);
}

static struct jit_place read_place(const json_t *facts)
{
	struct jit_place place = { fact_text(facts, "file"), fact_number(facts, "at"),
				   fact_number(facts, "line"), .function = NO_FUNCTION };

	place.key = key_of(place.file, place.first_line,
			   variant_from_json(json_object_get(facts, "variant")));
	return place;
}

static void read_process(struct jit_seen *seen, uint32_t pid)
{
	const json_t *document = profile_fact(seen->selection->profile, ABORTS_TOPIC, pid);
	const json_t *entries = json_object_get(document, "aborts");

	for (size_t i = 0; i < json_array_size(entries); i++) {
		const json_t *entry = json_array_get(entries, i);
		const json_t *start = json_object_get(entry, "start");
		struct jit_abort_seen abort = {
			.pid = pid,
			.start = read_place(start),
			.stop = read_place(entry),
			.kind = fact_text(start, "kind"),
			.reason = MIN(fact_cell(entry, "reason"), JIT_ABORTS),
			.detail = fact_text(entry, "detail"),
			.count = fact_number(entry, "count"),
		};

		if (abort.count)
			g_ptr_array_add(seen->aborts, g_memdup2(&abort, sizeof(abort)));
	}
}

static void find_function(const struct profile *profile, GHashTable *ids, struct jit_place *place)
{
	void *found;

	if (!g_hash_table_lookup_extended(ids, GSIZE_TO_POINTER(place->key), NULL, &found))
		return;
	place->function = GPOINTER_TO_UINT(found);
	if (place->function != NO_FUNCTION)
		place->key = jit_function_key(profile_function_at(profile, place->function));
}

/* Gives the places their functions in the profile, and their files the names that those have. */
static void find_functions(struct jit_seen *seen)
{
	const struct profile *profile = seen->selection->profile;
	g_autoptr(GHashTable) ids = g_hash_table_new(NULL, NULL);

	for (uint32_t id = 0; id < profile->functions->len; id++) {
		const struct function *function = profile_function_at(profile, id);
		void *loose = GSIZE_TO_POINTER(key_of(function->file, function->line, 0));
		bool is_shared = g_hash_table_contains(ids, loose);

		if (function->kind != FUNCTION_SOURCE)
			continue;
		/* A place with no variant is found only if one function starts on its line. */
		g_hash_table_insert(ids, loose, GUINT_TO_POINTER(is_shared ? NO_FUNCTION : id));
		g_hash_table_insert(ids, GSIZE_TO_POINTER(jit_function_key(function)),
				    GUINT_TO_POINTER(id));
		g_hash_table_insert(seen->short_files, (char *)function->file,
				    (char *)function_short_file(seen->selection->labels, id));
	}
	for_each_pointer(struct jit_abort_seen, abort, seen->aborts) {
		find_function(profile, ids, &abort->start);
		find_function(profile, ids, &abort->stop);
	}
}

struct jit_seen *jit_seen_new(const struct selection *selection)
{
	struct jit_seen *seen = g_new(struct jit_seen, 1);

	*seen = (struct jit_seen){
		.selection = selection,
		.aborts = g_ptr_array_new_with_free_func(g_free),
		.by_function =
			g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref),
		.short_files = g_hash_table_new(g_str_hash, g_str_equal),
	};
	for_each_process(process, selection->profile)
		if (selection_has_pid(selection, process->pid))
			read_process(seen, process->pid);
	if (seen->aborts->len)
		find_functions(seen);
	for_each_pointer(struct jit_abort_seen, abort, seen->aborts) {
		index_abort(seen, abort, abort->start.key);
		if (abort->stop.key != abort->start.key)
			index_abort(seen, abort, abort->stop.key);
	}
	for_each_pointer(struct jit_abort_seen, abort, seen->aborts)
		abort->first_cause = find_first_cause(seen, abort);
	return seen;
}

void jit_seen_free(struct jit_seen *seen)
{
	g_ptr_array_unref(seen->aborts);
	g_hash_table_unref(seen->by_function);
	g_hash_table_unref(seen->short_files);
	g_free(seen);
}

char *jit_place_text(const struct jit_seen *seen, const struct jit_place *place)
{
	const char *known = g_hash_table_lookup(seen->short_files, place->file);
	const char *path = function_labels_map_path(seen->selection->labels, place->file);
	const char *slash = strrchr(path, '/');
	const char *file = known ?: slash ? slash + 1 : path;

	if (!*place->file)
		return g_strdup("an unknown place");
	if (place->line)
		return g_strdup_printf("%s:%u", file, place->line);
	/* Stripped code has no lines. */
	if (place->function != NO_FUNCTION)
		return g_strdup(function_label(seen->selection->labels, place->function));
	return g_strdup(file);
}

char *jit_place_function(const struct jit_seen *seen, const struct jit_place *place)
{
	struct jit_place header = *place;

	if (place->function != NO_FUNCTION)
		return g_strdup(function_label(seen->selection->labels, place->function));
	header.line = place->first_line;
	return jit_place_text(seen, &header);
}
