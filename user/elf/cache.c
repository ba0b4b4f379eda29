// SPDX-License-Identifier: GPL-2.0-only
#include "elf/cache.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Files that no process needs now are kept for the next, as short commands come in runs. */
#define IDLE_MAX 16

struct entry {
	uint64_t device, inode;
	off_t size;
	struct timespec modified;
	unsigned int users;
	struct elf_file *file;
};

static GQueue entries = G_QUEUE_INIT; /* newest first */

/* With no @status the file cannot be opened, but an inode that is still mapped is not reused. */
static struct entry *find_entry(const struct mapping *mapping, const struct stat *status)
{
	for (GList *link = entries.head; link; link = link->next) {
		struct entry *entry = link->data;

		if (entry->device != mapping->device || entry->inode != mapping->inode)
			continue;
		if (status ? entry->size == status->st_size &&
				     !memcmp(&entry->modified, &status->st_mtim,
					     sizeof(entry->modified)) :
			     entry->users || !mapping->inode)
			return entry;
	}
	return NULL;
}

static struct entry *add_entry(const struct mapping *mapping, const struct stat *status,
			       struct elf_file *file)
{
	struct entry entry = { mapping->device, mapping->inode, status->st_size, status->st_mtim,
			       .file = file };

	if (!file)
		return NULL;
	g_queue_push_head(&entries, g_memdup2(&entry, sizeof(entry)));
	return entries.head->data;
}

static struct entry *open_entry(pid_t pid, const struct mapping *mapping, bool shares_root)
{
	g_autofree char *root_path = g_strdup_printf("/proc/%d/root", pid);
	struct elf_origin origin = { open(root_path, O_PATH | O_CLOEXEC), mapping->path };
	int fd = mapping_open(pid, mapping);
	struct entry *entry;
	struct stat status;

	if (origin.root < 0 && shares_root)
		origin.root = open("/", O_PATH | O_CLOEXEC);
	if (fd < 0)
		fd = root_open(origin.root, mapping->path);
	if (fd >= 0 && !fstat(fd, &status) && status.st_ino == mapping->inode)
		entry = find_entry(mapping, &status) ?:
				add_entry(mapping, &status, elf_file_read(fd, &origin));
	else
		entry = find_entry(mapping, NULL);
	if (fd >= 0)
		close(fd);
	if (origin.root >= 0)
		close(origin.root);
	return entry;
}

struct elf_file *elf_cache_get(pid_t pid, const struct mapping *mapping, bool shares_root)
{
	struct entry *entry = NULL;

	if (mapping->inode)
		entry = open_entry(pid, mapping, shares_root);
	else if (!strcmp(mapping->path, VDSO_PATH))
		entry = find_entry(mapping, NULL) ?:
				add_entry(mapping, &(struct stat){}, elf_file_read_vdso());
	if (!entry)
		return NULL;
	entry->users++;
	return entry->file;
}

void elf_cache_put(struct elf_file *file)
{
	unsigned int idle = 0;

	for (GList *link = entries.head, *next; link; link = next) {
		struct entry *entry = link->data;

		next = link->next;
		entry->users -= entry->file == file;
		if (entry->users || ++idle <= IDLE_MAX)
			continue;
		elf_file_free(entry->file);
		g_free(entry);
		g_queue_delete_link(&entries, link);
	}
}
