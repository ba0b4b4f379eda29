// SPDX-License-Identifier: GPL-2.0-only
/* A host that uses the threads of its pool again and again, and keeps 4 of them at work. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <unistd.h>

#define THREADS 40
#define AT_WORK 4

int main(void)
{
	lua_State *lua = luaL_newstate(), *threads[THREADS];

	luaL_openlibs(lua);
	if (luaL_dostring(lua, "function serve() coroutine.yield() end"))
		return 1;
	for (int i = 0; i < THREADS; i++) {
		threads[i] = lua_newthread(lua);
		luaL_ref(lua, LUA_REGISTRYINDEX);
	}
	for (unsigned long next = 0;; next++) {
		lua_getglobal(threads[next % THREADS], "serve");
		lua_resume(threads[next % THREADS], 0);
		if (next >= AT_WORK)
			lua_resume(threads[(next - AT_WORK) % THREADS], 0);
		if (next == AT_WORK) {
			puts("ready");
			fflush(stdout);
		}
		usleep(2000);
	}
}
