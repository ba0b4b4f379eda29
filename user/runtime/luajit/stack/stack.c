// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/luajit/stack/stack.h"

#include "base/text.h"
#include "runtime/luajit/collector.h"
#include "runtime/luajit/jit/jit.h"
#include "runtime/luajit/nginx.h"
#include "runtime/luajit/object.h"
#include "runtime/luajit/stack/builtin.h"
#include "runtime/luajit/stack/cframe.h"
#include "runtime/native.h"

#include <string.h>

/* Of a stack that is too deep. */
#define OUTERMOST_KEPT 8
#define INNERMOST_KEPT (PROFILE_MAX_FRAMES - 1 - OUTERMOST_KEPT)

#define ZONE_SEARCH_NS (20 * NSEC_PER_MSEC)

/* The top three bits of a prototype's flags count its closures. */
#define FLAGS_OF_MANY_CLOSURES (3 << 5)

#define TORN INCOMPLETE("torn frame")
#define UNLOADED INCOMPLETE("code was unloaded")

/* Past the start of the dispatch table, the end of the VM's own state is nearer than this. */
#define DISPATCH_REACH 4096U

/*
 * A poll may catch a closure half made, at the address of one that died. A real builtin or C
 * function has its one instruction in the VM's own state.
 */
static bool is_gone(const struct lj_stack *stack, const struct lj_frame *raw)
{
	return !raw->function ||
	       (raw->id != LJ_ID_LUA && raw->entry - stack->record->lua.vm.global >
						stack->lua->layout->dispatch + DISPATCH_REACH);
}

/* Appends a frame of the walk, or says why it cannot be named. */
static const char *add_frame(struct lj_stack *stack, const struct lj_frame *raw)
{
	struct lj_named_frame *frame = &stack->frames[stack->count];
	const struct lj_view *lua = stack->lua;

	*frame = (struct lj_named_frame){ .raw = *raw };
	frame->is_called =
		LJ_LINK_IS_PC(raw->link) || LJ_LINK_TYPE(raw->link) == LJ_LINK_CONTINUATION;
	if (stack->record->flags & VMTOP_NO_REGISTERS && is_gone(stack, raw))
		return TORN;
	if (!raw->function)
		frame->proto = lj_proto_around(lua, raw->pc - 4);
	else if (raw->proto)
		frame->proto = lj_proto_at(lua, raw->proto);
	if (!frame->proto && raw->id == LJ_ID_LUA)
		return UNLOADED;
	stack->count++;
	return NULL;
}

/* Walks until the frames or the room run out. Returns the marker that ends them, if any. */
static const char *add_frames(struct lj_stack *stack, struct lj_walk *walk, unsigned int room)
{
	while (stack->count < room) {
		struct lj_frame frame;
		const char *marker;

		switch (lj_walk_next(walk, &frame)) {
		case LJ_WALK_FRAME:
			marker = add_frame(stack, &frame);
			if (marker)
				return marker;
			break;
		case LJ_WALK_DONE:
			return NULL;
		case LJ_WALK_DEEP:
			return ELISION_NAME;
		case LJ_WALK_NO_TOP:
			return INCOMPLETE("top frame not found");
		case LJ_WALK_TORN:
			return TORN;
		}
	}
	return ELISION_NAME;
}

/* Finds the outermost few frames by climbing from the bottom, stopping short of @ceiling. */
static void add_outermost(struct lj_stack *stack, uint64_t ceiling)
{
	const struct vmtop_record *record = stack->record;
	const struct lj_thread *thread = &record->lua.threads[record->lua.thread_count - 1];
	uint64_t low = thread->bottom - LJ_FRAME_HEADER(stack->lua->layout);
	struct lj_walk walk = { .stack = { stack->lua->memory, stack->lua->layout, record },
				.place = { thread->bottom },
				.thread = record->lua.thread_count - 1 };

	if (record->flags & VMTOP_MORE_THREADS ||
	    (record->lua.thread_count > 1 &&
	     thread->address != record->lua.vm.global - stack->lua->layout->main_to_global &&
	     thread->low != low) ||
	    !lj_stack_open_part(&walk.stack, thread, low,
				thread->low == low ? thread->high : low + LJ_STACK_BOTTOM))
		return;
	for (int i = 0; i < OUTERMOST_KEPT; i++) {
		uint64_t callee = lj_find_callee(&walk.stack, walk.place.base);

		if (!callee || (callee >= ceiling && ceiling > low))
			break;
		walk.place.base = callee;
	}
	if (add_frames(stack, &walk, OUTERMOST_KEPT + 1))
		stack->count = 0;
}

/* A C function at the very bottom is the host's own way in, not something that Lua called. */
static void drop_entry_wrapper(struct lj_stack *stack)
{
	while (stack->count > 1 && stack->frames[stack->count - 1].raw.id == LJ_ID_C)
		stack->count--;
}

static uint32_t current_position(const struct lj_named_frame *frame)
{
	return lj_proto_position(frame->proto, frame->raw.pc - 4);
}

/* Outermost first, as an inlined frame's closure is found through its caller's. */
static void name_frames(struct lj_stack *stack, struct sample *sample)
{
	struct sample_frame *named = sample->frames + sample->frame_count;
	const struct lj_view *lua = stack->lua;

	for (unsigned int i = stack->count; i--;) {
		struct lj_named_frame *frame = &stack->frames[i], *caller = frame + 1;
		bool has_site =
			frame->is_called && i + 1 < stack->count && caller->proto && caller->raw.pc;
		struct lj_callsite site = {};

		if (has_site)
			site = (struct lj_callsite){ caller->proto, current_position(caller),
						     caller->raw.function, caller->raw.base };
		named[i] = (struct sample_frame){ .inlined = frame->inlined };
		if (frame->builtin)
			named[i].function =
				(struct function){ frame->builtin, .kind = FUNCTION_BUILTIN };
		else if (!frame->proto)
			named[i].function =
				lj_builtin_function(lua, stack->vm, &frame->raw, frame->foreign,
						    has_site ? &site : NULL);
		else if (has_site)
			lj_callsite_name(lua, &site, frame->proto);

		if (has_site && frame->inlined && frame->proto && i && stack->frames[i - 1].proto &&
		    stack->frames[i - 1].proto->function.name_rank < LJ_NAME_CHECKED)
			frame->raw.function = lj_callsite_closure(lua, &site, frame->proto);
	}
	/* Only now, as naming a frame may rename a function that is further out too. */
	for (unsigned int i = 0; i < stack->count; i++) {
		const struct lj_named_frame *frame = &stack->frames[i];

		if (frame->proto)
			named[i].function = frame->proto->function;
		if (frame->proto && frame->raw.pc)
			named[i].line = lj_proto_line(frame->proto, current_position(frame));
	}
	if (native_wanted(lua->process))
		lj_stack_place(stack, named);
	sample->frame_count += stack->count;
}

/* The marker goes above the function that the trace runs in, and has its name. */
static void name_whole_trace(struct lj_stack *stack, struct sample *sample)
{
	static char marker[TEXT_NAME_MAX + sizeof("[" WHOLE_TRACE_SUFFIX)];
	const struct function *function = &stack->frames[0].proto->function;
	g_autofree char *file = g_path_get_basename(function->file ?: "");
	g_autofree char *place = g_strdup_printf("%s:%u", file, function->line);

	sample->frames[sample->frame_count++] =
		(struct sample_frame){ { marker, .kind = FUNCTION_MARKER } };
	name_frames(stack, sample);
	g_snprintf(marker, sizeof(marker), "[%.*s" WHOLE_TRACE_SUFFIX, TEXT_NAME_MAX,
		   function->name ?: place);
}

/*
 * A poll reads closures after the stack. One that died in between may have given its address to
 * another function's, and only the innermost frame has no PC to show that up. It is believed if
 * its function has been called from the same place before.
 */
static bool leaf_may_be_replaced(const struct lj_stack *stack)
{
	struct lj_proto *proto = stack->frames[0].proto;
	uint64_t link = stack->frames[0].raw.link;
	const struct lj_view *lua = stack->lua;

	if (!(stack->record->flags & VMTOP_NO_REGISTERS) || !lua->state->last_polled || !proto ||
	    memory_number(lua->memory, proto->address + LJ_PROTO_FLAGS(lua->layout), 1) <
		    FLAGS_OF_MANY_CLOSURES)
		return false;
	for (int i = 0; i < LJ_SITES_REMEMBERED; i++)
		if (proto->links_seen[i] == link)
			return false;
	if (luajit_may_have_swept(lua, stack->frames[0].raw.function)) {
		lua->state->doubted_base = stack->frames[0].raw.base;
		return true;
	}
	proto->links_seen[proto->link_count++ % LJ_SITES_REMEMBERED] = link;
	return false;
}

static void add_stack(struct lj_stack *stack, struct sample *sample)
{
	static struct lj_stack outermost = { .is_outermost = true };
	const struct lj_view *lua = stack->lua;
	struct lj_walk walk;
	const char *marker;

	lj_walk_begin(&walk, lua->memory, lua->layout, stack->record);
	marker = add_frames(stack, &walk, 1);
	if (stack->count && leaf_may_be_replaced(stack)) {
		marker = TORN;
	} else if (stack->count) {
		if (!walk.thread)
			lj_stack_inline(stack, &walk.stack, &sample->labels);
		marker = add_frames(stack, &walk,
				    G_N_ELEMENTS(stack->frames) - stack->is_whole_trace);
	}
	outermost.lua = lua;
	outermost.vm = stack->vm;
	outermost.record = stack->record;
	outermost.count = 0;
	if (!marker) {
		drop_entry_wrapper(stack);
	} else if (!strcmp(marker, ELISION_NAME)) {
		stack->count = MIN(stack->count, INNERMOST_KEPT - stack->is_whole_trace);
		add_outermost(&outermost,
			      stack->count ? stack->frames[stack->count - 1].raw.base : 0);
		drop_entry_wrapper(&outermost);
		/* Its names first, as they may replace those that the inner frames would borrow. */
		name_frames(&outermost, sample);
		sample->frame_count = 0;
	} else if (!(stack->record->flags & VMTOP_NO_REGISTERS)) {
		luajit_note_churn(lua);
	} else {
		/* Nothing says that the frames above the tear were ever on the stack together. */
		stack->count = 0;
	}
	if (stack->is_whole_trace && stack->count)
		name_whole_trace(stack, sample);
	else
		name_frames(stack, sample);
	if (marker)
		sample_add_marker(sample, marker);
	name_frames(&outermost, sample);

	if (stack->count && stack->record->state == VMTOP_C &&
	    lj_builtin_calls_ffi(lua, stack->frames[0].raw.id))
		sample->labels.detail = VMTOP_FFI;
}

static void add_zones(const struct lj_view *lua, const struct vmtop_record *record,
		      struct sample *sample)
{
	static char names[VMTOP_ZONES_MAX][TEXT_NAME_MAX + 1];
	unsigned int count = MIN(record->lua.zone_count, VMTOP_ZONES_MAX);

	G_STATIC_ASSERT(VMTOP_ZONES_MAX <= SAMPLE_MAX_ZONES);
	for (unsigned int i = 0; i < count; i++) {
		uint64_t value = memory_number(lua->memory, record->lua.zones + 8ULL * i, 8);
		g_autofree char *name =
			lj_string(lua, lj_value_as(lua->layout, value, LJ_STRING), TEXT_NAME_MAX);
		double number;

		/* A trace stores a name in two halves, so a push may be only half done. */
		if (!name && lj_value_type(lua->layout, value) <= LJ_NUMBER)
			break;
		memcpy(&number, &value, sizeof(number));
		if (name)
			g_strlcpy(names[i], name, sizeof(names[i]));
		else
			g_snprintf(names[i], sizeof(names[i]), "%.14g", number);
		sample->zones[sample->zone_count++] = names[i];
	}
}

/* Code with no file behind it is a trace, unless the host has a compiler of its own. */
static void note_host(const struct lj_view *lua, const struct vmtop_record *record)
{
	uint64_t ip = record->registers.value[VMTOP_IP];
	const struct mapping *mapping = maps_find(lua->process->maps, ip);

	if (record->flags & VMTOP_WAITING)
		return;
	lua->state->host_seen = true;
	lua->state->vm_suspected |= ip && !mapping;
}

/* Whether lua_close() has begun to free the VM's objects. One read serves all earlier samples. */
static bool is_closing(const struct lj_view *lua, struct lj_vm *vm)
{
	struct lj_collector_reading collector;

	if (vm->open_ns >= lua->memory->moment_ns)
		return false;
	collector = lj_collector_read(lua, vm->config.global);
	if (collector.white & LJ_CLOSING)
		return true;
	vm->open_ns = collector.time_ns;
	return false;
}

void luajit_name(struct memory_view *at_sample, struct sample *sample)
{
	const struct lj_view *last_seen = LJ_VIEW(MEMORY_WITH_CACHING(at_sample, MEMORY_LAST_SEEN));
	const struct lj_view *lua = LJ_VIEW(at_sample);
	const struct vmtop_record *record = at_sample->copies;
	static struct lj_stack stack;

	if (record->state == VMTOP_HOST)
		return note_host(lua, record);
	if (record->lua.thread_count > VMTOP_THREADS_MAX)
		return sample_add_marker(sample, TORN);

	lj_builtins_trim(lua->state->builtins);
	stack.vm = luajit_vm(lua, record->lua.vm.global);
	stack.record = record;
	stack.count = 0;
	stack.is_whole_trace = false;
	/* Once objects are being freed, the memory as it was last seen is nearer to the sample. */
	if (stack.vm && !(record->flags & VMTOP_NO_REGISTERS) && is_closing(lua, stack.vm))
		lua = last_seen;
	stack.lua = lua;
	/* A new VM gains libraries quickly, and builtins are named from them. */
	if (stack.vm && !stack.vm->config.zones &&
	    record->time_ns >
		    stack.vm->zones_checked_ns + (lua->state->has_version ? ZONE_SEARCH_NS : 0))
		luajit_find_zones(lua, stack.vm);
	add_stack(&stack, sample);
	add_zones(lua, record, sample);
	lj_jit_note_sample(lua->state->jit, &stack, &sample->labels);
	sample->route = nginx_route(record);
}
