/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Part of sample.bpf.c. Exact counts of calls and allocations, from uprobes.
 *
 * A whole stack for every hit would cost too much. So each hit is reduced to a cheap hash of its
 * place in the program, and added to the counter for that hash and thread. That keeps the totals
 * exact. A few hits of each counter, always including the first, are also sent as samples, and user
 * space divides the counter's total among their stacks.
 */
#ifndef SAMPLER_BPF_COUNT_BPF_H
#define SAMPLER_BPF_COUNT_BPF_H

#include "sampler/count.h"
#include "sampler/bpf/luajit/hit.bpf.h"
#include "sampler/bpf/pause.bpf.h"

/*
 * A thread's first HITS_SAMPLED hits are all sampled, so that a short run is exact in its stacks
 * too. After that the gap between samples grows, up to HITS_PER_SAMPLE_MAX hits on average.
 */
#define HITS_SAMPLED 2048
#define HITS_PER_SAMPLE_MAX 256

const volatile __u32 cpu_count;

bool counting;
__u64 skipped_samples;

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, COUNTERS_MAX);
	__type(key, struct count_key);
	__type(value, struct counter);
} counters SEC(".maps");

struct counted_thread {
	__u64 value, hits;
	struct lj_hit_state lua;
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct counted_thread);
} threads SEC(".maps");

/* A uprobe's program can be preempted, so this CPU's scratch may be in use by another hit. */
static __always_inline struct scratch *claim_scratch(void)
{
	__u32 index = bpf_get_smp_processor_id();

	for (__u32 spare = 0; spare <= COUNT_SPARE_SCRATCHES; spare++) {
		struct scratch *scratch = bpf_map_lookup_elem(&scratches, &index);

		if (scratch && !__sync_val_compare_and_swap(&scratch->claimed, 0, 1))
			return scratch;
		index = cpu_count + spare;
	}
	return NULL;
}

/*
 * Rounds a size to its four highest bits. The sizes in one counter are then within an eighth of
 * each other, so a stack's share of the counter's bytes is also its share of the objects.
 */
static __always_inline __u64 size_class(__u64 size)
{
	__u64 class = 0;

	for (int shift = 32; shift; shift /= 2) {
		if (size >> shift >= 8) {
			size >>= shift;
			class += shift;
		}
	}
	return class << 4 | size;
}

static __always_inline bool lacks_room(const union vmtop_site *site, __u64 flags)
{
	return VMTOP_FLAGS_ABOVE(flags) || (site->or_equal && VMTOP_FLAGS_EQUAL(flags));
}

/* Fills in @hit from the registers. @flags are the processor's condition flags. */
static __always_inline void read_hit(struct vmtop_probe *probe, const struct vmtop_config *config,
				     struct counted_thread *thread, struct vmtop_hit *hit,
				     __u64 flags)
{
	__u64 size_register = hit->site.size_register;

	switch (hit->site.kind) {
	case VMTOP_SITE_ALLOCATE:
		VMTOP_OPAQUE(size_register);
		if (size_register < VMTOP_REGISTERS)
			hit->value = probe->record.registers.value[size_register];
		hit->objects = 1;
		break;
	case VMTOP_SITE_LUA_ALLOCATOR:
		lj_read_allocation_hit(probe, &config->lua, &thread->lua, hit);
		break;
	case VMTOP_SITE_LUA_RETRY:
		thread->lua.is_retrying = VMTOP_FLAGS_EQUAL(flags);
		break;
	default:
		if (hit->site.kind == VMTOP_SITE_LUA_CALL || !lacks_room(&hit->site, flags))
			lj_read_call_hit(probe, &config->lua, &thread->lua, hit);
	}
}

/* The low bit is set so that the result is none of the hashes that count.h names. */
VMTOP_STEP __u64 counter_hash(const struct vmtop_hit *hit)
{
	return hit ? vmtop_mix(hit->hash, size_class(hit->value) << 1 | hit->objects) | 1 : 1;
}

/*
 * Whether to sample a hit. The choice is random, with a chance in proportion to the hit's value, so
 * no rhythm in the program can bias the stacks. A counter's first few hits have a better chance.
 */
static __always_inline bool is_drawn(const struct counted_thread *thread,
				     const struct counter *counter, __u64 value)
{
	__u64 spacing = thread->hits / HITS_SAMPLED;

	if (spacing > HITS_PER_SAMPLE_MAX)
		spacing = HITS_PER_SAMPLE_MAX;
	spacing *= thread->value / thread->hits;
	if (spacing > counter->value + value)
		spacing = counter->value + value;
	return spacing <= value || bpf_get_prandom_u32() % spacing < value;
}

/* Captures the hit's stack and sends it, followed by @reading. Returns whether it was sent. */
VMTOP_STEP int sample_hit(struct vmtop_probe *probe, const struct vmtop_config *config,
			  const struct vmtop_hit *hit, const struct count_reading *reading)
{
	struct vmtop_record *record;
	bool is_first;
	__u64 size;

	if (!probe || !config || !hit || !reading)
		return false;
	record = &probe->record;
	is_first = !reading->counter.sampled;
	record->time_ns = bpf_ktime_get_ns();
	record->data_size = 0;
	if (hit->has_lua_vm) {
		__u32 pins = is_first ? LJ_PINS_MAX : config->lua.pins;

		lj_capture_vm(probe, lj_layout_of(&config->lua, hit->site.build), pins);
		if (!hit->site.build)
			lj_capture_nginx(probe, &config->lua, pins);
		lj_copy_fiber(probe, &config->lua.fibers);
		record->lua.build = hit->site.build;
	} else {
		capture(probe, config);
	}
	if (config->flags & VMTOP_WANT_NATIVE)
		vmtop_copy_native_stack(probe);
	size = record->data_size;
	if (size > VMTOP_DATA_MAX)
		return false;
	*(struct count_reading *)&record->data[size] = *reading;
	return send(record, size + sizeof(*reading), is_first && config->flags & VMTOP_URGENT);
}

static __always_inline void offer_sample(struct vmtop_probe *probe,
					 const struct vmtop_config *config,
					 const struct vmtop_hit *hit, const struct count_key *key,
					 struct counter *counter)
{
	struct count_reading reading = { *key, *counter };
	/* Half of the ring is kept for counters that have no stack at all yet. */
	bool is_crowded = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) >
			  bpf_ringbuf_query(&ring, BPF_RB_RING_SIZE) / 2;

	if (is_crowded)
		pause_for_vmtop(VMTOP_PAUSE_FOR_ROOM);
	if (is_crowded && counter->sampled && !may_pause)
		__sync_fetch_and_add(&skipped_samples, 1);
	else if (sample_hit(probe, config, hit, &reading))
		counter->sampled = true;
}

/* Returns false if the map has no room for the hit's counter. */
static __always_inline bool count_hit(struct vmtop_probe *probe, const struct vmtop_config *config,
				      struct counted_thread *thread, const struct vmtop_hit *hit)
{
	struct count_key key = { hit->freed ? COUNT_FREED : counter_hash(hit), probe->record.pid,
				 probe->record.tid };
	struct counter *counter = bpf_map_lookup_elem(&counters, &key);

	if (!counter) {
		bpf_map_update_elem(&counters, &key, &(struct counter){}, BPF_NOEXIST);
		counter = bpf_map_lookup_elem(&counters, &key);
		if (!counter)
			return false;
	}
	if (hit->freed) {
		counter->value += hit->freed;
		return true;
	}
	thread->value += hit->value;
	thread->hits++;
	if (!counter->sampled || is_drawn(thread, counter, hit->value))
		offer_sample(probe, config, hit, &key, counter);
	counter->value += hit->value;
	counter->objects += hit->objects;
	counter->hits++;
	return true;
}

SEC("uprobe")
int on_hit(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct vmtop_hit hit = { .site.cookie = bpf_get_attach_cookie(context) };
	const struct vmtop_config *config;
	struct counted_thread *thread;
	struct scratch *scratch;

	if (!counting)
		return 0;
	if (hit.site.kind == VMTOP_SITE_ENTRANCE) {
		pause_for_vmtop(VMTOP_PAUSE_FOR_UPROBES);
		return 0;
	}
	if (hit.site.kind == VMTOP_SITE_SHUTDOWN) {
		pause_for_vmtop(VMTOP_PAUSE_FOR_NAMES);
		return 0;
	}
	config = bpf_task_storage_get(&configs, task->group_leader, 0, 0);
	thread = bpf_task_storage_get(&threads, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);
	scratch = config && thread ? claim_scratch() : NULL;
	if (!scratch) {
		__sync_fetch_and_add(&lost, 1);
		return 0;
	}
	begin_sample(&scratch->probe.record, task, config);
	scratch->probe.record.flags |= VMTOP_AT_SITE;
	read_hit(&scratch->probe, config, thread, &hit,
		 CONDITION_FLAGS((struct pt_regs *)bpf_task_pt_regs(task)));
	if ((hit.value || hit.objects || hit.freed) &&
	    !count_hit(&scratch->probe, config, thread, &hit))
		__sync_fetch_and_add(&lost, 1);
	__sync_lock_test_and_set(&scratch->claimed, 0);
	return 0;
}

#endif
