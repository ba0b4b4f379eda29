// SPDX-License-Identifier: GPL-2.0-only
/* The report of a heap census: its size, what holds the memory, and the types of its objects. */
#include "profile/heap/heap.h"

#include "view/view.h"

#include <inttypes.h>
#include <stdlib.h>

/* The Growth column is blank, and so not shown, unless there is an earlier census. */
static const struct column holder_columns[] = {
	{ "growth", "     Growth", COLUMN_TEXT }, { "bytes", "Bytes", COLUMN_BYTES },
	{ "share", "Share", COLUMN_PERCENT },	  { "objects", "Objects", COLUMN_COUNT },
	{ "vms", "VMs", COLUMN_COUNT },		  { "type", "Type", COLUMN_TEXT },
	{ "path", "Path", COLUMN_NAME },	  {}
};

static const struct column type_columns[] = { { "growth", "     Growth", COLUMN_TEXT },
					      { "bytes", "Bytes", COLUMN_BYTES },
					      { "share", "Share", COLUMN_PERCENT },
					      { "count", "Count", COLUMN_COUNT },
					      { "garbage", "Garbage", COLUMN_BYTES },
					      { "type", "Type", COLUMN_NAME },
					      {} };

static const struct column vm_columns[] = { { "pid", "PID", COLUMN_ID },
					    { "command", "Command", COLUMN_NAME },
					    { "address", "VM", COLUMN_TEXT },
					    { "total", "Bytes", COLUMN_BYTES },
					    { "garbage", "Garbage", COLUMN_BYTES },
					    { "changed", "Changed", COLUMN_COUNT },
					    {} };

struct page {
	const struct heap *heap;
	struct heap_vm sum;
	struct report *report;
};

static char *change_text(int64_t bytes)
{
	const char *sign = bytes > 0 ? "+" : "-";

	return g_strconcat(bytes ? sign : "", BYTES_TEXT(llabs(bytes)), NULL);
}

static const char *growth_cell(const struct page *page, struct table *table, int64_t growth)
{
	g_autofree char *text = change_text(growth);

	return page->heap->earlier ? table_text(table, "%11s", text) : NULL;
}

static void add_holders(const struct page *page, unsigned int limit)
{
	const struct heap *heap = page->heap;
	struct table *table =
		table_new(NULL, heap->earlier ? "Holders that changed" : "Holders", holder_columns);

	table->empty = "None.";
	for_each_item(const struct heap_holder, holder, heap->holders) {
		union cell *cell;

		if (heap->earlier && !holder->growth)
			continue;
		cell = table_add(table, table->rows->len, NULL)->cells;
		cell++->text = growth_cell(page, table, holder->growth);
		cell++->integer = holder->bytes;
		cell++->number = percent(holder->bytes, page->sum.total);
		cell++->integer = holder->objects;
		cell++->integer = heap->vms->len > 1 ? holder->vms : NO_CELL;
		cell++->text = holder->type;
		cell->text =
			holder->is_new ? table_text(table, "%s (new)", holder->path) : holder->path;
	}
	report_add(page->report, table, limit);
}

static void add_type(const struct page *page, struct table *table, const struct heap_type *type)
{
	union cell *cell = table_add(table, table->rows->len, NULL)->cells;

	cell++->text = type->count == NO_CELL ? NULL : growth_cell(page, table, type->growth);
	cell++->integer = type->bytes;
	cell++->number = percent(type->bytes, page->sum.total);
	cell++->integer = type->count;
	cell++->integer = type->garbage_bytes ?: NO_CELL;
	cell->text = type->name;
}

static void add_types(const struct page *page)
{
	struct table *table = table_new(NULL, "Types", type_columns);
	int64_t rest = heap_unattributed(&page->sum);

	for_each_item(const struct heap_type, type, page->heap->types)
		add_type(page, table, type);
	if (rest)
		add_type(page, table,
			 &(struct heap_type){ rest > 0 ? "(unattributed)" :
							 "(counted beyond the total)",
					      NO_CELL, llabs(rest) });
	report_add(page->report, table, 0);
}

static void add_vms(const struct page *page)
{
	struct table *table = table_new(NULL, "VMs", vm_columns);

	for_each_item(const struct heap_vm, vm, page->heap->vms) {
		union cell *cell = table_add(table, table->rows->len, NULL)->cells;

		cell++->integer = vm->pid;
		cell++->text = vm->command;
		cell++->text = table_text(table, "0x%" PRIx64, vm->address);
		cell++->integer = vm->total;
		cell++->integer = vm->garbage;
		cell->integer = vm->changed;
	}
	report_add(page->report, table, 0);
}

static void say_size(const struct page *page)
{
	const struct heap_vm *first = heap_vm_at(page->heap, 0), *sum = &page->sum;
	g_autofree char *whose = page->heap->vms->len > 1 ?
					 g_strdup_printf("%u VMs", page->heap->vms->len) :
					 g_strdup_printf("%s (pid %d)", first->command, first->pid);

	report_say(page->report,
		   "Heap of %s: %s. The census counted %.1f%% of that: %s in use, %s of garbage.",
		   whose, BYTES_TEXT(sum->total), percent(sum->counted, sum->total),
		   BYTES_TEXT(sum->counted - sum->garbage), BYTES_TEXT(sum->garbage));
}

static void say_change(const struct page *page)
{
	const struct heap_vm *sum = &page->sum;
	g_autofree char *drift = change_text((int64_t)(sum->total_after - sum->total));

	if (!sum->ran && !sum->changed)
		report_say(page->report, "Read in %.2f s, during which nothing changed.",
			   sum->seconds);
	else
		report_say(
			page->report,
			"Read in %.2f s while it ran: its size changed by %s, and %s object%s freed or resized under the census.",
			sum->seconds, drift, COUNT_TEXT(sum->changed),
			sum->changed == 1 ? " was" : "s were");
	if (sum->cut_short)
		report_say(
			page->report,
			"It changed too much to be read to the end, so these figures are partial: try again.");
}

static void say_since(const struct page *page)
{
	const struct heap *earlier = page->heap->earlier;
	g_autoptr(GDateTime) time = g_date_time_new_from_unix_local(earlier->time);
	g_autofree char *when = time ? g_date_time_format(time, "%F %T") : NULL;
	g_autofree char *growth = change_text((int64_t)(page->sum.total - heap_sum(earlier).total));

	report_say(page->report, "Since %s, %" PRId64 " s before: %s, garbage included.",
		   when ?: "the earlier census", page->heap->time - earlier->time, growth);
}

struct report *heap_report(const struct heap *heap, unsigned int limit)
{
	struct page page = { heap, heap_sum(heap), report_new(NULL, NULL, &VIEW_DEFAULTS, NULL) };

	say_size(&page);
	say_change(&page);
	if (heap->earlier)
		say_since(&page);
	add_holders(&page, limit);
	add_types(&page);
	if (heap->vms->len > 1)
		add_vms(&page);
	return page.report;
}
