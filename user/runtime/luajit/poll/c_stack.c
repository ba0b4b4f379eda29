// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds the C stack that an OS thread is running on, without its stack pointer.
 *
 * That is the thread's own, unless the host has fibers. Nothing in the kernel or in LuaJIT says
 * which fiber is running, so only Tarantool's are followed, through its own record of that.
 */
#include "runtime/luajit/poll/poll.h"

#include "runtime/luajit/tarantool/tarantool.h"

#define THREAD_SEARCH_PAGES (LJ_SEARCH_SIZE / VMTOP_PAGE_SIZE)

/* A fiber enters Lua within its first few frames, so little of its stack is searched. */
#define FIBER_SEARCH_SIZE (16 << 10)

/* A stack's extent is measured again after this long. */
#define MEASUREMENT_LIFE_NS (100 * NSEC_PER_MSEC)

/* How much of it has been touched is measured more often, in up to one part in this many. */
#define MEASURING_SHARE 100

/* A stack that is too new for the maps reaches down to its guard page. */
static uint64_t probe_low_end(const struct process *process, uint64_t top)
{
	uint64_t page = top - top % VMTOP_PAGE_SIZE;
	uint8_t bytes[THREAD_SEARCH_PAGES];
	struct iovec to = { bytes, sizeof(bytes) }, from[THREAD_SEARCH_PAGES];
	ssize_t pages;

	for (size_t i = 0; i < G_N_ELEMENTS(from); i++)
		from[i] = (struct iovec){ GSIZE_TO_POINTER(page - (i + 1) * VMTOP_PAGE_SIZE), 1 };
	pages = process_gather(process, &to, 1, from, G_N_ELEMENTS(from));
	return page - MAX(pages, 0) * VMTOP_PAGE_SIZE;
}

/* The first thread's stack may have grown since the maps were read, up to the mapping below it. */
static struct lj_c_stack find_own_stack(struct process *process,
					const struct lj_polled_thread *thread)
{
	uint64_t top = thread->stack_top, low;
	const struct mapping *mapping = top ? process_mapping(process, top) : NULL;

	if (!top)
		return (struct lj_c_stack){};
	if (!mapping || !mapping->writable)
		return (struct lj_c_stack){ probe_low_end(process, top), top };
	if (thread->tid != process->pid)
		return (struct lj_c_stack){ mapping->start, top };
	low = top - MIN(top, LJ_THREAD_STACK_REACH);
	if (mapping != (const struct mapping *)process->maps->data)
		low = MAX(low, mapping[-1].end);
	return (struct lj_c_stack){ low, top };
}

/*
 * Returns whether the stack is certain to be the one that the thread is on. Tarantool's scheduler
 * runs on the thread's own stack, which polling->stack is left at. Its other threads have fibers
 * too, but only the first runs the first VM.
 */
static bool follow_fiber(struct lj_polling *polling)
{
	const struct process *process = polling->lua->process;
	const struct vmtop_record *record = &polling->probe->record;
	struct fiber fiber;

	if (record->tid != record->pid)
		return tarantool_of(process) && process->vms == 1;
	polling->fiber = tarantool_begin_poll(polling->lua, record);
	if (!polling->fiber || !fiber_of_record(process, polling->fiber, &fiber))
		return false;
	if (fiber.stack_end)
		polling->stack = (struct lj_c_stack){ fiber.stack, fiber.stack_end, true };
	return fiber.stack_end || fiber.id == FIBER_ID_SCHED;
}

static struct lj_polled_thread *find_thread(struct lj_polling *polling)
{
	const struct vmtop_record *record = &polling->probe->record;
	struct lj_polled_thread *thread = &polling->poll->threads[record->tid % LJ_POLLED_THREADS];
	struct process *process = polling->lua->process;
	pid_t tid = (pid_t)record->tid;
	uint64_t top =
		tid == process->pid ? process->stat.stack_top : record->registers.thread_pointer;

	if (thread->tid != tid || thread->stack_top != top)
		*thread = (struct lj_polled_thread){ tid, top };
	if (thread->measured_ns && record->time_ns - thread->measured_ns < MEASUREMENT_LIFE_NS)
		return thread;

	thread->measured_ns = record->time_ns;
	thread->own_stack = find_own_stack(process, thread);
	thread->lowest_touched = 0;
	return thread;
}

void lj_find_c_stack(struct lj_polling *polling)
{
	struct lj_polled_thread *thread = find_thread(polling);
	struct lj_c_stack *stack = &polling->stack;
	uint64_t sp = lj_polled_sp(polling);

	polling->thread = thread;
	*stack = thread->own_stack;
	polling->follows_fibers = follow_fiber(polling);
	if (lj_c_stack_holds(stack, sp))
		stack->low = sp;
	else if (sp)
		*stack = (struct lj_c_stack){};
}

/* Pages that were never touched hold nothing, and to read them would map them. */
static uint64_t find_lowest_touched(const struct process *process, uint64_t low, uint64_t high)
{
	uint64_t first = low - low % VMTOP_PAGE_SIZE;
	size_t count = (high - first + VMTOP_PAGE_SIZE - 1) / VMTOP_PAGE_SIZE, page = 0;
	bool touched[THREAD_SEARCH_PAGES + 1];

	if (!process->source->touched_pages(process, first, count, touched))
		return low;
	while (page + 1 < count && !touched[page])
		page++;
	return first + page * VMTOP_PAGE_SIZE;
}

uint64_t lj_c_stack_floor(struct lj_polling *polling)
{
	const struct lj_c_stack *stack = &polling->stack;
	struct lj_polled_thread *thread = polling->thread;
	uint64_t reach = stack->is_fiber ? FIBER_SEARCH_SIZE : LJ_SEARCH_SIZE;
	uint64_t floor = stack->high - MIN(stack->high - stack->low, reach);
	struct throttle *measuring = &polling->poll->measuring;

	if (floor == stack->high || stack->is_fiber || lj_polled_sp(polling))
		return floor;
	if (!thread->lowest_touched || throttle_allows(measuring, MEASURING_SHARE)) {
		throttle_begin(measuring);
		thread->lowest_touched =
			find_lowest_touched(polling->lua->process, floor, stack->high);
		throttle_end(measuring);
	}
	return MAX(floor, thread->lowest_touched);
}
