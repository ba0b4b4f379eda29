// SPDX-License-Identifier: GPL-2.0-only
/*
 * Threads with names, each running a VM of its own, until the process is killed.
 *
 * render  starts under another name, and then runs without a pause.
 * mixer   runs for a millisecond in every four. It ends when standard input does.
 * job     is the name of a new thread every few milliseconds, which is gone before vmtop hears of it.
 *
 * Once all have their names, it prints "ready".
 */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static pthread_barrier_t named;
static atomic_bool has_input = 1;

static double cpu_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void work(lua_State *L, double ms)
{
	for (double end = cpu_ms() + ms; cpu_ms() < end;) {
		lua_pushvalue(L, -1);
		lua_call(L, 0, 0);
	}
}

static pthread_t start(void *(*routine)(void *), lua_State *L)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, routine, L))
		abort();
	return thread;
}

static void take_name(const char *name)
{
	pthread_setname_np(pthread_self(), name);
	pthread_barrier_wait(&named);
}

static void *render(void *L)
{
	pthread_setname_np(pthread_self(), "starting");
	work(L, 50);
	take_name("render");
	for (;;)
		work(L, 100);
	return NULL;
}

static void *mix(void *L)
{
	take_name("mixer");
	while (has_input) {
		work(L, 1);
		usleep(3000);
	}
	return NULL;
}

static void *do_job(void *L)
{
	work(L, 2);
	return NULL;
}

/* A new thread has the name of the one that started it. */
static void *start_jobs(void *L)
{
	take_name("job");
	for (;;) {
		pthread_join(start(do_job, L), NULL);
		usleep(6000);
	}
	return NULL;
}

static lua_State *open_vm(void)
{
	lua_State *L = luaL_newstate();

	luaL_openlibs(L);
	if (luaL_loadstring(L, "local x = 0 for i = 1, 2e4 do x = (x + i) % 7 end"))
		abort();
	return L;
}

int main(void)
{
	pthread_barrier_init(&named, NULL, 4);
	start(render, open_vm());
	start(mix, open_vm());
	start(start_jobs, open_vm());
	pthread_barrier_wait(&named);
	puts("ready");
	fflush(stdout);
	while (getchar() != EOF)
		continue;
	has_input = 0;
	pause();
}
