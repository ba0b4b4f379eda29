// SPDX-License-Identifier: GPL-2.0-only
/*
 * Runs the function that a script returns, over and over, on threads that are hard to keep track of.
 *
 * Usage: threaded MODE THREADS SECONDS SCRIPT [ARGUMENT]
 *
 * brief     Each call has a new thread, and all share one VM.
 * ring      The threads have a VM each, and take turns to make one call.
 * crowd     The threads have a VM each, and all run at once.
 * headless  One thread makes every call, and the first thread has ended.
 * relay     As headless, but every 30 ms the thread starts another and ends.
 */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define THREADS_MAX 1024

static lua_State *vms[THREADS_MAX];
static sem_t turns[THREADS_MAX];
static intptr_t thread_count;
static double deadline;

static double seconds(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static lua_State *open_vm(const char *script, const char *argument)
{
	lua_State *L = luaL_newstate();

	luaL_openlibs(L);
	if (luaL_loadfile(L, script))
		lua_error(L);
	lua_pushstring(L, argument);
	lua_call(L, 1, 1);
	/* Compiling locks the address space, and a thread that waits for a CPU would keep it locked. */
	lua_pushvalue(L, -1);
	lua_call(L, 0, 0);
	return L;
}

static void call(lua_State *L)
{
	if (seconds(CLOCK_MONOTONIC) > deadline)
		_exit(0);
	lua_pushvalue(L, -1);
	lua_call(L, 0, 0);
}

static pthread_t start(void *(*routine)(void *), intptr_t number)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, routine, (void *)number))
		abort();
	return thread;
}

static void *call_once(void *unused)
{
	call(vms[0]);
	return NULL;
}

static void *call_always(void *number)
{
	for (;;)
		call(vms[(intptr_t)number]);
	return NULL;
}

static void *call_in_turn(void *number)
{
	intptr_t own = (intptr_t)number;

	while (!sem_wait(&turns[own])) {
		call(vms[own]);
		sem_post(&turns[(own + 1) % thread_count]);
	}
	return NULL;
}

static void *call_and_hand_over(void *unused)
{
	double until = seconds(CLOCK_MONOTONIC) + 0.03;

	while (seconds(CLOCK_MONOTONIC) < until)
		call(vms[0]);
	pthread_detach(start(call_and_hand_over, 0));
	return NULL;
}

int main(int argc, char **argv)
{
	const char *mode = argv[1];

	thread_count = strtol(argv[2], NULL, 10);
	for (intptr_t i = 0; i < thread_count; i++) {
		vms[i] = open_vm(argv[4], argv[5]);
		sem_init(&turns[i], 0, i == 0);
	}
	deadline = seconds(CLOCK_MONOTONIC) + strtod(argv[3], NULL);
	while (!strcmp(mode, "brief"))
		pthread_join(start(call_once, 0), NULL);
	if (!strcmp(mode, "relay"))
		pthread_detach(start(call_and_hand_over, 0));
	else
		for (intptr_t i = 0; i < thread_count; i++)
			start(strcmp(mode, "ring") ? call_always : call_in_turn, i);
	if (!strcmp(mode, "headless") || !strcmp(mode, "relay"))
		pthread_exit(NULL);
	pause();
}
