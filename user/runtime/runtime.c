// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/runtime.h"

#include "base/error.h"
#include "process/symbols.h"
#include "runtime/native.h"

#include <string.h>

/* Looking for a runtime that comes first takes at most one part in this many of the time. */
#define RIVAL_SEARCH_SHARE 100

static const struct runtime *next_runtime(const struct runtime *previous)
{
	const struct runtime *next = NULL;

	for_each_registered(runtime, runtimes)
		if ((!previous || runtime->id > previous->id) && (!next || runtime->id < next->id))
			next = runtime;
	return next;
}

const struct runtime *runtime_named(const char *name)
{
	for_each_registered(runtime, runtimes)
		if (!g_strcmp0(runtime->name, name))
			return runtime;
	return NULL;
}

/* What the user wants of a process outlasts its runtime. */
static void clear_target(struct process *process)
{
	process->config =
		(struct vmtop_config){ .flags = process->config.flags & VMTOP_WANT_NATIVE };
}

/* Tries those that come before @limit, or for NULL all. The error is the first one's. */
static enum attach_result attach_first(struct process *process, const struct attach_hints *hints,
				       const struct runtime *limit, GError **error)
{
	enum attach_result first_result = ATTACH_ABSENT;
	g_autoptr(GError) first = NULL;

	memory_view(&process->memory, NULL);
	for (const struct runtime *runtime = NULL; (runtime = next_runtime(runtime)) != limit;) {
		enum attach_result result = runtime->attach(process, hints, first ? NULL : &first);

		if (result != ATTACHED) {
			first_result = first_result ?: result;
			clear_target(process);
			continue;
		}
		process->runtime = runtime;
		process->config.runtime = runtime->id;
		process->changed = true;
		process->libraries_kb = process->rivals_due_ns = 0;
		symbols_prepare(process);
		return ATTACHED;
	}
	if (!first)
		return ATTACH_ABSENT;
	g_propagate_error(error, g_steal_pointer(&first));
	return first_result;
}

static enum attach_result attach_any(struct process *process, const struct attach_hints *hints,
				     GError **error)
{
	enum attach_result result;

	if (!process_read_maps(process, error))
		return ATTACH_ABSENT;
	result = attach_first(process, hints, NULL, error);
	if (result != ATTACH_ABSENT)
		return result;
	(void)fail(
		error,
		"no LuaJIT VM in process %d: %s has no LuaJIT loaded, nor another runtime that vmtop reads. vmtop list shows the processes that do",
		process->pid, process->stat.command);
	/* Most processes are of no interest, and there may be thousands. */
	symbols_forget(process);
	g_clear_pointer(&process->maps, g_array_unref);
	return ATTACH_ABSENT;
}

enum attach_result runtime_attach(struct process *process, const struct attach_hints *hints,
				  GError **error)
{
	enum attach_result result = attach_any(process, hints, error);

	if (result == ATTACHED || !process_is_ending(process))
		return result;
	/* Any read may have failed for that alone, whatever it seemed to show. */
	g_clear_error(error);
	process->is_closed = false;
	(void)fail(error,
		   "no LuaJIT VM in process %d: %s ended before one was found. Give it more to do",
		   process->pid, process->stat.command);
	return ATTACH_ABSENT;
}

/* Python, say, may load LuaJIT at any time. It shows in the size of the process's libraries. */
static bool is_outranked(struct process *process)
{
	uint64_t began = monotonic_ns(), libraries_kb, now;
	enum attach_result result = ATTACH_ABSENT;
	struct process *twin;
	char status[2048];

	if (process->runtime == next_runtime(NULL) || began < process->rivals_due_ns ||
	    !proc_read(process->pid, "status", status, sizeof(status)))
		return false;
	libraries_kb = proc_status_number(status, "VmLib") + 1;
	if (libraries_kb == process->libraries_kb)
		return false;
	twin = process_open(process->pid, NULL);
	if (twin && process_read_maps(twin, NULL))
		result = attach_first(twin, &(struct attach_hints){}, process->runtime, NULL);
	if (twin)
		runtime_detach(twin);
	process_close(twin);

	/* One that is loaded may open its VM at any time. */
	now = monotonic_ns();
	process->libraries_kb = result == ATTACH_ABSENT ? libraries_kb : 0;
	process->rivals_due_ns =
		now + MIN((now - began) * RIVAL_SEARCH_SHARE, now - process->born_ns);
	return result == ATTACHED;
}

bool runtime_refresh(struct process *process)
{
	return process->runtime->refresh(process) && !is_outranked(process);
}

void runtime_detach(struct process *process)
{
	if (!process->runtime)
		return;
	process->runtime->detach(process);
	process->runtime = NULL;
	process->instance = NULL;
	process->vms = 0;
	clear_target(process);
	process->changed = true;
	symbols_forget(process);
	g_hash_table_remove_all(process->memory.blocks);
}

void runtime_poll(struct process *process, const GArray *threads, const struct thread *thread,
		  struct vmtop_probe *probe)
{
	struct vmtop_record *record = &probe->record;
	long system_call;

	vmtop_begin(record);
	record->time_ns = monotonic_ns();
	record->runtime = process->runtime->id;
	record->pid = process->pid;
	record->tid = thread->tid;
	record->flags = VMTOP_NO_REGISTERS;
	record->registers = (struct vmtop_registers){ .thread_pointer = thread->stack_top,
						      .main_stack = process->stat.stack_top };
	if (thread->activity == THREAD_SLEEPING)
		thread_blocked_at(process, thread, &record->registers, &system_call);

	probe->reader = &process->memory;
	memory_view(&process->memory, NULL);
	process->memory.uncached = true;
	process->runtime->poll(process, threads, probe);
	if (native_wanted(process) && record->registers.value[VMTOP_SP])
		vmtop_copy_native_stack(probe);
	process->memory.uncached = false;
	memory_view(&process->memory, NULL);
}

void sample_add_marker(struct sample *sample, const char *marker)
{
	sample->frame_count = MIN(sample->frame_count, PROFILE_MAX_FRAMES - 1);
	sample->frames[sample->frame_count++] = (struct sample_frame){
		.function = { .name = marker, .kind = FUNCTION_MARKER },
	};
	if (g_str_has_prefix(marker, INCOMPLETE_PREFIX))
		sample->labels.flags |= LABEL_INCOMPLETE;
}

void runtime_name(struct process *process, const struct vmtop_record *record, struct sample *sample)
{
	sample->labels = (struct labels){
		.pid = record->pid,
		.tid = record->tid,
		.trace = record->trace,
		.state = record->state,
		.detail = record->detail,
		.flags = (record->flags & VMTOP_IN_KERNEL ? LABEL_KERNEL : 0) |
			 (record->flags & VMTOP_WAITING ? LABEL_WAITING : 0),
	};
	sample->value = record->value ?: 1;
	sample->objects = 0;
	sample->route = NULL;
	sample->zone_count = 0;
	sample->frame_count = 0;

	/* The process may have become another program since. */
	if (process && process->runtime && process->runtime->id == record->runtime) {
		memory_view(&process->memory, record);
		symbols_trim(process);
		process->runtime->name_record(process, record, sample);
		if (native_wanted(process))
			native_interleave(process, record, sample);
		process->memory.record = NULL;
		process->memory.is_held = false;
	} else if (record->state != VMTOP_HOST) {
		sample_add_marker(sample, INCOMPLETE("process ended"));
	}
}
