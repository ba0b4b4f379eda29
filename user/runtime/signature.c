// SPDX-License-Identifier: GPL-2.0-only
/* Finds a runtime's code by the symbol that it is known by. */
#include "elf/parts.h"
#include "process/file_cache.h"
#include "runtime/runtime.h"

#include <unistd.h>

struct signatures {
	bool is_read;
	unsigned int runtimes; /* a bit for the id of each runtime that the file holds */
};

static unsigned int runtimes_in(const struct process *process, const struct mapping *mapping)
{
	static const struct file_slot slot = { sizeof(struct signatures) };
	struct signatures *signatures = file_cache_facts(process, mapping, &slot);
	int fd = signatures->is_read ? -1 : process->source->open_mapping(process, mapping);
	Elf *elf;

	if (fd < 0)
		return signatures->runtimes;
	elf = elf_begin_checked(fd);
	for_each_registered(runtime, runtimes)
		if (runtime->signature && elf_defines(elf, runtime->signature))
			signatures->runtimes |= 1U << runtime->info->id;
	signatures->is_read = true;
	elf_end(elf);
	close(fd);
	return signatures->runtimes;
}

const struct mapping *signature_find(const struct process *process, const struct runtime *runtime)
{
	return signature_next(process, runtime, NULL);
}

const struct mapping *signature_next(const struct process *process, const struct runtime *runtime,
				     const struct mapping *previous)
{
	for_each_item(const struct mapping, mapping, process->maps) {
		if (previous && mapping <= previous)
			continue;
		if (mapping->executable && mapping->inode &&
		    runtimes_in(process, mapping) & 1U << runtime->info->id)
			return mapping;
	}
	return NULL;
}
