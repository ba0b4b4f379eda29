// SPDX-License-Identifier: GPL-2.0-only
/*
 * /dev/vmtop, whose requests <vmtop/module.h> describes.
 *
 * Ticks use the tables in a hard interrupt and trust what they find there, so every field of a
 * request is checked here, whatever the other fields say. The exceptions need no check: the
 * strings of a build are only printed with their size as the precision, and the offsets of
 * struct lj_nginx and struct lj_fibers only form user addresses and sizes, which vmtop_read() and
 * vmtop_copy() check.
 */
#include <linux/module.h>
#include <linux/poll.h>
#include <linux/slab.h>

#include "vmtop.h"

static struct vmtop_client *client_of(const struct file *file)
{
	return ((struct seq_file *)file->private_data)->private;
}

/* Returns NULL if @file is not an open /dev/vmtop. */
struct vmtop_client *vmtop_file_client(const struct file *file)
{
	return file->f_op == vmtop_device.fops ? client_of(file) : NULL;
}

static bool process_in_range(const struct vmtop_module_process *request)
{
	const struct lj_config *lua = &request->lua;

	if (request->descendants > 1 || request->flags & ~(VMTOP_WANT_NATIVE | VMTOP_URGENT))
		return false;
	if (!lj_layout_in_range(&lua->layout) || lua->pins > LJ_PINS_MAX ||
	    lua->vm_count > LJ_VMS_MAX)
		return false;
	if (lua->has_unlisted_vms > 1 || lua->zones_cross_yields > 1 || lua->searches_far > 1 ||
	    lua->other_count >= LJ_BUILDS_MAX)
		return false;
	for (u32 i = 0; i < lua->other_count; i++)
		if (!lj_layout_in_range(&lua->others[i]))
			return false;
	for (u32 i = 0; i < lua->vm_count; i++)
		if (max3(lua->vms[i].global, lua->vms[i].interpreter, lua->vms[i].zones) >=
		    TASK_SIZE_MAX)
			return false;
	return true;
}

static int add_process(struct vmtop_table *table, const void __user *from)
{
	struct vmtop_module_process *request = memdup_user(from, sizeof(*request));
	int error = -EINVAL;

	if (IS_ERR(request))
		return PTR_ERR(request);
	if (process_in_range(request))
		error = vmtop_table_add(table, request->pid, request);
	kfree(request);
	return error;
}

static int add_build(const void __user *from)
{
	struct vmtop_module_build *build = memdup_user(from, sizeof(*build));
	int error;

	if (IS_ERR(build))
		return PTR_ERR(build);
	error = lj_layout_in_range(&build->layout) ? vmtop_add_build(build) : -EINVAL;
	if (error)
		kfree(build);
	return error;
}

static int add_name(const void __user *from)
{
	struct vmtop_module_name name;

	if (copy_from_user(&name, from, sizeof(name)))
		return -EFAULT;
	return name.text[sizeof(name.text) - 1] ? -EINVAL : vmtop_add_name(&name);
}

static long device_ioctl(struct file *file, unsigned int request, unsigned long address)
{
	struct vmtop_module_info info = { VMTOP_VERSION, VMTOP_SHAPE, vmtop_record_event_id() };
	struct vmtop_client *client = client_of(file);
	void __user *argument = (void __user *)address;
	s32 pid;

	/* The descriptor may have been passed to a process that could not have opened it. */
	if (!capable(CAP_SYS_PTRACE))
		return -EPERM;
	switch (request) {
	case VMTOP_IOC_INFO:
		return copy_to_user(argument, &info, sizeof(info)) ? -EFAULT : 0;
	case VMTOP_IOC_ADD_BUILD:
		return add_build(argument);
	case VMTOP_IOC_ADD_PROCESS:
		return add_process(&vmtop_probed, argument);
	case VMTOP_IOC_ADD_NAME:
		return add_name(argument);
	case VMTOP_IOC_CLEAR:
		vmtop_clear_probed();
		vmtop_clear_names();
		return 0;
	case VMTOP_IOC_FOLLOW:
		return add_process(&client->followed, argument);
	case VMTOP_IOC_FOLLOW_BARE:
		if (get_user(pid, (s32 __user *)argument))
			return -EFAULT;
		return vmtop_table_add(&client->followed, pid, NULL);
	case VMTOP_IOC_SKIPPED:
		return put_user(atomic64_read(&client->skipped), (u64 __user *)argument);
	default:
		return -ENOTTY;
	}
}

/* A tick may not take a wait queue's lock, which sleeps under PREEMPT_RT, so it queues this. */
static void wake_client(struct irq_work *work)
{
	struct vmtop_client *client = container_of(work, struct vmtop_client, wakeup);

	atomic_set(&client->has_urgent_record, 1);
	wake_up_interruptible(&client->waiters);
}

static __poll_t device_poll(struct file *file, poll_table *wait)
{
	struct vmtop_client *client = client_of(file);

	poll_wait(file, &client->waiters, wait);
	return atomic_xchg(&client->has_urgent_record, 0) ? EPOLLIN : 0;
}

static int show_tables(struct seq_file *list, void *unused)
{
	int error = vmtop_show_probed(list, unused);

	vmtop_show_names(list);
	return error;
}

static int device_open(struct inode *inode, struct file *file)
{
	struct vmtop_client *client;
	int error;

	if (!capable(CAP_SYS_PTRACE))
		return -EPERM;
	client = kvzalloc(sizeof(*client), GFP_KERNEL_ACCOUNT);
	if (!client)
		return -ENOMEM;
	init_irq_work(&client->wakeup, wake_client);
	init_waitqueue_head(&client->waiters);
	/* misc_open() has put the miscdevice there, and seq_open() warns unless it is NULL. */
	file->private_data = NULL;
	error = single_open(file, show_tables, client);
	if (error)
		kvfree(client);
	return error;
}

/* Each vmtop:record event holds a reference to the file, so no tick can be using the client. */
static int device_release(struct inode *inode, struct file *file)
{
	struct vmtop_client *client = client_of(file);

	irq_work_sync(&client->wakeup);
	vmtop_table_clear(&client->followed);
	kvfree(client);
	return single_release(inode, file);
}

static const struct file_operations operations = {
	.owner = THIS_MODULE,
	.open = device_open,
	.read = seq_read,
	.poll = device_poll,
	.unlocked_ioctl = device_ioctl,
	.release = device_release,
};

struct miscdevice vmtop_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = "vmtop",
	.fops = &operations,
	.mode = 0600,
};
