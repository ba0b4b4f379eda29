// SPDX-License-Identifier: GPL-2.0-only
/*
 * The time of the ticks that vmtop:sample has skipped. It is kept for each thread, and added to that
 * thread's next sample, because a CPU's event would otherwise charge it to whichever task came next.
 */
#include "vmtop.h"

/* Returns the current thread's debt, and cancels it. */
u64 vmtop_take_debt(struct vmtop_debts *debts)
{
	u64 ns = 0;

	raw_spin_lock(&debts->lock);
	for (int i = 0; i < VMTOP_DEBTS && !ns; i++)
		if (debts->tids[i] == current->pid)
			swap(ns, debts->ns[i]);
	raw_spin_unlock(&debts->lock);
	return ns;
}

/* Gives the current thread, which has no debt, one of @ns. */
void vmtop_leave_debt(struct vmtop_debts *debts, u64 ns)
{
	unsigned int i = 0;

	raw_spin_lock(&debts->lock);
	while (i < VMTOP_DEBTS && debts->ns[i])
		i++;
	if (i == VMTOP_DEBTS)
		i = debts->next_displaced++ % VMTOP_DEBTS;
	debts->tids[i] = current->pid;
	debts->ns[i] = ns;
	raw_spin_unlock(&debts->lock);
}
