// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reads a VM's jit_State (lj_jit.h): the compiler's limits, how full it is, and its aborts.
 *
 * LuaJIT reports aborts and flushes only to handlers inside the process, so this works from the
 * state that they leave behind. Each inspection copies the whole structure in one read. Its first
 * fields have fixed offsets. The later ones move between builds, so they are found by their
 * contents, searching on from jit_State.trace, which calibration has located:
 *
 * - param[] is where most of the default values of jit.opt are.
 * - penalty[] follows param[] and exitstubgroup[]. It is checked before each use.
 * - mcarea and the four fields after it are the first words that describe an area of machine code.
 *
 * When a root trace aborts, penalty_pc() (lj_trace.c) enters its starting instruction and the
 * reason in penalty[], a cache of 64 slots that are reused in turn. Each further abort doubles the
 * entry's value, which delays the next attempt, and past PENALTY_MAX the instruction is
 * blacklisted. The bytecode shows a blacklisting for good but not its reason, so the entries are
 * remembered here.
 *
 * Flushes are inferred by comparing the machine code of two inspections, so several that fall
 * between the same two count as one. Where there is a watchpoint, watcher.c counts them all.
 */
#include "runtime/luajit/jit/watcher.h"

#include "profile/identity.h"
#include "profile/jit_facts.h"
#include "runtime/luajit/bytecode.h"
#include "runtime/luajit/trace/shape.h"

#define STATE_SIZE_MAX 4096
#define ABORTS_REMEMBERED 1024
#define FLUSHING_NS (60 * NSEC_PER_SEC)
#define DEFAULTS_MATCHED_MIN 4
#define CODE_TOTAL_MAX (1ULL << 40)

/* One failed allocation may only be a full cache, seen just after its flush. */
#define FAILED_ALLOCATIONS_MIN 3

#define EXIT_STUB_GROUPS 16 /* LJ_MAX_EXITSTUBGR, lj_def.h */

/* These three have the same names in lj_jit.h. */
#define PENALTY_SLOTS 64
#define PENALTY_MIN 72
#define PENALTY_MAX 60000
#define PENALTY_SIZE(layout) LJ_BY_MODE(layout, 16, 8) /* sizeof(HotPenalty) */

/* The indexes of jit_State.param[], from JIT_PARAMDEF in lj_jit.h. */
/* clang-format off */
enum parameter {
	MAXTRACE, MAXRECORD, MAXIRCONST, MAXSIDE, MAXSNAP, MINSTITCH, HOTLOOP, HOTEXIT, TRYSIDE,
	INSTUNROLL, LOOPUNROLL, CALLUNROLL, RECUNROLL, SIZEMCODE, MAXMCODE, PARAMETERS
};
/* clang-format on */

/* A copy of jit_State, with room to load a word from its last byte. */
struct state {
	const struct lj_view *lua;
	size_t size;
	uint8_t bytes[STATE_SIZE_MAX + 8];
};

static uint64_t word_at(const struct state *state, size_t offset)
{
	return offset < state->size ? lj_load(state->bytes + offset) : 0;
}

static int32_t parameter_at(const struct state *state, size_t offset, enum parameter parameter)
{
	return (int32_t)word_at(state, offset + 4UL * parameter);
}

struct lj_compiler *lj_compiler_new(uint64_t global)
{
	struct lj_compiler *compiler = g_new0(struct lj_compiler, 1);

	compiler->global = global;
	compiler->aborts = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	compiler->traces_read = g_array_new(FALSE, TRUE, sizeof(uint64_t));
	compiler->dead_ends = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	return compiler;
}

void lj_compiler_free(struct lj_compiler *compiler)
{
	g_hash_table_unref(compiler->aborts);
	g_array_unref(compiler->traces_read);
	g_hash_table_unref(compiler->dead_ends);
	g_free(compiler);
}

/*
 * Returns the offset that matches the most defaults, or 0. Programs and forks change a few of the
 * parameters, but not most. A default of 0, or one that differs between versions, is left out.
 */
static uint16_t find_parameters(const struct state *state, size_t from)
{
	static const int32_t defaults[PARAMETERS] = {
		[MAXTRACE] = 1000, [MAXRECORD] = 4000, [MAXIRCONST] = 500, [MAXSIDE] = 100,
		[MAXSNAP] = 500,   [HOTLOOP] = 56,     [HOTEXIT] = 10,	   [TRYSIDE] = 4,
		[INSTUNROLL] = 4,  [LOOPUNROLL] = 15,  [CALLUNROLL] = 3,   [RECUNROLL] = 2,
	};
	unsigned int most = DEFAULTS_MATCHED_MIN - 1;
	uint16_t best = 0;

	for (size_t at = from; at < state->size; at += 4) {
		unsigned int matches = 0;

		for (int i = 0; i < PARAMETERS; i++)
			matches += defaults[i] && parameter_at(state, at, i) == defaults[i];
		if (matches > most) {
			most = matches;
			best = at;
		}
	}
	return best;
}

static void read_limits(struct lj_compiler *compiler, const struct state *state)
{
	const struct lj_build *build = state->lua->build;
	size_t at = compiler->parameters_at ?: find_parameters(state, build->traces - build->jit);

	if (!at)
		return;
	compiler->parameters_at = at;
	compiler->penalties_at = VMTOP_PADDED(at + 4UL * PARAMETERS) + 8UL * EXIT_STUB_GROUPS;
	/* trace_findfree() (lj_trace.c) limits maxtrace in the same way. */
	compiler->max_traces = CLAMP(parameter_at(state, at, MAXTRACE), 1, LJ_TRACES_MAX - 2);
	compiler->max_sides = MAX(parameter_at(state, at, MAXSIDE), 0);
	compiler->max_code_kib = MAX(parameter_at(state, at, MAXMCODE), 0);
}

/* Reads a HotPenalty, which is an MRef pc and the 16-bit val and reason, and returns its pc. */
static uint64_t read_penalty(const struct lj_compiler *compiler, const struct state *state,
			     unsigned int slot, struct lj_abort *abort)
{
	const struct lj_layout *layout = state->lua->layout;
	size_t at = compiler->penalties_at + (size_t)slot * PENALTY_SIZE(layout);
	uint32_t rest = word_at(state, at + LJ_REF_SIZE(layout));

	*abort = (struct lj_abort){ rest & 0xffff, rest >> 16, true };
	return lj_ref(layout, word_at(state, at));
}

/* Every slot must be empty or plausible, and so must penaltyslot, which follows the array. */
static bool penalties_are_valid(const struct lj_compiler *compiler, const struct state *state)
{
	size_t end = compiler->penalties_at + PENALTY_SLOTS * PENALTY_SIZE(state->lua->layout);

	if (!compiler->penalties_at || (uint32_t)word_at(state, end) >= PENALTY_SLOTS)
		return false;
	for (unsigned int slot = 0; slot < PENALTY_SLOTS; slot++) {
		struct lj_abort abort;
		uint64_t start = read_penalty(compiler, state, slot, &abort);

		if (!start && !abort.penalty && !abort.reason)
			continue;
		if (start < VMTOP_PAGE_SIZE || start % 4 || abort.reason >= JIT_ABORTS)
			return false;
		if (abort.penalty < PENALTY_MIN || abort.penalty > PENALTY_MAX)
			return false;
	}
	return true;
}

static void mark_uncached(void *start, void *abort, void *unused)
{
	((struct lj_abort *)abort)->is_cached = false;
}

/* An entry whose reason is unchanged is updated in place, to keep its pc and function. */
static void remember_aborts(struct lj_compiler *compiler, const struct state *state)
{
	if (!penalties_are_valid(compiler, state))
		return;
	if (g_hash_table_size(compiler->aborts) > ABORTS_REMEMBERED)
		g_hash_table_remove_all(compiler->aborts);
	g_hash_table_foreach(compiler->aborts, mark_uncached, NULL);
	for (unsigned int slot = 0; slot < PENALTY_SLOTS; slot++) {
		struct lj_abort abort, *known;
		void *start = GSIZE_TO_POINTER(read_penalty(compiler, state, slot, &abort));

		known = g_hash_table_lookup(compiler->aborts, start);
		if (known && known->reason == abort.reason) {
			known->penalty = abort.penalty;
			known->is_cached = true;
		} else if (start) {
			g_hash_table_insert(compiler->aborts, start,
					    g_memdup2(&abort, sizeof(abort)));
		}
	}
}

/*
 * If the compiler is idle and cur is a root trace with no machine code, its last attempt aborted.
 * pc and fn then still show where, which the penalty cache does not record.
 */
static void remember_last_attempt(struct lj_compiler *compiler, const struct state *state,
				  const struct lj_trace *attempt)
{
	const struct lj_layout *layout = state->lua->layout;
	struct lj_abort *abort =
		g_hash_table_lookup(compiler->aborts, GSIZE_TO_POINTER(attempt->start_pc));
	bool is_idle = !(uint32_t)word_at(state, JIT_STATE(layout));

	if (!abort || !is_idle || attempt->code || attempt->root)
		return;
	abort->pc = word_at(state, JIT_PC(layout));
	abort->function = word_at(state, JIT_FUNCTION(layout));
}

/* Returns whether the five words at @at are consistent. They are not when there is no area. */
static bool read_areas(const struct state *state, size_t at, struct lj_code_areas *areas)
{
	*areas = (struct lj_code_areas){ word_at(state, at), word_at(state, at + 8),
					 word_at(state, at + 16), word_at(state, at + 24),
					 word_at(state, at + 32) };
	if (!areas->start || areas->size > areas->total || areas->total >= CODE_TOTAL_MAX)
		return false;
	if ((areas->start | areas->size | areas->total) % VMTOP_PAGE_SIZE)
		return false;
	return areas->start < areas->bottom && areas->bottom <= areas->top &&
	       areas->top - areas->start <= areas->size;
}

static uint64_t code_used(const struct lj_code_areas *areas)
{
	return areas->total - (areas->top - areas->bottom);
}

/* Only lj_trace_flushall() (lj_trace.c) gives machine code back, and it frees every area. */
static bool has_flushed(const struct lj_compiler *compiler, const struct lj_code_areas *now,
			const struct lj_trace *first)
{
	const struct lj_code_areas *before = &compiler->areas;

	if (!before->start)
		return false;
	if (compiler->was_emptied || code_used(now) < code_used(before))
		return true;
	/* A new area would have added to the total, had the old ones been kept. */
	if (now->total == before->total && now->start != before->start)
		return true;
	if (!first->address || !compiler->first_trace || first->address == compiler->first_trace)
		return false;
	/* Trace 1 is a new one, and its code lies where there was code already. */
	return first->code >= before->top && first->code < before->start + before->size;
}

static void count_flush(const struct lj_view *lua, struct lj_compiler *compiler)
{
	uint64_t now = monotonic_ns(), oldest;

	compiler->flushed_ns[compiler->flushes++ % LJ_FLUSHES_TIMED] = now;
	oldest = compiler->flushed_ns[compiler->flushes % LJ_FLUSHES_TIMED];
	compiler->is_flushing |= oldest && now - oldest < FLUSHING_NS;
	g_array_set_size(compiler->traces_read, 0);
	g_hash_table_remove_all(compiler->dead_ends);
	luajit_note_churn(lua);
}

/* @first is trace 1. It must have been read before @state, so that it is not newer than that. */
static void read_code_usage(struct lj_compiler *compiler, const struct state *state,
			    const struct lj_trace *first)
{
	const struct lj_build *build = state->lua->build;
	struct lj_code_areas areas;

	for (size_t at = build->traces - build->jit; !compiler->areas_at && at < state->size;
	     at += 8)
		if (read_areas(state, at, &areas))
			compiler->areas_at = at;
	if (!compiler->areas_at)
		return;
	if (!read_areas(state, compiler->areas_at, &areas)) {
		/* A closing VM has no area either, so wait for new code before counting a flush. */
		if (!areas.start) {
			compiler->was_emptied = true;
			compiler->code = 0;
		}
		return;
	}
	if (has_flushed(compiler, &areas, first))
		count_flush(state->lua, compiler);
	compiler->areas = areas;
	compiler->first_trace = first->address;
	compiler->was_emptied = false;
	compiler->failed_allocations = 0;
	compiler->code = code_used(&areas);
	compiler->peak_code = MAX(compiler->peak_code, compiler->code);
}

/*
 * Finds out whether the build compiles loops over pairs(). If it does, the interpreter's code for
 * BC_ITERN starts with the hotloop macro, as that for BC_FORL does (vm_x64.dasc, vm_x86.dasc), so
 * their first bytes are equal. The addresses come from the static part of the dispatch table, which
 * has a slot for each opcode below BC_FUNCF and ends at the anchor.
 *
 * While the compiler is off or recording, lj_dispatch_update() (lj_dispatch.c) points BC_FORL at
 * BC_IFORL, which does not count. The check then waits for a later inspection.
 */
static void check_pairs(const struct lj_view *lua, struct lj_compiler *compiler)
{
	uint64_t slots[LJ_OP_IFORL + 1], numeric;
	uint64_t table =
		compiler->global + lua->layout->anchor - 8ULL * (LJ_OP_FUNCF(lua->build) - 1);

	if (compiler->has_checked_pairs ||
	    !process_read(lua->process, slots, table, sizeof(slots)) ||
	    slots[LJ_OP_FORL] == slots[LJ_OP_IFORL])
		return;
	numeric = memory_number(lua->memory, slots[LJ_OP_FORL], 8);
	compiler->lacks_pairs =
		numeric && numeric != memory_number(lua->memory, slots[LJ_OP_ITERN], 8);
	compiler->has_checked_pairs = true;
}

bool lj_compiler_inspect(const struct lj_view *lua, struct lj_compiler *compiler,
			 struct lj_traces *traces)
{
	struct state state = { lua, MIN(lua->layout->dispatch - lua->build->jit, STATE_SIZE_MAX) };
	struct lj_trace first, attempt;

	if (!lua->build->jit)
		return true;
	if (!lj_trace_read(lua, traces, 1, &first))
		first = (struct lj_trace){};
	if (!process_read(lua->process, state.bytes, compiler->global + lua->build->jit,
			  state.size))
		return false;
	lj_trace_parse(lua->layout, state.bytes, &attempt);
	compiler->is_on = word_at(&state, LJ_JIT_FLAGS(lua->layout)) & LJ_JIT_IS_ON;
	compiler->capacity = lj_traces_capacity(lua, traces);
	compiler->traces = lj_traces_count(lua, traces);
	compiler->peak_traces = MAX(compiler->peak_traces, compiler->traces);
	/* If an attempt got as far as the assembler but there is no trace, it got no memory. */
	if (!compiler->traces && !attempt.code && lj_trace_reached_assembler(lua, &attempt))
		compiler->failed_allocations++;

	read_limits(compiler, &state);
	remember_aborts(compiler, &state);
	remember_last_attempt(compiler, &state, &attempt);
	read_code_usage(compiler, &state, &first);
	check_pairs(lua, compiler);
	return true;
}

static uint64_t hash_words(uint64_t hash, const struct state *state, size_t from, size_t size)
{
	for (size_t at = from; at < from + size; at += 8)
		hash = row_id(hash, word_at(state, at));
	return hash;
}

/*
 * Each attempt rewrites cur, and if it fails again at the same place, penalty[]. A flush clears
 * freetrace, which follows trace. That array is first allocated for the first attempt.
 */
uint64_t lj_compiler_mark(const struct lj_view *lua, struct lj_compiler *compiler)
{
	struct state state = { lua, MIN(lua->layout->dispatch - lua->build->jit, STATE_SIZE_MAX) };
	size_t traces = lua->build->traces - lua->build->jit;
	uint64_t hash;

	if (!process_read(lua->process, state.bytes, compiler->global + lua->build->jit,
			  state.size))
		return MARK_UNKNOWN;
	if (!word_at(&state, traces))
		return MARK_UNUSED;
	read_limits(compiler, &state);
	hash = hash_words(0, &state, 0, TRACE_SIZE(lua->layout));
	hash = hash_words(hash, &state, traces, TRACES_CAPACITY);
	if (!compiler->penalties_at)
		return hash;
	return hash_words(hash, &state, compiler->penalties_at,
			  PENALTY_SLOTS * PENALTY_SIZE(lua->layout));
}

bool lj_compiler_is_starved(const struct lj_compiler *compiler)
{
	return compiler->failed_allocations >= FAILED_ALLOCATIONS_MIN && !compiler->traces;
}

/*
 * Guesses which limit caused the flushes. Inspections are too far apart to see one reached, so two
 * thirds of it will do. For maxtrace there is a second sign: jit_State.trace[] never shrinks, and
 * has grown to its full size.
 */
static const char *flushed_by(const struct lj_compiler *compiler)
{
	if (!compiler->flushes || !compiler->parameters_at)
		return NULL;
	if (compiler->capacity > compiler->max_traces &&
	    compiler->peak_traces >= compiler->max_traces * 2 / 3)
		return "traces";
	if (compiler->peak_code >= compiler->max_code_kib * 1024ULL * 2 / 3)
		return "code";
	return NULL;
}

static json_t *if_known(bool is_known, uint64_t number)
{
	return is_known ? json_integer((json_int_t)number) : NULL;
}

json_t *lj_compiler_facts(const struct lj_compiler *compiler)
{
	bool knows_code = compiler->areas_at || !compiler->peak_traces;

	return json_pack("{sb si si so* so* so* so* so* ss* sb sb}", "on", compiler->is_on,
			 "traces", compiler->traces, "peak_traces", compiler->peak_traces,
			 "max_traces", if_known(compiler->parameters_at, compiler->max_traces),
			 "code", if_known(knows_code, compiler->code), "peak_code",
			 if_known(knows_code, compiler->peak_code), "max_code",
			 if_known(compiler->parameters_at, compiler->max_code_kib * 1024ULL),
			 "flushes", if_known(knows_code, compiler->flushes), "flushed_by",
			 flushed_by(compiler), "flushing", compiler->is_flushing, "starved",
			 lj_compiler_is_starved(compiler));
}
