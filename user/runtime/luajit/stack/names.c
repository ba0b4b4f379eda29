// SPDX-License-Identifier: GPL-2.0-only
/* Gives each listed frame its function and line. */
#include "runtime/luajit/stack/stack.h"

#include "runtime/luajit/names/names.h"

/* A frame's PC points past the instruction that it is running: see ins_NEXT in vm_x64.dasc. */
static uint32_t current_position(const struct lj_named_frame *frame)
{
	return lj_proto_position(frame->proto, frame->raw.pc - LJ_INSTRUCTION_SIZE);
}

/* Fills in @site and returns it, if a Lua function called this frame at a known PC; or NULL. */
static const struct lj_callsite *find_site(const struct lj_stack *stack, unsigned int index,
					   struct lj_callsite *site)
{
	const struct lj_named_frame *caller = &stack->frames[index + 1];

	if (!stack->frames[index].is_called || index + 1 == stack->count)
		return NULL;
	if (!caller->proto || !caller->raw.pc)
		return NULL;
	*site = (struct lj_callsite){ caller->proto, current_position(caller), caller->raw.function,
				      caller->raw.base };
	return site;
}

static void name_frames(struct lj_stack *stack, struct sample *sample)
{
	struct sample_frame *named = sample->frames + sample->frame_count;
	const struct lj_view *lua = stack->lua;

	for (unsigned int i = stack->count; i--;) {
		struct lj_named_frame *frame = &stack->frames[i];
		const struct lj_callsite *site = find_site(stack, i, &(struct lj_callsite){});

		named[i] = (struct sample_frame){ .inlined = frame->inlined };
		if (frame->builtin) {
			named[i].function =
				(struct function){ frame->builtin, .kind = FUNCTION_BUILTIN };
		} else if (!frame->proto) {
			named[i].function = lj_builtin_function(lua, stack->vm, &frame->raw,
								frame->foreign, site);
		} else {
			lj_find_name(stack, frame->proto, site);
		}
	}
	/*
	 * Lua names are copied in a second pass, because a function may be on the stack twice and
	 * be renamed at its inner frame.
	 */
	for (unsigned int i = 0; i < stack->count; i++) {
		const struct lj_named_frame *frame = &stack->frames[i];

		if (!frame->proto)
			continue;
		named[i].function = frame->proto->function;
		if (frame->raw.pc)
			named[i].line = lj_proto_line(frame->proto, current_position(frame));
	}
	if (native_wanted(lua->process))
		lj_stack_place(stack, named);
	sample->frame_count += stack->count;
}

/*
 * The time of a whole trace goes to a marker inside the function that the trace runs in. The marker
 * has that function's name, which is known only after the frames have been named.
 */
static void name_whole_trace(struct lj_stack *stack, struct sample *sample)
{
	struct lj_sample_text *text = &stack->lua->state->text;
	const struct function *function = &stack->frames[0].proto->function;
	g_autofree char *file = g_path_get_basename(function->file ?: "");
	g_autofree char *place = g_strdup_printf("%s:%u", file, function->line);

	sample->frames[sample->frame_count++] =
		(struct sample_frame){ { text->whole_trace, .kind = FUNCTION_MARKER } };
	name_frames(stack, sample);
	g_snprintf(text->whole_trace, sizeof(text->whole_trace), "[%.*s" WHOLE_TRACE_SUFFIX,
		   TEXT_NAME_MAX, function->name ?: place);
}

void lj_stack_name(struct lj_stack *stack, struct sample *sample)
{
	if (stack->is_whole_trace && stack->count)
		name_whole_trace(stack, sample);
	else
		name_frames(stack, sample);
}
