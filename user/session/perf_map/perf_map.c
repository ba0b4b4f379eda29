// SPDX-License-Identifier: GPL-2.0-only
/* Follows the target's processes, and gives each that has a compiler a keeper of its map. */
#include "session/perf_map/perf_map.h"

#include "base/error.h"
#include "base/text.h"
#include "session/oneshot.h"
#include "session/perf_map/keeper.h"

#include <string.h>

/* The longest pause between looks for new processes and new code. A command may be brief. */
#define PAUSE_NS (100 * NSEC_PER_MSEC)
#define LAUNCHED_PAUSE_NS (10 * NSEC_PER_MSEC)

/* A container may show a false last pid, so /proc is listed this often whatever it says. */
#define REDISCOVER_NS (2 * NSEC_PER_SEC)

/*
 * Most forks go on to run another program at once, and need no map. Meanwhile perf names the code
 * that a fork has inherited from its parent's.
 */
#define FORK_GRACE_NS (50 * NSEC_PER_MSEC)

/* A process may compile without end. After a burst, vmtop takes one part in this many of a CPU. */
#define WORK_SHARE 2
#define WORK_BURST_NS (5 * NSEC_PER_SEC)

/* How long the last new code is taken in, once vmtop has been told to stop. */
#define LAST_LOOK_NS NSEC_PER_SEC

struct mapper {
	const struct perf_map_options *options;
	struct process_set *processes;
	GHashTable *keepers; /* by member */
	bool has_had_keeper, is_stopping;
	unsigned int failures; /* of keepers that have been dropped */
	uint64_t discovered_ns, rediscovered_ns;
	struct throttle work;
};

static bool can_be_mapped(const struct member *member)
{
	return member->process->runtime && member->process->runtime->list_code;
}

static struct keeper *keeper_of(struct mapper *mapper, struct member *member)
{
	struct keeper *keeper = g_hash_table_lookup(mapper->keepers, member);
	bool is_new_fork = member->history == VM_IN_FORK && !mapper->options->is_once &&
			   monotonic_ns() - member->process->born_ns < FORK_GRACE_NS;

	if (keeper || !can_be_mapped(member) || is_new_fork)
		return keeper;
	keeper = keeper_new(member->process, mapper->options);
	if (keeper)
		g_hash_table_insert(mapper->keepers, member, keeper);
	mapper->has_had_keeper |= !!keeper;
	return keeper;
}

static void drop_keeper(struct mapper *mapper, struct member *member, uint64_t deadline_ns)
{
	struct keeper *keeper = g_hash_table_lookup(mapper->keepers, member);

	if (!keeper)
		return;
	keeper_finish(keeper, deadline_ns);
	mapper->failures += keeper_has_failed(keeper);
	g_hash_table_remove(mapper->keepers, member);
	keeper_free(keeper);
}

static void on_leaving(void *mapper, struct member *member, bool ended)
{
	drop_keeper(mapper, member, 0);
}

static void finish_all(struct mapper *mapper, uint64_t deadline_ns)
{
	g_autoptr(GPtrArray) members = process_set_attached(mapper->processes);

	for_each_pointer(struct member, member, members)
		if (keeper_of(mapper, member))
			drop_keeper(mapper, member, deadline_ns);
}

/* That perf's own libpython cannot be read, say, is no reason to miss a map. */
static bool concerns_compiler(const GError *error)
{
	for_each_registered(runtime, runtimes)
		if (runtime->list_code && strstr(error->message, runtime->info->title))
			return true;
	return false;
}

static void note_unreadable(const struct mapper *mapper, struct member *member)
{
	g_autofree char *sentence = NULL;

	if (member->refusal_noted || !member->is_unreadable || !member->has_code ||
	    !process_set_has_refused(mapper->processes, member))
		return;
	/* A VM that is being opened cannot be read either. */
	if (runtime_is_young(member->process) || !concerns_compiler(member->error))
		return;
	member->refusal_noted = true;
	sentence = text_clean(member->error->message, G_MAXSIZE);
	mapper->options->tell(sentence);
}

static uint64_t discover(struct mapper *mapper, uint64_t pause_ns)
{
	uint64_t now = monotonic_ns();
	bool in_any_case = now - mapper->rediscovered_ns >= REDISCOVER_NS;

	if (now - mapper->discovered_ns >= pause_ns - pause_ns / 4) {
		process_set_discover(mapper->processes, in_any_case);
		mapper->discovered_ns = now;
		if (in_any_case)
			mapper->rediscovered_ns = now;
	}
	return mapper->discovered_ns + pause_ns;
}

/* Returns when the next round is due. */
static uint64_t run_round(struct mapper *mapper)
{
	uint64_t pause_ns = mapper->processes->launch ? LAUNCHED_PAUSE_NS : PAUSE_NS;
	uint64_t began_ns = monotonic_ns(), cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	uint64_t due_ns = discover(mapper, pause_ns), next_ns, rested_ns;
	g_autoptr(GPtrArray) members = NULL;

	next_ns = process_set_refresh(mapper->processes);
	due_ns = MIN(due_ns, next_ns);
	members = process_set_members(mapper->processes);
	for_each_pointer(struct member, member, members) {
		struct keeper *keeper = keeper_of(mapper, member);

		next_ns = keeper ? keeper_tend(keeper, pause_ns) : UINT64_MAX;
		due_ns = MIN(due_ns, next_ns);
		note_unreadable(mapper, member);
	}
	throttle_charge(&mapper->work, WORK_SHARE, began_ns,
			clock_ns(CLOCK_THREAD_CPUTIME_ID) - cpu_ns);
	rested_ns = throttle_due_ns(&mapper->work, WORK_SHARE);
	rested_ns -= MIN(rested_ns, WORK_BURST_NS * WORK_SHARE);
	return MAX(due_ns, rested_ns);
}

static bool has_ended(struct mapper *mapper)
{
	struct launch *launch = mapper->processes->launch;

	if (launch)
		launch_reap(launch);
	if (process_set_is_alive(mapper->processes) || (launch && !launch->ended))
		return false;
	/* A daemon's first process ends as soon as it has forked, so look for children first. */
	return !process_set_discover(mapper->processes, true);
}

/* Whether the user has named processes, and not one of their maps can be written. */
static bool is_in_vain(const struct mapper *mapper)
{
	struct keeper *keeper;
	GHashTableIter each;

	if (!mapper->options->target->pids)
		return false;
	g_hash_table_iter_init(&each, mapper->keepers);
	while (g_hash_table_iter_next(&each, NULL, (void **)&keeper))
		if (!keeper_has_failed(keeper))
			return false;
	return true;
}

static gboolean on_signal(void *mapper)
{
	((struct mapper *)mapper)->is_stopping = true;
	return G_SOURCE_CONTINUE;
}

static gboolean wake(GSource *source, GSourceFunc callback, void *data)
{
	return G_SOURCE_CONTINUE;
}

static void keep_current(struct mapper *mapper)
{
	static GSourceFuncs alarm_functions = { .dispatch = wake };
	g_autoptr(GSource) alarm = g_source_new(&alarm_functions, sizeof(GSource));
	double seconds = mapper->options->duration;
	uint64_t end_ns =
		seconds ? monotonic_ns() + (uint64_t)(seconds * NSEC_PER_SEC) : UINT64_MAX;
	uint64_t due_ns = run_round(mapper);

	g_source_attach(alarm, NULL);
	mapper->is_stopping = is_in_vain(mapper);
	while (!mapper->is_stopping && monotonic_ns() < end_ns && !has_ended(mapper)) {
		g_source_set_ready_time(alarm,
					due_ns ? main_loop_time(MIN(due_ns, end_ns)) + 1 : 0);
		g_main_context_iteration(NULL, TRUE);
		due_ns = run_round(mapper);
	}
	g_source_destroy(alarm);
}

static bool attach(struct mapper *mapper, struct oneshot *oneshot, GError **error)
{
	const struct perf_map_options *options = mapper->options;
	g_auto(GStrv) omissions = NULL;

	if (options->target->command && !options->is_once) {
		*oneshot = (struct oneshot){ process_set_new(options->target), g_ptr_array_new(),
					     g_ptr_array_new() };
		return process_set_launch(oneshot->processes, COMMAND_KEEPS_TERMINAL, error);
	}
	if (!oneshot_attach(oneshot, options->target, error))
		return false;
	omissions = oneshot_omissions(oneshot);
	for (char **sentence = omissions; *sentence; sentence++)
		options->tell(*sentence);
	for_each_pointer(struct member, member, oneshot->refused)
		member->refusal_noted = true;
	return true;
}

static bool check_outcome(const struct mapper *mapper, GError **error)
{
	if (!process_set_check(mapper->processes, error))
		return false;
	if (!mapper->has_had_keeper)
		return fail(
			error,
			"the target has no running LuaJIT VM, and only that compiles code for a map to name: use vmtop perf record");
	if (mapper->failures)
		return fail(error, "%u map%s not written: vmtop perf record needs none",
			    mapper->failures, mapper->failures == 1 ? " is" : "s are");
	return true;
}

bool perf_map_run(const struct perf_map_options *options, int *status, GError **error)
{
	g_autoptr(GHashTable) keepers = g_hash_table_new(NULL, NULL);
	struct mapper mapper = { options, .keepers = keepers };
	g_auto(oneshot_t) oneshot = {};
	const struct launch *launch;

	if (!launch_raise_file_limit(error))
		return false;
	if (!options->is_once)
		interrupt_catch(on_signal, &mapper);
	if (!attach(&mapper, &oneshot, error))
		return false;
	mapper.processes = oneshot.processes;
	mapper.processes->leaving = on_leaving;
	mapper.processes->client = &mapper;
	if (!options->is_once) {
		keep_current(&mapper);
		interrupt_release();
	}
	finish_all(&mapper, options->is_once ? UINT64_MAX : monotonic_ns() + LAST_LOOK_NS);
	launch = mapper.processes->launch;
	if (launch && !mapper.is_stopping)
		*status = launch->status;
	return check_outcome(&mapper, error);
}
