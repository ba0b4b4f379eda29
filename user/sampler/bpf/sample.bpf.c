// SPDX-License-Identifier: GPL-2.0-only
/*
 * The kernel half of the bpf back end. on_tick() captures a sample at each tick of a perf clock and
 * sends it through the ring buffer. on_fork() and on_exec() keep the set of sampled processes
 * current. count.bpf.h and pause.bpf.h add the programs for exact counts, event/ those for perf's
 * events under --event, and borrow.bpf.h those for the events that stock perf has opened.
 *
 * <vmtop/probe.h> explains the rules that the verifier sets for this code.
 */
#include "sampler/bpf/kernel.bpf.h"

#include <bpf/bpf_core_read.h>
#include <vmtop/cpython/capture.h>
#include <vmtop/luajit/capture.h>
#include <vmtop/nim/capture.h>

#include "sampler/bpf/tick.bpf.h"

#define KERNEL_STACK_MAX (64 * 8) /* 64 return addresses */

char LICENSE[] SEC("license") = "GPL";

const volatile bool follow_children;
const volatile __u64 ring_size;

/* How deep vmtop's pid namespace is nested. */
__u32 pid_level;
__u64 lost; /* samples and hits that there was no room for */

/*
 * While awaits_launch is set, each child of vmtop is sampled from its first instruction. The first
 * to call exec is the command, and any before it only start a resumer.
 */
bool awaits_launch;
int own_pid, launched_pid;

/* A process is sampled if its thread group leader has an entry here. */
struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct vmtop_config);
} configs SEC(".maps");

/* Room to build a record, which is far larger than BPF's stack of 512 bytes. */
struct scratch {
	__u64 claimed; /* see claim_scratch() */
	struct vmtop_probe probe;
};

/* One for each CPU, and spares when counting. A per-CPU map's values may not be this large. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct scratch));
} scratches SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

static __always_inline bool vmtop_read(void *reader, void *to, __u64 address, __u32 size)
{
	return !bpf_probe_read_user(to, size, (const void *)address);
}

/* A task's id in vmtop's pid namespace: thread_pid->numbers[pid_level].nr (linux/pid.h). */
static __always_inline __u32 visible_id(struct task_struct *task)
{
	__u64 number;
	__u32 id = 0;

	if (!pid_level) {
		id = task->pid;
		/* The verifier rejects the load if clang merges it with the one below. */
		VMTOP_OPAQUE(id);
		return id;
	}
	number = (__u64)BPF_CORE_READ(task, thread_pid) +
		 bpf_core_field_offset(struct pid, numbers) +
		 (__u64)pid_level * bpf_core_type_size(struct upid);
	bpf_probe_read_kernel(&id, sizeof(id), (const void *)number);
	return id;
}

static __always_inline void add_kernel_stack(void *context, struct vmtop_record *record)
{
	__u64 used = record->data_size;
	struct vmtop_range *range;
	long size;

	if (used > VMTOP_DATA_MAX - sizeof(*range) - KERNEL_STACK_MAX)
		return;
	range = (struct vmtop_range *)&record->data[used];
	size = bpf_get_stack(context, range + 1, KERNEL_STACK_MAX, 0);
	if (size <= 0)
		return;
	range->address = VMTOP_KERNEL_STACK;
	range->size = size;
	record->data_size = used + sizeof(*range) + size;
}

/* Returns false if the process has no known VM, as just after an exec. */
static __always_inline bool capture(struct vmtop_probe *probe, const struct vmtop_config *config)
{
	switch (config->runtime) {
	case VMTOP_LUAJIT:
		return lj_capture(probe, &config->lua) || config->lua.vm_count;
	case VMTOP_CPYTHON:
		return vmtop_python_capture(probe, &config->python);
	case VMTOP_NIM:
		return vmtop_nim_capture(probe, &config->nim, config->flags);
	default:
		return false;
	}
}

/* Sends a record with @size bytes of data. False if there is no room. */
static __always_inline bool send(const struct vmtop_record *record, __u64 size, bool urgent)
{
	__u64 waiting = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);

	/* Require room for the largest record, or a full ring would favour shallow stacks. */
	if (waiting + sizeof(*record) > ring_size)
		return false;
	/* Waking vmtop costs the target more than the capture, so vmtop mostly polls the ring. */
	urgent |= waiting > ring_size / 4;
	VMTOP_OPAQUE(size);
	return size <= sizeof(record->data) &&
	       !bpf_ringbuf_output(&ring, (void *)record, VMTOP_RECORD_HEADER_SIZE + size,
				   urgent ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP);
}

static __always_inline void begin_sample(struct vmtop_record *record, struct task_struct *task,
					 const struct vmtop_config *config)
{
	vmtop_begin(record, config->runtime);
	record->pid = visible_id(task->group_leader);
	record->tid = visible_id(task);
	bpf_get_current_comm(record->thread_name, sizeof(record->thread_name));
	VMTOP_COPY_REGISTERS(&record->registers, (struct pt_regs *)bpf_task_pt_regs(task));
	record->registers.thread_pointer = THREAD_POINTER(task);
	record->registers.main_stack = task->mm->start_stack;
}

/*
 * Completes a begun sample, and returns whether it has a capture. With a @context, one that fell in
 * the kernel has the kernel's frames.
 */
static __always_inline bool complete_sample(struct vmtop_probe *probe, struct task_struct *task,
					    const struct vmtop_config *config, void *context)
{
	struct vmtop_record *record = &probe->record;

	record->time_ns = bpf_ktime_get_ns();
	record->flags |= task->mm ? 0 : VMTOP_EXITING;

	if (record->flags & (VMTOP_EXITING | VMTOP_IN_INTERRUPT) || !capture(probe, config)) {
		record->runtime = VMTOP_NO_RUNTIME;
		record->data_size = 0;
		return false;
	}
	if (config->flags & VMTOP_WANT_NATIVE) {
		if (context && record->flags & VMTOP_IN_KERNEL)
			add_kernel_stack(context, record);
		vmtop_copy_native_stack(probe);
	}
	return true;
}

static __always_inline void capture_and_send(struct vmtop_probe *probe, struct task_struct *task,
					     const struct vmtop_config *config, void *context)
{
	struct vmtop_record *record = &probe->record;

	/* A sample with no capture is not counted as lost here, as there may never be a VM. */
	if (!complete_sample(probe, task, config, context))
		send(record, 0, false);
	else if (!send(record, record->data_size, config->flags & VMTOP_URGENT))
		__sync_fetch_and_add(&lost, record->value);
}

SEC("perf_event")
int on_tick(struct bpf_perf_event_data *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct vmtop_config *config =
		bpf_task_storage_get(&configs, task->group_leader, 0, 0);
	__u32 cpu = bpf_get_smp_processor_id();
	struct vmtop_record *record;
	struct scratch *scratch;
	__u64 weight;

	if (!config)
		return 0;
	weight = weigh_tick(context->sample_period);
	scratch = bpf_map_lookup_elem(&scratches, &cpu);
	if (!weight || !scratch)
		return 0;
	record = &scratch->probe.record;
	begin_sample(record, task, config);
	record->flags = INTERRUPTED_KERNEL(context) ? VMTOP_IN_KERNEL : 0;
	record->flags |= weight & BY_CHANCE ? VMTOP_BY_CHANCE : 0;
	record->value = (__u32)weight;
	capture_and_send(&scratch->probe, task, config, context);
	return 0;
}

/* Fills in and sends a reserved record that tells of an event in a process, not a sample. */
static __always_inline void submit(struct vmtop_record *record, enum vmtop_record_kind kind,
				   struct task_struct *task, __u64 value)
{
	vmtop_begin(record, VMTOP_NO_RUNTIME);
	record->kind = kind;
	record->time_ns = bpf_ktime_get_ns();
	record->pid = record->tid = visible_id(task);
	record->value = value;
	bpf_ringbuf_submit(record, BPF_RB_FORCE_WAKEUP);
}

static __always_inline void announce(enum vmtop_record_kind kind, struct task_struct *task,
				     __u64 value)
{
	struct vmtop_record *record = bpf_ringbuf_reserve(&ring, VMTOP_RECORD_HEADER_SIZE, 0);

	if (record)
		submit(record, kind, task, value);
}

/* A child inherits its parent's config, as it has the same VMs at the same addresses. */
SEC("tp_btf/sched_process_fork")
int on_fork(__u64 *arguments)
{
	struct task_struct *parent = ((struct task_struct *)arguments[0])->group_leader;
	struct task_struct *child = (struct task_struct *)arguments[1];
	struct vmtop_config *config;

	if (child->pid != child->tgid)
		return 0;
	if (awaits_launch && parent->pid == own_pid) {
		launched_pid = child->pid;
		bpf_task_storage_get(&configs, child, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
		return 0;
	}
	config = follow_children && !awaits_launch ? bpf_task_storage_get(&configs, parent, 0, 0) :
						     NULL;
	if (!config)
		return 0;
	bpf_task_storage_get(&configs, child, config, BPF_LOCAL_STORAGE_GET_F_CREATE);
	announce(VMTOP_FORK, child, visible_id(parent));
	return 0;
}

SEC("tp_btf/sched_process_exec")
int on_exec(__u64 *arguments)
{
	struct task_struct *task = (struct task_struct *)arguments[0];
	struct vmtop_config *config = bpf_task_storage_get(&configs, task, 0, 0);

	if (!config)
		return 0;
	awaits_launch = false;
	vmtop_config_after_exec(config);
	announce(VMTOP_EXEC, task, 0);
	return 0;
}

/* vmtop runs this once, to learn its own pid namespace and its pid outside any namespace. */
SEC("raw_tp")
int learn_level(void *unused)
{
	struct task_struct *task = (struct task_struct *)bpf_get_current_task();

	pid_level = BPF_CORE_READ(task, thread_pid, level);
	own_pid = BPF_CORE_READ(task, tgid);
	return 0;
}

#include "sampler/bpf/count.bpf.h"

#include "sampler/bpf/event/event.bpf.h"

#include "sampler/bpf/borrow.bpf.h"
