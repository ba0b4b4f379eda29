// SPDX-License-Identifier: GPL-2.0-only
/* The capture and the naming of Nim's frames over memory that lies, and Nim's symbols. */
#include "chain_victim.h"
#include "runtime/nim/nim.h"

static struct victim victims[] = {
	{ { "tests/nim-program 1 --threads:off", "gc", "100000" } },
	{ { "tests/nim-program 2 --threads:on", "deep", "100000" } },
	{ { "tests/nim-program 1 -d:release", "gc", "100000" } },
};

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
	for (size_t i = 0; i < G_N_ELEMENTS(victims); i++) {
		char **program = &victims[i].command[0];
		int status = -1;

		g_spawn_command_line_sync(*program, program, NULL, &status, NULL);
		g_assert_cmpint(status, ==, 0);
		g_strchomp(*program);
	}
	return 0;
}

static void capture(struct vmtop_probe *probe, const struct vmtop_config *target)
{
	vmtop_nim_capture(probe, &target->nim, target->flags);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *symbol = g_strndup((const char *)data, size);
	g_autofree char *name = NULL, *file = NULL;

	if (!size)
		return 0;
	if (nim_demangle(symbol, true, &name, &file))
		g_assert_true(name && g_str_has_suffix(file, ".nim"));
	victim_exercise(&victims[data[0] % G_N_ELEMENTS(victims)], data, size, capture);
	return 0;
}
