// SPDX-License-Identifier: GPL-2.0-only
/* Sessions and process sets on a fake clock, with a made-up runtime and two made-up back ends. */
#include "fake_backend.h"
#include "fake_clock.h"
#include "unit.h"

#include "session/oneshot.h"
#include "session/state.h"

#include <sys/wait.h>

#define MS NSEC_PER_MSEC
#define START (1000 * NSEC_PER_SEC)

static enum attach_result attach_result = ATTACH_NO_VM;
static uint64_t search_ns, pending_lost;
static unsigned int drains, pending_samples;

static enum attach_result attach(struct process *process, const struct attach_hints *hints,
				 GError **error)
{
	fake_clock_advance(search_ns);
	process->vms = attach_result == ATTACHED;
	if (attach_result != ATTACHED)
		g_set_error(error, g_quark_from_static_string("made-up"), 0, "no VM yet");
	return attach_result;
}

static void detach(struct process *process)
{
}

static bool refresh(struct process *process)
{
	return attach_result == ATTACHED;
}

/* The heap grows by a byte each millisecond, up to this size. A census takes 50 ms. */
static uint64_t heap_limit;
static unsigned int censuses;

static bool gauge(struct process *process, enum gauge_kind kind, uint64_t *value)
{
	*value = MIN((monotonic_ns() - START) / MS, heap_limit);
	return kind == GAUGE_HEAP_BYTES;
}

static bool take_heap(struct process *process, unsigned int index, struct heap *heap,
		      struct heap_vm *vm, GError **error)
{
	struct heap_holder holder = { .path = g_strdup("_G"), .type = "table" };

	gauge(process, GAUGE_HEAP_BYTES, &holder.bytes);
	g_array_append_val(heap->holders, holder);
	fake_clock_advance(50 * MS);
	censuses++;
	return true;
}

static const struct runtime_info made_up_info = { .name = "made-up", .title = "Made-up", .id = 7 };
static const struct runtime made_up = { .info = &made_up_info,
					.attach = attach,
					.detach = detach,
					.refresh = refresh,
					.gauge = gauge,
					.take_heap = take_heap };
REGISTER(runtimes, made_up);

static void drain(struct sampler *sampler)
{
	static struct vmtop_record record = { .state = VMTOP_HOST, .runtime = 7, .pid = G_MAXINT };

	drains++;
	record.time_ns = monotonic_ns();
	for (; pending_samples; pending_samples--)
		sampler->request.deliver(sampler->request.client, &record);
	sampler->lost += pending_lost;
	pending_lost = 0;
}

/* auto takes the first, until the made-up runtime appears. */
static const struct backend narrow = {
	"narrow",      -2, 0, .open = fake_open, .close = fake_close, .follow = fake_follow,
	.drain = drain
};
static const struct backend wide = { "wide",
				     -1,
				     ALL_RUNTIMES,
				     .polls = true,
				     .open = fake_open,
				     .close = fake_close,
				     .follow = fake_follow,
				     .drain = drain };
REGISTER(backends, narrow);
REGISTER(backends, wide);

static const struct target_options sleeper = { .command = (char *[]){ "sleep", "60", NULL } };
static struct profile *profile;

static struct member *root(struct session *session)
{
	return process_set_member(session->processes, session->processes->launch->pid);
}

/* A launch returns before exec has set up the stack, and a later move of that reads as an exec. */
static void await_sleep(struct process *process)
{
	while (process_refresh(process) && process->stat.state != 'S')
		g_usleep(100);
}

static struct session *start(struct session_options options)
{
	struct session *session;

	fake_clock_start(START);
	options.target = sleeper;
	options.no_watchpoints = true;
	session = session_start(&options, NULL);
	ck_assert_ptr_nonnull(session);
	await_sleep(root(session)->process);
	profile = profile_new();
	session_feed(session, profile);
	return session;
}

static void end(struct session *session)
{
	clock_replace(NULL);
	session_free(session);
	profile_free(profile);
}

START_TEST(a_back_end_is_drained_before_it_is_replaced)
{
	struct session *session = start((struct session_options){});

	ck_assert_str_eq(profile->backend, "narrow");
	attach_result = ATTACHED;
	process_set_refresh(session->processes);
	pending_samples = 3;
	pending_lost = 5;
	ck_assert(session_follow_all(session, NULL));
	ck_assert_str_eq(profile->backend, "wide");
	ck_assert_uint_eq(profile->ticks->len, 3);
	ck_assert_uint_eq(profile->lost, 5);
	pending_lost = 2;
	session_sync(session);
	session_sync(session);
	ck_assert_uint_eq(profile->lost, 7);
	end(session);
}
END_TEST

START_TEST(the_last_round_drains_once_and_ends_at_the_deadline)
{
	struct session *session =
		start((struct session_options){ .duration = 1, .backend = "wide" });

	fake_clock_advance(4000 * MS);
	pending_lost = 800;
	session_upkeep(session);
	ck_assert_int_eq(session_end(session), SESSION_TIMED_OUT);
	ck_assert_uint_eq(drains, 1);
	ck_assert_uint_eq(profile->duration_ms, 1000);
	ck_assert_uint_eq(profile->lost, 800);
	end(session);
}
END_TEST

START_TEST(each_feed_has_its_own_clock_and_losses)
{
	struct session *session = start((struct session_options){ .wall = true });
	g_autoptr(profile_t) later = profile_new();

	session_upkeep(session);
	fake_clock_advance(300 * MS);
	session->waiting->lost = 4;
	session_feed(session, later);
	fake_clock_advance(200 * MS);
	pending_samples = 1;
	pending_lost = 1;
	session_sync(session);
	ck_assert_uint_eq(profile->lost, 5);
	ck_assert_uint_eq(later->lost, 1);
	ck_assert_uint_eq(g_array_index(profile->ticks, struct tick, 0).ms, 500);
	ck_assert_uint_eq(g_array_index(later->ticks, struct tick, 0).ms, 200);
	ck_assert_uint_eq(later->duration_ms, 200);
	end(session);
}
END_TEST

/* Delivers samples of the command, taken now, in which the probe knew of no VM. */
static void deliver_without_vm(struct session *session, unsigned int count, uint32_t flags)
{
	static struct vmtop_record record = { .state = VMTOP_HOST };

	fake_clock_advance(MS);
	record.pid = record.tid = root(session)->process->pid;
	record.time_ns = monotonic_ns();
	record.flags = flags;
	while (count--)
		session_take_record(session, &record);
	fake_clock_advance(MS);
}

static void search(struct session *session, enum attach_result result)
{
	attach_result = result;
	root(session)->due_ns = 0;
	process_set_refresh(session->processes);
}

static uint64_t samples_in(unsigned int state)
{
	uint64_t samples = 0;

	for (guint i = 0; i < profile->buckets->len; i++)
		if (profile_bucket_at(profile, i)->labels.state == state)
			samples += profile_bucket_at(profile, i)->value;
	return samples;
}

/* The command has had a VM. Three samples come before a search finds none, and five after. */
static struct session *start_after_a_vm(void)
{
	struct session *session = start((struct session_options){ .backend = "wide" });

	search(session, ATTACHED);
	search(session, ATTACH_NO_VM);
	deliver_without_vm(session, 3, 0);
	search(session, ATTACH_NO_VM);
	deliver_without_vm(session, 5, 0);
	return session;
}

static void stop(struct session *session)
{
	session_stop(session);
	session_upkeep(session);
}

START_TEST(the_last_samples_are_the_hosts_if_a_last_search_finds_no_vm)
{
	struct session *session = start_after_a_vm();

	stop(session);
	ck_assert_uint_eq(samples_in(VMTOP_HOST), 8);
	ck_assert_uint_eq(samples_in(STATE_UNKNOWN), 0);
	end(session);
}
END_TEST

START_TEST(the_last_samples_are_unknown_if_a_last_search_finds_a_vm)
{
	struct session *session = start_after_a_vm();

	attach_result = ATTACHED;
	stop(session);
	ck_assert_uint_eq(samples_in(VMTOP_HOST), 3);
	ck_assert_uint_eq(samples_in(STATE_UNKNOWN), 5);
	end(session);
}
END_TEST

START_TEST(the_last_samples_are_unknown_if_the_process_ends_before_a_search)
{
	struct session *session = start_after_a_vm();
	pid_t pid = root(session)->process->pid;

	kill(pid, SIGKILL);
	waitid(P_PID, pid, &(siginfo_t){}, WEXITED | WNOWAIT);
	stop(session);
	ck_assert_uint_eq(samples_in(VMTOP_HOST), 3);
	ck_assert_uint_eq(samples_in(STATE_UNKNOWN), 5);
	end(session);
}
END_TEST

START_TEST(waiting_samples_that_cannot_be_held_are_lost)
{
	struct session *session = start((struct session_options){ .backend = "wide" });

	deliver_without_vm(session, 65536 + 100, VMTOP_WAITING);
	search(session, ATTACH_NO_VM);
	search(session, ATTACHED);
	session_release(session, root(session), false);
	ck_assert_uint_eq(samples_in(VMTOP_HOST), 65536);
	ck_assert_uint_eq(profile->lost, 100);
	end(session);
}
END_TEST

/* From the start of a refresh at this age to the next. */
static uint64_t interval_at(struct session *session, uint64_t age_ns)
{
	fake_clock_start(START + age_ns);
	root(session)->due_ns = 0;
	return process_set_refresh(session->processes) - START - age_ns;
}

START_TEST(refreshes_slow_down_with_age)
{
	struct session *session = start((struct session_options){});

	ck_assert_uint_eq(interval_at(session, 0), MS);
	ck_assert_uint_eq(interval_at(session, 160 * MS), 10 * MS);
	ck_assert_uint_eq(interval_at(session, 60000 * MS), 250 * MS);
	end(session);
}
END_TEST

START_TEST(searches_in_vain_are_throttled)
{
	struct session *session = start((struct session_options){});

	search_ns = 10 * MS;
	ck_assert_uint_eq(interval_at(session, 6 * MS), 11 * MS); /* the first does not count */
	ck_assert_uint_eq(interval_at(session, 100 * MS), 30 * MS);
	ck_assert_uint_eq(interval_at(session, 1500 * MS), 1520 * MS); /* bounded by the age */
	ck_assert_uint_eq(interval_at(session, 60000 * MS), 2000 * MS);
	end(session);
}
END_TEST

static bool counts_down(const struct process_set *set, void *left)
{
	return !(*(int *)left)--;
}

START_TEST(a_wait_ends_by_its_predicate_or_its_deadline)
{
	struct process_set *set =
		process_set_new(&(struct target_options){ .name = "no such name" });
	int left = 3;

	fake_clock_start(START);
	process_set_wait(set, 10 * MS, UINT64_MAX, counts_down, &left);
	ck_assert_uint_eq(monotonic_ns(), START + 30 * MS);
	process_set_wait(set, MS, START + 35 * MS, NULL, NULL);
	ck_assert_uint_eq(monotonic_ns(), START + 35 * MS);

	/* A target with no process left has ended. */
	set->target = &(struct target_options){};
	process_set_wait(set, MS, START + 100 * MS, NULL, NULL);
	ck_assert_uint_eq(monotonic_ns(), START + 35 * MS);
	process_set_free(set);
}
END_TEST

START_TEST(gauges_are_read_four_times_a_second)
{
	struct session *session = start((struct session_options){});
	unsigned int readings = 0;

	attach_result = ATTACHED;
	for (int ms = 0; ms < 1000; ms += 10) {
		session_upkeep(session);
		fake_clock_advance(10 * MS);
	}
	for (guint i = 0; i < profile->gauges->len; i++) {
		const struct gauge *reading = &g_array_index(profile->gauges, struct gauge, i);

		if (reading->kind == GAUGE_HEAP_BYTES)
			ck_assert_uint_eq(reading->ms, 250 * readings++);
	}
	ck_assert_uint_eq(readings, 4);
	end(session);
}
END_TEST

START_TEST(a_launched_command_is_checked_for_children_every_4_ms)
{
	struct session *session = start((struct session_options){});

	for (uint64_t ms = 0; ms < 2010; ms++) {
		session_upkeep(session);
		ck_assert_uint_eq(session->discovered_ns, START + ms / 4 * 4 * MS);
		ck_assert_uint_eq(session->rediscovered_ns, START + ms / 2000 * 2000 * MS);
		fake_clock_advance(MS);
	}
	end(session);
}
END_TEST

static void end_oneshot(struct oneshot *oneshot)
{
	clock_replace(NULL);
	oneshot_clear(oneshot);
}

START_TEST(a_command_has_30_seconds_to_open_a_vm)
{
	g_autoptr(GError) error = NULL;
	struct oneshot oneshot;

	fake_clock_start(START);
	ck_assert(!oneshot_attach(&oneshot, &sleeper, &error));
	ck_assert_uint_eq(monotonic_ns(), START + 30000 * MS);
	end_oneshot(&oneshot);
}
END_TEST

static uint64_t idle_cpu_ns(const struct process *process)
{
	return NSEC_PER_SEC;
}

/* Returns the bytes in the census that is kept. The command is attached after 1 + 200 ms. */
static uint64_t run_heap(double seconds, bool is_idle, uint64_t expected_ms)
{
	g_autoptr(heap_t) heap = NULL;
	struct process_source source;
	struct oneshot oneshot;
	struct process *process;

	attach_result = ATTACHED;
	fake_clock_start(START);
	ck_assert(oneshot_attach(&oneshot, &sleeper, NULL));
	ck_assert_uint_eq(monotonic_ns(), START + 201 * MS);
	process = ((struct member *)oneshot.attached->pdata[0])->process;
	source = *process->source;
	source.cpu_ns = idle_cpu_ns;
	if (is_idle)
		process->source = &source;
	heap = heap_of_command(&oneshot, seconds, NULL);
	ck_assert_uint_eq(monotonic_ns(), START + (201 + expected_ms) * MS);
	end_oneshot(&oneshot);
	return heap_holder_at(heap, 0)->bytes;
}

START_TEST(a_growing_heap_is_counted_again_after_a_rest)
{
	heap_limit = UINT64_MAX;
	ck_assert_uint_eq(run_heap(1, false, 1050), 1201);
	/* One starts every 2 * 50 + 100 ms, and the last at the deadline. */
	ck_assert_uint_eq(censuses, 6);
}
END_TEST

START_TEST(a_steady_heap_is_counted_again_only_after_10_seconds)
{
	/* This is less than a sixteenth above the 201 bytes of the first census. */
	heap_limit = 212;
	ck_assert_uint_eq(run_heap(0, false, 10050), 212);
	ck_assert_uint_eq(censuses, 2);
}
END_TEST

START_TEST(the_last_census_comes_after_an_idle_second)
{
	heap_limit = 100;
	ck_assert_uint_eq(run_heap(0, true, 1060), 100);
	ck_assert_uint_eq(censuses, 2);
}
END_TEST

START_TEST(a_counter_is_charged_to_its_last_sample)
{
	struct session *session = start((struct session_options){});
	struct counters *counters = counters_new(&(struct events){ .feeds = session->feeds });
	struct count_reading reading = { { 1, 10, 10 } };
	struct sample sample = { .frame_count = 1, .frames[0].function = { "first", "" } };

	counters_update(counters, &reading, &sample, START);
	sample.frames[0].function.name = "second";
	reading.counter.value = 100;
	counters_update(counters, &reading, &sample, START);
	reading.counter.value = 50; /* an older reading that arrives late */
	counters_update(counters, &reading, NULL, START);
	reading.counter.value = 100 + (5ULL << 30);
	counters_update(counters, &reading, NULL, START);
	counters_forget(counters, 10);
	counters_update(counters, &reading, NULL, START);
	ck_assert_uint_eq(profile->buckets->len, 2);
	ck_assert_uint_eq(profile_bucket_at(profile, 0)->value, 100);
	ck_assert_uint_eq(profile_bucket_at(profile, 1)->value, 5ULL << 30);
	counters_free(counters);
	end(session);
}
END_TEST

UNIT_TESTS(a_back_end_is_drained_before_it_is_replaced,
	   the_last_round_drains_once_and_ends_at_the_deadline,
	   each_feed_has_its_own_clock_and_losses,
	   the_last_samples_are_the_hosts_if_a_last_search_finds_no_vm,
	   the_last_samples_are_unknown_if_a_last_search_finds_a_vm,
	   the_last_samples_are_unknown_if_the_process_ends_before_a_search,
	   waiting_samples_that_cannot_be_held_are_lost, refreshes_slow_down_with_age,
	   searches_in_vain_are_throttled, a_wait_ends_by_its_predicate_or_its_deadline,
	   gauges_are_read_four_times_a_second,
	   a_launched_command_is_checked_for_children_every_4_ms,
	   a_command_has_30_seconds_to_open_a_vm, a_growing_heap_is_counted_again_after_a_rest,
	   a_steady_heap_is_counted_again_only_after_10_seconds,
	   the_last_census_comes_after_an_idle_second, a_counter_is_charged_to_its_last_sample)
