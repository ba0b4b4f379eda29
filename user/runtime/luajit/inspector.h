/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef LUAJIT_INSPECTOR_H
#define LUAJIT_INSPECTOR_H

#include "runtime/inspector.h"

extern const struct inspector luajit_inspector;

#endif
