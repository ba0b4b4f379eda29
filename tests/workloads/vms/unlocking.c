// SPDX-License-Identifier: GPL-2.0-only
/*
 * Two threads share a VM, as under a lock that C functions release: one stays in a C function, on
 * one coroutine, while the other runs a compiled loop on another.
 */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>

static sem_t unlocked;

static int burn(lua_State *lua)
{
	sem_post(&unlocked);
	for (;;)
		__asm__ volatile("");
	return 0;
}

static void *call_burn(void *coroutine)
{
	(void)luaL_dostring(coroutine, "burn()");
	return NULL;
}

int main(void)
{
	lua_State *lua = luaL_newstate();
	pthread_t thread;

	luaL_openlibs(lua);
	lua_register(lua, "burn", burn);
	sem_init(&unlocked, 0, 0);
	pthread_create(&thread, NULL, call_burn, lua_newthread(lua));
	sem_wait(&unlocked);
	puts("ready");
	fflush(stdout);
	return luaL_dostring(lua, "local function loop() while true do end end loop()");
}
