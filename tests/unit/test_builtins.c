// SPDX-License-Identifier: GPL-2.0-only
/* The names that are read from each build's binary, against those of its own jit.vmdef. */
#include "unit.h"

#include "runtime/luajit/builtins/builtins.h"

#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

/* Neovim and nginx link one of these. */
static const char *const builds[] = { "luajit", "luajit2", "conda-luajit", "conda-openresty",
				      "tarantool" };

/* Starts a build, and reads both its own names and vmtop's. */
static GStrv read_names(const char *build, struct lj_libraries *libraries, char **binary)
{
	g_autofree char *program =
		g_build_filename(g_getenv("VMTOP_DEPS") ?: "build/deps", "bin", build, NULL);
	char *command[] = { program, "tests/workloads/c_names/list_builtins.lua", NULL };
	g_autoptr(GError) error = NULL;
	struct process *process;
	uint64_t interpreter;
	int input, output;
	char line[8192];
	FILE *printed;
	pid_t pid;

	g_spawn_async_with_pipes(NULL, command, NULL, G_SPAWN_DO_NOT_REAP_CHILD, NULL, NULL, &pid,
				 &input, &output, NULL, &error);
	g_assert_no_error(error);
	printed = fdopen(output, "r");
	ck_assert_ptr_nonnull(fgets(line, sizeof(line), printed));
	process = process_open(pid, NULL);
	runtime_attach(process, &(struct attach_hints){}, &error);
	g_assert_no_error(error);
	interpreter = process->config.lua.vms[0].interpreter;
	ck_assert(lj_libraries_read(process, interpreter, libraries));
	*binary = g_strdup(process_mapping(process, interpreter)->path);
	runtime_detach(process);
	process_close(process);
	kill(pid, SIGKILL);
	waitpid(pid, NULL, 0);
	fclose(printed);
	return g_strsplit(g_strchomp(line), " ", 0);
}

/* jit.vmdef has the names of LuaJIT's source, where vmtop has those that a program would use. */
static char *as_in_vmdef(const char *name)
{
	static const char *const prefixes[][2] = {
		{ "_G.", "" },
		{ "file:", "io.method." },
		{ "cdata.", "ffi.meta." },
		{ "clib:", "ffi.clib." },
		{ "callback:", "ffi.callback." },
		{ "buffer:", "buffer.method." },
		{ "string.buffer.", "buffer." },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(prefixes); i++)
		if (g_str_has_prefix(name, prefixes[i][0]))
			return g_strconcat(prefixes[i][1], name + strlen(prefixes[i][0]), NULL);
	return g_strdup(name);
}

START_TEST(every_id_has_luajits_own_name_and_no_two_are_shown_alike)
{
	static struct lj_libraries libraries;
	g_autofree char *binary = NULL;
	g_auto(GStrv) truth = read_names(builds[_i], &libraries, &binary);
	g_autoptr(GHashTable) shown = g_hash_table_new(g_str_hash, g_str_equal);
	guint count = g_strv_length(truth);

	ck_assert_uint_gt(count, 190);
	for (guint id = LJ_ID_C + 1; id < LJ_BUILTIN_IDS; id++) {
		g_autofree char *name = as_in_vmdef(libraries.names[id].full);

		ck_assert_str_eq(name, id < count ? truth[id] : "");
		ck_assert(id >= count || g_hash_table_add(shown, libraries.names[id].shown));
	}
	ck_assert(g_hash_table_contains(shown, "find") && g_hash_table_contains(shown, "io.type"));
}
END_TEST

/* The sanitizers are the judges of this, along with the end of each name. */
START_TEST(damaged_scripts_are_read_within_their_bounds)
{
	static struct lj_libraries libraries;
	g_autofree char *binary = NULL, *contents = NULL;
	g_autoptr(GRand) random = g_rand_new_with_seed(_i);
	const char *base;
	size_t size;

	g_strfreev(read_names(builds[_i], &libraries, &binary));
	ck_assert(g_file_get_contents(binary, &contents, &size, NULL));
	base = memmem(contents, size, "Fassert\xc3nil", strlen("Fassert\xc3nil"));
	ck_assert_ptr_nonnull(base);
	for (int round = 0; round < 100; round++) {
		int length = g_rand_int_range(random, 1, 4096);
		g_autofree uint8_t *bytes = g_memdup2(base - 3, length);

		for (int i = 0; i < round % 10; i++)
			bytes[g_rand_int_range(random, 0, length)] = g_rand_int(random);
		libraries = (struct lj_libraries){};
		lj_libraries_parse(bytes, length, &libraries);
		for (int id = 0; id < LJ_BUILTIN_IDS; id++)
			g_assert_nonnull(memchr(libraries.names[id].full, 0, LJ_BUILTIN_NAME_MAX));
	}
}
END_TEST

int main(void)
{
	const TTest *const tests[] = { every_id_has_luajits_own_name_and_no_two_are_shown_alike,
				       damaged_scripts_are_read_within_their_bounds, NULL };

	return run_unit_tests(__FILE__, tests, G_N_ELEMENTS(builds));
}
