// SPDX-License-Identifier: GPL-2.0-only
/*
 * One VM, which each of many brief threads runs once. Usage: relay SECONDS STEPS
 *
 * A thread calls `first` and then `second`, for as many steps each. A sampler that misses the start
 * of a thread therefore gives too little to `first`. STEPS is the mean: threads of one length would
 * fall in step with the ticks.
 */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

static const char script[] =
	"local mean, steps = ...\n"
	"local function first() local x = 0 for i = 1, steps do x = (x + i / 2) % 1009 end end\n"
	"local function second() local x = 0 for i = 1, steps do x = (x + i / 2) % 1009 end end\n"
	"return function() steps = math.random(mean / 4, mean * 7 / 4) first() second() end";

static void *run_leg(void *state)
{
	lua_pushvalue(state, -1);
	lua_call(state, 0, 0);
	return NULL;
}

int main(int argc, char **argv)
{
	lua_State *state = luaL_newstate();
	pthread_t runner;

	luaL_openlibs(state);
	if (argc != 3 || luaL_loadbuffer(state, script, sizeof(script) - 1, "@relay.lua"))
		return 2;
	lua_pushnumber(state, strtod(argv[2], NULL));
	lua_call(state, 1, 1);
	while ((double)clock() / CLOCKS_PER_SEC < strtod(argv[1], NULL)) {
		if (pthread_create(&runner, NULL, run_leg, state))
			return 1;
		pthread_join(runner, NULL);
	}
	return 0;
}
