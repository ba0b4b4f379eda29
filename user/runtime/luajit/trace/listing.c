// SPDX-License-Identifier: GPL-2.0-only
/*
 * Finds the traces that have not been listed yet.
 *
 * A VM's array of traces is read whole, in one call, and compared with what it held before. That
 * misses only a flush after which each number has gone to a new GCtrace at the old one's address.
 * So two listed traces are also read again each time: the latest, and the next in turn. If either
 * has changed, or any trace has left the array, all are.
 *
 * The array may be large, so it is read seldom while there is no sign of a change.
 */
#include "runtime/luajit/trace/listing.h"

#include "runtime/luajit/proto.h"
#include "runtime/luajit/trace/shape.h"

/* How often an array of traces is read in any case. */
#define ARRAY_CHECK_NS NSEC_PER_SEC

/* How often a process is checked for code that no known VM has made. */
#define CODE_CHECK_NS (100 * NSEC_PER_MSEC)

/* FNV-1a's, which is applied here to whole words. */
#define HASH_PRIME 0x100000001b3ULL

/* A chunk that is loaded in place of another may differ from it only in its name. */
static uint64_t hash_trace(const struct lj_trace *trace, const struct lj_proto_identity *start)
{
	const uint64_t words[] = { trace->code,	    trace->code_size,  trace->start_pc,
				   trace->ir_start, trace->ir_end,     trace->map_size,
				   start->size,	    start->first_line, start->name_hash };
	uint64_t hash = 0;

	for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
		hash = (hash ^ words[i]) * HASH_PRIME;
	return hash;
}

/* The result has no code if the slot does not hold a trace that can be run. */
static struct lj_listed_trace read_entry(const struct lj_view *lua, const struct lj_vm *vm,
					 uint32_t number, struct lj_trace *trace)
{
	struct lj_proto_identity start;

	if (!lj_trace_read(lua, vm->traces, number, trace) || !trace->snapshot_size ||
	    !trace->code_size || !vmtop_is_user_address(trace->code) ||
	    !lj_proto_read_identity(lua, trace->start_proto, &start))
		return (struct lj_listed_trace){};
	return (struct lj_listed_trace){ .code = trace->code, .hash = hash_trace(trace, &start) };
}

static struct lj_listed_trace *entry_at(const struct lj_listed *listed, uint32_t number)
{
	return &g_array_index(listed->by_number, struct lj_listed_trace, number);
}

static bool forget_if_replaced(const struct lj_view *lua, const struct lj_vm *vm, uint32_t number)
{
	struct lj_listed_trace *entry = entry_at(lj_traces_listed(vm->traces), number);
	struct lj_listed_trace now;
	struct lj_trace trace;

	if (!entry->address)
		return false;
	now = read_entry(lua, vm, number, &trace);
	if (!now.code || now.hash == entry->hash)
		return false;
	*entry = (struct lj_listed_trace){};
	return true;
}

static void forget_flushed(const struct lj_view *lua, const struct lj_vm *vm,
			   const GArray *addresses)
{
	struct lj_listed *listed = lj_traces_listed(vm->traces);
	uint32_t count = MIN(listed->by_number->len, addresses->len);
	bool has_flushed = false;

	g_array_set_size(listed->by_number, count);
	for (uint32_t number = 1; number < count; number++) {
		struct lj_listed_trace *entry = entry_at(listed, number);

		if (!entry->address || entry->address == g_array_index(addresses, uint64_t, number))
			continue;
		*entry = (struct lj_listed_trace){};
		has_flushed = true;
	}
	if (count && !has_flushed)
		has_flushed = forget_if_replaced(lua, vm, listed->last % count) ||
			      forget_if_replaced(lua, vm, listed->next_checked++ % count);
	for (uint32_t number = 1; has_flushed && number < count; number++)
		forget_if_replaced(lua, vm, number);
}

static bool list_array(struct process *process, struct lj_vm *vm,
		       const struct code_request *request, bool *has_begun)
{
	/* The array is read first, so the view is no older than any trace that is in it. */
	g_autoptr(GArray) addresses =
		lj_traces_list(LJ_VIEW(MEMORY_LIVE(process, NULL)), vm->traces);
	const struct lj_view *lua = LJ_VIEW(MEMORY_NOW(process));
	struct lj_listed *listed = lj_traces_listed(vm->traces);
	uint64_t attempt = vm->config.global + lua->build->jit; /* see lj_traces_count() */

	if (request->from_start)
		g_array_set_size(listed->by_number, 0);
	forget_flushed(lua, vm, addresses);
	for (uint32_t number = 1; number < addresses->len; number++) {
		uint64_t address = g_array_index(addresses, uint64_t, number);
		struct lj_listed_trace *entry;
		struct lj_trace trace;

		/* Nothing but its slot changes when an attempt becomes a trace. */
		if (address == attempt)
			listed->whole_ns = 0;
		if (!address || address == attempt ||
		    (number < listed->by_number->len && entry_at(listed, number)->address))
			continue;
		/* However late it is, each call gets one trace further. */
		if (*has_begun && monotonic_ns() >= request->deadline_ns)
			return false;
		*has_begun = true;
		g_array_set_size(listed->by_number, MAX(listed->by_number->len, number + 1));
		entry = entry_at(listed, number);
		*entry = read_entry(lua, vm, number, &trace);
		entry->address = address;
		listed->last = number;
		if (entry->code)
			lj_list_trace(lua, vm, &trace, request);
	}
	return true;
}

static bool is_latest_still_there(const struct lj_view *lua, const struct lj_vm *vm)
{
	const struct lj_listed *listed = lj_traces_listed(vm->traces);
	struct lj_trace trace;

	if (listed->last >= listed->by_number->len)
		return !listed->last;
	return read_entry(lua, vm, listed->last, &trace).hash ==
	       entry_at(listed, listed->last)->hash;
}

/*
 * Each attempt at a trace moves jit_State.freetrace on: see trace_findfree() in lj_trace.c. It can
 * come back to the same number after a flush, which the latest trace then shows.
 */
static bool list_vm(struct process *process, struct lj_vm *vm, const struct code_request *request,
		    bool *has_begun)
{
	const struct lj_view *lua = LJ_VIEW(MEMORY_LIVE(process, NULL));
	struct lj_listed *listed = lj_traces_listed(vm->traces);
	uint64_t field = vm->config.global + lua->build->traces + TRACES_NEXT_FREE;
	uint32_t next_free = memory_number(lua->memory, field, sizeof(next_free));
	uint64_t now = monotonic_ns();

	if (!request->from_start && listed->whole_ns && now - listed->whole_ns < ARRAY_CHECK_NS &&
	    next_free == listed->next_free && is_latest_still_there(lua, vm))
		return true;
	listed->next_free = next_free;
	listed->whole_ns = now;
	if (list_array(process, vm, request, has_begun))
		return true;
	listed->whole_ns = 0;
	return false;
}

static void note_mappings(GHashTable *explained, const struct lj_view *lua)
{
	for_each_pointer(const struct lj_vm, vm, lua->state->vms) {
		const GArray *entries = lj_traces_listed(vm->traces)->by_number;

		for_each_item(const struct lj_listed_trace, entry, entries)
			g_hash_table_add(explained,
					 (void *)maps_find(lua->process->maps, entry->code));
	}
}

/*
 * Other compilers, such as PCRE's, mostly leave their code writable. A single page is that of the
 * FFI's callbacks: CALLBACK_MCODE_SIZE in lj_ccallback.c.
 */
static bool may_hold_traces(const struct mapping *mapping)
{
	return mapping->executable && !mapping->writable && !mapping->inode && !*mapping->path &&
	       mapping->end - mapping->start > VMTOP_PAGE_SIZE;
}

/* The sum of the addresses of the mappings that may be a VM's machine code, and have no trace. */
static uint64_t sum_unexplained(struct process *process)
{
	g_autoptr(GHashTable) explained = g_hash_table_new(NULL, NULL);
	uint64_t sum = 0;

	for_each_build(process)
		note_mappings(explained, LJ_VIEW(MEMORY_NOW(process)));
	for_each_item(const struct mapping, mapping, process->maps)
		if (may_hold_traces(mapping) && !g_hash_table_contains(explained, mapping))
			sum += mapping->start;
	return sum;
}

/*
 * No sample shows that a new VM runs, but its first trace needs executable memory of its own. The
 * kernel counts that among the libraries, whose size is far cheaper to read than the maps are.
 * A known VM also has such memory just before its first trace, so the next check must agree.
 */
static bool has_new_unexplained_code(struct process *process, struct lj_code_check *check,
				     bool is_first)
{
	uint64_t libraries_kb = process->source->read_status(process).libraries_kb;
	uint64_t before = check->unexplained;

	if ((libraries_kb == check->libraries_kb && before == check->settled) ||
	    !process_read_maps(process, NULL))
		return false;
	check->libraries_kb = libraries_kb;
	check->unexplained = sum_unexplained(process);
	if (check->unexplained == check->settled || (check->unexplained != before && !is_first))
		return false;
	check->settled = check->unexplained;
	return check->settled;
}

/* Returns whether it has found one. */
static bool look_for_other_vms(struct process *process)
{
	struct lj_process *shared = lj_process_of(process);
	struct lj_code_check *check = &shared->code_check;
	bool is_first = !check->time_ns;
	unsigned int vms = process->vms;

	if (monotonic_ns() - check->time_ns < CODE_CHECK_NS)
		return false;
	check->time_ns = monotonic_ns();
	if (has_new_unexplained_code(process, check, is_first)) {
		shared->vm_suspected = true;
		/* A fork has not been searched, and there may be no later call. */
		if (is_first)
			shared->scan_throttle = (struct throttle){};
	}
	/* That sign can fail, as when the kernel joins two VMs' mappings into one. */
	shared->vm_suspected |= throttle_allows(&shared->scan_throttle, LJ_SCAN_SHARE);
	lj_look_for_new_vms(process);
	return process->vms != vms;
}

static bool list_builds(struct process *process, const struct code_request *request)
{
	bool is_complete = true, has_begun = false;

	for_each_build(process) {
		const struct luajit *state = process->instance;

		for_each_pointer(struct lj_vm, vm, state->vms)
			if (!vm->is_closed)
				is_complete &= list_vm(process, vm, request, &has_begun);
	}
	return is_complete;
}

bool luajit_list_code(struct process *process, const struct code_request *request)
{
	struct code_request rest = *request;

	rest.from_start = false;
	if (!list_builds(process, request))
		return false;
	return !look_for_other_vms(process) || list_builds(process, &rest);
}
