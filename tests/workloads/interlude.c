// SPDX-License-Identifier: GPL-2.0-only
/*
 * A C program with an interlude of Lua. Usage: interlude LIBRARY BEFORE DURING AFTER
 *
 * It works in C for BEFORE seconds of CPU time, loads LuaJIT and runs Lua for DURING, unloads it
 * and works in C again for AFTER. At the end it prints the CPU time that the kernel has counted.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static double cpu_seconds(void)
{
	return (double)clock() / CLOCKS_PER_SEC;
}

static void work(const char *seconds)
{
	double end = cpu_seconds() + strtod(seconds, NULL);

	while (cpu_seconds() < end)
		for (volatile int i = 0; i < 100000; i++)
			;
}

static void run_lua(void *library, const char *seconds)
{
	void *(*new_state)(void) = dlsym(library, "luaL_newstate");
	void (*open_libraries)(void *) = dlsym(library, "luaL_openlibs");
	int (*load)(void *, const char *) = dlsym(library, "luaL_loadstring");
	void (*call)(void *, int, int) = dlsym(library, "lua_call");
	void (*close_state)(void *) = dlsym(library, "lua_close");
	void *state = new_state();
	char code[128];

	snprintf(code, sizeof(code), "while os.clock() < %f do for i = 1, 1e5 do end end",
		 cpu_seconds() + strtod(seconds, NULL));
	open_libraries(state);
	load(state, code);
	call(state, 0, 0);
	close_state(state);
}

int main(int argc, char **argv)
{
	void *library;

	if (argc != 5)
		return 2;
	work(argv[2]);
	library = dlopen(argv[1], RTLD_NOW);
	if (!library)
		return 1;
	run_lua(library, argv[3]);
	dlclose(library);
	work(argv[4]);
	printf("cpu %f\n", cpu_seconds());
	return 0;
}
