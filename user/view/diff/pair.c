// SPDX-License-Identifier: GPL-2.0-only
/*
 * Pairs the functions of two profiles.
 *
 * An edit above a function changes its line, an edit in it changes its fingerprint, and a change of
 * alias may change its name. So the functions of each file are paired in rounds, from the best
 * evidence to the worst, and a round pairs two only if no other function could be meant. What is
 * left has neither its code nor a name of its own to go by. It is paired by its place between the
 * neighbours that have been paired.
 */
#include "view/diff/diff.h"
#include "view/tables.h"

/* A function with this many samples is not missing from the other side by chance. */
#define SURE_TO_BE_SEEN 10

struct entry {
	struct function function; /* with the path that its file has in the later profile */
	enum side side;
	uint64_t value; /* with its callees */
	struct entry *partner;
	uint32_t common;
};

/* The functions of one file and kind, in the order of their lines. */
struct group {
	GPtrArray *sides[SIDES];
};

enum evidence {
	SAME_CODE = 1 << 0, /* which may be no fingerprint on both sides, unless HAS_CODE */
	HAS_CODE = 1 << 1,
	SAME_TWIN = 1 << 2,
	SAME_LINE = 1 << 3,
	SAME_NAME = 1 << 4,
	HAS_NAME = 1 << 5,
	UNIQUE = 1 << 6, /* even among those that have been paired */
};

static void join(struct entry *a, struct entry *b)
{
	a->partner = b;
	b->partner = a;
}

static bool has_evidence(const struct function *function, unsigned int evidence)
{
	if (evidence & HAS_CODE && !function->fingerprint)
		return false;
	if (evidence & HAS_NAME && !*function->name)
		return false;
	return evidence & SAME_NAME || function->kind == FUNCTION_SOURCE;
}

static uint64_t key_of(const struct function *function, unsigned int evidence)
{
	uint64_t key = row_id(0, evidence & SAME_CODE ? function->fingerprint : 0);

	key = row_id(key, evidence & SAME_TWIN ? function->twin : 0);
	key = row_id(key, evidence & SAME_LINE ? function->line : 0);
	return row_id_of_text(key, evidence & SAME_NAME ? function->name : "");
}

/* Maps each key to the function that has it, or to NULL if several do. */
static GHashTable *index_by(GPtrArray *entries, unsigned int evidence)
{
	GHashTable *index = g_hash_table_new(NULL, NULL);

	for_each_pointer(struct entry, entry, entries) {
		void *key = GSIZE_TO_POINTER(key_of(&entry->function, evidence));

		if (has_evidence(&entry->function, evidence) &&
		    (!entry->partner || evidence & UNIQUE))
			g_hash_table_insert(index, key,
					    g_hash_table_contains(index, key) ? NULL : entry);
	}
	return index;
}

static void pair_by(const struct group *group, unsigned int evidence)
{
	g_autoptr(GHashTable) earlier = index_by(group->sides[BEFORE], evidence);
	g_autoptr(GHashTable) later = index_by(group->sides[AFTER], evidence);
	GHashTableIter each;
	struct entry *old;
	void *key;

	g_hash_table_iter_init(&each, earlier);
	while (g_hash_table_iter_next(&each, &key, (void **)&old)) {
		struct entry *new = g_hash_table_lookup(later, key);

		if (old && new && !old->partner && !new->partner)
			join(old, new);
	}
}

/*
 * Whether two functions in one place may be the same. Other code under another name has replaced
 * the old function. Without fingerprints, another name is more likely to be another alias.
 */
static bool may_be_same(const struct function *old, const struct function *new)
{
	if (!*old->name || !*new->name || !strcmp(old->name, new->name))
		return true;
	return !(old->fingerprint && new->fingerprint) && !function_name_is_identity(old) &&
	       !function_name_is_identity(new);
}

/* The unpaired functions between two paired ones. An end is NULL at the end of the file. */
struct gap {
	const struct entry *above, *below; /* of the earlier side */
	GPtrArray *sides[SIDES];
	bool is_stripped, is_unedited; /* of the whole file */
};

static int64_t shift_of(const struct entry *old)
{
	return old ? (int64_t)old->partner->function.line - old->function.line : 0;
}

/* Pairs functions that have moved by just as many lines as a neighbour. */
static void pair_by_shift(const struct gap *gap, int64_t shift)
{
	g_autoptr(GHashTable) earlier = index_by(gap->sides[BEFORE], SAME_LINE);
	g_autoptr(GHashTable) later = index_by(gap->sides[AFTER], SAME_LINE);

	for_each_pointer(struct entry, old, gap->sides[BEFORE]) {
		struct function moved = { .line = old->function.line + shift };
		void *own = GSIZE_TO_POINTER(key_of(&old->function, SAME_LINE));
		struct entry *new =
			g_hash_table_lookup(later, GSIZE_TO_POINTER(key_of(&moved, SAME_LINE)));

		if (new &&g_hash_table_lookup(earlier, own) == old &&
		    may_be_same(&old->function, &new->function))
			join(old, new);
	}
}

/* Pairs the busy functions in their order, if each side has as many and their names agree. */
static void pair_by_order(const struct gap *gap)
{
	g_autoptr(GPtrArray) old = g_ptr_array_new();
	g_autoptr(GPtrArray) new = g_ptr_array_new();

	for (int side = 0; side < SIDES; side++)
		for_each_pointer(struct entry, entry, gap->sides[side])
			if (!entry->partner && entry->value >= SURE_TO_BE_SEEN)
				g_ptr_array_add(side == BEFORE ? old : new, entry);
	if (old->len != new->len)
		return;
	for (guint i = 0; i < old->len; i++) {
		const struct entry *a = old->pdata[i], *b = new->pdata[i];

		if (strcmp(a->function.name, b->function.name) != 0)
			return;
	}
	for (guint i = 0; i < old->len; i++)
		join(old->pdata[i], new->pdata[i]);
}

/* A main chunk's fingerprint covers every function in its file. */
static bool is_unedited_chunk(const struct entry *old)
{
	return old->partner && !old->function.line && old->function.fingerprint &&
	       old->function.fingerprint == old->partner->function.fingerprint;
}

static void pair_gap(struct gap *gap, const struct group *group)
{
	uint32_t first = gap->above ? gap->above->partner->function.line : 0;
	uint32_t last = gap->below ? gap->below->partner->function.line : UINT32_MAX;
	bool kept_its_length = gap->below && shift_of(gap->above) == shift_of(gap->below);

	g_ptr_array_set_size(gap->sides[AFTER], 0);
	for_each_pointer(struct entry, new, group->sides[AFTER])
		if (!new->partner &&new->function.line >= first &&new->function.line <= last)
			g_ptr_array_add(gap->sides[AFTER], new);
	/* Order comes first, since a shift can put one namesake on the line that another had. */
	if (!gap->is_unedited && !kept_its_length)
		pair_by_order(gap);
	if (gap->is_stripped)
		return;
	pair_by_shift(gap, shift_of(gap->above));
	if (gap->below)
		pair_by_shift(gap, shift_of(gap->below));
}

static void pair_by_place(const struct group *group)
{
	g_autoptr(GPtrArray) earlier = g_ptr_array_new();
	g_autoptr(GPtrArray) later = g_ptr_array_new();
	struct gap gap = { .sides = { earlier, later } };
	GPtrArray *all = group->sides[BEFORE];
	const struct entry *last = all->pdata[all->len - 1];

	/* Stripped functions all have line 0, so they have no places, and no known main chunk. */
	gap.is_stripped = !last->function.line && last->function.fingerprint;
	gap.is_unedited = !gap.is_stripped && is_unedited_chunk(all->pdata[0]);
	for (guint i = 0; i <= all->len; i++) {
		struct entry *old = i < all->len ? all->pdata[i] : NULL;

		if (old && !old->partner) {
			g_ptr_array_add(earlier, old);
			continue;
		}
		if (old && !old->function.line)
			continue;
		gap.below = old;
		if (earlier->len)
			pair_gap(&gap, group);
		g_ptr_array_set_size(earlier, 0);
		gap.above = old;
	}
}

static int compare_lines(const void *left, const void *right)
{
	const struct entry *a = *(struct entry *const *)left, *b = *(struct entry *const *)right;

	return COMPARE(a->function.line, b->function.line);
}

static void pair_group(void *key, void *value, void *data)
{
	const struct group *group = value;
	const struct entry *any;

	if (!group->sides[BEFORE]->len || !group->sides[AFTER]->len)
		return;
	pair_by(group, HAS_CODE | SAME_CODE | SAME_TWIN | SAME_LINE | SAME_NAME);
	pair_by(group, HAS_CODE | SAME_CODE | HAS_NAME | SAME_NAME);
	pair_by(group, HAS_CODE | SAME_CODE | SAME_TWIN | SAME_LINE);
	/* A name goes before code that has moved, or two functions that swap work would hide it. */
	pair_by(group, HAS_NAME | SAME_NAME | UNIQUE);
	pair_by(group, HAS_CODE | SAME_CODE | SAME_TWIN);

	any = group->sides[BEFORE]->pdata[0];
	if (any->function.kind == FUNCTION_SOURCE) {
		g_ptr_array_sort(group->sides[BEFORE], compare_lines);
		g_ptr_array_sort(group->sides[AFTER], compare_lines);
		pair_by_place(group);
	}
	pair_by(group, SAME_CODE | SAME_TWIN | SAME_LINE | SAME_NAME);
}

static void group_free(void *data)
{
	struct group *group = data;

	g_ptr_array_unref(group->sides[BEFORE]);
	g_ptr_array_unref(group->sides[AFTER]);
	g_free(group);
}

static void add_to_group(GHashTable *groups, struct entry *entry)
{
	void *key = GSIZE_TO_POINTER(row_id_of_text(entry->function.kind, entry->function.file));
	struct group *group = g_hash_table_lookup(groups, key);

	if (!group) {
		group = g_new(struct group, 1);
		*group = (struct group){ { g_ptr_array_new(), g_ptr_array_new() } };
		g_hash_table_insert(groups, key, group);
	}
	g_ptr_array_add(group->sides[entry->side], entry);
}

/*
 * Interns a side's functions with their paths mapped, which may make one of several. Until the
 * pairing is done, diff->functions holds their ids in the result.
 */
static struct profile *map_functions(struct diff *diff, enum side side)
{
	const struct selection *selection = diff->sides[side];
	uint32_t slots = function_slots(selection->profile);
	struct profile *mapped = profile_new();

	diff->functions[side] = g_new(uint32_t, slots);
	for (uint32_t slot = 0; slot < slots; slot++) {
		struct function function = function_mapped(selection->labels, slot_function(slot));

		/* Folded stacks do not say what kind a function without a file is. */
		if (!*function.file && function.kind == FUNCTION_MARKER)
			function.kind = FUNCTION_BUILTIN;
		diff->functions[side][slot] = profile_function(mapped, &function);
	}
	return mapped;
}

static struct entry *make_entries(const struct diff *diff, enum side side,
				  const struct profile *mapped, GHashTable *moves)
{
	struct entry *entries = g_new0(struct entry, mapped->functions->len);
	g_autoptr(table_t) sampled = functions_table(diff->sides[side]);
	int total = table_column(sampled, "total");

	for (uint32_t id = 0; id < mapped->functions->len; id++) {
		struct function function = *profile_function_at(mapped, id);

		function.file = g_hash_table_lookup(moves, function.file) ?: function.file;
		entries[id] = (struct entry){ function, side };
	}
	for_each_row(row, sampled)
		entries[diff->functions[side][function_slot(row->subject)]].value +=
			row->cells[total].integer;
	return entries;
}

/* A pair is shown as it is in the later profile, which must have been added first. */
static void add_common(struct profile *common, struct entry *entry)
{
	struct function function = entry->function;
	uint32_t count = common->functions->len;

	if (entry->partner && entry->side == BEFORE) {
		entry->common = entry->partner->common;
		return;
	}
	if (entry->partner && !*function.name)
		function.name = entry->partner->function.name;
	/* What has gone must not merge with another function that now has its line. */
	function.name_rank = NAME_IS_IDENTITY;
	while ((entry->common = profile_function(common, &function)) < count)
		function.fingerprint = row_id(function.fingerprint, count);
}

void diff_pair_functions(struct diff *diff)
{
	g_autoptr(GHashTable) groups = g_hash_table_new_full(NULL, NULL, NULL, group_free);
	struct profile *mapped[SIDES] = { map_functions(diff, BEFORE), map_functions(diff, AFTER) };
	g_autoptr(GHashTable) moves = diff_find_moved_files(diff, mapped);
	struct entry *entries[SIDES];

	for (int side = 0; side < SIDES; side++) {
		entries[side] = make_entries(diff, side, mapped[side], moves);
		for (uint32_t id = 0; id < mapped[side]->functions->len; id++)
			add_to_group(groups, &entries[side][id]);
	}
	g_hash_table_foreach(groups, pair_group, NULL);

	diff->common = profile_new();
	for (int side = AFTER; side >= BEFORE; side--) {
		uint32_t *ids = diff->functions[side];

		for (uint32_t id = 0; id < mapped[side]->functions->len; id++)
			add_common(diff->common, &entries[side][id]);
		for (uint32_t slot = 0; slot < function_slots(diff->sides[side]->profile); slot++)
			ids[slot] = entries[side][ids[slot]].common;
	}
	for (int side = 0; side < SIDES; side++) {
		g_free(entries[side]);
		profile_free(mapped[side]);
	}
}
