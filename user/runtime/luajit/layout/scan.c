// SPDX-License-Identifier: GPL-2.0-only
/* Finds VMs by content: a main thread lies just before the global state that it points at. */
#include "runtime/luajit/layout/build.h"

#include <limits.h>
#include <string.h>
#include <vmtop/luajit/frame.h>

#define PAGES_AT_ONCE 1024 /* the most ranges that one read takes */
#define FULL_PAGES_AT_ONCE 64
#define CHEAP_PAGES 8192

/* The built-in allocator puts the VM right after its own state, at the start of a page. */
#define USUAL_FIRST 0x360
#define USUAL_SIZE 0x60
#define THREAD_HEAD 24 /* up to and with the reference to the global state */

struct scan {
	struct process *process;
	GArray *found;
	size_t offset, size; /* the part of each page to read */
	size_t batch, count, pages_seen;
	struct iovec pages[PAGES_AT_ONCE];
	uint8_t bytes[FULL_PAGES_AT_ONCE * VMTOP_PAGE_SIZE + THREAD_HEAD];
};

bool lj_usual_place(uint64_t main_thread)
{
	return main_thread % VMTOP_PAGE_SIZE - USUAL_FIRST <= USUAL_SIZE - THREAD_HEAD;
}

static void consider(struct scan *scan, uint64_t address, bool gc64)
{
	const struct lj_layout mode = { .gc64 = gc64 }, *layout = &mode;
	struct lj_found vm = { .main_thread = address, .gc64 = gc64 };
	uint8_t head[THREAD_HEAD], global[512 + 8] = {};

	if (!process_read(scan->process, head, address, sizeof(head)))
		return;
	vm.global = lj_ref(layout, lj_load(head + LJ_THREAD_GLOBAL(layout)));
	if (head[LJ_OBJECT_TYPE(layout)] != LJ_THREAD || vm.global - address < 48 ||
	    vm.global - address > 256 || !process_read(scan->process, global, vm.global, 512))
		return;
	for (size_t at = 0; at < 512; at += LJ_REF_SIZE(layout)) {
		if (lj_ref(layout, lj_load(global + at)) == address) {
			g_array_append_val(scan->found, vm);
			return;
		}
	}
}

static void search_bytes(struct scan *scan, const uint8_t *bytes, uint64_t address, size_t size)
{
	/* The type byte and the one after it, as the second and third bytes of a word. */
	const uint64_t mark = LJ_THREAD | 1 << 8;

	for (size_t at = 0; at < size; at += 8) {
		uint64_t word = lj_load(bytes + at);

		/* The pointer's low byte may be in the next page: consider() reads it afresh. */
		if (G_UNLIKELY((word >> 8 & 0xffff) == mark) &&
		    (at + 16 > size || lj_load(bytes + at + 8) - (address + at) <= 256))
			consider(scan, address + at - 8, true);
		if (G_UNLIKELY((word >> 40 & 0xffff) == mark) &&
		    (at + 16 > size || (uint32_t)lj_load(bytes + at + 8) - (address + at) <= 256))
			consider(scan, address + at, false);
	}
}

static void search_batch(struct scan *scan)
{
	for (size_t first = 0; first < scan->count;) {
		struct iovec to = { scan->bytes, (scan->count - first) * scan->size };
		ssize_t size = process_gather(scan->process, &to, 1, scan->pages + first,
					      scan->count - first);
		size_t read = MAX(size, 0) / scan->size;

		for (size_t i = 0; i < read; i++)
			search_bytes(scan, scan->bytes + i * scan->size,
				     GPOINTER_TO_SIZE(scan->pages[first + i].iov_base), scan->size);
		first += read + 1;
	}
	scan->count = 0;
}

/* Untouched pages are skipped: they hold nothing, and reading them would map them. */
static void search_mapping(struct scan *scan, const struct mapping *mapping)
{
	bool touched[16384];

	for (uint64_t page = mapping->start / VMTOP_PAGE_SIZE, end = mapping->end / VMTOP_PAGE_SIZE;
	     page < end;) {
		size_t count = MIN(G_N_ELEMENTS(touched), end - page);

		if (!scan->process->source->touched_pages(scan->process, page * VMTOP_PAGE_SIZE,
							  count, touched))
			return;
		for (size_t i = 0; i < count; i++, page++) {
			if (!touched[i])
				continue;
			scan->pages_seen++;
			scan->pages[scan->count++] = (struct iovec){
				GSIZE_TO_POINTER(page * VMTOP_PAGE_SIZE + scan->offset), scan->size
			};
			if (scan->count == scan->batch)
				search_batch(scan);
		}
	}
}

static void search_process(struct scan *scan, bool full)
{
	/* Sanitizers and some runtimes reserve terabytes; walking their page tables takes minutes. */
	const uint64_t mapping_max = 256ULL << 30;
	const GArray *maps = scan->process->maps;

	scan->offset = full ? 0 : USUAL_FIRST;
	scan->size = full ? VMTOP_PAGE_SIZE : USUAL_SIZE;
	scan->batch = full ? FULL_PAGES_AT_ONCE : PAGES_AT_ONCE;
	g_array_set_size(scan->found, 0);
	for (guint i = 0; i < maps->len; i++) {
		const struct mapping *mapping = &g_array_index(maps, struct mapping, i);

		if (mapping->writable && !mapping->shared && !mapping->inode &&
		    mapping->end - mapping->start <= mapping_max)
			search_mapping(scan, mapping);
	}
	search_batch(scan);
}

GArray *lj_scan(struct process *process, enum lj_scan_depth depth)
{
	g_autofree struct scan *scan = g_new(struct scan, 1);

	scan->process = process;
	scan->found = g_array_new(FALSE, FALSE, sizeof(struct lj_found));
	scan->count = scan->pages_seen = 0;
	search_process(scan, depth == LJ_SCAN_FULL);
	if (depth == LJ_SCAN_AS_NEEDED && (!scan->found->len || scan->pages_seen < CHEAP_PAGES))
		search_process(scan, true);
	return scan->found;
}
