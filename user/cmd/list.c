// SPDX-License-Identifier: GPL-2.0-only
/* vmtop list: the processes that have a VM. */
#include "cmd/command.h"
#include "base/text.h"
#include "format/json.h"
#include "format/text.h"
#include "session/oneshot.h"

enum {
	PID,
	PARENT,
	COMMAND,
	RUNTIME,
	BUILD,
	VMS,
	HEAP,
	CONTAINER
};

static const struct column columns[] = { [PID] = { "pid", "PID", COLUMN_ID },
					 [PARENT] = { "parent", "Parent", COLUMN_ID },
					 [COMMAND] = { "command", "Command", COLUMN_NAME },
					 [RUNTIME] = { "runtime", "Runtime", COLUMN_TEXT },
					 [BUILD] = { "build", "Build", COLUMN_TEXT },
					 [VMS] = { "vms", "VMs", COLUMN_COUNT },
					 [HEAP] = { "heap_bytes", "Heap", COLUMN_BYTES },
					 [CONTAINER] = { "container", "Container", COLUMN_TEXT },
					 {} };

static void add_process(struct table *table, struct process *process)
{
	g_autofree char *container = proc_container(process->pid);
	struct row *row = table_add(table, process->pid, NULL);
	uint64_t heap;

	if (!process->runtime->gauge || !process->runtime->gauge(process, GAUGE_HEAP_BYTES, &heap))
		heap = NO_CELL;
	row->cells[PID].integer = process->pid;
	row->cells[PARENT].integer = process->stat.parent;
	row->cells[COMMAND].text = table_clean_text(table, process->stat.command, TEXT_NAME_MAX);
	row->cells[RUNTIME].text = process->runtime->info->name;
	row->cells[BUILD].text = table_clean_text(table, process->build ?: "", TEXT_NAME_MAX);
	row->cells[VMS].integer = process->vms;
	row->cells[HEAP].integer = heap;
	row->cells[CONTAINER].text = table_clean_text(table, container, TEXT_NAME_MAX);
}

static void print_list(const struct oneshot *oneshot, bool as_json)
{
	g_autoptr(table_t) table = table_new("processes", "Processes with a VM", columns);

	table->empty = "None.";
	for_each_pointer(const struct member, member, oneshot->attached)
		add_process(table, member->process);
	if (as_json)
		print_json(json_pack("{so}", table->key, json_from_table(table)));
	else
		text_write_table(table, stdout);
	fflush(stdout);
	command_warn(oneshot_omissions(oneshot));
}

static bool run_list(struct invocation *call, GError **error)
{
	static const struct argp argp = {
		NULL, NULL, "[TARGET]",
		"List the processes that have a VM: all that vmtop may read, or the TARGET's.",
		query_children
	};
	struct target_options *target = &call->session.target;
	g_auto(oneshot_t) oneshot = {};

	command_parse(&argp, call, call, target);
	target->all |= !target_given(target);
	if (!oneshot_attach(&oneshot, target, error))
		return false;
	print_list(&oneshot, call->as_json);
	return true;
}

static const struct command list_command = { "list", "List the processes that have a VM",
					     run_list };
REGISTER(commands, list_command);
