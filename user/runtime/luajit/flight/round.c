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
};

/* It is too large for the stack, and is needed only until its sample has been handed on. */
static struct vmtop_record scratch;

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

struct sample *lj_look_name(struct lj_look *look, const struct lj_vm *vm,
			    const struct lj_thread_copy *const *chain, size_t count)
{
	static struct sample uncounted;
	struct sample *sample = look->round ? look->round->sample : &uncounted;

	lj_record_begin(look->lua, vm, &scratch);
	scratch.tid = look->vm->flight->tid ?: scratch.tid;
	for (size_t i = 0; i < MIN(count, LJ_THREADS_MAX); i++)
		lj_record_add(look->lua, &scratch, chain[i]);
	if (count > LJ_THREADS_MAX)
		scratch.flags |= VMTOP_MORE_THREADS;
	lj_record_name(look->lua, &scratch, sample);
	return sample;
}

const struct vmtop_record *lj_look_record(const struct lj_look *look)
{
	return &scratch;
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

static void read_part(struct lj_look *look, const struct lj_candidate *candidates, guint count,
		      double weight)
{
	const struct lj_flight *flight = look->vm->flight;

	look->weight = weight;
	for (guint i = 0; i < count; i += LJ_BATCH_MAX)
		flight->host->follow(look->lua, flight->state, look, candidates + i,
				     MIN(count - i, LJ_BATCH_MAX));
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
			total += look.requests;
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

static void discard(void *client, double requests)
{
}

/* The first round opens the hosts, reads the code that requests wait in, and learns their density. */
static void prepare(struct process *process)
{
	const struct lj_vm *first = lj_vm_at(LJ_VIEW(MEMORY_LIVE(process, NULL)), 0);
	g_autofree struct sample *sample = first->flight ? NULL : g_new(struct sample, 1);

	if (sample)
		look(process, &(struct flight_round){ COUNTED_MAX, sample, discard });
}

static bool is_in_call(const struct vmtop_record *record)
{
	return record->state != VMTOP_HOST && record->lua.thread_count - 1 < LJ_THREADS_MAX;
}

/* The state of the VM that a record is in a call into, or else of the first; or NULL. */
static struct lj_flight *flight_of_record(const struct lj_view *lua,
					  const struct vmtop_record *record)
{
	struct lj_vm *vm = lj_vm_at(lua, 0);

	/* A VM that has just closed still has samples to come. */
	if (is_in_call(record) && vm->config.global != record->lua.vm.global)
		vm = luajit_vm(lua, record->lua.vm.global);
	if (!vm)
		return NULL;
	return vm->is_closed ? vm->flight : flight_of(lua, vm);
}

/* Leaves the record, as the host would have it named, in @scratch. */
static double weigh_running(const struct lj_view *lua)
{
	struct lj_flight *flight = is_in_call(&scratch) ? flight_of_record(lua, &scratch) : NULL;

	if (!flight)
		return is_in_call(&scratch) ? FLIGHT_UNKNOWN : 0;
	flight->tid = scratch.tid;
	if (!flight->host || !flight->host->weigh_running)
		return 1;
	return flight->host->weigh_running(lua, flight->state, &scratch);
}

static double finish_running(const struct lj_view *lua, struct sample *sample, double requests)
{
	const struct lj_flight *flight = flight_of_record(lua, &scratch);

	if (sample->labels.state == STATE_UNKNOWN || requests == FLIGHT_UNKNOWN)
		return FLIGHT_UNKNOWN;
	if (sample->labels.state == VMTOP_HOST)
		requests = 0;
	if (!flight || !flight->host || !flight->host->finish_running)
		return requests;
	return flight->host->finish_running(lua, flight->state, &scratch, sample, requests);
}

/* The host's samples are named too, as that is what prompts a search for new VMs. */
static double name_running(struct process *process, const struct vmtop_record *record,
			   struct sample *sample)
{
	const struct lj_view *lua;
	double requests;

	if (record->runtime != VMTOP_LUAJIT || !luajit_select(process, record->lua.build)) {
		runtime_name(process, record, sample);
		return record->state == VMTOP_HOST ? 0 : FLIGHT_UNKNOWN;
	}
	lua = LJ_VIEW(MEMORY_LIVE(process, NULL));
	memcpy(&scratch, record, VMTOP_RECORD_HEADER_SIZE + record->data_size);
	requests = weigh_running(lua);
	lj_record_name(lua, &scratch, sample);
	requests = finish_running(lua, sample, requests);
	luajit_select(process, 0);
	return requests;
}

static uint64_t turn(struct process *process)
{
	const struct lj_view *lua = LJ_VIEW(MEMORY_LIVE(process, NULL));
	const struct lj_flight *flight = lj_vm_at(lua, 0)->flight;

	if (!flight || !flight->host || !flight->host->turn)
		return 0;
	return flight->host->turn(lua, flight->state);
}

const struct flight_reader luajit_flight = {
	.prepare = prepare,
	.look = look,
	.name_running = name_running,
	.turn = turn,
};
