// SPDX-License-Identifier: GPL-2.0-only
/*
 * A host whose first thread collects garbage through lua_gc(), while a second spins in C.
 *
 * The VM's state is then "GC" all the time, with no Lua call active to say which thread it belongs
 * to. Each thread first runs some Lua, in turn, so that the module links both to the VM.
 * The work starts when SIGUSR1 arrives.
 */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

static pthread_barrier_t vm_is_free;

/* Runs the interpreter for a twentieth of a second, and allocates nothing meanwhile. */
static void run_lua(lua_State *lua)
{
	lua_getglobal(lua, "warm_up");
	lua_call(lua, 0, 0);
}

static void *run_second_thread(void *lua)
{
	run_lua(lua);
	pthread_barrier_wait(&vm_is_free);
	for (volatile unsigned int spin = 0;; spin++)
		continue;
	return NULL;
}

int main(void)
{
	static const char code[] = "jit.off()\n"
				   "heap = {} for i = 1, 2e4 do heap[i] = {} end\n"
				   "function warm_up()\n"
				   "  local stop = os.clock() + 0.05\n"
				   "  while os.clock() < stop do for i = 1, 1e4 do end end\n"
				   "end";
	lua_State *lua = luaL_newstate();
	pthread_t second;
	sigset_t signals;
	int received;

	luaL_openlibs(lua);
	if (luaL_dostring(lua, code))
		return 1;
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	puts("ready");
	fflush(stdout);
	sigwait(&signals, &received);

	run_lua(lua);
	pthread_barrier_init(&vm_is_free, NULL, 2);
	pthread_create(&second, NULL, run_second_thread, lua);
	pthread_barrier_wait(&vm_is_free);
	for (;;)
		lua_gc(lua, LUA_GCCOLLECT, 0);
}
