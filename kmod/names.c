// SPDX-License-Identifier: GPL-2.0-only
/*
 * The names of Lua functions that `vmtop probe` has taught, by the keys of <vmtop/luajit/key.h>.
 *
 * As in table.c, an entry never changes, ticks read under RCU, and a mutex orders the writers. The
 * module cannot tell when code has gone for good, so a full table drops the entry taught first.
 */
#include <linux/slab.h>

#include "vmtop.h"

/* Bounds a lookup in a tick, as the keys are the caller's to choose. A chain averages 8 at most. */
#define CHAIN_MAX 64

struct name {
	struct hlist_node node;
	struct list_head by_age;
	struct rcu_head rcu;
	struct vmtop_module_name taught;
};

static DEFINE_MUTEX(writers);
static DEFINE_HASHTABLE(names, 14);
static LIST_HEAD(oldest_first);
static unsigned int count;

bool vmtop_has_names(void)
{
	return READ_ONCE(count);
}

static struct name *find_name(u64 key)
{
	unsigned int steps = 0;
	struct name *name;

	hash_for_each_possible_rcu(names, name, node, key, lockdep_is_held(&writers)) {
		if (name->taught.key == key)
			return name;
		if (++steps == CHAIN_MAX)
			break;
	}
	return NULL;
}

const char *vmtop_find_name(u64 key)
{
	const struct name *name = find_name(key);

	return name ? name->taught.text : NULL;
}

static struct name *oldest_name(void)
{
	return list_first_entry(&oldest_first, struct name, by_age);
}

static void remove_name(struct name *name)
{
	hash_del_rcu(&name->node);
	list_del(&name->by_age);
	WRITE_ONCE(count, count - 1);
	kfree_rcu(name, rcu);
}

int vmtop_add_name(const struct vmtop_module_name *request)
{
	struct name *name = kmalloc(sizeof(*name), GFP_KERNEL_ACCOUNT), *old;

	if (!name)
		return -ENOMEM;
	name->taught = *request;
	mutex_lock(&writers);
	old = find_name(request->key);
	if (!old && count == VMTOP_NAMES_MAX)
		old = oldest_name();
	/* A tick that is already in the chain may miss both entries, and then gives no name. */
	hash_add_rcu(names, &name->node, request->key);
	list_add_tail(&name->by_age, &oldest_first);
	WRITE_ONCE(count, count + 1);
	if (old)
		remove_name(old);
	mutex_unlock(&writers);
	return 0;
}

void vmtop_clear_names(void)
{
	mutex_lock(&writers);
	while (count) {
		remove_name(oldest_name());
		cond_resched();
	}
	mutex_unlock(&writers);
}

void vmtop_show_names(struct seq_file *list)
{
	unsigned int used = READ_ONCE(count);

	if (used)
		seq_printf(list, "Function names: %u of %u entries used\n", used, VMTOP_NAMES_MAX);
}
