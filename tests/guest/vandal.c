// SPDX-License-Identifier: GPL-2.0-only
/*
 * From inside a deep Lua stack with coroutines and zones, overwrites its own VM with random
 * bytes, over and over, once SIGUSR1 arrives. It never returns to Lua, so it survives.
 */
#include <lauxlib.h>
#include <lualib.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORDS (120 * 1024 / 8) /* most of the allocator's first block, which holds the whole VM */

static uint64_t *heap, intact[WORDS];
static volatile sig_atomic_t begun;

static uint64_t garbage(uint64_t old)
{
	uint64_t bits = (uint64_t)random() << 33 ^ (uint64_t)random() << 11 ^ random();

	switch (random() % 5) {
	case 0:
		return bits;
	case 1:
		return old ^ 1ULL << bits % 64;
	case 2:
		return old + 8 * (bits % 64) - 256;
	case 3:
		return intact[bits % WORDS];
	default:
		return (uintptr_t)&heap[bits % WORDS];
	}
}

static int vandalize(lua_State *lua)
{
	memcpy(intact, heap, sizeof(intact));
	puts("ready");
	fflush(stdout);
	while (!begun)
		continue;
	/* Light damage lets a walk get further before it goes wrong. */
	for (unsigned int round = 0;; round++) {
		memcpy(heap, intact, sizeof(intact));
		for (int i = 0; i < WORDS >> round % 9; i++) {
			uint64_t *word = &heap[random() % WORDS];

			*word = garbage(*word);
		}
		for (volatile int spin = 0; spin < 100000; spin++)
			continue;
	}
	return 0;
}

static void begin(int signal_number)
{
	begun = 1;
}

int main(void)
{
	static const char code[] = "package.loaded['jit.zone'] = { 'outer', 'inner' }\n"
				   "local function dive(n, ...)\n"
				   "  if n == 0 then vandalize()\n"
				   "  elseif n % 9 == 0 then coroutine.wrap(dive)(n - 1)\n"
				   "  elseif n % 4 == 0 then pcall(dive, n - 1, n)\n"
				   "  else dive(n - 1) end\n"
				   "end\n"
				   "dive(30)";
	lua_State *lua = luaL_newstate();

	heap = (uint64_t *)lua;
	signal(SIGUSR1, begin);
	luaL_openlibs(lua);
	lua_register(lua, "vandalize", vandalize);
	luaL_loadbuffer(lua, code, strlen(code), "@vandal.lua");
	return lua_pcall(lua, 0, 0, 0);
}
