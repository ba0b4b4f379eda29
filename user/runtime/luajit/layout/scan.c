// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds VMs by searching a process's memory.
 *
 * lua_newstate() in lj_state.c allocates a VM's main lua_State and its global_State side by side,
 * in one GG_State. So a VM is a place with these properties:
 *
 * - It has the header of a lua_State: gct is ~LJ_TTHREAD, and the next byte, dummy_ffid, is FF_C.
 * - Its glref points just past itself. A coroutine's points far away.
 * - The global_State there points back to it, with mainthref.
 *
 * Only private, writable memory with no file is searched, and only the pages that have been
 * touched, which takes about a quarter of a second for a gigabyte. All of each page is read. A VM
 * that shares another's allocator may lie anywhere, and the kernel takes as long to find one page
 * as to copy one of a run.
 */
#include "runtime/luajit/layout/build.h"

#include <vmtop/luajit/frame.h>

#define PAGES_AT_ONCE 64
#define PAGEMAP_AT_ONCE 16384

/* Sanitizers and some runtimes reserve terabytes; walking their page tables takes minutes. */
#define MAPPING_SIZE_MAX (256ULL << 30)

/* The bounds of sizeof(lua_State), which is 64 to 112 in known builds. */
#define THREAD_SIZE_MIN 48
#define THREAD_SIZE_MAX 256
#define MAIN_THREAD_REACH 512 /* how far into global_State mainthref may lie */

/*
 * lj_alloc_create() in lj_alloc.c puts struct malloc_state at the start of a mapping, and the VM is
 * the first block after it: at 0x378 or 0x380 in known builds.
 */
#define USUAL_FIRST 0x360
#define USUAL_SIZE 0x60
#define THREAD_HEAD 24 /* lua_State up to the end of glref */

struct scan {
	struct process *process;
	GArray *found;
};

struct pass {
	struct process *process;
	lj_heap_visitor *visit;
	void *client;
	bool has_ended;
	uint8_t bytes[PAGES_AT_ONCE * VMTOP_PAGE_SIZE];
};

bool lj_usual_place(uint64_t main_thread)
{
	return main_thread % VMTOP_PAGE_SIZE - USUAL_FIRST <= USUAL_SIZE - THREAD_HEAD;
}

/* Applies all three tests to a fresh reading of a possible main thread. */
static void consider(struct scan *scan, uint64_t address, bool gc64)
{
	const struct lj_layout mode = { .gc64 = gc64 }, *layout = &mode;
	struct lj_found vm = { .main_thread = address, .gc64 = gc64 };
	uint8_t head[THREAD_HEAD], global[MAIN_THREAD_REACH + sizeof(uint64_t)] = {};

	if (!process_read(scan->process, head, address, sizeof(head)) ||
	    head[LJ_OBJECT_TYPE(layout)] != LJ_THREAD)
		return;
	vm.global = lj_ref(layout, lj_load(head + LJ_THREAD_GLOBAL(layout)));
	if (vm.global - address < THREAD_SIZE_MIN || vm.global - address > THREAD_SIZE_MAX)
		return;
	if (!process_read(scan->process, global, vm.global, MAIN_THREAD_REACH))
		return;
	for (size_t at = 0; at < MAIN_THREAD_REACH; at += LJ_REF_SIZE(layout)) {
		if (lj_ref(layout, lj_load(global + at)) == address) {
			g_array_append_val(scan->found, vm);
			return;
		}
	}
}

/*
 * The fast filter, which looks at each aligned word once. With GC64, gct and dummy_ffid are bytes 1
 * and 2 of a lua_State's second word; without, they are bytes 5 and 6 of its first. Either way the
 * next word starts with glref.
 */
static bool search_bytes(void *scan, const uint8_t *bytes, uint64_t address, size_t size)
{
	const uint16_t mark = LJ_THREAD | LJ_ID_C << 8;

	for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
		uint64_t word = lj_load(bytes + at), here = address + at, next;
		bool gc64_mark = (uint16_t)(word >> 8) == mark;
		bool gc32_mark = (uint16_t)(word >> 40) == mark;
		bool is_last;

		if (G_LIKELY(!gc64_mark && !gc32_mark))
			continue;
		/* After the last word, glref has not been copied, and consider() has to read it. */
		is_last = at + 2 * sizeof(word) > size;
		next = is_last ? 0 : lj_load(bytes + at + sizeof(word));
		if (gc64_mark && (is_last || next - here <= THREAD_SIZE_MAX))
			consider(scan, here - sizeof(word), true);
		if (gc32_mark && (is_last || (uint32_t)next - here <= THREAD_SIZE_MAX))
			consider(scan, here, false);
	}
	return true;
}

/* A read stops at the first page that has been unmapped. That page is skipped. */
static void search_run(struct pass *pass, uint64_t address, uint64_t end)
{
	while (address < end && !pass->has_ended) {
		struct iovec to = { pass->bytes, MIN(end - address, sizeof(pass->bytes)) };
		struct iovec from = { GSIZE_TO_POINTER(address), to.iov_len };
		ssize_t result = process_gather(pass->process, &to, 1, &from, 1);
		size_t size = MAX(result, 0);

		pass->has_ended = !pass->visit(pass->client, pass->bytes, address, size);
		address += size < to.iov_len ? size + VMTOP_PAGE_SIZE : size;
	}
}

/* Untouched pages are skipped: they hold nothing, and reading them would map them. */
static void search_mapping(struct pass *pass, const struct mapping *mapping)
{
	bool touched[PAGEMAP_AT_ONCE];

	for (uint64_t start = mapping->start; start < mapping->end && !pass->has_ended;
	     start += PAGEMAP_AT_ONCE * (uint64_t)VMTOP_PAGE_SIZE) {
		size_t count = MIN(PAGEMAP_AT_ONCE, (mapping->end - start) / VMTOP_PAGE_SIZE);

		if (!pass->process->source->touched_pages(pass->process, start, count, touched))
			return;
		for (size_t first = 0, end; first < count; first = end + 1) {
			for (end = first; end < count && touched[end];)
				end++;
			search_run(pass, start + first * VMTOP_PAGE_SIZE,
				   start + end * VMTOP_PAGE_SIZE);
		}
	}
}

void lj_scan_heap(struct process *process, lj_heap_visitor *visit, void *client)
{
	g_autofree struct pass *pass = g_new(struct pass, 1);

	pass->process = process;
	pass->visit = visit;
	pass->client = client;
	pass->has_ended = false;
	for_each_item(const struct mapping, mapping, process->maps) {
		bool is_heap = mapping->writable && !mapping->shared && !mapping->inode;

		if (is_heap && mapping->end - mapping->start <= MAPPING_SIZE_MAX)
			search_mapping(pass, mapping);
	}
}

GArray *lj_scan(struct process *process)
{
	struct scan scan = { process, g_array_new(FALSE, FALSE, sizeof(struct lj_found)) };

	lj_scan_heap(process, search_bytes, &scan);
	return scan.found;
}
