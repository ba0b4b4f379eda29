// SPDX-License-Identifier: GPL-2.0-only
#include "base/system_call.h"

#include <glib.h>
#include <sys/syscall.h>

char *system_call_name(long number)
{
	static const char *const names[] = {
#include "system_calls.h"
	};

	if (number < 0)
		return NULL;
	if (number < (long)G_N_ELEMENTS(names) && names[number])
		return g_strdup(names[number]);
	return g_strdup_printf("system call %ld", number);
}
