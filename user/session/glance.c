// SPDX-License-Identifier: GPL-2.0-only
#include "session/glance.h"

#include "error.h"
#include "profile/text.h"
#include "session/launch.h"

#include <unistd.h>

#define LAUNCH_PATIENCE_NS (30 * NSEC_PER_SEC)
#define SETTLE_NS (200 * NSEC_PER_MSEC)

static bool await_command(struct glance *glance, GError **error)
{
	uint64_t deadline = monotonic_ns() + LAUNCH_PATIENCE_NS;
	struct census *census = glance->census;
	struct member *member;

	glance->launch = launch_start(census->target->command, COMMAND_CAPTURED, error);
	if (!glance->launch)
		return false;
	census->adopter = getpid();
	member = census_add(census, glance->launch->pid, NULL);
	if (member)
		member->is_root = true;
	while (census_is_alive(census) && monotonic_ns() < deadline) {
		g_usleep(1000);
		g_main_context_iteration(NULL, FALSE);
		census_discover(census, false);
		census_visit(census);
		if (census->found_vm)
			deadline = MIN(deadline, monotonic_ns() + SETTLE_NS);
	}
	return census_check(census, error);
}

bool glance_take(struct glance *glance, const struct target_options *target, GError **error)
{
	g_autoptr(GPtrArray) members = NULL;
	bool taken;

	*glance = (struct glance){ census_new(target), NULL, g_ptr_array_new(), g_ptr_array_new() };
	taken = target->command ? await_command(glance, error) : census_take(glance->census, error);
	members = census_members(glance->census);
	for (guint i = 0; i < members->len; i++) {
		struct member *member = members->pdata[i];

		if (member->process->runtime)
			g_ptr_array_add(glance->attached, member);
		else if (census_has_refused(glance->census, member))
			g_ptr_array_add(glance->refused, member);
	}
	if (taken && target->command && !glance->attached->len)
		return fail(error, "%s ended before vmtop could look at it: give it more to do",
			    target->command[0]);
	return taken;
}

void glance_clear(struct glance *glance)
{
	if (!glance->census)
		return;
	launch_free(glance->launch);
	census_free(glance->census);
	g_ptr_array_unref(glance->attached);
	g_ptr_array_unref(glance->refused);
}

char **glance_omissions(const struct glance *glance)
{
	g_autoptr(GStrvBuilder) sentences = g_strv_builder_new();
	unsigned int closed = 0;

	for (guint i = 0; i < glance->refused->len; i++) {
		const struct member *member = glance->refused->pdata[i];
		g_autofree char *clean = text_clean(member->error->message, G_MAXSIZE);

		/* To an ordinary user, that is most of the machine. */
		if (glance->census->target->all && member->process->is_closed)
			closed++;
		else
			g_strv_builder_add(sentences, clean);
	}
	if (closed) {
		g_autofree char *count = g_strdup_printf(
			"%u process%s may not be read: %s", closed, closed == 1 ? "" : "es",
			geteuid() ? "run vmtop with sudo to see them all" : "see vmtop doctor");

		g_strv_builder_add(sentences, count);
	}
	return g_strv_builder_end(sentences);
}
