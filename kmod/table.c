// SPDX-License-Identifier: GPL-2.0-only
/*
 * /dev/vmtop, and the tables that it fills: see <vmtop/module.h>.
 * Entries never change once listed. Ticks read them under RCU, and one mutex orders the writers.
 */
#include <linux/hashtable.h>
#include <linux/miscdevice.h>
#include <linux/module.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>
#include <linux/seq_file.h>
#include <linux/slab.h>

#include "vmtop.h"

#define ANCESTORS_MAX 16
#define PRUNE_INTERVAL 64

struct process {
	struct hlist_node node;
	struct rcu_head rcu;
	struct pid *pid;
	u64 exec_id; /* a fork keeps it, and exec changes it */
	bool descendants;
	struct vmtop_config config;
};

struct table {
	DECLARE_HASHTABLE(processes, 8);
	unsigned int count;
};

static DEFINE_MUTEX(writers);
static struct vmtop_module_build __rcu *builds[VMTOP_BUILDS_MAX];
static struct table probed;
static const struct file_operations operations;

const struct vmtop_module_build *vmtop_build(u32 index)
{
	if (index >= VMTOP_BUILDS_MAX)
		return NULL;
	return rcu_dereference_check(builds[index], lockdep_is_held(&writers));
}

static struct process *find_process(const struct table *table, const struct pid *pid)
{
	struct process *process;

	hash_for_each_possible_rcu(table->processes, process, node, (unsigned long)pid,
				   lockdep_is_held(&writers))
		if (process->pid == pid)
			return process;
	return NULL;
}

/* The current task's own entry, or else its nearest ancestor's, if it still runs that program. */
static const struct vmtop_config *find_config(const struct table *table)
{
	struct task_struct *task = current;

	/* Once a task has been released, its parent may be gone. */
	for (int i = 0; i <= ANCESTORS_MAX && pid_alive(task); i++) {
		const struct process *process = find_process(table, task_tgid(task));

		if (process &&
		    (process->exec_id != current->self_exec_id || (i && !process->descendants)))
			return NULL;
		if (process)
			return &process->config;
		task = rcu_dereference(task->real_parent);
	}
	return NULL;
}

const struct vmtop_config *vmtop_registered_config(void)
{
	return find_config(&probed);
}

static struct table *table_of(const struct file *file)
{
	return ((struct seq_file *)file->private_data)->private;
}

const struct vmtop_config *vmtop_followed_config(const struct file *file)
{
	return find_config(table_of(file));
}

bool vmtop_is_device(const struct file *file)
{
	return file->f_op == &operations;
}

static void remove_process(struct table *table, struct process *process)
{
	hash_del_rcu(&process->node);
	table->count--;
	/* Ticks only compare the pointer, and it cannot be a live task's while they still see it. */
	put_pid(process->pid);
	kfree_rcu(process, rcu);
}

static void remove_processes(struct table *table, bool only_dead)
{
	struct process *process;
	struct hlist_node *next;
	int bucket;

	hash_for_each_safe(table->processes, bucket, next, process, node)
		if (!only_dead || !pid_has_task(process->pid, PIDTYPE_TGID))
			remove_process(table, process);
}

static bool config_in_range(const struct vmtop_config *config)
{
	const struct lj_config *lua = &config->lua;

	if (config->flags & ~(VMTOP_WANT_NATIVE | VMTOP_URGENT))
		return false;
	if (config->runtime != VMTOP_LUAJIT)
		return config->runtime == VMTOP_NO_RUNTIME;
	if (!lj_layout_in_range(&lua->layout) || lua->pins > LJ_PINS_MAX ||
	    lua->vm_count > LJ_VMS_MAX)
		return false;
	for (u32 i = 0; i < lua->vm_count; i++)
		if (max3(lua->vms[i].global, lua->vms[i].interpreter, lua->vms[i].zones) >=
		    TASK_SIZE_MAX)
			return false;
	return true;
}

static int insert_process(struct table *table, const struct vmtop_module_process *request)
{
	struct process *process, *old;
	struct task_struct *task;

	if (request->descendants > 1 || !config_in_range(&request->config))
		return -EINVAL;
	process = kzalloc(sizeof(*process), GFP_KERNEL_ACCOUNT);
	if (!process)
		return -ENOMEM;
	process->descendants = request->descendants;
	process->config = request->config;
	rcu_read_lock();
	task = pid_task(find_vpid(request->pid), PIDTYPE_TGID);
	if (task) {
		process->pid = get_task_pid(task, PIDTYPE_TGID);
		process->exec_id = READ_ONCE(task->self_exec_id);
	}
	rcu_read_unlock();

	if (table->count % PRUNE_INTERVAL == 0)
		remove_processes(table, true);
	old = find_process(table, process->pid);
	if (!process->pid || (!old && table->count == VMTOP_PROCESSES_MAX)) {
		int error = process->pid ? -ENOSPC : -ESRCH;

		put_pid(process->pid);
		kfree(process);
		return error;
	}
	table->count++;
	/* In the old one's place, so that a tick finds one or the other. */
	if (old)
		hlist_add_behind_rcu(&process->node, &old->node);
	else
		hash_add_rcu(table->processes, &process->node, (unsigned long)process->pid);
	if (old)
		remove_process(table, old);
	return 0;
}

static int add_process(struct table *table, const void __user *from)
{
	struct vmtop_module_process *request = memdup_user(from, sizeof(*request));
	int error = PTR_ERR_OR_ZERO(request);

	if (!error) {
		error = insert_process(table, request);
		kfree(request);
	}
	return error;
}

static void replace_build(u32 index, struct vmtop_module_build *build)
{
	build = rcu_replace_pointer(builds[index], build, lockdep_is_held(&writers));
	if (build) {
		synchronize_rcu();
		kfree(build);
	}
}

static int add_build(const void __user *from)
{
	struct vmtop_module_build *build = memdup_user(from, sizeof(*build));
	const struct vmtop_module_build *old;
	u32 index = 0;

	if (IS_ERR(build))
		return PTR_ERR(build);
	if (!lj_layout_in_range(&build->layout)) {
		kfree(build);
		return -EINVAL;
	}
	while ((old = vmtop_build(index)) &&
	       memcmp(&old->layout, &build->layout, sizeof(old->layout)))
		index++;
	if (index == VMTOP_BUILDS_MAX) {
		kfree(build);
		return -ENOSPC;
	}
	replace_build(index, build);
	return 0;
}

static void clear(void)
{
	remove_processes(&probed, false);
	for (u32 index = 0; index < VMTOP_BUILDS_MAX; index++)
		replace_build(index, NULL);
}

static long change_tables(struct file *file, unsigned int request, void __user *argument)
{
	switch (request) {
	case VMTOP_IOC_ADD_BUILD:
		return add_build(argument);
	case VMTOP_IOC_ADD_PROCESS:
		return add_process(&probed, argument);
	case VMTOP_IOC_CLEAR:
		clear();
		return 0;
	case VMTOP_IOC_FOLLOW:
		return add_process(table_of(file), argument);
	default:
		return -ENOTTY;
	}
}

static long device_ioctl(struct file *file, unsigned int request, unsigned long argument)
{
	struct vmtop_module_info info = { VMTOP_VERSION, VMTOP_SHAPE, vmtop_record_event_id() };
	long result;

	if (!capable(CAP_SYS_PTRACE))
		return -EPERM;
	if (request == VMTOP_IOC_INFO)
		return copy_to_user((void __user *)argument, &info, sizeof(info)) ? -EFAULT : 0;
	mutex_lock(&writers);
	result = change_tables(file, request, (void __user *)argument);
	mutex_unlock(&writers);
	return result;
}

static void list_build(struct seq_file *list, const struct vmtop_module_build *build)
{
	struct process *process;
	int bucket;

	seq_printf(list, "%.*s\n", (int)sizeof(build->description), build->description);
	hash_for_each(probed.processes, bucket, process, node) {
		const struct lj_config *lua = &process->config.lua;

		if (pid_vnr(process->pid) &&
		    !memcmp(&lua->layout, &build->layout, sizeof(lua->layout)))
			seq_printf(list, "    process %d, %u VM%s\n", pid_vnr(process->pid),
				   lua->vm_count, lua->vm_count == 1 ? "" : "s");
	}
}

static int list_builds(struct seq_file *list, void *unused)
{
	const struct vmtop_module_build *build;

	mutex_lock(&writers);
	remove_processes(&probed, true);
	for (u32 index = 0; (build = vmtop_build(index)); index++)
		list_build(list, build);
	mutex_unlock(&writers);
	return 0;
}

static int device_open(struct inode *inode, struct file *file)
{
	struct table *table;
	int error;

	if (!capable(CAP_SYS_PTRACE))
		return -EPERM;
	table = kzalloc(sizeof(*table), GFP_KERNEL_ACCOUNT);
	if (!table)
		return -ENOMEM;
	file->private_data = NULL;
	error = single_open(file, list_builds, table);
	if (error)
		kfree(table);
	return error;
}

/* Each event holds the file, so no tick can be using its table now. */
static int device_release(struct inode *inode, struct file *file)
{
	remove_processes(table_of(file), false);
	kfree(table_of(file));
	return single_release(inode, file);
}

static const struct file_operations operations = {
	.owner = THIS_MODULE,
	.open = device_open,
	.read = seq_read,
	.unlocked_ioctl = device_ioctl,
	.release = device_release,
};

static struct miscdevice device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "vmtop",
	.fops = &operations,
	.mode = 0600,
};

static int __init vmtop_init(void)
{
	return misc_register(&device);
}

static void __exit vmtop_exit(void)
{
	misc_deregister(&device);
	mutex_lock(&writers);
	clear();
	mutex_unlock(&writers);
}

module_init(vmtop_init);
module_exit(vmtop_exit);
