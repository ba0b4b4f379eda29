// SPDX-License-Identifier: GPL-2.0-only
/*
 * Polls one OS thread: finds the call into a VM that it is in, if any, and captures that.
 *
 * A running thread shows no registers, so it is tied to a VM by where the VM's C frame lies.
 * c_stack.c finds the C stack that the thread is on, and search.c the calls on it, at a cost that
 * does not grow with the number of VMs. snapshot.c captures the VM, and switching.c mends a capture
 * that coroutines have switched under. fibers.c deals with calls on no known C stack.
 *
 * Each read takes about a microsecond, so every further look is at a later moment. To look again
 * whenever the first answer is "host", or is torn, would give Lua or its slower parts two chances.
 * So one reading decides what the sample stands for, and later ones only fill that in. For a thread
 * that keeps to one VM, it is the capture's own first read. For any other, it is a look at the
 * places on its C stack where it has had calls before.
 */
#include "runtime/luajit/poll/poll.h"

#include "runtime/luajit/tarantool/tarantool.h"

/* A thread that has changed VMs is not taken to keep to one until this many polls agree. */
#define MIXED_POLLS 64

#define LOOKS_FOR_NEXT_CALL 32

/* While one VM is known, searches for others take at most one part in this many of the time. */
#define SEARCH_SHARE 50

static void set_host(struct lj_polling *polling)
{
	struct vmtop_record *record = &polling->probe->record;

	record->state = VMTOP_HOST;
	record->detail = VMTOP_NO_DETAIL;
	record->trace = 0;
	record->flags &= ~(VMTOP_MOVED | VMTOP_SWITCHED | LJ_POLL_FLAGS);
	record->lua = (struct lj_capture){ .vm = record->lua.vm };
}

static void set_unknown(struct lj_polling *polling, enum lj_poll_flag why)
{
	set_host(polling);
	polling->probe->record.state = STATE_UNKNOWN;
	polling->probe->record.flags |= why;
}

/* The outermost lua_State that was last seen on the polled C stack, or 0. */
static uint64_t *root_of_stack(struct lj_polling *polling)
{
	uint64_t stack = polling->stack.high;
	typeof(polling->poll->roots[0]) *root = &polling->poll->roots[stack % LJ_POLLED_STACKS];

	if (root->stack != stack)
		*root = (typeof(*root)){ stack };
	return &root->thread;
}

static void note_vm(struct lj_polled_thread *thread, uint64_t global)
{
	if (thread->global && thread->global != global)
		thread->mixed_polls = MIXED_POLLS;
	thread->global = global;
}

/* Whether the record has a call that is on the polled C stack. */
static bool has_own_call(const struct lj_polling *polling)
{
	const struct lj_capture *capture = &polling->probe->record.lua;

	if (!capture->thread_count)
		return false;
	/* On a stack that is not known, the capture has gone by the stack pointer, if there is one. */
	if (!polling->stack.high)
		return lj_polled_sp(polling);
	return lj_c_stack_holds(&polling->stack, capture->threads[0].cframe);
}

/*
 * Captures the call on @thread, although cur_L is another. BC_FUNCC sets cur_L only when its C
 * function returns, so until then it names the coroutine that the function has resumed, or the
 * fiber that ran before. In the second case vmstate is that fiber's too.
 */
static bool capture_instead(struct lj_polling *polling, uint64_t thread)
{
	struct vmtop_record *record = &polling->probe->record;
	const struct lj_view *lua = polling->lua;
	uint64_t cframe;

	if (thread == polling->current || !lj_is_in_call(polling, thread) ||
	    lj_read_ref(lua, thread + LJ_THREAD_GLOBAL(lua->layout)) != record->lua.vm.global)
		return false;
	cframe = lj_cframe_of(lua->memory, lua->layout, polling->current);
	if (!lj_poll_capture_thread(polling, thread) || !has_own_call(polling))
		return false;
	if (cframe && !lj_c_stack_holds(&polling->stack, cframe)) {
		polling->current = thread;
		record->state = VMTOP_C;
		record->detail = VMTOP_NO_DETAIL;
		record->trace = 0;
		record->lua.jit_base = 0;
		record->flags &= ~(VMTOP_MOVED | VMTOP_SWITCHED);
	}
	return true;
}

/* Completes the capture of a call that the polled thread is in. */
static void accept_call(struct lj_polling *polling)
{
	const struct lj_capture *capture = &polling->probe->record.lua;
	uint64_t *root = root_of_stack(polling), outermost;

	note_vm(polling->thread, capture->vm.global);
	/* A stack pointer shows that the thread sleeps, and then nothing switches. */
	if (!lj_polled_sp(polling))
		lj_follow_switches(polling, *root);
	outermost = capture->threads[capture->thread_count - 1].address;
	lj_follow_nginx(polling);
	lj_poll_check_zones(polling);
	if (outermost != *root && !lj_is_in_call(polling, *root))
		*root = outermost;
}

/* Captures the calls that a search has found. False if they have ended since. */
static bool capture_calls(struct lj_polling *polling, const struct lj_calls *calls)
{
	*root_of_stack(polling) = calls->root;
	if (!(lj_poll_capture(polling, calls->global, calls) && has_own_call(polling)) &&
	    !capture_instead(polling, calls->thread) && !capture_instead(polling, calls->root))
		return false;
	accept_call(polling);
	return true;
}

/* The record has a call that is not on the polled C stack. False if the thread is not in it. */
static bool settle_fiber(struct lj_polling *polling)
{
	enum lj_verdict verdict = lj_runs_fiber(polling);

	if (verdict == LJ_YES) {
		polling->stack = (struct lj_c_stack){ 1, UINT64_MAX, true };
		accept_call(polling);
	} else if (verdict == LJ_CANNOT_TELL) {
		set_unknown(polling, LJ_POLL_UNKNOWN_FIBER);
	} else {
		set_host(polling);
	}
	return verdict != LJ_NO;
}

/* The search has found no call. @tried is a VM that has been captured in vain already, or 0. */
static void poll_hidden_calls(struct lj_polling *polling, uint64_t tried)
{
	uint64_t global = lj_find_hidden_call(polling, tried);

	if (!global && polling->poll->has_unasked)
		return set_unknown(polling, LJ_POLL_UNKNOWN_FIBER);
	if (!global)
		return;
	if (!lj_poll_capture(polling, global, NULL))
		set_unknown(polling, LJ_POLL_CALL_ENDED);
	else if (has_own_call(polling))
		accept_call(polling);
	else
		settle_fiber(polling);
}

/* The capture has failed to recognise the VM, and yet its call goes on. */
static bool is_of_other_build(const struct lj_polling *polling, const struct lj_calls *calls)
{
	const struct lj_view *lua = polling->lua;
	struct lj_vm_config vm;

	return !polling->current && !lj_vm_is_at(lua->process, lua->layout, calls->global, &vm) &&
	       lj_is_in_call(polling, calls->thread);
}

/*
 * A call may end before it is captured. The sample is Lua's all the same, so the next call stands
 * in. That is the right amends, as a capture is always too late for the first moments of a call.
 */
static enum lj_verdict capture_found(struct lj_polling *polling, struct lj_calls calls)
{
	if (!calls.global)
		return calls.is_unsure ? LJ_CANNOT_TELL : LJ_NO;
	if (capture_calls(polling, &calls))
		return LJ_YES;
	if (is_of_other_build(polling, &calls)) {
		polling->has_seen_other_build = polling->thread->has_other_build = true;
		return LJ_NO;
	}
	note_vm(polling->thread, calls.global);
	for (int i = 0; i < LOOKS_FOR_NEXT_CALL; i++) {
		calls = lj_find_usual_calls(polling);
		if (calls.global || calls.is_unsure)
			break;
	}
	return calls.global && capture_calls(polling, &calls) ? LJ_YES : LJ_CANNOT_TELL;
}

/* Only from a C function can a thread have entered another VM. */
static bool may_have_inner_call(const struct lj_polling *polling)
{
	return polling->probe->record.state == VMTOP_C && !polling->stack.is_fiber;
}

/* Whether a search has found a call into another VM, inside the one that the record has. */
static bool is_inner_call(const struct lj_polling *polling, const struct lj_calls *calls)
{
	const struct lj_capture *capture = &polling->probe->record.lua;

	return calls->global && calls->global != capture->vm.global &&
	       calls->cframe < capture->threads[0].cframe;
}

static void poll_any_vm(struct lj_polling *polling)
{
	enum lj_verdict verdict = capture_found(polling, lj_find_usual_calls(polling));

	if (verdict == LJ_NO || (verdict == LJ_YES && may_have_inner_call(polling))) {
		struct lj_calls calls = lj_search_calls(polling);

		/* A call at a usual place has begun since. */
		if (calls.global && !calls.is_usual &&
		    (verdict == LJ_NO || is_inner_call(polling, &calls)))
			verdict = capture_found(polling, calls);
		else if (verdict == LJ_NO && !calls.global && calls.is_cut_short)
			return set_unknown(polling, LJ_POLL_SEARCH_CUT_SHORT);
	}
	if (verdict == LJ_CANNOT_TELL) {
		set_unknown(polling, LJ_POLL_CALL_ENDED);
	} else if (verdict == LJ_NO) {
		set_host(polling);
		poll_hidden_calls(polling, 0);
	}
}

/*
 * Whether cur_L was found in no call only because it had been read too early: the host has gone on
 * to another coroutine.
 */
static bool has_missed_switch(struct lj_polling *polling)
{
	return polling->current && !polling->probe->record.lua.thread_count &&
	       *root_of_stack(polling) && lj_read_current(polling) != polling->current;
}

static bool capture_usual_vm(struct lj_polling *polling)
{
	if (lj_poll_capture(polling, polling->thread->global, NULL) && has_own_call(polling))
		return true;
	return capture_instead(polling, *root_of_stack(polling));
}

/* Searches for a call that the capture of the usual VM cannot have seen. */
static struct lj_calls search_beside_usual_vm(struct lj_polling *polling)
{
	struct throttle *throttle = &polling->poll->search;
	bool is_plain = polling->current && polling->lua->process->vms == 1 &&
			!polling->stack.is_fiber && !polling->thread->has_other_build;
	struct lj_calls calls;

	if (is_plain && !throttle_allows(throttle, SEARCH_SHARE))
		return (struct lj_calls){};
	throttle_begin(throttle);
	calls = lj_search_calls(polling);
	throttle_end(throttle);
	return calls;
}

static void poll_usual_vm(struct lj_polling *polling)
{
	struct vmtop_record *record = &polling->probe->record;
	uint64_t usual = polling->thread->global;
	bool is_in_call = capture_usual_vm(polling);
	struct lj_calls calls;

	if (!is_in_call && has_missed_switch(polling)) {
		is_in_call = capture_usual_vm(polling);
		if (!is_in_call && has_missed_switch(polling))
			return set_unknown(polling, LJ_POLL_CALL_ENDED);
	}
	if (is_in_call)
		accept_call(polling);
	if (is_in_call && !may_have_inner_call(polling))
		return;

	calls = search_beside_usual_vm(polling);
	if (is_in_call ? is_inner_call(polling, &calls) : calls.global && calls.global != usual) {
		enum lj_verdict verdict = capture_found(polling, calls);

		if (verdict == LJ_CANNOT_TELL)
			set_unknown(polling, LJ_POLL_CALL_ENDED);
		else if (verdict == LJ_NO)
			set_host(polling);
		return;
	}
	if (is_in_call)
		return;
	/* A call that has begun since the capture has set cur_L. One that has not was there before. */
	if (calls.global && calls.root != polling->current) {
		*root_of_stack(polling) = calls.root;
		if (lj_read_current(polling) == polling->current &&
		    capture_instead(polling, calls.thread))
			return accept_call(polling);
	}

	if (!calls.global && calls.is_cut_short && polling->lua->process->vms > 1)
		return set_unknown(polling, LJ_POLL_SEARCH_CUT_SHORT);
	if (!record->lua.thread_count && polling->current)
		lj_capture_host(polling->probe, polling->lua->layout);
	else if (record->lua.thread_count && settle_fiber(polling))
		return;
	if (record->state == VMTOP_HOST)
		poll_hidden_calls(polling, usual);
}

static void poll_thread(struct lj_polling *polling)
{
	const struct lj_view *lua = polling->lua;
	struct lj_polled_thread *thread;

	lj_find_c_stack(polling);
	thread = polling->thread;
	if (!thread->global && lua->state->vms->len == 1)
		thread->global = lj_vm_at(lua, 0)->config.global;
	if (thread->global && !thread->mixed_polls)
		return poll_usual_vm(polling);
	thread->mixed_polls -= !!thread->mixed_polls;
	poll_any_vm(polling);
}

void luajit_poll(struct process *process, const GArray *threads, struct vmtop_probe *probe)
{
	const struct lj_view *lua = LJ_VIEW(probe->reader);
	struct lj_polling polling = { lua, .probe = probe, .threads = threads };

	if (!lua->state->poll)
		lua->state->poll = g_new0(struct lj_poll, 1);
	polling.poll = lua->state->poll;
	probe->record.lua = (struct lj_capture){};
	poll_thread(&polling);
	if (polling.fiber)
		tarantool_end_poll(lua, polling.fiber, probe);
	/* If vmtop knows that build too, its own poll of this thread takes this one's place. */
	if (polling.has_seen_other_build && probe->record.state == VMTOP_HOST)
		probe->record.lua.doubt = LJ_DOUBT_BUILD;
}
