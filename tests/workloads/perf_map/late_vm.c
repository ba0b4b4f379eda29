// SPDX-License-Identifier: GPL-2.0-only
/* Opens one more VM for each line of its input, and runs that line in it. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>

int main(void)
{
	char line[1024];

	while (fgets(line, sizeof(line), stdin)) {
		lua_State *state = luaL_newstate();

		luaL_openlibs(state);
		if (luaL_dostring(state, line))
			return 1;
		puts("done");
		fflush(stdout);
	}
	return 0;
}
