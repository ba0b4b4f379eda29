// SPDX-License-Identifier: GPL-2.0-only
/*
 * Any perf.data is refused with a message, or rewritten within bounds: by itself, and with captures
 * that are made up to fit most of its samples.
 */
#include "format/perf/inject.h"
#include "format/perf/perf_data.h"
#include "reading.h"

#include <stdlib.h>

static bool make_up_capture(void *captures, const struct perf_record *record,
			    const struct perf_sample *sample, GError **error)
{
	static struct sample made_up = { .zones = { "outer", "inner" } };
	uint64_t lot = sample ? sample->time / 7 : 0;

	if (lot % 5 == 0)
		return true;
	made_up.labels = (struct labels){ .pid = sample->pid,
					  .tid = sample->tid,
					  .state = lot % (STATE_UNKNOWN + 1) };
	made_up.ip = perf_sample_user_ip(sample);
	made_up.zone_count = lot % 3;
	made_up.frame_count = lot % 11 ? lot % 4 : PROFILE_MAX_FRAMES;
	for (unsigned int i = 0; i < made_up.frame_count; i++, lot /= 2) {
		enum function_kind kind = lot % (FUNCTION_MARKER + 1);

		made_up.frames[i] = (struct sample_frame){
			{ lot % 2 ? "name" : "", "/srv/callers.lua", lot % 17, kind },
			lot % 13,
			.has_alias = lot % 3,
			.address = kind == FUNCTION_NATIVE ? lot : 0,
		};
	}
	captures_add(captures, &made_up, sample->time - 1);
	return true;
}

static void inject(const uint8_t *data, size_t size, struct captures *captures)
{
	g_autoptr(GError) error = NULL;
	g_autoptr(injection_t) injection = injection_new(data, size, captures, &error);
	size_t written_size;
	char *written;
	FILE *out;

	if (!injection) {
		g_assert_nonnull(error);
		return;
	}
	out = open_memstream(&written, &written_size);
	injection_write(injection, captures ? NULL : "/symbols", out);
	fclose(out);
	g_assert_cmpmem(written, 8, data, 8);
	if (captures)
		fuzz_reader("perf.data", (const uint8_t *)written, written_size);
	free(written);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autoptr(captures_t) captures = captures_new("/dev/shm/perf.data");
	g_auto(perf_data_t) parsed = {};

	if (perf_data_parse(&parsed, data, size, NULL))
		perf_data_walk(&parsed, make_up_capture, captures, NULL);
	inject(data, size, NULL);
	inject(data, size, captures);
	return 0;
}
