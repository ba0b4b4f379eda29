// SPDX-License-Identifier: GPL-2.0-only
/*
 * Runs Lua in the ways that are hard to follow from outside.
 *
 *   host MODE COUNT SCRIPT [LOOPS]
 *
 * SCRIPT returns a function, which each step calls with LOOPS. The host then works for a while
 * itself. On SIGUSR1 it ends, and prints the share of the steps' CPU time that was its own.
 */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define COUNT_MAX 4200
#define STACK_SIZE (128 << 10)
#define LARGE_FRAME (1 << 20)

static int count;
static const char *script;
static long loops = 30000;
static lua_State *vms[COUNT_MAX];
static sem_t turns[COUNT_MAX], opened;
static double in_lua, in_host;
static volatile sig_atomic_t is_asked_for_truth;

static double cpu_seconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec + now.tv_nsec / 1e9;
}

static void say_ready(void)
{
	puts("ready");
	fflush(stdout);
}

static void ask_for_truth(int signal)
{
	is_asked_for_truth = 1;
}

static int work(lua_State *unused)
{
	for (volatile long left = random() % (80 * loops); left > 0; left--)
		;
	return 0;
}

static void call(lua_State *vm)
{
	lua_pushvalue(vm, -1);
	lua_pushinteger(vm, loops);
	lua_call(vm, 1, 0);
}

static int call_last_vm(lua_State *unused)
{
	call(vms[count - 1]);
	return 0;
}

static lua_State *load(lua_State *vm)
{
	luaL_openlibs(vm);
	lua_register(vm, "work", work);
	lua_register(vm, "call_last_vm", call_last_vm);
	if (luaL_dofile(vm, script)) {
		puts(lua_tostring(vm, -1));
		exit(1);
	}
	return vm;
}

static void open_vms(void)
{
	for (int i = 0; i < count; i++)
		vms[i] = load(luaL_newstate());
}

static void *step(void *vm)
{
	double start = cpu_seconds(), returned;

	call(vm);
	returned = cpu_seconds();
	work(NULL);
	in_lua += returned - start;
	in_host += cpu_seconds() - returned;
	if (is_asked_for_truth) {
		printf("truth host %.1f\n", 100 * in_host / (in_host + in_lua));
		exit(0);
	}
	return NULL;
}

static pthread_t start_thread(void *(*function)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_SIZE);
	if (pthread_create(&thread, &attributes, function, argument))
		exit(1);
	return thread;
}

static void *work_for_ever(void *unused)
{
	for (;;)
		work(NULL);
	return NULL;
}

/* COUNT VMs take turns on one thread. */
static void run_turns(void)
{
	open_vms();
	say_ready();
	for (int i = count - 1;; i = (i + 1) % count)
		step(vms[i]);
}

static void *take_turns(void *index)
{
	long i = (long)index;
	lua_State *vm = load(luaL_newstate());

	sem_post(&opened);
	for (;;) {
		sem_wait(&turns[i]);
		step(vm);
		sem_post(&turns[(i + 1) % count]);
	}
	return NULL;
}

/* COUNT threads, with a VM each, take turns. */
static void run_threads(void)
{
	for (long i = 0; i < count; i++) {
		start_thread(take_turns, (void *)i);
		sem_wait(&opened);
	}
	say_ready();
	sem_post(&turns[0]);
}

static void *pass_vm_on(void *index)
{
	for (long i = (long)index;;) {
		sem_wait(&turns[i]);
		step(vms[0]);
		sem_post(&turns[(i + 1) % count]);
	}
	return NULL;
}

/* One VM goes round COUNT threads. */
static void run_moving(void)
{
	vms[0] = load(luaL_newstate());
	for (long i = 0; i < count; i++)
		start_thread(pass_vm_on, (void *)i);
	say_ready();
	sem_post(&turns[0]);
}

/*
 * Each step has a new VM. It is likely to have the address of the one that is closed for it, but
 * the rest of its heap is laid out anew.
 */
static void run_brief(void)
{
	open_vms();
	say_ready();
	for (int i = 0;; i = (i + 1) % count) {
		lua_State *vm;

		lua_close(vms[i]);
		vm = luaL_newstate();
		lua_newuserdata(vm, random() % 1000);
		vms[i] = load(vm);
		step(vm);
	}
}

/* The last of COUNT VMs runs inside a call to the first, while another thread runs no Lua. */
static void run_nested(void)
{
	open_vms();
	start_thread(work_for_ever, NULL);
	say_ready();
	(void)luaL_dostring(vms[0], "while true do call_last_vm() end");
}

/* The last of COUNT VMs runs beneath a frame that is too large to search. */
static void run_deep(void)
{
	volatile char frame[LARGE_FRAME];

	open_vms();
	say_ready();
	for (frame[0] = 1; frame[0];)
		call(vms[count - 1]);
}

static void run_last_vm(void)
{
	for (;;)
		call(vms[count - 1]);
}

static void *enter_fiber(void *unused)
{
	ucontext_t fiber;

	getcontext(&fiber);
	fiber.uc_stack = (stack_t){ .ss_sp = malloc(STACK_SIZE), .ss_size = STACK_SIZE };
	makecontext(&fiber, run_last_vm, 0);
	setcontext(&fiber);
	return NULL;
}

/* The last of COUNT VMs runs on a fiber of a second thread. */
static void run_fiber(void)
{
	open_vms();
	start_thread(enter_fiber, NULL);
	say_ready();
}

/* COUNT VMs share the allocator of the first, whose heap grows to 48 MB among them. */
static void run_shared(void)
{
	lua_State *first = load(luaL_newstate());
	void *heap;
	lua_Alloc allocate = lua_getallocf(first, &heap);

	for (int i = 1; i < count; i++) {
		lua_checkstack(first, 1000);
		for (int j = 0; j < 48000 / count / 100; j++)
			memset(lua_newuserdata(first, 120000), 1, 120000);
		vms[i] = load(lua_newstate(allocate, heap));
	}
	say_ready();
	run_last_vm();
}

static const struct {
	const char *name;
	void (*run)(void);
} modes[] = {
	{ "turns", run_turns }, { "threads", run_threads }, { "moving", run_moving },
	{ "brief", run_brief }, { "nested", run_nested },   { "deep", run_deep },
	{ "fiber", run_fiber }, { "shared", run_shared },
};

int main(int argc, char **argv)
{
	count = atoi(argv[2]);
	script = argv[3];
	if (argc > 4)
		loops = atol(argv[4]);
	signal(SIGUSR1, ask_for_truth);
	for (size_t i = 0; i < sizeof(modes) / sizeof(modes[0]); i++)
		if (!strcmp(argv[1], modes[i].name))
			modes[i].run();
	for (;;)
		pause();
}
