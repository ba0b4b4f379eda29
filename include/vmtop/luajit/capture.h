/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Capture: which VM a thread is running, its state, and copies of its stacks and zones.
 * This is the part that interrupts the target, so it is a few large reads and little thought.
 */
#ifndef VMTOP_LUAJIT_CAPTURE_H
#define VMTOP_LUAJIT_CAPTURE_H

#include <vmtop/luajit/object.h>
#include <vmtop/luajit/nginx.h>
#include <vmtop/probe.h>

/* How much C stack may lie between the stack pointer and the VM's C frame. */
#define LJ_THREAD_STACK_REACH (64 << 20)
#define LJ_FIBER_STACK_REACH (60 << 10)

#define LJ_BELOW_CFRAME 1280 /* covers the largest trace frame */
#define LJ_SAVED_WORDS 32    /* how deep a helper may have pushed the interpreter's registers */
#define LJ_ABOVE_CFRAME 1024 /* searched for the C frame of a coroutine's resumer */
#define LJ_CFRAMES_MAX 32
#define LJ_STACK_BOTTOM 2048
#define LJ_PINNED_STRING 128
#define LJ_PINNED_ZONES 4

VMTOP_INLINE __u64 lj_peek_ref(const struct vmtop_probe *probe, const struct lj_layout *layout,
			       __u64 at)
{
	return lj_ref(layout, vmtop_peek(probe, at));
}

/* Whether a C frame belongs to a call that the sampled thread is now inside. */
VMTOP_STEP int lj_inside(const struct vmtop_probe *probe, __u64 cframe)
{
	const struct vmtop_registers *registers;
	__u64 sp, top;

	if (VMTOP_DOUBTED(probe) || !cframe)
		return false;
	registers = &probe->record.registers;
	sp = registers->value[VMTOP_SP];
	if (!sp)
		return probe->record.flags & VMTOP_NO_REGISTERS;
	top = registers->thread_pointer > sp ? registers->thread_pointer : registers->main_stack;
	if (cframe < sp || (sp < top && top < cframe))
		return false;
	/* Fibers' stacks lie side by side with nothing to mark their ends. */
	return top - sp < LJ_THREAD_STACK_REACH || cframe - sp < LJ_FIBER_STACK_REACH;
}

/* Whether a VM of this build is at @global. If so it becomes the record's VM, with no zones. */
VMTOP_STEP int lj_recognise(struct vmtop_probe *probe, const struct lj_layout *layout, __u64 global)
{
	__u64 anchor, thread;

	if (VMTOP_DOUBTED(probe) || VMTOP_DOUBTED(layout) || global % 8 || global >> 47 ||
	    global < VMTOP_PAGE_SIZE)
		return false;
	thread = global - layout->main_to_global;
	if (lj_ref(layout, vmtop_read_number(probe->reader, thread + LJ_THREAD_GLOBAL(layout),
					     8)) != global ||
	    vmtop_read_number(probe->reader, thread + LJ_OBJECT_TYPE(layout), 1) != LJ_THREAD)
		return false;
	anchor = vmtop_read_number(probe->reader, global + layout->anchor, 8);
	if (!anchor || anchor % VMTOP_PAGE_SIZE != layout->anchor_in_page)
		return false;
	probe->record.lua.vm.global = global;
	probe->record.lua.vm.interpreter = anchor - layout->anchor_in_interpreter;
	probe->record.lua.vm.zones = 0;
	return true;
}

/* The innermost C frame of a VM, if the sampled thread is inside it. */
VMTOP_STEP __u64 lj_active_cframe(const struct vmtop_probe *probe, const struct lj_layout *layout,
				  __u64 global)
{
	__u64 thread, cframe = 0;

	if (VMTOP_DOUBTED(probe) || VMTOP_DOUBTED(layout))
		return 0;
	thread = lj_ref(layout, vmtop_read_number(probe->reader, global + layout->cur_l, 8));
	if (thread)
		cframe = vmtop_read_number(probe->reader, thread + LJ_THREAD_CFRAME(layout), 8);
	if (!cframe)
		cframe = vmtop_read_number(
			probe->reader, global - layout->main_to_global + LJ_THREAD_CFRAME(layout),
			8);
	return lj_inside(probe, cframe & ~LJ_CFRAME_FLAGS) ? cframe : 0;
}

/* Appends a lua_State to the record's threads, if the sampled thread is inside a call on it. */
VMTOP_STEP int lj_add_thread(struct vmtop_probe *probe, const struct lj_layout *layout,
			     __u64 address)
{
	struct lj_thread *thread;
	__u64 index, cframe, stack, end;
	__u32 at;

	if (VMTOP_DOUBTED(probe) || VMTOP_DOUBTED(layout) || !address)
		return false;
	at = vmtop_copy(probe, address, LJ_THREAD_SIZE(layout));
	if (!at || (__u8)vmtop_peek(probe, at + LJ_OBJECT_TYPE(layout)) != LJ_THREAD ||
	    lj_peek_ref(probe, layout, at + LJ_THREAD_GLOBAL(layout)) !=
		    probe->record.lua.vm.global)
		return false;
	cframe = vmtop_peek(probe, at + LJ_THREAD_CFRAME(layout)) & ~LJ_CFRAME_FLAGS;
	if (!lj_inside(probe, cframe))
		return false;

	index = probe->record.lua.thread_count;
	VMTOP_OPAQUE(index);
	if (index >= VMTOP_THREADS_MAX) {
		probe->record.flags |= VMTOP_MORE_THREADS;
		return false;
	}
	stack = lj_peek_ref(probe, layout, at + LJ_THREAD_STACK(layout));
	/* A call may put its frame a few slots past maxstack, before the stack is grown. */
	end = lj_peek_ref(probe, layout, at + LJ_THREAD_MAXSTACK(layout)) + 4 * 8ULL;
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

/* Copies the stack up to @top: all of it, or as much as fits and its very bottom. */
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
		/* The tick may have come in the fault that a new frame's page is taking. */
		if (!at && top - top % VMTOP_PAGE_SIZE > thread->low) {
			top -= top % VMTOP_PAGE_SIZE;
			at = vmtop_copy(probe, thread->low, top - thread->low);
		}
	}
	thread->high = at ? top : thread->low;
	return at;
}

VMTOP_INLINE __u64 lj_higher_base(const struct lj_thread *thread, __u64 base, __u64 other)
{
	return other > base && other >= thread->bottom && other <= thread->high ? other : base;
}

/* Copies a function and what identifies its code. */
VMTOP_STEP int lj_pin_function(struct vmtop_probe *probe, const struct lj_layout *layout,
			       __u64 function)
{
	__u32 at;

	if (VMTOP_DOUBTED(probe) || VMTOP_DOUBTED(layout))
		return false;
	at = vmtop_copy(probe, function, LJ_FUNCTION_SIZE(layout));
	if (!at || (__u8)vmtop_peek(probe, at + LJ_OBJECT_TYPE(layout)) != LJ_FUNCTION)
		return false;
	if ((__u8)vmtop_peek(probe, at + LJ_FUNCTION_ID(layout)) != LJ_ID_LUA)
		return true;
	at = vmtop_copy(probe,
			lj_peek_ref(probe, layout, at + LJ_FUNCTION_PC(layout)) -
				LJ_PROTO_SIZE(layout),
			LJ_PROTO_SIZE(layout));
	if (at)
		vmtop_copy(probe, lj_peek_ref(probe, layout, at + LJ_PROTO_CHUNK_NAME(layout)),
			   LJ_PINNED_STRING);
	return true;
}

/*
 * Pins the frame whose base is at @base in the record's data. With @descend, returns how far
 * below it the caller's base is, or else 0.
 */
VMTOP_STEP __u64 lj_pin_frame(struct vmtop_probe *probe, const struct lj_layout *layout, __u64 base,
			      int descend)
{
	__u64 slot, link;
	__u32 at;

	if (VMTOP_DOUBTED(probe) || VMTOP_DOUBTED(layout))
		return 0;
	slot = vmtop_peek(probe, base - LJ_FRAME_HEADER(layout));
	if (!lj_pin_function(probe, layout, lj_value_object(layout, slot)) || !descend)
		return 0;
	link = lj_slot_link(layout, vmtop_peek(probe, base - 8));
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

/* The highest base among the words that a helper of the interpreter has pushed. */
VMTOP_STEP __u64 lj_pushed_base(const struct vmtop_probe *probe, __u64 at, __u64 size)
{
	__u64 base = 0;

	if (VMTOP_DOUBTED(probe))
		return 0;
	for (__u64 depth = 8; depth <= LJ_SAVED_WORDS * 8ULL && depth <= size; depth += 8) {
		base = lj_higher_base(&probe->record.lua.threads[0], base,
				      vmtop_peek(probe, at + size - depth));
		base = vmtop_unknown(base);
	}
	return base;
}

/* Copies the running thread's stack, up to the highest place where its top frame may be. */
VMTOP_STEP int lj_copy_running(struct vmtop_probe *probe, const struct lj_layout *layout,
			       __u32 pins)
{
	struct vmtop_record *record;
	struct lj_thread *thread;
	const __u64 *registers;
	__u64 base, stored, top, below = 0;
	__u32 at;

	if (VMTOP_DOUBTED(probe) || VMTOP_DOUBTED(layout))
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

	if (record->flags & VMTOP_NO_REGISTERS) {
		top = (base > thread->low + VMTOP_RANGE_MAX / 2 ? base + VMTOP_RANGE_MAX / 4 :
								  thread->low + VMTOP_RANGE_MAX);
		top = top < thread->high ? top : thread->high;
	} else if (registers[VMTOP_IP] - record->lua.vm.interpreter < layout->interpreter_size) {
		top = lj_higher_base(thread, 0, registers[LJ_REG_BASE]);
		/* Just after a call the register is scratch, so the stored base may be the one. */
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
	return 0;
}

/* Where the first return address into the interpreter is, in [at, end) of the data; or @end. */
VMTOP_STEP __u64 lj_next_return(const struct vmtop_probe *probe, const struct lj_layout *layout,
				__u64 at, __u64 end)
{
	if (VMTOP_DOUBTED(probe) || VMTOP_DOUBTED(layout))
		return end;
	for (int i = 0; i < LJ_ABOVE_CFRAME / 8 && at < end; i++, at += 8)
		if (vmtop_peek(probe, at) - probe->record.lua.vm.interpreter <
		    layout->interpreter_size)
			return at;
	return end;
}

/*
 * The Lua thread whose call led to the one with this C frame. Whether it used coroutine.resume,
 * or a C function or the collector entered the other thread, it left a return address into the
 * interpreter on the C stack, just below a C frame of its own.
 */
VMTOP_STEP __u64 lj_resumer(struct vmtop_probe *probe, const struct lj_layout *layout, __u64 cframe)
{
	__u64 from, size = LJ_ABOVE_CFRAME, start, at;

	if (VMTOP_DOUBTED(probe) || VMTOP_DOUBTED(layout))
		return 0;
	for (int i = 0; i < LJ_CFRAMES_MAX; i++) {
		__u64 outer = vmtop_read_number(probe->reader, cframe + layout->cframe_previous, 8);

		if (!outer)
			break;
		cframe = outer & ~LJ_CFRAME_FLAGS;
	}
	from = cframe + layout->cframe_size - 8;
	start = vmtop_copy(probe, from, size);
	if (!start) {
		size = VMTOP_PAGE_SIZE - from % VMTOP_PAGE_SIZE;
		start = vmtop_copy(probe, from, size);
	}
	at = start;
	for (int tries = 0; start && tries < 8; tries++) {
		__u64 thread;

		at = lj_next_return(probe, layout, at, start + size) + 8;
		if (at + layout->cframe_size > start + size)
			break;
		thread = lj_peek_ref(probe, layout, at + layout->cframe_l);
		if ((vmtop_read_number(probe->reader, thread + LJ_THREAD_CFRAME(layout), 8) &
		     ~LJ_CFRAME_FLAGS) == from + at - start)
			return thread;
	}
	return 0;
}

/* Adds the thread below the last one so far, and copies its stack. */
VMTOP_STEP int lj_add_resumer(struct vmtop_probe *probe, const struct lj_layout *layout, __u32 pins)
{
	struct lj_thread *thread;
	__u64 last, main_thread, resumer, used;
	__u32 at;

	if (VMTOP_DOUBTED(probe) || VMTOP_DOUBTED(layout))
		return false;
	last = probe->record.lua.thread_count - 1;
	VMTOP_OPAQUE(last);
	if (last >= VMTOP_THREADS_MAX)
		return false;
	thread = &probe->record.lua.threads[last];
	main_thread = probe->record.lua.vm.global - layout->main_to_global;
	if (thread->address == main_thread ||
	    thread->low + LJ_FRAME_HEADER(layout) != thread->bottom)
		return false;

	used = probe->record.data_size;
	resumer = lj_resumer(probe, layout, thread->cframe);
	/* Only a poller has a use for that part of the C stack: to fetch it in one go next time. */
	if (!(probe->record.flags & VMTOP_NO_REGISTERS)) {
		probe->record.data_size = used;
		resumer = resumer ?: main_thread;
	}
	if (!lj_add_thread(probe, layout, resumer) || last + 1 >= VMTOP_THREADS_MAX)
		return false;
	thread++;
	at = lj_copy_stack(probe, thread, thread->base, VMTOP_RANGE_MAX / 2);
	if (at)
		lj_pin_frames(probe, layout, thread, at, thread->base, pins);
	return true;
}

/* The index of the last zone in an array too long to copy. Popped ones are nil. */
VMTOP_STEP __u64 lj_last_zone(const struct vmtop_probe *probe, const struct lj_layout *layout,
			      __u64 array, __u64 size)
{
	__u64 last = 0;

	if (VMTOP_DOUBTED(probe) || VMTOP_DOUBTED(layout))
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

VMTOP_STEP int lj_copy_zones(struct vmtop_probe *probe, const struct lj_layout *layout, __u32 pins)
{
	__u64 array, size, first = 1, count;
	__u32 at;

	if (VMTOP_DOUBTED(probe) || VMTOP_DOUBTED(layout) || !probe->record.lua.vm.zones)
		return 0;
	at = vmtop_copy(probe, probe->record.lua.vm.zones, LJ_TABLE_SIZE(layout));
	if (!at || (__u8)vmtop_peek(probe, at + LJ_OBJECT_TYPE(layout)) != LJ_TABLE)
		return 0;
	array = lj_peek_ref(probe, layout, at + LJ_TABLE_ARRAY(layout));
	size = (__u32)vmtop_peek(probe, at + LJ_TABLE_ARRAY_SIZE(layout));
	if (size > VMTOP_ZONES_MAX + 1) {
		size = lj_last_zone(probe, layout, array, size) + 1;
		if (size > VMTOP_ZONES_MAX + 1)
			first = size - VMTOP_ZONES_MAX;
	}
	at = size > first ? vmtop_copy(probe, array + 8 * first, 8 * (size - first)) : 0;
	if (!at)
		return 0;
	size -= first;
	for (count = 0; count < VMTOP_ZONES_MAX && count < size; count++)
		if (lj_value_type(layout, vmtop_peek(probe, at + 8 * count)) == LJ_NIL)
			break;
	probe->record.lua.zones = array + 8 * first;
	probe->record.lua.zone_count = count;

	/* A name made for one request may be freed right after it. */
	count = vmtop_unknown(count);
	for (int i = 0; pins && i < LJ_PINNED_ZONES && count; i++) {
		__u64 name = lj_value_as(layout, vmtop_peek(probe, at + 8 * --count), LJ_STRING);

		if (name)
			vmtop_copy(probe, name, LJ_PINNED_STRING);
	}
	return 0;
}

VMTOP_INLINE void lj_classify(struct vmtop_record *record, const struct lj_layout *layout,
			      __s32 vmstate)
{
	__u32 index = ~vmstate & (LJ_VMSTATES - 1);

	record->trace = vmstate >= 0 && vmstate <= 0xffff ? vmstate : 0;
	record->state = vmstate >= 0 ? VMTOP_COMPILED : layout->states[index];
	record->detail = vmstate >= 0 ? VMTOP_NO_DETAIL : layout->details[index];
}

/*
 * Captures the VM in probe->record.lua.vm. Returns whether the sampled thread is inside a call
 * into it; if not, the record says host. Without registers, the caller vouches for the thread.
 */
VMTOP_STEP int lj_capture_vm(struct vmtop_probe *probe, const struct lj_layout *layout, __u32 pins)
{
	struct vmtop_record *record;
	__u64 first, last, global, at, thread;

	if (VMTOP_DOUBTED(probe) || VMTOP_DOUBTED(layout))
		return false;
	record = &probe->record;
	record->state = VMTOP_HOST;
	record->lua.thread_count = 0;
	record->lua.zone_count = 0;
	record->lua.path_length = 0;
	record->data_size = 0;

	global = record->lua.vm.global;
	first = layout->vmstate < layout->cur_l ? layout->vmstate : layout->cur_l;
	last = layout->vmstate > layout->jit_base ? layout->vmstate : layout->jit_base;
	at = vmtop_copy(probe, global + first, last + 8 - first);
	if (!at)
		return false;
	at -= first;
	record->lua.jit_base = lj_peek_ref(probe, layout, at + layout->jit_base);

	/* After lua_resume() returns to a C function, cur_L still names the coroutine. */
	thread = lj_peek_ref(probe, layout, at + layout->cur_l);
	if (!lj_add_thread(probe, layout, thread) &&
	    (thread == global - layout->main_to_global ||
	     !lj_add_thread(probe, layout, global - layout->main_to_global)))
		return false;

	lj_classify(record, layout, (__s32)vmtop_peek(probe, at + layout->vmstate));
	lj_copy_running(probe, layout, pins);
	for (int i = 0; i < VMTOP_THREADS_MAX; i++)
		if (!lj_add_resumer(probe, layout, pins))
			break;
	lj_copy_zones(probe, layout, pins);

	/* The host is using the API under protection, as lua_load() does, with no call made. */
	if (record->state == VMTOP_C && record->lua.thread_count == 1 &&
	    record->lua.threads[0].base == record->lua.threads[0].bottom)
		record->state = VMTOP_HOST;
	return true;
}

/* The index of the known VM that the thread is most likely to be running, or -1. */
VMTOP_STEP int lj_choose(const struct vmtop_probe *probe, const struct lj_config *config)
{
	__u64 global, nearest = ~0ULL;
	int chosen = -1;

	if (VMTOP_DOUBTED(probe) || VMTOP_DOUBTED(config))
		return -1;
	if (config->vm_count == 1)
		return 0;
	global = probe->record.registers.value[LJ_REG_DISPATCH] - config->layout.dispatch;
	for (__u32 i = 0; i < LJ_VMS_MAX && i < config->vm_count; i++)
		if (config->vms[i].global == global)
			return i;
	/* One VM may call into another: the innermost has the lowest C frame. */
	for (__u32 i = 0; i < LJ_VMS_MAX && i < config->vm_count; i++) {
		__u64 cframe = lj_active_cframe(probe, &config->layout, config->vms[i].global);

		if (cframe && cframe < nearest) {
			nearest = cframe;
			chosen = i;
		}
		nearest = vmtop_unknown(nearest);
		chosen = (int)vmtop_unknown(chosen);
	}
	return chosen;
}

/*
 * A host that calls lua_gc() runs the collector with no call active. Nothing then says which
 * thread does it, so only the first thread is taken to.
 */
VMTOP_INLINE void lj_capture_host(struct vmtop_probe *probe, const struct lj_layout *layout)
{
	struct vmtop_record *record = &probe->record;
	__u64 first = layout->vmstate < layout->cur_l ? layout->vmstate : layout->cur_l;
	__u64 at = sizeof(struct vmtop_range) - first;
	__s32 vmstate = (__s32)vmtop_peek(probe, at + layout->vmstate);

	if (record->data_size && vmstate < 0 &&
	    layout->states[~vmstate & (LJ_VMSTATES - 1)] == VMTOP_GC &&
	    record->pid == record->tid) {
		__u64 thread = lj_peek_ref(probe, layout, at + layout->cur_l);

		if (!vmtop_read_number(probe->reader, thread + LJ_THREAD_CFRAME(layout), 8))
			record->state = VMTOP_GC;
	}
}

/* Fills in a begun record that has its registers. A VM that is not in @config yet is noticed too. */
VMTOP_STEP int lj_capture(struct vmtop_probe *probe, const struct lj_config *config)
{
	const struct lj_layout *layout;
	struct lj_capture *capture;
	__u64 chosen, global;

	if (VMTOP_DOUBTED(probe) || VMTOP_DOUBTED(config))
		return false;
	layout = &config->layout;
	capture = &probe->record.lua;
	capture->vm.global = 0;
	capture->thread_count = 0;
	capture->zone_count = 0;
	capture->path_length = 0;

	chosen = lj_choose(probe, config);
	VMTOP_OPAQUE(chosen);
	if (chosen < LJ_VMS_MAX) {
		capture->vm = config->vms[chosen];
		if (lj_capture_vm(probe, layout, config->pins)) {
			lj_nginx_copy_path(probe, &config->nginx);
			return true;
		}
		lj_capture_host(probe, layout);
	}
	global = probe->record.registers.value[LJ_REG_DISPATCH] - layout->dispatch;
	return global != capture->vm.global && lj_recognise(probe, layout, global) &&
	       lj_capture_vm(probe, layout, config->pins);
}

#endif
