// SPDX-License-Identifier: GPL-2.0-only
/* Builds the JSON object of one check, with its text made safe for a terminal. */
#include "base/text.h"
#include "cmd/doctor/doctor.h"

json_t *doctor_add(json_t *checks, const char *name, const char *remedy, const char *format, ...)
{
	g_autofree char *command = remedy ? text_clean(remedy, G_MAXSIZE) : NULL;
	g_autofree char *detail = NULL, *clean = NULL;
	va_list arguments;
	json_t *check;

	va_start(arguments, format);
	detail = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	clean = text_clean(g_strdelimit(detail, "\n", ' '), G_MAXSIZE);
	check = json_pack("{ss sb ss ss?}", "name", name, "ok", !remedy, "detail", clean, "remedy",
			  command);
	json_array_append_new(checks, check);
	return check;
}
