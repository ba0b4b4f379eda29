/* SPDX-License-Identifier: GPL-2.0-only */
/* CPython: finds the thread's state and lists its frames. */
#ifndef VMTOP_CPYTHON_CAPTURE_H
#define VMTOP_CPYTHON_CAPTURE_H

#include <vmtop/chain.h>

/* What all versions that vmtop reads have in common. Sizes are of the part that is read. */
#define PYTHON_TYPE 8
#define PYTHON_LENGTH 16
#define PYTHON_STRING_HASH 24
#define PYTHON_GIL_HOLDER 8
#define PYTHON_GIL_LOCKED 16
#define PYTHON_GIL_SIZE 24
#define PYTHON_THREAD_NEXT 8
#define PYTHON_THREAD_INTERPRETER 16
#define PYTHON_THREAD_SIZE 168
#define PYTHON_CFRAME_PREVIOUS 16
#define PYTHON_FRAME_INSTRUCTION 56
#define PYTHON_FRAME_STACK_TOP 64
#define PYTHON_FRAME_SIZE 72
#define PYTHON_CODE_FILE 112
#define PYTHON_CODE_NAME 120
#define PYTHON_CODE_QUALIFIED_NAME 128
#define PYTHON_CODE_LINES 136
#define PYTHON_CODE_SIZE 144

enum python_frame_owner {
	PYTHON_OWNED_BY_THREAD,
	PYTHON_OWNED_BY_GENERATOR,
	PYTHON_OWNED_BY_FRAME_OBJECT,
	PYTHON_OWNED_BY_C_STACK,
};

VMTOP_INLINE __u64 vmtop_python_gil_holder(struct vmtop_probe *probe,
					   const struct vmtop_python_config *config,
					   __u64 interpreter)
{
	const struct vmtop_python_layout *layout = &config->layout;
	__u64 gil;

	if (layout->running_thread)
		return vmtop_read_number(probe->reader, config->runtime + layout->running_thread,
					 8);
	gil = vmtop_read_number(probe->reader, interpreter + layout->gil, 8);
	if (!vmtop_fetch(probe, gil, PYTHON_GIL_SIZE) ||
	    (__u32)vmtop_field(probe, PYTHON_GIL_LOCKED) != 1)
		return 0;
	return vmtop_field(probe, PYTHON_GIL_HOLDER);
}

/* The innermost frame, given the value of a thread's frame field. */
VMTOP_INLINE __u64 vmtop_python_top(struct vmtop_probe *probe,
				    const struct vmtop_python_layout *layout, __u64 field)
{
	probe->record.chain.python.cframe = field;
	return layout->has_cframe ?
		       vmtop_read_number(probe->reader, field + layout->cframe_frame, 8) :
		       field;
}

/* Whether the fetched thread state is the sampled thread's. Its id is of its own pid namespace. */
VMTOP_INLINE bool vmtop_python_is_sampled(const struct vmtop_probe *probe,
					  const struct vmtop_python_layout *layout)
{
	const struct vmtop_record *record = &probe->record;

	if (record->registers.thread_pointer)
		return vmtop_field(probe, layout->thread_pointer) ==
		       record->registers.thread_pointer;
	return vmtop_field(probe, layout->thread_id) == record->chain.python.thread_id;
}

/*
 * Looks at one thread state: of each interpreter the GIL's holder, which is mostly the one, and then
 * all in turn. The newest interpreter is first, as it runs within a call from an older one.
 */
VMTOP_STEP int vmtop_python_search_step(struct vmtop_probe *probe,
					const struct vmtop_python_config *config)
{
	const struct vmtop_python_layout *layout;
	struct vmtop_chain *chain;
	__u64 thread, interpreter, top;

	if (VMTOP_DOUBTED(probe) || VMTOP_DOUBTED(config))
		return false;
	layout = &config->layout;
	chain = &probe->record.chain;
	thread = chain->next;
	if (thread) {
		if (!vmtop_fetch(probe, thread, PYTHON_THREAD_SIZE))
			return false;
		chain->next = vmtop_field(probe, PYTHON_THREAD_NEXT);
	} else {
		interpreter = vmtop_read_number(probe->reader, chain->python.interpreter_link, 8);
		if (!interpreter)
			return vmtop_chain_stop(&probe->record, VMTOP_CHAIN_WHOLE);
		chain->python.interpreter_link = interpreter + layout->next_interpreter;
		chain->next = vmtop_read_number(probe->reader, interpreter + layout->threads, 8);
		thread = vmtop_python_gil_holder(probe, config, interpreter);
		chain->python.gil_holder = thread;
		if (!thread || !vmtop_fetch(probe, thread, PYTHON_THREAD_SIZE))
			return true;
	}
	if (!vmtop_python_is_sampled(probe, layout))
		return true;
	top = vmtop_python_top(probe, layout, vmtop_field(probe, layout->frame));
	if (!top)
		return true;
	chain->python.thread = thread;
	vmtop_chain_begin(&probe->record, top);
	return false;
}

VMTOP_DEFINE_LOOP(vmtop_python_search, vmtop_python_search_step, struct vmtop_python_config)

/* Finds the thread and its state, and begins the chain. False if it runs no Python. */
VMTOP_STEP int vmtop_python_find(struct vmtop_probe *probe,
				 const struct vmtop_python_config *config)
{
	struct vmtop_record *record;
	__u64 interpreter;

	if (VMTOP_DOUBTED(probe) || VMTOP_DOUBTED(config))
		return false;
	record = &probe->record;
	vmtop_chain_begin(record, 0);
	record->chain.end = VMTOP_CHAIN_NO_THREAD;
	record->chain.python.thread = 0;
	record->chain.python.interpreter_link = config->runtime + config->layout.interpreters;
	record->state = VMTOP_HOST;
	vmtop_python_search(probe, config);
	if (!record->chain.python.thread)
		return false;

	/* The collector's flag is the interpreter's, so it speaks only of the GIL's holder. */
	interpreter = vmtop_field(probe, PYTHON_THREAD_INTERPRETER);
	if (record->chain.python.thread != record->chain.python.gil_holder)
		record->state = VMTOP_C;
	else if (vmtop_read_number(probe->reader, interpreter + config->layout.collecting, 4))
		record->state = VMTOP_GC;
	else
		record->state = VMTOP_INTERPRETED;
	return true;
}

VMTOP_STEP int vmtop_python_walk_step(struct vmtop_probe *probe,
				      const struct vmtop_python_config *config)
{
	const struct vmtop_python_layout *layout;
	struct vmtop_record *record;
	struct vmtop_chain *chain;
	struct vmtop_link *link;
	__u8 owner;

	if (VMTOP_DOUBTED(probe) || VMTOP_DOUBTED(config))
		return false;
	layout = &config->layout;
	record = &probe->record;
	chain = &record->chain;
	if (!vmtop_fetch(probe, chain->next, PYTHON_FRAME_SIZE))
		return vmtop_chain_stop(record, VMTOP_CHAIN_TORN);
	owner = vmtop_field(probe, layout->owner);
	if (owner > PYTHON_OWNED_BY_C_STACK)
		return vmtop_chain_stop(record, VMTOP_CHAIN_TORN);
	if (owner == PYTHON_OWNED_BY_C_STACK) {
		if (chain->depth)
			vmtop_link_at(record, chain->depth - 1)->python.c_frame = chain->next;
		return vmtop_chain_move(record, vmtop_field(probe, layout->previous));
	}

	link = vmtop_link_at(record, chain->depth++);
	link->address = chain->next;
	link->python.code = vmtop_field(probe, layout->code);
	link->python.instruction = vmtop_field(probe, PYTHON_FRAME_INSTRUCTION);
	link->python.c_frame = 0;
	link->python.fingerprint = 0;
	link->python.flags =
		((__s32)vmtop_field(probe, PYTHON_FRAME_STACK_TOP) < 0 ? VMTOP_PYTHON_RUNNING : 0) |
		(owner == PYTHON_OWNED_BY_GENERATOR ? VMTOP_PYTHON_GENERATOR : 0);
	if (layout->is_entry && (__u8)vmtop_field(probe, layout->is_entry)) {
		/* Never 0, as it also says that C called the frame. */
		link->python.c_frame = chain->python.cframe | 1;
		chain->python.cframe = vmtop_read_number(
			probe->reader, chain->python.cframe + PYTHON_CFRAME_PREVIOUS, 8);
	}
	return vmtop_chain_move(record, vmtop_field(probe, layout->previous));
}

VMTOP_DEFINE_LOOP(vmtop_python_walk, vmtop_python_walk_step, struct vmtop_python_config)

VMTOP_INLINE __u64 vmtop_mix(__u64 hash, __u64 value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}

/*
 * Tells a code object from those that have its address at other times, and leaves it fetched.
 * Their strings often share addresses too, so without a version it takes the name's hash.
 */
VMTOP_INLINE __u32 vmtop_python_fingerprint(struct vmtop_probe *probe,
					    const struct vmtop_python_config *config, __u64 code)
{
	const struct vmtop_python_layout *layout = &config->layout;
	__u64 hash;

	if (!vmtop_fetch(probe, code, PYTHON_CODE_SIZE) ||
	    vmtop_field(probe, PYTHON_TYPE) != config->code_type)
		return 0;
	if (layout->code_version)
		hash = (__u32)vmtop_field(probe, layout->code_version);
	else
		hash = vmtop_read_number(probe->reader,
					 vmtop_field(probe, PYTHON_CODE_NAME) + PYTHON_STRING_HASH,
					 8);
	hash = vmtop_mix(vmtop_mix(0, hash), vmtop_field(probe, PYTHON_LENGTH));
	hash = vmtop_mix(hash, (__u32)vmtop_field(probe, layout->first_line));
	hash = vmtop_mix(hash, vmtop_field(probe, PYTHON_CODE_FILE));
	hash = vmtop_mix(hash, vmtop_field(probe, PYTHON_CODE_QUALIFIED_NAME));
	return vmtop_mix(hash, vmtop_field(probe, PYTHON_CODE_LINES)) | 1;
}

/* Fingerprints the frame in slot chain.next. */
VMTOP_STEP int vmtop_python_mark_step(struct vmtop_probe *probe,
				      const struct vmtop_python_config *config)
{
	struct vmtop_link *link, *callee;
	__u64 slot;

	if (VMTOP_DOUBTED(probe) || VMTOP_DOUBTED(config))
		return false;
	slot = probe->record.chain.next++;
	if (slot >= vmtop_chain_slots(&probe->record))
		return false;
	link = vmtop_link_at(&probe->record, slot);
	callee = vmtop_link_at(&probe->record, slot ? slot - 1 : 0);
	if (slot && callee->python.code == link->python.code)
		link->python.fingerprint = callee->python.fingerprint;
	else
		link->python.fingerprint =
			vmtop_python_fingerprint(probe, config, link->python.code);
	return true;
}

VMTOP_DEFINE_LOOP(vmtop_python_mark, vmtop_python_mark_step, struct vmtop_python_config)

VMTOP_INLINE void vmtop_python_finish(struct vmtop_probe *probe,
				      const struct vmtop_python_config *config)
{
	probe->record.chain.next = 0;
	vmtop_python_mark(probe, config);
	vmtop_chain_finish(&probe->record);
}

/* For a thread that stands still. */
VMTOP_INLINE bool vmtop_python_capture(struct vmtop_probe *probe,
				       const struct vmtop_python_config *config)
{
	probe->record.chain.python.thread_id = probe->record.tid;
	if (vmtop_python_find(probe, config))
		vmtop_python_walk(probe, config);
	vmtop_python_finish(probe, config);
	return true;
}

#endif
