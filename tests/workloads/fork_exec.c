// SPDX-License-Identifier: GPL-2.0-only
/* A fork that runs Lua and then becomes a shell. Its parent has no VM. Usage: fork_exec LUA SHELL */
#include <lauxlib.h>
#include <lualib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	lua_State *state;

	if (argc != 3)
		return 2;
	if (fork())
		return wait(NULL) < 0;
	state = luaL_newstate();
	luaL_openlibs(state);
	if (!luaL_dostring(state, argv[1]))
		execlp("sh", "sh", "-c", argv[2], NULL);
	return 1;
}
