// SPDX-License-Identifier: GPL-2.0-only
/*
 * Puts together the stack of a VM whose coroutines switch faster than it can be captured.
 *
 * Trying again until a capture is clean would favour the coroutines that run longest between
 * switches. So the first reading of cur_L decides whose sample it is, and what remains is to find
 * what that thread does when it runs, and who resumes it. Only a single range is read at nearly one
 * moment, so both come from Lua stacks alone, each read many times in one system call:
 *
 * - A thread is "at rest" in a reading whose top frame has yielded, or has resumed another. If it
 *   keeps coming back from rest, a reading is drawn from those of its whole turns that are not at
 *   rest. Otherwise the first one that is not at rest is nearest to the sample. If there is none,
 *   the thread has run too briefly to be seen, and a marker stands in the frame where it stopped.
 * - A resumer's top frame holds the thread that it has resumed: see coroutine_resume_wrap in
 *   vm_*.dasc. A thread of a large pool may not be resumed again soon, so failing that, one with
 *   the same main function stands in for it.
 * - Under nginx the resumer is known, and what remains is to catch it inside its call to resume.
 */
#include "runtime/luajit/poll/poll.h"

#include "runtime/luajit/nginx.h"

#include <string.h>

/* How much of a Lua stack is read: this much from its bottom, and half as much above its base. */
#define STACK_REACH (8 << 10)

#define READINGS_MAX 96
#define READINGS_BYTES (128 << 10)
#define RESUMER_READINGS 12
#define RESUMER_ROUNDS 8
#define ROUNDS_AFTER_SIBLING 2
#define CURRENT_READINGS 8
#define CANDIDATES_MAX 24

/* A capture may look clean by chance, so one switch brings this many polls under suspicion. */
#define WARY_POLLS 8

struct mending {
	struct lj_polling *polling;
	const struct lj_view *lua; /* reads functions and bytecode through the cache */
	const struct lj_layout *layout;
	struct vmtop_record *record;
	const struct lj_vm *vm;
	uint64_t root;
	struct lj_capture captured; /* the record's header before it was mended */
	uint32_t captured_size;
	unsigned int candidate_count;
	uint64_t candidates[CANDIDATES_MAX]; /* the threads that may be resumers */
	uint64_t stopped_base; /* where the sample's thread was seen not to be running, or 0 */
};

/* Copies of one thread's Lua stack, one after another. They last until the next are taken. */
struct readings {
	struct lj_thread thread;
	const uint8_t *bytes;
	size_t size, count;
};

/* The top frame of one copy of a Lua stack. */
struct top {
	struct lj_frame frame; /* its function is 0 if there is none */
	uint64_t resumed;      /* the thread that it is resuming, or 0 */
};

static bool read_thread(const struct mending *mending, uint64_t address, struct lj_thread *thread)
{
	const struct lj_layout *layout = mending->layout;
	uint8_t bytes[LJ_THREAD_SIZE_MAX];
	uint64_t stack, end, base;

	if (!process_read(mending->lua->process, bytes, address, LJ_THREAD_SIZE(layout)) ||
	    bytes[LJ_OBJECT_TYPE(layout)] != LJ_THREAD ||
	    lj_ref(layout, lj_load(bytes + LJ_THREAD_GLOBAL(layout))) !=
		    mending->captured.vm.global)
		return false;
	stack = lj_ref(layout, lj_load(bytes + LJ_THREAD_STACK(layout)));
	base = lj_load(bytes + LJ_THREAD_BASE(layout));
	end = lj_ref(layout, lj_load(bytes + LJ_THREAD_MAXSTACK(layout)));
	end = MIN(end, MAX(stack + STACK_REACH, base + STACK_REACH / 2));
	*thread = (struct lj_thread){
		.address = address,
		.base = base,
		.bottom = stack + LJ_FRAME_HEADER(layout),
		.cframe = lj_load(bytes + LJ_THREAD_CFRAME(layout)) & ~LJ_CFRAME_FLAGS,
		.low = stack,
		.high = end,
	};
	return end > stack && end - stack <= VMTOP_RANGE_MAX;
}

/* Reads the same bytes up to @count times, and returns how many times it has. */
static size_t read_again_and_again(const struct process *process, void *into, uint64_t address,
				   size_t size, size_t count)
{
	struct iovec to = { into, size * count }, from[READINGS_MAX];
	ssize_t total;

	for (size_t i = 0; i < count; i++)
		from[i] = (struct iovec){ GSIZE_TO_POINTER(address), size };
	total = process_gather(process, &to, 1, from, count);
	return MAX(total, 0) / size;
}

static void take_readings(const struct mending *mending, struct readings *readings, size_t count)
{
	static uint8_t bytes[READINGS_BYTES];

	readings->bytes = bytes;
	readings->size = readings->thread.high - readings->thread.low;
	readings->count =
		read_again_and_again(mending->lua->process, bytes, readings->thread.low,
				     readings->size, MIN(count, READINGS_BYTES / readings->size));
}

/* coroutine.resume has the thread as its first argument, and coroutine.wrap as its upvalue. */
static uint64_t resumed_by(const struct lj_stack_copy *stack, const struct lj_frame *frame)
{
	const struct lj_layout *layout = stack->layout;

	if (frame->id <= LJ_ID_C)
		return 0;
	return lj_c_upvalue(stack->reader, layout, frame->function, 0, LJ_THREAD) ?:
		       lj_value_as(layout, lj_slot(stack, frame->base), LJ_THREAD);
}

static struct lj_stack_copy stack_copy(const struct mending *mending,
				       const struct lj_thread *thread, const uint8_t *copy)
{
	return (struct lj_stack_copy){
		mending->lua->memory, mending->layout, mending->record, thread, copy,
		thread->low,	      thread->high
	};
}

static struct top find_top(const struct mending *mending, const struct lj_thread *thread,
			   const uint8_t *copy)
{
	struct lj_stack_copy stack = stack_copy(mending, thread, copy);
	struct top top = {};

	if (!copy || !lj_stack_holds(&stack, thread->bottom) ||
	    !lj_frame_at(&stack, lj_climb(&stack, thread->bottom), &top.frame))
		return (struct top){};
	top.resumed = resumed_by(&stack, &top.frame);
	return top;
}

/* A C function may have yielded too, which matters if the sample's state is another. */
static bool is_at_rest(const struct mending *mending, const struct top *top)
{
	if (!top->frame.function || top->resumed)
		return true;
	if (top->frame.id == LJ_ID_LUA)
		return false;
	if (top->frame.id == LJ_ID_C)
		return top->frame.base == mending->stopped_base &&
		       mending->record->state != VMTOP_C;
	return !g_strcmp0(lj_builtin_full_name(mending->lua, mending->vm, top->frame.id),
			  "coroutine.yield");
}

/* Makes a copy of its stack the record's thread at @index, and the last. */
static bool put_thread(struct mending *mending, unsigned int index, const struct lj_thread *thread,
		       const uint8_t *copy)
{
	struct vmtop_record *record = mending->record;
	struct vmtop_range range = { thread->low, thread->high - thread->low };
	size_t size = sizeof(range) + VMTOP_PADDED(range.size);

	if (record->data_size + size > VMTOP_DATA_MAX)
		return false;
	memcpy(record->data + record->data_size, &range, sizeof(range));
	memcpy(record->data + record->data_size + sizeof(range), copy, range.size);
	record->data_size += size;
	record->lua.threads[index] = *thread;
	record->lua.thread_count = index + 1;
	return true;
}

/* The walk takes the first range that holds a stack, so any before the last must go. */
static void drop_older_copies(struct vmtop_record *record)
{
	for (unsigned int i = 0; i < record->lua.thread_count; i++) {
		const struct lj_thread *thread = &record->lua.threads[i];
		const struct vmtop_range *range = NULL;
		struct vmtop_range *older = NULL;

		while ((range = vmtop_next_range(record, range))) {
			if (!vmtop_range_copy(range, thread->low, thread->high - thread->low))
				continue;
			if (older)
				older->address = 0;
			older = (struct vmtop_range *)range;
		}
	}
}

/* What the readings of the sample's own thread show. */
struct turns {
	unsigned int comebacks; /* from rest */
	size_t running[READINGS_MAX], running_count;
	size_t first_whole, end_whole; /* those of @running from the first comeback to the last */
};

static void find_turns(const struct mending *mending, const struct readings *readings,
		       struct turns *turns)
{
	bool was_at_rest = false, is_resting = false, is_readable = false;

	*turns = (struct turns){};
	for (size_t i = 0; i < readings->count; i++) {
		const uint8_t *copy = readings->bytes + i * readings->size;

		if (!i || memcmp(copy, copy - readings->size, readings->size) != 0) {
			struct top top = find_top(mending, &readings->thread, copy);

			is_resting = is_at_rest(mending, &top);
			is_readable = top.frame.function;
		}
		/* A closure that is newer than the cache has no top frame, and is no sign of a switch. */
		if (!is_readable)
			continue;
		if (was_at_rest && !is_resting) {
			if (!turns->comebacks++)
				turns->first_whole = turns->running_count;
			turns->end_whole = turns->running_count;
		}
		if (!is_resting)
			turns->running[turns->running_count++] = i;
		was_at_rest = is_resting;
	}
}

static struct top captured_top(const struct mending *mending)
{
	const struct lj_thread *thread = &mending->captured.threads[0];

	return find_top(mending, thread,
			vmtop_copied(mending->record, thread->low, thread->high - thread->low));
}

static bool was_captured_at_rest(const struct mending *mending)
{
	struct top top = captured_top(mending);

	return is_at_rest(mending, &top);
}

static bool put_reading(struct mending *mending, const struct readings *readings,
			const struct turns *turns)
{
	size_t chosen = 0;

	if (turns->comebacks > 1)
		chosen = g_random_int_range((int)turns->first_whole, (int)turns->end_whole);
	chosen = turns->running_count ? turns->running[chosen] : 0;
	return put_thread(mending, 0, &readings->thread, readings->bytes + chosen * readings->size);
}

/* The bytecode of the function that a coroutine was made with, or 0. Its frame is the first. */
static uint64_t main_function(const struct mending *mending, uint64_t thread)
{
	const struct lj_layout *layout = mending->layout;
	struct memory_view *live = mending->polling->lua->memory;
	uint64_t stack = lj_ref_at(live, layout, thread + LJ_THREAD_STACK(layout));
	uint64_t slot = memory_number(live, stack + LJ_FRAME_HEADER(layout), LJ_SLOT_SIZE);

	return lj_closure(mending->lua, lj_value_object(layout, slot)).proto;
}

static void add_candidate(struct mending *mending, uint64_t thread)
{
	for (unsigned int i = 0; i < mending->candidate_count; i++)
		if (mending->candidates[i] == thread)
			return;
	if (thread && mending->candidate_count < CANDIDATES_MAX)
		mending->candidates[mending->candidate_count++] = thread;
}

enum match {
	NO_MATCH,
	SIBLING,
	EXACT,
};

/* Puts @candidate in the record at @index, if a reading shows a better match than @best. */
static enum match try_resumer(struct mending *mending, unsigned int index, uint64_t candidate,
			      enum match best)
{
	uint64_t thread = mending->record->lua.threads[index - 1].address, compared = 0;
	struct readings readings;

	for (unsigned int i = 0; i < index; i++)
		if (mending->record->lua.threads[i].address == candidate)
			return best;
	if (!read_thread(mending, candidate, &readings.thread) ||
	    !lj_c_stack_holds(&mending->polling->stack, readings.thread.cframe))
		return best;
	take_readings(mending, &readings, RESUMER_READINGS);
	for (size_t i = 0; i < readings.count && best != EXACT; i++) {
		const uint8_t *copy = readings.bytes + i * readings.size;
		struct top top = find_top(mending, &readings.thread, copy);
		enum match match = top.resumed == thread ? EXACT : NO_MATCH;
		struct lj_thread resumer = readings.thread;

		/* It may have resumed the resumer. */
		add_candidate(mending, top.resumed);
		if (!match && !best && top.resumed && top.resumed != compared) {
			uint64_t function = main_function(mending, thread);

			compared = top.resumed;
			if (function && function == main_function(mending, top.resumed))
				match = SIBLING;
		}
		resumer.base = top.frame.base;
		if (match > best && put_thread(mending, index, &resumer, copy))
			best = match;
	}
	return best;
}

static bool find_resumer(struct mending *mending, unsigned int index)
{
	enum match best = NO_MATCH;

	for (int round = 0, rounds = RESUMER_ROUNDS; round < rounds; round++) {
		for (unsigned int i = 0; i < mending->candidate_count && best != EXACT; i++)
			best = try_resumer(mending, index, mending->candidates[i], best);
		if (best)
			rounds = MIN(rounds, round + 1 + ROUNDS_AFTER_SIBLING);
	}
	return best;
}

/* Whether the outermost C frame of a thread returns to the interpreter. */
static bool is_resumed_by_lua(const struct mending *mending, uint64_t cframe)
{
	const struct lj_layout *layout = mending->layout;
	struct memory_view *live = mending->polling->lua->memory;
	uint64_t caller;

	for (int i = 0; i < LJ_CFRAMES_MAX; i++) {
		uint64_t outer = memory_number(live, cframe + layout->cframe_previous, 8);

		if (!outer)
			break;
		cframe = outer & ~LJ_CFRAME_FLAGS;
	}
	caller = memory_number(live, cframe + LJ_CFRAME_RETURN(layout), 8);
	return caller - mending->captured.vm.interpreter < layout->interpreter_size;
}

/* The C frame that the capture saw for a thread, which may have yielded since; or 0. */
static uint64_t captured_cframe(const struct mending *mending, uint64_t thread)
{
	for (unsigned int i = 0; i < mending->captured.thread_count; i++)
		if (mending->captured.threads[i].address == thread)
			return mending->captured.threads[i].cframe;
	return 0;
}

/* Adds the thread whose C function has resumed the last one, as a capture finds it. */
static bool add_c_resumer(struct mending *mending)
{
	struct lj_capture *capture = &mending->record->lua;
	const struct lj_layout *layout = mending->layout;
	struct memory_view *live = mending->polling->lua->memory;
	uint64_t base, slot;
	uint8_t id;

	if (!lj_add_resumer(mending->polling->probe, layout, 0))
		return false;
	/* A trace overwrites the return address that would have shown a resumer in Lua. */
	base = capture->threads[capture->thread_count - 1].base;
	slot = memory_number(live, base - LJ_FRAME_HEADER(layout), LJ_SLOT_SIZE);
	id = lj_closure(mending->lua, lj_value_object(layout, slot)).id;
	if (id == LJ_ID_C || lj_builtin_calls_ffi(mending->lua, id))
		return true;
	capture->thread_count--;
	return false;
}

static bool add_resumers(struct mending *mending)
{
	struct lj_polling *polling = mending->polling;
	struct lj_capture *capture = &mending->record->lua;
	uint64_t main_thread = lj_main_thread(polling);

	while (capture->thread_count < LJ_THREADS_MAX) {
		struct lj_thread *last = &capture->threads[capture->thread_count - 1];

		if (last->address == main_thread)
			return true;
		last->cframe = last->cframe ?: captured_cframe(mending, last->address);
		if (last->cframe && !is_resumed_by_lua(mending, last->cframe)) {
			if (add_c_resumer(mending))
				continue;
			if (!lj_is_in_call(polling, main_thread) &&
			    (last->address == mending->root ||
			     !lj_is_in_call(polling, mending->root)))
				return true;
		}
		if (!find_resumer(mending, capture->thread_count))
			return false;
	}
	if (capture->threads[LJ_THREADS_MAX - 1].address != main_thread)
		mending->record->flags |= VMTOP_MORE_THREADS;
	return true;
}

/* Each switch passes through a resumer, so it is often cur_L. Returns whether that has changed. */
static bool find_candidates(struct mending *mending)
{
	const struct lj_layout *layout = mending->layout;
	uint64_t current[CURRENT_READINGS];
	size_t count = read_again_and_again(mending->lua->process, current,
					    mending->captured.vm.global + layout->cur_l,
					    sizeof(current[0]), CURRENT_READINGS);
	bool has_changed = false;

	for (unsigned int i = 0; i < mending->captured.thread_count; i++)
		add_candidate(mending, mending->captured.threads[i].address);
	add_candidate(mending, mending->root);
	add_candidate(mending, lj_main_thread(mending->polling));
	for (int i = 0; i < LJ_USUAL_RESUMERS; i++)
		add_candidate(mending, mending->polling->poll->resumers[i]);
	for (size_t i = 0; i < count; i++) {
		add_candidate(mending, lj_ref(layout, current[i]));
		has_changed |= lj_ref(layout, current[i]) != mending->polling->current;
	}
	return has_changed;
}

/* The outermost is remembered with its C stack. */
static void remember_resumers(struct lj_poll *poll, const struct lj_capture *capture)
{
	for (unsigned int i = 1; i + 1 < capture->thread_count; i++) {
		bool is_known = false;

		for (int j = 0; j < LJ_USUAL_RESUMERS; j++)
			is_known |= poll->resumers[j] == capture->threads[i].address;
		if (!is_known)
			poll->resumers[poll->resumer_count++ % LJ_USUAL_RESUMERS] =
				capture->threads[i].address;
	}
}

static void mend(struct mending *mending)
{
	struct lj_polling *polling = mending->polling;
	struct vmtop_record *record = mending->record;
	bool has_switched = record->flags & VMTOP_SWITCHED;
	bool is_switching = find_candidates(mending) || has_switched;
	bool was_captured = record->lua.threads[0].address == polling->current;
	bool was_running, keeps_copy;
	struct readings readings;
	struct turns turns;

	/* A C function that has resumed a coroutine goes on with that one's cur_L. */
	if (!is_switching && !was_captured && record->state == VMTOP_C)
		return;
	/* More readings would only give its closures time to be freed before they are named. */
	if (!is_switching && was_captured && record->lua.thread_count == 1 &&
	    polling->current == lj_main_thread(polling) && !captured_top(mending).resumed)
		return;
	if (!read_thread(mending, polling->current, &readings.thread))
		return;
	if (!readings.thread.cframe || lj_read_current(polling) != polling->current)
		mending->stopped_base = readings.thread.base;
	take_readings(mending, &readings, READINGS_MAX);
	if (!readings.count)
		return;
	find_turns(mending, &readings, &turns);
	is_switching |= turns.comebacks > 1;
	if (is_switching)
		polling->poll->wary_polls = WARY_POLLS;
	else if (!was_captured)
		return;

	was_running = was_captured && (!is_switching || !was_captured_at_rest(mending));
	keeps_copy =
		turns.comebacks <= 1 && (was_running || (was_captured && !turns.running_count));
	record->lua.thread_count = 1;
	if (!(keeps_copy || put_reading(mending, &readings, &turns)) || !add_resumers(mending)) {
		record->lua = mending->captured;
		record->data_size = mending->captured_size;
		if (is_switching && (!was_running || record->lua.thread_count > 1))
			record->flags |= VMTOP_SWITCHED;
		return;
	}
	drop_older_copies(record);
	remember_resumers(polling->poll, &record->lua);
	record->flags &= ~VMTOP_SWITCHED;
	if (has_switched || !was_running || !keeps_copy)
		record->flags |= VMTOP_MOVED;
	if (has_switched || !was_captured)
		record->lua.request = record->lua.connection = record->lua.path_length = 0;
	if (!was_running && !turns.running_count)
		record->flags |= LJ_POLL_AT_REST;
}

void lj_follow_switches(struct lj_polling *polling, uint64_t root)
{
	struct vmtop_record *record = &polling->probe->record;
	struct process *process = polling->lua->process;
	const struct lj_view *lua =
		LJ_VIEW((&(struct memory_view){ process, MEMORY_CACHED, record->time_ns }));
	struct lj_poll *poll = polling->poll;

	if (record->state == VMTOP_HOST || (!poll->wary_polls && !(record->flags & VMTOP_SWITCHED)))
		return;
	poll->wary_polls -= !!poll->wary_polls;
	mend(&(struct mending){ polling, lua, lua->layout, record,
				luajit_vm(lua, record->lua.vm.global), root, record->lua,
				record->data_size });
}

/* ngx_http_lua_inject_coroutine_api() keeps its own resume in the library, under this name. */
static uint64_t nginx_resume(const struct mending *mending)
{
	const struct lj_view *lua = mending->lua;
	struct lj_poll *poll = mending->polling->poll;

	if (!poll->nginx_resume && mending->vm) {
		uint64_t library =
			lj_table_object(lua, mending->vm->modules, "coroutine", LJ_TABLE);

		poll->nginx_resume = lj_table_object(lua, library, "__resume", LJ_FUNCTION);
	}
	return poll->nginx_resume;
}

/* nginx's resume moves its arguments over the thread, so any call of it counts. */
static bool is_nginx_resuming(const struct mending *mending, uint64_t function, uint64_t thread)
{
	return function == nginx_resume(mending) ||
	       lj_c_upvalue(mending->lua->memory, mending->layout, function, 0, LJ_THREAD) ==
		       thread;
}

/* A C function that has yielded has no callee, whatever stale frames lie above its stored base. */
static struct lj_frame parents_top(const struct mending *mending, const struct lj_thread *thread,
				   const uint8_t *copy, bool has_yielded)
{
	struct lj_stack_copy stack = stack_copy(mending, thread, copy);
	struct lj_place caller;
	struct lj_frame frame;

	if (!has_yielded)
		return find_top(mending, thread, copy).frame;
	if (!lj_stack_holds(&stack, thread->base) ||
	    !lj_linked_frame_at(&stack, thread->base, &frame, &caller))
		return (struct lj_frame){};
	return frame;
}

/* The parent of a light thread may be in any C function, but cannot move while that one runs. */
static bool put_nginx_parent(struct mending *mending, uint64_t address, bool of_light_thread)
{
	const struct lj_capture *capture = &mending->record->lua;
	uint64_t child = capture->threads[capture->thread_count - 1].address;
	struct readings readings;

	if (!read_thread(mending, address, &readings.thread))
		return false;
	take_readings(mending, &readings, of_light_thread ? 1 : RESUMER_READINGS);
	if (of_light_thread && (readings.thread.cframe ||
				lj_read_current(mending->polling) != capture->threads[0].address))
		return false;
	for (size_t i = 0; i < readings.count; i++) {
		const uint8_t *copy = readings.bytes + i * readings.size;
		struct lj_frame top =
			parents_top(mending, &readings.thread, copy, !i && !readings.thread.cframe);

		if (!top.function || top.id != LJ_ID_C)
			continue;
		if (!of_light_thread && !is_nginx_resuming(mending, top.function, child))
			continue;
		readings.thread.base = top.base;
		readings.thread.cframe = 0;
		return put_thread(mending, capture->thread_count, &readings.thread, copy);
	}
	return false;
}

/* Returns whether the stack is complete, or else too deep. */
static bool add_nginx_resumers(struct mending *mending)
{
	const struct lj_nginx *nginx = &mending->lua->state->nginx;
	struct vmtop_probe *probe = mending->polling->probe;
	struct lj_capture *capture = &mending->record->lua;
	uint64_t thread = capture->threads[capture->thread_count - 1].address, parent;
	uint64_t context = vmtop_read_number(probe->reader, thread + nginx->request + 8, 8);
	uint64_t anchor = lj_nginx_anchor(mending->record, nginx);

	for (; (parent = lj_nginx_parent(probe, nginx, thread, context)); context = parent) {
		int32_t reference = (int32_t)vmtop_read_number(probe->reader, context + anchor, 4);
		int rounds = RESUMER_ROUNDS;

		if (capture->thread_count == LJ_THREADS_MAX) {
			mending->record->flags |= VMTOP_MORE_THREADS;
			return true;
		}
		thread = lj_nginx_thread_of(probe->reader, parent);
		while (!put_nginx_parent(mending, thread, reference != NGINX_NOT_ANCHORED))
			if (!--rounds)
				return false;
	}
	/* A light thread that has stopped since no longer shows whether it stood on its parent. */
	if (capture->thread_count > 1 || !nginx->has_contexts || !context)
		return true;
	return !vmtop_read_number(probe->reader, context + offsetof(struct nginx_context, parent),
				  8) ||
	       lj_read_current(mending->polling) == thread;
}

void lj_follow_nginx(struct lj_polling *polling)
{
	struct vmtop_record *record = &polling->probe->record;
	const struct lj_view *live = polling->lua;
	const struct lj_view *lua =
		LJ_VIEW((&(struct memory_view){ live->process, MEMORY_CACHED, record->time_ns }));
	unsigned int count = record->lua.thread_count;
	bool has_path = record->lua.path_length;

	if (!live->state->nginx.request || record->state == VMTOP_HOST ||
	    record->flags & VMTOP_SWITCHED)
		return;
	/* This late, the thread may be serving its next request, so a path could be the wrong one. */
	if (!record->lua.connection) {
		uint32_t at = lj_nginx_copy_links(polling->probe, &live->state->nginx);

		lj_nginx_copy_connection(polling->probe, &live->state->nginx,
					 at ? vmtop_peek(polling->probe, at) : 0);
	}
	if (!add_nginx_resumers(&(struct mending){ polling, lua, lua->layout, record,
						   luajit_vm(lua, record->lua.vm.global),
						   .captured = record->lua }))
		record->lua.lacks_resumer = true;
	if (record->lua.thread_count == count)
		return;
	drop_older_copies(record);
	/* But a request that has just been seen to resume it has not ended. */
	if (!has_path && live->state->nginx.copies_paths)
		nginx_poll_request(live, polling->probe, false);
}
