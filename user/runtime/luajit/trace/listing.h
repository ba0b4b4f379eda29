/* SPDX-License-Identifier: GPL-2.0-only */
/* Lists the machine code of all traces by function, with no sampling. */
#ifndef LUAJIT_TRACE_LISTING_H
#define LUAJIT_TRACE_LISTING_H

#include "runtime/code.h"
#include "runtime/luajit/trace/trace.h"

/* listing.c: the list_code of struct runtime. */
bool luajit_list_code(struct process *process, const struct code_request *request);

/* pieces.c: hands the request the pieces of one trace, and the exit stubs that it uses. */
void lj_list_trace(const struct lj_view *lua, struct lj_vm *vm, const struct lj_trace *trace,
		   const struct code_request *request);

#endif
