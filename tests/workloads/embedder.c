// SPDX-License-Identifier: GPL-2.0-only
/*
 * A host with a VM on each of three threads, and a fourth thread that runs only C.
 *
 * Usage: embedder steady|malloc|relay
 * With malloc the VMs have the host's allocator. With relay there is one thread, which closes
 * its VM and opens another for each 100 ms of work.
 */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const char *mode;
static volatile unsigned long spins;

static void *allocate(void *unused, void *block, size_t old_size, size_t size)
{
	if (size)
		return realloc(block, size);
	free(block);
	return NULL;
}

static double thread_seconds(void)
{
	struct timespec used;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
	return (double)used.tv_sec + (double)used.tv_nsec / 1e9;
}

static void run_vm(const char *name, double seconds)
{
	lua_State *lua = strcmp(mode, "malloc") ? luaL_newstate() : lua_newstate(allocate, NULL);
	double end = thread_seconds() + seconds;
	char source[256], chunk[32];

	luaL_openlibs(lua);
	snprintf(chunk, sizeof(chunk), "@%s.lua", name);
	snprintf(
		source, sizeof(source),
		"local function %s() local x = 0 for i = 1, 1e6 do x = x + i %% 7 end return x end\n"
		"function step() %s() end",
		name, name);
	if (luaL_loadbuffer(lua, source, strlen(source), chunk) || lua_pcall(lua, 0, 0, 0))
		abort();
	while (thread_seconds() < end) {
		lua_getglobal(lua, "step");
		lua_call(lua, 0, 0);
	}
	lua_close(lua);
}

static void *run_thread(void *name)
{
	run_vm(name, 1000);
	return NULL;
}

int main(int argc, char **argv)
{
	static char *names[] = { "red", "green", "blue" };
	pthread_t thread;

	mode = argc > 1 ? argv[1] : "steady";
	if (!strcmp(mode, "relay")) {
		for (int i = 0; i < 9; i++)
			run_vm(names[i % 3], 0.1);
		return 0;
	}
	for (int i = 0; i < 3; i++)
		pthread_create(&thread, NULL, run_thread, names[i]);
	for (;;)
		spins++;
}
