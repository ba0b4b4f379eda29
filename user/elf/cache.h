/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads each ELF file once, however many processes map it. */
#ifndef ELF_CACHE_H
#define ELF_CACHE_H

#include "elf/file.h"
#include "process/maps.h"

/*
 * The file behind a mapping, or NULL. @shares_root: should the process have ended, its paths
 * mean the same to vmtop.
 */
struct elf_file *elf_cache_get(pid_t pid, const struct mapping *mapping, bool shares_root);
void elf_cache_put(struct elf_file *file);

#endif
