// SPDX-License-Identifier: GPL-2.0-only
/*
 * A library to preload. As the tools that put code on huge pages do, it replaces mappings of the
 * file whose path has $MOVE_FILE with copies at the same addresses. $MOVE_HOW is one of:
 *
 *   code    the code goes to anonymous memory
 *   middle  only its middle half does, as when just the whole huge pages are moved
 *   memfd   the code goes to a nameless file, which is how the maps show hugetlbfs too
 *   all     every segment goes to anonymous memory
 *   split   nothing moves, but all code after the first page becomes a second mapping
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define PAGE 4096
#define RANGES_MAX 16

struct range {
	char *start, *end;
	int protection;
};

static void move(char *start, size_t size, int protection, int to_file)
{
	int fd = to_file ? memfd_create("text", MFD_CLOEXEC) : -1;
	char *copy;

	if (to_file && ftruncate(fd, size))
		abort();
	copy = mmap(NULL, size, PROT_READ | PROT_WRITE,
		    to_file ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, fd, 0);
	madvise(copy, size, MADV_HUGEPAGE);
	memcpy(copy, start, size);
	if (mprotect(copy, size, protection) ||
	    mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) != start)
		abort();
}

static int find_ranges(const char *file, struct range *ranges)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[4096], rights[5];
	int count = 0;

	while (count < RANGES_MAX && fgets(line, sizeof(line), maps)) {
		struct range *range = &ranges[count];

		if (!strstr(line, file) ||
		    sscanf(line, "%p-%p %4s", &range->start, &range->end, rights) != 3)
			continue;
		range->protection = PROT_READ | (rights[1] == 'w' ? PROT_WRITE : 0) |
				    (rights[2] == 'x' ? PROT_EXEC : 0);
		count += rights[0] == 'r';
	}
	fclose(maps);
	return count;
}

__attribute__((constructor)) static void move_code(void)
{
	const char *how = getenv("MOVE_HOW");
	struct range ranges[RANGES_MAX];
	int count = find_ranges(getenv("MOVE_FILE"), ranges);

	for (struct range *range = ranges; range < ranges + count; range++) {
		size_t size = range->end - range->start, quarter = size / 4 / PAGE * PAGE;

		if (!(range->protection & PROT_EXEC) && strcmp(how, "all") != 0)
			continue;
		if (!strcmp(how, "split"))
			madvise(range->start, PAGE, MADV_RANDOM);
		else if (!strcmp(how, "middle"))
			move(range->start + quarter, 2 * quarter, range->protection, 0);
		else
			move(range->start, size, range->protection, !strcmp(how, "memfd"));
	}
}
