// SPDX-License-Identifier: GPL-2.0-only
/*
 * From a record to a sample: named frames with their lines, zones and a route.
 *
 * Where does a sample get its line?
 *
 * 1. Capture. On a tick, lj_capture() in <vmtop/luajit/capture.h> copies the registers, the Lua
 *    stack and a little of the C stack into a record. The poll back end gets there through
 *    luajit_poll() in poll.c, with no registers. The record reaches luajit_name(), below, some
 *    milliseconds later.
 * 2. Frames. lj_stack_walk() in frames.c drives lj_walk_next() in <vmtop/luajit/walk.h>, which
 *    gives each frame's function and bytecode PC. A caller's PC is the link stored below its
 *    callee's base. The top frame's is in the interpreter's PC register or saved in the C frame:
 *    lj_find_top() in <vmtop/luajit/top.h> decides which.
 * 3. Compiled code. A trace keeps no PC, and the calls that it inlined are not on the Lua stack.
 *    lj_stack_inline() in inline.c finds the trace from the sampled machine address, and
 *    lj_trace_place_before() in ../trace/map.c turns that address into a bytecode PC for each
 *    inlined frame. From then on they are frames like any other.
 * 4. PC to line. name_frames() in names.c turns each PC into a position in its function's bytecode,
 *    and lj_proto_line() in ../proto.c looks that up in a copy of GCproto.lineinfo.
 *
 * A frame with no PC has line 0. That is so for C functions, and for the top frame of a polled
 * sample in the interpreter or in a trace.
 *
 * Names come from ../names/ for Lua functions, and from ../builtins/ for all others. With --native,
 * cframe.c says where each frame belongs among the C frames. Zones come from ../zones/.
 */
#include "runtime/luajit/stack/stack.h"

#include "runtime/chain.h"
#include "runtime/luajit/jit/jit.h"
#include "runtime/luajit/nginx.h"
#include "runtime/luajit/tarantool/tarantool.h"
#include "runtime/luajit/zones/zones.h"

/* How often samples cause a search for jit.zone in a VM that has not loaded it. */
#define ZONE_SEARCH_NS (20 * NSEC_PER_MSEC)

/*
 * A sample outside every known VM may be inside an unknown one, so it prompts a scan: see
 * lj_look_for_new_vms() in ../runtime.c. An address in no known mapping is a stronger sign, as it is
 * probably in a new VM's traces.
 */
static void note_host(const struct lj_view *lua, const struct vmtop_record *record)
{
	uint64_t ip = record->registers.value[VMTOP_IP];

	if (record->flags & VMTOP_WAITING)
		return;
	lua->state->shared->host_seen = true;
	if (ip && !maps_find(lua->process->maps, ip))
		lua->state->shared->vm_suspected = true;
}

/*
 * Whether lua_close() has begun to free the VM's objects: lj_gc_freeall() in lj_gc.c first sets
 * LJ_GC_SFIXED in gc.currentwhite. That also guards the cached blocks that this sample uses.
 */
static bool is_closing(const struct lj_view *lua, const struct lj_vm *vm)
{
	uint64_t collector = vm->config.global + lua->build->heap_size;

	return !memory_guard(lua->memory, collector + LJ_COLLECTOR_WHITE(lua->layout), LJ_CLOSING);
}

/*
 * The search for jit.zone also finds package.loaded. Until the jit library is open the VM is still
 * starting up, and it is searched at every sample.
 */
static void follow_modules(const struct lj_view *lua, struct lj_vm *vm, uint64_t time_ns)
{
	uint64_t interval_ns = lua->state->has_version ? ZONE_SEARCH_NS : 0;

	if (!vm->config.zones && time_ns > vm->zones_checked_ns + interval_ns)
		luajit_find_zones(lua, vm);
}

void luajit_name(struct memory_view *at_sample, struct sample *sample)
{
	const struct lj_view *last_seen = LJ_VIEW(MEMORY_WITH_CACHING(at_sample, MEMORY_LAST_SEEN));
	const struct lj_view *lua = LJ_VIEW(at_sample);
	const struct vmtop_record *record = at_sample->copies;
	struct lj_named_frame frames[PROFILE_MAX_FRAMES + 1];
	struct lj_stack stack = { .lua = lua, .record = record, .frames = frames };

	tarantool_label_sample(lua, sample);
	if (!lj_settle_doubt(lua, record, sample)) {
		if (sample->labels.state == VMTOP_HOST)
			note_host(lua, record);
		return;
	}
	if (record->lua.thread_count > LJ_THREADS_MAX)
		return sample_add_marker(sample, TORN_FRAME);

	lj_builtins_trim(lua->state->builtins);
	stack.vm = luajit_vm(lua, record->lua.vm.global);
	/* Once objects are being freed, the memory as it was last seen is nearer to the sample. */
	if (stack.vm && !lj_stack_is_polled(&stack) && is_closing(lua, stack.vm))
		stack.lua = last_seen;
	if (stack.vm)
		follow_modules(stack.lua, stack.vm, record->time_ns);
	/* The VM has closed already, and so may the next before its samples are named. */
	if (!stack.vm && !lua->state->has_too_many)
		luajit_note_churn(lua);
	lj_stack_walk(&stack, sample);
	lj_name_zones(&stack, sample);
	lj_jit_note_sample(lua->state->jit, &stack, &sample->labels);
	nginx_label(lua, record, sample);
}
