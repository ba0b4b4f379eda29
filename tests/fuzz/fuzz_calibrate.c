// SPDX-License-Identifier: GPL-2.0-only
/* Calibration refuses memory that lies, or gives a layout that the kernel would accept. */
#include "hostile_process.h"
#include "runtime/luajit/layout/build.h"

static struct victim {
	const char *program;
	struct process *process;
	struct lj_found vm;
} victims[] = { { "luajit" }, { "tarantool" } };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct victim *victim = &victims[size % G_N_ELEMENTS(victims)];
	g_autoptr(GError) error = NULL;
	g_autoptr(GArray) found = NULL;
	struct lj_build build;

	if (!victim->process) {
		victim->process = process_open(hostile_start(victim->program, "zones.lua"), NULL);
		g_assert_true(process_read_maps(victim->process, NULL));
		found = lj_scan(victim->process);
		/* A scan gives candidates. As when attaching, calibration says which are VMs. */
		for (guint i = found->len; i--;)
			if (!lj_calibrate(victim->process,
					  &g_array_index(found, struct lj_found, i), &build, NULL))
				g_array_remove_index(found, i);
		g_assert_cmpuint(found->len, ==, 1);
		victim->vm = g_array_index(found, struct lj_found, 0);
	}
	hostile_use(data, size);
	if (lj_calibrate(victim->process, &victim->vm, &build, &error))
		g_assert_true(lj_layout_in_range(&build.layout));
	else
		g_assert_nonnull(error);
	g_array_unref(lj_scan(victim->process));
	hostile_use(NULL, 0);
	return 0;
}
