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
static const uint8_t c_calls[][24] = {
	{ 22, 66, 67, 72, 73, 76, 77, 78, 79, 80, 81, 113, 121, 127, 141, 142, 171, 0 },
	{ 29, 34, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 56, 142, 171, 241, 244, 0 },
	{ 53,  54,  57,	 165, 166, 167, 168, 169, 170, 171, 172,
	  173, 174, 175, 176, 179, 180, 181, 244, 245, 246, 0 },
};

/* A row of the table below: the values in 3.11, 3.12 and 3.13, of which it gives that for minor. */
#define BY_VERSION(...)                                                                            \
	(((const unsigned int[G_N_ELEMENTS(c_calls)]){ __VA_ARGS__ })[minor - OLDEST])
#define OLDEST 11
#define ABSENT 0

bool python_version_find(unsigned int minor, struct python_version *version)
{
	if (minor < OLDEST || minor >= OLDEST + G_N_ELEMENTS(c_calls))
		return false;
	version->layout = (struct vmtop_python_layout){
		.interpreters = BY_VERSION(40, 40, 632),
		.running_thread = BY_VERSION(576, ABSENT, ABSENT),
		.next_interpreter = BY_VERSION(0, 0, 7264),
		.threads = BY_VERSION(16, 72, 7344),
		.collecting = BY_VERSION(848, 312, 7600),
		.gil = BY_VERSION(ABSENT, 384, 16),
		.runtime = BY_VERSION(40, 96, 7376),
		.thread_pointer = BY_VERSION(152, 136, 152),
		.thread_id = BY_VERSION(160, 144, 160),
		.frame = BY_VERSION(56, 56, 72),
		.data_stack = BY_VERSION(296, 232, 232),
		.has_cframe = BY_VERSION(true, true, false),
		.cframe_frame = BY_VERSION(8, 0, ABSENT),
		.code = BY_VERSION(32, 0, 0),
		.previous = BY_VERSION(48, 8, 8),
		.owner = BY_VERSION(69, 70, 70),
		.is_entry = BY_VERSION(68, ABSENT, ABSENT),
		.first_line = BY_VERSION(72, 68, 68),
		.code_version = BY_VERSION(ABSENT, 92, 92),
		.instructions = BY_VERSION(184, 192, 200),
	};
	version->ascii_data = BY_VERSION(48, 40, 40);
	version->unicode_data = BY_VERSION(72, 56, 56);
	version->generator_frame = BY_VERSION(80, 72, 72);
	version->has_long_tag = BY_VERSION(false, true, true);
	version->c_calls = c_calls[minor - OLDEST];
	return true;
}
