/* SPDX-License-Identifier: GPL-2.0-only */
/* The formats of the two events. Their tracepoints never fire: tick.c builds the samples. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM vmtop

#if !defined(VMTOP_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define VMTOP_TRACE_H

#include <linux/tracepoint.h>

/* clang-format off */

/*
 * For stock perf. Saved recordings and users' filters depend on these names and this
 * order. perf finds a field in the printed text by prefix, so name must come before names.
 */
TRACE_EVENT(sample,
	    TP_PROTO(int unused),
	    TP_ARGS(unused),
	    TP_STRUCT__entry(__array(char, state, 8)
			     __field(u32, traceno)
			     __dynamic_array(char, zone, 0)
			     __dynamic_array(char, func, 0)
			     __dynamic_array(char, stack, 0)
			     __dynamic_array(char, name, 0)
			     __dynamic_array(char, names, 0)),
	    TP_fast_assign(),
	    TP_printk("state=%s traceno=%u zone=%s func=%s stack=%s name=%s names=%s",
		      __entry->state, __entry->traceno, __get_str(zone), __get_str(func),
		      __get_str(stack), __get_str(name), __get_str(names))
);

/* For vmtop itself: the start of a struct vmtop_module_sample. */
TRACE_EVENT(record,
	    TP_PROTO(int unused),
	    TP_ARGS(unused),
	    TP_STRUCT__entry(__field(u32, padding)),
	    TP_fast_assign(),
	    TP_printk("padding=%u", __entry->padding)
);

/* clang-format on */

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
