// SPDX-License-Identifier: GPL-2.0-only
/*
 * A capture and its sample are made microseconds apart, by one thread that does not run in between.
 * But either may be missing: both sides can lose records, and a tracepoint is captured at each hit,
 * whether or not perf then samples it. So each sample claims the capture of its thread that is next
 * to it in time, if that has the same user IP, and a capture goes to the nearest of its claimants.
 *
 * Which side that capture is on matters, as in a burst of events the one on the other side can be
 * nearer. At a tracepoint it is before the sample. For other events it is before the sample up to
 * Linux 6.2, and after it since, when bpf_overflow_handler() began to call perf_prepare_sample()
 * first. Distributions have taken that change into older kernels, so the file itself decides: the
 * right side is the one on which more samples find a capture.
 */
#include "format/perf/join.h"

#include "base/clock.h"
#include "profile/identity.h"

/*
 * How far a capture may be from its sample. A hypervisor can stop the CPU between the two. But if
 * perf has lost samples, their captures are left over, and only one that is close can be trusted.
 */
#define MAX_GAP_NS (250 * NSEC_PER_MSEC)
#define MAX_GAP_AFTER_LOSS_NS NSEC_PER_MSEC

/* For this long after an exec, a host sample may have been captured for the earlier program. */
#define EXEC_NS (100 * NSEC_PER_MSEC)

enum side {
	BEFORE,
	AFTER,
	SIDES
};

/* The time from a fork or an exec to the next one of that pid. */
struct program {
	uint32_t pid;
	bool is_exec;
	uint64_t start;
};

struct join {
	const struct perf_data *data;
	const struct profile *profile;
	struct capture *captures;
	size_t count;
	uint64_t max_gap;

	enum side side; /* for events other than tracepoints */
	uint64_t found[SIDES], gaps[SIDES];

	GArray *programs;    /* by pid and start */
	GHashTable *with_vm; /* of program_key() */
};

static uint64_t gap(uint64_t a, uint64_t b)
{
	return a > b ? a - b : b - a;
}

static uint32_t pid_of(const struct join *join, const struct capture *capture)
{
	return profile_bucket_at(join->profile, capture->bucket)->labels.pid;
}

static bool fits(const struct join *join, const struct capture *capture,
		 const struct perf_sample *sample)
{
	/* A precise event's IP is the one that the hardware noted, a little before the interrupt. */
	uint64_t ip = sample->attr->precise_ip ? 0 : perf_sample_user_ip(sample);

	if (capture->tid != sample->tid || pid_of(join, capture) != sample->pid)
		return false;
	if (ip && capture->ip && ip != capture->ip)
		return false;
	return gap(capture->time, sample->time) <= join->max_gap;
}

/* The capture next to the sample on that side, if it can be the sample's. */
static struct capture *find(const struct join *join, const struct perf_sample *sample,
			    enum side side)
{
	size_t low = 0, high = join->count;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const struct capture *capture = &join->captures[middle];
		int order =
			COMPARE(capture->tid, sample->tid) ?: COMPARE(capture->time, sample->time);

		/* A coarse clock can give both the same time, which is on either side. */
		if (order < 0 || (!order && side == BEFORE))
			low = middle + 1;
		else
			high = middle;
	}
	if (side == BEFORE)
		low--;
	if (low >= join->count || !fits(join, &join->captures[low], sample))
		return NULL;
	return &join->captures[low];
}

static struct capture *candidate(const struct join *join, const struct perf_sample *sample)
{
	return find(join, sample, sample->attr->type == PERF_TYPE_TRACEPOINT ? BEFORE : join->side);
}

static void vote(struct join *join, const struct perf_sample *sample)
{
	for (enum side side = 0; side < SIDES; side++) {
		const struct capture *capture = find(join, sample, side);

		if (capture) {
			join->found[side]++;
			join->gaps[side] += gap(capture->time, sample->time);
		}
	}
}

static bool survey_record(void *context, const struct perf_record *record,
			  const struct perf_sample *sample, GError **error)
{
	struct join *join = context;
	struct program program = {};
	struct perf_fork fork;

	if (sample && sample->attr->type != PERF_TYPE_TRACEPOINT)
		vote(join, sample);
	if (perf_record_lost(record))
		join->max_gap = MAX_GAP_AFTER_LOSS_NS;

	if (perf_record_fork(record, &fork) && fork.pid == fork.tid)
		program = (struct program){ fork.pid, false, fork.time };
	if (record->header.type == PERF_RECORD_COMM &&
	    record->header.misc & PERF_RECORD_MISC_COMM_EXEC)
		program.is_exec = perf_data_comm(join->data, record, &program.pid, &program.start);
	if (program.pid)
		g_array_append_val(join->programs, program);
	return true;
}

static bool claim(void *context, const struct perf_record *record, const struct perf_sample *sample,
		  GError **error)
{
	struct capture *capture = sample ? candidate(context, sample) : NULL;

	if (!capture)
		return true;
	if (!capture->sample_time ||
	    gap(capture->time, sample->time) < gap(capture->time, capture->sample_time)) {
		capture->sample_time = sample->time;
		capture->sample_event = sample->event;
	}
	return true;
}

static int by_pid_and_start(const void *left, const void *right)
{
	const struct program *a = left, *b = right;

	return COMPARE(a->pid, b->pid) ?: COMPARE(a->start, b->start);
}

/* NULL for a program that was running before perf was. */
static const struct program *program_at(const struct join *join, uint32_t pid, uint64_t time)
{
	const struct program *programs = (const void *)join->programs->data;
	struct program key = { .pid = pid, .start = time };
	size_t low = 0, high = join->programs->len;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (by_pid_and_start(&programs[middle], &key) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low && programs[low - 1].pid == pid ? &programs[low - 1] : NULL;
}

static void *program_key(const struct join *join, uint32_t pid, const struct program *program)
{
	const struct program *programs = (const void *)join->programs->data;

	return pack_pair(pid, program ? program - programs + 1 : 0);
}

static void note_vm(struct join *join, const struct capture *capture)
{
	const struct labels *labels = &profile_bucket_at(join->profile, capture->bucket)->labels;
	const struct program *program = program_at(join, labels->pid, capture->time);
	bool follows_exec = program && program->is_exec && capture->time - program->start < EXEC_NS;

	if (labels->state != VMTOP_HOST || !follows_exec)
		g_hash_table_add(join->with_vm, program_key(join, labels->pid, program));
}

struct join *join_new(struct captures *captures, struct perf_data *data, GError **error)
{
	struct join *join = g_new0(struct join, 1);
	int after_is_better;

	join->data = data;
	join->profile = captures_profile(captures);
	join->captures = captures_sorted(captures, &join->count);
	join->max_gap = MAX_GAP_NS;
	join->programs = g_array_new(FALSE, FALSE, sizeof(struct program));
	join->with_vm = g_hash_table_new(hash_packed_pair, NULL);
	if (!perf_data_walk(data, survey_record, join, error)) {
		join_free(join);
		return NULL;
	}

	after_is_better = COMPARE(join->found[AFTER], join->found[BEFORE]) ?:
				  COMPARE(join->gaps[BEFORE], join->gaps[AFTER]);
	join->side = after_is_better > 0 ? AFTER : BEFORE;
	g_array_sort(join->programs, by_pid_and_start);
	for (size_t i = 0; i < join->count; i++)
		note_vm(join, &join->captures[i]);
	perf_data_walk(data, claim, join, NULL);
	return join;
}

void join_free(struct join *join)
{
	g_array_unref(join->programs);
	g_hash_table_unref(join->with_vm);
	g_free(join);
}

/* Whether the capture at @index is left over, and says the same as @taken. */
static bool is_spare_twin(const struct join *join, size_t index, const struct capture *taken)
{
	const struct capture *capture = &join->captures[MIN(index, join->count - 1)];

	if (index >= join->count || capture->sample_time)
		return false;
	return capture->bucket == taken->bucket && capture->addresses == taken->addresses;
}

const struct capture *join_capture(const struct join *join, const struct perf_sample *sample)
{
	const struct capture *capture = candidate(join, sample);
	size_t index;

	if (!capture)
		return NULL;
	if (capture->sample_event == sample->event)
		return capture->sample_time == sample->time ? capture : NULL;

	/*
	 * One event can interrupt another between its capture and its sample. Both samples then
	 * claim the inner capture, and the outer one, of the same stack, is left over.
	 */
	index = capture - join->captures;
	if (is_spare_twin(join, index - 1, capture) || is_spare_twin(join, index + 1, capture))
		return capture;
	return NULL;
}

bool join_has_vm(const struct join *join, const struct perf_sample *sample)
{
	const struct program *program = program_at(join, sample->pid, sample->time);

	return g_hash_table_contains(join->with_vm, program_key(join, sample->pid, program));
}
