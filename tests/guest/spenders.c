// SPDX-License-Identifier: GPL-2.0-only
/*
 * Threads that spend CPU time in ways that are easy to miscount. They start when SIGUSR1 arrives.
 * Each prints its role, id and nanoseconds of CPU time, and the process prints its total last.
 */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define LIFE_NS 150000000LL
#define BRIEF_THREADS 50
/* Threads whose ids differ by this share a slot in the module: see kmod/thread.c. */
#define SLOTS 2048

static const char code[] =
	"local function dive(depth)\n"
	"  if depth > 0 then dive(depth - 1) else repeat for i = 1, 1e4 do end until spent() end\n"
	"end\n"
	"jit.off() dive(...)";

static long long cpu_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static void spin_until(long long ns)
{
	while (cpu_ns(CLOCK_THREAD_CPUTIME_ID) < ns)
		for (volatile int spin = 0; spin < 5000; spin++)
			continue;
}

static int spent(lua_State *lua)
{
	lua_pushboolean(lua, cpu_ns(CLOCK_THREAD_CPUTIME_ID) >= LIFE_NS);
	return 1;
}

static void run_lua(int depth)
{
	lua_State *lua = luaL_newstate();

	luaL_openlibs(lua);
	lua_register(lua, "spent", spent);
	luaL_loadbuffer(lua, code, strlen(code), "@spend.lua");
	lua_pushinteger(lua, depth);
	lua_call(lua, 1, 0);
	lua_close(lua);
}

static void *play(void *role)
{
	if (!strcmp(role, "deep")) {
		run_lua(200);
		/* A skipped tick waits for its thread's next sample, so there must be one. */
		spin_until(LIFE_NS + LIFE_NS / 3);
	} else if (!strcmp(role, "late")) {
		spin_until(LIFE_NS / 2);
		run_lua(0);
	} else {
		spin_until(strcmp(role, "brief") ? LIFE_NS : LIFE_NS / BRIEF_THREADS);
	}
	printf("%s %d %lld\n", (char *)role, gettid(), cpu_ns(CLOCK_THREAD_CPUTIME_ID));
	return NULL;
}

static pthread_t start(char *role, int id)
{
	FILE *last = fopen("/proc/sys/kernel/ns_last_pid", "w");
	pthread_t thread;

	fprintf(last, "%d", id - 1);
	fclose(last);
	pthread_create(&thread, NULL, play, role);
	return thread;
}

int main(void)
{
	lua_State *lua = luaL_newstate();
	int first = getpid() + SLOTS / 2, received;
	pthread_t threads[3];
	long long before;
	sigset_t signals;

	luaL_openlibs(lua);
	sigemptyset(&signals);
	sigaddset(&signals, SIGUSR1);
	pthread_sigmask(SIG_BLOCK, &signals, NULL);
	puts("ready");
	fflush(stdout);
	sigwait(&signals, &received);

	before = cpu_ns(CLOCK_PROCESS_CPUTIME_ID);
	threads[0] = start("deep", first);
	threads[1] = start("late", first + SLOTS);
	threads[2] = start("native", first + 2 * SLOTS);
	for (int i = 1; i <= BRIEF_THREADS; i++)
		pthread_join(start("brief", first + i), NULL);
	for (int i = 0; i < 3; i++)
		pthread_join(threads[i], NULL);
	printf("total %d %lld\n", getpid(), cpu_ns(CLOCK_PROCESS_CPUTIME_ID) - before);
	fflush(stdout);
	sigwait(&signals, &received);
	return 0;
}
