// SPDX-License-Identifier: GPL-2.0-only
/* A host with three VMs on one thread: one is idle, and one has called the third, which waits. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void run_vm(const char *chunk, const char *source, lua_CFunction host)
{
	lua_State *lua = luaL_newstate();

	luaL_openlibs(lua);
	lua_register(lua, "host", host);
	if (luaL_loadbuffer(lua, source, strlen(source), chunk) || lua_pcall(lua, 0, 0, 0))
		abort();
}

static int wait_for_ever(lua_State *lua)
{
	puts("ready");
	fflush(stdout);
	return pause();
}

static int call_inner(lua_State *lua)
{
	run_vm("@inner.lua", "host()", wait_for_ever);
	return 0;
}

int main(void)
{
	run_vm("@idle.lua", "package.loaded['jit.zone'] = { 'left open' }", wait_for_ever);
	run_vm("@outer.lua", "\nhost()", call_inner);
	return 0;
}
