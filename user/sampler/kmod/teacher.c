// SPDX-License-Identifier: GPL-2.0-only
/* Fills the module's global tables of builds, processes and names, for vmtop probe and perf. */
#include "sampler/kmod/teacher.h"

#include "runtime/luajit/names/names.h"
#include "sampler/kmod/kmod.h"

#include <string.h>
#include <unistd.h>
#include <vmtop/luajit/key.h>

#define NAMING_NS (10 * NSEC_PER_SEC)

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

/* A name that was cut could be another function's, and one that starts with a digit a line. */
static const char *name_to_teach(const struct lj_function *function)
{
	const char *name = function->name;

	return name && strlen(name) < VMTOP_FUNCTION_NAME && !g_ascii_isdigit(*name) ? name : "";
}

static bool send_name(const struct kmod_teacher *teacher, uint64_t key, const char *text,
		      GError **error)
{
	struct vmtop_module_name name = { key };

	g_strlcpy(name.text, text, sizeof(name.text));
	return kmod_device_request(teacher->device, VMTOP_IOC_ADD_NAME, &name, error);
}

/*
 * Each function is taught under the key of its own copy, which the module tries first. The key of
 * its code serves other copies, such as those of later processes. That one has the name only if no
 * other function can have the key, and all copies so far agree. @by_code has what was sent for each.
 */
static bool teach_function(const struct kmod_teacher *teacher, const struct lj_function *function,
			   GHashTable *by_code, GError **error)
{
	const char *name = name_to_teach(function), *shared = function->has_no_twin ? name : "";
	const char *sent = g_hash_table_lookup(by_code, GSIZE_TO_POINTER(function->key));

	/* This may be a freed copy of a function whose name is known. */
	if (function->rank == LJ_UNNAMED && function->has_no_twin)
		return true;
	if (!send_name(teacher, lj_key_at(function->key, function->address), name, error))
		return false;
	if (sent && (!*sent || !strcmp(sent, shared)))
		return true;
	shared = sent ? "" : shared;
	g_hash_table_insert(by_code, GSIZE_TO_POINTER(function->key), g_strdup(shared));
	return send_name(teacher, function->key, shared, error);
}

bool kmod_teach_names(struct kmod_teacher *teacher, const GPtrArray *processes,
		      struct kmod_names_taught *taught, GError **error)
{
	g_autoptr(GHashTable) by_code = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
	struct lj_naming naming = { monotonic_ns() + NAMING_NS, VMTOP_NAMES_MAX / 2, seen };
	bool is_taught = true;

	*taught = (struct kmod_names_taught){};
	for_each_pointer(struct process, process, processes) {
		for_each_build(process) {
			g_autoptr(GArray) functions = lj_name_all(process, &naming);

			for_each_item(const struct lj_function, function, functions) {
				is_taught = is_taught &&
					    teach_function(teacher, function, by_code, error);
				taught->functions += *name_to_teach(function) != '\0';
			}
		}
		/* Nothing more is read from it, and there may be thousands of processes. */
		block_cache_trim(process->cache, 0);
	}
	if (naming.is_full)
		taught->shortfall = "the module's table is full";
	else if (naming.is_late)
		taught->shortfall = "the search ran out of time";
	return is_taught;
}
