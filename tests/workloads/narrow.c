// SPDX-License-Identifier: GPL-2.0-only
/* A 32-bit program that needs no 32-bit C library. It says "ready", and sleeps for SECONDS. */
#define SYS_EXIT 1
#define SYS_WRITE 4
#define SYS_NANOSLEEP 162

#ifndef SECONDS
#define SECONDS 1000
#endif

#ifdef WITH_LUAJIT
const char version[] = "LuaJIT 2.1.0";
#endif

static void system_call(long number, long first, long second, long third)
{
	__asm__ volatile("int $0x80"
			 : "+a"(number)
			 : "b"(first), "c"(second), "d"(third)
			 : "memory");
}

void _start(void)
{
	static const long time[] = { SECONDS, 0 };

	system_call(SYS_WRITE, 1, (long)"ready\n", 6);
	system_call(SYS_NANOSLEEP, (long)time, 0, 0);
	system_call(SYS_EXIT, 0, 0, 0);
}
