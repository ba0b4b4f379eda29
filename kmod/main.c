// SPDX-License-Identifier: GPL-2.0-only
/* Loading and unloading. The kernel itself registers and removes the trace events of event.c. */
#include <linux/module.h>

#include "vmtop.h"

static int __init vmtop_init(void)
{
	return misc_register(&vmtop_device);
}

static void __exit vmtop_exit(void)
{
	misc_deregister(&vmtop_device);
	vmtop_clear_probed();
	vmtop_clear_names();
}

module_init(vmtop_init);
module_exit(vmtop_exit);

MODULE_DESCRIPTION("The vmtop:sample perf event: LuaJIT VM states, zones and Lua frames");
MODULE_VERSION(VMTOP_VERSION);
MODULE_LICENSE("GPL");
