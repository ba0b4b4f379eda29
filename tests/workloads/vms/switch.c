// SPDX-License-Identifier: GPL-2.0-only
/* A module for Tarantool, whose C function works straight after other fibers have had a turn. */
#include <lua.h>

int fiber_reschedule(void);

/* yield_and_burn(frame_size, rounds) */
static int yield_and_burn(lua_State *lua)
{
	volatile char frame[lua_tointeger(lua, 1)];

	frame[0] = 0;
	fiber_reschedule();
	for (long i = lua_tointeger(lua, 2); i; i--)
		__asm__ volatile("xor %%r14, %%r14" ::: "r14");
	return frame[0];
}

int luaopen_switch(lua_State *lua)
{
	lua_pushcfunction(lua, yield_and_burn);
	return 1;
}
