// SPDX-License-Identifier: GPL-2.0-only
/* Preloaded into vmtop, so that uname() describes Linux 6.2, which a kernel back end can deadlock. */
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

int uname(struct utsname *name)
{
	int result = (int)syscall(SYS_uname, name);

	memcpy(name->release, "6.2.16", sizeof("6.2.16"));
	return result;
}
