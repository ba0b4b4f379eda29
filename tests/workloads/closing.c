// SPDX-License-Identifier: GPL-2.0-only
/* Runs the Lua of its argument, and is slow to close the VM, whose freed objects stay readable. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void *allocate(void *data, void *block, size_t old_size, size_t size)
{
	static void *whole_vm;

	if (size) {
		block = realloc(block, size);
		whole_vm = whole_vm ?: block;
		return block;
	}
	if (block == whole_vm)
		usleep(200000);
	if (block)
		explicit_bzero(block, old_size);
	free(block);
	return NULL;
}

int main(int argc, char **argv)
{
	lua_State *lua = lua_newstate(allocate, NULL);

	luaL_openlibs(lua);
	if (argc != 2 || luaL_dostring(lua, argv[1]))
		return 1;
	lua_close(lua);
	return 0;
}
