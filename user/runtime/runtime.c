// SPDX-License-Identifier: GPL-2.0-only
/* Chooses a process's runtime, and does what is the same for all runtimes. */
#include "runtime/runtime.h"

#include "base/error.h"
#include "base/text.h"
#include "process/symbols.h"
#include "profile/heap/heap.h"

/* Looking for a preferred runtime takes at most one part in this many of the time. */
#define RUNTIME_SEARCH_SHARE 100
#define NOT_SEARCHED UINT64_MAX

/* For this long a process counts as new: it loads and drops code quickly, and may soon end. */
#define YOUTH_NS NSEC_PER_SEC

/* Steps through the runtimes in the order of their ids, which is the order of preference. */
static const struct runtime *next_runtime(const struct runtime *previous)
{
	const struct runtime *next = NULL;

	for_each_registered(runtime, runtimes)
		if ((!previous || runtime->info->id > previous->info->id) &&
		    (!next || runtime->info->id < next->info->id))
			next = runtime;
	return next;
}

/* Keeps VMTOP_WANT_NATIVE, which is the user's choice and not the runtime's. */
static void clear_config(struct process *process)
{
	process->config =
		(struct vmtop_config){ .flags = process->config.flags & VMTOP_WANT_NATIVE };
}

/* Tries the runtimes before @limit, or all for NULL. The first failure is the one reported. */
static enum attach_result attach_first(struct process *process, const struct attach_hints *hints,
				       const struct runtime *limit, GError **error)
{
	enum attach_result first_result = ATTACH_ABSENT;
	g_autoptr(GError) first = NULL;

	for (const struct runtime *runtime = NULL; (runtime = next_runtime(runtime)) != limit;) {
		enum attach_result result = runtime->attach(process, hints, first ? NULL : &first);

		if (result != ATTACHED) {
			first_result = first_result ?: result;
			clear_config(process);
			continue;
		}
		process->runtime = runtime;
		process->config.runtime = runtime->info->id;
		process->changed = true;
		process->searched_libraries_kb = NOT_SEARCHED;
		process->runtime_search = (struct throttle){};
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
	if (unsupported_refuse(process, hints, error))
		return ATTACH_FAILED;
	(void)fail(
		error,
		"no LuaJIT VM in process %d: %s has no LuaJIT loaded, nor another runtime that vmtop reads. vmtop list shows the processes that do",
		process->pid, process->stat.command);
	/* Free what the search read: with -a there may be thousands of such processes. */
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
	/* The process is ending, which may be why a read failed, so the error cannot be trusted. */
	g_clear_error(error);
	process->is_closed = false;
	(void)fail(error,
		   "no LuaJIT VM in process %d: %s ended before one was found. Give it more to do",
		   process->pid, process->stat.command);
	return ATTACH_ABSENT;
}

/*
 * Whether a runtime that is preferred to the attached one has a VM by now: Python, say, may load
 * LuaJIT at any time. The search is made only if the size of the process's libraries has changed,
 * and on a second struct process, so that this one stays attached if nothing is found.
 */
static bool has_preferred_runtime(struct process *process)
{
	struct throttle *throttle = &process->runtime_search;
	enum attach_result result = ATTACH_ABSENT;
	uint64_t libraries_kb, age_at_search;
	struct process *trial;

	if (process->runtime == next_runtime(NULL))
		return false;
	/* A young process may end soon, so the wait is cut to its age at the last search. */
	age_at_search = throttle->began_ns - process->born_ns;
	if (!throttle_allows(throttle, RUNTIME_SEARCH_SHARE) &&
	    monotonic_ns() < throttle->began_ns + throttle->cost_ns + age_at_search)
		return false;
	libraries_kb = process->source->read_status(process).libraries_kb;
	if (libraries_kb == process->searched_libraries_kb)
		return false;

	throttle_begin(throttle);
	trial = process_new(process->source, process->pid);
	if (trial && process_read_maps(trial, NULL))
		result = attach_first(trial, &(struct attach_hints){}, process->runtime, NULL);
	if (trial)
		runtime_detach(trial);
	process_close(trial);
	throttle_end(throttle);

	/* A runtime that is loaded may open its VM at any time, with no change to the libraries. */
	process->searched_libraries_kb = result == ATTACH_ABSENT ? libraries_kb : NOT_SEARCHED;
	return result == ATTACHED;
}

bool runtime_refresh(struct process *process)
{
	return process->runtime->refresh(process) && !has_preferred_runtime(process);
}

bool runtime_is_young(const struct process *process)
{
	return monotonic_ns() - process->born_ns < YOUTH_NS;
}

bool runtime_update_urgency(struct process *process)
{
	bool has_churn = process->churn_ns && monotonic_ns() - process->churn_ns < CHURN_MEMORY_NS;
	bool is_urgent = runtime_is_young(process) || has_churn;
	bool was_urgent = process->config.flags & VMTOP_URGENT;

	if (is_urgent != was_urgent) {
		process->config.flags ^= VMTOP_URGENT;
		process->changed = true;
	}
	return is_urgent;
}

void runtime_detach(struct process *process)
{
	if (!process->runtime)
		return;
	process->runtime->detach(process);
	process->runtime = NULL;
	process->instance = NULL;
	process->vms = 0;
	process->churn_ns = 0;
	clear_config(process);
	process->changed = true;
	symbols_forget(process);
	block_cache_trim(process->cache, 0);
}

void runtime_poll(struct process *process, const GArray *threads, const struct thread *thread,
		  struct vmtop_probe *probe)
{
	struct vmtop_record *record = &probe->record;
	struct memory_view *live = MEMORY_LIVE(process, NULL);
	long system_call;

	vmtop_begin(record, process->runtime->info->id);
	record->time_ns = monotonic_ns();
	record->pid = process->pid;
	record->tid = thread->tid;
	g_strlcpy(record->thread_name, thread->name, sizeof(record->thread_name));
	record->flags = VMTOP_NO_REGISTERS;
	record->registers = (struct vmtop_registers){ .thread_pointer = thread->stack_top,
						      .main_stack = process->stat.stack_top };
	if (thread->activity == THREAD_SLEEPING)
		process->source->blocked_at(process, thread->tid, &record->registers, &system_call);

	probe->reader = live;
	process->runtime->poll(process, threads, probe);
	probe->reader = live;
	if (native_wanted(process) && record->registers.value[VMTOP_SP])
		vmtop_copy_native_stack(probe);
	probe->reader = NULL;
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
			 (record->flags & VMTOP_WAITING ? LABEL_WAITING : 0) |
			 (record->flags & VMTOP_RUNNABLE ? LABEL_RUNNABLE : 0),
	};
	sample->value = record->value ?: 1;
	sample->objects = 0;
	sample->ip = record->registers.value[VMTOP_IP];
	sample->began_ns = process ? runtime_began_ns(process) : 0;
	sample->route = sample->fiber = NULL;
	sample->request = 0;
	memcpy(sample->thread_name, record->thread_name, sizeof(record->thread_name));
	sample->thread_name[sizeof(sample->thread_name) - 1] = '\0';
	sample->zone_count = 0;
	sample->frame_count = 0;

	/* The process may have called exec since the sample, and have another runtime now. */
	if (process && process->runtime && process->runtime->info->id == record->runtime) {
		struct memory_view *at_sample = MEMORY_AT_SAMPLE(process, record);

		symbols_trim(process);
		process->runtime->name_record(at_sample, sample);
		if (native_wanted(process))
			native_interleave(at_sample, sample);
	} else if (record->state != VMTOP_HOST) {
		sample_add_marker(sample, INCOMPLETE("process ended"));
	}
}

bool heap_take(struct heap *heap, struct process *process, GError **error)
{
	g_autofree char *command = text_clean(process->stat.command, TEXT_NAME_MAX);

	if (!process->runtime->take_heap)
		return fail(
			error,
			"process %d (%s) runs %s, for which vmtop has no heap census: it reads only LuaJIT's heap",
			process->pid, command, process->runtime->info->title);
	for (unsigned int i = 0; i < process->vms; i++) {
		uint64_t began = monotonic_ns(), cpu_ns = process_cpu_ns(process);
		struct heap_vm vm = { .pid = process->pid };
		g_autoptr(heap_t) part = heap_new();

		part->progress = heap->progress;
		if (!process->runtime->take_heap(process, i, part, &vm, error))
			return false;
		heap_move_entries(heap, part);
		vm.command = g_strdup(command);
		vm.seconds = (double)(monotonic_ns() - began) / NSEC_PER_SEC;
		vm.ran = process_cpu_ns(process) != cpu_ns || vm.total != vm.total_after;
		g_array_append_val(heap->vms, vm);
	}
	return true;
}
