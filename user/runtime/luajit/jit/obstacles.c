// SPDX-License-Identifier: GPL-2.0-only
/*
 * Works out what keeps one function, or parts of it, in the interpreter.
 *
 * Unless the compiler is off for the whole VM or function, there are two sources. Root traces start
 * at the function's header and at its loops, so each such instruction is checked: blacklist_pc()
 * (lj_trace.c) changes its opcode to the variant with an I, and until then the penalty cache shows
 * its aborts. Side traces and builtins leave no such mark, and come from dead_ends.c. Nor does a
 * vararg function, for no trace is ever tried at its header: BC_FUNCV lacks the hotcall macro that
 * BC_FUNCF has (vm_x64.dasc). Outside its loops it runs compiled only as part of a caller's trace.
 *
 * Each obstacle covers the lines of a loop, or of the whole function. A position is the index of an
 * instruction, with the function's header at 0. The opcodes are those of lj_bc.h.
 */
#include "base/text.h"
#include "profile/jit_facts.h"
#include "runtime/luajit/bytecode.h"
#include "runtime/luajit/jit/jit.h"
#include "runtime/luajit/luajit.h"
#include "runtime/luajit/stack/stack.h"

#define OBSTACLES_MAX 16
#define INSTRUCTIONS_MAX 65536
#define PROTO_JIT_OFF 0x08 /* PROTO_NOJIT in GCproto.flags, lj_obj.h */

/*
 * It is normal for a trace to abort a few times because it leaves its loop or meets an inner one.
 * The penalty starts at 72 and doubles, so this value takes five aborts.
 */
#define PERSISTENT_PENALTY 1000

/* Positions of instructions; both ends are included. */
struct span {
	uint32_t first, last;
};

struct scan {
	const struct lj_view *lua;
	const struct lj_vm *vm;
	const struct lj_proto *proto;
	const uint32_t *code; /* as it is now: the compiler patches it */
	struct span whole;
	json_t *obstacles;
};

/* Past the end it returns an opcode that no caller looks for. */
static uint32_t opcode_at(const struct scan *scan, uint32_t position)
{
	return position <= scan->whole.last ? LJ_OPCODE(scan->code[position]) : LJ_OP_MOV;
}

static void set_line(const struct scan *scan, json_t *obstacle, const char *key, uint32_t position)
{
	uint32_t line = lj_proto_line(scan->proto, position);

	if (line)
		json_object_set_new(obstacle, key, json_integer(line));
}

static void set_text(json_t *obstacle, const char *key, const char *text)
{
	g_autofree char *clean = text ? text_clean(text, TEXT_NAME_MAX) : NULL;

	if (clean)
		json_object_set_new(obstacle, key, json_string(clean));
}

static json_t *span_lines(const struct scan *scan, struct span span)
{
	uint32_t from = UINT32_MAX, to = 0;

	for (uint32_t at = span.first; at <= span.last; at++) {
		from = MIN(from, lj_proto_line(scan->proto, at));
		to = MAX(to, lj_proto_line(scan->proto, at));
	}
	return json_pack("{sI sI}", "from", (json_int_t)MIN(from, to), "to", (json_int_t)to);
}

static json_t *add_obstacle(struct scan *scan, const char *cause, struct span span,
			    uint32_t position)
{
	json_t *obstacle = span_lines(scan, span);

	json_object_set_new(obstacle, "cause", json_string(cause));
	json_object_set_new(obstacle, "loop", json_boolean(span.first > 0));
	set_line(scan, obstacle, "line", position);
	json_array_append_new(scan->obstacles, obstacle);
	return obstacle;
}

static bool is_full(const struct scan *scan)
{
	return json_array_size(scan->obstacles) >= OBSTACLES_MAX;
}

/*
 * Finds the loop that the instruction at @position opens or closes, from where it jumps to. FORL
 * and ITERL jump back to the body. FORI and LOOP jump to just past the loop. ISNEXT jumps to the
 * ITERN, which ITERL follows. JFORL, JITERL and JLOOP have a trace's number in place of the jump:
 * see trace_stop(), lj_trace.c.
 */
static bool loop_at(const struct scan *scan, uint32_t position, struct span *span)
{
	uint32_t opcode = opcode_at(scan, position);
	uint32_t target = LJ_JUMP_TARGET(position, scan->code[position]);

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
		if (opcode_at(scan, span->last) == LJ_OP_JMP)
			span->first =
				MIN(position, LJ_JUMP_TARGET(span->last, scan->code[span->last]));
		break;
	case LJ_OP_ISNEXT:
		*span = (struct span){ position, target + 1 };
		break;
	case LJ_OP_ITERN:
		return opcode_at(scan, position + 1) >= LJ_OP_ITERL &&
		       loop_at(scan, position + 1, span);
	default:
		return false;
	}
	return span->first && span->first <= span->last && span->last <= scan->whole.last;
}

/* As loop_at(). Once ITERL is JITERL, only the opening jump to ITERC shows a generic loop. */
static bool any_loop_at(const struct scan *scan, uint32_t position, struct span *span)
{
	uint32_t target = LJ_JUMP_TARGET(position, scan->code[position]);

	if (opcode_at(scan, position) != LJ_OP_JMP || opcode_at(scan, target) != LJ_OP_ITERC)
		return loop_at(scan, position, span);
	*span = (struct span){ position, MIN(target + 1, scan->whole.last) };
	return true;
}

/* The innermost loop around an instruction, or else the whole function. */
static struct span enclosing_loop(const struct scan *scan, uint32_t position)
{
	struct span best = scan->whole, span;

	for (uint32_t at = 1; at <= scan->whole.last; at++) {
		if (!any_loop_at(scan, at, &span))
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

/*
 * Returns the name of an instruction for which lj_record.c can raise LJ_TRERR_NYIBC, or NULL. A
 * VARG can raise it only if it wants all the arguments, that is, if its operand B is 0.
 */
static const char *unsupported(const struct scan *scan, uint32_t instruction)
{
	switch (LJ_OPCODE(instruction)) {
	case LJ_OP_FNEW:
		return "FNEW";
	case LJ_OP_UCLO:
		return "UCLO";
	case LJ_OP_ISNEXT:
		return scan->vm->compiler->lacks_pairs ? "ISNEXT" : NULL;
	case LJ_OP_ITERN:
		return scan->vm->compiler->lacks_pairs ? "ITERN" : NULL;
	case LJ_OP_VARG:
		return LJ_OPERAND_B(instruction) ? NULL : "VARG";
	default:
		return NULL;
	}
}

/* Names the first unsupported instruction in @span. VARG is a last resort: it often compiles. */
static void find_bytecode(const struct scan *scan, json_t *obstacle, struct span span,
			  bool allow_vararg)
{
	uint32_t found = 0;

	for (uint32_t at = MAX(span.first, 1); at <= span.last; at++) {
		bool is_vararg = opcode_at(scan, at) == LJ_OP_VARG;

		if (!unsupported(scan, scan->code[at]) || (is_vararg && (found || !allow_vararg)))
			continue;
		found = at;
		if (!is_vararg)
			break;
	}
	if (!found)
		return;
	set_text(obstacle, "bytecode", unsupported(scan, scan->code[found]));
	set_line(scan, obstacle, "at", found);
}

/*
 * If the abort was seen to stop at an unsupported instruction, only that one is to blame. If it is
 * in a callee, the result is position 0, in which find_bytecode() finds nothing.
 */
static struct span narrow_to_abort(const struct scan *scan, struct span span,
				   const struct lj_abort *abort)
{
	uint32_t failed = lj_proto_position(scan->proto, abort->pc);

	if (!unsupported(scan, memory_number(scan->lua->memory, abort->pc, 4)))
		return span;
	return (struct span){ failed, MIN(failed, scan->whole.last) };
}

static void find_inner_loop(const struct scan *scan, json_t *obstacle, struct span span,
			    uint32_t start)
{
	for (uint32_t at = span.first; at <= span.last; at++) {
		if (at != start && is_blacklisted_loop(opcode_at(scan, at))) {
			set_line(scan, obstacle, "inner", at);
			break;
		}
	}
}

static void explain_abort(const struct scan *scan, json_t *obstacle, struct span span,
			  uint32_t start, const struct lj_abort *abort)
{
	uint8_t callee = lj_closure(scan->lua, abort->function).id;

	json_object_set_new(obstacle, "abort", json_integer(abort->reason));
	if (abort->reason == JIT_ABORT_BYTECODE)
		find_bytecode(scan, obstacle, narrow_to_abort(scan, span, abort), true);
	if (abort->reason == JIT_ABORT_BUILTIN && callee > LJ_ID_C)
		set_text(obstacle, "callee", lj_builtin_name(scan->lua, scan->vm, callee));
	/* The recorder met blacklisted code, which may be a loop inside this one. */
	if (abort->reason == JIT_ABORT_BLACKLISTED)
		find_inner_loop(scan, obstacle, span, start);
}

static bool keeps_failing(const struct lj_abort *abort)
{
	if (!abort || !abort->is_cached)
		return false;
	if (abort->reason == JIT_ABORT_LEFT_LOOP || abort->reason == JIT_ABORT_INNER_LOOP)
		return abort->penalty >= PERSISTENT_PENALTY;
	return true;
}

/* The instructions that count towards a root trace, and have not yet got one. */
static bool is_hot_counted(const struct lj_build *build, uint32_t opcode)
{
	return opcode == LJ_OP_FORL || opcode == LJ_OP_ITERL || opcode == LJ_OP_LOOP ||
	       opcode == LJ_OP_ITERN || opcode == LJ_OP_FUNCF(build);
}

/* Adds an obstacle if a root trace should start at @position, but cannot be compiled. */
static void check_trace_start(struct scan *scan, uint32_t position)
{
	const struct lj_build *build = scan->lua->build;
	const struct lj_compiler *compiler = scan->vm->compiler;
	uint32_t opcode = opcode_at(scan, position);
	bool is_blacklisted = is_blacklisted_loop(opcode) || opcode == LJ_OP_IFUNCF(build);
	struct span span = scan->whole;
	const struct lj_abort *abort;
	json_t *obstacle;

	if (!is_blacklisted && !is_hot_counted(build, opcode))
		return;
	if (position && !loop_at(scan, position, &span))
		return;
	abort = g_hash_table_lookup(compiler->aborts,
				    GSIZE_TO_POINTER(scan->proto->entry + 4ULL * position));
	if (opcode == LJ_OP_ITERN && compiler->lacks_pairs) {
		add_obstacle(scan, JIT_PAIRS, span, position);
	} else if (is_blacklisted || keeps_failing(abort)) {
		obstacle = add_obstacle(scan, is_blacklisted ? JIT_BLACKLISTED : JIT_ABORTED, span,
					position);
		if (abort)
			explain_abort(scan, obstacle, span, position, abort);
		else
			find_bytecode(scan, obstacle, span, false);
	}
}

/*
 * The straight code from @position up to the first jump, loop or return. Those are UCLO and the
 * opcodes after ISNEXT.
 */
static struct span branch_from(const struct scan *scan, uint32_t position)
{
	struct span span = { position, position };

	while (span.last < scan->whole.last && opcode_at(scan, span.last) <= LJ_OP_ISNEXT &&
	       opcode_at(scan, span.last) != LJ_OP_UCLO)
		span.last++;
	return span;
}

static void add_builtin_call(struct scan *scan, const struct lj_dead_end *end, struct span span,
			     uint32_t position)
{
	struct lj_callsite site = { scan->proto, position };
	g_autofree char *callee = lj_callsite_callee(scan->lua, &site).name;
	const char *cause = end->link_type == LJ_TRACE_STITCHED ? JIT_STITCHED : JIT_UNSTITCHED;
	json_t *obstacle =
		add_obstacle(scan, end->is_abandoned ? JIT_UNRESUMED : cause, span, position);

	set_text(obstacle, "callee", callee);
	if (end->is_abandoned)
		find_bytecode(scan, obstacle, (struct span){ position, span.last }, false);
}

static void add_dead_end(struct scan *scan, const struct lj_dead_end *end, uint32_t position)
{
	struct span span = enclosing_loop(scan, position);
	uint32_t max_sides = scan->vm->compiler->max_sides;

	if (end->link_type != LJ_TRACE_TO_INTERPRETER) {
		add_builtin_call(scan, end, span, position);
	} else if (max_sides && end->siblings > max_sides) {
		/* The count includes this trace, so the root was at its limit before it. */
		add_obstacle(scan, JIT_TOO_MANY_SIDES, span, position);
	} else {
		find_bytecode(scan, add_obstacle(scan, JIT_FALLBACK, span, position),
			      branch_from(scan, position), false);
	}
}

static void add_dead_ends(struct scan *scan)
{
	g_autoptr(GArray) ends = lj_dead_ends_in(scan->vm->compiler, scan->proto);
	uint32_t previous = 0;

	for (guint i = 0; i < ends->len && !is_full(scan); i++) {
		const struct lj_dead_end *end = &g_array_index(ends, struct lj_dead_end, i);
		uint32_t position = lj_proto_position(scan->proto, end->pc);

		if (position != previous && position <= scan->whole.last)
			add_dead_end(scan, end, position);
		previous = position;
	}
}

/*
 * A main chunk is a vararg function too, but most run only once. Stripped code has no
 * lines to know it by, and there any function without named parameters may be one.
 */
static bool is_main_chunk(const struct scan *scan)
{
	const struct lj_proto *proto = scan->proto;

	return !proto->is.first_line && (proto->is.lines || !proto->is.parameters);
}

static void check_vararg(struct scan *scan)
{
	json_t *obstacle, *loops;
	struct span span;

	if (opcode_at(scan, 0) != LJ_OP_FUNCV(scan->lua->build) || is_main_chunk(scan))
		return;
	obstacle = add_obstacle(scan, JIT_VARARG, scan->whole, 0);
	find_bytecode(scan, obstacle, scan->whole, false);
	find_inner_loop(scan, obstacle, scan->whole, 0);
	loops = json_array();
	for (uint32_t at = 1; at <= scan->whole.last && json_array_size(loops) < OBSTACLES_MAX;
	     at++) {
		if (!any_loop_at(scan, at, &span))
			continue;
		json_array_append_new(loops, span_lines(scan, span));
		at = MAX(at, span.last);
	}
	json_object_set_new(obstacle, "loops", loops);
}

json_t *lj_obstacles(const struct lj_view *lua, const struct lj_vm *vm,
		     const struct lj_proto *proto)
{
	uint32_t count = MIN(proto->is.instructions, INSTRUCTIONS_MAX);
	g_autofree uint32_t *code = g_new(uint32_t, count);
	struct scan scan = { lua, vm, proto, code, { 0, count - 1 } };
	uint8_t flags;

	if (!memory_read(lua->memory, code, proto->entry, 4UL * count) ||
	    !memory_read(lua->memory, &flags, proto->address + LJ_PROTO_FLAGS(lua->layout), 1))
		return NULL;
	scan.obstacles = json_array();
	if (lj_compiler_is_starved(vm->compiler)) {
		add_obstacle(&scan, JIT_NO_MEMORY, scan.whole, 0);
	} else if (!vm->compiler->is_on) {
		add_obstacle(&scan, JIT_VM_OFF, scan.whole, 0);
	} else if (flags & PROTO_JIT_OFF) {
		add_obstacle(&scan, JIT_OFF, scan.whole, 0);
	} else {
		for (uint32_t position = 0; position < count && !is_full(&scan); position++)
			check_trace_start(&scan, position);
		add_dead_ends(&scan);
		check_vararg(&scan);
	}
	return scan.obstacles;
}
