// SPDX-License-Identifier: GPL-2.0-only
/*
 * Charges the time in the interpreter and the compiler to the obstacles that account for it.
 *
 * An obstacle (profile/jit_facts.h) keeps a range of a function's lines from being compiled. Each
 * sample is charged to the obstacle that best fits its innermost line. If there is none, the cause
 * is inferred: the VM keeps flushing, or the caller has an obstacle, or it is unknown. Some aborts
 * say only that a callee was to blame. For those, each sample under the caller votes, with its
 * value, for the nearest callee that has an obstacle of its own. The callee with the most votes is
 * named.
 */
#include "view/jit/jit.h"

#include <string.h>

/* These bound the searches through facts, which come from a file and may be of any length. */
#define FUNCTIONS_READ 1024
#define OBSTACLES_READ 64

/* How many callers of the innermost function a sample votes in. */
#define CALLERS_BLAMED 4

/* All code starts out interpreted, so with no obstacle it takes this much to be listed. */
#define UNEXPLAINED_PERCENT 1
#define UNEXPLAINED_SAMPLES 5

enum {
	SHARE,
	VALUE,
	FUNCTION,
	REASON = FUNCTION + FUNCTION_CELLS,
	CAUSE,
	ABORT,
	FROM,
	TO,
	REMEDY
};

static const struct column columns[] = { [SHARE] = { "share", "Share", COLUMN_PERCENT },
					 [VALUE] = { "samples", NULL, COLUMN_VALUE },
					 FUNCTION_COLUMNS("Function"),
					 [REASON] = { "reason", "Reason", COLUMN_TEXT },
					 [CAUSE] = { "cause", "Cause", COLUMN_TEXT, FOR_PROGRAMS },
					 [ABORT] = { "abort", "Abort", COLUMN_TEXT, FOR_PROGRAMS },
					 [FROM] = { "from_line", "From", COLUMN_ID, FOR_PROGRAMS },
					 [TO] = { "to_line", "To", COLUMN_ID, FOR_PROGRAMS },
					 [REMEDY] = { "remedy", "Remedy", COLUMN_TEXT,
						      FOR_PROGRAMS },
					 { "states", "States", COLUMN_MIX, FOR_PROGRAMS },
					 {} };

/* One function's time under one cause, in all processes. */
struct charge {
	uint64_t id;
	uint32_t function;
	const char *cause;
	const json_t *obstacle;
	struct tally tally;
	const struct charge *other; /* the callee or caller with the most votes */
	uint64_t other_votes;
};

struct work {
	const struct selection *selection;
	GHashTable *obstacles; /* by pid and function, an array or NULL */
	GHashTable *charges;   /* by id */
	GHashTable *votes;     /* by a hash of two charges' ids */
};

static bool fact_is_of(const json_t *entry, const struct function *function)
{
	return function->kind == FUNCTION_SOURCE && fact_number(entry, "line") == function->line &&
	       !strcmp(fact_text(entry, "file"), function->file) &&
	       (function->line || !strcmp(fact_text(entry, "name"), function->name));
}

static const json_t *obstacles_of(struct work *work, uint32_t pid, uint32_t function)
{
	const struct profile *profile = work->selection->profile;
	const json_t *entries;
	void *found = NULL;

	if (g_hash_table_lookup_extended(work->obstacles, pack_pair(pid, function), NULL, &found))
		return found;
	entries = json_object_get(profile_fact(profile, JIT_TOPIC, pid), "functions");
	for (size_t i = 0; !found && i < MIN(json_array_size(entries), FUNCTIONS_READ); i++)
		if (fact_is_of(json_array_get(entries, i), profile_function_at(profile, function)))
			found = json_object_get(json_array_get(entries, i), "obstacles");
	g_hash_table_insert(work->obstacles, pack_pair(pid, function), found);
	return found;
}

static bool is_builtin_call(const json_t *obstacle)
{
	return has_cause(obstacle, JIT_STITCHED) || has_cause(obstacle, JIT_UNSTITCHED);
}

/*
 * Ranks the obstacles that cover @line; the lowest fits best. In order of weight: a loop beats a
 * whole function, a short range beats a long one, a blacklisting beats other causes and a mere
 * abort comes last, and then the obstacle that starts closest before the line wins.
 */
static uint64_t obstacle_rank(const json_t *obstacle, uint32_t line)
{
	uint32_t extent = fact_number(obstacle, "to") - fact_number(obstacle, "from");
	uint64_t doubt = 1;

	if (has_cause(obstacle, JIT_BLACKLISTED))
		doubt = 0;
	else if (has_cause(obstacle, JIT_ABORTED))
		doubt = 2;

	return (uint64_t)!fact_holds(obstacle, "loop") << 62 | (uint64_t)extent << 24 |
	       doubt << 16 | (uint16_t)(line - fact_number(obstacle, "line"));
}

/* Without a line, as under the poll back end, every obstacle of the function is a candidate. */
static const json_t *obstacle_at(const json_t *obstacles, uint32_t line)
{
	const json_t *best = NULL;

	for (size_t i = 0; i < MIN(json_array_size(obstacles), OBSTACLES_READ); i++) {
		const json_t *obstacle = json_array_get(obstacles, i);

		if (line &&
		    (line < fact_number(obstacle, "from") || line > fact_number(obstacle, "to")))
			continue;
		if (!best || obstacle_rank(obstacle, line) < obstacle_rank(best, line))
			best = obstacle;
	}
	return best;
}

static const json_t *frame_obstacle(struct work *work, uint32_t pid, const struct frame *frame)
{
	const json_t *obstacles = obstacles_of(work, pid, frame->function);
	const json_t *obstacle = obstacle_at(obstacles, frame->line);
	uint32_t inner = fact_number(obstacle, "inner");

	/* Code that is blacklisted because of an inner loop is charged to that loop's obstacle. */
	return (inner ? obstacle_at(obstacles, inner) : NULL) ?: obstacle;
}

static struct charge *find_charge(struct work *work, uint32_t function, const char *cause,
				  const json_t *obstacle)
{
	uint32_t line = fact_number(obstacle, "at") ?: fact_number(obstacle, "line");
	uint64_t id = row_id(function_id(work->selection->labels, function), line);
	struct charge *charge;

	id = row_id_of_text(row_id(id, fact_number(obstacle, "abort")), cause);
	id = row_id_of_text(id, fact_text(obstacle, "callee"));
	charge = g_hash_table_lookup(work->charges, &id);
	if (!charge) {
		charge = g_memdup2(&(struct charge){ id, function, cause, obstacle },
				   sizeof(*charge));
		g_hash_table_add(work->charges, charge);
	}
	/* One bytecode can stop both a loop and its function. Prefer to name the loop. */
	if (fact_holds(obstacle, "loop") && !fact_holds(charge->obstacle, "loop"))
		charge->obstacle = obstacle;
	return charge;
}

static struct charge *frame_charge(struct work *work, uint32_t pid, uint32_t stack)
{
	const struct frame *frame = stack ? stack_frame(work->selection->profile, stack) : NULL;
	const json_t *obstacle = frame ? frame_obstacle(work, pid, frame) : NULL;

	if (!obstacle)
		return NULL;
	return find_charge(work, frame->function, fact_text(obstacle, "cause"), obstacle);
}

static void vote(struct work *work, struct charge *charge, const struct charge *other,
		 uint64_t value)
{
	void *key = GSIZE_TO_POINTER(row_id(charge->id, other->id));
	uint64_t votes = GPOINTER_TO_SIZE(g_hash_table_lookup(work->votes, key)) + value;

	g_hash_table_insert(work->votes, key, GSIZE_TO_POINTER(votes));
	if (votes > charge->other_votes) {
		charge->other = other;
		charge->other_votes = votes;
	}
}

/* The VM does not say which callee stopped a trace, but the stacks show the candidates. */
static void blame_callees(struct work *work, const struct bucket *bucket, uint32_t stack)
{
	const struct profile *profile = work->selection->profile;
	const struct charge *callee = NULL;

	for (int depth = 0; stack && depth <= CALLERS_BLAMED; depth++) {
		struct charge *charge = frame_charge(work, bucket->labels.pid, stack);

		if (charge && callee && callee->function != charge->function &&
		    jit_blames_callee(charge->obstacle))
			vote(work, charge, callee, bucket->value);
		if (charge && !is_builtin_call(charge->obstacle))
			callee = charge;
		stack = source_stack(profile, stack_parent(profile, stack));
	}
}

static bool is_flushing(const struct profile *profile, uint32_t pid)
{
	json_t *compilers = json_object_get(profile_fact(profile, JIT_TOPIC, pid), "compilers");
	const char *name;
	json_t *compiler;

	json_object_foreach(compilers, name, compiler)
		if (fact_holds(compiler, "flushing"))
			return true;
	return false;
}

static struct charge *infer_charge(struct work *work, const struct bucket *bucket, uint32_t stack)
{
	const struct profile *profile = work->selection->profile;
	uint32_t pid = bucket->labels.pid, function = stack_frame(profile, stack)->function;
	struct charge *caller, *charge;

	if (is_flushing(profile, pid))
		return find_charge(work, function, JIT_FLUSHED, NULL);
	caller = frame_charge(work, pid, source_stack(profile, stack_parent(profile, stack)));
	/* A trace resumes after a stitch, so a caller's stitch does not explain this. */
	if (!caller || caller->function == function || has_cause(caller->obstacle, JIT_STITCHED))
		return find_charge(work, function, JIT_UNKNOWN, NULL);
	charge = find_charge(work, function, JIT_CALLER, NULL);
	vote(work, charge, caller, bucket->value);
	return charge;
}

/*
 * Whether the sample is inside the builtin that the obstacle names, whose time counts as the cost
 * of not compiling it. Other C code would take just as long if a trace called it.
 */
static bool is_in_builtin(const struct profile *profile, const struct bucket *bucket,
			  uint32_t stack, const struct charge *charge)
{
	uint32_t called = bucket->labels.stack;

	if (bucket->labels.state != VMTOP_C || bucket->labels.detail == VMTOP_FFI)
		return false;
	if (called == stack || !charge || !is_builtin_call(charge->obstacle))
		return false;
	while (stack_parent(profile, called) != stack)
		called = stack_parent(profile, called);
	return stack_frame(profile, stack)->line == fact_number(charge->obstacle, "line") &&
	       function_of(profile, stack_frame(profile, called)->function)->kind ==
		       FUNCTION_BUILTIN;
}

static void add_bucket(struct work *work, const struct bucket *bucket)
{
	const struct profile *profile = work->selection->profile;
	const struct labels *labels = &bucket->labels;
	uint32_t stack = source_stack(profile, labels->stack);
	struct charge *charge;

	if (labels->state == VMTOP_COMPILED || labels->flags & LABEL_WAITING)
		return;
	if (!stack || !profile_fact(profile, JIT_TOPIC, labels->pid))
		return;
	blame_callees(work, bucket, stack);
	charge = frame_charge(work, labels->pid, stack);
	if (labels->state == VMTOP_INTERPRETED || labels->state == VMTOP_COMPILER ||
	    is_in_builtin(profile, bucket, stack, charge))
		tally_add(&(charge ?: infer_charge(work, bucket, stack))->tally, bucket);
}

static void add_row(struct table *table, const struct selection *selection,
		    const struct charge *charge)
{
	struct row *row = table_add(table, charge->id, &charge->tally);
	struct jit_case about = { charge->cause, charge->obstacle };
	struct jit_words words;

	if (charge->other) {
		about.other = function_label(selection->labels, charge->other->function);
		about.other_obstacle = charge->other->obstacle;
	}
	words = jit_explain(&about);
	fill_function_cells(selection->labels, row, FUNCTION, charge->function);
	row->cells[SHARE].number = percent(charge->tally.value, table->whole);
	row->cells[VALUE].integer = charge->tally.value;
	row->cells[REASON].text = table_clean_text(table, words.reason, PROFILE_PATH_MAX);
	row->cells[CAUSE].text = table_clean_text(table, charge->cause, PROFILE_PATH_MAX);
	row->cells[ABORT].text = table_clean_text(table, words.abort, PROFILE_PATH_MAX);
	row->cells[FROM].integer = (uint64_t)fact_number(charge->obstacle, "from") ?: NO_CELL;
	row->cells[TO].integer = (uint64_t)fact_number(charge->obstacle, "to") ?: NO_CELL;
	row->cells[REMEDY].text = words.remedy;
	g_free(words.reason);
	g_free(words.abort);
}

static bool is_listed(const struct charge *charge, uint64_t whole)
{
	uint64_t value = charge->tally.value;

	if (charge->obstacle)
		return value > 0;
	return value >= UNEXPLAINED_SAMPLES && percent(value, whole) >= UNEXPLAINED_PERCENT;
}

struct table *uncompiled_table(const struct selection *selection)
{
	struct table *table = view_table(selection, "uncompiled", "Not compiled", columns);
	g_autoptr(GHashTable) obstacles = g_hash_table_new(hash_packed_pair, NULL);
	g_autoptr(GHashTable) votes = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) charges =
		g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
	struct work work = { selection, obstacles, charges, votes };
	struct charge *charge;
	GHashTableIter each;

	table->empty = "No hot code was found in the interpreter.";
	for_each_bucket(bucket, selection)
		add_bucket(&work, bucket);
	g_hash_table_iter_init(&each, charges);
	while (g_hash_table_iter_next(&each, NULL, (void **)&charge))
		if (is_listed(charge, table->whole))
			add_row(table, selection, charge);
	table_sort(table, REASON, false);
	table_sort(table, FUNCTION + FUNCTION_LABEL, false);
	table_sort(table, VALUE, false);
	return table;
}
