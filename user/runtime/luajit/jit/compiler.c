// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/luajit/jit/compiler.h"

#include "profile/jit_facts.h"
#include "runtime/luajit/bytecode.h"
#include "runtime/luajit/trace/trace.h"

#include <string.h>

#define STATE_SIZE_MAX 4096
#define ABORTS_REMEMBERED 1024
#define FLUSHING_NS (60 * NSEC_PER_SEC)

/* jit_State begins with the trace that is being made. Only these fields never move. */
#define JIT_PC(layout) LJ_BY_MODE(layout, 136, 112)
#define JIT_FUNCTION(layout) LJ_BY_MODE(layout, 144, 120)
#define JIT_PHASE(layout) LJ_BY_MODE(layout, 236, 212)

#define EXIT_STUB_GROUPS 16
#define PENALTY_SLOTS 64
#define PENALTY_MIN 72
#define PENALTY_MAX 60000
#define PENALTY_SIZE(layout) LJ_BY_MODE(layout, 16, 8)

enum parameter {
	MAX_TRACES,
	MAX_SIDES = 3,
	MAX_CODE_KIB = 14,
	PARAMETERS
};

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
	return compiler;
}

void lj_compiler_free(struct lj_compiler *compiler)
{
	g_hash_table_unref(compiler->aborts);
	g_free(compiler);
}

/* The parameters of jit.opt are known by their defaults, as no program changes most of them. */
static uint16_t find_parameters(const struct state *state, size_t from)
{
	static const int32_t defaults[PARAMETERS] = { 1000, 4000, 500, 100, 500, -1, 56, 10,
						      4,    4,	  15,  3,   2,	 -1, -1 };
	unsigned int most = 3;
	uint16_t best = 0;

	for (size_t at = from; at < state->size; at += 4) {
		unsigned int matches = 0;

		for (int i = 0; i < PARAMETERS; i++)
			matches += defaults[i] > 0 && parameter_at(state, at, i) == defaults[i];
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
	compiler->max_traces = CLAMP(parameter_at(state, at, MAX_TRACES), 1, LJ_TRACES_MAX - 2);
	compiler->max_sides = MAX(parameter_at(state, at, MAX_SIDES), 0);
	compiler->max_code_kib = MAX(parameter_at(state, at, MAX_CODE_KIB), 0);
}

static uint64_t read_penalty(const struct lj_compiler *compiler, const struct state *state,
			     unsigned int slot, struct lj_abort *abort)
{
	const struct lj_layout *layout = state->lua->layout;
	size_t at = compiler->penalties_at + (size_t)slot * PENALTY_SIZE(layout);
	uint32_t rest = word_at(state, at + LJ_REF_SIZE(layout));

	*abort = (struct lj_abort){ rest & 0xffff, rest >> 16, true };
	return lj_ref(layout, word_at(state, at));
}

/* The cache fills in order, and is followed by the number of its next slot. */
static bool penalties_make_sense(const struct lj_compiler *compiler, const struct state *state)
{
	size_t end = compiler->penalties_at + PENALTY_SLOTS * PENALTY_SIZE(state->lua->layout);

	if (!compiler->penalties_at || (uint32_t)word_at(state, end) >= PENALTY_SLOTS)
		return false;
	for (unsigned int slot = 0; slot < PENALTY_SLOTS; slot++) {
		struct lj_abort abort;
		uint64_t start = read_penalty(compiler, state, slot, &abort);

		if (!start && !abort.penalty && !abort.reason)
			continue;
		if (start < VMTOP_PAGE_SIZE || start % 4 || abort.penalty < PENALTY_MIN ||
		    abort.penalty > PENALTY_MAX || abort.reason >= JIT_ABORTS)
			return false;
	}
	return true;
}

static void mark_uncached(void *start, void *abort, void *unused)
{
	((struct lj_abort *)abort)->is_cached = false;
}

/* The VM reuses its few slots, and a flush clears them, but a blacklisting stays. */
static void remember_aborts(struct lj_compiler *compiler, const struct state *state)
{
	if (!penalties_make_sense(compiler, state))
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

/* An attempt that has ended with no machine code has failed, and its registers show where. */
static void remember_last_attempt(struct lj_compiler *compiler, const struct state *state,
				  const struct lj_trace *attempt)
{
	const struct lj_layout *layout = state->lua->layout;
	struct lj_abort *abort =
		g_hash_table_lookup(compiler->aborts, GSIZE_TO_POINTER(attempt->start_pc));

	if (!abort || attempt->code || attempt->root || (uint32_t)word_at(state, JIT_PHASE(layout)))
		return;
	abort->pc = word_at(state, JIT_PC(layout));
	abort->function = word_at(state, JIT_FUNCTION(layout));
}

static bool read_areas(const struct state *state, size_t at, struct lj_code_areas *areas)
{
	*areas = (struct lj_code_areas){ word_at(state, at), word_at(state, at + 8),
					 word_at(state, at + 16), word_at(state, at + 24),
					 word_at(state, at + 32) };
	return areas->start && areas->size && areas->size <= areas->total &&
	       !(areas->total >> 40) &&
	       !((areas->start | areas->size | areas->total) % VMTOP_PAGE_SIZE) &&
	       areas->start < areas->bottom && areas->bottom <= areas->top &&
	       areas->top - areas->start <= areas->size;
}

static uint64_t code_used(const struct lj_code_areas *areas)
{
	return areas->total - (areas->top - areas->bottom);
}

/* Nothing counts flushes, but only a flush ever gives machine code back. */
static bool has_flushed(const struct lj_compiler *compiler, const struct lj_code_areas *now,
			const struct lj_trace *first)
{
	const struct lj_code_areas *before = &compiler->areas;

	if (!before->start)
		return false;
	if (compiler->was_emptied || code_used(now) < code_used(before) ||
	    (now->total == before->total && now->start != before->start))
		return true;
	return first->address && compiler->first_trace && first->address != compiler->first_trace &&
	       first->code >= before->top && first->code < before->start + before->size;
}

static void count_flush(const struct lj_view *lua, struct lj_compiler *compiler)
{
	uint64_t now = monotonic_ns(), oldest;

	compiler->flushed_ns[compiler->flushes++ % LJ_FLUSHES_TIMED] = now;
	oldest = compiler->flushed_ns[compiler->flushes % LJ_FLUSHES_TIMED];
	compiler->is_flushing |= oldest && now - oldest < FLUSHING_NS;
	luajit_note_churn(lua);
}

/* @first is trace 1 as it was before @state was read, so that it cannot be the newer. */
static void follow_code(struct lj_compiler *compiler, const struct state *state,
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
		/* It counts as a flush once there is code again: a VM that closes looks the same. */
		compiler->was_emptied |= !areas.start;
		compiler->code = areas.start ? compiler->code : 0;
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
 * Where loops over pairs() are compiled, their instruction starts by counting, as that of a
 * numeric loop does. Neither counts while the compiler is off or busy.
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
	if (!compiler->traces && !attempt.code && lj_trace_reached_assembler(lua, &attempt))
		compiler->failed_allocations++;

	read_limits(compiler, &state);
	remember_aborts(compiler, &state);
	remember_last_attempt(compiler, &state, &attempt);
	follow_code(compiler, &state, &first);
	check_pairs(lua, compiler);
	return true;
}

bool lj_compiler_is_starved(const struct lj_compiler *compiler)
{
	/* A single one may be a full cache, seen just after its flush. */
	return compiler->failed_allocations >= 3 && !compiler->traces;
}

const struct lj_abort *lj_compiler_abort(const struct lj_compiler *compiler, uint64_t start)
{
	return g_hash_table_lookup(compiler->aborts, GSIZE_TO_POINTER(start));
}

/* Looks are too far apart to see a limit reached, but the array of traces never shrinks. */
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
