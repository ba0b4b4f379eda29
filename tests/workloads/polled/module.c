// SPDX-License-Identifier: GPL-2.0-only
/* C code for fibers.lua, which never ends. It declares the little that it needs of Tarantool. */
#include <stdarg.h>

struct fiber *fiber_new(const char *name, int (*function)(va_list));
void fiber_wakeup(struct fiber *fiber);
void fiber_sleep(double seconds);

/* Lets other fibers run, and then works in a frame of @size bytes. */
void work_after_sleep(int size)
{
	volatile char frame[size];

	fiber_sleep(0.02);
	for (frame[0] = 1; frame[0];)
		;
}

static int work_in_background(va_list unused)
{
	work_after_sleep(1);
	return 0;
}

/* Starts a fiber that runs no Lua. */
void start_background_work(void)
{
	fiber_wakeup(fiber_new("background", work_in_background));
}
