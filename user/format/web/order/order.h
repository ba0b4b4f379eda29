/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The parts of an HTML page that go by time: narrowing the flame graph to a stretch, and the flame
 * chart. Scripts draw both, from data whose size has a bound however long the profile is.
 */
#ifndef FORMAT_WEB_ORDER_ORDER_H
#define FORMAT_WEB_ORDER_ORDER_H

#include "format/web/web.h"

/* What goes under the timeline. It stays hidden unless the script runs. */
void stretch_write_controls(FILE *out);

/* The data and the script for a timeline whose bars are @step_ms long. After the flame graph. */
void stretch_write(const struct report *report, uint32_t step_ms, FILE *out);

/* A section with its data and script, unless the profile has no tracks. After stretch_write(). */
void chart_write(const struct selection *selection, FILE *out);

/*
 * A payload is a JSON object for a script, which unpack() in payload.js reads. It is deflated and in
 * base64, so no text of a target ever meets the HTML parser. It has "unit", "parts", "mixed" and
 * "names", and whatever its writer adds.
 */
struct payload {
	const struct selection *selection;
	json_t *object;
	GHashTable *name_ids;
	GPtrArray *columns;
};

struct payload *payload_new(const struct selection *selection);

/*
 * The index in "names" of @text, which must stay at its address. A function's label gets its short
 * forms. The @colour may be NULL.
 */
guint payload_name(struct payload *payload, const char *text, bool is_label, const char *colour);

/* Starts an array of integers, which is kept as text and not as a tree. */
GString *payload_column(struct payload *payload, const char *key);
void column_add(GString *column, int64_t number);

/* Writes the element with the id @id, and frees the payload. */
void payload_finish(struct payload *payload, const char *id, FILE *out);

#endif
