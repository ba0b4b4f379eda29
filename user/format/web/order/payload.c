// SPDX-License-Identifier: GPL-2.0-only
#include "format/web/order/order.h"

#include "base/short_forms.h"

#include <inttypes.h>
#include <zlib.h>

static void free_column(void *column)
{
	g_string_free(column, TRUE);
}

struct payload *payload_new(const struct selection *selection)
{
	struct payload *payload = g_new(struct payload, 1);
	json_t *parts = json_array();

	for (unsigned int part = 0; selection->has_states && part < PARTS; part++)
		json_array_append_new(parts, json_pack("{ss ss}", "name", part_name(part), "colour",
						       part_colour(part)));
	*payload = (struct payload){
		.selection = selection,
		.object = json_pack("{ss so ss s[]}", "unit", unit_name(selection->profile->unit),
				    "parts", parts, "mixed", MIXED_COLOUR, "names"),
		.name_ids = g_hash_table_new(NULL, NULL),
		.columns = g_ptr_array_new_with_free_func(free_column),
	};
	return payload;
}

static json_t *list_forms(const char *text, bool is_label)
{
	g_auto(GStrv) forms = NULL;
	json_t *list;

	if (!is_label)
		return json_pack("[s]", text);
	forms = short_forms(text);
	list = json_array();
	for (char **form = forms; *form; form++)
		json_array_append_new(list, json_string(*form));
	return list;
}

guint payload_name(struct payload *payload, const char *text, bool is_label, const char *colour)
{
	json_t *names = json_object_get(payload->object, "names");
	void *id;

	if (!g_hash_table_lookup_extended(payload->name_ids, text, NULL, &id)) {
		id = GSIZE_TO_POINTER(json_array_size(names));
		g_hash_table_insert(payload->name_ids, (char *)text, id);
		json_array_append_new(names,
				      json_pack("{so ss*}", "forms", list_forms(text, is_label),
						"colour", colour));
	}
	return GPOINTER_TO_UINT(id);
}

GString *payload_column(struct payload *payload, const char *key)
{
	GString *column = g_string_new(NULL);

	g_string_printf(column, "\"%s\":[", key);
	g_ptr_array_add(payload->columns, column);
	return column;
}

void column_add(GString *column, int64_t number)
{
	char text[sizeof(",-9223372036854775808")];

	g_snprintf(text, sizeof(text), ",%" PRId64, number);
	g_string_append(column, text + (column->str[column->len - 1] == '['));
}

static char *pack(const GString *json)
{
	uLongf size = compressBound(json->len);
	g_autofree Bytef *packed = g_malloc(size);

	if (compress(packed, &size, (const Bytef *)json->str, json->len) != Z_OK)
		g_error("out of memory");
	return g_base64_encode(packed, size);
}

void payload_finish(struct payload *payload, const char *id, FILE *out)
{
	g_autofree char *members = json_dumps(payload->object, JSON_COMPACT | JSON_EMBED);
	g_autoptr(GString) json = g_string_new("{");
	g_autofree char *packed = NULL;

	for_each_pointer(const GString, column, payload->columns)
		g_string_append(g_string_append(json, column->str), "],");
	g_string_append_c(g_string_append(json, members), '}');
	packed = pack(json);
	fprintf(out, "<script type=\"text/plain\" id=\"%s\">%s</script>\n", id, packed);
	json_decref(payload->object);
	g_hash_table_unref(payload->name_ids);
	g_ptr_array_unref(payload->columns);
	g_free(payload);
}
