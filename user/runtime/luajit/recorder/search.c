// SPDX-License-Identifier: GPL-2.0-only
/*
 * A trace does not say which bytecode made each IR instruction, but the recorder (lj_record.c) went
 * through the bytecode in order and could only append to the IR. So the bytecode is replayed here
 * on symbolic values, and each one takes the instructions that it would have made.
 *
 * The optimiser may have shared, folded or dropped those, and the way of a branch is not always
 * known. So a replay forks where it is in doubt, and pays a cost for everything that does not fit.
 * Between each snapshot and the next, the winner is the cheapest replay that uses up that stretch
 * of the IR and arrives at the snapshot's position. Its slots are carried into the next stretch,
 * because a snapshot lists only the slots that have changed.
 *
 * The search is best first. A replay's rank is its cost less a credit for the instructions that it
 * has used. Most steps have one outcome, so most stretches are found with no search at all.
 */
#include "runtime/luajit/recorder/rules.h"

#include <string.h>

/* This much work takes some tens of milliseconds. */
#define WORK_MAX 20000000
#define WORK_OF_STEP 200

#define STEPS_MAX 6000	   /* in one stretch */
#define IDLE_STEPS_MAX 500 /* with no instruction taken */
#define OUTCOMES_MAX 48	   /* of one step */
#define FORKS_MAX 24	   /* at one instruction */

/*
 * Where no rule fits, the right replay must pay, and every cheaper one would be tried before it
 * went on. So after each STEPS_OF_PATIENCE steps the credit for progress counts once more.
 * GREED_MAX times CREDIT_MAX (facts.c) stays below PASS_KEY, or it would pay to pass over key
 * instructions.
 */
#define STEPS_OF_PATIENCE 600
#define GREED_MAX 4

struct search {
	struct replay *replay;
	unsigned int stretch;
	int greed;	    /* how many times the credit counts */
	GSequence *queue;   /* of struct state, the best first */
	GHashTable *forked; /* the places where a replay has forked, and how often at each cursor */
};

bool replay_choose(struct replay *replay)
{
	if (replay->choices_made == CHOICES_MAX)
		return false;
	if (replay->choices_made == replay->choices_given)
		replay->choices[replay->choices_given++] = false;
	return replay->choices[replay->choices_made++];
}

/* Sets up the next sequence of answers, as when counting in binary. False after the last. */
static bool next_choices(struct replay *replay)
{
	unsigned int count = replay->choices_made;

	while (count && replay->choices[count - 1])
		count--;
	replay->choices_given = count;
	if (count)
		replay->choices[count - 1] = true;
	return count;
}

const struct ir_snapshot *replay_goal(const struct replay *replay)
{
	const struct ir *ir = replay->ir;
	unsigned int next = replay->now->stretch + 1;

	return next < ir->snapshot_count && ir->snapshots[next].ref <= ir->loop ?
		       &ir->snapshots[next] :
		       NULL;
}

uint32_t replay_stop(const struct replay *replay)
{
	const struct ir_snapshot *goal = replay_goal(replay);

	return goal ? goal->ref : replay->ir->loop;
}

static void learn_from_snapshot(struct replay *replay, const struct ir_snapshot *snapshot)
{
	struct state *now = replay->now;

	/* The replay has miscounted some varargs, or this is the snapshot of a stitch. */
	if (now->base != snapshot->base) {
		memset(now->slots, 0, sizeof(now->slots));
		now->base = snapshot->base;
		if (now->at.pc != IR_BUILTIN_PC || !now->at.frames)
			now->at.frames = snapshot->position.frames;
	}
	now->top = snapshot->top;
	for (unsigned int i = 0; i < snapshot->slot_count; i++) {
		value_t *slot = &now->slots[snapshot->slots[i].slot];
		value_t value = fact_at(&replay->facts, snapshot->slots[i].ref)->value;

		/*
		 * Keep a boolean that the replay knows: after a foreign call, crec_snap_caller() in
		 * lj_crecord.c puts the opposite one in the snapshot, for the exit.
		 */
		if (value &&
		    !(value <= VALUE_TRUE && (*slot == VALUE_TRUE || *slot == VALUE_FALSE)))
			*slot = value;
	}
}

void replay_pass_snapshot(struct replay *replay)
{
	learn_from_snapshot(replay, replay_goal(replay));
	replay->now->stretch++;
}

/* A guard that is taken from the next stretch earns nothing in this one. */
static int rank(const struct search *search, const struct state *state)
{
	uint32_t stop = search->replay->ir->snapshots[search->stretch + 1].ref;

	return state->cost -
	       search->greed * fact_at(&search->replay->facts, MIN(state->cursor, stop))->progress;
}

static int compare_states(const void *left, const void *right, void *search)
{
	const struct state *a = left, *b = right;

	if (rank(search, a) != rank(search, b))
		return rank(search, a) - rank(search, b);
	return a->stretch != b->stretch ? b->stretch - a->stretch : b->cursor - a->cursor;
}

static void enqueue(struct search *search, const struct state *state)
{
	g_sequence_insert_sorted(search->queue, g_memdup2(state, sizeof(*state)), compare_states,
				 search);
}

static bool dequeue(struct search *search, struct state *state)
{
	GSequenceIter *best = g_sequence_get_begin_iter(search->queue);

	if (g_sequence_iter_is_end(best))
		return false;
	*state = *(struct state *)g_sequence_get(best);
	g_sequence_remove(best);
	return true;
}

static bool is_return(uint32_t opcode)
{
	return opcode >= LJ_OP_RETM && opcode <= LJ_OP_RET1;
}

/*
 * Whether the recorder loads a bytecode's operands first, and then takes a snapshot at that same
 * bytecode. The loads are then at the end of the stretch before it.
 */
static bool takes_own_snapshot(uint32_t instruction)
{
	return LJ_OPCODE(instruction) <= LJ_OP_ISNEP || is_return(LJ_OPCODE(instruction));
}

/* The code after the last snapshot belongs to the bytecode that ended the recording. */
static struct origin tail_origin(struct replay *replay, const struct state *state)
{
	uint32_t opcode = LJ_OPCODE(replay_instruction(replay, state->at.pc));
	bool is_header = opcode >= LJ_OP_FUNCF(replay->ir->lua->build);
	struct origin tail = state->last;

	if (state->at.pc == IR_BUILTIN_PC || is_return(opcode) || is_header ||
	    opcode == LJ_OP_ITERN)
		tail.position = state->at;
	tail.certainty = ORIGIN_MATCHED;
	return tail;
}

/* Ends the stretch of a replay that is at the next snapshot's position. */
static void arrive(struct replay *replay)
{
	const ir_set of_builtins = IR_RANGE(IR_BUFHDR, IR_BUFPUT) | IR_HELPER_CALLS |
				   IR_SET(IR_TOSTR) | IR_RANGE(IR_ADDOV, IR_MULOV);
	struct state *now = replay->now;
	uint32_t stop = replay_stop(replay);
	ir_set expected = 0;
	int cost;

	if (now->at.pc == IR_BUILTIN_PC) {
		/* The recorder may get some way into a builtin before it gives up and stitches. */
		expected = of_builtins;
		now->origin = (struct origin){ now->at };
	} else if (takes_own_snapshot(replay_instruction(replay, now->at.pc))) {
		expected = IR_SET(IR_SLOAD);
		now->origin = (struct origin){ now->at };
	} else if (ir_at(replay->ir, replay_next(replay))->opcode == IR_CONV) {
		/* canonicalize_slots() in lj_record.c turns integers in slots back into doubles. */
		now->origin = tail_origin(replay, now);
	} else if (now->claims) {
		now->origin = now->claims->origin;
	}
	cost = replay_cost_of_passing(replay, stop, expected);
	now->cost += cost;
	/*
	 * If a comparison follows, the snapshot more likely belongs to a test, and has the position
	 * that the trace did not go to: see branch.c.
	 */
	if (IR_IN(ir_at(replay->ir, stop)->opcode, IR_COMPARISONS))
		now->cost += COST_GUESS;
	replay_take(replay, stop, cost < PASS_DECISION ? ORIGIN_MATCHED : ORIGIN_BY_ORDER);
	replay_pass_snapshot(replay);
}

/*
 * Replays at the same bytecode with the same cursor go on alike, so only the first to get there,
 * which is the cheapest, may fork.
 */
static bool may_fork(struct search *search, const struct state *state)
{
	uint64_t place = (ir_frames_hash(state->at.frames) + state->at.pc) << 16 ^ state->cursor;
	void *cursor = GUINT_TO_POINTER(state->cursor);
	guint forks = GPOINTER_TO_UINT(g_hash_table_lookup(search->forked, cursor));

	if (forks == FORKS_MAX || !g_hash_table_add(search->forked, GSIZE_TO_POINTER(place)))
		return false;
	g_hash_table_insert(search->forked, cursor, GUINT_TO_POINTER(forks + 1));
	return true;
}

static void step_from(struct replay *replay, const struct state *state, struct state *outcome)
{
	*outcome = *state;
	outcome->idle++;
	replay->now = outcome;
	replay->choices_made = 0;
	replay->work_left -= WORK_OF_STEP;
	replay_step(replay);
}

/* Makes one step. True if @state has become its only outcome, and is still the best. */
static bool advance(struct search *search, struct state *state)
{
	struct replay *replay = search->replay;
	bool has_arrived;
	struct state outcome = *state;

	replay->now = &outcome;
	has_arrived = ir_same_position(&state->at, &replay_goal(replay)->position);
	if (has_arrived) {
		arrive(replay);
		enqueue(search, &outcome);
	}
	replay->choices_given = 0;
	step_from(replay, state, &outcome);
	if (!replay->choices_made && !has_arrived && !outcome.has_failed &&
	    rank(search, &outcome) <= rank(search, state)) {
		*state = outcome;
		return state->idle < IDLE_STEPS_MAX;
	}
	if ((replay->choices_made || has_arrived) && !may_fork(search, state))
		return false;
	for (int i = 0; i < OUTCOMES_MAX; i++) {
		if (!outcome.has_failed && outcome.idle < IDLE_STEPS_MAX)
			enqueue(search, &outcome);
		if (!next_choices(replay))
			break;
		step_from(replay, state, &outcome);
	}
	return false;
}

/* Takes @state to the next snapshot, if any replay gets there. */
static bool search_stretch(struct replay *replay, struct state *state)
{
	g_autoptr(GSequence) queue = g_sequence_new(g_free);
	g_autoptr(GHashTable) forked = g_hash_table_new(NULL, NULL);
	struct search search = { replay, state->stretch, 1, queue, forked };

	for (int steps = 0; steps < STEPS_MAX && replay->work_left > 0; steps++) {
		if (steps && steps % STEPS_OF_PATIENCE == 0 && search.greed < GREED_MAX) {
			search.greed++;
			g_sequence_sort(queue, compare_states, &search);
		}
		if (!advance(&search, state) && !dequeue(&search, state))
			return false;
		if (state->stretch > search.stretch)
			return true;
	}
	return false;
}

static void start_afresh(struct replay *replay, unsigned int stretch, struct state *state)
{
	const struct ir_snapshot *snapshot = &replay->ir->snapshots[stretch];

	*state = (struct state){ .at = snapshot->position,
				 .origin = { snapshot->position },
				 .last = { snapshot->position },
				 .stretch = stretch,
				 .base = snapshot->base,
				 .cursor = MIN(snapshot->ref, replay->ir->loop) };
	replay->now = state;
	learn_from_snapshot(replay, snapshot);
	if (stretch)
		return;
	/* A side trace that inherits sunk allocations lets the collector run first. */
	replay_take_next(replay, IR_SET(IR_GCSTEP), VALUE_NONE);
	replay_loop_entry(replay);
}

/*
 * Searches a stretch from its snapshot alone, when the stretch before has failed or misled. The
 * snapshot may be a test's. It then has the position that the trace does not go to, so the tests
 * that can jump there are tried first.
 */
static bool search_afresh(struct replay *replay, unsigned int stretch, struct state *state)
{
	struct state start;

	start_afresh(replay, stretch, &start);
	for (unsigned int nth = 0; stretch; nth++) {
		*state = start;
		replay->now = state;
		if (!replay_resume_after_test(replay, nth))
			break;
		if (search_stretch(replay, state))
			return true;
	}
	*state = start;
	return search_stretch(replay, state);
}

static void keep_claims(struct origins *origins, struct state *state)
{
	for (const struct claim *claim = state->claims; claim; claim = claim->previous)
		for (uint32_t ref = claim->first; ref < claim->end; ref++)
			*origin_at(origins, ref) = claim->origin;
	state->claims = NULL;
	state->cost = 0;
}

static void replay_stretches(struct replay *replay, struct origins *origins)
{
	const struct ir *ir = replay->ir;
	unsigned int stretch = 0;
	bool is_carried = false;
	struct state state;

	for (; stretch + 1 < ir->snapshot_count && ir->snapshots[stretch + 1].ref <= ir->loop;
	     stretch++) {
		is_carried = (is_carried && search_stretch(replay, &state)) ||
			     search_afresh(replay, stretch, &state);
		if (is_carried)
			keep_claims(origins, &state);
	}
	origins->tail = (struct origin){ ir->snapshots[stretch].position };
	if (is_carried)
		origins->tail = tail_origin(replay, &state);
	else if (!stretch)
		origins->tail = origins->head;
	for (uint32_t ref = ir->snapshots[stretch].ref; ref < ir->end; ref++)
		*origin_at(origins, ref) = origins->tail;
}

struct origins *replay_trace(struct ir *ir)
{
	size_t count = ir->end - IR_FIRST;
	struct origins *origins = ir_allocate(ir, sizeof(*origins) + count * sizeof(*origins->of));
	g_autoptr(GPtrArray) protos = g_ptr_array_new();
	struct replay replay = { ir, .protos = protos, .work_left = WORK_MAX };

	origins->head = (struct origin){ ir->snapshots[0].position, .certainty = ORIGIN_MATCHED };
	for (uint32_t ref = IR_FIRST; ref < ir->end; ref++) {
		const struct ir_snapshot *snapshot = &ir->snapshots[ir_at(ir, ref)->snapshot];

		/* Until a replay knows better, an instruction is at its snapshot's position. */
		*origin_at(origins, ref) = (struct origin){ snapshot->position };
		if (ref < ir->snapshots[0].ref)
			*origin_at(origins, ref) = origins->head;
	}
	facts_init(&replay.facts, ir);
	replay.values = &replay.facts.values;
	replay_stretches(&replay, origins);
	facts_clear(&replay.facts);
	place_loop_body(ir, origins);
	return origins;
}
