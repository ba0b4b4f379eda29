// SPDX-License-Identifier: GPL-2.0-only
/* Why code is not compiled, in plain words, and what usually mends it. */
#include "view/jit/jit.h"

#include <string.h>

#define SEE_JV "Run it under -jv, which prints each abort and its place."
#define SPLIT "Split the loop into smaller ones, or keep fewer variables alive across it."
#define SIMPLIFY "Simplify the loop's body, or move part of it into a loop of its own."
#define FIX_CALLEE "Mend the function that it calls, or move that call out of the hot path."
#define FIX_ERROR "Keep code that raises errors out of the hot path."
#define REPLACE_BUILTIN                                                                            \
	"Move the call out of the loop, or use a builtin that is compiled; call C through the FFI."
#define STEADY_TYPES "Keep each variable to one type throughout the loop."

struct wording {
	const char *key, *phrase, *remedy;
};

/*
 * Indexed by LuaJIT's TraceError, in the order of the TREDEF lines in lj_traceerr.h. The key is the
 * message there, less its argument, because that is what people will search for.
 */
static const struct wording aborts[JIT_ABORTS] = {
	{ "error thrown or hook called during recording", "raises an error or runs a debug hook",
	  "Remove the hook, or keep code that raises errors out of the hot path." },
	{ "trace too short", "calls a builtin that is not compiled, too early to stitch",
	  REPLACE_BUILTIN },
	{ "trace too long", "runs too much code for one trace",
	  "Split it into smaller loops, or raise maxrecord and maxirconst with jit.opt.start." },
	{ "trace too deep", "needs too many stack slots for one trace",
	  "Use fewer locals, or fewer nested calls." },
	{ "too many snapshots", "has too many branches for one trace",
	  "Split it into smaller loops, or raise maxsnap with jit.opt.start." },
	{ "blacklisted", "calls a blacklisted function", FIX_CALLEE },
	{ "retry recording", "has to be recorded again and again", SEE_JV },
	{ "NYI: bytecode", "calls code with a bytecode that is not compiled", SEE_JV },
	{ "leaving loop in root trace", "leaves the loop before a trace is complete",
	  "The loop runs too few rounds: unroll it by hand, or give it more to do each time." },
	{ "inner loop in root trace", "has an inner loop that is not compiled first",
	  "Mend the inner loop, or unroll it by hand if it is short." },
	{ "loop unroll limit reached", "has a short inner loop that unrolls too far",
	  "Unroll the inner loop by hand, or raise loopunroll with jit.opt.start." },
	{ "bad argument type", "passes a builtin an argument of the wrong type", FIX_ERROR },
	{ "JIT compilation disabled for function", "calls a function that is under jit.off",
	  FIX_CALLEE },
	{ "call unroll limit reached", "recurses too deeply to inline",
	  "Turn the recursion into a loop, or raise callunroll with jit.opt.start." },
	{ "down-recursion, restarting", "returns through a recursion",
	  "Turn the recursion into a loop." },
	{ "NYI: unsupported variant of FastFunc", "uses a builtin in a way that is not compiled",
	  REPLACE_BUILTIN },
	{ "NYI: return to lower frame", "returns to a caller that a trace cannot follow",
	  "Put the hot loop inside the function that pcall, a coroutine or C code calls." },
	{ "store with nil or NaN key", "stores under a key that is nil or NaN", FIX_ERROR },
	{ "missing metamethod", "uses a value that lacks a metamethod", FIX_ERROR },
	{ "looping index lookup", "follows too long a chain of __index",
	  "Copy inherited fields into the class." },
	{ "NYI: mixed sparse/dense table", "indexes a table that is part array and part sparse",
	  "Fill arrays in order from 1, or size them first with table.new." },
	{ "symbol not in cache", "looks up a C symbol for the first time",
	  "Look the symbol up once, before the loop." },
	{ "NYI: unsupported C type conversion", "converts a C type in a way that is not compiled",
	  "Set fields one by one instead of from a table, and make callbacks outside the loop." },
	{ "NYI: unsupported C function type", "makes an FFI call that is not compiled",
	  "Pass and return structs by pointer, not by value." },
	{ "guard would always fail", "makes a check that would always fail", STEADY_TYPES },
	{ "too many PHIs", "changes too many variables in each round", SPLIT },
	{ "persistent type instability", "has a variable whose type keeps changing", STEADY_TYPES },
	{ "failed to allocate mcode memory", "got no memory for its machine code",
	  "Raise maxmcode with jit.opt.start." },
	{ "machine code too long", "needs more machine code than one area holds",
	  "Raise sizemcode with jit.opt.start." },
	{ "hit mcode limit (retrying)", "filled an area of machine code",
	  "Raise sizemcode with jit.opt.start." },
	{ "too many spill slots", "keeps too many values alive", SPLIT },
	{ "inconsistent register allocation", "defeats the register allocator", SIMPLIFY },
	{ "NYI: cannot assemble IR instruction", "needs an operation that the assembler lacks",
	  SEE_JV },
	{ "NYI: PHI shuffling too complex", "swaps too many variables in each round", SPLIT },
	{ "NYI: register coalescing too complex", "carries too many values into a side trace",
	  SPLIT },
};

#define USE_ARRAY "Loop over an array with ipairs or a numeric for, or move to a newer LuaJIT."

/* Bytecodes that stop a trace, by their names in lj_bc.h. */
static const struct wording bytecodes[] = {
	{ "FNEW", "creates a closure",
	  "Define the function once, outside the hot path, and pass it what it needs as arguments." },
	{ "UCLO", "closes a variable that a closure uses",
	  "Move the closure, or the variable that it uses, out of the hot path." },
	{ "ISNEXT", "uses pairs()", USE_ARRAY },
	{ "ITERN", "uses pairs()", USE_ARRAY },
	{ "VARG", "passes on all of ...", "Use named parameters, or select(n, ...)." },
	{}
};

/* The causes whose explanation is fixed, apart from a line number. */
static const struct wording causes[] = {
	{ JIT_VM_OFF, "runs in a VM whose JIT is turned off, by jit.off() or -joff",
	  "Remove the call of jit.off(), or the option -joff." },
	{ JIT_NO_MEMORY, "runs in a VM that cannot allocate machine code",
	  "Allow the process executable memory, and leave address space free near LuaJIT's code." },
	{ JIT_OFF, "has the JIT turned off by jit.off",
	  "Remove the jit.off that covers it, unless it is there for an FFI callback or a compiler bug." },
	{ JIT_PAIRS, "loops with pairs(), which this LuaJIT does not compile", USE_ARRAY },
	{ JIT_TOO_MANY_SIDES,
	  "has more branches than maxside allows, so a side trace falls back to the interpreter",
	  "Make the loop's branches and types more regular, or raise maxside with jit.opt.start." },
	{ JIT_FLUSHED, "runs in a VM that keeps flushing its traces", "Stop the flushes first." },
	{}
};

static const struct wording *find_wording(const struct wording *wordings, const char *key)
{
	for (; wordings->key; wordings++)
		if (!strcmp(wordings->key, key))
			return wordings;
	return NULL;
}

/* The number of the obstacle's abort, or -1. */
static int abort_of(const json_t *obstacle)
{
	uint32_t abort = fact_number(obstacle, "abort");

	if (!json_is_integer(json_object_get(obstacle, "abort")) || abort >= JIT_ABORTS)
		return -1;
	return (int)abort;
}

bool jit_blames_callee(const json_t *obstacle)
{
	int abort = abort_of(obstacle);

	if (*fact_text(obstacle, "bytecode") || fact_number(obstacle, "inner"))
		return false;
	if (has_cause(obstacle, JIT_FALLBACK))
		return true;
	return abort == JIT_ABORT_BLACKLISTED || abort == JIT_ABORT_BYTECODE ||
	       abort == JIT_ABORT_CALLEE_OFF;
}

/* Adds nothing if the line is unknown, as it is in stripped code. */
static void add_line(GString *text, const char *before, const json_t *obstacle, const char *key)
{
	if (fact_number(obstacle, key))
		g_string_append_printf(text, "%sline %u", before, fact_number(obstacle, key));
}

/* Adds what the code does that stops a trace, if that is known, and returns the remedy. */
static const char *add_culprit(GString *text, const struct jit_case *about, const char *where)
{
	const json_t *obstacle = about->obstacle;
	const struct wording *bytecode = find_wording(bytecodes, fact_text(obstacle, "bytecode"));
	int abort = abort_of(obstacle);

	if (bytecode) {
		g_string_append_printf(text, "%s%s (%s", bytecode->phrase, where, bytecode->key);
		add_line(text, ", ", obstacle, "at");
		g_string_append_c(text, ')');
		return bytecode->remedy;
	}
	if (about->other) {
		const char *why = "which is not compiled";

		if (has_cause(about->other_obstacle, JIT_OFF))
			why = "which is under jit.off";
		else if (has_cause(about->other_obstacle, JIT_BLACKLISTED))
			why = "a blacklisted function";
		g_string_append_printf(text, "calls %s, %s", about->other, why);
		return FIX_CALLEE;
	}
	if (fact_number(obstacle, "inner")) {
		g_string_append(text, "has a blacklisted inner loop");
		add_line(text, " at ", obstacle, "inner");
		return "Mend the inner loop.";
	}
	if (abort < 0)
		return NULL;
	g_string_append(text, aborts[abort].phrase);
	if (*fact_text(obstacle, "callee"))
		g_string_append_printf(text, " (%s)", fact_text(obstacle, "callee"));
	return aborts[abort].remedy;
}

static const char *explain_abort(GString *text, const struct jit_case *about)
{
	const json_t *obstacle = about->obstacle;
	bool is_loop = fact_holds(obstacle, "loop");
	const char *remedy = add_culprit(text, about, is_loop ? " in its loop" : "");

	g_string_append(text, remedy ? ", so " : "aborted for a reason no longer on record, so ");
	g_string_append(text, is_loop ? "the loop" : "it");
	if (is_loop && !*fact_text(obstacle, "bytecode"))
		add_line(text, " at ", obstacle, "from");
	g_string_append(text, has_cause(obstacle, JIT_BLACKLISTED) ? " is blacklisted" :
								     " fails to compile");
	return remedy ?: "Profile it from its start, or run it under -jv, to see the abort.";
}

static const char *explain_fallback(GString *text, const struct jit_case *about)
{
	const char *remedy = add_culprit(text, about, " in a branch");

	if (!remedy)
		g_string_append(text, "has a branch that failed to compile, for an unknown reason");
	g_string_append(text, ", so the side trace");
	add_line(text, " at ", about->obstacle, "line");
	g_string_append(text, " falls back to the interpreter");
	return remedy ?: SEE_JV;
}

static const char *explain_builtin(GString *text, const json_t *obstacle)
{
	const char *callee = fact_text(obstacle, "callee");

	g_string_append_printf(text, "calls %s", *callee ? callee : "a builtin or C function");
	add_line(text, " at ", obstacle, "line");
	g_string_append_printf(text, ", which is not compiled, so %s",
			       has_cause(obstacle, JIT_STITCHED) ?
				       "traces are stitched around it" :
				       "the trace ends there and cannot be stitched");
	return REPLACE_BUILTIN;
}

static const char *explain(GString *text, const struct jit_case *about)
{
	const struct wording *plain = find_wording(causes, about->cause);
	const json_t *obstacle = about->obstacle;

	if (plain) {
		g_string_append(text, plain->phrase);
		if (has_cause(obstacle, JIT_PAIRS) || has_cause(obstacle, JIT_TOO_MANY_SIDES))
			add_line(text, ", at ", obstacle, "line");
		return plain->remedy;
	}
	if (has_cause(obstacle, JIT_BLACKLISTED) || has_cause(obstacle, JIT_ABORTED))
		return explain_abort(text, about);
	if (has_cause(obstacle, JIT_FALLBACK))
		return explain_fallback(text, about);
	if (has_cause(obstacle, JIT_STITCHED) || has_cause(obstacle, JIT_UNSTITCHED))
		return explain_builtin(text, obstacle);
	if (!obstacle && about->other) {
		g_string_append_printf(
			text, "has no abort on record, but its caller %s is not compiled there",
			about->other);
		return "Mend the caller, whose traces would then take it in.";
	}
	g_string_append(text, "is interpreted for an unknown reason: no abort is on record");
	return "It may not be hot enough yet, or run only between traces; -jv would show any abort.";
}

struct jit_words jit_explain(const struct jit_case *about)
{
	GString *text = g_string_new(NULL);
	struct jit_words words = { .remedy = explain(text, about) };
	const char *bytecode = fact_text(about->obstacle, "bytecode");
	const char *detail = *bytecode ? bytecode : fact_text(about->obstacle, "callee");
	int abort = abort_of(about->obstacle);

	words.reason = g_string_free(text, FALSE);
	if (abort >= 0)
		words.abort = g_strconcat(aborts[abort].key, *detail ? " " : "", detail, NULL);
	return words;
}
