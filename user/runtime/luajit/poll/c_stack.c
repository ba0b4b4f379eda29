// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds the C stack that an OS thread is running on, without its stack pointer.
 *
 * That is the thread's own, unless the host has fibers. Nothing in the kernel or in LuaJIT says
 * which fiber is running, so only Tarantool's are followed, through its own record of that.
 */
#include "runtime/luajit/poll/poll.h"

#include "process/symbols.h"

#define THREAD_SEARCH_PAGES (LJ_SEARCH_SIZE / VMTOP_PAGE_SIZE)

/* A fiber enters Lua within its first few frames, so little of its stack is searched. */
#define FIBER_SEARCH_SIZE (16 << 10)

/* A stack's extent is measured again after this long. */
#define MEASUREMENT_LIFE_NS (100 * NSEC_PER_MSEC)

/* How much of it has been touched is measured more often, in up to one part in this many. */
#define MEASURING_SHARE 100

/* The bounds of the size of a fiber's stack in Tarantool, which is 512 KB by default. */
#define FIBER_STACK_MIN (16 << 10)
#define FIBER_STACK_MAX (256 << 20)

/*
 * The start of struct fiber, in Tarantool's src/lib/core/fiber.h. stack_watermark is there only in
 * builds that have madvise(); in others, stack_size is in its place.
 */
struct fiber_head {
	uint64_t saved_sp; /* ctx: where coro_transfer() last left this fiber */
	uint64_t stack_slab, stack, stack_watermark, stack_size;
};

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

/* Each of Tarantool's threads has a struct cord, to which the thread-local cord_ptr points. */
bool lj_begin_following_fibers(struct lj_polling *polling)
{
	struct process *process = polling->lua->process;
	struct lj_poll *poll = polling->poll;
	const struct mapping *program;
	const struct elf_symbol *cord;
	const struct elf_file *file;
	uint64_t bias;

	if (poll->has_sought_cords)
		return false;
	poll->has_sought_cords = true;
	program = process_program(process);
	file = program ? symbols_file(process, program, &bias) : NULL;
	cord = file ? elf_file_find(file, "cord_ptr", false, NULL) : NULL;
	if (!cord || cord->type != STT_TLS || !elf_file_find(file, "fiber_self", false, NULL))
		return false;
	poll->cord_offset = elf_tls_offset(file, cord);
	cord = elf_file_find(file, "main_cord", false, NULL);
	poll->main_cord = cord ? cord->address + bias : 0;
	for (size_t i = 0; i < G_N_ELEMENTS(poll->threads); i++)
		poll->threads[i].measured_ns = 0;
	return true;
}

/* The C library may hide the thread pointer. A program with all its symbols has a second way. */
static void find_cord(const struct lj_polling *polling, struct lj_polled_thread *thread)
{
	const struct process *process = polling->lua->process;
	const struct lj_poll *poll = polling->poll;
	uint64_t pointer = thread_pointer(process, thread->tid);

	thread->cord = thread->tid == process->pid ? poll->main_cord : 0;
	thread->is_cord_known =
		thread->cord ||
		(pointer && process_read(process, &thread->cord, pointer + poll->cord_offset, 8));
}

/*
 * The first field of struct cord is the running fiber. The scheduler's runs on the thread's own
 * stack, which @stack is left at. False if the fiber makes no sense.
 */
static bool find_fiber_stack(const struct lj_view *lua, uint64_t cord, struct lj_c_stack *stack)
{
	uint64_t address = memory_number(lua->memory, cord, sizeof(address)), size;
	struct fiber_head fiber;

	if (!memory_read(lua->memory, &fiber, address, sizeof(fiber)))
		return false;
	if (!fiber.stack_slab)
		return true;
	size = fiber.stack_watermark;
	if (size < FIBER_STACK_MIN || size - fiber.stack < fiber.stack_size)
		size = fiber.stack_size;
	if (size < FIBER_STACK_MIN || size > FIBER_STACK_MAX || fiber.saved_sp - fiber.stack > size)
		return false;
	*stack = (struct lj_c_stack){ fiber.stack, fiber.stack + size, true };
	return true;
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
	if (polling->poll->cord_offset)
		find_cord(polling, thread);
	return thread;
}

void lj_find_c_stack(struct lj_polling *polling)
{
	struct lj_polled_thread *thread = find_thread(polling);
	struct lj_c_stack *stack = &polling->stack;
	uint64_t sp = lj_polled_sp(polling);

	polling->thread = thread;
	*stack = thread->own_stack;
	polling->follows_fibers =
		thread->is_cord_known &&
		(!thread->cord || find_fiber_stack(polling->lua, thread->cord, stack));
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
