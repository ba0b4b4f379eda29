// SPDX-License-Identifier: GPL-2.0-only
/*
 * Takes a dump. A thread that sleeps holds still, and is read from outside. One that runs has its
 * line and its inlined calls in registers, so it gets one real sample where that is allowed.
 */
#include "session/dump.h"

#include "base/text.h"
#include "sampler/sampler.h"

#include <string.h>

#define FREQUENCY 997
#define RATE_SETTING "kernel/perf_event_max_sample_rate"
#define POLL_ATTEMPTS 20

/* On an overloaded machine a thread may wait this long for its turn. */
#define PATIENCE_NS (2 * NSEC_PER_SEC)

struct taking {
	struct dump *dump;
	GHashTable *by_pid;
	struct vmtop_probe probe;
	struct sample sample;
};

void dump_note(struct dump *dump, const char *format, ...)
{
	g_autofree char *text = NULL, *clean = NULL;
	va_list arguments;

	va_start(arguments, format);
	text = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	clean = text_clean(text, G_MAXSIZE);
	if (!g_ptr_array_find_with_equal_func(dump->notes, clean, g_str_equal, NULL))
		g_ptr_array_add(dump->notes, g_steal_pointer(&clean));
}

static struct dump_stack *stack_at(const struct dump_process *dumped, guint index)
{
	return &g_array_index(dumped->stacks, struct dump_stack, index);
}

static struct labels intern(struct taking *taking)
{
	struct profile *profile = taking->dump->profile;
	uint32_t bucket = profile_sample_bucket(profile, &taking->sample);

	return profile_bucket_at(profile, bucket)->labels;
}

/* Makes the record, which has just been named, the thread's. */
static void keep(struct taking *taking, struct dump_process *dumped, guint index,
		 const struct vmtop_record *record)
{
	const struct inspector *inspector = dumped->process->runtime->inspector;
	struct dump_stack *stack = stack_at(dumped, index);
	struct profile *profile = taking->dump->profile;
	const struct sample *sample = &taking->sample;
	struct sample_frame start;

	dumped->records->pdata[index] =
		g_memdup2(record, VMTOP_RECORD_HEADER_SIZE + record->data_size);
	stack->labels = intern(taking);
	stack->has_registers = !(record->flags & VMTOP_NO_REGISTERS);
	if (inspector && inspector->vm_of)
		stack->vm = inspector->vm_of(dumped->process, record);
	if (record->state == VMTOP_COMPILED && sample->frame_count && !sample->frames[0].line &&
	    inspector && inspector->trace_start &&
	    inspector->trace_start(dumped->process, record, &start))
		stack->trace_frame =
			1 +
			profile_frame(profile,
				      &(struct frame){ profile_function(profile, &start.function),
						       start.line });
}

/* Reads the thread's name, and what it is doing. */
static void observe(struct taking *taking, struct dump_process *dumped, guint index)
{
	struct thread *thread = &g_array_index(dumped->threads, struct thread, index);
	struct dump_stack *stack = stack_at(dumped, index);
	struct proc_stat stat = { .state = 'X' };
	struct vmtop_registers registers;

	proc_stat(thread->tid, &stat);
	*stack =
		(struct dump_stack){ thread->tid, profile_text(taking->dump->profile, stat.command),
				     DUMP_RUNNING, -1 };
	thread->activity = stat.state == 'R' ? THREAD_RUNNING : THREAD_SLEEPING;
	if (thread->activity == THREAD_RUNNING)
		return;
	if (stat.state == 'T' || stat.state == 't')
		stack->activity = DUMP_STOPPED;
	else
		stack->activity =
			stat.state == 'X' || stat.state == 'Z' ? DUMP_ENDED : DUMP_BLOCKED;
	thread_blocked_at(dumped->process, thread, &registers, &stack->system_call);
}

/* Polls a thread that sleeps, or with @even_if_running any. A torn look is tried again. */
static void poll_thread(struct taking *taking, struct dump_process *dumped, guint index,
			bool even_if_running)
{
	const struct thread *thread = &g_array_index(dumped->threads, struct thread, index);
	const struct vmtop_record *record = &taking->probe.record;

	for (int attempt = 1;; attempt++) {
		struct dump_stack before, *stack = stack_at(dumped, index);

		observe(taking, dumped, index);
		before = *stack;
		if (stack->activity == DUMP_RUNNING && !even_if_running)
			return;
		runtime_poll(dumped->process, dumped->threads, thread, &taking->probe);
		observe(taking, dumped, index);
		runtime_name(dumped->process, record, &taking->sample);
		if (attempt == POLL_ATTEMPTS ||
		    (before.activity == stack->activity &&
		     before.system_call == stack->system_call && !(record->flags & VMTOP_MOVED) &&
		     !(taking->sample.labels.flags & LABEL_INCOMPLETE)))
			return keep(taking, dumped, index, record);
	}
}

/* Returns whether any thread is left that has no record. */
static bool poll_threads(struct taking *taking, bool even_if_running)
{
	bool any_left = false;

	for (guint i = 0; i < taking->dump->processes->len; i++) {
		struct dump_process *dumped = taking->dump->processes->pdata[i];

		for (guint j = 0; j < dumped->threads->len; j++) {
			if (!dumped->records->pdata[j])
				poll_thread(taking, dumped, j, even_if_running);
			any_left |= !dumped->records->pdata[j];
		}
	}
	return any_left;
}

static void on_record(void *client, const struct vmtop_record *record)
{
	struct taking *taking = client;
	struct dump_process *dumped =
		g_hash_table_lookup(taking->by_pid, GINT_TO_POINTER(record->pid));

	for (guint i = 0; record->kind == VMTOP_SAMPLE && dumped && i < dumped->threads->len; i++) {
		if (stack_at(dumped, i)->tid != (pid_t)record->tid || dumped->records->pdata[i])
			continue;
		runtime_name(dumped->process, record, &taking->sample);
		if (!(taking->sample.labels.flags & LABEL_INCOMPLETE))
			keep(taking, dumped, i, record);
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

	for (guint i = 0; i < processes->len; i++)
		runtimes |=
			1U << ((struct dump_process *)processes->pdata[i])->process->runtime->id;
	sampler = sampler_open(backend, runtimes, &request, error);
	if (!sampler)
		return false;
	taking->dump->backend = sampler->backend->name;
	works = strcmp(sampler->backend->name, "poll") != 0;
	for (guint i = 0; works && i < processes->len; i++)
		works = sampler->backend->follow(
			sampler, ((struct dump_process *)processes->pdata[i])->process, NULL);
	for (uint64_t end = monotonic_ns() + PATIENCE_NS; works && monotonic_ns() < end;) {
		g_usleep(1000);
		sampler->backend->drain(sampler);
		works = poll_threads(taking, false);
	}
	sampler->backend->close(sampler);
	return true;
}

static bool has_vm(const struct dump_process *dumped, uint64_t vm)
{
	for (guint i = 0; i < dumped->stacks->len; i++)
		if (stack_at(dumped, i)->vm == vm)
			return true;
	return false;
}

/* A VM that no thread is running is idle, unless it has called the one that some thread is. */
static void add_other_vm(struct taking *taking, struct dump_process *dumped, unsigned int index)
{
	const struct inspector *inspector = dumped->process->runtime->inspector;
	struct dump_stack stack = { .activity = DUMP_IDLE, .system_call = -1 };
	uint64_t vm = inspector->vm_at(dumped->process, index);

	if (has_vm(dumped, vm))
		return;
	for (guint i = 0; i < dumped->threads->len && !stack.tid; i++) {
		const struct vmtop_record *record = dumped->records->pdata[i];

		if (!stack_at(dumped, i)->vm ||
		    (!record->registers.value[VMTOP_SP] && dumped->threads->len > 1))
			continue;
		inspector->name_vm(dumped->process, index, record, &taking->sample);
		if (taking->sample.labels.state != VMTOP_HOST)
			stack = *stack_at(dumped, i);
	}
	if (!stack.tid)
		inspector->name_vm(dumped->process, index, NULL, &taking->sample);
	stack.vm = vm;
	stack.labels = intern(taking);
	stack.trace_frame = 0;
	g_array_append_val(dumped->stacks, stack);
}

/* Says what a runtime gets wrong when a thread is read from outside. */
static void note_polls(struct dump *dump, const struct dump_process *dumped)
{
	struct process *process = dumped->process;
	g_autoptr(GError) error = NULL;
	const char *note = NULL;
	bool polled = false, while_running = false;

	for (guint i = 0; i < dumped->stacks->len; i++) {
		const struct dump_stack *stack = stack_at(dumped, i);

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

static void dumped_free(void *data)
{
	struct dump_process *dumped = data;

	g_array_unref(dumped->threads);
	g_ptr_array_unref(dumped->records);
	g_array_unref(dumped->stacks);
	g_clear_pointer(&dumped->groups, g_array_unref);
	g_free(dumped);
}

static void add_process(struct taking *taking, struct process *process)
{
	struct dump_process *dumped = g_new0(struct dump_process, 1);

	if (process->runtime->find_routes)
		process->runtime->find_routes(process, NULL);
	dumped->process = process;
	dumped->threads = threads_read(process, NULL);
	dumped->records = g_ptr_array_new_with_free_func(g_free);
	g_ptr_array_set_size(dumped->records, (int)dumped->threads->len);
	dumped->stacks = g_array_new(FALSE, TRUE, sizeof(struct dump_stack));
	g_array_set_size(dumped->stacks, dumped->threads->len);
	g_ptr_array_add(taking->dump->processes, dumped);
	g_hash_table_insert(taking->by_pid, GINT_TO_POINTER(process->pid), dumped);
}

struct dump *dump_take(const struct oneshot *oneshot, const char *backend, GError **error)
{
	g_autofree struct taking *taking = g_new0(struct taking, 1);
	g_autoptr(GHashTable) by_pid = g_hash_table_new(NULL, NULL);
	g_auto(GStrv) omissions = oneshot_omissions(oneshot);
	struct dump *dump = g_new0(struct dump, 1);

	*dump = (struct dump){ profile_new(), g_ptr_array_new_with_free_func(dumped_free),
			       g_ptr_array_new_with_free_func(g_free), "poll" };
	taking->dump = dump;
	taking->by_pid = by_pid;
	for (char **sentence = omissions; *sentence; sentence++)
		dump_note(dump, "%s", *sentence);
	for (guint i = 0; i < oneshot->attached->len; i++)
		add_process(taking, ((struct member *)oneshot->attached->pdata[i])->process);
	if (poll_threads(taking, false) && !sample_running(taking, backend, error)) {
		dump_free(dump);
		return NULL;
	}
	poll_threads(taking, true);
	for (guint i = 0; i < dump->processes->len; i++) {
		struct dump_process *dumped = dump->processes->pdata[i];
		const struct inspector *inspector = dumped->process->runtime->inspector;

		note_polls(dump, dumped);
		for (unsigned int vm = 0;
		     inspector && inspector->vm_at && vm < dumped->process->vms; vm++)
			add_other_vm(taking, dumped, vm);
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
