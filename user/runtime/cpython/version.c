// SPDX-License-Identifier: GPL-2.0-only
/*
 * The layouts of CPython's structures, from each version's headers. They are part of an ABI that
 * stays the same within a minor version, and are checked against the process before use.
 */
#include "runtime/cpython/cpython.h"

/* Opcodes are as in dis._all_opmap: every CALL and PRECALL but those made for Python callees. */
static const struct python_version versions[] = {
	{
		.minor = 11,
		.layout = { .interpreters = 40,
			    .running_thread = 576,
			    .next_interpreter = 0,
			    .threads = 16,
			    .collecting = 848,
			    .runtime = 40,
			    .thread_pointer = 152,
			    .thread_id = 160,
			    .frame = 56,
			    .data_stack = 296,
			    .has_cframe = true,
			    .cframe_frame = 8,
			    .code = 32,
			    .previous = 48,
			    .owner = 69,
			    .is_entry = 68,
			    .first_line = 72,
			    .instructions = 184 },
		.ascii_data = 48,
		.unicode_data = 72,
		.c_calls = (const uint8_t[]){ 22, 66, 67, 72, 73, 76, 77, 78, 79, 80, 81, 113, 121,
					      127, 141, 142, 171, 0 },
	},
	{
		.minor = 12,
		.layout = { .interpreters = 40,
			    .next_interpreter = 0,
			    .threads = 72,
			    .collecting = 312,
			    .gil = 384,
			    .runtime = 96,
			    .thread_pointer = 136,
			    .thread_id = 144,
			    .frame = 56,
			    .data_stack = 232,
			    .has_cframe = true,
			    .cframe_frame = 0,
			    .code = 0,
			    .previous = 8,
			    .owner = 70,
			    .first_line = 68,
			    .code_version = 92,
			    .instructions = 192 },
		.ascii_data = 40,
		.unicode_data = 56,
		.c_calls = (const uint8_t[]){ 29, 34, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48,
					      56, 142, 171, 241, 244, 0 },
	},
	{
		.minor = 13,
		.layout = { .interpreters = 632,
			    .next_interpreter = 7264,
			    .threads = 7344,
			    .collecting = 7600,
			    .gil = 16,
			    .runtime = 7376,
			    .thread_pointer = 152,
			    .thread_id = 160,
			    .frame = 72,
			    .data_stack = 232,
			    .code = 0,
			    .previous = 8,
			    .owner = 70,
			    .first_line = 68,
			    .code_version = 92,
			    .instructions = 200 },
		.ascii_data = 40,
		.unicode_data = 56,
		.c_calls = (const uint8_t[]){ 53,  54,	57,  165, 166, 167, 168, 169, 170, 171, 172,
					      173, 174, 175, 176, 179, 180, 181, 244, 245, 246, 0 },
	},
};

const struct python_version *python_version_find(unsigned int minor)
{
	for (size_t i = 0; i < G_N_ELEMENTS(versions); i++)
		if (versions[i].minor == minor)
			return &versions[i];
	return NULL;
}
