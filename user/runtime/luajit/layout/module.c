// SPDX-License-Identifier: GPL-2.0-only
/* Describes a process's build of LuaJIT to the kernel module, for vmtop probe. */
#include "runtime/luajit/stack/stack.h"

#include <vmtop/module.h>

bool luajit_describe_build(struct process *process, struct vmtop_module_build *build)
{
	const struct lj_view *lua = LJ_VIEW(MEMORY_NOW(process));
	const struct lj_vm *vm = lj_vm_at(lua, 0);

	if (build) {
		const struct mapping *code = process_mapping(process, vm->config.interpreter);

		build->layout = *lua->layout;
		g_snprintf(build->description, sizeof(build->description), "%s in %s",
			   process->build, code ? code->path : process->stat.command);
		g_strdelimit(build->description, "\n", ' ');
		for (int id = 0; id < VMTOP_BUILTINS; id++)
			g_strlcpy(build->builtins[id], lj_builtin_name(lua, vm, id) ?: "",
				  VMTOP_BUILTIN_NAME);
	}
	/* The version is read from the jit library, which is the last in lj_lib_load (lib_init.c). */
	return lua->state->has_version;
}
