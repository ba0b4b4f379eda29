// SPDX-License-Identifier: GPL-2.0-only
/*
 * The perf events and their timers.
 *
 * perf calls a trace event's reg() whenever one of its perf events is opened, scheduled in,
 * scheduled out or closed. That is enough to give each a timer, as cpu-clock has. An open event
 * holds a reference to the module, so it cannot be unloaded under a timer.
 */
#include <linux/file.h>
#include <linux/magic.h>
#include <linux/module.h>
#include <linux/random.h>
#include <linux/vmalloc.h>
#include <asm/irq_regs.h>

#include "vmtop.h"

static int vmtop_event_reg(struct trace_event_call *call, enum trace_reg type, void *data);

/* Events can be opened before the module's init runs, so they must have the hook from the start. */
#define trace_event_reg vmtop_event_reg
#define CREATE_TRACE_POINTS
#include "trace.h"
#undef trace_event_reg

static_assert(offsetof(struct trace_event_raw_sample, __data) == sizeof(struct lj_text_fields));

#define DEFAULT_PERIOD (NSEC_PER_SEC / 997)
#define MIN_PERIOD (100 * NSEC_PER_USEC)
#define MAX_PERIOD (3600ULL * NSEC_PER_SEC)

/* Ticks get a quarter of a CPU at most, averaged over about this long, however many events tick. */
#define BUDGET_SHARE 4
#define BUDGET_WINDOW (10 * NSEC_PER_MSEC)

/* perf has no use for these fields in a tracepoint with a fixed period. */
#define time_left(event) ((event)->hw.freq_time_stamp)
#define skipped_ticks(event) ((event)->hw.freq_count_stamp)

static DEFINE_PER_CPU(struct vmtop_cpu *, working_memory);
static DEFINE_PER_CPU(u64, budget_spent_until);
static unsigned int events_in_use; /* under the tracer's event_mutex, as is all but a tick */
static u32 min_period = MIN_PERIOD;

u32 vmtop_record_event_id(void)
{
	return event_record.event.type;
}

/* perf throttles no tracepoint, and does not export its limit. */
static void read_max_sample_rate(void)
{
	struct file *file =
		filp_open("/proc/sys/kernel/perf_event_max_sample_rate", O_RDONLY | O_NONBLOCK, 0);
	char text[16] = {};
	loff_t position = 0;
	u32 rate;

	if (IS_ERR(file))
		return;
	if (file_inode(file)->i_sb->s_magic == PROC_SUPER_MAGIC &&
	    kernel_read(file, text, sizeof(text) - 1, &position) > 0 &&
	    !kstrtou32(text, 10, &rate) && rate)
		WRITE_ONCE(min_period, max_t(u32, NSEC_PER_SEC / rate, MIN_PERIOD));
	fput(file);
}

/* Needed on every tick, as PERF_EVENT_IOC_PERIOD changes the period behind the module's back. */
static u64 enforce_period(struct perf_event *event)
{
	struct hw_perf_event *hw = &event->hw;
	u64 period = clamp_t(u64, hw->sample_period, READ_ONCE(min_period), MAX_PERIOD);

	/* With these, a count of one period makes perf write exactly one sample. */
	hw->sample_period = period;
	hw->last_period = period;
	local64_set(&hw->period_left, -period);
	return period;
}

static void sample(struct perf_event *event, struct pt_regs *regs, u64 period)
{
	struct vmtop_cpu *cpu = this_cpu_read(working_memory);
	struct hlist_head only_this = { &event->hlist_entry };
	u32 skipped = skipped_ticks(event), size;
	bool raw = event->tp_event == &event_record;
	int context;

	skipped_ticks(event) = 0;
	size = raw ? vmtop_tick_record(cpu, regs, event, skipped) : vmtop_tick_sample(cpu, regs);
	context = size ? perf_swevent_get_recursion_context() : -1;
	if (context < 0)
		return;
	/* Both give the context back. In stock perf a sample also weighs for those skipped. */
	if (raw)
		perf_tp_event(event_record.event.type, period, cpu->output, size, regs, &only_this,
			      context, NULL);
	else
		perf_trace_run_bpf_submit(cpu->output, size, context, &event_sample,
					  period * (1 + skipped), regs, &only_this, NULL);
}

static enum hrtimer_restart tick(struct hrtimer *timer)
{
	struct perf_event *event = container_of(timer, struct perf_event, hw.hrtimer);
	u64 period = enforce_period(event), start = ktime_get_ns(), end;
	u64 spent = this_cpu_read(budget_spent_until);
	struct pt_regs *regs = get_irq_regs();

	if (event->state != PERF_EVENT_STATE_ACTIVE)
		return HRTIMER_NORESTART;
	if (spent > start + BUDGET_WINDOW) {
		skipped_ticks(event)++;
	} else if (regs) {
		rcu_read_lock();
		sample(event, regs, period);
		rcu_read_unlock();
		end = ktime_get_ns();
		spent = max(spent, start) + BUDGET_SHARE * (end - start);
		/* A virtual CPU may have been away for any length of time. */
		this_cpu_write(budget_spent_until, min(spent, end + 2 * BUDGET_WINDOW));
	}
	hrtimer_forward_now(timer, ns_to_ktime(period));
	return HRTIMER_RESTART;
}

/* A record is raw memory, and leaves no room in a perf sample for anything else. */
static int attach_table(struct perf_event *event)
{
	struct file *file;

	if (!capable(CAP_SYS_PTRACE))
		return -EPERM;
	if (event->attach_state & PERF_ATTACH_TASK || event->attr.sample_type != PERF_SAMPLE_RAW ||
	    event->attr.config1 > INT_MAX)
		return -EINVAL;
	file = fget(event->attr.config1);
	if (!file)
		return -EBADF;
	if (!vmtop_is_device(file)) {
		fput(file);
		return -EBADF;
	}
	event->pmu_private = file;
	return 0;
}

static int open_event(struct perf_event *event)
{
	struct perf_event_attr *attr = &event->attr;
	u64 period;

	/* A module whose init fails is freed whatever holds it. */
	if (THIS_MODULE->state != MODULE_STATE_LIVE)
		return -ENODEV;
	if (!event->parent) {
		if (!perfmon_capable())
			return -EACCES;
		read_max_sample_rate();
	}

	/* A period of 1 is perf's default for tracepoints, and 0 is a counter's. */
	if (attr->freq && attr->sample_freq)
		event->hw.sample_period = NSEC_PER_SEC / attr->sample_freq;
	else if (attr->sample_period <= 1)
		event->hw.sample_period = DEFAULT_PERIOD;
	period = enforce_period(event);
	attr->freq = 0;
	if (is_sampling_event(event))
		attr->sample_period = period;

	/* Were the first tick a whole period away, no short-lived child would ever get one. */
	time_left(event) = mul_u64_u32_shr(period, get_random_u32(), 32);
	hrtimer_setup(&event->hw.hrtimer, tick, CLOCK_MONOTONIC, HRTIMER_MODE_REL_HARD);
	return event->tp_event == &event_record ? attach_table(event) : 0;
}

static void release_memory(void)
{
	int cpu;

	if (--events_in_use)
		return;
	for_each_possible_cpu(cpu) {
		vfree(per_cpu(working_memory, cpu));
		per_cpu(working_memory, cpu) = NULL;
	}
}

static int claim_memory(void)
{
	int cpu;

	if (events_in_use++)
		return 0;
	for_each_possible_cpu(cpu) {
		per_cpu(working_memory, cpu) = vzalloc(sizeof(struct vmtop_cpu));
		if (!per_cpu(working_memory, cpu)) {
			release_memory();
			return -ENOMEM;
		}
	}
	return 0;
}

static int vmtop_event_reg(struct trace_event_call *call, enum trace_reg type, void *data)
{
	struct perf_event *event = data;

	switch (type) {
	case TRACE_REG_PERF_REGISTER:
		return claim_memory();
	case TRACE_REG_PERF_UNREGISTER:
		release_memory();
		return 0;
	case TRACE_REG_PERF_OPEN:
		return open_event(event);
	case TRACE_REG_PERF_CLOSE:
		hrtimer_cancel(&event->hw.hrtimer);
		if (call == &event_record)
			fput(event->pmu_private);
		return 0;
	/* These two run on the event's CPU with interrupts off. 1 keeps it off perf's own list. */
	case TRACE_REG_PERF_ADD:
		hrtimer_start(&event->hw.hrtimer, ns_to_ktime(time_left(event)),
			      HRTIMER_MODE_REL_PINNED_HARD);
		return 1;
	case TRACE_REG_PERF_DEL:
		time_left(event) = max_t(s64, hrtimer_get_remaining(&event->hw.hrtimer), 0);
		hrtimer_cancel(&event->hw.hrtimer);
		return 1;
	default:
		return trace_event_reg(call, type, data);
	}
}

MODULE_DESCRIPTION("The vmtop:sample perf event: LuaJIT VM states, zones and Lua frames");
MODULE_VERSION(VMTOP_VERSION);
MODULE_LICENSE("GPL");
