// SPDX-License-Identifier: GPL-2.0-only
/* The zones that the frames of one stack have open, from their functions' plans. */
#include "runtime/luajit/zones/zones.h"

#include "runtime/luajit/trace/trace.h"
#include "runtime/luajit/zones/plan.h"

#include <string.h>

/* A program may switch its zones on and off, by what it keeps in the variable that it calls. */
#define PLAN_LIFE_NS NSEC_PER_SEC
#define FOR_GOOD_NS (UINT64_MAX / 2)

/* A frame, and where it is. */
struct place {
	struct lj_zone_frame frame;
	const struct lj_zone_plan *plan;
	uint32_t position;    /* 0 if it is not known */
	uint32_t trace_start; /* the position at which the trace that it runs began, or 0 */
	bool is_on_trace;     /* so the stack lacks what it has set since then */
};

/* A number is shown in LUA_NUMBER_FMT (luaconf.h). */
bool lj_zone_text(const struct lj_view *lua, uint64_t value, char text[TEXT_NAME_MAX + 1])
{
	g_autofree char *name =
		lj_string(lua, lj_value_as(lua->layout, value, LJ_STRING), TEXT_NAME_MAX);

	if (name)
		g_strlcpy(text, name, TEXT_NAME_MAX + 1);
	else if (lj_value_type(lua->layout, value) >= LJ_NUMBER)
		g_snprintf(text, TEXT_NAME_MAX + 1, "%.14g", lj_value_number(lua->layout, value));
	else
		return false;
	return true;
}

bool lj_zone_pattern_fits(const char *pattern, const char *name)
{
	const char *gap = strstr(pattern, LJ_ANY_TEXT);
	size_t head = gap ? gap - pattern : 0;

	return gap && !strncmp(pattern, name, head) && g_str_has_suffix(name + head, gap + 1);
}

/* Whether a variable still has the value that it had at a site. */
static bool is_unchanged(const struct place *place, const struct lj_zone_site *site, uint32_t slot)
{
	for (uint32_t at = site->position; at <= place->position; at++)
		if (lj_writes_slot(lj_proto_instruction(place->frame.proto, at), slot))
			return false;
	return true;
}

static bool term_text(const struct place *place, const struct lj_zone_site *site,
		      const struct lj_term *term, bool is_fresh, char text[TEXT_NAME_MAX + 1])
{
	if (term->kind == LJ_TERM_SLOT && (is_fresh || !is_unchanged(place, site, term->value)))
		return false;
	return lj_zone_text(place->frame.lua, lj_term_value(&place->frame, term), text);
}

static void name_zone(const struct place *place, const struct lj_zone_site *site,
		      struct lj_own_zone *zone)
{
	char tail[TEXT_NAME_MAX + 1] = "";
	bool is_known = true, has_variable = false;

	zone->name[0] = zone->pattern[0] = '\0';
	zone->is_unsure = site->is_unsure || !place->position;
	/* No trace runs through a yield. */
	zone->is_fresh = place->is_on_trace && site->position >= place->trace_start;
	for (unsigned int i = 0; i < site->name.count; i++) {
		const struct lj_term *term = &site->name.terms[i];
		char text[TEXT_NAME_MAX + 1] = "";

		is_known &= term_text(place, site, term, zone->is_fresh, text);
		g_strlcat(zone->name, text, sizeof(zone->name));
		if (term->kind != LJ_TERM_CONSTANT || term->key_count) {
			has_variable = true;
			tail[0] = '\0';
		} else {
			g_strlcat(has_variable ? tail : zone->pattern, text, sizeof(tail));
		}
	}
	if (is_known && !has_variable) {
		zone->pattern[0] = '\0';
		return;
	}
	if (!is_known)
		zone->name[0] = '\0';
	g_strlcat(zone->pattern, LJ_ANY_TEXT, sizeof(zone->pattern));
	g_strlcat(zone->pattern, tail, sizeof(zone->pattern));
}

/* Of too many zones, the innermost are kept. */
static void add_zones(const struct place *place, uint32_t index, struct lj_own_zones *own)
{
	const struct lj_zone_site *site = lj_zone_site(place->plan, index);

	if (!index)
		return;
	add_zones(place, site->outer, own);
	if (own->count == LJ_ZONES_MAX)
		memmove(own->zones, own->zones + 1, --own->count * sizeof(*own->zones));
	name_zone(place, site, &own->zones[own->count++]);
}

/* The position of the loop or the function that the sample's trace belongs to, or 0. */
static uint32_t trace_start(const struct lj_stack *stack, const struct lj_proto *proto,
			    uint32_t number)
{
	struct lj_trace trace;

	if (!number || !lj_trace_read(stack->lua, stack->vm->traces, number, &trace))
		return 0;
	/* A side trace starts at an exit of another. Its GCtrace.root has the loop or function. */
	if (trace.root && !lj_trace_read(stack->lua, stack->vm->traces, trace.root, &trace))
		return 0;
	if (!lj_proto_has_instruction(proto, trace.start_pc))
		return 0;
	return MAX(lj_proto_position(proto, trace.start_pc), 1);
}

/*
 * A polled frame of the interpreter has no PC. But jit.zone is called through __call, for which
 * vmeta_call (vm_*.dasc) stores the PC in the C frame. So if the PC there is of this function, it
 * has opened and closed no zone since.
 */
static uint32_t saved_position(const struct lj_stack *stack, const struct lj_proto *proto)
{
	const struct lj_layout *layout = stack->lua->layout;
	uint64_t cframe = stack->record->lua.threads[0].cframe;
	const void *copy = vmtop_copied(stack->record, cframe + layout->cframe_pc, 8);

	return copy ? lj_proto_position(proto, lj_ref(layout, lj_load(copy))) : 0;
}

static void find_position(const struct lj_stack *stack, const struct lj_named_frame *frame,
			  struct place *place)
{
	const struct vmtop_record *record = stack->record;

	place->is_on_trace = frame->inlined || frame->raw.base == record->lua.jit_base;
	if (place->is_on_trace && !frame->inlined && place->plan->steps->len)
		place->trace_start = trace_start(stack, frame->proto, record->trace);
	if (frame->raw.pc)
		place->position =
			lj_proto_position(frame->proto, frame->raw.pc - LJ_INSTRUCTION_SIZE);
	else if (place->is_on_trace)
		place->position = place->trace_start;
	else
		place->position = saved_position(stack, frame->proto);
}

/* An inlined frame has no closure, but its caller's variable may hold it. */
static uint64_t closure_called(const struct place *caller, const struct lj_proto *proto)
{
	const struct lj_view *lua = caller->frame.lua;
	struct lj_callsite site = { caller->frame.proto, caller->position };
	struct lj_callee callee;

	if (!caller->plan)
		return 0;
	site.closure = caller->frame.closure ?: caller->plan->closure;
	site.base = caller->frame.base;
	callee = lj_callsite_callee(lua, &site);
	g_free(callee.name);
	return lj_closure(lua, callee.closure).proto == proto->address ? callee.closure : 0;
}

/* Any thread that runs this function may have opened these. */
static void note_constant_names(const struct lj_stack *stack, const struct place *place)
{
	for (uint32_t i = 1; i < place->plan->sites->len; i++) {
		struct lj_own_zone zone;

		name_zone(place, lj_zone_site(place->plan, i), &zone);
		if (!*zone.pattern)
			lj_zone_set_add(lj_zone_owners_of(stack->vm)->opened, zone.name);
	}
}

static const struct lj_zone_plan *plan_of(struct lj_zone_frame frame, const struct place *caller,
					  bool is_wary)
{
	const struct lj_zone_plan *old = frame.proto->zone_plan;
	bool may_change = is_wary || (old && old->steps->len);

	if (!frame.closure && old && old->closure)
		return old;
	frame.closure = frame.closure ?: closure_called(caller, frame.proto);
	return lj_zone_plan(&frame, may_change ? PLAN_LIFE_NS : FOR_GOOD_NS);
}

/* With no position, the function may be in any one of its zones. The newest on the VM's stack says. */
static void add_unplaced_frame(const struct lj_stack *stack, const struct place *place,
			       struct lj_own_zones *own)
{
	const struct lj_capture *capture = &stack->record->lua;
	uint64_t slot = capture->zones + LJ_SLOT_SIZE * (capture->zone_count - 1);
	char newest[TEXT_NAME_MAX + 1];

	own->is_complete = false;
	if (!capture->zone_count ||
	    !lj_zone_text(stack->lua, memory_number(stack->lua->memory, slot, 8), newest))
		return;
	for (uint32_t i = 1; i < place->plan->sites->len; i++) {
		struct lj_own_zone zone;

		name_zone(place, lj_zone_site(place->plan, i), &zone);
		if (lj_zone_may_be(&zone, newest))
			return add_zones(place, i, own);
	}
}

static void add_frame(const struct lj_stack *stack, const struct place *place,
		      struct lj_own_zones *own)
{
	struct lj_open_zones open = lj_zones_at(place->plan, place->position);
	bool is_new = place->plan->made_ns == stack->lua->memory->moment_ns;

	if (is_new)
		note_constant_names(stack, place);
	if (!place->position && place->plan->steps->len)
		return add_unplaced_frame(stack, place, own);
	own->count -= MIN(open.closed, own->count);
	add_zones(place, open.site, own);
}

void lj_find_own_zones(const struct lj_stack *stack, bool is_wary, struct lj_own_zones *own)
{
	struct place caller = {};

	own->is_complete = true;
	own->count = 0;
	for (unsigned int i = stack->count; i--;) {
		const struct lj_named_frame *frame = &stack->frames[i];
		struct place place = { { stack->lua, stack->vm, frame->proto, frame->raw.function,
					 stack->record, frame->raw.base } };

		if (frame->proto) {
			place.plan = plan_of(place.frame, &caller, is_wary);
			own->is_complete &= place.plan && place.plan->closure;
		}
		if (place.plan) {
			find_position(stack, frame, &place);
			add_frame(stack, &place, own);
		}
		caller = place;
	}
}
