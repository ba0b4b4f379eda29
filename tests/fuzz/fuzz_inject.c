// SPDX-License-Identifier: GPL-2.0-only
/* Any perf.data is refused with a message, or rewritten within bounds. */
#include "format/perf/inject.h"

#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(GError) error = NULL;
	struct injection *injection = injection_new(data, size, NULL, &error);
	size_t written_size;
	char *written;
	FILE *out;

	if (!injection) {
		g_assert_nonnull(error);
		return 0;
	}
	out = open_memstream(&written, &written_size);
	injection_write(injection, "/symbols", out);
	fclose(out);
	g_assert_cmpmem(written, 8, data, 8);
	injection_free(injection);
	free(written);
	return 0;
}
