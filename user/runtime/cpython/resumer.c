// SPDX-License-Identifier: GPL-2.0-only
/*
 * Confirms the callers of the generators and coroutines in a polled stack.
 *
 * A generator's frame is on the heap, so it is read a microsecond or so after the data stack. By
 * then it may have yielded and been resumed by another function, whose frame has the address of the
 * one that was copied. So the two frames are read again, by turns, in one system call. The call is
 * confirmed if the generator is seen running between two readings that have the caller at one
 * instruction, and either the caller holds the generator, or no reading has any other function
 * there. A confirmed call is remembered, so that it is known when it is too brief to be seen twice.
 * A generator that is not seen again is accepted only if both of those last two things are so.
 */
#include "runtime/cpython/cpython.h"

#include <string.h>

#define TURNS 8
#define ATTEMPTS 6
/* How much of a caller is read: its header, and the first of its variables and operands. */
#define CALLER_SIZE (PYTHON_FRAME_SIZE + 24 * 8)

struct readings {
	uint8_t callers[TURNS + 1][CALLER_SIZE];
	uint8_t generators[TURNS][PYTHON_FRAME_SIZE];
};

static uint64_t word_at(const uint8_t *frame, size_t offset)
{
	uint64_t word;

	memcpy(&word, frame + offset, sizeof(word));
	return word;
}

static uint64_t hash_call(const struct vmtop_link *generator, const struct vmtop_link *caller)
{
	return vmtop_mix(vmtop_mix(0, generator->python.code), caller->python.instruction);
}

static bool read_by_turns(const struct process *process, const struct vmtop_link *generator,
			  const struct vmtop_link *caller, struct readings *readings)
{
	struct iovec to[2 * TURNS + 1], from[2 * TURNS + 1];
	ssize_t needed = sizeof(*readings);

	for (size_t i = 0; i < G_N_ELEMENTS(to); i++) {
		if (i % 2)
			to[i] = (struct iovec){ readings->generators[i / 2], PYTHON_FRAME_SIZE };
		else
			to[i] = (struct iovec){ readings->callers[i / 2], CALLER_SIZE };
		from[i] = (struct iovec){ GSIZE_TO_POINTER((i % 2 ? generator : caller)->address),
					  to[i].iov_len };
	}
	return process_gather(process, to, G_N_ELEMENTS(to), from, G_N_ELEMENTS(from)) == needed;
}

/* Whether a copy of a frame has the generator in _PyInterpreterFrame.localsplus. */
static bool holds(const struct cpython *python, const uint8_t *frame,
		  const struct vmtop_link *generator)
{
	for (size_t at = PYTHON_FRAME_SIZE; frame && at < CALLER_SIZE; at += 8)
		if (word_at(frame, at) == generator->address - python->version.generator_frame)
			return true;
	return false;
}

/* From 3.12 on, a call from C puts a frame between the two, which the walk noted as c_frame. */
static bool is_running(const struct cpython *python, const uint8_t *frame,
		       const struct vmtop_link *generator, const struct vmtop_link *caller)
{
	const struct vmtop_python_layout *layout = &python->config->layout;
	uint64_t previous = word_at(frame, layout->previous);

	return word_at(frame, layout->code) == generator->python.code && previous &&
	       (previous == caller->address || previous == generator->python.c_frame);
}

/* On success the caller's instruction is the one that was seen to resume the generator. */
static bool is_seen_again(const struct cpython *python, const struct readings *readings,
			  bool is_steady, const struct vmtop_link *generator,
			  struct vmtop_link *caller)
{
	size_t code = python->config->layout.code;

	for (int i = 0; i < TURNS; i++) {
		const uint8_t *before = readings->callers[i], *after = readings->callers[i + 1];
		uint64_t instruction = word_at(before, PYTHON_FRAME_INSTRUCTION);

		if (!is_running(python, readings->generators[i], generator, caller) ||
		    word_at(before, code) != caller->python.code ||
		    word_at(after, code) != caller->python.code ||
		    word_at(after, PYTHON_FRAME_INSTRUCTION) != instruction)
			continue;
		if (is_steady ||
		    (holds(python, before, generator) && holds(python, after, generator))) {
			caller->python.instruction = instruction;
			return true;
		}
	}
	return false;
}

static bool confirm(struct cpython *python, const struct vmtop_link *generator,
		    struct vmtop_link *caller, const struct vmtop_record *copies)
{
	uint64_t hash = hash_call(generator, caller);
	bool is_steady = true, is_likely = false;
	struct readings readings;

	if (python->resumers[hash % RESUMERS_KEPT] == hash)
		return true;
	for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
		if (!read_by_turns(python->process, generator, caller, &readings))
			break;
		for (int i = 0; i <= TURNS; i++)
			is_steady &= word_at(readings.callers[i], python->config->layout.code) ==
				     caller->python.code;
		if (is_seen_again(python, &readings, is_steady, generator, caller)) {
			hash = hash_call(generator, caller);
			python->resumers[hash % RESUMERS_KEPT] = hash;
			return true;
		}
		if (!attempt && is_steady)
			is_likely = holds(python,
					  vmtop_copied(copies, caller->address, CALLER_SIZE) ?:
						  readings.callers[0],
					  generator);
	}
	return is_likely;
}

void python_confirm_resumers(struct cpython *python, struct vmtop_record *record,
			     const struct vmtop_record *copies)
{
	for (unsigned int i = 0; i + 1 < chain_inner_depth(record); i++) {
		const struct vmtop_link *link = vmtop_link_at(record, i);

		if (link->python.flags & VMTOP_PYTHON_GENERATOR &&
		    !confirm(python, link, vmtop_link_at(record, i + 1), copies)) {
			record->chain.depth = i + 1;
			record->chain.end = VMTOP_CHAIN_NO_RESUMER;
			return;
		}
	}
}
