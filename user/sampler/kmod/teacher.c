// SPDX-License-Identifier: GPL-2.0-only
/* Fills the module's global tables of builds and processes, for vmtop probe and vmtop perf. */
#include "sampler/kmod/teacher.h"

#include "runtime/luajit/luajit.h"
#include "sampler/kmod/kmod.h"

#include <string.h>
#include <unistd.h>

struct kmod_teacher {
	int device;
	GArray *builds; /* of struct vmtop_module_build, as they were last sent */
};

struct kmod_teacher *kmod_teacher_new(GError **error)
{
	struct vmtop_module_info info;
	int device = kmod_device_open(&info, error);
	struct kmod_teacher *teacher;

	if (device < 0)
		return NULL;
	teacher = g_new0(struct kmod_teacher, 1);
	teacher->device = device;
	teacher->builds = g_array_new(FALSE, TRUE, sizeof(struct vmtop_module_build));
	return teacher;
}

void kmod_teacher_free(struct kmod_teacher *teacher)
{
	close(teacher->device);
	g_array_unref(teacher->builds);
	g_free(teacher);
}

bool kmod_can_teach(const struct process *process)
{
	return process->runtime && process->runtime->describe_build;
}

static struct vmtop_module_build *sent_build(const struct kmod_teacher *teacher,
					     const struct lj_layout *layout)
{
	for_each_item(struct vmtop_module_build, sent, teacher->builds)
		if (!memcmp(&sent->layout, layout, sizeof(*layout)))
			return sent;
	return NULL;
}

/* Processes of one build share an entry. Each may have loaded libraries that the others have not. */
static bool teach_build(struct kmod_teacher *teacher, struct process *process, GError **error)
{
	struct vmtop_module_build build = {}, *sent;

	process->runtime->describe_build(process, &build);
	sent = sent_build(teacher, &build.layout);
	for (int id = 0; sent && id < VMTOP_BUILTINS; id++)
		if (*sent->builtins[id])
			memcpy(build.builtins[id], sent->builtins[id], VMTOP_BUILTIN_NAME);
	/* Replacing a build waits for a grace period of RCU, which takes milliseconds. */
	if (sent && !memcmp(sent->builtins, build.builtins, sizeof(build.builtins)))
		return true;
	if (!kmod_device_request(teacher->device, VMTOP_IOC_ADD_BUILD, &build, error))
		return false;
	if (sent)
		*sent = build;
	else
		g_array_append_val(teacher->builds, build);
	return true;
}

bool kmod_teach(struct kmod_teacher *teacher, struct process *process, bool descendants,
		GError **error)
{
	bool is_taught;

	if (!kmod_can_teach(process))
		return true;
	is_taught = kmod_device_add(teacher->device, VMTOP_IOC_ADD_PROCESS, process->pid,
				    descendants, &process->config, error);
	for_each_build(process)
		is_taught = is_taught && teach_build(teacher, process, error);
	return is_taught;
}
