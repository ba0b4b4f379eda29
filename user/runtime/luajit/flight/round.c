// SPDX-License-Identifier: GPL-2.0-only
/*
 * One look at the requests that are suspended in a process's VMs.
 *
 * A VM's host lists candidates, of which many may be idle. A random part of them is read, and each
 * that waits stands for as many requests as there were candidates to each one read. The size of
 * that part depends only on earlier rounds, so that what is found cannot change its own weight.
 *
 * A few candidates are picked by their addresses instead, and are read in every round, so that the
 * views in time order have some whole requests to show. Each of those stands only for itself.
 */
#include "runtime/luajit/flight/flight.h"

#include <math.h>
#include <string.h>

/* Reading an idle thread costs little beside naming a stack, so this many times more are read. */
#define IDLE_RATIO_MAX 8

/* The part of the candidates that wait is a mean over about this many rounds. */
#define DENSITY_ROUNDS 8

/* One in this many of the candidates that are read is followed from round to round. */
#define FOLLOWED_PART 8

#define VMS_PER_ROUND 16
#define COUNTED_MAX 256 /* candidates that are read for the gauge */

struct lj_flight {
	const struct lj_host *host; /* or NULL */
	void *state;
	double density;
	uint32_t tid; /* the last thread that was seen to run the VM, or 0 */
};

struct lj_look {
	const struct lj_view *lua;
	const struct lj_vm *vm;
	struct flight_round *round; /* NULL if it only counts */
	double weight;		    /* how many candidates each one that is read stands for */
	double requests;	    /* those found so far, with their weights */
	unsigned int found;	    /* and without */
	bool is_running;
};

/* Both are too large for the stack, and are needed only until a sample has been handed on. */
static struct vmtop_record scratch;
static struct lj_waiter waiters[LJ_BATCH_MAX];

void lj_flight_free(struct lj_flight *flight)
{
	if (flight && flight->host)
		flight->host->close(flight->state);
	g_free(flight);
}

static const struct lj_host *next_host(const struct lj_host *previous)
{
	const struct lj_host *next = NULL;

	for_each_registered(host, lj_hosts) {
		if (previous && host->preference <= previous->preference)
			continue;
		if (!next || host->preference < next->preference)
			next = host;
	}
	return next;
}

static struct lj_flight *flight_of(const struct lj_view *lua, struct lj_vm *vm)
{
	struct lj_flight *flight = vm->flight;

	if (flight)
		return flight;
	flight = vm->flight = g_new0(struct lj_flight, 1);
	flight->density = 1;
	while (!flight->state && (flight->host = next_host(flight->host)))
		flight->state = flight->host->open(lua, vm);
	return flight;
}

bool lj_look_names(const struct lj_look *look)
{
	return look->round;
}

static void make_record(struct lj_look *look, const struct lj_vm *vm,
			const struct lj_thread_copy *const *chain, size_t count)
{
	lj_record_begin(look->lua, vm, &scratch);
	scratch.tid = look->vm->flight->tid ?: scratch.tid;
	for (size_t i = 0; i < count; i++)
		lj_record_add(look->lua, &scratch, chain[i]);
}

struct sample *lj_look_name(struct lj_look *look, const struct lj_vm *vm,
			    const struct lj_thread_copy *const *chain, size_t count)
{
	static struct sample uncounted;
	struct sample *sample = look->round ? look->round->sample : &uncounted;

	make_record(look, vm, chain, count);
	lj_record_name(look->lua, &scratch, sample);
	return sample;
}

static double count_requests(struct lj_look *look, double share)
{
	look->found++;
	look->requests += look->weight * share;
	return look->weight * share;
}

void lj_look_add(struct lj_look *look, double share)
{
	double requests = count_requests(look, share);

	if (look->round)
		look->round->visit(look->round->client, requests);
}

void lj_look_miss(struct lj_look *look, double share)
{
	double requests = count_requests(look, share);

	if (look->round)
		look->round->unread += requests;
}

void lj_add_leaf(struct sample *sample, const char *name)
{
	unsigned int kept = MIN(sample->frame_count, PROFILE_MAX_FRAMES - 1);

	memmove(sample->frames + 1, sample->frames + sample->frame_count - kept,
		kept * sizeof(*sample->frames));
	sample->frames[0] = (struct sample_frame){ { name, .kind = FUNCTION_BUILTIN } };
	sample->frame_count = kept + 1;
}

/* Reads the other threads that the host has named. False if one of them no longer waits. */
static bool record_chain(struct lj_look *look, const struct lj_thread_copy *copy,
			 const struct lj_waiter *waiter)
{
	unsigned int count = MIN(waiter->thread_count, LJ_THREADS_MAX);
	struct lj_thread_copy others[LJ_THREADS_MAX] = {};
	const struct lj_thread_copy *chain[LJ_THREADS_MAX];
	bool is_whole = true;

	for (unsigned int i = 0; i < count; i++) {
		chain[i] = copy;
		if (waiter->threads[i] == copy->candidate.thread)
			continue;
		others[i].candidate = copy->candidate;
		others[i].candidate.thread = waiter->threads[i];
		chain[i] = &others[i];
	}
	lj_threads_read(look->lua, look->vm, others, count, look->vm->flight->host->has_fibers);
	for (unsigned int i = 0; i < count; i++)
		is_whole &= chain[i]->has_stack;
	if (is_whole)
		make_record(look, look->vm, chain, count);
	lj_threads_clear(others, count);
	return is_whole;
}

/* False if the request has moved on. One that waits outside Lua has a record with no threads. */
static bool record_waiter(struct lj_look *look, const struct lj_thread_copy *copy,
			  const struct lj_waiter *waiter)
{
	if (waiter->thread_count)
		return record_chain(look, copy, waiter);
	make_record(look, look->vm, &copy, copy->has_stack);
	return copy->has_stack || (waiter->leaf && copy->status < LJ_YIELDED);
}

static void add_waiter(struct lj_look *look, const struct lj_thread_copy *copy,
		       const struct lj_waiter *waiter)
{
	const struct lj_flight *flight = look->vm->flight;
	struct sample *sample;

	if (!look->round)
		return lj_look_add(look, waiter->share);
	if (!record_waiter(look, copy, waiter))
		return lj_look_miss(look, waiter->share);
	if (flight->host->is_request &&
	    !flight->host->is_request(look->lua, flight->state, &scratch))
		return;
	sample = look->round->sample;
	lj_record_name(look->lua, &scratch, sample);
	if (waiter->leaf)
		lj_add_leaf(sample, waiter->leaf);
	sample->request = waiter->request;
	sample->route = *waiter->route ? waiter->route : NULL;
	sample->fiber = *waiter->fiber ? waiter->fiber : NULL;
	lj_look_add(look, waiter->share);
}

static void read_batch(struct lj_look *look, const struct lj_candidate *candidates, size_t count)
{
	const struct lj_flight *flight = look->vm->flight;
	struct lj_thread_copy copies[LJ_BATCH_MAX];

	if (flight->host->follow)
		return flight->host->follow(look->lua, flight->state, look, candidates, count);
	for (size_t i = 0; i < count; i++)
		copies[i] = (struct lj_thread_copy){ candidates[i] };
	memset(waiters, 0, count * sizeof(*waiters));
	lj_threads_read(look->lua, look->vm, copies, count, flight->host->has_fibers);
	flight->host->describe(look->lua, flight->state, copies, waiters, count);
	for (size_t i = 0; i < count; i++) {
		look->is_running |= copies[i].status == LJ_RUNNING;
		if (waiters[i].share > 0)
			add_waiter(look, &copies[i], &waiters[i]);
	}
	lj_threads_clear(copies, count);
}

static void read_part(struct lj_look *look, const struct lj_candidate *candidates, guint count,
		      double weight)
{
	look->weight = weight;
	for (guint i = 0; i < count; i += LJ_BATCH_MAX)
		read_batch(look, candidates + i, MIN(count - i, LJ_BATCH_MAX));
}

static void swap(struct lj_candidate *a, struct lj_candidate *b)
{
	struct lj_candidate first = *a;

	*a = *b;
	*b = first;
}

/* Moves about @wanted candidates to the front, the same ones in each round. Returns how many. */
static guint choose_followed(struct lj_candidate *candidates, guint total, guint wanted)
{
	uint64_t threshold = UINT64_MAX / total * wanted;
	guint count = 0;

	for (guint i = 0; i < total && count < 2 * wanted; i++)
		if (vmtop_mix(vmtop_mix(0, candidates[i].thread), candidates[i].tag) < threshold)
			swap(&candidates[count++], &candidates[i]);
	return count;
}

static void choose_at_random(struct lj_candidate *candidates, guint total, guint count)
{
	for (guint i = 0; i < count; i++)
		swap(&candidates[i], &candidates[g_random_int_range((gint32)i, (gint32)total)]);
}

/* The VM stands for @vms of them. */
static void look_at_vm(struct lj_look *look, unsigned int limit, double vms)
{
	g_autoptr(GArray) listed = g_array_new(FALSE, FALSE, sizeof(struct lj_candidate));
	struct lj_flight *flight = look->vm->flight;
	const char *gap = flight->host->list(look->lua, flight->state, listed);
	struct lj_candidate *candidates = (void *)listed->data;
	guint total = listed->len, count, followed = total;

	if (look->round) {
		look->round->gap = gap ?: look->round->gap;
		limit = (unsigned int)(limit / MAX(flight->density, 1.0 / IDLE_RATIO_MAX));
	}
	count = MIN(total, limit);
	if (!count)
		return;
	if (count < total) {
		followed = choose_followed(candidates, total, count / FOLLOWED_PART);
		choose_at_random(candidates + followed, total - followed, count - followed);
		read_part(look, candidates + followed, count - followed,
			  vms * (total - followed) / (count - followed));
	}
	read_part(look, candidates, followed, vms);
	flight->density += (MIN((double)look->found / count, 1) - flight->density) / DENSITY_ROUNDS;
}

/* False if the selected build's host has no scan. */
static bool scan(struct process *process, struct flight_round *round, unsigned int limit,
		 double *total)
{
	const struct lj_view *lua = LJ_VIEW(MEMORY_LIVE(process, NULL));
	struct lj_vm *vm = lj_vm_at(lua, 0);
	const struct lj_flight *flight = vm->is_closed ? NULL : flight_of(lua, vm);
	struct lj_look look = { lua, vm, round, .weight = 1 };
	const char *gap;

	if (!flight || !flight->host || !flight->host->scan)
		return false;
	gap = flight->host->scan(lua, flight->state, &look, limit);
	if (round && gap)
		round->gap = gap;
	*total += look.requests;
	return true;
}

/*
 * Of many VMs, a run that starts at a random one is read. Returns how many requests are in flight,
 * or -1 if no VM has a host that could say.
 */
static double look_at_vms(struct process *process, struct flight_round *round, unsigned int limit)
{
	double total = 0;
	bool has_host = false;

	for_each_build(process) {
		const GPtrArray *vms = ((const struct luajit *)process->instance)->vms;
		guint count = MIN(vms->len, VMS_PER_ROUND);
		guint first = count < vms->len ? g_random_int_range(0, (gint32)vms->len) : 0;

		if (scan(process, round, limit, &total)) {
			has_host = true;
			continue;
		}
		for (guint i = 0; i < count; i++) {
			struct lj_vm *vm = vms->pdata[(first + i) % vms->len];
			struct lj_look look = { LJ_VIEW(MEMORY_LIVE(process, NULL)), vm, round };
			const struct lj_host *host =
				vm->is_closed ? NULL : flight_of(look.lua, vm)->host;

			if (!host || !host->list || (!round && host->is_guess))
				continue;
			look_at_vm(&look, MAX(limit / count, 1), (double)vms->len / count);
			total += look.requests + look.is_running;
			has_host = true;
		}
	}
	return has_host ? total : -1;
}

static void look(struct process *process, struct flight_round *round)
{
	look_at_vms(process, round, round->limit);
}

bool lj_count_in_flight(struct process *process, uint64_t *count)
{
	double total = look_at_vms(process, NULL, COUNTED_MAX);

	*count = llround(MAX(total, 0));
	return total >= 0;
}

/* Leaves a copy of the record, as the host would have it named, in @scratch. */
static double weigh_running(const struct lj_view *lua, const struct vmtop_record *record)
{
	struct lj_vm *vm = luajit_vm(lua, record->lua.vm.global);
	struct lj_flight *flight = vm ? flight_of(lua, vm) : NULL;

	if (!flight)
		return 0;
	flight->tid = record->tid;
	if (!flight->host || !flight->host->weigh_running)
		return 1;
	return flight->host->weigh_running(lua, flight->state, &scratch);
}

static void label_running(const struct lj_view *lua, struct sample *sample)
{
	const struct lj_vm *vm = luajit_vm(lua, scratch.lua.vm.global);
	const struct lj_host *host = vm && vm->flight ? vm->flight->host : NULL;

	if (host && host->label_running)
		host->label_running(lua, &scratch, sample);
}

static double weigh_sample(const struct lj_view *lua, struct sample *sample, double requests)
{
	struct lj_vm *vm = lj_vm_at(lua, 0);
	const struct lj_flight *flight = vm->is_closed ? NULL : flight_of(lua, vm);

	if (flight && flight->host && flight->host->weigh_sample && scratch.runtime == VMTOP_LUAJIT)
		return flight->host->weigh_sample(lua, flight->state, &scratch, sample);
	return sample->labels.state == VMTOP_HOST ? 0 : requests;
}

static double name_running(struct process *process, const struct vmtop_record *record,
			   struct sample *sample)
{
	bool is_in_call = record->runtime == VMTOP_LUAJIT && record->state != VMTOP_HOST &&
			  record->lua.thread_count - 1 < LJ_THREADS_MAX;
	double requests = 0;

	memcpy(&scratch, record, VMTOP_RECORD_HEADER_SIZE + record->data_size);
	if (is_in_call && luajit_select(process, record->lua.build))
		requests = weigh_running(LJ_VIEW(MEMORY_LIVE(process, NULL)), record);
	luajit_select(process, 0);
	/* The host's samples are named too, as that is what prompts a search for new VMs. */
	runtime_name(process, &scratch, sample);
	if (requests && luajit_select(process, record->lua.build))
		label_running(LJ_VIEW(MEMORY_LIVE(process, NULL)), sample);
	luajit_select(process, 0);
	return weigh_sample(LJ_VIEW(MEMORY_LIVE(process, NULL)), sample, requests);
}

const struct flight_reader luajit_flight = { .look = look, .name_running = name_running };
