// SPDX-License-Identifier: GPL-2.0-only
#include "base/text.h"
#include "elf/parts.h"
#include "process/symbols.h"
#include "unit.h"

#include <dlfcn.h>
#include <dwarf.h>
#include <sys/mman.h>
#include <unistd.h>

#define LIBRARY "tests/fuzz/seeds/elf/library.so"

static void assert_demangled(const char *symbol, const char *expected)
{
	g_autofree char *name = demangle(symbol);

	ck_assert_str_eq(name, expected);
}

START_TEST(names_read_as_in_the_source)
{
	assert_demangled("main", "main");
	assert_demangled("memcpy@@GLIBC_2.14", "memcpy");
	assert_demangled("_ZN6engine5WorldIlE4stepEl", "engine::World<long>::step");
	assert_demangled("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write");
	assert_demangled("_Z", "_Z");
	assert_demangled("", "");
}
END_TEST

START_TEST(a_name_that_doubles_at_each_step_is_cut)
{
	g_autoptr(GString) symbol = g_string_new("_Z1fI1aIiE");
	g_autofree char *name = NULL;

	for (const char *id = "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ"; *id; id++)
		g_string_append_printf(symbol, "S0_IS%c_S%c_E", *id, *id);
	name = demangle(g_string_append(symbol, "Evv")->str);
	ck_assert(g_str_has_prefix(name, "f<a<int>, a<a<int>, a<int> >"));
	ck_assert_uint_eq(strlen(name), TEXT_NAME_MAX);
}
END_TEST

START_TEST(kernel_names_stop_where_code_does)
{
	char text[] = "ffffffff81000000 T _text\nffffffff81000000 T startup\n"
		      "ffffffff81000100 t second\nffffffff81000200 T _etext\n"
		      "ffffffffc0000000 t ext4_map\t[ext4]\n\nffff\n";
	FILE *file = fmemopen(text, strlen(text), "r");
	struct kallsyms *table = kallsyms_read(file);

	ck_assert_str_eq(kallsyms_find(table, 0xffffffff810000ff)->name, "startup");
	ck_assert_str_eq(kallsyms_find(table, 0xffffffff81000100)->module, KERNEL_NAME);
	ck_assert_str_eq(kallsyms_find(table, 0xffffffffc0000010)->name, "ext4_map");
	ck_assert_str_eq(kallsyms_find(table, 0xffffffffc0000010)->module, "[ext4]");
	ck_assert_ptr_null(kallsyms_find(table, 0xffffffff80ffffff));
	ck_assert_ptr_null(kallsyms_find(table, 0xffffffff81000200));
	ck_assert_ptr_null(kallsyms_find(table, 0xffffffffc1000000));
	kallsyms_free(table);
	fclose(file);
}
END_TEST

static void assert_named(struct process *process, const char *library, const char *exported,
			 const char *expected)
{
	void *address = dlsym(dlopen(library, RTLD_LAZY), exported);
	struct symbol symbol;

	ck_assert(symbols_name(MEMORY_NOW(process), (uintptr_t)address + 1, &symbol));
	ck_assert_str_eq(symbol.name, expected);
	ck_assert_uint_eq(symbol.start, (uintptr_t)address);
}

START_TEST(a_process_s_functions_go_by_their_public_names)
{
	struct process *process = process_open(getpid(), NULL);
	struct symbol symbol;

	ck_assert(process_read_maps(process, NULL));
	assert_named(process, "libc.so.6", "__libc_malloc", "malloc");
	assert_named(process, "libc.so.6", "memchr", "memchr");
	assert_named(process, "libc.so.6", "index", "strchr");
	assert_named(process, "libm.so.6", "sin", "sin");
	assert_named(process, "linux-vdso.so.1", "__vdso_clock_gettime", "clock_gettime");
	ck_assert(!symbols_name(MEMORY_NOW(process), (uintptr_t)&symbol, &symbol));
	process_close(process);
}
END_TEST

static GBytes *read_library(void)
{
	char *image;
	size_t size;

	ck_assert(g_file_get_contents(LIBRARY, &image, &size, NULL));
	return g_bytes_new_take(image, size);
}

/* The file is emptied before what was read from it is used. */
static struct elf_file *read_image(const void *image, size_t size)
{
	int fd = memfd_create("binary", MFD_CLOEXEC);
	struct elf_file *file;

	ck_assert_int_eq(write(fd, image, size), size);
	file = elf_file_read(fd, NULL);
	ck_assert_int_eq(ftruncate(fd, 0), 0);
	close(fd);
	return file;
}

START_TEST(symbols_and_stubs_are_found)
{
	g_autoptr(GBytes) image = read_library();
	struct elf_file *file = read_image(g_bytes_get_data(image, NULL), g_bytes_get_size(image));
	const struct elf_symbol *function = elf_file_find(file, "l_fr", true, NULL), *stub;
	GElf_Shdr plt;

	ck_assert_str_eq(function->name, "l_frame");
	ck_assert_ptr_null(elf_file_find(file, "l_fr", false, NULL));
	ck_assert_int_eq(elf_file_find(file, "tls", false, NULL)->type, STT_TLS);
	ck_assert_uint_eq(file->tls.p_memsz, sizeof(int));
	ck_assert_ptr_nonnull(eh_frame_rules(file->eh_frame, function->address));

	elf_section_named(file->elf, ".plt", &plt);
	ck_assert_ptr_null(elf_file_function(file, plt.sh_addr));
	stub = elf_file_function(file, plt.sh_addr + 32);
	ck_assert(stub->is_stub);
	ck_assert_str_eq(stub->name, "pick");
	elf_file_free(file);
}
END_TEST

START_TEST(a_file_cut_anywhere_is_survived)
{
	g_autoptr(GBytes) image = read_library();

	for (size_t size = 0; size < g_bytes_get_size(image); size += 13) {
		struct elf_file *file = read_image(g_bytes_get_data(image, NULL), size);

		/* The section headers come last. */
		ck_assert(!file || !file->symbols->len);
		elf_file_free(file);
	}
}
END_TEST

START_TEST(a_rule_that_would_cost_gigabytes_is_refused)
{
	static const uint8_t vast[] = { DW_CFA_undefined, 0xff, 0xff, 0xff, 0x3f, 0, 0 };
	size_t size;
	g_autofree char *image = g_bytes_unref_to_data(read_library(), &size);
	struct elf_file *file = read_image(image, size);
	GElf_Shdr header;

	elf_section_named(file->elf, ".eh_frame", &header);
	elf_file_free(file);
	/* The first CIE is "zR", and these are its instructions. */
	memcpy(image + header.sh_offset + 17, vast, sizeof(vast));
	file = read_image(image, size);
	ck_assert_ptr_null(file->eh_frame);
	ck_assert_ptr_nonnull(elf_file_find(file, "l_frame", false, NULL));
	elf_file_free(file);
}
END_TEST

UNIT_TESTS(names_read_as_in_the_source, a_name_that_doubles_at_each_step_is_cut,
	   kernel_names_stop_where_code_does, a_process_s_functions_go_by_their_public_names,
	   symbols_and_stubs_are_found, a_file_cut_anywhere_is_survived,
	   a_rule_that_would_cost_gigabytes_is_refused)
