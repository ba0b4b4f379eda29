// SPDX-License-Identifier: GPL-2.0-only
/*
 * Uses the allocator of its Lua VMs for blocks of its own: outside any call, in a C function, in a
 * finalizer and on another thread. Two VMs share that allocator. Each makes tables in a zone of its
 * own, prints their bytes, and collects them.
 *
 * Usage: sharing builtin|own|wrapped [alone]
 *
 * With "alone" the host makes no blocks, and the VMs do just the same. A wrapped allocator is the
 * built-in one, behind a function that is installed once Lua has run.
 */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BLOCKS 200

static const char script[] =
	"local name = ... \n"
	"jit.off() collectgarbage('stop') \n"
	"local zone = require('jit.zone') \n"
	"local function bytes() return collectgarbage('count') * 1024 end \n"
	"local kept \n"
	"local function make() for i = 1, 100 do kept = { i } use_allocator() end end \n"
	"getmetatable(newproxy(true)).__gc = use_allocator \n"
	"make() zone(name) \n"
	"local before = bytes() \n"
	"make() \n"
	"local after = bytes() \n"
	"zone() collectgarbage() \n"
	"io.stderr:write(('%s %d\\n'):format(name, after - before))";

static lua_Alloc volatile allocator;
static void *allocator_data;
static bool is_alone;

static void *allocate(void *data, void *block, size_t old_size, size_t size)
{
	if (size)
		return realloc(block, size);
	free(block);
	return NULL;
}

static void *wrapper(void *calls, void *block, size_t old_size, size_t size)
{
	block = allocator(allocator_data, block, old_size, size);
	++*(long *)calls;
	return block;
}

/* Some of the sizes are those of Lua's own objects. */
static void use_blocks(size_t count)
{
	for (size_t size = 8; size <= 8 * count && !is_alone; size += 8) {
		void *block = allocator(allocator_data, NULL, 0, size);

		block = allocator(allocator_data, block, size, 2 * size);
		allocator(allocator_data, block, 2 * size, 0);
	}
}

static int use_allocator(lua_State *lua)
{
	use_blocks(8);
	return 0;
}

static void *use_on_thread(void *unused)
{
	use_blocks(BLOCKS);
	return NULL;
}

static void run(lua_State *lua, const char *name)
{
	luaL_openlibs(lua);
	lua_register(lua, "use_allocator", use_allocator);
	use_blocks(BLOCKS);
	luaL_loadbuffer(lua, script, strlen(script), "=script");
	lua_pushstring(lua, name);
	if (lua_pcall(lua, 1, 0, 0)) {
		fprintf(stderr, "%s\n", lua_tostring(lua, -1));
		exit(1);
	}
}

int main(int argc, char **argv)
{
	lua_State *first = strcmp(argv[1], "own") ? luaL_newstate() : lua_newstate(allocate, NULL);
	pthread_t thread;
	long calls = 0;

	is_alone = argc > 2;
	allocator = lua_getallocf(first, &allocator_data);
	if (!strcmp(argv[1], "wrapped")) {
		luaL_openlibs(first);
		lua_setallocf(first, wrapper, &calls);
	}
	run(first, "first");
	pthread_create(&thread, NULL, use_on_thread, NULL);
	pthread_join(thread, NULL);
	run(lua_newstate(allocator, allocator_data), "second");
	return 0;
}
