// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds the files that have moved between two profiles, as in a checkout in another folder.
 *
 * Only a file that one side lacks can have moved. A fingerprint that is in just one such file on
 * each side is a vote that the two are the same. Where the sides have no file in common, so is a
 * name of a function, in files of the same base name. The paths of a pair then show which folder
 * has moved, and that pairs its other files, however much they were edited.
 */
#include "view/diff/diff.h"

/* With fewer votes, two files may only have some boilerplate in common. */
#define VOTES_TO_RENAME 2

struct search {
	struct diff *diff;
	struct profile *const *profiles;
	GHashTable *files[SIDES];  /* sets of paths */
	GHashTable *moves, *taken; /* the result, and the set of its values */
};

struct candidate {
	const char *paths[SIDES];
	unsigned int votes;
};

/* The files that have a fingerprint or a name. */
struct witness {
	const char *paths[SIDES];
	bool ambiguous;
};

static const char *base_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}

static bool is_lone(const struct search *search, enum side side, const char *path)
{
	return g_hash_table_contains(search->files[side], path) &&
	       !g_hash_table_contains(search->files[!side], path);
}

static void find_files(struct search *search)
{
	bool any_shared = false;

	for (int side = 0; side < SIDES; side++) {
		search->files[side] = g_hash_table_new(g_str_hash, g_str_equal);
		for_each_item(const struct function, function, search->profiles[side]->functions) {
			if (function->kind != FUNCTION_SOURCE || !*function->file)
				continue;
			g_hash_table_add(search->files[side], (char *)function->file);
			any_shared |= side == AFTER && !is_lone(search, side, function->file);
		}
	}
	search->diff->shares_files = any_shared || !g_hash_table_size(search->files[BEFORE]) ||
				     !g_hash_table_size(search->files[AFTER]);
}

static void add_witness(GHashTable *witnesses, uint64_t key, enum side side, const char *path)
{
	struct witness *witness = g_hash_table_lookup(witnesses, GSIZE_TO_POINTER(key));

	if (!witness) {
		witness = g_new0(struct witness, 1);
		g_hash_table_insert(witnesses, GSIZE_TO_POINTER(key), witness);
	}
	/* A profile's paths are interned. */
	witness->ambiguous |= witness->paths[side] && witness->paths[side] != path;
	witness->paths[side] = path;
}

static GHashTable *find_witnesses(const struct search *search)
{
	GHashTable *witnesses = g_hash_table_new_full(NULL, NULL, NULL, g_free);

	for (int side = 0; side < SIDES; side++) {
		for_each_item(const struct function, function, search->profiles[side]->functions) {
			uint64_t base = row_id_of_text(0, base_name(function->file));

			if (!is_lone(search, side, function->file))
				continue;
			if (function->fingerprint)
				add_witness(witnesses, function->fingerprint, side, function->file);
			if (!search->diff->shares_files)
				add_witness(witnesses, row_id_of_text(base, function->name), side,
					    function->file);
		}
	}
	return witnesses;
}

static int compare_paths(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return strcmp(a->paths[BEFORE], b->paths[BEFORE]) ?:
							    strcmp(a->paths[AFTER], b->paths[AFTER]);
}

static int most_votes_first(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return COMPARE(b->votes, a->votes);
}

static GArray *count_votes(const struct search *search)
{
	g_autoptr(GHashTable) witnesses = find_witnesses(search);
	GArray *candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate));
	struct candidate *all;
	struct witness *witness;
	GHashTableIter each;
	guint kept = 0;

	g_hash_table_iter_init(&each, witnesses);
	while (g_hash_table_iter_next(&each, NULL, (void **)&witness)) {
		struct candidate vote = { { witness->paths[BEFORE], witness->paths[AFTER] }, 1 };

		if (!witness->ambiguous && vote.paths[BEFORE] && vote.paths[AFTER])
			g_array_append_val(candidates, vote);
	}
	g_array_sort(candidates, compare_paths);
	all = (void *)candidates->data;
	for (guint i = 0; i < candidates->len; i++) {
		if (kept && !compare_paths(&all[kept - 1], &all[i]))
			all[kept - 1].votes++;
		else
			all[kept++] = all[i];
	}
	g_array_set_size(candidates, kept);
	g_array_sort(candidates, most_votes_first);
	return candidates;
}

static bool is_free(const struct search *search, const char *old, const char *new)
{
	return is_lone(search, BEFORE, old) && is_lone(search, AFTER, new) &&
	       !g_hash_table_contains(search->moves, old) &&
	       !g_hash_table_contains(search->taken, new);
}

static void move_file(struct search *search, const char *old, const char *new)
{
	char *kept = g_hash_table_lookup(search->files[AFTER], new);

	g_hash_table_insert(search->moves, (char *)old, kept);
	g_hash_table_add(search->taken, kept);
}

/* The length of the whole folders and the base name in which both paths end. */
static size_t common_end(const char *old, const char *new)
{
	size_t old_length = strlen(old), new_length = strlen(new), whole = 0;

	for (size_t n = 1; n <= MIN(old_length, new_length); n++) {
		const char *a = old + old_length - n, *b = new + new_length - n;

		if (*a != *b)
			break;
		if ((a == old || a[-1] == '/') && (b == new || b[-1] == '/'))
			whole = n;
	}
	return whole;
}

static gboolean is_under(void *path, void *same, void *folder)
{
	return g_str_has_prefix(path, folder);
}

/*
 * Whether the folder around @folder has files that both sides share. Then it is more likely one of
 * several plugins, each of which has an init.lua, than a checkout.
 */
static bool is_among_shared(const struct search *search, const char *folder)
{
	g_autofree char *path = g_canonicalize_filename("..", *folder == '/' ? folder : "/");
	g_autofree char *around = g_strconcat(path, "/", NULL);
	GHashTableIter each;
	const char *file;

	g_hash_table_iter_init(&each, search->files[BEFORE]);
	while (g_hash_table_iter_next(&each, (void **)&file, NULL))
		if (g_str_has_prefix(file, around) && !is_lone(search, BEFORE, file))
			return true;
	return false;
}

/* A folder has not moved if the other side has files in it too. */
static bool move_folder(struct search *search, char *const folders[SIDES])
{
	GHashTableIter each;
	const char *old;

	if (g_hash_table_find(search->files[AFTER], is_under, folders[BEFORE]) ||
	    g_hash_table_find(search->files[BEFORE], is_under, folders[AFTER]))
		return false;
	g_hash_table_iter_init(&each, search->files[BEFORE]);
	while (g_hash_table_iter_next(&each, (void **)&old, NULL)) {
		g_autofree char *new = NULL;

		if (!g_str_has_prefix(old, folders[BEFORE]))
			continue;
		new = g_strconcat(folders[AFTER], old + strlen(folders[BEFORE]), NULL);
		if (is_free(search, old, new))
			move_file(search, old, new);
	}
	return true;
}

static void note_move(struct diff *diff, const char *old, const char *new)
{
	if (diff->moved[BEFORE])
		return;
	diff->moved[BEFORE] = g_strdup(old);
	diff->moved[AFTER] = g_strdup(new);
}

static void try_candidate(struct search *search, const struct candidate *candidate)
{
	const char *old = candidate->paths[BEFORE], *new = candidate->paths[AFTER];
	size_t end = common_end(old, new);
	g_autofree char *from = g_strndup(old, strlen(old) - end);
	g_autofree char *to = g_strndup(new, strlen(new) - end);

	if (!is_free(search, old, new))
		return;
	if (candidate->votes < VOTES_TO_RENAME && is_among_shared(search, from))
		return;
	if (end && move_folder(search, (char *[]){ from, to })) {
		note_move(search->diff, from, to);
	} else if (candidate->votes >= VOTES_TO_RENAME || !search->diff->shares_files) {
		move_file(search, old, new);
		note_move(search->diff, old, new);
	}
}

GHashTable *diff_find_moved_files(struct diff *diff, struct profile *const profiles[SIDES])
{
	g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
	struct search search = { diff, profiles, .moves = g_hash_table_new(g_str_hash, g_str_equal),
				 .taken = taken };
	g_autoptr(GArray) candidates = NULL;

	find_files(&search);
	candidates = count_votes(&search);
	for_each_item(const struct candidate, candidate, candidates)
		try_candidate(&search, candidate);
	g_hash_table_unref(search.files[BEFORE]);
	g_hash_table_unref(search.files[AFTER]);
	return search.moves;
}
