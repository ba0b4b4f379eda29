// SPDX-License-Identifier: GPL-2.0-only
#include "runtime/luajit/trace.h"

#include "runtime/luajit/object.h"
#include "runtime/luajit/trace_shape.h"

#include <stdlib.h>
#include <string.h>

/* An entry of a snapshot's map: a slot, flags and the IR instruction that has its value. */
#define ENTRY_SLOT(entry) ((entry) >> 24)
#define ENTRY_FRAME 0x10000
#define ENTRY_CONTINUATION 0x20000
#define ENTRY_REF(entry) ((entry)&0xffff)

#define IR_SCANNED_MAX 512
#define IR_NOP 12
#define IR_BASE 13
#define IR_CALLS 96 /* the calls and their argument lists are the last opcodes in every build */
#define IR_CALL_IDS 0x400 /* a helper is called by such an id, a foreign function by a reference */
#define IR_TYPE(type) ((type)&0x1f)
#define IR_IS_GUARD(type) ((type)&0x80)
#define IR_COMPARISONS 10 /* the first opcodes */

/* The index by address is rebuilt in at most one part in this many of the time. */
#define INDEX_SHARE 200

struct snapshot {
	uint32_t map_start;
	uint16_t ir_start;
	uint16_t code_start; /* older builds have other fields here, and their entries at 8 */
	uint8_t slots, top_slot, entries, exits;
};

struct ir_instruction {
	uint16_t left, right;
	uint8_t type, opcode;
	uint16_t allocation;
};

struct code_range {
	uint64_t start;
	uint32_t size, number;
};

struct lua_traces {
	struct luajit *lua;
	uint64_t global;
	GArray *index; /* of struct code_range, by address */
	uint64_t next_index_ns;
};

struct lua_traces *lua_traces_new(struct luajit *lua, uint64_t global)
{
	struct lua_traces *traces = g_new0(struct lua_traces, 1);

	traces->lua = lua;
	traces->global = global;
	traces->index = g_array_new(FALSE, FALSE, sizeof(struct code_range));
	return traces;
}

void lua_traces_free(struct lua_traces *traces)
{
	g_array_unref(traces->index);
	g_free(traces);
}

/* The VM's array of references to traces, and its length. */
static uint32_t find_array(struct lua_traces *traces, uint64_t *array)
{
	struct luajit *lua = traces->lua;
	uint64_t field = traces->global + lua->build.traces, capacity;

	*array = lua->build.traces ? memory_number(lua->memory, field, 8) : 0;
	capacity = *array ? memory_number(lua->memory, field + TRACES_CAPACITY, 4) : 0;
	return MIN(capacity, LUA_TRACES_MAX);
}

unsigned int lua_traces_capacity(struct lua_traces *traces)
{
	uint64_t array;

	return find_array(traces, &array);
}

GArray *lua_traces_list(struct lua_traces *traces)
{
	size_t width = LUA_REF_SIZE(traces->lua->layout);
	uint64_t array;
	uint32_t count = find_array(traces, &array);
	g_autofree uint8_t *references = g_malloc0(count * width + 8);
	GArray *list = g_array_sized_new(FALSE, FALSE, sizeof(uint64_t), count);

	if (count && memory_read(traces->lua->memory, references, array, count * width))
		g_array_set_size(list, count);
	for (guint i = 0; i < list->len; i++)
		g_array_index(list, uint64_t, i) =
			lua_ref(traces->lua->layout, vmtop_load(references + i * width));
	return list;
}

unsigned int lua_traces_count(struct lua_traces *traces)
{
	g_autoptr(GArray) list = lua_traces_list(traces);
	unsigned int count = 0;

	for (guint i = 0; i < list->len; i++)
		count += !!g_array_index(list, uint64_t, i);
	return count;
}

/* The field has moved, so it is believed only where it agrees with the link itself. */
static enum lua_trace_link checked_link_type(const struct lua_trace *trace, uint8_t type)
{
	if (type == LUA_TRACE_STITCHED)
		return type;
	if (type == LUA_TRACE_TO_INTERPRETER || type == LUA_TRACE_RETURNS)
		return trace->link ? LUA_TRACE_LINK_UNKNOWN : type;
	if (type == LUA_TRACE_TO_ROOT)
		return trace->link ? type : LUA_TRACE_LINK_UNKNOWN;
	return type < LUA_TRACE_STITCHED && trace->link == trace->number ? type :
									   LUA_TRACE_LINK_UNKNOWN;
}

void lua_trace_parse(const struct vmtop_layout *layout, const uint8_t *header,
		     struct lua_trace *trace)
{
	*trace = (struct lua_trace){
		.code = vmtop_load(header + TRACE_CODE(layout)),
		.ir = vmtop_load(header + TRACE_IR(layout)),
		.snapshots = vmtop_load(header + TRACE_SNAPSHOTS(layout)),
		.snapshot_map = vmtop_load(header + TRACE_MAP(layout)),
		.start_proto = lua_ref(layout, vmtop_load(header + TRACE_START_PROTO(layout))),
		.start_pc = lua_ref(layout, vmtop_load(header + TRACE_START_PC(layout))),
		.code_size = vmtop_load(header + TRACE_CODE_SIZE(layout)),
		.ir_end = vmtop_load(header + TRACE_IR_END(layout)),
		.snapshot_count = (uint16_t)vmtop_load(header + TRACE_SNAPSHOT_COUNT(layout)),
		.map_size = vmtop_load(header + TRACE_MAP_SIZE(layout)),
		.number = vmtop_load(header + TRACE_NUMBER(layout)),
		.root = vmtop_load(header + TRACE_ROOT(layout)),
		.frame_size = vmtop_load(header + TRACE_FRAME_SIZE(layout)),
		.link = vmtop_load(header + TRACE_LINK(layout)),
		.children = vmtop_load(header + TRACE_CHILDREN(layout)),
	};
	trace->link_type = checked_link_type(trace, header[TRACE_LINK_TYPE(layout)]);
}

bool lua_trace_read(struct lua_traces *traces, uint32_t number, struct lua_trace *trace)
{
	struct luajit *lua = traces->lua;
	const struct vmtop_layout *layout = lua->layout;
	uint8_t header[120 + 8] = {};
	uint64_t array, address;

	if (!number || number >= find_array(traces, &array))
		return false;
	address = lua_read_ref(lua, array + (uint64_t)LUA_REF_SIZE(layout) * number);
	if (!memory_read(lua->memory, header, address, TRACE_LINK_TYPE(layout) + 1) ||
	    header[LUA_OBJECT_TYPE(layout)] != LUA_TRACE)
		return false;
	lua_trace_parse(layout, header, trace);
	trace->address = address;
	/* The first betas have it where the count of snapshots is now, and padding in its place. */
	if (!header[TRACE_LINK_TYPE(layout)])
		trace->link_type = checked_link_type(trace, trace->snapshot_count >> 8);
	return trace->number == number;
}

static int compare_ranges(const void *a, const void *b)
{
	const struct code_range *key = a, *range = b;

	return key->start < range->start ? -1 : key->start - range->start >= range->size;
}

static bool rebuild_index(struct lua_traces *traces)
{
	uint64_t began = monotonic_ns(), array;
	struct lua_trace trace;

	if (began < traces->next_index_ns)
		return false;
	g_array_set_size(traces->index, 0);
	for (uint32_t number = find_array(traces, &array); number--;)
		if (lua_trace_read(traces, number, &trace) && trace.code_size)
			g_array_append_vals(
				traces->index,
				&(struct code_range){ trace.code, trace.code_size, number }, 1);
	g_array_sort(traces->index, compare_ranges);
	traces->next_index_ns = began + (monotonic_ns() - began) * INDEX_SHARE;
	return true;
}

static bool holds(struct lua_traces *traces, uint32_t number, uint64_t address,
		  struct lua_trace *trace)
{
	return lua_trace_read(traces, number, trace) && address - trace->code < trace->code_size;
}

static bool look_up(struct lua_traces *traces, uint64_t address, struct lua_trace *trace)
{
	struct code_range key = { address }, *range = NULL;

	if (traces->index->len)
		range = bsearch(&key, traces->index->data, traces->index->len, sizeof(key),
				compare_ranges);
	return range && holds(traces, range->number, address, trace);
}

bool lua_trace_around(struct lua_traces *traces, uint64_t address, uint32_t likely,
		      struct lua_trace *trace)
{
	const struct mapping *mapping;

	if (holds(traces, likely, address, trace) || look_up(traces, address, trace))
		return true;
	mapping = maps_find(traces->lua->process->maps, address);
	if (mapping && (mapping->inode || *mapping->path))
		return false;
	return rebuild_index(traces) && look_up(traces, address, trace);
}

static bool read_snapshot(struct memory *memory, const struct lua_trace *trace, uint32_t index,
			  struct snapshot *snapshot)
{
	if (index == trace->snapshot_count) {
		*snapshot = (struct snapshot){ trace->map_size, trace->ir_end, trace->code_size };
		return true;
	}
	return memory_read(memory, snapshot, trace->snapshots + sizeof(*snapshot) * index,
			   sizeof(*snapshot));
}

static void add_link(struct lua_trace_place *place, uint64_t link)
{
	if (place->link_count < LUA_INLINED_MAX && LUA_LINK_TYPE(link) != LUA_LINK_VARARG &&
	    LUA_LINK_TYPE(link) != LUA_LINK_CONTINUATION)
		place->links[place->link_count++] = link;
}

/* Under GC64 a frame's link has a slot, whose value is a constant of the trace. */
static void read_links_gc64(struct memory *memory, const struct lua_trace *trace,
			    const uint32_t *map, uint32_t entries, struct lua_trace_place *place)
{
	place->pc = vmtop_load(map + entries) >> 8;
	while (entries--) {
		uint32_t entry = map[entries];

		if (!(entry & (ENTRY_FRAME | ENTRY_CONTINUATION)))
			continue;
		if (ENTRY_SLOT(entry) <= 1)
			place->replaces_frame = true;
		else
			add_link(place,
				 memory_number(memory, trace->ir + 8 * (ENTRY_REF(entry) + 1ULL),
					       8));
	}
}

static void read_links_32(const uint32_t *map, uint32_t entries, uint32_t size,
			  struct lua_trace_place *place)
{
	place->replaces_frame = entries && !ENTRY_SLOT(map[0]) && map[0] & ENTRY_FRAME;
	place->pc = map[entries];
	for (uint32_t i = entries + 1; i < size; i++)
		add_link(place, map[i]);
}

static bool calls_ffi(const struct ir_instruction *ir, uint32_t start, uint32_t count)
{
	bool is_argument[IR_SCANNED_MAX] = {};

	/* An argument list looks like a call with no result, but a later instruction uses it. */
	for (uint32_t i = count; i--;) {
		if (ir[i].opcode < IR_CALLS)
			continue;
		if (ir[i].right >= IR_CALL_IDS && (IR_TYPE(ir[i].type) || !is_argument[i]))
			return true;
		if (ir[i].left - start < count)
			is_argument[ir[i].left - start] = true;
	}
	return false;
}

/* Whether their one guard is a comparison, after nothing but the conversion of its operands. */
static bool only_compares(const struct ir_instruction *ir, uint32_t count)
{
	const uint32_t conversions_max = 2;
	uint32_t at = 0;

	while (at < count && at < conversions_max && !IR_IS_GUARD(ir[at].type))
		at++;
	if (at == count || ir[at].opcode >= IR_COMPARISONS)
		return false;
	while (++at < count)
		if (IR_IS_GUARD(ir[at].type))
			return false;
	return true;
}

static void read_instructions(struct memory *memory, const struct lua_trace *trace, uint32_t start,
			      uint32_t end, struct lua_trace_place *place)
{
	struct ir_instruction ir[IR_SCANNED_MAX];
	uint32_t count = MIN(end - start, IR_SCANNED_MAX);

	if (end <= start ||
	    !memory_read(memory, ir, trace->ir + sizeof(*ir) * start, sizeof(*ir) * count))
		return;
	place->calls_ffi = calls_ffi(ir, start, count);
	place->is_branch = !place->is_start && only_compares(ir, count);
}

/* The last snapshot that starts at or before an offset in the code. */
static uint32_t find_snapshot(struct memory *memory, const struct lua_trace *trace, uint32_t offset)
{
	uint32_t low = 0, high = trace->snapshot_count;

	while (high - low > 1) {
		uint32_t middle = (low + high) / 2;
		struct snapshot snapshot;

		if (read_snapshot(memory, trace, middle, &snapshot) &&
		    snapshot.code_start <= offset)
			low = middle;
		else
			high = middle;
	}
	return low;
}

/* Fills in the PC and links, and gives the snapshot with the one after it. */
static bool read_place(struct lua_traces *traces, const struct lua_trace *trace, uint32_t index,
		       struct snapshot pair[2], struct lua_trace_place *place)
{
	struct memory *memory = traces->lua->memory;
	uint32_t map[256 + 2 * LUA_INLINED_MAX], entries, size;
	bool gc64 = traces->lua->layout->gc64;

	if (!read_snapshot(memory, trace, index, &pair[0]) ||
	    !read_snapshot(memory, trace, index + 1, &pair[1]))
		return false;
	entries = place->is_start ? pair[0].slots : pair[0].entries;
	size = gc64 ? entries + 2U : pair[1].map_start - pair[0].map_start;
	if (size <= entries || size > G_N_ELEMENTS(map) ||
	    !memory_read(memory, map, trace->snapshot_map + 4ULL * pair[0].map_start, 4UL * size))
		return false;
	if (gc64)
		read_links_gc64(memory, trace, map, entries, place);
	else
		read_links_32(map, entries, size, place);
	return true;
}

/* The first betas had smaller snapshots still. */
static bool has_known_snapshots(const struct lua_trace *trace, const struct snapshot *first)
{
	return !first->map_start && first->ir_start >= IR_FIRST && trace->snapshot_count;
}

bool lua_trace_place(struct lua_traces *traces, const struct lua_trace *trace, uint64_t address,
		     struct lua_trace_place *place)
{
	struct memory *memory = traces->lua->memory;
	uint32_t offset = address - trace->code;
	struct snapshot pair[2];

	*place = (struct lua_trace_place){ .pc = trace->start_pc, .is_start = true };
	if (!read_snapshot(memory, trace, 0, &pair[0]))
		return false;
	if (!has_known_snapshots(trace, &pair[0]))
		return true;

	place->is_start = pair[0].code_start;
	if (!read_place(traces, trace, place->is_start ? 0 : find_snapshot(memory, trace, offset),
			pair, place))
		return false;
	place->code_left = place->is_start ? UINT32_MAX : pair[1].code_start - offset;
	read_instructions(memory, trace, pair[0].ir_start,
			  place->is_start ? trace->ir_end : pair[1].ir_start, place);
	return true;
}

bool lua_trace_end(struct lua_traces *traces, const struct lua_trace *trace,
		   struct lua_trace_place *place)
{
	struct snapshot pair[2];

	if (!read_snapshot(traces->lua->memory, trace, 0, &pair[0]) ||
	    !has_known_snapshots(trace, &pair[0]))
		return false;
	*place = (struct lua_trace_place){ .is_start = pair[0].code_start };
	return read_place(traces, trace, trace->snapshot_count - 1, pair, place);
}

static bool read_ir(struct lua_traces *traces, const struct lua_trace *trace, uint32_t reference,
		    struct ir_instruction *instruction)
{
	return memory_read(traces->lua->memory, instruction,
			   trace->ir + sizeof(*instruction) * reference, sizeof(*instruction));
}

bool lua_trace_origin(struct lua_traces *traces, const struct lua_trace *trace, uint16_t *parent,
		      uint16_t *exit)
{
	struct ir_instruction base;

	if (!read_ir(traces, trace, IR_FIRST, &base) || base.opcode != IR_BASE)
		return false;
	*parent = base.left;
	*exit = base.right;
	return true;
}

/* The assembler begins by adding a NOP, before it asks for memory. */
bool lua_trace_reached_assembler(struct lua_traces *traces, const struct lua_trace *trace)
{
	struct ir_instruction last;

	return trace->ir_end > IR_FIRST && read_ir(traces, trace, trace->ir_end - 1, &last) &&
	       last.opcode == IR_NOP;
}
