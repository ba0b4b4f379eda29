// SPDX-License-Identifier: GPL-2.0-only
/* A report as a recording: the part of the profile that the filters keep. */
#include "format/format.h"
#include "view/view.h"

static bool write_pprof(const struct report *report, FILE *out, GError **error)
{
	g_autoptr(profile_t) kept = selection_extract(report->selection);

	return pprof_write(kept, out, error);
}

static const struct report_format pprof_format = {
	.name = "pprof",
	.suffix = ".pb.gz",
	.binary = true,
	.stacks_only = true,
	.write = write_pprof,
};
REGISTER(report_formats, pprof_format);
