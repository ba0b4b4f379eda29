// SPDX-License-Identifier: GPL-2.0-only
/*
 * Works out which zones a function has open at each of its instructions.
 *
 * A call opens or closes a zone if what it calls is the table of jit.zone, or a short function that
 * leaves a zone open or closed. One pass goes through the bytecode in order, with the zones that are
 * open. A forward jump takes them to its target, where the ways that meet are merged. Backward jumps
 * are ignored, since a loop must close what it opens. The open zones are a chain of sites, each of
 * which points to the one around it, so a state is two numbers.
 */
#include "runtime/luajit/zones/plan.h"

#include "runtime/luajit/bytecode.h"
#include "runtime/luajit/stack/stack.h"

/* The limits on helpers: their size, how deeply they call each other, and how many a plan reads. */
#define HELPER_INSTRUCTIONS_MAX 96
#define HELPER_DEPTH_MAX 3
#define HELPERS_MAX 128

#define SITES_MAX 1024
#define INSTRUCTIONS_MAX (1 << 15) /* a longer function is data, and gets no plan */

/* From this position on, these zones are open. */
struct step {
	uint32_t position;
	struct lj_open_zones open;
};

/* One way through the function. */
struct way {
	bool is_taken;
	struct lj_open_zones open;
	uint32_t last_closed; /* the position of the site that it closed last */
};

struct planner {
	struct lj_zone_code code;
	struct lj_zone_plan *plan;
	unsigned int depth, *helpers_left;
	struct way way, *arrivals; /* the one at hand, and those that jump to each position */
	struct way returned;
};

static struct lj_open_zones make_plan(const struct lj_zone_frame *frame, struct lj_zone_plan *plan,
				      unsigned int depth, unsigned int *helpers_left);

static uint32_t add_site(struct planner *planner, struct lj_zone_site site, uint32_t outer)
{
	GArray *sites = planner->plan->sites;

	if (sites->len == SITES_MAX)
		return outer;
	site.outer = outer;
	g_array_append_val(sites, site);
	return sites->len - 1;
}

/* Lists the sites of a chain from the outermost, and returns how many there are. */
static unsigned int list_sites(const struct lj_zone_plan *plan, uint32_t site,
			       uint32_t list[LJ_ZONES_MAX])
{
	unsigned int count = 0;

	for (uint32_t at = site; at && count < LJ_ZONES_MAX; at = lj_zone_site(plan, at)->outer)
		count++;
	for (unsigned int i = count; i--; site = lj_zone_site(plan, site)->outer)
		list[i] = site;
	return count;
}

/*
 * A zone that only one of two ways has open is unsure. But if it was unsure already and the other
 * way has closed it, both are taken to test the same condition, as in "if profiling then zone() end".
 */
static uint32_t merge_sites(struct planner *planner, const struct way *a, const struct way *b)
{
	uint32_t first[LJ_ZONES_MAX], second[LJ_ZONES_MAX], merged = 0;
	unsigned int longer = list_sites(planner->plan, a->open.site, first);
	unsigned int shorter = list_sites(planner->plan, b->open.site, second);

	if (longer < shorter)
		return merge_sites(planner, b, a);
	for (unsigned int i = 0; i < longer; i++) {
		struct lj_zone_site site = *lj_zone_site(planner->plan, first[i]);

		if (i < shorter && first[i] == second[i]) {
			merged = first[i];
			continue;
		}
		if (i < shorter) {
			const struct lj_zone_site *other = lj_zone_site(planner->plan, second[i]);

			site.is_unsure |= other->is_unsure;
			if (other->position != site.position)
				site.name = (struct lj_zone_name){ 1 };
		} else if (site.is_unsure && site.position == b->last_closed) {
			break;
		} else {
			site.is_unsure = true;
		}
		merged = add_site(planner, site, merged);
	}
	return merged;
}

static void merge(struct planner *planner, struct way *into, const struct way *way)
{
	if (!way->is_taken)
		return;
	if (!into->is_taken) {
		*into = *way;
		return;
	}
	if (into->open.site != way->open.site)
		into->open.site = merge_sites(planner, into, way);
	into->open.closed = MAX(into->open.closed, way->open.closed);
}

static void close_zone(struct planner *planner)
{
	struct way *way = &planner->way;
	const struct lj_zone_site *site = lj_zone_site(planner->plan, way->open.site);

	if (!way->open.site)
		way->open.closed = MIN(way->open.closed + 1, LJ_ZONES_MAX);
	way->last_closed = site->position;
	way->open.site = site->outer;
}

/* As __call in jit/zone.lua does: nil or false closes a zone, and anything else opens one. */
static void call_zone(struct planner *planner, const struct lj_zone_site *site)
{
	const struct lj_term *term = &site->name.terms[0];
	bool is_constant = term->kind == LJ_TERM_CONSTANT && !term->key_count;

	if (is_constant && lj_value_type(planner->code.frame.lua->layout, term->value) <= LJ_FALSE)
		close_zone(planner);
	else
		planner->way.open.site = add_site(planner, *site, planner->way.open.site);
}

/* The argument at @index of the call at @position. */
static struct lj_zone_name argument(const struct planner *planner, uint32_t position,
				    uint32_t index)
{
	const struct lj_zone_frame *frame = &planner->code.frame;
	uint32_t call = lj_proto_instruction(frame->proto, position);
	uint32_t first = lj_call_distance(frame->lua->layout, call) / LJ_SLOT_SIZE;
	/* Operand C counts the fixed arguments, plus 1 unless more follow (lj_bc.h). */
	bool has_more = LJ_OPCODE(call) == LJ_OP_CALLM || LJ_OPCODE(call) == LJ_OP_CALLMT;

	if (index + !has_more < LJ_OPERAND_C(call))
		return lj_name_terms(&planner->code, position, first + index);
	if (has_more)
		return (struct lj_zone_name){ 1 };
	return (struct lj_zone_name){ 1, { { LJ_TERM_CONSTANT, .value = LJ_NIL_VALUE } } };
}

/* Adds a term of a helper to a name in its caller, where the helper's own variables are gone. */
static void translate(const struct planner *planner, uint32_t position,
		      const struct lj_zone_frame *helper, struct lj_term term,
		      struct lj_zone_name *name)
{
	struct lj_zone_name given = { 1 };
	struct lj_term *first = &given.terms[0];

	if (term.kind == LJ_TERM_CONSTANT)
		return lj_name_append(name, &term);
	if (term.kind == LJ_TERM_SLOT && term.value < helper->proto->is.parameters)
		given = argument(planner, position, term.value);
	else if (term.kind == LJ_TERM_UPVALUE && term.key_count)
		*first = (struct lj_term){ LJ_TERM_CONSTANT,
					   .value = lj_upvalue(helper->lua, helper->closure,
							       term.value) };
	if (first->key_count + term.key_count > LJ_TERM_KEYS_MAX)
		given = (struct lj_zone_name){ 1 };
	for (unsigned int i = 0; i < term.key_count; i++)
		first->keys[first->key_count++] = term.keys[i];
	for (unsigned int i = 0; i < given.count; i++)
		lj_name_append(name, &given.terms[i]);
}

/* Whether a function sets one of its slots before the instruction at @position. */
static bool sets_slot(const struct lj_proto *proto, uint32_t position, uint32_t slot)
{
	while (--position)
		if (lj_writes_slot(lj_proto_instruction(proto, position), slot))
			return true;
	return false;
}

static void apply_helper(struct planner *planner, uint32_t position,
			 const struct lj_zone_frame *helper)
{
	struct lj_zone_plan *plan = g_new0(struct lj_zone_plan, 1);
	struct lj_open_zones left =
		make_plan(helper, plan, planner->depth + 1, planner->helpers_left);
	uint32_t sites[LJ_ZONES_MAX];
	unsigned int count = list_sites(plan, left.site, sites);

	while (left.closed--)
		close_zone(planner);
	for (unsigned int i = 0; i < count; i++) {
		const struct lj_zone_site *theirs = lj_zone_site(plan, sites[i]);
		struct lj_zone_site site = { position, .is_unsure = theirs->is_unsure };

		for (unsigned int j = 0; j < theirs->name.count; j++) {
			struct lj_term term = theirs->name.terms[j];

			if (term.kind == LJ_TERM_SLOT &&
			    sets_slot(helper->proto, theirs->position, term.value))
				term = (struct lj_term){};
			translate(planner, position, helper, term, &site.name);
		}
		call_zone(planner, &site);
	}
	lj_zone_plan_free(plan);
}

static void call_helper(struct planner *planner, uint32_t position, struct lj_frame callee)
{
	const struct lj_zone_frame *frame = &planner->code.frame;
	const struct lj_view *lua = frame->lua;
	uint64_t size_at = callee.proto + LJ_PROTO_INSTRUCTIONS(lua->layout);
	struct lj_proto proto;

	/* Only the helpers of helpers are counted, so that every call of the function is read. */
	if (planner->depth == HELPER_DEPTH_MAX || (planner->depth && !*planner->helpers_left) ||
	    memory_number(lua->memory, size_at, 4) > HELPER_INSTRUCTIONS_MAX ||
	    !lj_proto_copy(lua, callee.proto, &proto))
		return;
	if (planner->depth)
		--*planner->helpers_left;
	apply_helper(planner, position,
		     &(struct lj_zone_frame){ lua, frame->vm, &proto, callee.function });
	g_free(proto.bytes);
}

/* A function that is always inlined has no closure to look in, so the usual name must do. */
static bool is_named_zone(const struct lj_zone_frame *frame, const struct lj_term *term)
{
	return !frame->closure && term->kind == LJ_TERM_UPVALUE && !term->key_count &&
	       !g_strcmp0(lj_upvalue_name(frame->proto, term->value), "zone");
}

static void follow_call(struct planner *planner, uint32_t position, uint32_t call)
{
	const struct lj_zone_frame *frame = &planner->code.frame;
	const struct lj_view *lua = frame->lua;
	struct lj_term term = lj_callee_term(&planner->code, position, LJ_OPERAND_A(call));
	uint64_t value = lj_term_value(frame, &term);
	uint64_t table = lj_value_as(lua->layout, value, LJ_TABLE);
	uint64_t function = lj_value_as(lua->layout, value, LJ_FUNCTION);
	struct lj_frame callee = function ? lj_closure(lua, function) : (struct lj_frame){};

	if ((table && table == frame->vm->config.zones) || is_named_zone(frame, &term)) {
		/* zone(...) may as well close one. */
		if (LJ_OPCODE(lj_proto_instruction(frame->proto, position - 1)) != LJ_OP_VARG)
			call_zone(planner,
				  &(struct lj_zone_site){ position,
							  .name = argument(planner, position, 0) });
	} else if (callee.proto) {
		call_helper(planner, position, callee);
	} else if (callee.id > LJ_ID_C &&
		   !g_strcmp0(lj_builtin_full_name(lua, frame->vm, callee.id), "_G.error")) {
		planner->way.is_taken = false;
	}
}

static bool is_jump(uint32_t instruction)
{
	uint32_t opcode = LJ_OPCODE(instruction);

	return opcode == LJ_OP_JMP || opcode == LJ_OP_UCLO || opcode == LJ_OP_ISNEXT ||
	       opcode == LJ_OP_FORI || opcode == LJ_OP_JFORI;
}

/* A for loop's body follows its first jump. That of an iterator leads to its call, before ITERL. */
static bool enters_for_loop(const struct lj_proto *proto, uint32_t position)
{
	uint32_t jump = lj_proto_instruction(proto, position);
	uint32_t after = LJ_OPCODE(lj_proto_instruction(proto, LJ_JUMP_TARGET(position, jump) + 1));

	return LJ_OPCODE(jump) == LJ_OP_FORI || LJ_OPCODE(jump) == LJ_OP_JFORI ||
	       (after >= LJ_OP_ITERL && after <= LJ_OP_JITERL);
}

static void follow_jump(struct planner *planner, uint32_t position, uint32_t jump)
{
	const struct lj_proto *proto = planner->code.frame.proto;
	uint32_t target = LJ_JUMP_TARGET(position, jump);
	/* A comparison or a test only decides whether the jump after it is taken. */
	bool is_conditional = LJ_OPCODE(lj_proto_instruction(proto, position - 1)) <= LJ_OP_ISF;

	if (target > position && target < proto->is.instructions)
		merge(planner, &planner->arrivals[target], &planner->way);
	if (!is_conditional && !enters_for_loop(proto, position))
		planner->way.is_taken = false;
}

static void follow(struct planner *planner, uint32_t position)
{
	uint32_t instruction = lj_proto_instruction(planner->code.frame.proto, position);
	uint32_t opcode = LJ_OPCODE(instruction);

	if (is_jump(instruction))
		follow_jump(planner, position, instruction);
	if (opcode >= LJ_OP_CALLM && opcode <= LJ_OP_CALLT)
		follow_call(planner, position, instruction);
	if (opcode == LJ_OP_CALLMT || opcode == LJ_OP_CALLT ||
	    (opcode >= LJ_OP_RETM && opcode <= LJ_OP_RET1)) {
		merge(planner, &planner->returned, &planner->way);
		planner->way.is_taken = false;
	}
}

static bool *find_joins(const struct lj_proto *proto)
{
	bool *is_join = g_new0(bool, proto->is.instructions + 1);

	for (uint32_t position = 1; position < proto->is.instructions; position++) {
		uint32_t instruction = lj_proto_instruction(proto, position);
		uint32_t target = LJ_JUMP_TARGET(position, instruction);

		if (!is_jump(instruction) || target >= proto->is.instructions)
			continue;
		is_join[target] = true;
		is_join[position + 1] |= enters_for_loop(proto, position);
	}
	return is_join;
}

/* Returns what a call of the function leaves open and closed. */
static struct lj_open_zones make_plan(const struct lj_zone_frame *frame, struct lj_zone_plan *plan,
				      unsigned int depth, unsigned int *helpers_left)
{
	uint32_t count = frame->proto->is.instructions;
	g_autofree struct way *arrivals = g_new0(struct way, count);
	g_autofree bool *is_join = find_joins(frame->proto);
	struct planner planner = { { *frame, is_join }, plan,	  depth,
				   helpers_left,	{ true }, arrivals };
	struct step step = {};

	plan->sites = g_array_set_size(g_array_new(FALSE, TRUE, sizeof(struct lj_zone_site)), 1);
	plan->steps = g_array_new(FALSE, FALSE, sizeof(struct step));
	for (uint32_t position = 1; position < count; position++) {
		const struct lj_open_zones *open = &planner.way.open;

		merge(&planner, &planner.way, &arrivals[position]);
		if (!planner.way.is_taken)
			continue;
		if (open->site != step.open.site || open->closed != step.open.closed) {
			step = (struct step){ position, *open };
			g_array_append_val(plan->steps, step);
		}
		follow(&planner, position);
	}
	return planner.returned.open;
}

void lj_zone_plan_free(struct lj_zone_plan *plan)
{
	if (!plan)
		return;
	g_array_unref(plan->sites);
	g_array_unref(plan->steps);
	g_free(plan);
}

const struct lj_zone_plan *lj_zone_plan(const struct lj_zone_frame *frame, uint64_t age_ns)
{
	struct lj_zone_plan *plan = frame->proto->zone_plan;
	unsigned int helpers_left = HELPERS_MAX;
	uint64_t now = frame->lua->memory->moment_ns;

	if (!frame->proto->bytes || frame->proto->is.instructions > INSTRUCTIONS_MAX)
		return NULL;
	if (plan && (plan->closure || !frame->closure) && now < plan->made_ns + age_ns)
		return plan;
	/* The closure may have been freed since the sample. */
	if (frame->closure && lj_closure(frame->lua, frame->closure).proto != frame->proto->address)
		return plan;
	lj_zone_plan_free(plan);
	plan = frame->proto->zone_plan = g_new0(struct lj_zone_plan, 1);
	plan->made_ns = now;
	plan->closure = frame->closure;
	make_plan(frame, plan, 0, &helpers_left);
	return plan;
}

struct lj_open_zones lj_zones_at(const struct lj_zone_plan *plan, uint32_t position)
{
	struct lj_open_zones open = {};

	for_each_item(const struct step, step, plan->steps)
		if (step->position <= position)
			open = step->open;
	return open;
}
