// SPDX-License-Identifier: GPL-2.0-only
/*
 * The layouts of CPython's structures on 64-bit Linux. They stay the same within a minor version.
 * Each number is the offsetof() of the field that is named here, in that version's headers:
 *
 *   interpreters      _PyRuntimeState.interpreters.head          internal/pycore_runtime.h
 *   running_thread    _PyRuntimeState.gilstate.tstate_current    (3.11)
 *   next_interpreter  PyInterpreterState.next                    internal/pycore_interp.h
 *   threads           PyInterpreterState.threads.head
 *   collecting        PyInterpreterState.gc.collecting
 *   gil               PyInterpreterState.ceval.gil               (from 3.12)
 *   runtime           PyInterpreterState.runtime
 *   thread_pointer    PyThreadState.thread_id, a pthread_t       cpython/pystate.h
 *   thread_id         PyThreadState.native_thread_id
 *   frame             PyThreadState.cframe; in 3.13, .current_frame
 *   data_stack        PyThreadState.datastack_chunk
 *   cframe_frame      _PyCFrame.current_frame                    (up to 3.12)
 *   code              _PyInterpreterFrame.f_code                 internal/pycore_frame.h
 *                     (in 3.13, .f_executable)
 *   previous          _PyInterpreterFrame.previous
 *   owner             _PyInterpreterFrame.owner
 *   is_entry          _PyInterpreterFrame.is_entry               (3.11)
 *   first_line        PyCodeObject.co_firstlineno                cpython/code.h
 *   code_version      PyCodeObject.co_version                    (from 3.12)
 *   instructions      PyCodeObject.co_code_adaptive
 *
 * count_interpreters() in runtime.c checks a layout against the process before it is used.
 */
#include "runtime/cpython/cpython.h"

/*
 * The numbers in c_calls are those of dis._all_opmap. They are the generic call instructions (CALL,
 * CALL_FUNCTION_EX, CALL_KW, and their ADAPTIVE and INSTRUMENTED forms) and those that are
 * specialised for a callee not written in Python, such as CALL_BUILTIN_CLASS, which 3.11 calls
 * PRECALL_BUILTIN_CLASS.
 */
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
