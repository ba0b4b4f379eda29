/* SPDX-License-Identifier: GPL-2.0-only */
/* What the probe is told of a CPython. */
#ifndef VMTOP_CPYTHON_CONFIG_H
#define VMTOP_CPYTHON_CONFIG_H

#include <vmtop/types.h>

/* Offsets in bytes, of the fields that move between versions. */
struct vmtop_python_layout {
	/* _PyRuntimeState. From 3.12 on it has no running thread: each interpreter has a GIL. */
	__u16 interpreters, running_thread;
	/* PyInterpreterState */
	__u16 next_interpreter, threads, collecting, gil, runtime;
	/* PyThreadState. Up to 3.12 its frame is a _PyCFrame, which has the current one. */
	__u16 thread_pointer, thread_id, frame, data_stack;
	__u16 has_cframe, cframe_frame;
	/* _PyInterpreterFrame. From 3.12 on, a frame of its own marks an entry from C. */
	__u16 code, previous, owner, is_entry;
	/* PyCodeObject, which has a version from 3.12 on. */
	__u16 first_line, code_version, instructions;
};

struct vmtop_python_config {
	__u64 runtime, code_type; /* _PyRuntime and PyCode_Type */
	struct vmtop_python_layout layout;
};

#endif
