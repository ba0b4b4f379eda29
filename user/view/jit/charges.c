// SPDX-License-Identifier: GPL-2.0-only
/*
 * Charges the time in the interpreter and the compiler to the obstacles that account for it.
 *
 * An obstacle (profile/jit_facts.h) keeps a range of a function's lines from being compiled. Each
 * sample is charged to the obstacle that best fits its innermost line, and the aborts that were
 * seen to start at the obstacle say why it is there. A function with no obstacle may still be where
 * traces were seen to abort. Failing that, the cause is inferred: the VM keeps flushing, or a
 * caller has an obstacle, or it is unknown.
 *
 * Where no abort was seen, the VM may have recorded only that some callee was to blame. Then each
 * sample under the caller votes, with its value, for the nearest callee whose own obstacle fits
 * that abort. The callee with the most votes is named.
 */
#include "view/jit/jit.h"

#include "profile/variant.h"

#include <string.h>

/* These bound the searches through facts, which come from a file and may be of any length. */
#define FUNCTIONS_READ 1024
#define OBSTACLES_READ 64

/* How many callers of the innermost function can be blamed for it, or blame it. */
#define CALLERS_BLAMED 4
#define BLAME_FOLLOWED 8

/* All code starts out interpreted, so with no sign of trouble it takes this much to be listed. */
#define UNEXPLAINED_PERCENT 1
#define UNEXPLAINED_SAMPLES 5

struct work {
	struct jit_charges *charges;
	const struct profile *profile;
	GHashTable *obstacles; /* by pid and function, an array or NULL */
	GHashTable *by_line;   /* by a hash of pid, function and line, a charge or NULL */
	GHashTable *by_id;
	GHashTable *votes; /* by a hash of two charges' ids */
};

/* The facts of an older recording have no variant, and name a function that has no line. */
static bool fact_is_of(const json_t *entry, const struct function *function)
{
	uint64_t variant = variant_from_json(json_object_get(entry, "variant"));

	if (function->kind != FUNCTION_SOURCE || fact_number(entry, "line") != function->line ||
	    strcmp(fact_text(entry, "file"), function->file) != 0)
		return false;
	if (variant)
		return variant == function_variant(function);
	return function->line || !strcmp(fact_text(entry, "name"), function->name);
}

static const json_t *obstacles_of(struct work *work, uint32_t pid, uint32_t function)
{
	const struct profile *profile = work->profile;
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

/*
 * Ranks the obstacles that cover @line; the lowest fits best. In order of weight: a loop beats a
 * whole function, a short range beats a long one, a blacklisting beats other causes, a mere abort
 * or being a vararg function comes last, and then the obstacle that starts closest before the line
 * wins.
 */
static uint64_t obstacle_rank(const json_t *obstacle, uint32_t line)
{
	uint32_t extent = fact_number(obstacle, "to") - fact_number(obstacle, "from");
	uint64_t doubt = 1;

	if (has_cause(obstacle, JIT_BLACKLISTED))
		doubt = 0;
	else if (has_cause(obstacle, JIT_ABORTED) || has_cause(obstacle, JIT_VARARG))
		doubt = 2;

	return (uint64_t)!fact_holds(obstacle, "loop") << 62 | (uint64_t)extent << 24 |
	       doubt << 16 | (uint16_t)(line - fact_number(obstacle, "line"));
}

static bool covers(const json_t *obstacle, uint32_t line)
{
	const json_t *loops = json_object_get(obstacle, "loops");

	/* A trace takes over again just after a stitch, so that explains no other line. */
	if (has_cause(obstacle, JIT_STITCHED))
		return line == fact_number(obstacle, "line");
	for (size_t i = 0; i < MIN(json_array_size(loops), OBSTACLES_READ); i++)
		if (line >= fact_number(json_array_get(loops, i), "from") &&
		    line <= fact_number(json_array_get(loops, i), "to"))
			return false;
	return line >= fact_number(obstacle, "from") && line <= fact_number(obstacle, "to");
}

/* Without a line, as under the poll back end, every obstacle of the function is a candidate. */
static const json_t *obstacle_at(const json_t *obstacles, uint32_t line)
{
	const json_t *best = NULL;

	for (size_t i = 0; i < MIN(json_array_size(obstacles), OBSTACLES_READ); i++) {
		const json_t *obstacle = json_array_get(obstacles, i);

		if (line && !covers(obstacle, line))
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

/* Returns the charge that is like @wanted, which it adds if there is none. */
static struct jit_charge *find_charge(struct work *work, struct jit_charge wanted)
{
	const json_t *obstacle = wanted.obstacle;
	uint32_t line = fact_number(obstacle, "at") ?: fact_number(obstacle, "line");
	uint64_t id = row_id(function_id(work->charges->selection->labels, wanted.function), line);
	struct jit_charge *charge;

	id = row_id_of_text(row_id(id, fact_number(obstacle, "abort")), wanted.cause);
	wanted.id = row_id_of_text(row_id(id, wanted.is_held_back + 2 * wanted.is_unreached),
				   fact_text(obstacle, "callee"));
	charge = g_hash_table_lookup(work->by_id, &wanted.id);
	if (!charge) {
		charge = g_memdup2(&wanted, sizeof(*charge));
		g_hash_table_add(work->by_id, charge);
		g_ptr_array_add(work->charges->list, charge);
	}
	/* One bytecode can stop both a loop and its function. Prefer to name the loop. */
	if (fact_holds(obstacle, "loop") && !fact_holds(charge->obstacle, "loop")) {
		charge->obstacle = obstacle;
		charge->abort = wanted.abort;
	}
	charge->abort = charge->abort ?: wanted.abort;
	return charge;
}

static const struct jit_abort_seen *abort_behind(const struct work *work, uint32_t pid,
						 uint32_t function, const json_t *obstacle)
{
	const struct jit_seen *seen = work->charges->seen;
	uint64_t key = jit_function_key(profile_function_at(work->profile, function));
	uint32_t line = fact_number(obstacle, "line");

	if (!obstacle || has_cause(obstacle, JIT_VARARG))
		return jit_seen_in(seen, pid, key);
	if (has_cause(obstacle, JIT_NO_MEMORY)) {
		const struct jit_abort_seen *abort = jit_seen_in(seen, pid, key);

		return abort && abort->reason == JIT_ABORT_NO_MEMORY ? abort : NULL;
	}
	if (has_cause(obstacle, JIT_BLACKLISTED) || has_cause(obstacle, JIT_ABORTED))
		return jit_seen_from(seen, pid, key, line, JIT_FROM_ROOT);
	if (has_cause(obstacle, JIT_FALLBACK))
		return jit_seen_from(seen, pid, key, line, JIT_FROM_EXIT);
	if (has_cause(obstacle, JIT_UNRESUMED))
		return jit_seen_from(seen, pid, key, line, JIT_FROM_STITCH);
	return NULL;
}

/* The charge for what is known of the frame's own function, or NULL. */
static struct jit_charge *frame_charge(struct work *work, uint32_t pid, uint32_t stack)
{
	const struct frame *frame = stack_frame(work->profile, stack);
	void *key = GSIZE_TO_POINTER(row_id(row_id(pid, frame->function), frame->line));
	struct jit_charge wanted = { .function = frame->function };
	void *charge = NULL;

	if (g_hash_table_lookup_extended(work->by_line, key, NULL, &charge))
		return charge;
	wanted.obstacle = frame_obstacle(work, pid, frame);
	wanted.abort = abort_behind(work, pid, frame->function, wanted.obstacle);
	wanted.cause = wanted.obstacle ? fact_text(wanted.obstacle, "cause") : JIT_ABORTED;
	if (wanted.obstacle || wanted.abort)
		charge = find_charge(work, wanted);
	g_hash_table_insert(work->by_line, key, charge);
	return charge;
}

/* The Lua frame that called this one, or 0 if C code did. Traces pass only through pcall. */
static uint32_t traceable_caller(const struct profile *profile, uint32_t stack)
{
	for_each_caller(at, profile, stack_parent(profile, stack)) {
		const struct function *caller =
			function_of(profile, stack_frame(profile, at)->function);

		if (caller->kind == FUNCTION_SOURCE)
			return at;
		if (caller->kind != FUNCTION_BUILTIN || !g_str_has_suffix(caller->name, "pcall"))
			break;
	}
	return 0;
}

static void vote(struct work *work, struct jit_charge *charge, const struct jit_charge *other,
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

/* A trace can run through a vararg function, unless something else in it is in the way. */
static bool is_only_vararg(const struct jit_charge *charge)
{
	return is_charged_to(charge, JIT_VARARG) && !charge->abort &&
	       !*fact_text(charge->obstacle, "bytecode");
}

static bool may_blame(const struct jit_charge *charge, const struct jit_charge *callee)
{
	const json_t *obstacle = charge->obstacle;
	int abort = obstacle_abort(obstacle);

	if (callee->function == charge->function)
		return false;
	/* What was seen leaves a question only if it ends at code that was blacklisted earlier. */
	if (charge->abort)
		return charge->abort->first_cause->reason == JIT_ABORT_BLACKLISTED &&
		       charge->abort->first_cause->stop.function == callee->function;
	if (*fact_text(obstacle, "bytecode") || fact_number(obstacle, "inner"))
		return false;
	if (abort < 0)
		return has_cause(obstacle, JIT_FALLBACK) || has_cause(obstacle, JIT_BLACKLISTED) ||
		       has_cause(obstacle, JIT_UNRESUMED);
	if (abort == JIT_ABORT_BYTECODE && callee->abort)
		return callee->abort->reason == JIT_ABORT_BYTECODE;
	if (abort == JIT_ABORT_BYTECODE)
		return *fact_text(callee->obstacle, "bytecode");
	if (abort == JIT_ABORT_CALLEE_OFF)
		return is_charged_to(callee, JIT_OFF);
	return abort == JIT_ABORT_BLACKLISTED;
}

/* The VM does not say which callee stopped a trace, but the stacks show the candidates. */
static void blame_callees(struct work *work, const struct bucket *bucket, uint32_t stack)
{
	const struct jit_charge *callees[CALLERS_BLAMED + 1];
	int count = 0;

	for (int depth = 0; stack && depth <= CALLERS_BLAMED; depth++) {
		struct jit_charge *charge = frame_charge(work, bucket->labels.pid, stack);

		for (int i = count - 1; charge && i >= 0; i--) {
			if (may_blame(charge, callees[i])) {
				vote(work, charge, callees[i], bucket->value);
				break;
			}
		}
		if (charge && !is_builtin_call(charge->obstacle) && !is_only_vararg(charge))
			callees[count++] = charge;
		stack = traceable_caller(work->profile, stack);
	}
}

/* The nearest caller whose traces would take this frame in, if it had any; or NULL. */
static const struct jit_charge *failing_caller(struct work *work, uint32_t pid, uint32_t stack)
{
	uint32_t function = stack_frame(work->profile, stack)->function;

	for (int depth = 0; depth < CALLERS_BLAMED; depth++) {
		const struct jit_charge *caller;

		stack = traceable_caller(work->profile, stack);
		if (!stack)
			break;
		caller = frame_charge(work, pid, stack);
		/* A trace resumes after a stitch, so a caller's stitch does not explain this. */
		if (caller && has_cause(caller->obstacle, JIT_STITCHED))
			break;
		if (caller && caller->function != function && !is_only_vararg(caller))
			return caller;
	}
	return NULL;
}

/* lj_trace_hot() (lj_trace.c) starts no trace while the collector is calling a finalizer. */
static bool is_in_finalizer(const struct profile *profile, uint32_t stack)
{
	for_each_caller(at, profile, stack)
		if (g_str_has_suffix(function_of(profile, stack_frame(profile, at)->function)->name,
				     "__gc"))
			return true;
	return false;
}

static struct jit_charge *held_back_charge(struct work *work, struct jit_charge wanted,
					   const struct jit_charge *caller, uint64_t value)
{
	struct jit_charge *charge;

	wanted.is_held_back = true;
	charge = find_charge(work, wanted);
	vote(work, charge, caller, value);
	return charge;
}

/* What is wrong with a vararg function in which no abort was seen depends on who calls it. */
static struct jit_charge *vararg_charge(struct work *work, const struct bucket *bucket,
					uint32_t stack, struct jit_charge *own)
{
	const struct jit_charge *caller = failing_caller(work, bucket->labels.pid, stack);
	struct jit_charge wanted = { 0, own->function, JIT_VARARG, own->obstacle };

	if (caller)
		return is_only_vararg(own) ? held_back_charge(work, wanted, caller, bucket->value) :
					     own;
	wanted.is_unreached = true;
	return find_charge(work, wanted);
}

static struct jit_charge *sample_charge(struct work *work, const struct bucket *bucket,
					uint32_t stack)
{
	uint32_t pid = bucket->labels.pid;
	struct jit_charge *own = frame_charge(work, pid, stack);
	struct jit_charge wanted = { .function = stack_frame(work->profile, stack)->function };
	const struct jit_charge *caller;

	if (own && (own->abort || !is_charged_to(own, JIT_VARARG)))
		return own;
	if (is_in_finalizer(work->profile, stack)) {
		wanted.cause = JIT_FINALIZER;
		return find_charge(work, wanted);
	}
	if (own)
		return vararg_charge(work, bucket, stack, own);
	if (jit_is_flushing(work->profile, pid)) {
		wanted.cause = JIT_FLUSHED;
		return find_charge(work, wanted);
	}
	caller = failing_caller(work, pid, stack);
	wanted.cause = caller ? JIT_CALLER : JIT_UNKNOWN;
	return caller ? held_back_charge(work, wanted, caller, bucket->value) :
			find_charge(work, wanted);
}

/*
 * The builtin that the sample is inside, if the charge is for a call of one on that line; or NULL.
 * Its time counts as the cost of not compiling it. Other C code would take just as long if a trace
 * called it.
 */
static const char *builtin_called(const struct profile *profile, const struct bucket *bucket,
				  uint32_t stack, const struct jit_charge *charge)
{
	uint32_t called = bucket->labels.stack;
	const struct function *callee;

	if (bucket->labels.state != VMTOP_C || bucket->labels.detail == VMTOP_FFI)
		return NULL;
	if (called == stack || !is_builtin_call(charge->obstacle) ||
	    stack_frame(profile, stack)->line != fact_number(charge->obstacle, "line"))
		return NULL;
	while (stack_parent(profile, called) != stack)
		called = stack_parent(profile, called);
	callee = function_of(profile, stack_frame(profile, called)->function);
	return callee->kind == FUNCTION_BUILTIN ? callee->name : NULL;
}

/* A call site has only the last part of a name such as "os.remove" or "file:read". */
static bool is_call_of(const json_t *obstacle, const char *builtin)
{
	const char *qualifier_end = strpbrk(builtin, ".:");

	return is_builtin_call(obstacle) &&
	       !strcmp(fact_text(obstacle, "callee"), qualifier_end ? qualifier_end + 1 : builtin);
}

/* A line may call several builtins. One that it calls by an alias stays with @charge. */
static struct jit_charge *builtin_charge(struct work *work, uint32_t pid, struct jit_charge *charge,
					 const char *builtin)
{
	const json_t *obstacles = obstacles_of(work, pid, charge->function);

	for (size_t i = 0; i < MIN(json_array_size(obstacles), OBSTACLES_READ); i++) {
		const json_t *other = json_array_get(obstacles, i);

		if (is_call_of(other, builtin) &&
		    fact_number(other, "line") == fact_number(charge->obstacle, "line"))
			return find_charge(work,
					   (struct jit_charge){ 0, charge->function,
								fact_text(other, "cause"), other });
	}
	return charge;
}

static void add_bucket(struct work *work, const struct bucket *bucket)
{
	const struct profile *profile = work->profile;
	const struct labels *labels = &bucket->labels;
	uint32_t stack = source_stack(profile, labels->stack);
	struct jit_charge *charge;
	const char *builtin;

	if (labels->state == VMTOP_COMPILED || labels->flags & LABEL_WAITING)
		return;
	if (!stack || !profile_fact(profile, JIT_TOPIC, labels->pid))
		return;
	blame_callees(work, bucket, stack);
	charge = sample_charge(work, bucket, stack);
	builtin = builtin_called(profile, bucket, stack, charge);
	if (builtin)
		charge = builtin_charge(work, labels->pid, charge, builtin);
	if (builtin || labels->state == VMTOP_INTERPRETED || labels->state == VMTOP_COMPILER)
		tally_add(&charge->tally, bucket);
	else
		charge->beside += bucket->value;
}

const struct jit_charge *jit_origin(const struct jit_charge *charge)
{
	const struct jit_charge *origin = charge;

	for (int step = 0; origin->other; step++) {
		/* Functions that call each other may blame each other. */
		if (step == BLAME_FOLLOWED)
			return charge->is_held_back ? charge->other : charge;
		origin = origin->other;
	}
	return origin;
}

bool jit_charge_is_listed(const struct jit_charge *charge, uint64_t whole)
{
	uint64_t value = charge->tally.value;

	if (charge->obstacle && !is_charged_to(charge, JIT_VARARG))
		return value > 0;
	return value >= UNEXPLAINED_SAMPLES && percent(value, whole) >= UNEXPLAINED_PERCENT;
}

struct jit_charges *jit_charges_new(const struct selection *selection)
{
	struct jit_charges *charges = g_new0(struct jit_charges, 1);
	g_autoptr(GHashTable) obstacles = g_hash_table_new(hash_packed_pair, NULL);
	g_autoptr(GHashTable) by_line = g_hash_table_new(NULL, NULL);
	g_autoptr(GHashTable) by_id = g_hash_table_new(g_int64_hash, g_int64_equal);
	g_autoptr(GHashTable) votes = g_hash_table_new(NULL, NULL);
	struct work work = { charges, selection->profile, obstacles, by_line, by_id, votes };

	charges->selection = selection;
	charges->seen = jit_seen_new(selection);
	charges->list = g_ptr_array_new_with_free_func(g_free);
	for_each_bucket(bucket, selection)
		add_bucket(&work, bucket);
	charges->fixes = jit_find_fixes(selection, charges->list);
	return charges;
}

void jit_charges_free(struct jit_charges *charges)
{
	g_ptr_array_unref(charges->fixes);
	g_ptr_array_unref(charges->list);
	jit_seen_free(charges->seen);
	g_free(charges);
}
