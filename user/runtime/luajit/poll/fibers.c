// SPDX-License-Identifier: GPL-2.0-only
/*
 * Calls that no search of a C stack finds: those on the fibers of a host other than Tarantool, and
 * those beneath a very large C frame. They are found from the other end, by asking known VMs.
 *
 * Nothing says which OS thread is running a fiber. But a VM that is not in a C function must be
 * running on some thread, so if all but one are asleep, it is that one. A C function may have
 * switched to another fiber, which looks no different from outside, so its time is unknown.
 */
#include "runtime/luajit/poll/poll.h"

#include <string.h>

/* Asking every VM takes at most one part in this many of the time. */
#define CENSUS_SHARE 200

static bool is_on_fiber(const struct lj_polling *polling, uint64_t cframe)
{
	return !threads_stack_owner(polling->lua->process, polling->threads, cframe);
}

/* The C frame of cur_L or else of the main thread, on whichever stack; or 0. */
static uint64_t active_cframe(const struct lj_view *lua, uint64_t global)
{
	const struct lj_layout *layout = lua->layout;
	uint64_t current = lj_read_ref(lua, global + layout->cur_l);
	uint64_t main_thread = global - layout->main_to_global;
	uint64_t cframe = current ? lj_cframe_of(lua->memory, layout, current) : 0;

	if (cframe || current == main_thread)
		return cframe;
	return lj_cframe_of(lua->memory, layout, main_thread);
}

static struct lj_asked_vm *find_asked(struct lj_asked_vm *asked, unsigned int count,
				      uint64_t global)
{
	for (unsigned int i = 0; i < count; i++)
		if (asked[i].global == global)
			return &asked[i];
	return NULL;
}

/* Whether a call with this C frame is on a fiber, or deeper in a thread's stack than is searched. */
static bool is_hidden(const struct lj_polling *polling, uint64_t cframe)
{
	struct process *process = polling->lua->process;
	pid_t owner = threads_stack_owner(process, polling->threads, cframe);
	uint64_t top = process->stat.stack_top;

	if (!owner)
		return !polling->follows_fibers;
	for_each_item(const struct thread, thread, polling->threads)
		if (thread->tid == owner && owner != process->pid)
			top = thread->stack_top;
	return top - cframe > LJ_SEARCH_SIZE;
}

/* A few VMs are all asked. Of many, those are that have been seen in a hidden call. */
static void choose_asked(struct lj_polling *polling)
{
	const struct lj_view *lua = polling->lua;
	struct lj_poll *poll = polling->poll;
	bool asks_all = lua->state->vms->len <= LJ_ASKED_VMS_MAX / 2;
	struct lj_asked_vm before[LJ_ASKED_VMS_MAX];
	unsigned int count = poll->asked_count;

	if (!asks_all && !throttle_allows(&poll->census, CENSUS_SHARE))
		return;
	throttle_begin(&poll->census);
	memcpy(before, poll->asked, sizeof(before));
	poll->asked_count = 0;
	poll->has_unasked = false;
	for_each_pointer(const struct lj_vm, vm, lua->state->vms) {
		uint64_t global = vm->config.global;
		const struct lj_asked_vm *known = find_asked(before, count, global);
		uint64_t cframe = asks_all || known ? 0 : active_cframe(lua, global);

		if (!asks_all && !known && (!cframe || !is_hidden(polling, cframe)))
			continue;
		if (poll->asked_count == LJ_ASKED_VMS_MAX)
			poll->has_unasked = true;
		else
			poll->asked[poll->asked_count++] =
				(struct lj_asked_vm){ global, known ? known->runner : 0 };
	}
	throttle_end(&poll->census);
}

static bool is_in_c_function(const struct lj_view *lua, uint64_t global)
{
	int32_t vmstate =
		(int32_t)memory_number(lua->memory, global + lua->layout->vmstate, sizeof(vmstate));

	return vmstate < 0 && lua->layout->states[lj_vmstate_index(vmstate)] == VMTOP_C;
}

uint64_t lj_find_hidden_call(struct lj_polling *polling, uint64_t except)
{
	const struct lj_view *lua = polling->lua;
	const struct lj_poll *poll = polling->poll;
	pid_t tid = (pid_t)polling->probe->record.tid;
	uint64_t chosen = 0;

	choose_asked(polling);
	for (unsigned int i = 0; i < poll->asked_count; i++) {
		const struct lj_asked_vm *vm = &poll->asked[i];
		uint64_t cframe = vm->global == except ? 0 : active_cframe(lua, vm->global);

		if (!cframe)
			continue;
		/* A call that the search has reached, and not found, has begun since. */
		if (lj_c_stack_holds(&polling->stack, cframe)) {
			if (cframe < lj_c_stack_floor(polling))
				return vm->global;
		} else if (lj_polled_sp(polling)) {
			if (!polling->stack.high && lj_inside(polling->probe, cframe))
				return vm->global;
		} else if (!polling->follows_fibers && is_on_fiber(polling, cframe)) {
			bool is_likely = !vm->runner || vm->runner == tid;

			if (!chosen || (is_likely && !is_in_c_function(lua, vm->global)))
				chosen = vm->global;
		}
	}
	return chosen;
}

static bool is_asleep(const struct process *process, pid_t tid)
{
	struct vmtop_registers registers;
	long system_call;

	return process->source->blocked_at(process, tid, &registers, &system_call);
}

/* The threads are listed afresh, as the VM may be on one that is too new for polling->threads. */
static bool others_are_asleep(const struct process *process, pid_t tid)
{
	g_autoptr(GArray) tids = process->source->thread_ids(process);

	for_each_item(pid_t, other, tids)
		if (*other != tid && !is_asleep(process, *other))
			return false;
	return true;
}

enum lj_verdict lj_runs_fiber(struct lj_polling *polling)
{
	const struct vmtop_record *record = &polling->probe->record;
	const struct process *process = polling->lua->process;
	uint64_t global = record->lua.vm.global;
	bool runs_lua = record->state != VMTOP_C && record->state != VMTOP_HOST;
	struct lj_asked_vm *vm, unlisted = {};
	pid_t tid = (pid_t)record->tid;

	if (lj_polled_sp(polling) || polling->follows_fibers ||
	    !is_on_fiber(polling, record->lua.threads[0].cframe))
		return LJ_NO;
	choose_asked(polling);
	vm = find_asked(polling->poll->asked, polling->poll->asked_count, global) ?: &unlisted;

	/* The VM's state is read again, as its thread may have gone to sleep since the capture. */
	if (runs_lua && vm->runner != tid && (!vm->runner || is_asleep(process, vm->runner))) {
		bool is_alone = others_are_asleep(process, tid);

		if (!is_in_c_function(polling->lua, global))
			vm->runner = is_alone ? tid : 0;
	}
	if (vm->runner && vm->runner != tid)
		return LJ_NO;
	return vm->runner && runs_lua ? LJ_YES : LJ_CANNOT_TELL;
}
