/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The capture: which VM a thread is running, in what state, and copies of its stacks and zones.
 *
 * This part interrupts the target, so it makes a few large reads and leaves their meaning to the
 * walk (walk.h). It has five steps:
 *
 *   1. Find the call into a VM that the thread is in (locate.h), and that VM's zones (zones.h).
 *   2. Copy global_State.vmstate, cur_L and jit_base, and then the running lua_State.
 *   3. Copy the C stack around that thread's C frame (arch/ has a picture), and its Lua stack
 *      up to the highest address at which top.h might find the top frame.
 *   4. Find the thread that resumed this one and copy its Lua stack, and so on outwards.
 *   5. Copy the stack of zones.
 *
 * Under nginx it goes on to the request, and to the resumers that only nginx knows of (nginx.h).
 *
 * vmstate alone cannot say whether Lua is running: vm_return leaves it at LJ_VMST_C when the VM
 * returns to its host, and any thread of the process may be the one sampled. So a sample belongs to
 * a VM only if the sampled thread is inside one of the VM's C frames. Otherwise its state is host.
 *
 * In this file "thread" alone means a lua_State, and a variable named "at" is an offset in
 * record.data.
 */
#ifndef VMTOP_LUAJIT_CAPTURE_H
#define VMTOP_LUAJIT_CAPTURE_H

#include <vmtop/luajit/locate.h>
#include <vmtop/luajit/nginx.h>
#include <vmtop/luajit/tarantool.h>
#include <vmtop/luajit/zones.h>

/* vmtop's own limits, which bound the time and the room that one sample takes. */
#define LJ_SAVED_WORDS 32    /* words searched for the registers that a helper has pushed */
#define LJ_RESUMER_TRIES 8   /* return addresses tried within those bytes */
#define LJ_CFRAMES_MAX 32    /* nested C frames followed in one thread */
#define LJ_STACK_BOTTOM 2048 /* bytes kept of the bottom of a stack that is too deep to copy */
#define LJ_PINNED_STRING 128 /* bytes copied of a pinned GCstr, with its header */
#define LJ_PINNED_ZONES 4    /* innermost zones whose names are pinned */
#define LJ_LOCALS_SIZE 256   /* bytes copied of the top frame's locals */
#define LJ_DOUBT_PAGES 4     /* pages of C stack copied for user space to settle a doubt */

/* The bytes of C stack that are searched for the C frame of a resumer. */
#define LJ_ABOVE_CFRAME (8 * LJ_CFRAME_MAX)

#define LJ_STATUS_YIELDED 1 /* LUA_YIELD in lua.h; higher values of lua_State.status are errors */

/* Copies a lua_State if it is of the record's VM, and returns the copy's offset or 0. */
VMTOP_INLINE __u32 lj_copy_thread(struct vmtop_probe *probe, const struct lj_layout *layout,
				  __u64 address)
{
	__u32 at = lj_copy_object(probe, layout, address, LJ_THREAD_SIZE(layout), LJ_THREAD);

	if (!at || lj_peek_ref(probe, layout, at + LJ_THREAD_GLOBAL(layout)) !=
			   probe->record.lua.vm.global)
		return 0;
	return at;
}

/* Appends the lua_State whose copy is at @at to the record's threads. */
VMTOP_INLINE bool lj_append_thread(struct vmtop_probe *probe, const struct lj_layout *layout,
				   __u64 address, __u32 at, __u64 cframe)
{
	__u64 index, stack, end;
	struct lj_thread *thread;

	stack = lj_peek_ref(probe, layout, at + LJ_THREAD_STACK(layout));
	/*
	 * A call may put its frame in the LJ_STACK_EXTRA slots (lj_def.h) past maxstack. Only the
	 * callee's function header then grows the stack. Every build has at least 5 such slots.
	 */
	end = lj_peek_ref(probe, layout, at + LJ_THREAD_MAXSTACK(layout)) + 4 * 8ULL;
	/* No call may come between this test and the use, or 6.1's verifier forgets the bound. */
	index = probe->record.lua.thread_count;
	VMTOP_OPAQUE(index);
	if (index >= LJ_THREADS_MAX) {
		probe->record.flags |= VMTOP_MORE_THREADS;
		return false;
	}
	thread = &probe->record.lua.threads[index];
	thread->address = address;
	thread->base = vmtop_peek(probe, at + LJ_THREAD_BASE(layout));
	thread->bottom = stack + LJ_FRAME_HEADER(layout);
	thread->cframe = cframe;
	/* Until the stack is copied, these two bound all of it. */
	thread->low = stack;
	thread->high = end - stack <= LJ_STACK_MAX ? end : stack;
	probe->record.lua.thread_count = index + 1;
	return true;
}

/*
 * Appends a lua_State to the record's threads, if the sampled thread is inside a call on it.
 * @known is a C frame that counts as being on the sampled stack however far up it is, or 0.
 */
VMTOP_STEP int lj_add_thread(struct vmtop_probe *probe, const struct lj_layout *layout,
			     __u64 address, __u64 known)
{
	__u64 cframe;
	__u32 at;

	if (VMTOP_NULL_ARG(probe) || VMTOP_NULL_ARG(layout) || !address)
		return false;
	at = lj_copy_thread(probe, layout, address);
	if (!at)
		return false;
	cframe = vmtop_peek(probe, at + LJ_THREAD_CFRAME(layout)) & ~LJ_CFRAME_FLAGS;
	if (!(known && cframe - known < LJ_FIBER_STACK_REACH) && !lj_inside(probe, cframe))
		return false;
	return lj_append_thread(probe, layout, address, at, cframe);
}

/*
 * Copies a Lua stack up to @top: all of it, or its top @room bytes and its very bottom. Sets
 * thread->low and thread->high to the main copy's bounds, and returns its offset or 0.
 */
VMTOP_INLINE __u32 lj_copy_stack(struct vmtop_probe *probe, struct lj_thread *thread, __u64 top,
				 __u64 room)
{
	__u64 stack = thread->low;
	__u32 at = 0;

	if (top >= stack && top <= thread->high) {
		if (top - stack > room) {
			vmtop_copy(probe, stack, LJ_STACK_BOTTOM);
			thread->low = top - room;
		}
		at = vmtop_copy(probe, thread->low, top - thread->low);
		/* The sample may fall in the page fault that first maps a new frame's page. */
		if (!at && top - top % VMTOP_PAGE_SIZE > thread->low) {
			top -= top % VMTOP_PAGE_SIZE;
			at = vmtop_copy(probe, thread->low, top - thread->low);
		}
	}
	thread->high = at ? top : thread->low;
	return at;
}

/* Returns @other if it is above @base and within the thread's stack, or else @base. */
VMTOP_INLINE __u64 lj_higher_base(const struct lj_thread *thread, __u64 base, __u64 other)
{
	return other > base && other >= thread->bottom && other <= thread->high ? other : base;
}

/* Copies a GCfunc and, for a Lua function, its GCproto and the start of its chunk name. */
VMTOP_STEP int lj_pin_function(struct vmtop_probe *probe, const struct lj_layout *layout,
			       __u64 function)
{
	__u64 entry;
	__u32 at;

	if (VMTOP_NULL_ARG(probe) || VMTOP_NULL_ARG(layout))
		return false;
	at = lj_copy_object(probe, layout, function, LJ_FUNCTION_SIZE(layout), LJ_FUNCTION);
	if (!at)
		return false;
	if ((__u8)vmtop_peek(probe, at + LJ_FUNCTION_ID(layout)) != LJ_ID_LUA)
		return true;
	entry = lj_peek_ref(probe, layout, at + LJ_FUNCTION_PC(layout));
	at = vmtop_copy(probe, entry - LJ_PROTO_SIZE(layout), LJ_PROTO_SIZE(layout));
	if (at)
		vmtop_copy(probe, lj_peek_ref(probe, layout, at + LJ_PROTO_CHUNK_NAME(layout)),
			   LJ_PINNED_STRING);
	return true;
}

/*
 * Copies the string that a C function was given, if @value is one. It names the module or file of
 * require(), dofile() and load(), and may be freed as soon as they return.
 */
VMTOP_STEP int lj_pin_argument(struct vmtop_probe *probe, const struct lj_layout *layout,
			       __u64 value)
{
	__u64 string, length;

	if (VMTOP_NULL_ARG(probe) || VMTOP_NULL_ARG(layout))
		return 0;
	string = lj_value_as(layout, value, LJ_STRING);
	if (!string)
		return 0;
	length = vmtop_read_number(probe->reader, string + layout->string_length, 4);
	if (length <= LJ_PINNED_ARGUMENT)
		vmtop_copy(probe, string, layout->string_data + length + 1);
	return 0;
}

/* A stack's copy ends at the @base of a C function on top, so its first two slots are copied apart. */
VMTOP_STEP int lj_pin_top_arguments(struct vmtop_probe *probe, const struct lj_layout *layout,
				    __u64 base)
{
	__u32 at = vmtop_copy(probe, base, 16);

	if (!at)
		return 0;
	lj_pin_argument(probe, layout, vmtop_peek(probe, at));
	return lj_pin_argument(probe, layout, vmtop_peek(probe, at + 8));
}

/* Pins the first argument of the C function, if any, that called the frame at offset @base. */
VMTOP_INLINE void lj_pin_callers_argument(struct vmtop_probe *probe, const struct lj_layout *layout,
					  __u64 base, __u64 link)
{
	/* A main chunk is a vararg function, so the link to its caller is in its lower frame. */
	if (LJ_LINK_TYPE(link) == LJ_LINK_VARARG) {
		base -= LJ_LINK_DISTANCE(link);
		link = lj_slot_link(layout, vmtop_peek(probe, base - 8));
	}
	if (LJ_LINK_TYPE(link) == LJ_LINK_C)
		lj_pin_argument(probe, layout, vmtop_peek(probe, base - LJ_LINK_DISTANCE(link)));
}

/*
 * Pins the frame whose base is at offset @base of the record's data. With @descend, also copies the
 * call instruction that the walk will need, and returns how far below the caller's base is. Returns
 * 0 if there is no frame to go on to.
 */
VMTOP_STEP __u64 lj_pin_frame(struct vmtop_probe *probe, const struct lj_layout *layout, __u64 base,
			      int descend)
{
	__u64 slot, link;
	__u32 at;

	if (VMTOP_NULL_ARG(probe) || VMTOP_NULL_ARG(layout))
		return 0;
	slot = vmtop_peek(probe, base - LJ_FRAME_HEADER(layout));
	if (!lj_pin_function(probe, layout, lj_value_object(layout, slot)))
		return 0;
	link = lj_slot_link(layout, vmtop_peek(probe, base - 8));
	lj_pin_callers_argument(probe, layout, base, link);
	if (!descend)
		return 0;
	if (!LJ_LINK_IS_PC(link))
		return LJ_LINK_DISTANCE(link);
	at = vmtop_copy(probe, link - 4, 4);
	return at ? lj_call_distance(layout, vmtop_peek(probe, at)) : 0;
}

/* Pins @count frames from @base down, of a stack whose copy is at @at. */
VMTOP_INLINE void lj_pin_frames(struct vmtop_probe *probe, const struct lj_layout *layout,
				const struct lj_thread *thread, __u32 at, __u64 base, __u32 count)
{
	for (__u32 i = 0; i < LJ_PINS_MAX && i < count; i++) {
		__u64 distance;

		if (base <= thread->low + LJ_FRAME_HEADER(layout) || base > thread->high)
			return;
		distance = lj_pin_frame(probe, layout, at + base - thread->low, i + 1 < count);
		if (!distance)
			return;
		base = vmtop_unknown(base - distance);
	}
}

/*
 * The highest possible base among the words that a helper of the interpreter has pushed. The @size
 * bytes at @at are the copy of the C stack below the C frame.
 */
VMTOP_STEP __u64 lj_pushed_base(const struct vmtop_probe *probe, __u64 at, __u64 size)
{
	__u64 base = 0;

	if (VMTOP_NULL_ARG(probe))
		return 0;
	for (__u64 depth = 8; depth <= LJ_SAVED_WORDS * 8ULL && depth <= size; depth += 8) {
		base = lj_higher_base(&probe->record.lua.threads[0], base,
				      vmtop_peek(probe, at + size - depth));
		base = vmtop_unknown(base);
	}
	return base;
}

/*
 * Copies the running thread's Lua stack. Which candidate for the top frame is right is decided
 * later, by top.h, so the copy reaches up to the highest of them.
 */
VMTOP_STEP int lj_copy_running(struct vmtop_probe *probe, const struct lj_layout *layout,
			       __u32 pins)
{
	struct vmtop_record *record;
	struct lj_thread *thread;
	const __u64 *registers;
	__u64 base, stored, top, below = 0;
	__u32 at;

	if (VMTOP_NULL_ARG(probe) || VMTOP_NULL_ARG(layout))
		return 0;
	record = &probe->record;
	thread = &record->lua.threads[0];
	registers = record->registers.value;
	base = lj_higher_base(thread, 0, record->lua.jit_base) ?: thread->base;

	if (registers[VMTOP_SP])
		below = thread->cframe - registers[VMTOP_SP];
	if (below > LJ_BELOW_CFRAME)
		below = LJ_BELOW_CFRAME;
	at = vmtop_copy(probe, thread->cframe - below, below + layout->cframe_size);
	/* A C function's large buffer may lie on a page that was never touched. */
	if (!at)
		vmtop_copy(probe, thread->cframe, layout->cframe_size);

	if (record->flags & VMTOP_NO_REGISTERS) {
		/* The top may be anywhere: copy from the bottom, or around a deep stored base. */
		top = thread->low + VMTOP_RANGE_MAX;
		if (base > thread->low + VMTOP_RANGE_MAX / 2)
			top = base + VMTOP_RANGE_MAX / 4;
		top = top < thread->high ? top : thread->high;
	} else if (registers[VMTOP_IP] - record->lua.vm.interpreter < layout->interpreter_size) {
		top = lj_higher_base(thread, 0, registers[LJ_REG_BASE]);
		/*
		 * Just after a call to C the register is garbage, and the stored base is right. A
		 * stored base far above is stale, and would push the live frames out of the copy.
		 */
		stored = base;
		if (top && record->state == VMTOP_INTERPRETED)
			base = top;
		if (stored < base + VMTOP_RANGE_MAX / 4)
			top = lj_higher_base(thread, top, stored);
		top = lj_higher_base(thread, top, registers[LJ_REG_SAVED_BASE]);
	} else if (record->state == VMTOP_INTERPRETED && at) {
		top = lj_higher_base(thread, base, registers[LJ_REG_SAVED_BASE]);
		top = lj_higher_base(thread, top, lj_pushed_base(probe, at, below));
	} else {
		top = base;
	}
	at = lj_copy_stack(probe, thread, top, VMTOP_RANGE_MAX);
	if (at)
		lj_pin_frames(probe, layout, thread, at, base, pins);
	if (at && base == thread->high && (record->state == VMTOP_C || record->state == VMTOP_GC))
		lj_pin_top_arguments(probe, layout, base);
	return 0;
}

/* The offset of the first return address into the interpreter in [at, end), or @end. */
VMTOP_STEP __u64 lj_next_return(const struct vmtop_probe *probe, const struct lj_layout *layout,
				__u64 at, __u64 end)
{
	if (VMTOP_NULL_ARG(probe) || VMTOP_NULL_ARG(layout))
		return end;
	for (int i = 0; i < LJ_ABOVE_CFRAME / 8 && at < end; i++, at += 8)
		if (vmtop_return_address(vmtop_peek(probe, at)) - probe->record.lua.vm.interpreter <
		    layout->interpreter_size)
			return at;
	return end;
}

/*
 * The thread whose call led to the thread that has this C frame, or 0.
 *
 * LuaJIT does not record a resumer: vm_resume starts a new chain of C frames. But the resumer's
 * interpreter made a call, whether to vm_resume for coroutine.resume or to a C function, and so
 * left a return address below its own C frame. This follows SAVE_CFRAME to the thread's outermost C
 * frame, and searches the C stack above it for such an address. The C frame is next to that if the
 * call pushed it, and else somewhere above. A match counts only if SAVE_L of the supposed C frame
 * is a lua_State whose cframe points back at it.
 */
VMTOP_STEP __u64 lj_resumer(struct vmtop_probe *probe, const struct lj_layout *layout, __u64 cframe)
{
	__u64 from, size = LJ_ABOVE_CFRAME, start, at;

	if (VMTOP_NULL_ARG(probe) || VMTOP_NULL_ARG(layout))
		return 0;
	for (int i = 0; i < LJ_CFRAMES_MAX; i++) {
		__u64 outer = vmtop_read_number(probe->reader, cframe + layout->cframe_previous, 8);

		if (!outer)
			break;
		cframe = outer & ~LJ_CFRAME_FLAGS;
	}
	from = cframe + LJ_CFRAME_RETURN(layout);
	start = vmtop_copy(probe, from, size);
	if (!start) {
		/* The C stack may end at the next page. */
		size = VMTOP_PAGE_SIZE - from % VMTOP_PAGE_SIZE;
		start = vmtop_copy(probe, from, size);
	}
	at = start;
	for (int tries = 0; start && tries < LJ_RESUMER_TRIES; tries++) {
		__u64 thread;

		if (LJ_CALL_PUSHES_RETURN || !tries)
			at = lj_next_return(probe, layout, at, start + size);
		at += 8;
		if (!LJ_CALL_PUSHES_RETURN) {
			at += (from + at - start) % LJ_CFRAME_ALIGNMENT;
			at = lj_next_cframe(probe, layout, at, start + size, from - start);
		}
		if (at + layout->cframe_size > start + size)
			break;
		thread = lj_peek_ref(probe, layout, at + layout->cframe_l);
		if (lj_cframe_of(probe->reader, layout, thread) == from + at - start)
			return thread;
	}
	return 0;
}

/* Adds the resumer of the record's last thread, and copies its stack. */
VMTOP_STEP int lj_add_resumer(struct vmtop_probe *probe, const struct lj_layout *layout, __u32 pins)
{
	struct lj_thread *thread;
	__u64 last, main_thread, resumer, used, known = 0;
	__u32 at;

	if (VMTOP_NULL_ARG(probe) || VMTOP_NULL_ARG(layout))
		return false;
	last = probe->record.lua.thread_count - 1;
	VMTOP_OPAQUE(last);
	if (last >= LJ_THREADS_MAX)
		return false;
	thread = &probe->record.lua.threads[last];
	main_thread = probe->record.lua.vm.global - layout->main_to_global;
	/* Nothing resumes the main thread, and the walk cannot get past a stack that was cut. */
	if (thread->address == main_thread ||
	    thread->low + LJ_FRAME_HEADER(layout) != thread->bottom)
		return false;

	used = probe->record.data_size;
	resumer = lj_resumer(probe, layout, thread->cframe);
	/*
	 * Drop the copy of the C stack that was searched. Only a poller needs it, to know what to
	 * fetch in one go next time. If no resumer was found, the main thread may still be in a
	 * call.
	 */
	if (!(probe->record.flags & VMTOP_NO_REGISTERS)) {
		probe->record.data_size = used;
		resumer = resumer ?: main_thread;
		known = thread->cframe;
	}
	if (!lj_add_thread(probe, layout, resumer, known) || last + 1 >= LJ_THREADS_MAX)
		return false;
	thread++;
	at = lj_copy_stack(probe, thread, thread->base, VMTOP_RANGE_MAX / 2);
	if (at)
		lj_pin_frames(probe, layout, thread, at, thread->base, pins);
	if (at && !(probe->record.flags & VMTOP_NO_REGISTERS))
		lj_pin_top_arguments(probe, layout, thread->base);
	return true;
}

/* Adds a resumer that has yielded to nginx, and copies its stack. */
VMTOP_STEP int lj_add_yielded_resumer(struct vmtop_probe *probe, const struct lj_layout *layout,
				      __u32 pins, __u64 address)
{
	struct lj_thread *thread;
	__u64 index;
	__u32 at;

	if (VMTOP_NULL_ARG(probe) || VMTOP_NULL_ARG(layout))
		return false;
	index = probe->record.lua.thread_count;
	at = lj_copy_thread(probe, layout, address);
	if (!at || (__u8)vmtop_peek(probe, at + LJ_THREAD_STATUS(layout)) != LJ_STATUS_YIELDED ||
	    !lj_append_thread(probe, layout, address, at, 0))
		return false;
	VMTOP_OPAQUE(index);
	if (index >= LJ_THREADS_MAX)
		return false;
	thread = &probe->record.lua.threads[index];
	at = lj_copy_stack(probe, thread, thread->base, VMTOP_RANGE_MAX / 2);
	if (at)
		lj_pin_frames(probe, layout, thread, at, thread->base, pins);
	return true;
}

/*
 * Adds what nginx knows of the record's last thread, which is the one that nginx itself resumed. A
 * coroutine that LuaJIT has resumed has only inherited its links, perhaps from an earlier request.
 */
VMTOP_STEP int lj_capture_nginx(struct vmtop_probe *probe, const struct lj_config *config,
				__u32 pins)
{
	__u64 last, thread, context;
	__u32 at;

	if (VMTOP_NULL_ARG(probe) || VMTOP_NULL_ARG(config))
		return 0;
	at = lj_nginx_copy_links(probe, &config->nginx);
	last = probe->record.lua.thread_count - 1ULL;
	VMTOP_OPAQUE(last);
	if (!at || last >= LJ_THREADS_MAX)
		return 0;
	lj_nginx_copy_connection(probe, &config->nginx, vmtop_peek(probe, at));
	lj_nginx_copy_path(probe, &config->nginx);
	thread = probe->record.lua.threads[last].address;
	context = vmtop_peek(probe, at + 8);
	for (int i = 0; i < LJ_THREADS_MAX; i++) {
		context = lj_nginx_parent(probe, &config->nginx, thread, context);
		if (!context)
			break;
		thread = lj_nginx_thread_of(probe->reader, context);
		if (!lj_add_yielded_resumer(probe, &config->layout, pins, thread)) {
			probe->record.lua.lacks_resumer = true;
			break;
		}
	}
	return 0;
}

/*
 * A binary search for the last zone in an array too long to copy. Slots past it are nil (type 0).
 * An array has at most LJ_MAX_ASIZE slots, which is 2^27 + 1 (lj_def.h).
 */
VMTOP_STEP __u64 lj_last_zone(const struct vmtop_probe *probe, const struct lj_layout *layout,
			      __u64 array, __u64 size)
{
	__u64 last = 0;

	if (VMTOP_NULL_ARG(probe) || VMTOP_NULL_ARG(layout))
		return 0;
	for (int bit = 26; bit >= 0; bit--) {
		__u64 next = last + (1ULL << bit);

		VMTOP_OPAQUE(next);
		if (next < size &&
		    lj_value_type(layout, vmtop_read_number(probe->reader, array + 8 * next, 8)))
			last = next;
		last = vmtop_unknown(last);
	}
	return last;
}

/*
 * Copies the jit.zone table and then its innermost zones, which zones.h describes. They are in the
 * table's array part from index 1 on. GCtab.asize is the array's capacity, not the number of zones.
 */
VMTOP_STEP int lj_copy_zones(struct vmtop_probe *probe, const struct lj_layout *layout, __u32 pins)
{
	__u64 array, size, first = 1, count;
	__u32 at;

	if (VMTOP_NULL_ARG(probe) || VMTOP_NULL_ARG(layout) || !probe->record.lua.vm.zones)
		return 0;
	at = lj_copy_object(probe, layout, probe->record.lua.vm.zones, LJ_TABLE_SIZE(layout),
			    LJ_TABLE);
	if (!at)
		return 0;
	array = lj_peek_ref(probe, layout, at + LJ_TABLE_ARRAY(layout));
	size = (__u32)vmtop_peek(probe, at + LJ_TABLE_ARRAY_SIZE(layout));
	if (size > LJ_ZONES_MAX + 1) {
		size = lj_last_zone(probe, layout, array, size) + 1;
		if (size > LJ_ZONES_MAX + 1)
			first = size - LJ_ZONES_MAX;
	}
	at = size > first ? vmtop_copy(probe, array + 8 * first, 8 * (size - first)) : 0;
	if (!at)
		return 0;
	size -= first;
	for (count = 0; count < LJ_ZONES_MAX && count < size; count++)
		if (lj_value_type(layout, vmtop_peek(probe, at + 8 * count)) == LJ_NIL)
			break;
	probe->record.lua.zones = array + 8 * first;
	probe->record.lua.zone_count = count;

	/* Pin the names too: a string built for one request may be freed right after it. */
	count = vmtop_unknown(count);
	for (int i = 0; pins && i < LJ_PINNED_ZONES && count; i++) {
		__u64 name = lj_value_as(layout, vmtop_peek(probe, at + 8 * --count), LJ_STRING);

		if (name)
			vmtop_copy(probe, name, LJ_PINNED_STRING);
	}
	return 0;
}

/*
 * global_State.vmstate is the number of the running trace, which has 16 bits (TraceNo1 in
 * lj_jit.h), or else the complement of an LJ_VMST_* (setvmstate() in lj_obj.h). On a processor whose
 * traces do not store their numbers, it is 0 in all of them.
 */
VMTOP_INLINE __u32 lj_vmstate_index(__s32 vmstate)
{
	return ~vmstate & (LJ_VMSTATES - 1);
}

VMTOP_INLINE void lj_classify(struct vmtop_record *record, const struct lj_layout *layout,
			      __s32 vmstate)
{
	__u32 index = lj_vmstate_index(vmstate);
	bool is_new;

	record->trace = vmstate >= 0 && vmstate <= 0xffff ? vmstate : 0;
	record->state = vmstate >= 0 ? VMTOP_COMPILED : layout->states[index];
	record->detail = vmstate >= 0 ? VMTOP_NO_DETAIL : layout->details[index];
	if (vmstate || record->lua.jit_base)
		return;
	/*
	 * A new VM has the state 0 until it first calls a function. BC_JLOOP stores it just before
	 * jit_base, and vm_exit_interp replaces it just after clearing that.
	 */
	is_new = record->lua.threads[0].base == record->lua.threads[0].bottom;
	record->state = is_new ? VMTOP_C : VMTOP_INTERPRETED;
}

VMTOP_INLINE void lj_clear_capture(struct vmtop_record *record)
{
	record->lua.thread_count = 0;
	record->lua.zone_count = 0;
	record->lua.request = 0;
	record->lua.connection = 0;
	record->lua.path_length = 0;
	record->lua.lacks_resumer = false;
	record->lua.build = 0;
	record->lua.doubt = LJ_NO_DOUBT;
	record->data_size = 0;
}

/*
 * Whether vmstate and jit_base are another OS thread's. A host may let one thread run Lua while a
 * second is in a C function that has released the VM's lock. cur_L is then in a call elsewhere.
 */
VMTOP_INLINE bool lj_runs_elsewhere(const struct vmtop_probe *probe, const struct lj_layout *layout,
				    __u64 cur_l)
{
	__u64 cframe;

	if (cur_l == probe->record.lua.threads[0].address || !lj_own_stack_top(&probe->record))
		return false;
	cframe = lj_cframe_of(probe->reader, layout, cur_l);
	return cframe && !lj_inside(probe, cframe);
}

/*
 * Captures the VM in probe->record.lua.vm, in the call on @thread that has @cframe. If those are 0,
 * the VM's own cur_L is taken. Returns whether the sampled thread is inside a call into the VM; if
 * not, the record says host. Without registers, the caller vouches for the thread.
 */
VMTOP_STEP int lj_capture_call(struct vmtop_probe *probe, const struct lj_layout *layout,
			       __u32 pins, __u64 thread, __u64 cframe)
{
	struct vmtop_record *record;
	__u64 first, last, global, at, cur_l;

	if (VMTOP_NULL_ARG(probe) || VMTOP_NULL_ARG(layout))
		return false;
	record = &probe->record;
	record->state = VMTOP_HOST;
	lj_clear_capture(record);

	/* One read covers all three fields. cur_L precedes jit_base in every known build. */
	global = record->lua.vm.global;
	first = layout->vmstate < layout->cur_l ? layout->vmstate : layout->cur_l;
	last = layout->vmstate > layout->jit_base ? layout->vmstate : layout->jit_base;
	at = vmtop_copy(probe, global + first, last + 8 - first);
	if (!at)
		return false;
	at -= first;
	record->lua.jit_base = lj_peek_ref(probe, layout, at + layout->jit_base);

	/*
	 * When lua_resume() returns to a C function, cur_L still names the coroutine: BC_FUNCC
	 * resets it only once that function returns. So try the main thread too.
	 */
	cur_l = lj_peek_ref(probe, layout, at + layout->cur_l);
	if (!lj_add_thread(probe, layout, thread ?: cur_l, cframe) &&
	    (thread || cur_l == global - layout->main_to_global ||
	     !lj_add_thread(probe, layout, global - layout->main_to_global, 0)))
		return false;

	if (thread && lj_runs_elsewhere(probe, layout, cur_l)) {
		record->state = VMTOP_C;
		record->lua.jit_base = 0;
	} else {
		lj_classify(record, layout, (__s32)vmtop_peek(probe, at + layout->vmstate));
	}
	lj_copy_running(probe, layout, pins);
	for (int i = 0; i < LJ_THREADS_MAX; i++)
		if (!lj_add_resumer(probe, layout, pins))
			break;
	lj_copy_zones(probe, layout, pins);

	/* A C frame with no Lua frame: the host is in vm_cpcall, as during lua_load(). */
	if (record->state == VMTOP_C && record->lua.thread_count == 1 &&
	    record->lua.threads[0].base == record->lua.threads[0].bottom)
		record->state = VMTOP_HOST;
	return true;
}

VMTOP_INLINE int lj_capture_vm(struct vmtop_probe *probe, const struct lj_layout *layout,
			       __u32 pins)
{
	return lj_capture_call(probe, layout, pins, 0, 0);
}

/*
 * A host that calls lua_gc() runs the collector with no C frame. Nothing then says which OS thread
 * is collecting, so the time is charged only if the sampled one is the process's first. This reads
 * the copy of global_State that a failed lj_capture_vm() has left as the record's first range, and
 * needs the record's pid and tid.
 */
VMTOP_INLINE void lj_capture_host(struct vmtop_probe *probe, const struct lj_layout *layout)
{
	struct vmtop_record *record = &probe->record;
	__u64 first = layout->vmstate < layout->cur_l ? layout->vmstate : layout->cur_l;
	__u64 at = sizeof(struct vmtop_range) - first;
	__s32 vmstate = (__s32)vmtop_peek(probe, at + layout->vmstate);

	if (!record->data_size || record->pid != record->tid)
		return;
	if (vmstate < 0 && layout->states[lj_vmstate_index(vmstate)] == VMTOP_GC &&
	    !lj_cframe_of(probe->reader, layout, lj_peek_ref(probe, layout, at + layout->cur_l)))
		record->state = VMTOP_GC;
}

/*
 * Fills in a record that has its ids and registers, and returns whether the sampled thread is
 * inside a VM, which need not be in @config. A doubt about either answer is left in the record.
 */
VMTOP_STEP int lj_capture(struct vmtop_probe *probe, const struct lj_config *config)
{
	const struct lj_layout *layout;
	const struct lj_call *call;
	struct lj_capture *capture;
	int is_inside = false;

	if (VMTOP_NULL_ARG(probe) || VMTOP_NULL_ARG(config))
		return false;
	capture = &probe->record.lua;
	call = &probe->lua.call;
	lj_clear_capture(&probe->record);
	lj_locate(probe, config);
	layout = lj_layout_of(config, call->build);
	capture->vm = call->vm;
	if (call->vm.global) {
		if (call->thread)
			lj_look_up_zones(probe, config, layout);
		is_inside =
			lj_capture_call(probe, layout, config->pins, call->thread, call->cframe);
		if (is_inside && !call->build)
			lj_capture_nginx(probe, config, config->pins);
		/* A local variable of the top frame may be all that still has its zone's name. */
		if (config->zones_cross_yields && capture->zone_count)
			vmtop_copy(probe, capture->threads[0].high, LJ_LOCALS_SIZE);
		if (!is_inside)
			lj_capture_host(probe, layout);
	}
	lj_copy_fiber(probe, &config->fibers);
	capture->build = call->build;
	capture->doubt = call->doubt;
	capture->searched = call->searched;
	if (capture->doubt == LJ_DOUBT_STACK)
		vmtop_copy_stack_pages(probe, LJ_DOUBT_PAGES);
	return is_inside;
}

#endif
