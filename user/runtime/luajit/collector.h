/* SPDX-License-Identifier: GPL-2.0-only */
/* A walk of the collector's list of objects, newest first, while the VM runs on. */
#ifndef LUAJIT_COLLECTOR_H
#define LUAJIT_COLLECTOR_H

#include "runtime/luajit/luajit.h"

#define LJ_WHITES 3 /* LJ_GC_WHITES in lj_gc.h */

struct lj_object_walk {
	uint64_t next; /* 0 once the walk has ended */
	bool is_whole; /* it has ended at the oldest object, and not at a broken link */
	uint32_t steps;
	uint64_t last, remembered;
};

struct lj_object_walk lj_object_walk_begin(const struct lj_view *lua, uint64_t global);

/* Steps past walk->next, and returns its GCHeader in the window; or NULL if it is no object. */
const uint8_t *lj_object_walk_step(const struct lj_view *lua, struct window *window,
				   struct lj_object_walk *walk);

/* Steps on to the end or the deadline, and appends the addresses of the objects of one type. */
void lj_object_walk_until(const struct lj_view *lua, struct lj_object_walk *walk,
			  enum lj_type wanted, uint64_t deadline_ns, GArray *found);

#endif
