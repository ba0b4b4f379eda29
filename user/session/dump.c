// SPDX-License-Identifier: GPL-2.0-only
/*
 * Takes a dump. A sleeping thread holds still, so it is read from outside, as the poll back end
 * does. A running thread has its line and its inlined calls in registers, so it gets one real
 * sample from a kernel back end. Threads that get no sample, for want of privileges or of time, are
 * polled as they run. Last come the VMs that no thread is in and, if asked for, the coroutines.
 */
#include "session/oneshot.h"

#include "base/text.h"
#include "runtime/inspector.h"
#include "sampler/sampler.h"

#include <string.h>

/* In Hz, so that a running thread is sampled within about a millisecond. */
#define FREQUENCY 997
#define RATE_SETTING "kernel/perf_event_max_sample_rate"
/* How often to read a thread that keeps changing, before keeping the last reading anyway. */
#define POLL_ATTEMPTS 20

/* On an overloaded machine, a runnable thread may wait this long for a CPU and its sample. */
#define SAMPLE_TIMEOUT_NS (2 * NSEC_PER_SEC)

/* One process. dump->processes holds these, and others see only their first member. */
struct reading {
	struct dump_process result;
	GArray *threads;    /* of struct thread */
	GPtrArray *records; /* one for each thread, or NULL while it is awaited */
};

struct taking {
	struct dump *dump;
	GHashTable *by_pid;
	struct vmtop_probe probe;
	struct sample sample;
};

/* Takes over @note, and drops it if the dump has it already. */
static void add_note(struct dump *dump, char *note)
{
	g_autofree char *clean = text_clean_take(note);

	if (!g_ptr_array_find_with_equal_func(dump->notes, clean, g_str_equal, NULL))
		g_ptr_array_add(dump->notes, g_steal_pointer(&clean));
}

#define dump_note(dump, ...) add_note(dump, g_strdup_printf(__VA_ARGS__))

static struct dump_stack *stack_at(const struct reading *reading, guint index)
{
	return &g_array_index(reading->result.stacks, struct dump_stack, index);
}

static struct labels intern(struct taking *taking)
{
	struct profile *profile = taking->dump->profile;
	uint32_t bucket = profile_sample_bucket(profile, &taking->sample);

	return profile_bucket_at(profile, bucket)->labels;
}

/* Stores @record as the stack of thread @index. taking->sample must hold its names already. */
static void keep(struct taking *taking, struct reading *reading, guint index,
		 const struct vmtop_record *record)
{
	const struct inspector *inspector = reading->result.process->runtime->inspector;
	struct dump_stack *stack = stack_at(reading, index);
	struct profile *profile = taking->dump->profile;
	const struct sample *sample = &taking->sample;
	struct sample_frame start;

	reading->records->pdata[index] =
		g_memdup2(record, VMTOP_RECORD_HEADER_SIZE + record->data_size);
	stack->labels = intern(taking);
	stack->has_registers = !(record->flags & VMTOP_NO_REGISTERS);
	if (!inspector)
		return;
	if (inspector->vm_of)
		stack->vm = inspector->vm_of(reading->result.process, record);
	if (record->state != VMTOP_COMPILED || !sample->frame_count || sample->frames[0].line)
		return;
	if (inspector->trace_start &&
	    inspector->trace_start(reading->result.process, record, &start)) {
		struct frame frame = { profile_function(profile, &start.function), start.line };

		stack->trace_frame = 1 + profile_frame(profile, &frame);
	}
}

/* Reads the thread's name, and what it is doing. */
static void observe(struct taking *taking, struct reading *reading, guint index)
{
	struct thread *thread = &g_array_index(reading->threads, struct thread, index);
	struct dump_stack *stack = stack_at(reading, index);
	struct proc_stat stat = { .state = 'X' };
	struct vmtop_registers registers;

	proc_stat(thread->tid, &stat);
	*stack =
		(struct dump_stack){ thread->tid, profile_text(taking->dump->profile, stat.command),
				     DUMP_RUNNING, -1 };
	thread->activity = stat.state == 'R' ? THREAD_RUNNING : THREAD_SLEEPING;
	if (thread->activity == THREAD_RUNNING)
		return;
	/* The letters are those of the state field in proc(5). */
	if (stat.state == 'T' || stat.state == 't')
		stack->activity = DUMP_STOPPED;
	else if (stat.state == 'X' || stat.state == 'Z')
		stack->activity = DUMP_ENDED;
	else
		stack->activity = DUMP_BLOCKED;
	reading->result.process->source->blocked_at(reading->result.process, thread->tid,
						    &registers, &stack->system_call);
}

/*
 * Polls a sleeping thread, or any with @even_if_running. It tries again if the thread moved
 * meanwhile.
 */
static void poll_thread(struct taking *taking, struct reading *reading, guint index,
			bool even_if_running)
{
	const struct thread *thread = &g_array_index(reading->threads, struct thread, index);
	const struct vmtop_record *record = &taking->probe.record;

	for (int attempt = 1;; attempt++) {
		struct dump_stack before, *stack = stack_at(reading, index);
		bool steady, whole;

		observe(taking, reading, index);
		before = *stack;
		if (stack->activity == DUMP_RUNNING && !even_if_running)
			return;
		runtime_poll(reading->result.process, reading->threads, thread, &taking->probe);
		observe(taking, reading, index);
		runtime_name(reading->result.process, record, &taking->sample);
		steady = before.activity == stack->activity &&
			 before.system_call == stack->system_call;
		whole = !(record->flags & VMTOP_MOVED) &&
			!(taking->sample.labels.flags & LABEL_INCOMPLETE);
		if ((steady && whole) || attempt == POLL_ATTEMPTS)
			return keep(taking, reading, index, record);
	}
}

/* Polls the threads that have no record yet, and returns whether any is still without one. */
static bool poll_threads(struct taking *taking, bool even_if_running)
{
	bool any_left = false;

	for_each_pointer(struct reading, reading, taking->dump->processes) {
		for (guint j = 0; j < reading->threads->len; j++) {
			if (!reading->records->pdata[j])
				poll_thread(taking, reading, j, even_if_running);
			any_left |= !reading->records->pdata[j];
		}
	}
	return any_left;
}

static void on_record(void *client, const struct vmtop_record *record)
{
	struct taking *taking = client;
	struct reading *reading = g_hash_table_lookup(taking->by_pid, GINT_TO_POINTER(record->pid));

	if (record->kind != VMTOP_SAMPLE || record->runtime == VMTOP_NO_RUNTIME || !reading)
		return;
	for (guint i = 0; i < reading->threads->len; i++) {
		if (stack_at(reading, i)->tid != (pid_t)record->tid || reading->records->pdata[i])
			continue;
		runtime_name(reading->result.process, record, &taking->sample);
		if (!(taking->sample.labels.flags & LABEL_INCOMPLETE))
			keep(taking, reading, i, record);
	}
}

static bool sample_running(struct taking *taking, const char *backend, GError **error)
{
	unsigned int frequency = CLAMP(proc_setting(RATE_SETTING, FREQUENCY), 1, FREQUENCY);
	struct sampler_request request = { .frequency = frequency,
					   .period_ns = sampler_period(frequency),
					   .deliver = on_record,
					   .client = taking };
	const GPtrArray *processes = taking->dump->processes;
	unsigned int runtimes = 0;
	struct sampler *sampler;
	bool works;

	for_each_pointer(const struct dump_process, dumped, processes)
		runtimes |= 1U << dumped->process->runtime->info->id;
	sampler = sampler_open(backend, runtimes, &request, error);
	if (!sampler)
		return false;
	taking->dump->backend = sampler->backend->name;
	works = strcmp(sampler->backend->name, "poll") != 0;
	for_each_pointer(const struct dump_process, dumped, processes)
		works = works && sampler->backend->follow(sampler, dumped->process, NULL);
	for (uint64_t end = monotonic_ns() + SAMPLE_TIMEOUT_NS; works && monotonic_ns() < end;) {
		sleep_ns(NSEC_PER_MSEC);
		sampler->backend->drain(sampler);
		works = poll_threads(taking, false);
	}
	sampler->backend->close(sampler);
	return true;
}

static bool has_vm(const struct reading *reading, uint64_t vm)
{
	for (guint i = 0; i < reading->result.stacks->len; i++)
		if (stack_at(reading, i)->vm == vm)
			return true;
	return false;
}

/*
 * Adds a VM that is no thread's innermost. It is idle, unless it has called into another VM that a
 * thread is running: then it is shown with that thread.
 */
static void add_other_vm(struct taking *taking, struct reading *reading, unsigned int index)
{
	const struct inspector *inspector = reading->result.process->runtime->inspector;
	struct dump_stack stack = { .activity = DUMP_IDLE, .system_call = -1 };
	uint64_t vm = inspector->vm_at(reading->result.process, index);

	if (has_vm(reading, vm))
		return;
	for (guint i = 0; i < reading->threads->len && !stack.tid; i++) {
		const struct vmtop_record *record = reading->records->pdata[i];

		if (!stack_at(reading, i)->vm ||
		    (!record->registers.value[VMTOP_SP] && reading->threads->len > 1))
			continue;
		inspector->name_vm(reading->result.process, index, record, &taking->sample);
		if (taking->sample.labels.state != VMTOP_HOST)
			stack = *stack_at(reading, i);
	}
	if (!stack.tid)
		inspector->name_vm(reading->result.process, index, NULL, &taking->sample);
	stack.vm = vm;
	stack.labels = intern(taking);
	stack.trace_frame = 0;
	g_array_append_val(reading->result.stacks, stack);
}

/* Notes what this runtime cannot tell about the threads that were polled. */
static void note_polls(struct dump *dump, const struct reading *reading)
{
	struct process *process = reading->result.process;
	g_autoptr(GError) error = NULL;
	const char *note = NULL;
	bool polled = false, while_running = false;

	for_each_item(const struct dump_stack, stack, reading->result.stacks) {
		polled |= !stack->has_registers;
		while_running |= !stack->has_registers && stack->activity == DUMP_RUNNING;
	}
	if (!polled || !process->runtime->can_poll)
		return;
	if (!process->runtime->can_poll(process, &note, &error))
		dump_note(dump, "%s", error->message);
	else if (note && while_running)
		dump_note(dump, "%s", note);
}

static void reading_free(void *data)
{
	struct reading *reading = data;

	g_array_unref(reading->threads);
	g_ptr_array_unref(reading->records);
	g_array_unref(reading->result.stacks);
	g_clear_pointer(&reading->result.groups, g_array_unref);
	g_free(reading);
}

static void add_process(struct taking *taking, struct process *process)
{
	struct reading *reading = g_new0(struct reading, 1);
	struct profile *profile = taking->dump->profile;
	g_autofree char *container = proc_container(process->pid);

	if (process->runtime->find_routes)
		process->runtime->find_routes(process, NULL);
	reading->result.process = process;
	reading->result.about = (struct profile_process){
		.pid = process->pid,
		.command = profile_text(profile, process->stat.command),
		.runtime = process->runtime->info->name,
		.build = profile_text(profile, process->build ?: ""),
		.container = profile_text(profile, container),
		.vms = process->vms,
	};
	reading->threads = threads_read(process, NULL);
	reading->records = g_ptr_array_new_with_free_func(g_free);
	g_ptr_array_set_size(reading->records, (int)reading->threads->len);
	reading->result.stacks = g_array_new(FALSE, TRUE, sizeof(struct dump_stack));
	g_array_set_size(reading->result.stacks, reading->threads->len);
	g_ptr_array_add(taking->dump->processes, reading);
	g_hash_table_insert(taking->by_pid, GINT_TO_POINTER(process->pid), reading);
}

struct dump *dump_take(const struct oneshot *oneshot, const char *backend, GError **error)
{
	g_autofree struct taking *taking = g_new0(struct taking, 1);
	g_autoptr(GHashTable) by_pid = g_hash_table_new(NULL, NULL);
	g_auto(GStrv) omissions = oneshot_omissions(oneshot);
	struct dump *dump = g_new0(struct dump, 1);

	*dump = (struct dump){ profile_new(), g_ptr_array_new_with_free_func(reading_free),
			       g_ptr_array_new_with_free_func(g_free), "poll" };
	taking->dump = dump;
	taking->by_pid = by_pid;
	for (char **sentence = omissions; *sentence; sentence++)
		dump_note(dump, "%s", *sentence);
	for_each_pointer(const struct member, member, oneshot->attached)
		add_process(taking, member->process);
	if (poll_threads(taking, false) && !sample_running(taking, backend, error)) {
		dump_free(dump);
		return NULL;
	}
	poll_threads(taking, true);
	for_each_pointer(struct reading, reading, dump->processes) {
		const struct inspector *inspector = reading->result.process->runtime->inspector;

		note_polls(dump, reading);
		for (unsigned int vm = 0;
		     inspector && inspector->vm_at && vm < reading->result.process->vms; vm++)
			add_other_vm(taking, reading, vm);
	}
	return dump;
}

void dump_free(struct dump *dump)
{
	profile_free(dump->profile);
	g_ptr_array_unref(dump->processes);
	g_ptr_array_unref(dump->notes);
	g_free(dump);
}

struct grouping {
	struct profile *profile;
	GArray *groups;
	GHashTable *places; /* by stack and kind: 1 + the index of the group */
};

static void group_clear(void *group)
{
	g_array_unref(((struct dump_group *)group)->names);
}

static void add_coroutine(void *client, uint64_t address, enum coroutine_kind kind,
			  const struct sample *sample)
{
	static const char *const kinds[COROUTINE_KINDS] = { "suspended", "fiber", "new" };
	struct grouping *grouping = client;
	uint32_t bucket = profile_sample_bucket(grouping->profile, sample);
	struct dump_group group = { kinds[kind],
				    profile_bucket_at(grouping->profile, bucket)->labels.stack, 0,
				    address };
	void *key = GSIZE_TO_POINTER((size_t)group.stack * COROUTINE_KINDS + kind);
	guint place = GPOINTER_TO_UINT(g_hash_table_lookup(grouping->places, key));
	struct dump_group *kept;

	if (!place) {
		group.names = g_array_new(FALSE, FALSE, sizeof(struct dump_name));
		place = g_array_append_val(grouping->groups, group)->len;
		g_hash_table_insert(grouping->places, key, GUINT_TO_POINTER(place));
	}
	kept = &g_array_index(grouping->groups, struct dump_group, place - 1);
	kept->count++;
	if (sample->fiber) {
		struct dump_name name = { profile_text(grouping->profile, sample->fiber), 1 };

		g_array_append_val(kept->names, name);
	}
}

static int commonest_first(const void *a, const void *b)
{
	const struct dump_name *first = a, *second = b;

	return COMPARE(second->count, first->count) ?: strcmp(first->name, second->name);
}

/* At first each fiber has an entry of its own. */
static void count_names(GArray *names)
{
	struct dump_name *all = (void *)names->data;
	guint count = 0;

	g_array_sort(names, commonest_first);
	for (guint i = 0; i < names->len; i++) {
		if (count && !strcmp(all[count - 1].name, all[i].name))
			all[count - 1].count++;
		else
			all[count++] = all[i];
	}
	g_array_sort(g_array_set_size(names, count), commonest_first);
}

static int largest_first(const void *a, const void *b)
{
	return COMPARE(((const struct dump_group *)b)->count,
		       ((const struct dump_group *)a)->count);
}

static void add_groups(struct dump *dump, struct reading *reading)
{
	struct process *process = reading->result.process;
	const struct inspector *inspector = process->runtime->inspector;
	g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
	struct grouping grouping = { dump->profile, NULL, places };

	if (!inspector || !inspector->each_coroutine)
		return dump_note(dump,
				 "vmtop cannot list the coroutines of process %d, which is %s.",
				 process->pid, process->runtime->info->name);
	grouping.groups = reading->result.groups =
		g_array_new(FALSE, FALSE, sizeof(struct dump_group));
	g_array_set_clear_func(grouping.groups, group_clear);
	if (!inspector->each_coroutine(process, reading->records, add_coroutine, &grouping))
		dump_note(
			dump,
			"The heap of process %d kept changing while it was read, so coroutines may be missing. Try again.",
			process->pid);
	for_each_item(const struct dump_group, group, grouping.groups)
		count_names(group->names);
	g_array_sort(reading->result.groups, largest_first);
}

void dump_add_coroutines(struct dump *dump)
{
	for_each_pointer(struct reading, reading, dump->processes)
		add_groups(dump, reading);
}
