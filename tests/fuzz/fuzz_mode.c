// SPDX-License-Identifier: GPL-2.0-only
/* Any mode is refused with a reason, or gives a report. */
#include "small_selection.h"
#include "format/text.h"
#include "view/mode/mode.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size), *output = NULL;
	g_autoptr(GError) error = NULL;
	g_autoptr(report_t) report = NULL;
	struct view_options options = VIEW_DEFAULTS;
	struct mode mode;
	FILE *out;

	if (!mode_parse(&mode, text ?: "", &error)) {
		g_assert(error->code == STATUS_USAGE);
		return 0;
	}
	options.mode = &mode;
	report = report_new(small_selection(), &mode_view, &options, NULL);
	out = open_memstream(&output, &size);
	if (!mode_format.write(report, out, NULL))
		abort();
	fclose(out);
	g_assert(size || mode.min_percent > 16);
	return 0;
}
