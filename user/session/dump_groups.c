// SPDX-License-Identifier: GPL-2.0-only
/* Groups a dump's coroutines by stack. */
#include "session/dump.h"

struct grouping {
	struct profile *profile;
	GArray *groups;
	GHashTable *places; /* 1 + the index of each group */
};

static void add_coroutine(void *client, uint64_t address, enum coroutine_kind kind,
			  const struct sample *sample)
{
	struct grouping *grouping = client;
	uint32_t bucket = profile_sample_bucket(grouping->profile, sample);
	struct dump_group group = { kind,
				    profile_bucket_at(grouping->profile, bucket)->labels.stack, 0,
				    address };
	void *key = GSIZE_TO_POINTER((size_t)group.stack * COROUTINE_KINDS + kind);
	guint place = GPOINTER_TO_UINT(g_hash_table_lookup(grouping->places, key));

	if (!place) {
		place = g_array_append_val(grouping->groups, group)->len;
		g_hash_table_insert(grouping->places, key, GUINT_TO_POINTER(place));
	}
	g_array_index(grouping->groups, struct dump_group, place - 1).count++;
}

static int largest_first(const void *a, const void *b)
{
	uint32_t first = ((const struct dump_group *)a)->count;
	uint32_t second = ((const struct dump_group *)b)->count;

	return (first < second) - (first > second);
}

static void add_groups(struct dump *dump, struct dump_process *dumped)
{
	struct process *process = dumped->process;
	const struct inspector *inspector = process->runtime->inspector;
	g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);
	struct grouping grouping = { dump->profile, NULL, places };

	if (!inspector || !inspector->each_coroutine)
		return dump_note(dump,
				 "vmtop cannot list the coroutines of process %d, which is %s.",
				 process->pid, process->runtime->name);
	grouping.groups = dumped->groups = g_array_new(FALSE, FALSE, sizeof(struct dump_group));
	if (!inspector->each_coroutine(process, dumped->records, add_coroutine, &grouping))
		dump_note(
			dump,
			"The heap of process %d kept changing while it was read, so coroutines may be missing. Try again.",
			process->pid);
	g_array_sort(dumped->groups, largest_first);
}

void dump_add_coroutines(struct dump *dump)
{
	for (guint i = 0; i < dump->processes->len; i++)
		add_groups(dump, dump->processes->pdata[i]);
}
