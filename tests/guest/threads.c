// SPDX-License-Identifier: GPL-2.0-only
/*
 * Two threads, each busy in a VM of its own, and a third that is busy in C and has no VM.
 * With an argument, the second Lua thread and its VM start only when SIGUSR1 arrives.
 */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

static pthread_barrier_t started;

static void *run_lua(void *chunk_name)
{
	static const char code[] = "local function work()\n"
				   "  local x = 0 for i = 1, 1e5 do x = (x + i) % 7 end\n"
				   "end\n"
				   "while true do work() end";
	lua_State *lua = luaL_newstate();

	luaL_openlibs(lua);
	luaL_loadbuffer(lua, code, strlen(code), chunk_name);
	pthread_barrier_wait(&started);
	lua_call(lua, 0, 0);
	return NULL;
}

static void *run_c(void *unused)
{
	for (volatile unsigned int spin = 0;; spin++)
		continue;
	return NULL;
}

static void start(void *(*function)(void *), char *chunk_name)
{
	pthread_t thread;

	pthread_create(&thread, NULL, function, chunk_name);
	if (chunk_name)
		pthread_barrier_wait(&started);
}

int main(int argc, char **argv)
{
	sigset_t signals;
	int received;

	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	pthread_barrier_init(&started, NULL, 2);

	start(run_lua, "@first.lua");
	start(run_c, NULL);
	if (argc == 1)
		start(run_lua, "@second.lua");
	puts("ready");
	fflush(stdout);
	while (!sigwait(&signals, &received))
		start(run_lua, "@second.lua");
	return 1;
}
