// SPDX-License-Identifier: GPL-2.0-only
/* The share of each source file, for the first page of a target that has no zones. */
#include "screen/screen.h"

#include <string.h>

enum {
	SHARE,
	BAR,
	NAME
};

static const struct column columns[] = { [SHARE] = { "share", "Share", COLUMN_PERCENT },
					 [BAR] = { "states", "States", COLUMN_MIX },
					 [NAME] = { "name", "Module", COLUMN_NAME },
					 {} };

/* The function that a bucket counts for: builtins and C code count for the code that called them. */
static uint32_t owner_of(const struct profile *profile, const struct bucket *bucket)
{
	uint32_t stack = source_stack(profile, bucket->labels.stack);

	if (stack && !bucket_lacks_top(profile, bucket))
		return stack_frame(profile, stack)->function;
	if (bucket->labels.state == VMTOP_HOST)
		return HOST_FUNCTION;
	return bucket_function(profile, bucket);
}

/* A package's own file has the same name in every package, so its folder is shown too. */
static const char *module_name(struct function_labels *labels, uint32_t function)
{
	const char *path = function_mapped_file(labels, function);
	const char *name = function_short_file(labels, function);
	const char *folder;

	if (!g_str_equal(name, "init.lua") && !g_str_equal(name, "__init__.py"))
		return name;
	folder = g_strrstr_len(path, MAX((gssize)(strlen(path) - strlen(name)) - 1, 0), "/");
	return folder ? folder + 1 : path;
}

struct table *modules_table(const struct selection *selection)
{
	struct table *table = view_table(selection, NULL, "Modules", columns);

	table->empty = "No samples.";
	for_each_bucket(bucket, selection) {
		uint32_t function = owner_of(selection->profile, bucket);
		const char *name = module_name(selection->labels, function);
		struct row *row;

		if (!*name)
			name = function_label(selection->labels, function);
		row = table_row_for(table, NULL, row_id_of_text(0, name));
		row->subject = function;
		row->cells[NAME].text = name;
		tally_add(&row->tally, bucket);
		row->cells[SHARE].number = percent(row->tally.value, table->whole);
	}
	table_sort(table, NAME, false);
	table_sort(table, SHARE, false);
	return table;
}
