// SPDX-License-Identifier: GPL-2.0-only
/*
 * Recognises the kernels that the bpf and kmod back ends can deadlock: VMTOP_KERNEL_CAN_DEADLOCK()
 * in <vmtop/module.h> gives the cause and the releases.
 *
 * A kernel is judged by the upstream stable release that it is based on. Debian and Ubuntu keep
 * the last number of `uname -r` at 0, and give the real one elsewhere. A vendor's backports cannot
 * be seen in any of these strings, so a kernel of an affected release is refused even if its vendor
 * has added the fix.
 */
#include "sampler/sampler.h"

#include "base/error.h"

#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <vmtop/module.h>

/* Turns the numbers at the start of "6.1.27-1" or "6.4~rc7" into a KERNEL_VERSION(). */
static unsigned long parse_version(const char *text)
{
	char *end;
	unsigned long major = strtoul(text, &end, 10);
	unsigned long minor = *end == '.' ? strtoul(end + 1, &end, 10) : 0;
	unsigned long stable = *end == '.' ? strtoul(end + 1, &end, 10) : 0;

	return KERNEL_VERSION(major, minor, stable);
}

bool kernel_can_deadlock(const char *release, const char *version, const char *signature)
{
	/* "Ubuntu 6.1.0-1015.15-oem 6.1.29", and "#1 SMP Debian 6.1.27-1 (2023-05-08)". */
	const char *ubuntu = signature ? strrchr(signature, ' ') : NULL;
	const char *debian = strstr(version, "Debian ");
	unsigned long code = parse_version(release), stable = 0;

	if (ubuntu)
		stable = parse_version(ubuntu);
	else if (debian)
		stable = parse_version(debian + strlen("Debian "));
	/* A derivative may put a number of its own there, so it must be of the same series. */
	if (stable >> 8 == code >> 8)
		code = stable;
	return VMTOP_KERNEL_CAN_DEADLOCK(code);
}

bool kernel_check_deadlock(const char *backend, GError **error)
{
	g_autofree char *signature = NULL;
	struct utsname names;

	uname(&names);
	g_file_get_contents("/proc/version_signature", &signature, NULL, NULL);
	if (!kernel_can_deadlock(names.release, names.version, signature))
		return true;
	return fail(
		error,
		"the %s back end could deadlock Linux %s, whose copy_from_user_nofault() takes a lock: upgrade to " KERNELS_WITHOUT_DEADLOCK
		", or use --backend poll",
		backend, names.release);
}
