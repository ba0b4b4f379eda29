// SPDX-License-Identifier: GPL-2.0-only
/* Checks whether a target's VMs can be read, and reports the layout that was found. */
#include "cmd/doctor/doctor.h"
#include "base/text.h"
#include "runtime/inspector.h"
#include "session/oneshot.h"

#define LIST_COMMAND "vmtop list"

static json_t *json_clean_name(const char *name)
{
	g_autofree char *clean = text_clean(name, TEXT_NAME_MAX);

	return json_string(clean);
}

/* Lists the files whose code the process runs, so that a bug report names the VM's binary. */
static json_t *json_binaries(const struct process *process)
{
	json_t *binaries = json_array();

	for (guint i = 0; process->maps && i < process->maps->len; i++) {
		const struct mapping *mapping = &g_array_index(process->maps, struct mapping, i);

		if (mapping->executable && mapping->inode)
			json_array_append_new(binaries, json_clean_name(mapping->path));
	}
	return binaries;
}

static void check_refused(json_t *checks, const struct member *member, const char *again)
{
	const struct process *process = member->process;
	g_autofree char *remedy = process->is_closed ? doctor_reading_remedy(again) : NULL;
	json_t *check =
		doctor_add(checks, "process", remedy ?: LIST_COMMAND, "%s", member->error->message);

	json_object_set_new(check, "pid", json_integer(process->pid));
	if (member->has_code)
		json_object_set_new(check, "binaries", json_binaries(process));
}

static json_t *json_layout(struct process *process)
{
	const struct inspector *inspector = process->runtime->inspector;
	json_t *layout = inspector && inspector->layout ? inspector->layout(process) : NULL, *value;
	const char *key;

	json_object_foreach(layout, key, value)
		if (json_is_string(value))
			json_object_set_new(layout, key, json_clean_name(json_string_value(value)));
	return layout;
}

/* Reports on a process by its dumped stacks, as a whole stack shows that the layout is right. */
static void check_attached(json_t *checks, const struct dump_process *dumped)
{
	struct process *process = dumped->process;
	g_autofree char *remedy = g_strdup_printf("vmtop dump -p %d  # shows why", process->pid);
	bool whole = false, torn = false;
	const char *outcome = "it is idle";
	json_t *check;

	for_each_item(const struct dump_stack, stack, dumped->stacks) {
		if (stack->labels.flags & LABEL_INCOMPLETE)
			torn = true;
		else if (stack->labels.stack)
			whole = true;
	}
	if (torn)
		outcome = "a stack could not be read";
	else if (whole)
		outcome = "its stacks can be read";
	check = doctor_add(checks, "process", torn ? remedy : NULL,
			   "%d (%s) has %u VM%s of %s, and %s", process->pid, process->stat.command,
			   process->vms, process->vms == 1 ? "" : "s", process->build, outcome);
	json_object_set_new(check, "pid", json_integer(process->pid));
	json_object_set_new(check, "layout", json_layout(process) ?: json_null());
}

bool doctor_check_target(json_t *checks, const struct target_options *target, const char *again)
{
	g_auto(oneshot_t) oneshot = {};
	g_autoptr(GError) error = NULL;
	size_t before = json_array_size(checks);
	struct dump *dump = NULL;

	if (oneshot_attach(&oneshot, target, &error) &&
	    process_set_check(oneshot.processes, &error))
		dump = dump_take(&oneshot, NULL, &error);
	for (guint i = 0; dump && i < dump->processes->len; i++)
		check_attached(checks, dump->processes->pdata[i]);
	for_each_pointer(const struct member, member, oneshot.refused)
		if (!target->all || member->has_code)
			check_refused(checks, member, again);
	if (error && json_array_size(checks) == before)
		doctor_add(checks, "target", LIST_COMMAND, "%s", error->message);
	g_clear_pointer(&dump, dump_free);
	return !error;
}
