// SPDX-License-Identifier: GPL-2.0-only
/* How a target's files are opened, cached and read. */
#include "base/input_file.h"
#include "process/file_cache.h"
#include "runtime/luajit/layout/build.h"
#include "unit.h"

#include <dlfcn.h>
#include <elfutils/libdw.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define LIBRARY "tests/fuzz/seeds/elf/library.so"

static const struct file_slot slot = { sizeof(int) };

static int copy_of(const char *path)
{
	int fd = memfd_create("copy", MFD_CLOEXEC);
	g_autofree char *bytes = NULL;
	size_t size;

	ck_assert(g_file_get_contents(path, &bytes, &size, NULL));
	ck_assert_int_eq(write(fd, bytes, size), size);
	return fd;
}

static void assert_opens(int root, const char *path)
{
	int fd = open_regular(root, path);
	char text[5] = "";

	ck_assert_int_eq(read(fd, text, 4), 4);
	ck_assert_str_eq(text, "data");
	close(fd);
}

START_TEST(only_files_of_data_inside_the_root_are_opened)
{
	g_autofree char *folder = g_dir_make_tmp("vmtop-XXXXXX", NULL);
	g_autofree char *file = g_build_filename(folder, "file", NULL);
	g_autofree char *magic_link = g_strdup_printf("/proc/self/fd/%d", copy_of(LIBRARY));
	int root = open(folder, O_PATH | O_CLOEXEC);

	ck_assert(g_file_set_contents(file, "data", -1, NULL));
	ck_assert_int_eq(mkfifoat(root, "fifo", 0600), 0);
	ck_assert_int_eq(symlinkat("/file", root, "inside"), 0);
	ck_assert_int_eq(symlinkat(file, root, "outside"), 0);

	assert_opens(AT_FDCWD, file);
	assert_opens(root, "inside");
	assert_opens(root, "../../file");
	ck_assert_int_eq(open_regular(root, "outside"), -ENOENT);
	ck_assert_int_eq(open_regular(root, "fifo"), -ENOTSUP);
	ck_assert_int_eq(open_regular(root, "."), -ENOTSUP);
	ck_assert_int_eq(open_regular(AT_FDCWD, "/dev/null"), -ENOTSUP);
	ck_assert_int_eq(open_regular(AT_FDCWD, "/proc/self/status"), -ENOTSUP);
	ck_assert_int_eq(open_regular(AT_FDCWD, "/sys/devices/system/cpu/online"), -ENOTSUP);
	ck_assert_int_eq(open_regular(AT_FDCWD, magic_link), -ELOOP);
	ck_assert_int_lt(open_regular(-1, file), 0);

	for (const char **name = (const char *[]){ "file", "fifo", "inside", "outside", NULL };
	     *name; name++)
		unlinkat(root, *name, 0);
	rmdir(folder);
}
END_TEST

static int *facts_of(const struct process *process, struct mapping mapping)
{
	return file_cache_facts(process, &mapping, &slot);
}

START_TEST(facts_are_shared_only_for_the_same_file_and_user)
{
	static const struct file_slot other_slot = { sizeof(int) };
	struct process first = { .pid = 1 }, second = { .pid = 2 }, foreign = { .owner = 1000 };
	struct mapping file = { .device = 1, .inode = 2, .file_size = 3, .modified_ns = 4 };
	struct mapping other = file;
	uint64_t *fields[] = { &other.device, &other.inode, &other.file_size, &other.modified_ns };

	*facts_of(&first, file) = 7;
	ck_assert_int_eq(*facts_of(&second, file), 7);
	ck_assert_int_eq(*facts_of(&foreign, file), 0);
	ck_assert_int_eq(*(int *)file_cache_facts(&first, &file, &other_slot), 0);
	for (size_t i = 0; i < G_N_ELEMENTS(fields); i++, other = file) {
		++*fields[i];
		ck_assert_int_eq(*facts_of(&first, other), 0);
	}

	/* A file that could not be identified. */
	other.file_size = other.modified_ns = 0;
	*facts_of(&first, other) = 8;
	ck_assert_int_eq(*facts_of(&first, other), 8);
	ck_assert_int_eq(*facts_of(&second, other), 0);
}
END_TEST

START_TEST(the_facts_used_longest_ago_are_dropped)
{
	struct mapping busy = { .inode = 1, .file_size = 1 }, idle = { .inode = 2, .file_size = 1 };
	struct process process = {};

	*facts_of(&process, busy) = *facts_of(&process, idle) = 7;
	for (uint64_t i = 0; i < FILE_FACTS_MAX; i++) {
		facts_of(&process, (struct mapping){ .inode = 3 + i, .file_size = 1 });
		facts_of(&process, busy);
	}
	ck_assert_int_eq(*facts_of(&process, busy), 7);
	ck_assert_int_eq(*facts_of(&process, idle), 0);
}
END_TEST

static struct mapping mapping_at(struct process *process, void *address)
{
	ck_assert(process_read_maps(process, NULL));
	return *maps_find(process->maps, (uintptr_t)address);
}

START_TEST(a_file_written_in_place_is_a_new_file)
{
	g_autofree char *path = NULL;
	int fd = g_file_open_tmp("vmtop-XXXXXX", &path, NULL);
	struct process *process = process_open(getpid(), NULL);
	void *code;

	ck_assert_int_eq(write(fd, "old", 3), 3);
	ck_assert_int_eq(futimens(fd, (struct timespec[]){ { 1 }, { 1 } }), 0);
	code = mmap(NULL, 3, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
	*facts_of(process, mapping_at(process, code)) = 7;
	ck_assert_int_eq(*facts_of(process, mapping_at(process, code)), 7);
	ck_assert_int_eq(pwrite(fd, "new", 3, 0), 3);
	ck_assert_int_eq(*facts_of(process, mapping_at(process, code)), 0);
	unlink(path);
	process_close(process);
}
END_TEST

static int shrinking_file;
static unsigned int units_read;

/* Takes the place of libdw's function, so that the file is emptied in the middle of the read. */
int dwarf_get_units(Dwarf *dwarf, Dwarf_CU *cu, Dwarf_CU **next_cu, Dwarf_Half *version,
		    uint8_t *unit_type, Dwarf_Die *cudie, Dwarf_Die *subdie)
{
	typeof(dwarf_get_units) *real = dlsym(RTLD_NEXT, "dwarf_get_units");
	int status;

	ck_assert_int_eq(ftruncate(shrinking_file, 0), 0);
	status = real(dwarf, cu, next_cu, version, unit_type, cudie, subdie);
	units_read += !status;
	return status;
}

static int open_shrinking(const struct process *process, const struct mapping *mapping)
{
	return dup(shrinking_file);
}

START_TEST(a_file_emptied_while_its_dwarf_is_read_is_survived)
{
	const struct process_source source = { .open_mapping = open_shrinking };
	struct lj_build build = {};

	/* This program has DWARF, though none that describes LuaJIT. */
	shrinking_file = copy_of("/proc/self/exe");
	ck_assert(lj_confirm(&(struct process){ &source }, &(struct mapping){}, &build, NULL));
	ck_assert_uint_gt(units_read, 1);
	ck_assert(!build.confirmed);
}
END_TEST

UNIT_TESTS(only_files_of_data_inside_the_root_are_opened,
	   facts_are_shared_only_for_the_same_file_and_user, the_facts_used_longest_ago_are_dropped,
	   a_file_written_in_place_is_a_new_file,
	   a_file_emptied_while_its_dwarf_is_read_is_survived)
