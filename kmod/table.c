// SPDX-License-Identifier: GPL-2.0-only
/*
 * The tables of processes and of LuaJIT builds, which device.c fills and ticks consult.
 *
 * An entry never changes once it is in a table: a new entry replaces it. Ticks read the tables
 * under RCU, and one mutex orders all the writers. The module has no hook on fork, exec or exit.
 * Instead a child is found through its ancestors, an exec shows as a new self_exec_id, and the
 * entries of dead processes are pruned from time to time.
 */
#include <linux/sched/signal.h>
#include <linux/sched/task.h>
#include <linux/slab.h>

#include "vmtop.h"

/* Bounds the lookups in one tick, as a chain of parents can be of any length. */
#define ANCESTORS_MAX 16
/* Pruning visits every entry, so it is done only when their count is a multiple of this. */
#define PRUNE_INTERVAL 64

static_assert(VMTOP_PROCESSES_MAX % PRUNE_INTERVAL == 0, "a full table must be pruned");

struct process {
	struct hlist_node node;
	struct rcu_head rcu;
	struct pid *pid;
	u64 exec_id; /* task_struct.self_exec_id, which fork copies and exec increments */
	struct vmtop_module_process config; /* all zero if the process has no known VM */
};

static DEFINE_MUTEX(writers);
static struct vmtop_module_build __rcu *builds[VMTOP_BUILDS_MAX];
struct vmtop_table vmtop_probed;
unsigned int vmtop_clears;

/* Builds have no gaps between them, so the first NULL ends the list. */
const struct vmtop_module_build *vmtop_build(u32 index)
{
	if (index >= VMTOP_BUILDS_MAX)
		return NULL;
	return rcu_dereference_check(builds[index], lockdep_is_held(&writers));
}

static struct process *find_process(const struct vmtop_table *table, const struct pid *pid)
{
	struct process *process;

	hash_for_each_possible_rcu(table->processes, process, node, (unsigned long)pid,
				   lockdep_is_held(&writers))
		if (process->pid == pid)
			return process;
	return NULL;
}

/*
 * Returns the configuration for the current task, or NULL. The task's own entry decides, or else
 * that of its nearest ancestor. If the task has called exec since, the configuration is all zero.
 */
const struct vmtop_module_process *vmtop_table_find(const struct vmtop_table *table)
{
	static const struct vmtop_module_process no_vm;
	struct task_struct *task = current;
	bool is_fork = true;

	/* Once a task has been released, which pid_alive() tells, its relatives may be stale. */
	for (int i = 0; i <= ANCESTORS_MAX && pid_alive(task); i++) {
		const struct process *process = find_process(table, task_tgid(task));

		if (!process) {
			/* self_exec_id only counts: a child from before an exec can catch up. */
			is_fork = is_fork && task->group_leader->flags & PF_FORKNOEXEC;
			task = rcu_dereference(task->real_parent);
			continue;
		}
		if (i > 0 && !process->config.descendants)
			return NULL;
		if (!is_fork || process->exec_id != current->self_exec_id)
			return &no_vm;
		return &process->config;
	}
	return NULL;
}

static void remove_process(struct vmtop_table *table, struct process *process)
{
	hash_del_rcu(&process->node);
	table->count--;
	/*
	 * The struct pid need not wait for a grace period. A tick only compares the pointer, with
	 * those of tasks that existed before the tick began, so a reuse cannot match.
	 */
	put_pid(process->pid);
	kfree_rcu(process, rcu);
}

static void remove_processes(struct vmtop_table *table, bool only_dead)
{
	struct process *process;
	struct hlist_node *next;
	int bucket;

	hash_for_each_safe(table->processes, bucket, next, process, node)
		if (!only_dead || !pid_has_task(process->pid, PIDTYPE_TGID))
			remove_process(table, process);
}

static int insert_process(struct vmtop_table *table, struct process *process)
{
	struct process *old;

	if (table->count % PRUNE_INTERVAL == 0)
		remove_processes(table, true);
	old = find_process(table, process->pid);
	if (old) {
		/* Added right behind the old entry, so that a tick finds one or the other. */
		hlist_add_behind_rcu(&process->node, &old->node);
		remove_process(table, old);
	} else if (table->count < VMTOP_PROCESSES_MAX) {
		hash_add_rcu(table->processes, &process->node, (unsigned long)process->pid);
	} else {
		return -ENOSPC;
	}
	table->count++;
	return 0;
}

/* Sets the entry of @pid to a copy of the checked @config, or with NULL to all zero. */
int vmtop_table_add(struct vmtop_table *table, pid_t pid, const struct vmtop_module_process *config)
{
	struct process *process = kzalloc(sizeof(*process), GFP_KERNEL_ACCOUNT);
	struct task_struct *task;
	int error;

	if (!process)
		return -ENOMEM;
	if (config)
		process->config = *config;
	rcu_read_lock();
	task = pid_task(find_vpid(pid), PIDTYPE_TGID);
	if (task) {
		process->pid = get_task_pid(task, PIDTYPE_TGID);
		process->exec_id = READ_ONCE(task->self_exec_id);
	}
	rcu_read_unlock();

	mutex_lock(&writers);
	error = process->pid ? insert_process(table, process) : -ESRCH;
	mutex_unlock(&writers);
	if (error) {
		put_pid(process->pid);
		kfree(process);
	}
	return error;
}

void vmtop_table_clear(struct vmtop_table *table)
{
	mutex_lock(&writers);
	remove_processes(table, false);
	mutex_unlock(&writers);
}

static void replace_build(u32 index, struct vmtop_module_build *build)
{
	build = rcu_replace_pointer(builds[index], build, lockdep_is_held(&writers));
	if (build) {
		synchronize_rcu();
		kfree(build);
	}
}

/* On success the table owns the checked @build, which replaces any that has the same layout. */
int vmtop_add_build(struct vmtop_module_build *build)
{
	const struct vmtop_module_build *old;
	u32 index = 0;

	mutex_lock(&writers);
	while ((old = vmtop_build(index)) &&
	       memcmp(&old->layout, &build->layout, sizeof(old->layout)))
		index++;
	if (index < VMTOP_BUILDS_MAX)
		replace_build(index, build);
	mutex_unlock(&writers);
	return index < VMTOP_BUILDS_MAX ? 0 : -ENOSPC;
}

void vmtop_clear_probed(void)
{
	mutex_lock(&writers);
	remove_processes(&vmtop_probed, false);
	for (u32 index = 0; index < VMTOP_BUILDS_MAX; index++)
		replace_build(index, NULL);
	WRITE_ONCE(vmtop_clears, vmtop_clears + 1);
	mutex_unlock(&writers);
}

static void show_build(struct seq_file *list, const struct vmtop_module_build *build)
{
	struct process *process;
	int bucket;

	seq_printf(list, "%.*s\n", (int)sizeof(build->description), build->description);
	hash_for_each(vmtop_probed.processes, bucket, process, node) {
		const struct lj_config *lua = &process->config.lua;
		pid_t pid = pid_vnr(process->pid); /* 0 outside the reader's pid namespace */

		if (pid && !memcmp(&lua->layout, &build->layout, sizeof(lua->layout)))
			seq_printf(list, "    process %d, %u VM%s\n", pid, lua->vm_count,
				   lua->vm_count == 1 ? "" : "s");
	}
}

/* Writes the text of `vmtop probe --list`. */
int vmtop_show_probed(struct seq_file *list, void *unused)
{
	const struct vmtop_module_build *build;

	mutex_lock(&writers);
	remove_processes(&vmtop_probed, true);
	for (u32 index = 0; (build = vmtop_build(index)); index++)
		show_build(list, build);
	mutex_unlock(&writers);
	return 0;
}
