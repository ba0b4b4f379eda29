// SPDX-License-Identifier: GPL-2.0-only
/* Writes a dump as JSON and as text. */
#include "base/system_call.h"
#include "format/json.h"
#include <inttypes.h>
#include "format/text.h"
#include "profile/dump.h"
#include "profile/jit_facts.h"
#include "profile/variant.h"

#define NO_REGISTERS_NOTE                                                                          \
	"A running thread was read without its registers, so its innermost line and inlined calls are not known. For those, run vmtop with sudo, on the bpf or kmod back end."

/* One long name should not push the place of every frame to the right. */
#define NAME_WIDTH_MAX 40

#define FIBER_NAMES_SHOWN 5 /* of a group, in text */

struct writing {
	const struct profile *profile;
	struct function_labels *labels;
	FILE *out;
};

static const char *const activities[] = { "running", "blocked", "stopped", "ended", "idle" };

/* Whether a thread that was running in the VM has no line because it was read from outside. */
static bool lacks_registers(const struct dump *dump)
{
	for_each_pointer(const struct dump_process, dumped, dump->processes) {
		for_each_item(const struct dump_stack, stack, dumped->stacks) {
			const struct labels *labels = &stack->labels;

			if (stack->activity != DUMP_RUNNING || stack->has_registers)
				continue;
			if (labels->state <= VMTOP_INTERPRETED && labels->stack &&
			    !stack_frame(dump->profile, labels->stack)->line)
				return true;
		}
	}
	return false;
}

static json_t *json_address(uint64_t address)
{
	return address ? json_sprintf("%#" PRIx64, address) : json_null();
}

static json_t *json_unless_zero(json_int_t number)
{
	return number ? json_integer(number) : json_null();
}

static json_t *json_frame(const struct writing *writing, const struct frame *frame)
{
	const struct function *function = profile_function_at(writing->profile, frame->function);

	return json_pack("{ss ss ss so sI so sb}", "label",
			 function_label(writing->labels, frame->function), "name", function->name,
			 "file", function->file, "current_line", json_unless_zero(frame->line),
			 "line", (json_int_t)function->line, "variant",
			 variant_to_json(function_variant(function)), "inlined", frame->inlined);
}

static json_t *json_frames(const struct writing *writing, uint32_t stack)
{
	json_t *frames = json_array();

	for_each_caller(at, writing->profile, stack)
		json_array_append_new(frames,
				      json_frame(writing, stack_frame(writing->profile, at)));
	return frames;
}

static json_t *json_stack(struct writing *writing, const struct dump_stack *stack)
{
	g_autofree char *call = system_call_name(stack->system_call);
	const struct profile *profile = writing->profile;
	const struct labels *labels = &stack->labels;
	json_t *start =
		stack->trace_frame ?
			json_frame(writing, profile_frame_at(profile, stack->trace_frame - 1)) :
			json_null();

	return json_pack("{so ss? ss ss? so ss ss? so so ss? ss? sb so so}", "tid",
			 json_unless_zero(stack->tid), "thread_name", stack->thread_name,
			 "activity", activities[stack->activity], "system_call", call, "vm",
			 json_address(stack->vm), "state", state_key(labels->state), "detail",
			 labels->detail ? detail_key(labels->detail) : NULL, "trace",
			 json_unless_zero(trace_number(labels->trace)), "zones",
			 json_from_zones(profile, labels->zone), "route",
			 labels->route ? profile_route_at(profile, labels->route) : NULL, "fiber",
			 labels->fiber ? profile_fiber_at(profile, labels->fiber) : NULL,
			 "registers", stack->has_registers, "trace_start", start, "frames",
			 json_frames(writing, labels->stack));
}

static json_t *json_names(const GArray *names)
{
	json_t *array = json_array();

	for_each_item(const struct dump_name, name, names)
		json_array_append_new(array, json_pack("{ss sI}", "name", name->name, "count",
						       (json_int_t)name->count));
	return array;
}

static json_t *json_groups(const struct writing *writing, const GArray *groups)
{
	json_t *array = json_array();

	for_each_item(const struct dump_group, group, groups)
		json_array_append_new(array,
				      json_pack("{sI ss so so so}", "count",
						(json_int_t)group->count, "kind", group->kind,
						"example", json_address(group->example), "fibers",
						json_names(group->names), "frames",
						json_frames(writing, group->stack)));
	return array;
}

static json_t *json_process(struct writing *writing, const struct dump_process *dumped)
{
	const struct profile_process *process = &dumped->about;
	json_t *stacks = json_array(), *object;

	for_each_item(const struct dump_stack, stack, dumped->stacks)
		json_array_append_new(stacks, json_stack(writing, stack));
	object = json_pack("{si ss ss ss si ss so}", "pid", process->pid, "command",
			   process->command, "runtime", process->runtime, "build", process->build,
			   "vms", process->vms, "container", process->container, "stacks", stacks);
	if (dumped->groups)
		json_object_set_new(object, "coroutines", json_groups(writing, dumped->groups));
	return object;
}

json_t *dump_to_json(const struct dump *dump)
{
	struct writing writing = { dump->profile, function_labels_new(dump->profile, NULL) };
	json_t *processes = json_array(), *notes = json_array();

	for_each_pointer(const struct dump_process, dumped, dump->processes)
		json_array_append_new(processes, json_process(&writing, dumped));
	for_each_pointer(const char, note, dump->notes)
		json_array_append_new(notes, json_string(note));
	if (lacks_registers(dump))
		json_array_append_new(notes, json_string(NO_REGISTERS_NOTE));
	function_labels_free(writing.labels);
	return json_pack("{ss so so}", "backend", dump->backend, "processes", processes, "notes",
			 notes);
}

/* The place follows on the same line, so the name leaves out the file. */
static const char *name_of(const struct writing *writing, uint32_t stack)
{
	uint32_t id = stack_frame(writing->profile, stack)->function;
	const struct function *function = profile_function_at(writing->profile, id);

	if (!*function->file)
		return function_label(writing->labels, id);
	if (*function->name)
		return function->name;
	return function->line ? "(anonymous)" : "(main chunk)";
}

static void write_frame(const struct writing *writing, uint32_t stack, glong width)
{
	const struct frame *frame = stack_frame(writing->profile, stack);
	const struct function *function = profile_function_at(writing->profile, frame->function);
	const char *name = name_of(writing, stack), *file = function->file;
	FILE *out = writing->out;

	fprintf(out, "      %s", name);
	if (*file)
		fprintf(out, "%*s  %s", (int)MAX(0, width - g_utf8_strlen(name, -1)), "", file);
	if (*file && frame->line)
		fprintf(out, ":%u", frame->line);
	else if (*file && function->line)
		fprintf(out, ", in the function at line %u", function->line);
	fputs(frame->inlined ? "  (inlined)\n" : "\n", out);
}

/* Three or more equal frames in a row, as in runaway recursion, become one line and a count. */
static void write_frames(const struct writing *writing, uint32_t stack)
{
	const struct profile *profile = writing->profile;
	glong width = 0;

	for_each_caller(at, profile, stack)
		width = MAX(width, MIN(g_utf8_strlen(name_of(writing, at), -1), NAME_WIDTH_MAX));
	for_each_caller(at, profile, stack) {
		uint32_t last = at, repeats = 0;

		for_each_caller(caller, profile, stack_parent(profile, at)) {
			if (stack_frame(profile, caller) != stack_frame(profile, at))
				break;
			last = caller;
			repeats++;
		}
		write_frame(writing, at, width);
		if (repeats > 1) {
			fprintf(writing->out, "      (the same, %u more times)\n", repeats);
			at = last;
		}
	}
}

static void write_activity(const struct dump_stack *stack, bool shows_vm, FILE *out)
{
	const struct labels *labels = &stack->labels;
	g_autofree char *call = system_call_name(stack->system_call);
	bool idle = labels->state == VMTOP_HOST && stack->activity == DUMP_BLOCKED;

	if (stack->tid)
		fprintf(out, "  Thread %d (%s)", stack->tid, stack->thread_name);
	if (!stack->tid || (shows_vm && stack->vm))
		fprintf(out, "%s VM %#" PRIx64, stack->tid ? "," : " ", stack->vm);
	fprintf(out, ": %s", activities[idle ? DUMP_IDLE : stack->activity]);
	if (call)
		fprintf(out, " in %s", call);
	if (stack->tid)
		fprintf(out, ", %s (%s)", state_name(labels->state), state_key(labels->state));
	if (labels->detail)
		fprintf(out, ", %s", detail_key(labels->detail));
	if (trace_number(labels->trace))
		fprintf(out, ", trace %u", trace_number(labels->trace));
}

static void write_stack(const struct writing *writing, const struct dump_stack *stack,
			bool shows_vm)
{
	const struct profile *profile = writing->profile;
	g_autofree char *zones = zone_path(profile->zones, stack->labels.zone);
	FILE *out = writing->out;

	write_activity(stack, shows_vm, out);
	if (stack->labels.fiber)
		fprintf(out, "\n    Fiber: %s", profile_fiber_at(profile, stack->labels.fiber));
	if (stack->labels.zone)
		fprintf(out, "\n    Zone: %s", zones);
	if (stack->labels.route)
		fprintf(out, "\n    Request: %s", profile_route_at(profile, stack->labels.route));
	if (stack->trace_frame) {
		const struct frame *start = profile_frame_at(profile, stack->trace_frame - 1);

		fprintf(out, "\n    The compiled code starts at %s:%u",
			profile_function_at(profile, start->function)->file, start->line);
	}
	fputc('\n', out);
	write_frames(writing, stack->labels.stack);
}

static void write_names(const GArray *names, FILE *out)
{
	guint shown = MIN(names->len, FIBER_NAMES_SHOWN);

	if (!shown)
		return;
	fprintf(out, "    %s: ", shown == 1 ? "Name" : "Names");
	for (guint i = 0; i < shown; i++) {
		const struct dump_name *name = &g_array_index(names, struct dump_name, i);

		fprintf(out, "%s%s", i ? ", " : "", name->name);
		if (name->count > 1 && shown > 1)
			fprintf(out, " (%s)", COUNT_TEXT(name->count));
	}
	if (shown < names->len)
		fprintf(out, " and %s more", COUNT_TEXT(names->len - shown));
	fputc('\n', out);
}

static void write_group(const struct writing *writing, const struct dump_group *group)
{
	bool one = group->count == 1;

	fprintf(writing->out, "  %s %s%s %s (%s%#" PRIx64 ")\n", COUNT_TEXT(group->count),
		g_str_equal(group->kind, "fiber") ? "fiber" : "coroutine", one ? "" : "s",
		g_str_equal(group->kind, "new") ? "not yet started" : "suspended",
		one ? "" : "such as ", group->example);
	write_names(group->names, writing->out);
	write_frames(writing, group->stack);
}

static void write_process(const struct writing *writing, const struct dump_process *dumped)
{
	const struct profile_process *process = &dumped->about;

	fprintf(writing->out, "Process %u (%s): %s%s%s\n", process->pid, process->command,
		process->build, *process->container ? ", in container " : "", process->container);
	for_each_item(const struct dump_stack, stack, dumped->stacks)
		write_stack(writing, stack, process->vms > 1);
	for (guint i = 0; dumped->groups && i < dumped->groups->len; i++)
		write_group(writing, &g_array_index(dumped->groups, struct dump_group, i));
	if (dumped->groups && !dumped->groups->len)
		fputs("  No coroutine is suspended.\n", writing->out);
}

void dump_write_text(const struct dump *dump, FILE *out)
{
	struct writing writing = { dump->profile, function_labels_new(dump->profile, NULL), out };
	bool has_registers_note = lacks_registers(dump);

	for (guint i = 0; i < dump->processes->len; i++) {
		fputs(i ? "\n" : "", out);
		write_process(&writing, dump->processes->pdata[i]);
	}
	if (dump->notes->len || has_registers_note)
		fputc('\n', out);
	for_each_pointer(const char, note, dump->notes)
		text_write_sentence(note, out);
	if (has_registers_note)
		text_write_sentence(NO_REGISTERS_NOTE, out);
	function_labels_free(writing.labels);
}
