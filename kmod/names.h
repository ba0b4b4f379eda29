/* SPDX-License-Identifier: GPL-2.0-only */
/* The writers' side of names.c. <vmtop/luajit/text.h> declares what ticks call. */
#ifndef VMTOP_NAMES_H
#define VMTOP_NAMES_H

#include <linux/seq_file.h>
#include <vmtop/module.h>

int vmtop_add_name(const struct vmtop_module_name *request);
void vmtop_clear_names(void);
void vmtop_show_names(struct seq_file *list);

#endif
