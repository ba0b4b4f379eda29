/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef LUAJIT_REPLAY_LOOP_BODY_H
#define LUAJIT_REPLAY_LOOP_BODY_H

#include "runtime/luajit/replay/replay.h"

/* Gives each instruction after LOOP the origin of the one before it that it is a copy of. */
void place_loop_body(const struct ir *ir, struct origins *origins);

#endif
