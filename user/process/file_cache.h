/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The one cache of facts about mapped files, so that a file is examined once however many
 * processes map it.
 *
 * A file is known by its device, inode, size and time of modification, so a program that is rebuilt
 * in place starts afresh. If the last two are not known, or if the mapping has no file, the facts
 * are kept for that mapping of that process alone.
 *
 * Facts are never shared between the processes of different users. Some are read from a process's
 * memory, which it can rewrite, and some from debug files under its root, which it can choose.
 */
#ifndef PROCESS_FILE_CACHE_H
#define PROCESS_FILE_CACHE_H

#include "elf/file.h"
#include "process/process.h"

/* When the cache has this many sets of facts, the one that was used longest ago is dropped. */
#define FILE_FACTS_MAX 65536

/* One kind of fact. Its user defines a static slot, whose address tells it from the others. */
struct file_slot {
	size_t size;
	bool is_per_range; /* the facts are about the mapped part of the file, and not the whole */
};

/*
 * The slot's facts about the file behind an executable mapping. They are all zero until the caller
 * fills them in. They are freed without notice, so must not own memory or be held for long.
 */
void *file_cache_facts(const struct process *process, const struct mapping *mapping,
		       const struct file_slot *slot);

/* The symbols and unwind tables of that file, or NULL. They last until file_cache_put_elf(). */
struct elf_file *file_cache_get_elf(const struct process *process, const struct mapping *mapping);
void file_cache_put_elf(struct elf_file *file);

#endif
