// SPDX-License-Identifier: GPL-2.0-only
/* A dump as JSON. */
#include "profile/filter.h"
#include "profile/jit_facts.h"
#include "session/dump.h"

#include <sys/syscall.h>

#define NO_REGISTERS_NOTE                                                                          \
	"A running thread was read without its registers, so its innermost line and inlined calls are not known. For those, run vmtop with sudo, on the bpf or kmod back end."

struct writing {
	struct profile *profile;
	struct function_labels *labels;
	bool lacks_registers;
};

static json_t *json_system_call(long number)
{
	static const char *const names[] = {
#include "system_calls.h"
	};

	if (number < 0)
		return json_null();
	if (number < (long)G_N_ELEMENTS(names) && names[number])
		return json_string(names[number]);
	return json_sprintf("system call %ld", number);
}

static json_t *json_address(uint64_t address)
{
	return address ? json_sprintf("%#" G_GINT64_MODIFIER "x", address) : json_null();
}

static json_t *json_unless_zero(json_int_t number)
{
	return number ? json_integer(number) : json_null();
}

static json_t *json_frame(const struct writing *writing, const struct frame *frame)
{
	const struct function *function = profile_function_at(writing->profile, frame->function);

	return json_pack("{ss ss ss so sI sb}", "label",
			 function_label(writing->labels, frame->function), "name", function->name,
			 "file", function->file, "current_line", json_unless_zero(frame->line),
			 "line", (json_int_t)function->line, "inlined", frame->inlined);
}

static json_t *json_frames(const struct writing *writing, uint32_t stack)
{
	json_t *frames = json_array();

	for_each_caller(at, writing->profile, stack)
		json_array_append_new(frames,
				      json_frame(writing, stack_frame(writing->profile, at)));
	return frames;
}

static json_t *json_zones(const struct profile *profile, uint32_t zone)
{
	json_t *zones = json_array();

	for (; zone; zone = profile_zone_at(profile, zone)->parent)
		json_array_insert_new(zones, 0, json_string(profile_zone_at(profile, zone)->name));
	return zones;
}

static json_t *json_stack(struct writing *writing, const struct dump_stack *stack)
{
	static const char *const activities[] = { "running", "blocked", "stopped", "ended",
						  "idle" };
	const struct profile *profile = writing->profile;
	const struct labels *labels = &stack->labels;
	json_t *start =
		stack->trace_frame ?
			json_frame(writing, profile_frame_at(profile, stack->trace_frame - 1)) :
			json_null();

	writing->lacks_registers |= stack->activity == DUMP_RUNNING && !stack->has_registers &&
				    labels->stack && !stack_frame(profile, labels->stack)->line &&
				    labels->state <= VMTOP_INTERPRETED;
	return json_pack("{so ss? ss so so ss ss? so so ss? sb so so}", "tid",
			 json_unless_zero(stack->tid), "thread_name", stack->thread_name,
			 "activity", activities[stack->activity], "system_call",
			 json_system_call(stack->system_call), "vm", json_address(stack->vm),
			 "state", state_key(labels->state), "detail",
			 labels->detail ? detail_key(labels->detail) : NULL, "trace",
			 json_unless_zero(trace_number(labels->trace)), "zones",
			 json_zones(profile, labels->zone), "route",
			 labels->route ? profile_route_at(profile, labels->route) : NULL,
			 "registers", stack->has_registers, "trace_start", start, "frames",
			 json_frames(writing, labels->stack));
}

static json_t *json_groups(const struct writing *writing, const GArray *groups)
{
	static const char *const kinds[COROUTINE_KINDS] = { "suspended", "fiber", "new" };
	json_t *array = json_array();

	for (guint i = 0; i < groups->len; i++) {
		const struct dump_group *group = &g_array_index(groups, struct dump_group, i);

		json_array_append_new(array,
				      json_pack("{sI ss so so}", "count", (json_int_t)group->count,
						"kind", kinds[group->kind], "example",
						json_address(group->example), "frames",
						json_frames(writing, group->stack)));
	}
	return array;
}

static json_t *json_process(struct writing *writing, const struct dump_process *dumped)
{
	const struct process *process = dumped->process;
	g_autofree char *container = proc_container(process->pid);
	json_t *stacks = json_array(), *object;

	for (guint i = 0; i < dumped->stacks->len; i++)
		json_array_append_new(
			stacks,
			json_stack(writing, &g_array_index(dumped->stacks, struct dump_stack, i)));
	object = json_pack("{si ss ss ss si ss so}", "pid", process->pid, "command",
			   profile_text(writing->profile, process->stat.command), "runtime",
			   process->runtime->name, "build",
			   profile_text(writing->profile, process->build ?: ""), "vms",
			   process->vms, "container", container, "stacks", stacks);
	if (dumped->groups)
		json_object_set_new(object, "coroutines", json_groups(writing, dumped->groups));
	return object;
}

json_t *dump_to_json(const struct dump *dump)
{
	struct writing writing = { dump->profile, function_labels_new(dump->profile, NULL) };
	json_t *processes = json_array(), *notes = json_array();

	for (guint i = 0; i < dump->processes->len; i++)
		json_array_append_new(processes, json_process(&writing, dump->processes->pdata[i]));
	for (guint i = 0; i < dump->notes->len; i++)
		json_array_append_new(notes, json_string(dump->notes->pdata[i]));
	if (writing.lacks_registers)
		json_array_append_new(notes, json_string(NO_REGISTERS_NOTE));
	function_labels_free(writing.labels);
	return json_pack("{ss so so}", "backend", dump->backend, "processes", processes, "notes",
			 notes);
}
