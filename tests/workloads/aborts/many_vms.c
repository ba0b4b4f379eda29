// SPDX-License-Identifier: GPL-2.0-only
/*
 * "many_vms THREADS VMS": each thread opens so many VMs and runs them in turn. Once a byte comes
 * on standard input, each VM is flushed ten times, and its thread says so.
 */
#include <lauxlib.h>
#include <lualib.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define VMS_MAX 8

static int vm_count;

static void work(lua_State **vms)
{
	for (int i = 0; i < vm_count; i++) {
		lua_getglobal(vms[i], "work");
		lua_call(vms[i], 0, 0);
	}
}

static void *run(void *unused)
{
	lua_State *vms[VMS_MAX];

	for (int i = 0; i < vm_count; i++) {
		vms[i] = luaL_newstate();
		luaL_openlibs(vms[i]);
		(void)luaL_dostring(vms[i], "jit.off() function work() for _ = 1, 1e5 do end end");
	}
	while (!poll(&(struct pollfd){ STDIN_FILENO, POLLIN }, 1, 0))
		work(vms);
	for (int i = 0; i < vm_count; i++)
		(void)luaL_dostring(vms[i], "for _ = 1, 10 do jit.flush() end");
	work(vms);
	puts("flushed");
	fflush(stdout);
	pause();
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	vm_count = atoi(argv[2]);
	for (int i = 0; i < atoi(argv[1]); i++)
		pthread_create(&thread, NULL, run, NULL);
	pause();
}
