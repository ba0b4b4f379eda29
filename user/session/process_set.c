// SPDX-License-Identifier: GPL-2.0-only
#include "session/process_set.h"

#include "base/error.h"
#include "process/rights/audience.h"
#include "session/threads/chosen.h"

#include <string.h>
#include <unistd.h>

/*
 * A young process changes quickly and an old one seldom, so the time between refreshes is one part
 * in AGE_SHARE of its age, up to a limit. A bystander, which has no runtime loaded and is a member
 * only because of -a or --name, has a longer limit.
 */
#define AGE_SHARE 16
#define REFRESH_NS (250 * NSEC_PER_MSEC)
#define BYSTANDER_REFRESH_NS (10 * NSEC_PER_SEC)

/* Searching a process that has no VM takes at most one part in this many of the time. */
#define SEARCH_SHARE 200
#define YOUNG_SEARCH_SHARE 3

static void member_free(void *data)
{
	struct member *member = data;

	runtime_detach(member->process);
	process_close(member->process);
	g_clear_error(&member->error);
	g_clear_pointer(&member->held, g_array_unref);
	g_clear_pointer(&member->threads, g_array_unref);
	g_free(member);
}

struct process_set *process_set_new(const struct target_options *target)
{
	struct process_set *set = g_new0(struct process_set, 1);

	set->target = target;
	set->members = g_hash_table_new_full(NULL, NULL, NULL, member_free);
	set->outsiders = g_hash_table_new(NULL, NULL);
	return set;
}

void process_set_free(struct process_set *set)
{
	launch_free(set->launch);
	g_hash_table_unref(set->members);
	g_hash_table_unref(set->outsiders);
	g_clear_error(&set->error);
	g_free(set);
}

struct member *process_set_member(struct process_set *set, pid_t pid)
{
	return g_hash_table_lookup(set->members, GINT_TO_POINTER(pid));
}

struct member *process_set_add(struct process_set *set, pid_t pid, GError **error)
{
	struct process *process = process_open(pid, error);
	struct member *member, *parent;

	if (!process)
		return NULL;
	member = process_set_member(set, process->pid);
	if (member && member->process->stat.start_ticks == process->stat.start_ticks) {
		process_close(process);
		member->is_wanted = true;
		return member;
	}
	if (member && set->leaving)
		set->leaving(set->client, member, true);
	member = g_new0(struct member, 1);
	member->process = process;
	member->is_wanted = true;
	parent = process_set_member(set, process->stat.parent);
	member->is_launched = parent && parent->is_launched;
	member->wants_audience = set->wants_audiences;
	process->config.flags = set->wants_native ? VMTOP_WANT_NATIVE : 0;
	g_hash_table_replace(set->members, GINT_TO_POINTER(process->pid), member);
	return member;
}

static bool has_the_name(const struct process_set *set, const struct proc_stat *stat)
{
	const char *name = set->target->name;

	return name && !strncmp(name, stat->command, COMMAND_SIZE - 1);
}

static bool is_descendant(struct process_set *set, const struct proc_stat *stat)
{
	const struct member *parent = process_set_member(set, stat->parent);

	if (!target_has_children(set->target))
		return false;
	/* vmtop is a subreaper, so a launched command's orphans become its own children. */
	return (parent && parent->is_wanted) || (set->launch && stat->parent == getpid());
}

static bool consider(struct process_set *set, pid_t pid)
{
	struct member *member;
	struct proc_stat stat;
	bool wanted;

	if (pid == getpid() || launch_is_helper(pid) || !proc_stat(pid, &stat) || stat.is_kernel)
		return false;
	wanted = set->target->all || has_the_name(set, &stat) || is_descendant(set, &stat);
	/* Under --name, watch the others too: a fork gets its own name only when it calls exec. */
	member = wanted || set->target->name ? process_set_add(set, pid, NULL) : NULL;
	if (member)
		member->is_wanted = wanted;
	return member;
}

/* Whether the kernel may have given out @pid between two readings of its last pid. */
static bool is_given_since(pid_t pid, pid_t before, pid_t now)
{
	return before <= now ? pid > before && pid <= now : pid > before || pid <= now;
}

bool process_set_discover(struct process_set *set, bool even_if_no_fork)
{
	g_autoptr(GHashTable) outsiders = NULL;
	g_autoptr(GArray) pids = NULL;
	pid_t last_pid = proc_last_pid(), before = set->last_pid;
	bool any = false;

	if (last_pid == before && !even_if_no_fork && !set->has_dropped)
		return false;
	set->has_dropped = false;
	set->last_pid = last_pid;
	outsiders = g_steal_pointer(&set->outsiders);
	set->outsiders = g_hash_table_new(NULL, NULL);
	pids = proc_processes();

	/* Pids wrap around, so a child can come before its parent. */
	for (bool added = true; added; any |= added) {
		added = false;
		for_each_item(const pid_t, pid, pids) {
			if (!process_set_member(set, *pid) &&
			    (!g_hash_table_contains(outsiders, GINT_TO_POINTER(*pid)) ||
			     is_given_since(*pid, before, last_pid)))
				added |= consider(set, *pid);
		}
	}
	for_each_item(const pid_t, pid, pids)
		if (!process_set_member(set, *pid))
			g_hash_table_add(set->outsiders, GINT_TO_POINTER(*pid));
	return any;
}

static uint64_t age_of(const struct member *member)
{
	return monotonic_ns() - member->process->born_ns;
}

static void schedule(struct process_set *set, struct member *member)
{
	bool is_chosen = member->is_launched || (member->is_wanted && !set->target->all);
	bool is_bystander = !is_chosen && !member->has_code;
	uint64_t now = monotonic_ns(), age = age_of(member);
	uint64_t delay = CLAMP(age / AGE_SHARE, REFRESH_MIN_NS,
			       is_bystander ? BYSTANDER_REFRESH_NS : REFRESH_NS);

	/* Most new processes on a busy machine end soon, so a bystander is never hurried. */
	if (is_bystander)
		delay = MAX(delay, REFRESH_NS);
	member->due_ns = now + delay;
	if (!member->process->runtime) {
		unsigned int share = age < START_UP_NS ? YOUNG_SEARCH_SHARE : SEARCH_SHARE;
		/* However slow the search, a VM is found before the process is twice as old. */
		uint64_t search_ns = MIN(throttle_due_ns(&member->search, share), now + age);

		member->due_ns = MAX(member->due_ns, search_ns);
	}
}

bool process_set_read_cpu(struct member *member)
{
	uint64_t time_ns = monotonic_ns(), cpu_ns = process_cpu_ns(member->process);

	if (cpu_ns && member->threads)
		cpu_ns = chosen_cpu_ns(member);
	/* A clock that has gone back is that of another process, or of none. */
	if (cpu_ns < member->cpu.cpu_ns)
		return false;
	member->cpu = (struct cpu_reading){ cpu_ns, time_ns };
	return cpu_ns;
}

/* This does not ask whether the parent has a VM, as vmtop may come to that one later. */
static bool is_fork(const struct member *member)
{
	struct proc_stat parent;

	return !member->has_called_exec && proc_is_fork(&member->process->stat, &parent);
}

static void note_search(struct member *member, enum attach_result result)
{
	member->is_unreadable = result == ATTACH_FAILED || member->process->is_closed;
	if (result != ATTACHED) {
		/* A process that is ending has no memory left to search. */
		if (!member->is_unreadable && !process_is_ending(member->process))
			member->without_vm = member->cpu;
		return;
	}
	member->last_runtime = member->process->runtime->info;
	if (member->history == VM_NEVER)
		member->history = !member->is_root && is_fork(member) ? VM_IN_FORK : VM_OWN;
}

void process_set_attach(struct process_set *set, struct member *member)
{
	const struct member *parent = process_set_member(set, member->process->stat.parent);
	struct attach_hints hints = { .parent = parent ? parent->process : NULL,
				      .thorough = member->is_root,
				      .is_chosen = !set->target->all || member->is_launched };
	enum attach_result result;
	bool had_code = member->has_code, is_worth_telling;

	g_clear_error(&member->error);
	process_set_read_cpu(member);
	throttle_begin(&member->search);
	result = runtime_attach(member->process, &hints, &member->error);
	throttle_end(&member->search);
	note_search(member, result);
	if (result == ATTACHED) {
		/* It may run another program by now, and may have ended too soon to tell whose. */
		member->audience = ROOT_ALONE;
		member->is_announced = false;
		if (member->wants_audience)
			process_read_audience(member->process, &member->audience);
	}
	/* The first search reads files that later ones find cached, so it predicts nothing. */
	if (!had_code)
		member->search.cost_ns = 0;
	member->has_code = result != ATTACH_ABSENT;
	set->found_vm |= result == ATTACHED;
	is_worth_telling =
		member->has_code || (!set->error && (member->is_root || set->target->name));
	if (member->error && result >= set->best_result && is_worth_telling) {
		g_clear_error(&set->error);
		set->error = g_error_copy(member->error);
		set->best_result = result;
	}
	schedule(set, member);
}

/* Makes the process young again, so that it is searched often. */
static void start_over(struct member *member)
{
	runtime_detach(member->process);
	member->process->born_ns = monotonic_ns();
	member->has_code = false;
	member->due_ns = 0;
}

void process_set_exec(struct member *member)
{
	start_over(member);
	member->has_called_exec = true;
	if (member->history == VM_IN_FORK)
		member->history = VM_NEVER;
}

/* Returns whether the member is still there. */
static bool refresh(struct process_set *set, struct member *member)
{
	struct process *process = member->process;
	struct proc_stat before = process->stat;
	bool is_idle =
		process_set_read_cpu(member) && member->cpu.cpu_ns == member->refreshed_cpu_ns;

	/* A process that has used no CPU cannot have changed. This spares a server's idle workers. */
	member->refreshed_cpu_ns = member->cpu.cpu_ns;
	if (process->runtime && is_idle && age_of(member) > START_UP_NS) {
		process_trim(process);
		schedule(set, member);
		return true;
	}
	if (!process_refresh(process))
		return false;
	member->is_wanted |=
		has_the_name(set, &process->stat) || is_descendant(set, &process->stat);
	process->changed |= process->runtime && strcmp(before.command, process->stat.command) != 0;

	if (process->runtime && !runtime_refresh(process)) {
		if (set->leaving)
			set->leaving(set->client, member, false);
		start_over(member);
	}
	/* A stack at a new address shows that the process has called exec. */
	if (process->stat.stack_top && before.stack_top != process->stat.stack_top &&
	    !process->runtime)
		process_set_exec(member);
	process_trim(process);
	if (member->is_wanted && !process->runtime)
		process_set_attach(set, member);
	else
		schedule(set, member);
	return true;
}

static int by_pid(const void *a, const void *b)
{
	return (*(struct member *const *)a)->process->pid -
	       (*(struct member *const *)b)->process->pid;
}

static bool is_attached(const struct member *member)
{
	return member->process->runtime;
}

/* Lists those that pass @test, or all for NULL. */
static GPtrArray *list_members(const struct process_set *set,
			       bool (*test)(const struct member *member))
{
	GPtrArray *members = g_ptr_array_new();
	struct member *member;
	GHashTableIter each;

	g_hash_table_iter_init(&each, set->members);
	while (g_hash_table_iter_next(&each, NULL, (void **)&member))
		if (!test || test(member))
			g_ptr_array_add(members, member);
	g_ptr_array_sort(members, by_pid);
	return members;
}

GPtrArray *process_set_members(const struct process_set *set)
{
	return list_members(set, NULL);
}

bool process_set_has_refused(const struct process_set *set, const struct member *member)
{
	const GArray *pids = set->target->tids ?: set->target->pids;
	/* The error of the only pid that the user gave is reported by process_set_check(). */
	bool is_one_of_several = member->is_root && pids && pids->len > 1;

	if (!member->error || !member->is_wanted)
		return false;
	/* One whose last VM has gone is still counted. */
	if (member_is_counted(member))
		return member->is_unreadable;
	return member->has_code || member->process->is_closed || is_one_of_several;
}

GPtrArray *process_set_attached(const struct process_set *set)
{
	return list_members(set, is_attached);
}

GPtrArray *process_set_counted(const struct process_set *set)
{
	return list_members(set, member_is_counted);
}

uint64_t process_set_refresh(struct process_set *set)
{
	/* In order of pid, so that a parent is usually attached first and its forks can copy it. */
	g_autoptr(GPtrArray) members = list_members(set, NULL);
	uint64_t now = monotonic_ns(), next = UINT64_MAX;

	for_each_pointer(struct member, member, members) {
		/* Refreshing up to a quarter of an interval early lets many share one wake-up. */
		uint64_t slack_ns = MIN(age_of(member) / AGE_SHARE, REFRESH_NS) / 4;
		bool has_had_turn = set->turn_ns && monotonic_ns() > now + set->turn_ns;

		if (member->due_ns > now + slack_ns || has_had_turn || refresh(set, member)) {
			next = MIN(next, member->due_ns);
			continue;
		}
		if (set->leaving)
			set->leaving(set->client, member, true);
		g_hash_table_remove(set->members, GINT_TO_POINTER(member->process->pid));
		set->has_dropped = true;
	}
	return next;
}

static bool any_member(const struct process_set *set, bool (*test)(const struct member *member))
{
	struct member *member;
	GHashTableIter each;

	g_hash_table_iter_init(&each, set->members);
	while (g_hash_table_iter_next(&each, NULL, (void **)&member))
		if (member->is_wanted && test(member))
			return true;
	return false;
}

static bool is_starting(const struct member *member)
{
	return age_of(member) < START_UP_NS;
}

static bool keeps_target_alive(const struct member *member)
{
	if (member->threads)
		return chosen_are_alive(member);
	return member->is_root || member_is_counted(member) || is_starting(member);
}

bool process_set_is_alive(const struct process_set *set)
{
	const struct target_options *target = set->target;

	return target->all || target->name || target->is_perfs ||
	       any_member(set, keeps_target_alive);
}

bool process_set_check(const struct process_set *set, GError **error)
{
	const struct target_options *target = set->target;

	if (set->found_vm)
		return true;
	/* A launched command that had the runtime loaded was about to open its VM. */
	if (set->error && !(target->command && set->best_result == ATTACH_NO_VM)) {
		g_propagate_error(error, g_error_copy(set->error));
		return false;
	}
	if (target->name)
		return fail(error,
			    "no process is named %s: vmtop list shows the processes that have a VM",
			    target->name);
	if (target->all)
		return fail(error, "no VM in any process that vmtop may read: %s",
			    geteuid() ? "run it with sudo to see other users' processes" :
					"start one first");
	return fail(error, "no LuaJIT VM in %s: it ended before one was found. Give it more to do",
		    target->command ? target->command[0] : "the target");
}

void process_set_wait(struct process_set *set, uint64_t step_ns, uint64_t deadline_ns,
		      bool (*is_done)(const struct process_set *set, void *data), void *data)
{
	while (!(is_done && is_done(set, data))) {
		if (!process_set_is_alive(set) || monotonic_ns() >= deadline_ns)
			return;
		sleep_ns(step_ns);
		if (set->launch) {
			/* This reads the command's output. The bound is for one that floods it. */
			for (int i = 0; i < 64 && g_main_context_iteration(NULL, FALSE); i++)
				;
			launch_reap(set->launch);
		}
		process_set_discover(set, false);
		process_set_refresh(set);
	}
}

bool process_set_launch(struct process_set *set, enum command_output output, GError **error)
{
	struct member *member;

	if (set->target->is_perfs)
		set->launch = launch_held(set->target->command, output, error);
	else
		set->launch = launch_start(set->target->command, output, error);
	member = set->launch ? process_set_add(set, set->launch->pid, NULL) : NULL;
	if (member) {
		member->is_root = member->is_launched = true;
		member->process->born_ns = monotonic_ns();
	}
	return set->launch;
}

static bool has_started_up(const struct process_set *set, void *unused)
{
	return set->found_vm || !any_member(set, is_starting);
}

bool process_set_attach_all(struct process_set *set, GError **error)
{
	const struct target_options *target = set->target;
	uint64_t began = monotonic_ns();

	if (target->tids && !chosen_add_all(set, error))
		return false;
	for (guint i = 0; !target->tids && target->pids && i < target->pids->len; i++) {
		struct member *member =
			process_set_add(set, g_array_index(target->pids, pid_t, i), error);

		if (!member)
			return false;
		member->is_root = true;
	}
	process_set_discover(set, true);
	process_set_refresh(set);
	if (target->all || target->is_perfs)
		return true;
	/* In "app & vmtop -p $!", vmtop may get here before the VM is open. */
	process_set_wait(set, REFRESH_MIN_NS, began + START_UP_NS, has_started_up, NULL);
	return process_set_check(set, error);
}
