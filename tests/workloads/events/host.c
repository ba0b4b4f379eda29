// SPDX-License-Identifier: GPL-2.0-only
/*
 * Runs a script in a VM of its own on each of several threads, in a process and in its fork.
 * Usage: host builtin|own|hesitant THREADS SCRIPT ARGUMENT
 *
 * A hesitant host waits with its new VM, and goes on at the moment when vmtop, having found that VM
 * in a running process, starts to change the uprobes.
 */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define THREADS_MAX 16

/* The linker puts these around the program's code. */
extern const char __executable_start[], etext[];

static char **words;
static pthread_barrier_t all_open;

static void *allocate(void *data, void *block, size_t old_size, size_t size)
{
	if (size)
		return realloc(block, size);
	free(block);
	return NULL;
}

/* A uprobe is a breakpoint in the code. If they are all in place already, this gives up. */
static void await_change_of_code(void)
{
	size_t size = etext - __executable_start;
	char *before = memcpy(malloc(size), __executable_start, size);
	clock_t deadline = clock() + CLOCKS_PER_SEC / 2;

	while (clock() < deadline && !memcmp(before, __executable_start, size))
		;
	free(before);
}

static void *run(void *unused)
{
	lua_State *lua = strcmp(words[1], "own") ? luaL_newstate() : lua_newstate(allocate, NULL);

	if (!strcmp(words[1], "hesitant"))
		await_change_of_code();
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
