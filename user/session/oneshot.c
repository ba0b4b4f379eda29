// SPDX-License-Identifier: GPL-2.0-only
#include "session/oneshot.h"

#include "base/error.h"
#include "base/text.h"
#include "runtime/inspector.h"

#include <unistd.h>

/* After the first VM appears, a command has this long to load its code and start its workers. */
#define SETTLE_NS (200 * NSEC_PER_MSEC)

static bool has_vm(const struct process_set *set, void *unused)
{
	return set->found_vm;
}

static bool await_command(struct process_set *set, GError **error)
{
	if (!process_set_launch(set, COMMAND_CAPTURED, error))
		return false;
	process_set_wait(set, REFRESH_MIN_NS, monotonic_ns() + LAUNCH_PATIENCE_NS, has_vm, NULL);
	if (set->found_vm)
		process_set_wait(set, REFRESH_MIN_NS, monotonic_ns() + SETTLE_NS, NULL, NULL);
	return process_set_check(set, error);
}

bool oneshot_attach(struct oneshot *oneshot, const struct target_options *target, GError **error)
{
	g_autoptr(GPtrArray) members = NULL;
	bool taken;

	*oneshot =
		(struct oneshot){ process_set_new(target), g_ptr_array_new(), g_ptr_array_new() };
	taken = target->command ? await_command(oneshot->processes, error) :
				  process_set_attach_all(oneshot->processes, error);
	members = process_set_members(oneshot->processes);
	for_each_pointer(struct member, member, members) {
		if (member->process->runtime)
			g_ptr_array_add(oneshot->attached, member);
		else if (process_set_has_refused(oneshot->processes, member))
			g_ptr_array_add(oneshot->refused, member);
	}
	if (taken && target->command && !oneshot->attached->len)
		return fail(error, "%s ended before vmtop could look at it: give it more to do",
			    target->command[0]);
	return taken;
}

void oneshot_clear(struct oneshot *oneshot)
{
	if (!oneshot->processes)
		return;
	process_set_free(oneshot->processes);
	g_ptr_array_unref(oneshot->attached);
	g_ptr_array_unref(oneshot->refused);
}

char **oneshot_omissions(const struct oneshot *oneshot)
{
	g_autoptr(GStrvBuilder) sentences = g_strv_builder_new();
	unsigned int closed = 0;

	for_each_pointer(const struct member, member, oneshot->refused) {
		g_autofree char *clean = text_clean(member->error->message, G_MAXSIZE);

		/* For an ordinary user these are most of the machine, so they are only counted. */
		if (oneshot->processes->target->all && member->process->is_closed)
			closed++;
		else
			g_strv_builder_add(sentences, clean);
	}
	for_each_pointer(const struct member, member, oneshot->attached) {
		g_autofree char *sentence = runtime_left_out(member->process);
		g_autofree char *clean = sentence ? text_clean(sentence, G_MAXSIZE) : NULL;

		if (clean)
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
