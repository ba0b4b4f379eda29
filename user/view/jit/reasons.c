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
	"Make the call less often, or use a builtin that is compiled; call C through the FFI."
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
	{ "blacklisted", "reaches blacklisted code", FIX_CALLEE },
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
	  "Avoid a tail call there, as with return (f(x)), or put the hot loop inside the function that pcall or C code calls." },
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

/*
 * A trace that starts at a function's header has no loop to leave. It ends well at the function's
 * own return, but lj_record_ret() (lj_record.c) raises LJ_TRERR_LLEAVE at that of a builtin or a
 * vararg function which has taken its frame.
 */
static const struct wording tail_call = {
	"leaving loop in root trace", "ends in a tail call of a builtin or a vararg function",
	"If the call has one result, write return (f(x)), which is no tail call."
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
	{ "VARG", "passes on all of ...",
	  "Use named parameters, or copy the arguments to locals first." },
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
	{ JIT_FLUSHED, "loses its traces to the flushes of its VM", "Stop the flushes first." },
	{ JIT_FINALIZER, "runs in a __gc finalizer, where no trace can start",
	  "Let the finalizer only queue its object, and do the work outside it." },
	{}
};

#define NO_PATTERNS                                                                                \
	"Patterns are never compiled: use string.byte, string.sub and a plain string.find, or match less often."
#define FEWER_SWITCHES "No trace can cross a switch of coroutines: do more work between switches."

/* Builtins that end a trace in every build, and for which the usual remedy would be wrong. */
static const struct wording builtins[] = {
	{ "find", .remedy = NO_PATTERNS },
	{ "match", .remedy = NO_PATTERNS },
	{ "gmatch", .remedy = NO_PATTERNS },
	{ "gsub", .remedy = NO_PATTERNS },
	{ "yield", .remedy = FEWER_SWITCHES },
	{ "resume", .remedy = FEWER_SWITCHES },
	{ "unpack", .remedy = "Pass the table itself, or its elements by index: t[1], t[2]." },
	{ "require", .remedy = "Call require once, and keep the module in a local." },
	{}
};

static const struct wording *find_wording(const struct wording *wordings, const char *key)
{
	for (; wordings->key; wordings++)
		if (!strcmp(wordings->key, key))
			return wordings;
	return NULL;
}

/* A call site's name for a builtin often has a prefix, as in "string_gsub". */
static const char *builtin_remedy(const char *callee)
{
	const struct wording *builtin;

	while (strpbrk(callee, "_."))
		callee = strpbrk(callee, "_.") + 1;
	builtin = find_wording(builtins, callee);
	return builtin ? builtin->remedy : REPLACE_BUILTIN;
}

static const struct wording *abort_wording(enum jit_abort reason)
{
	static const struct wording unknown = { "unknown reason", "aborts for an unknown reason",
						SEE_JV };

	return reason < JIT_ABORTS ? &aborts[reason] : &unknown;
}

/* The wording for the charge's own abort, or for the first cause of that. */
static const struct wording *own_wording(const struct jit_charge *charge)
{
	int reason = charge->abort ? (int)charge->abort->reason : obstacle_abort(charge->obstacle);

	if (reason == JIT_ABORT_LEFT_LOOP && !fact_holds(charge->obstacle, "loop"))
		return &tail_call;
	return abort_wording(reason);
}

static const struct wording *first_wording(const struct jit_charge *charge)
{
	const struct jit_abort_seen *first = charge->abort->first_cause;

	if (first == charge->abort)
		return own_wording(charge);
	return jit_is_tail_call(first) ? &tail_call : abort_wording(first->reason);
}

char *jit_abort_message(enum jit_abort reason, const char *detail)
{
	return g_strconcat(abort_wording(reason)->key, *detail ? " " : "", detail, NULL);
}

char *jit_charge_message(const struct jit_charge *charge)
{
	const char *bytecode = fact_text(charge->obstacle, "bytecode");
	int abort = obstacle_abort(charge->obstacle);

	if (charge->abort)
		return jit_abort_message(charge->abort->reason, charge->abort->detail);
	if (abort < 0)
		return NULL;
	return jit_abort_message(abort,
				 *bytecode ? bytecode : fact_text(charge->obstacle, "callee"));
}

/* The causes that are there because traces aborted. */
static bool follows_aborts(const struct jit_charge *charge)
{
	return is_charged_to(charge, JIT_BLACKLISTED) || is_charged_to(charge, JIT_ABORTED) ||
	       is_charged_to(charge, JIT_FALLBACK) || is_charged_to(charge, JIT_UNRESUMED);
}

/* Whether the charge's own reason is a guess, whatever may hold for the others that it names. */
static bool is_guess(const struct jit_charge *charge)
{
	if (charge->abort || charge->is_unreached)
		return false;
	if (*fact_text(charge->obstacle, "bytecode"))
		return true;
	if (follows_aborts(charge))
		return charge->other || fact_number(charge->obstacle, "inner") ||
		       obstacle_abort(charge->obstacle) >= 0;
	return is_charged_to(charge, JIT_CALLER) || is_charged_to(charge, JIT_FLUSHED) ||
	       is_charged_to(charge, JIT_NO_MEMORY) || is_charged_to(charge, JIT_FINALIZER);
}

/* Whether add_origin() has anything to say of the charge. */
static bool has_origin_to_name(const struct jit_charge *charge)
{
	const struct jit_charge *origin = jit_origin(charge);

	if (origin == charge)
		return false;
	return origin->abort || *fact_text(origin->obstacle, "bytecode");
}

bool jit_is_inferred(const struct jit_charge *charge)
{
	return is_guess(charge) || (has_origin_to_name(charge) && is_guess(jit_origin(charge)));
}

/* A reason as it is being written. */
struct phrase {
	GString *text;
	const struct jit_charges *charges;
	const struct jit_charge *charge;
};

#define say(phrase, ...) g_string_append_printf((phrase)->text, __VA_ARGS__)

static const char *label_of(const struct phrase *phrase, const struct jit_charge *charge)
{
	return function_label(phrase->charges->selection->labels, charge->function);
}

/* Adds nothing if the line is unknown, as it is in stripped code. */
static void add_line(struct phrase *phrase, const char *before, const char *key)
{
	uint32_t line = fact_number(phrase->charge->obstacle, key);

	if (line)
		say(phrase, "%sline %u", before, line);
}

/* Such as " (FNEW at class.lua:31)". */
static void add_abort(struct phrase *phrase, const struct jit_abort_seen *abort, bool is_described)
{
	g_autofree char *place = jit_place_text(phrase->charges->seen, &abort->stop);
	const char *what = abort->detail;

	/* LuaJIT places a tail call's abort in the caller, which is not where to look. */
	if (jit_is_tail_call(abort)) {
		g_autofree char *function =
			jit_place_function(phrase->charges->seen, &abort->start);

		if (!is_described)
			say(phrase, " (a tail call in %s)", function);
		return;
	}
	if (!is_described && !*what)
		what = abort_wording(abort->reason)->key;
	say(phrase, " (%s%sat %s)", what, *what ? " " : "", place);
}

/* The same for the bytecode that an obstacle suspects. */
static void add_suspect(struct phrase *phrase, const struct jit_charge *charge, const char *doubt)
{
	uint32_t line = fact_number(charge->obstacle, "at");

	say(phrase, " (%s%s ", doubt, fact_text(charge->obstacle, "bytecode"));
	if (line)
		say(phrase, "at %s:%u)",
		    function_short_file(phrase->charges->selection->labels, charge->function),
		    line);
	else
		say(phrase, "in %s)", label_of(phrase, charge));
}

/* Says where the trouble starts, if that is in other code and is known. */
static void add_origin(struct phrase *phrase)
{
	const struct jit_charge *origin = jit_origin(phrase->charge);

	if (!has_origin_to_name(phrase->charge))
		return;
	if (origin->abort)
		add_abort(phrase, origin->abort->first_cause, false);
	else
		add_suspect(phrase, origin, is_guess(phrase->charge) ? "" : "probably ");
}

/* For an abort at code that is blacklisted or under jit.off. */
static void add_barred_code(struct phrase *phrase, const struct jit_abort_seen *abort)
{
	const struct jit_place *stop = &abort->stop;
	g_autofree char *function = jit_place_function(phrase->charges->seen, stop);
	g_autofree char *place = jit_place_text(phrase->charges->seen, stop);
	bool is_header = stop->line && stop->line == stop->first_line;
	const struct jit_charge *callee = phrase->charge->other;
	/* trace_start() (lj_trace.c) blacklists whatever gets hot under jit.off. */
	bool is_off = abort->reason == JIT_ABORT_CALLEE_OFF ||
		      (abort == abort->first_cause && callee && is_charged_to(callee, JIT_OFF));

	if (is_off && is_header)
		say(phrase, "calls %s, which is under jit.off", function);
	else if (is_off)
		say(phrase, "calls or returns to code under jit.off, at %s", place);
	else if (is_header)
		say(phrase, "calls %s, a blacklisted function", function);
	else
		say(phrase, "reaches blacklisted code at %s", place);
}

static void add_seen_culprit(struct phrase *phrase, const char *where)
{
	const struct jit_abort_seen *abort = phrase->charge->abort;
	const struct wording *bytecode = find_wording(bytecodes, abort->detail);
	bool is_own = abort->stop.function == phrase->charge->function;

	if (bytecode && is_own && where && abort->stop.line) {
		say(phrase, "%s%s (%s, line %u)", bytecode->phrase, where, bytecode->key,
		    abort->stop.line);
	} else if (bytecode) {
		say(phrase, "%s%s", is_own ? "" : "reaches code that ", bytecode->phrase);
		add_abort(phrase, abort, true);
	} else if (abort->reason == JIT_ABORT_BLACKLISTED ||
		   abort->reason == JIT_ABORT_CALLEE_OFF) {
		add_barred_code(phrase, abort);
		if (phrase->charge->other)
			add_origin(phrase);
		else if (abort->first_cause != abort)
			add_abort(phrase, abort->first_cause, false);
	} else {
		say(phrase, "%s", own_wording(phrase->charge)->phrase);
		add_abort(phrase, abort->first_cause, abort->first_cause == abort);
	}
}

static void add_blamed_callee(struct phrase *phrase)
{
	const struct jit_charge *callee = phrase->charge->other;
	const char *why = "which is not compiled";

	if (is_charged_to(callee, JIT_OFF))
		why = "which is under jit.off";
	else if (is_charged_to(callee, JIT_BLACKLISTED))
		why = "a blacklisted function";
	say(phrase, "calls %s, %s", label_of(phrase, callee), why);
	add_origin(phrase);
}

/* Adds what the code does that stops a trace. Returns false if nothing is known of that. */
static bool add_culprit(struct phrase *phrase, const char *where)
{
	const json_t *obstacle = phrase->charge->obstacle;
	const struct wording *bytecode = find_wording(bytecodes, fact_text(obstacle, "bytecode"));

	if (phrase->charge->abort) {
		add_seen_culprit(phrase, where);
	} else if (bytecode) {
		say(phrase, "%s%s (%s", bytecode->phrase, where, bytecode->key);
		add_line(phrase, ", ", "at");
		say(phrase, ")");
	} else if (phrase->charge->other) {
		add_blamed_callee(phrase);
	} else if (fact_number(obstacle, "inner")) {
		say(phrase, "has a blacklisted inner loop");
		add_line(phrase, " at ", "inner");
	} else if (obstacle_abort(obstacle) >= 0) {
		say(phrase, "%s", own_wording(phrase->charge)->phrase);
		if (*fact_text(obstacle, "callee"))
			say(phrase, " (%s)", fact_text(obstacle, "callee"));
	} else {
		return false;
	}
	return true;
}

/* Whether the loop itself holds the bytecode to blame, whose line then says which loop it is. */
static bool names_own_line(const struct jit_charge *charge)
{
	if (!charge->abort)
		return *fact_text(charge->obstacle, "bytecode");
	return charge->abort->reason == JIT_ABORT_BYTECODE &&
	       charge->abort->stop.function == charge->function;
}

static void explain_abort(struct phrase *phrase)
{
	const struct jit_charge *charge = phrase->charge;
	bool is_loop = fact_holds(charge->obstacle, "loop");

	if (!add_culprit(phrase, is_loop ? " in its loop" : ""))
		say(phrase, "aborted for a reason no longer on record");
	say(phrase, ", so %s", is_loop ? "the loop" : "it");
	if (is_loop && !names_own_line(charge))
		add_line(phrase, " at ", "from");
	say(phrase,
	    is_charged_to(charge, JIT_BLACKLISTED) ? " is blacklisted" : " fails to compile");
}

static void explain_fallback(struct phrase *phrase)
{
	if (!add_culprit(phrase, " in a branch"))
		say(phrase, "has a branch that failed to compile, for an unknown reason");
	say(phrase, ", so the side trace");
	add_line(phrase, " at ", "line");
	say(phrase, " falls back to the interpreter");
}

static const char *builtin_name(const json_t *obstacle)
{
	return *fact_text(obstacle, "callee") ? fact_text(obstacle, "callee") :
						"a builtin or C function";
}

static void explain_unresumed(struct phrase *phrase)
{
	if (!add_culprit(phrase, ""))
		say(phrase, "aborted for a reason no longer on record");
	say(phrase, ", so no trace goes on after the call of %s",
	    builtin_name(phrase->charge->obstacle));
	add_line(phrase, " at ", "line");
}

static void explain_builtin(struct phrase *phrase)
{
	const struct jit_charge *charge = phrase->charge;

	say(phrase, "calls %s", builtin_name(charge->obstacle));
	add_line(phrase, " at ", "line");
	say(phrase, ", which is not compiled, so %s",
	    is_charged_to(charge, JIT_STITCHED) ? "traces are stitched around it" :
						  "the trace ends there and cannot be stitched");
	if (charge->tally.states[VMTOP_C] > charge->tally.value / 2)
		say(phrase, "; most of this time is the call's own work");
}

/* For a function that has no obstacle of its own, but at which or in which traces aborted. */
static void explain_stopper(struct phrase *phrase)
{
	const struct jit_charge *charge = phrase->charge;
	const struct wording *bytecode =
		find_wording(bytecodes, fact_text(charge->obstacle, "bytecode"));

	if (charge->abort) {
		add_seen_culprit(phrase, NULL);
	} else if (bytecode) {
		say(phrase, "%s", bytecode->phrase);
		add_suspect(phrase, charge, "");
	} else {
		say(phrase, "has a bytecode that is not compiled");
	}
	say(phrase, ", so traces %s it abort",
	    charge->abort && charge->abort->stop.function != charge->function ? "from" : "through");
	if (is_charged_to(charge, JIT_VARARG))
		say(phrase, ", and none can start at a vararg function");
}

static void explain_vararg(struct phrase *phrase)
{
	const struct jit_charge *charge = phrase->charge;
	const struct wording *bytecode =
		find_wording(bytecodes, fact_text(charge->obstacle, "bytecode"));

	if (charge->abort || is_guess(charge)) {
		explain_stopper(phrase);
		return;
	}
	say(phrase, "is a vararg function, at which no trace can start");
	if (bytecode) {
		say(phrase, ", and it %s", bytecode->phrase);
		add_suspect(phrase, charge, "");
	}
	if (!charge->other)
		return;
	say(phrase, ", and its caller %s is not compiled there", label_of(phrase, charge->other));
	add_origin(phrase);
}

static void explain(struct phrase *phrase)
{
	const struct jit_charge *charge = phrase->charge;
	const struct wording *plain = find_wording(causes, charge->cause);

	if (plain) {
		say(phrase, "%s", plain->phrase);
		if (is_charged_to(charge, JIT_PAIRS) || is_charged_to(charge, JIT_TOO_MANY_SIDES))
			add_line(phrase, ", at ", "line");
	} else if (is_charged_to(charge, JIT_VARARG)) {
		explain_vararg(phrase);
	} else if (charge->abort && !charge->obstacle) {
		explain_stopper(phrase);
	} else if (is_charged_to(charge, JIT_FALLBACK)) {
		explain_fallback(phrase);
	} else if (is_charged_to(charge, JIT_UNRESUMED)) {
		explain_unresumed(phrase);
	} else if (follows_aborts(charge)) {
		explain_abort(phrase);
	} else if (is_builtin_call(charge->obstacle)) {
		explain_builtin(phrase);
	} else if (charge->is_held_back) {
		say(phrase, "is held back by its caller %s, which is not compiled there",
		    label_of(phrase, charge->other));
		add_origin(phrase);
	} else {
		say(phrase, "is interpreted for an unknown reason: no abort is on record");
	}
}

char *jit_reason(const struct jit_charges *charges, const struct jit_charge *charge)
{
	struct phrase phrase = { g_string_new(NULL), charges, charge };

	explain(&phrase);
	if (is_guess(charge))
		g_string_insert(phrase.text, g_str_has_prefix(phrase.text->str, "is ") ? 3 : 0,
				"probably ");
	return g_string_free(phrase.text, FALSE);
}

static const char *vararg_remedy(const struct jit_charge *origin)
{
	if (*fact_text(origin->obstacle, "bytecode"))
		return "Give it named parameters in place of the dots, and move out what is not compiled.";
	return "Give it named parameters in place of the dots.";
}

const char *jit_remedy(const struct jit_charge *origin)
{
	const struct wording *plain = find_wording(causes, origin->cause);
	const json_t *obstacle = origin->obstacle;
	const struct wording *bytecode =
		find_wording(bytecodes, origin->abort ? origin->abort->first_cause->detail :
							fact_text(obstacle, "bytecode"));

	if (plain)
		return plain->remedy;
	if (origin->is_unreached)
		return vararg_remedy(origin);
	if (bytecode)
		return bytecode->remedy;
	if (origin->abort)
		return first_wording(origin)->remedy;
	if (origin->other)
		return FIX_CALLEE;
	if (fact_number(obstacle, "inner"))
		return "Mend the inner loop.";
	if (obstacle_abort(obstacle) >= 0)
		return own_wording(origin)->remedy;
	if (is_builtin_call(obstacle))
		return builtin_remedy(fact_text(obstacle, "callee"));
	if (follows_aborts(origin))
		return "Profile it from its start, or run it under -jv, to see the abort.";
	return "It may not be hot enough yet, or run only between traces.";
}
