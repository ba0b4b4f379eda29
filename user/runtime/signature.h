/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds a runtime's code by the symbol that it is known by. */
#ifndef RUNTIME_SIGNATURE_H
#define RUNTIME_SIGNATURE_H

#include "runtime/runtime.h"

/*
 * The first executable mapping whose file defines the runtime's signature, or NULL. Each file is
 * read once, for all runtimes and processes.
 */
const struct mapping *signature_find(const struct process *process, const struct runtime *runtime);

#endif
