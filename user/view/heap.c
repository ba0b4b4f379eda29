// SPDX-License-Identifier: GPL-2.0-only
#include "view/heap.h"

#include "format/text.h"

#include <inttypes.h>
#include <stdlib.h>

#define PROGRESS_NS (200 * NSEC_PER_MSEC)
#define ERASE_LINE "\r\033[K"

/* Columns that are all blank are not shown. */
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
	const struct selection *nothing; /* a table needs one */
	struct heap_vm sum;
	FILE *out;
};

static char *change_text(int64_t bytes)
{
	g_autofree char *size = value_text(UNIT_BYTES, llabs(bytes));

	return g_strconcat(bytes > 0 ? "+" : bytes ? "-" : "", size, NULL);
}

static const char *growth_cell(const struct page *page, struct table *table, int64_t growth)
{
	g_autofree char *text = change_text(growth);

	return page->heap->earlier ? table_text(table, "%11s", text) : NULL;
}

static void write_table(const struct page *page, const struct table *table)
{
	fputc('\n', page->out);
	text_write_table(table, page->out);
}

static void write_holders(const struct page *page, unsigned int limit)
{
	const struct heap *heap = page->heap;
	g_autoptr(table_t) table =
		table_new(page->nothing, NULL, heap->earlier ? "Holders that changed" : "Holders",
			  holder_columns);

	table->limit = limit;
	table->empty = "None.";
	for (guint i = 0; i < heap->holders->len; i++) {
		const struct heap_holder *holder = heap_holder_at(heap, i);
		union cell *cell;

		if (heap->earlier && !holder->growth)
			continue;
		cell = table_add(table, i, NULL)->cells;
		cell++->text = growth_cell(page, table, holder->growth);
		cell++->integer = holder->bytes;
		cell++->number = percent(holder->bytes, page->sum.total);
		cell++->integer = holder->objects;
		cell++->integer = heap->vms->len > 1 ? holder->vms : NO_CELL;
		cell++->text = holder->type;
		cell->text =
			holder->is_new ? table_text(table, "%s (new)", holder->path) : holder->path;
	}
	write_table(page, table);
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

static void write_types(const struct page *page)
{
	g_autoptr(table_t) table = table_new(page->nothing, NULL, "Types", type_columns);
	int64_t rest = heap_unattributed(&page->sum);

	for (guint i = 0; i < page->heap->types->len; i++)
		add_type(page, table, heap_type_at(page->heap, i));
	if (rest)
		add_type(page, table,
			 &(struct heap_type){ rest > 0 ? "(unattributed)" :
							 "(counted beyond the total)",
					      NO_CELL, llabs(rest) });
	write_table(page, table);
}

static void write_vms(const struct page *page)
{
	g_autoptr(table_t) table = table_new(page->nothing, NULL, "VMs", vm_columns);

	for (guint i = 0; i < page->heap->vms->len; i++) {
		const struct heap_vm *vm = heap_vm_at(page->heap, i);
		union cell *cell = table_add(table, i, NULL)->cells;

		cell++->integer = vm->pid;
		cell++->text = vm->command;
		cell++->text = table_text(table, "0x%" PRIx64, vm->address);
		cell++->integer = vm->total;
		cell++->integer = vm->garbage;
		cell->integer = vm->changed;
	}
	write_table(page, table);
}

static void say(const struct page *page, const char *format, ...) G_GNUC_PRINTF(2, 3);

static void say(const struct page *page, const char *format, ...)
{
	g_autofree char *sentence = NULL;
	va_list arguments;

	va_start(arguments, format);
	sentence = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	text_write_sentence(sentence, page->out);
}

static void write_size(const struct page *page)
{
	const struct heap_vm *first = heap_vm_at(page->heap, 0), *sum = &page->sum;
	g_autofree char *total = value_text(UNIT_BYTES, sum->total);
	g_autofree char *live = value_text(UNIT_BYTES, sum->counted - sum->garbage);
	g_autofree char *garbage = value_text(UNIT_BYTES, sum->garbage);
	g_autofree char *whose = page->heap->vms->len > 1 ?
					 g_strdup_printf("%u VMs", page->heap->vms->len) :
					 g_strdup_printf("%s (pid %d)", first->command, first->pid);

	say(page, "Heap of %s: %s. The census counted %.1f%% of that: %s in use, %s of garbage.",
	    whose, total, percent(sum->counted, sum->total), live, garbage);
}

static void write_change(const struct page *page)
{
	const struct heap_vm *sum = &page->sum;
	g_autofree char *drift = change_text((int64_t)(sum->total_after - sum->total));
	g_autofree char *changed = count_text(sum->changed);

	if (!sum->ran && !sum->changed)
		say(page, "Read in %.2f s, during which nothing changed.", sum->seconds);
	else
		say(page,
		    "Read in %.2f s while it ran: its size changed by %s, and %s object%s freed or resized under the census.",
		    sum->seconds, drift, changed, sum->changed == 1 ? " was" : "s were");
	if (sum->cut_short)
		say(page,
		    "It changed too much to be read to the end, so these figures are partial: try again.");
}

static void write_since(const struct page *page)
{
	const struct heap *earlier = page->heap->earlier;
	g_autoptr(GDateTime) time = g_date_time_new_from_unix_local(earlier->time);
	g_autofree char *when = time ? g_date_time_format(time, "%F %T") : NULL;
	g_autofree char *growth = change_text((int64_t)(page->sum.total - heap_sum(earlier).total));

	say(page, "Since %s, %" PRId64 " s before: %s, garbage included.",
	    when ?: "the earlier census", page->heap->time - earlier->time, growth);
}

void heap_write_text(const struct heap *heap, unsigned int limit, FILE *out)
{
	g_autoptr(profile_t) profile = profile_new();
	g_autoptr(selection_t) nothing = selection_new(profile, &(struct filter){});
	struct page page = { heap, nothing, heap_sum(heap), out };

	write_size(&page);
	write_change(&page);
	if (heap->earlier)
		write_since(&page);
	write_holders(&page, limit);
	write_types(&page);
	if (heap->vms->len > 1)
		write_vms(&page);
}

static uint64_t progress_due_ns;
static bool progress_is_shown;

void heap_show_progress(const struct heap_vm *vm)
{
	uint64_t now = monotonic_ns();

	if (now < progress_due_ns)
		return;
	if (progress_due_ns) {
		g_autofree char *total = value_text(UNIT_BYTES, vm->total);

		fprintf(stderr, ERASE_LINE "Reading the heap of process %d: %.0f%% of %s", vm->pid,
			MIN(percent(vm->counted, vm->total), 100), total);
		progress_is_shown = true;
	}
	progress_due_ns = now + PROGRESS_NS;
}

void heap_hide_progress(void)
{
	if (progress_is_shown)
		fputs(ERASE_LINE, stderr);
	progress_is_shown = false;
	progress_due_ns = 0;
}
