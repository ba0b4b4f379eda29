// SPDX-License-Identifier: GPL-2.0-only
/* The share of each source file, for the first page of a target that has no zones. */
#include "screen/screen.h"

#include "base/short_forms.h"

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

/*
 * The function that a bucket counts for. Builtins and C code count for the code that called them,
 * but loading a module is that module's cost, and not its loader's.
 */
static uint32_t owner_of(const struct profile *profile, const struct bucket *bucket)
{
	for_each_caller(at, profile, bucket_lacks_top(profile, bucket) ? 0 : bucket->labels.stack) {
		uint32_t id = stack_frame(profile, at)->function;
		const struct function *function = function_of(profile, id);

		if (function->kind == FUNCTION_SOURCE || loaded_subject(function->name))
			return id;
	}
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

	table->empty = table_text(table, "No %s.", profile_items(selection->profile));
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
