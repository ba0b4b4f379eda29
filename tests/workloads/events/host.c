// SPDX-License-Identifier: GPL-2.0-only
/*
 * Runs a script in a VM of its own on each of several threads, in a process and in its fork.
 * Usage: host builtin|own THREADS SCRIPT ARGUMENT
 */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define THREADS_MAX 16

static char **words;
static pthread_barrier_t all_open;

static void *allocate(void *data, void *block, size_t old_size, size_t size)
{
	if (size)
		return realloc(block, size);
	free(block);
	return NULL;
}

static void *run(void *unused)
{
	lua_State *lua = strcmp(words[1], "own") ? luaL_newstate() : lua_newstate(allocate, NULL);

	luaL_openlibs(lua);
	lua_newtable(lua);
	lua_pushstring(lua, words[4]);
	lua_rawseti(lua, -2, 1);
	lua_setglobal(lua, "arg");
	pthread_barrier_wait(&all_open);
	if (luaL_dofile(lua, words[3])) {
		fprintf(stderr, "%s\n", lua_tostring(lua, -1));
		exit(1);
	}
	pthread_barrier_wait(&all_open);
	lua_close(lua);
	return NULL;
}

int main(int argc, char **argv)
{
	long count = strtol(argv[2], NULL, 10);
	pthread_t threads[THREADS_MAX];
	pid_t child = fork();
	int status = 0;

	words = argv;
	pthread_barrier_init(&all_open, NULL, count);
	for (int i = 0; i < count; i++)
		pthread_create(&threads[i], NULL, run, NULL);
	for (int i = 0; i < count; i++)
		pthread_join(threads[i], NULL);
	if (child)
		waitpid(child, &status, 0);
	return status != 0;
}
