// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/luajit/jit/obstacles.h"

#include "base/text.h"
#include "profile/jit_facts.h"
#include "runtime/luajit/bytecode.h"
#include "runtime/luajit/jit/compiler.h"
#include "runtime/luajit/jit/dead_ends.h"
#include "runtime/luajit/stack/builtin.h"

#define OBSTACLES_MAX 16
#define INSTRUCTIONS_MAX 65536
#define PROTO_JIT_OFF 0x08

/* Every loop is left, or meets an inner one, a few times before it is compiled. */
#define PERSISTENT_PENALTY 1000

/* Positions of instructions; both ends are included. */
struct span {
	uint32_t first, last;
};

struct survey {
	const struct lj_view *lua;
	const struct lj_vm *vm;
	const struct lj_proto *proto;
	const uint32_t *code; /* as it is now: the compiler patches it */
	struct span whole;
	json_t *obstacles;
};

static uint32_t opcode_at(const struct survey *survey, uint32_t position)
{
	return position <= survey->whole.last ? LJ_OPCODE(survey->code[position]) : LJ_OP_MOV;
}

static void set_line(const struct survey *survey, json_t *obstacle, const char *key,
		     uint32_t position)
{
	uint32_t line = lj_proto_line(survey->proto, position);

	if (line)
		json_object_set_new(obstacle, key, json_integer(line));
}

static void set_text(json_t *obstacle, const char *key, const char *text)
{
	g_autofree char *clean = text ? text_clean(text, TEXT_NAME_MAX) : NULL;

	if (clean)
		json_object_set_new(obstacle, key, json_string(clean));
}

static json_t *add_obstacle(struct survey *survey, const char *cause, struct span span,
			    uint32_t position)
{
	uint32_t from = UINT32_MAX, to = 0;
	json_t *obstacle;

	for (uint32_t at = span.first; at <= span.last; at++) {
		from = MIN(from, lj_proto_line(survey->proto, at));
		to = MAX(to, lj_proto_line(survey->proto, at));
	}
	obstacle = json_pack("{ss sI sI sb}", "cause", cause, "from", (json_int_t)MIN(from, to),
			     "to", (json_int_t)to, "loop", span.first > 0);
	set_line(survey, obstacle, "line", position);
	json_array_append_new(survey->obstacles, obstacle);
	return obstacle;
}

static bool is_full(const struct survey *survey)
{
	return json_array_size(survey->obstacles) >= OBSTACLES_MAX;
}

/* The loop that the instruction at @position opens or closes, if it still says where that is. */
static bool loop_at(const struct survey *survey, uint32_t position, struct span *span)
{
	uint32_t opcode = opcode_at(survey, position);
	uint32_t target = LJ_JUMP_TARGET(position, survey->code[position]);

	switch (opcode) {
	case LJ_OP_FORL ... LJ_OP_IFORL:
	case LJ_OP_ITERL ... LJ_OP_IITERL:
	case LJ_OP_JMP:
		*span = (struct span){ target, position };
		break;
	case LJ_OP_FORI ... LJ_OP_JFORI:
		*span = (struct span){ position, target - 1 };
		break;
	case LJ_OP_LOOP ... LJ_OP_ILOOP:
		/* A while loop's condition comes first, and its last instruction jumps there. */
		*span = (struct span){ position, target - 1 };
		if (opcode_at(survey, span->last) == LJ_OP_JMP)
			span->first =
				MIN(position, LJ_JUMP_TARGET(span->last, survey->code[span->last]));
		break;
	case LJ_OP_ISNEXT:
		*span = (struct span){ position, target + 1 };
		break;
	case LJ_OP_ITERN:
		return opcode_at(survey, position + 1) >= LJ_OP_ITERL &&
		       loop_at(survey, position + 1, span);
	default:
		return false;
	}
	return span->first && span->first <= span->last && span->last <= survey->whole.last;
}

/* The innermost loop around an instruction, or else the whole function. */
static struct span enclosing(const struct survey *survey, uint32_t position)
{
	struct span best = survey->whole, span;

	for (uint32_t at = 1; at <= survey->whole.last; at++) {
		uint32_t opcode = opcode_at(survey, at);

		/* The end of a compiled generic loop holds a trace's number; its start jumps there. */
		if (opcode == LJ_OP_JMP &&
		    opcode_at(survey, LJ_JUMP_TARGET(at, survey->code[at])) == LJ_OP_ITERC)
			span = (struct span){ at, MIN(LJ_JUMP_TARGET(at, survey->code[at]) + 1,
						      survey->whole.last) };
		else if (!loop_at(survey, at, &span))
			continue;
		if (span.first <= position && position <= span.last &&
		    span.last - span.first < best.last - best.first)
			best = span;
	}
	return best;
}

static bool is_blacklisted_loop(uint32_t opcode)
{
	return opcode == LJ_OP_IFORL || opcode == LJ_OP_IITERL || opcode == LJ_OP_ILOOP;
}

/* The name of an instruction that this build cannot record, at least at times; or NULL. */
static const char *unsupported(const struct survey *survey, uint32_t instruction)
{
	switch (LJ_OPCODE(instruction)) {
	case LJ_OP_FNEW:
		return "FNEW";
	case LJ_OP_UCLO:
		return "UCLO";
	case LJ_OP_ISNEXT:
		return survey->vm->compiler->lacks_pairs ? "ISNEXT" : NULL;
	case LJ_OP_ITERN:
		return survey->vm->compiler->lacks_pairs ? "ITERN" : NULL;
	case LJ_OP_VARG:
		return LJ_OPERAND_B(instruction) ? NULL : "VARG";
	default:
		return NULL;
	}
}

/* Names the first such instruction. VARG comes last, as in most places it is compiled. */
static void find_bytecode(const struct survey *survey, json_t *obstacle, struct span span,
			  bool allow_vararg)
{
	uint32_t found = 0;

	for (uint32_t at = MAX(span.first, 1); at <= span.last; at++) {
		bool is_vararg = opcode_at(survey, at) == LJ_OP_VARG;

		if (!unsupported(survey, survey->code[at]) ||
		    (is_vararg && (found || !allow_vararg)))
			continue;
		found = at;
		if (!is_vararg)
			break;
	}
	if (!found)
		return;
	set_text(obstacle, "bytecode", unsupported(survey, survey->code[found]));
	set_line(survey, obstacle, "at", found);
}

/* Where an abort was seen to stop, that is the only suspect; in a callee, none here is. */
static struct span suspects(const struct survey *survey, struct span span,
			    const struct lj_abort *abort)
{
	uint32_t failed = lj_proto_position(survey->proto, abort->pc);

	if (!unsupported(survey, memory_number(survey->lua->memory, abort->pc, 4)))
		return span;
	return (struct span){ failed, MIN(failed, survey->whole.last) };
}

static void explain_abort(const struct survey *survey, json_t *obstacle, struct span span,
			  uint32_t start, const struct lj_abort *abort)
{
	struct lj_frame frame = { .function = abort->function };
	const struct lj_view *lua = survey->lua;

	json_object_set_new(obstacle, "abort", json_integer(abort->reason));
	if (abort->reason == JIT_ABORT_BYTECODE)
		find_bytecode(survey, obstacle, suspects(survey, span, abort), true);
	if (abort->reason == JIT_ABORT_BUILTIN &&
	    lj_read_function(lua->memory, lua->layout, &frame) && frame.id > LJ_ID_C)
		set_text(obstacle, "callee", lj_builtin_name(lua, survey->vm, frame.id));
	for (uint32_t at = span.first; abort->reason == JIT_ABORT_BLACKLISTED && at <= span.last;
	     at++) {
		if (at != start && is_blacklisted_loop(opcode_at(survey, at))) {
			set_line(survey, obstacle, "inner", at);
			break;
		}
	}
}

static bool keeps_failing(const struct lj_abort *abort)
{
	return abort && abort->is_cached &&
	       (abort->penalty >= PERSISTENT_PENALTY ||
		(abort->reason != JIT_ABORT_LEFT_LOOP && abort->reason != JIT_ABORT_INNER_LOOP));
}

/* Looks at an instruction where a root trace could start. */
static void survey_start(struct survey *survey, uint32_t position)
{
	const struct lj_build *build = survey->lua->build;
	const struct lj_compiler *compiler = survey->vm->compiler;
	uint32_t opcode = opcode_at(survey, position);
	bool is_blacklisted = is_blacklisted_loop(opcode) || opcode == LJ_OP_IFUNCF(build);
	struct span span = survey->whole;
	const struct lj_abort *abort;
	json_t *obstacle;

	if (!is_blacklisted && opcode != LJ_OP_FORL && opcode != LJ_OP_ITERL &&
	    opcode != LJ_OP_LOOP && opcode != LJ_OP_ITERN && opcode != LJ_OP_FUNCF(build))
		return;
	if (position && !loop_at(survey, position, &span))
		return;
	abort = lj_compiler_abort(compiler, survey->proto->entry + 4ULL * position);
	if (opcode == LJ_OP_ITERN && compiler->lacks_pairs) {
		add_obstacle(survey, JIT_PAIRS, span, position);
	} else if (is_blacklisted || keeps_failing(abort)) {
		obstacle = add_obstacle(survey, is_blacklisted ? JIT_BLACKLISTED : JIT_ABORTED,
					span, position);
		if (abort)
			explain_abort(survey, obstacle, span, position, abort);
	}
}

/* The straight run of code from a branch's start, up to its first jump. */
static struct span branch_from(const struct survey *survey, uint32_t position)
{
	struct span span = { position, position };

	while (span.last < survey->whole.last && opcode_at(survey, span.last) <= LJ_OP_ISNEXT &&
	       opcode_at(survey, span.last) != LJ_OP_UCLO)
		span.last++;
	return span;
}

static void add_dead_end(struct survey *survey, const struct lj_dead_end *end, uint32_t position)
{
	struct span span = enclosing(survey, position);
	struct lj_callsite site = { survey->proto, position };
	uint32_t max_sides = survey->vm->compiler->max_sides;
	g_autofree char *callee = NULL;

	if (end->link_type != LJ_TRACE_TO_INTERPRETER) {
		callee = lj_callsite_callee(survey->lua, &site).name;
		set_text(add_obstacle(survey,
				      end->link_type == LJ_TRACE_STITCHED ? JIT_STITCHED :
									    JIT_UNSTITCHED,
				      span, position),
			 "callee", callee);
	} else if (max_sides && end->siblings > max_sides) {
		add_obstacle(survey, JIT_TOO_MANY_SIDES, span, position);
	} else {
		find_bytecode(survey, add_obstacle(survey, JIT_FALLBACK, span, position),
			      branch_from(survey, position), false);
	}
}

static void survey_dead_ends(struct survey *survey)
{
	g_autoptr(GArray) ends = lj_dead_ends_in(survey->vm->dead_ends, survey->proto);
	uint32_t previous = 0;

	for (guint i = 0; i < ends->len && !is_full(survey); i++) {
		const struct lj_dead_end *end = &g_array_index(ends, struct lj_dead_end, i);
		uint32_t position = lj_proto_position(survey->proto, end->pc);

		if (position != previous && position <= survey->whole.last)
			add_dead_end(survey, end, position);
		previous = position;
	}
}

json_t *lj_obstacles(const struct lj_view *lua, const struct lj_vm *vm,
		     const struct lj_proto *proto)
{
	uint32_t count = MIN(proto->is.instructions, INSTRUCTIONS_MAX);
	g_autofree uint32_t *code = g_new(uint32_t, count);
	struct survey survey = { lua, vm, proto, code, { 0, count - 1 } };
	uint8_t flags;

	if (!memory_read(lua->memory, code, proto->entry, 4UL * count) ||
	    !memory_read(lua->memory, &flags, proto->address + LJ_PROTO_FLAGS(lua->layout), 1))
		return NULL;
	survey.obstacles = json_array();
	if (lj_compiler_is_starved(vm->compiler)) {
		add_obstacle(&survey, JIT_NO_MEMORY, survey.whole, 0);
	} else if (!vm->compiler->is_on) {
		add_obstacle(&survey, JIT_VM_OFF, survey.whole, 0);
	} else if (flags & PROTO_JIT_OFF) {
		add_obstacle(&survey, JIT_OFF, survey.whole, 0);
	} else {
		for (uint32_t position = 0; position < count && !is_full(&survey); position++)
			survey_start(&survey, position);
		survey_dead_ends(&survey);
	}
	return survey.obstacles;
}
