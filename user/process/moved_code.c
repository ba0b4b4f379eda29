// SPDX-License-Identifier: GPL-2.0-only
/*
 * Gives code that was moved out of its file's mapping its file back.
 *
 * To get huge pages, a program or a preloaded library copies the code and maps the copy at the same
 * address. The maps then show anonymous memory, or a nameless file of hugetlbfs or memfd_create().
 * The file's other segments stay where they were, so a neighbouring mapping says which file it was
 * and where that was loaded. If every segment of the program was moved, /proc/PID/exe and the entry
 * point say the same. A guess is taken only if the file has code at that address, and the memory
 * has the file's bytes: a JIT compiler's code also has no file, and often lies next to a library.
 */
#include "process/maps.h"

#include "base/input_file.h"
#include "elf/parts.h"
#include "process/procfs.h"

#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
#include <vmtop/record.h>

#define COMPARED_BYTES 256
#define SEGMENTS_MAX 32
#define AUXV_MAX 64

/* A file that code may have come from. */
struct origin {
	const struct mapping *mapping; /* one that it still has, or one made up for the program */
	int fd;
	uint64_t entry; /* e_entry */
	unsigned int count;
	GElf_Phdr segments[SEGMENTS_MAX]; /* those that are loaded */
};

#define mapping_at(maps, index) (&g_array_index(maps, struct mapping, index))

static bool is_same_file(const struct mapping *a, const struct mapping *b)
{
	return a->inode && a->inode == b->inode && a->device == b->device;
}

/* The loader maps a file's segments side by side, so code that stands alone is not its work. */
static bool may_be_copy(const GArray *maps, guint index)
{
	const struct mapping *mapping = mapping_at(maps, index);

	if (!mapping->executable || !mapping->readable || mapping->is_moved)
		return false;
	if (!mapping->inode)
		return !*mapping->path || g_str_has_prefix(mapping->path, "[anon:");
	if (index && is_same_file(mapping, mapping - 1))
		return false;
	return index + 1 == maps->len || !is_same_file(mapping, mapping + 1);
}

static void origin_close(struct origin *origin)
{
	if (origin->mapping && origin->fd >= 0)
		close(origin->fd);
	origin->mapping = NULL;
}

/* An origin whose file cannot be read has no segments. */
static void origin_open(struct origin *origin, pid_t pid, const struct mapping *mapping)
{
	GElf_Phdr segment;
	GElf_Ehdr header;
	Elf *elf;

	if (origin->mapping == mapping)
		return;
	origin_close(origin);
	*origin = (struct origin){ mapping, reopen_regular(mapping_locate(pid, mapping)) };
	elf = origin->fd < 0 ? NULL : elf_begin_checked(origin->fd);
	if (gelf_getehdr(elf, &header))
		origin->entry = header.e_entry;
	for (int i = 0; origin->count < SEGMENTS_MAX && gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD)
			origin->segments[origin->count++] = segment;
	elf_end(elf);
}

static bool has_bytes_of_file(pid_t pid, uint64_t address, int fd, uint64_t offset)
{
	char in_memory[COMPARED_BYTES], in_file[COMPARED_BYTES];
	struct iovec to = { in_memory, COMPARED_BYTES };
	struct iovec from = { GSIZE_TO_POINTER(address), COMPARED_BYTES };

	return process_vm_readv(pid, &to, 1, &from, 1, 0) == COMPARED_BYTES &&
	       pread(fd, in_file, COMPARED_BYTES, (off_t)offset) == COMPARED_BYTES &&
	       !memcmp(in_memory, in_file, COMPARED_BYTES);
}

/* Makes @copy a mapping of the origin's file, if it holds that file's code as loaded at @bias. */
static bool adopt(pid_t pid, struct mapping *copy, const struct origin *origin, uint64_t bias)
{
	for (unsigned int i = 0; i < origin->count; i++) {
		const GElf_Phdr *segment = &origin->segments[i];
		uint64_t start = bias + segment->p_vaddr, file_start = start - segment->p_offset;
		uint64_t low = MAX(copy->start, start);
		uint64_t high = MIN(copy->end, start + segment->p_filesz);
		uint64_t middle = low + (high - low - COMPARED_BYTES) / 2;

		if (!(segment->p_flags & PF_X) || high < low + COMPARED_BYTES || file_start > low)
			continue;
		if (!has_bytes_of_file(pid, middle, origin->fd, middle - file_start))
			continue;
		copy->start = MAX(copy->start, file_start);
		copy->offset = copy->start - file_start;
		copy->device = origin->mapping->device;
		copy->inode = origin->mapping->inode;
		copy->is_moved = true;
		copy->link_start = origin->mapping->link_start;
		copy->link_end = origin->mapping->link_end;
		g_free(copy->path);
		copy->path = g_strdup(origin->mapping->path);
		return true;
	}
	return false;
}

/* Two segments can share a page of the file, so each that the neighbour may belong to is tried. */
static bool adopt_from_neighbour(pid_t pid, struct mapping *copy, struct origin *origin,
				 const struct mapping *neighbour)
{
	if (neighbour->shared || is_same_file(copy, neighbour))
		return false;
	origin_open(origin, pid, neighbour);
	for (unsigned int i = 0; i < origin->count; i++) {
		const GElf_Phdr *segment = &origin->segments[i];
		uint64_t file_start = neighbour->start - neighbour->offset;

		if (neighbour->offset + VMTOP_PAGE_SIZE <= segment->p_offset ||
		    neighbour->offset >= segment->p_offset + segment->p_filesz)
			continue;
		if (adopt(pid, copy, origin, file_start + segment->p_offset - segment->p_vaddr))
			return true;
	}
	return false;
}

static bool may_be_origin(const GArray *maps, guint index)
{
	return mapping_at(maps, index)->inode && !may_be_copy(maps, index);
}

/*
 * Returns whether any copy is left with no file. No code of a file comes before its first page, or
 * is looked for after its data, which spares opening the libraries around a JIT compiler's code.
 */
static bool adopt_from_neighbours(pid_t pid, GArray *maps)
{
	struct origin below = {}, above = {};
	const struct mapping *previous = NULL;
	bool is_any_left = false;

	for (guint i = 0, next = 0; i < maps->len; i++) {
		struct mapping *copy = mapping_at(maps, i);

		if (may_be_origin(maps, i))
			previous = copy;
		if (!may_be_copy(maps, i))
			continue;
		if (previous && !previous->writable &&
		    adopt_from_neighbour(pid, copy, &below, previous))
			continue;
		while (next < maps->len && (next <= i || !may_be_origin(maps, next)))
			next++;
		if (next < maps->len && mapping_at(maps, next)->offset &&
		    adopt_from_neighbour(pid, copy, &above, mapping_at(maps, next)))
			continue;
		is_any_left = true;
	}
	origin_close(&below);
	origin_close(&above);
	return is_any_left;
}

/* AT_ENTRY in the process's auxiliary vector, or 0. */
static uint64_t read_entry_point(pid_t pid)
{
	Elf64_auxv_t entries[AUXV_MAX];
	int fd = proc_open(pid, "auxv");
	ssize_t size;

	if (fd < 0)
		return 0;
	size = read(fd, entries, sizeof(entries));
	close(fd);
	for (ssize_t i = 0; i < size / (ssize_t)sizeof(*entries); i++)
		if (entries[i].a_type == AT_ENTRY)
			return entries[i].a_un.a_val;
	return 0;
}

static void adopt_from_program(pid_t pid, GArray *maps)
{
	g_autofree char *link = g_strdup_printf("/proc/%d/exe", pid), *path = NULL;
	uint64_t entry = read_entry_point(pid);
	const struct mapping *first = maps_find(maps, entry);
	struct origin origin = {};
	struct mapping program;
	struct stat file;

	if (!first || !may_be_copy(maps, first - mapping_at(maps, 0)))
		return;
	path = g_file_read_link(link, NULL);
	if (!path || stat(link, &file))
		return;
	program = (struct mapping){ .device = file.st_dev, .inode = file.st_ino, .path = path };
	origin_open(&origin, pid, &program);
	for (guint i = 0; i < maps->len; i++)
		if (may_be_copy(maps, i) && !is_same_file(mapping_at(maps, i), &program))
			adopt(pid, mapping_at(maps, i), &origin, entry - origin.entry);
	origin_close(&origin);
}

/* Often only the whole huge pages in the middle are moved, which leaves the code in three parts. */
static void join_parts(GArray *maps)
{
	for (guint i = 1; i < maps->len; i++) {
		struct mapping *part = mapping_at(maps, i), *whole = part - 1;

		if (!whole->executable || !part->executable || !is_same_file(whole, part) ||
		    !(whole->is_moved || part->is_moved))
			continue;
		if (whole->end != part->start ||
		    whole->start - whole->offset != part->start - part->offset)
			continue;
		whole->end = part->end;
		whole->is_moved = true;
		g_array_remove_index(maps, i--);
	}
}

void maps_restore_moved_code(pid_t pid, GArray *maps)
{
	if (adopt_from_neighbours(pid, maps))
		adopt_from_program(pid, maps);
	join_parts(maps);
}
