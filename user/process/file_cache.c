// SPDX-License-Identifier: GPL-2.0-only
#include "process/file_cache.h"

#include "base/input_file.h"

#include <string.h>
#include <unistd.h>

/* ELF files are large, but a few that no process needs are kept, as short commands come in runs. */
#define IDLE_ELF_MAX 16

/* Keys are compared as bytes, so every field is 64 bits wide and there is no padding. */
struct key {
	const struct file_slot *slot; /* NULL for the ELF file */
	uint64_t owner, device, inode, size, modified_ns;
	uint64_t offset, length;	  /* of the mapping, if the facts are about it alone */
	uint64_t pid, start_ticks, start; /* if the file cannot be identified */
};

struct entry {
	struct key key;
	GList link; /* in one of the queues below */
	struct elf_file *elf;
	size_t elf_users;
	uint64_t facts[];
};

static GHashTable *entries;
/* In both, the entry that was used last comes first. */
static GQueue fact_entries, elf_entries;

static guint hash_key(const void *data)
{
	const struct key *key = data;

	return (key->inode ^ key->modified_ns ^ key->start) * 31 + key->offset + key->owner +
	       key->pid;
}

static gboolean keys_are_equal(const void *a, const void *b)
{
	return !memcmp(a, b, sizeof(struct key));
}

/* Finds or adds an entry, and moves it to the front of its queue. */
static struct entry *use_entry(const struct process *process, const struct mapping *mapping,
			       const struct file_slot *slot)
{
	struct key key = { slot,	   process->owner,     mapping->device,
			   mapping->inode, mapping->file_size, mapping->modified_ns };
	GQueue *queue = slot ? &fact_entries : &elf_entries;
	struct entry *entry;

	if (!mapping->file_size) {
		key.pid = process->pid;
		key.start_ticks = process->stat.start_ticks;
		key.start = mapping->start;
	}
	if (slot && slot->is_per_range) {
		key.offset = mapping->offset;
		key.length = mapping->end - mapping->start;
	}
	if (!entries)
		entries = g_hash_table_new_full(hash_key, keys_are_equal, g_free, NULL);
	entry = g_hash_table_lookup(entries, &key);
	if (entry) {
		g_queue_unlink(queue, &entry->link);
	} else {
		entry = g_malloc0(sizeof(*entry) + (slot ? slot->size : 0));
		entry->key = key;
		entry->link.data = entry;
		g_hash_table_add(entries, entry);
	}
	g_queue_push_head_link(queue, &entry->link);
	return entry;
}

static void drop_entry(GQueue *queue, struct entry *entry)
{
	g_queue_unlink(queue, &entry->link);
	elf_file_free(entry->elf);
	g_hash_table_remove(entries, entry);
}

void *file_cache_facts(const struct process *process, const struct mapping *mapping,
		       const struct file_slot *slot)
{
	struct entry *entry = use_entry(process, mapping, slot);

	if (fact_entries.length > FILE_FACTS_MAX)
		drop_entry(&fact_entries, fact_entries.tail->data);
	return entry->facts;
}

static struct elf_file *read_elf(const struct process *process, const struct mapping *mapping)
{
	struct elf_origin origin = { process_open_root(process), mapping->path };
	int fd = process->source->open_mapping(process, mapping);
	struct elf_file *file = NULL;

	/* A process that has ended has no links in /proc, but its root may still be at hand. */
	if (fd < 0)
		fd = reopen_regular(mapping_locate_in_root(origin.root, mapping));
	if (fd >= 0) {
		file = elf_file_read(fd, &origin);
		close(fd);
	}
	if (origin.root >= 0)
		close(origin.root);
	return file;
}

/*
 * Finds a file that can no longer be opened among those in use. While a process has it mapped, its
 * inode number cannot have gone to another file.
 */
static struct entry *find_elf_in_use(const struct process *process, const struct mapping *mapping)
{
	for (GList *link = elf_entries.head; link; link = link->next) {
		struct entry *entry = link->data;

		if (!entry->elf_users || entry->key.owner != process->owner)
			continue;
		if (entry->key.device == mapping->device && entry->key.inode == mapping->inode)
			return entry;
	}
	return NULL;
}

struct elf_file *file_cache_get_elf(const struct process *process, const struct mapping *mapping)
{
	struct entry *entry;

	if (!mapping->inode)
		return strcmp(mapping->path, VDSO_PATH) ? NULL : elf_file_vdso();
	entry = use_entry(process, mapping, NULL);
	if (!entry->elf)
		entry->elf = read_elf(process, mapping);
	if (!entry->elf) {
		drop_entry(&elf_entries, entry);
		entry = find_elf_in_use(process, mapping);
	}
	if (!entry)
		return NULL;
	entry->elf_users++;
	return entry->elf;
}

void file_cache_put_elf(struct elf_file *file)
{
	unsigned int idle = 0;

	for (GList *link = elf_entries.head, *next; link; link = next) {
		struct entry *entry = link->data;

		next = link->next;
		if (entry->elf == file)
			entry->elf_users--;
		if (!entry->elf_users && ++idle > IDLE_ELF_MAX)
			drop_entry(&elf_entries, entry);
	}
}
