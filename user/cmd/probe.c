// SPDX-License-Identifier: GPL-2.0-only
/* vmtop probe: calibrates a target's VMs, and tells the kernel module what stock perf needs. */
#include "base/text.h"
#include "cmd/command.h"
#include "sampler/kmod/kmod.h"
#include "sampler/kmod/teacher.h"
#include "session/process_set.h"

#include <stdio.h>
#include <unistd.h>

/* perf top sizes a field's column before it has any samples, so the widths must be given. */
#define PERF_TOP "perf top -e vmtop:sample -F 997 --sort state,zone,name -w 8,7,11,36"

enum {
	OPTION_LIST = 0x100,
	OPTION_CLEAR,
};

struct probe_options {
	struct session_options *session;
	bool list, clear;
};

static error_t parse(int key, char *arg, struct argp_state *state)
{
	struct probe_options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = options->session;
		break;
	case OPTION_LIST:
		options->list = true;
		break;
	case OPTION_CLEAR:
		options->clear = true;
		break;
	case ARGP_KEY_END:
		if (options->list + options->clear + target_given(&options->session->target) != 1)
			argp_error(state,
				   "give one of a target (such as -p PID), --list and --clear");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static const struct argp_option table[] = {
	{ "list", OPTION_LIST,
	  .doc = "Show the builds, processes and names that the module knows" },
	{ "clear", OPTION_CLEAR, .doc = "Make the module forget them all" },
	{}
};

static const struct argp argp = {
	.options = table,
	.parser = parse,
	.args_doc = "TARGET\n--list\n--clear",
	.doc = "Teach the kernel module a target's LuaJIT, for perf record -e vmtop:sample.\v"
	       "The module then finds the VM of any process with the same build, and names "
	       "the Lua functions that the target has loaded by now. "
	       "A COMMAND is ended as soon as its build is known.",
	.children = (const struct argp_child[]){ { &target_argp }, {} },
};

/* The processes whose runtime the module can read, by pid. */
static GPtrArray *readable_processes(const struct process_set *set)
{
	g_autoptr(GPtrArray) members = process_set_attached(set);
	GPtrArray *processes = g_ptr_array_new();

	for_each_pointer(const struct member, member, members)
		if (kmod_can_teach(member->process))
			g_ptr_array_add(processes, member->process);
	return processes;
}

/* Some hosts never open all of the libraries, so only a young process is waited for. */
static bool has_libraries(const struct process_set *set, void *unused)
{
	g_autoptr(GPtrArray) processes = readable_processes(set);
	struct process *first = processes->len ? processes->pdata[0] : NULL;

	return first && (first->runtime->describe_build(first, NULL) || !runtime_is_young(first));
}

static void print_clean(const char *text)
{
	g_autofree char *clean = text_clean(text, G_MAXSIZE);

	puts(clean);
}

static void advise(const struct target_options *target, const GPtrArray *processes)
{
	g_autoptr(GString) which = g_string_new(target->all ? "-a" : "-p ");
	const char *duration = target->command ? "" : " -- sleep 10";

	if (target->command)
		append_shell_words(g_string_assign(which, "--"), target->command);
	for (guint i = 0; !target->all && !target->command && i < processes->len; i++)
		g_string_append_printf(which, "%s%d", i ? "," : "",
				       ((struct process *)processes->pdata[i])->pid);
	printf("\nNow try:\n"
	       "    perf record -e vmtop:sample -g %s%s\n"
	       "    perf report --no-children -g none --sort state,zone,name\n"
	       "    perf script\n"
	       "    vmtop inject -o lua.data && perf report -g --sort comm,sym -i lua.data\n",
	       which->str, duration);
	if (!target->command)
		printf("Or watch it live:\n    " PERF_TOP " %s\n", which->str);
	printf("For current lines and inlined functions too, with no need to probe:\n"
	       "    vmtop perf record -g %s%s\n",
	       which->str, duration);
}

static bool teach_names(struct kmod_teacher *teacher, const GPtrArray *processes, GError **error)
{
	struct kmod_names_taught taught;

	if (!kmod_teach_names(teacher, processes, &taught, error))
		return false;
	printf("Taught the names of %u Lua function%s\n", taught.functions,
	       taught.functions == 1 ? "" : "s");
	if (taught.shortfall)
		printf("Others will go by their first lines, as %s: probe fewer processes at once, "
		       "or use vmtop perf record\n",
		       taught.shortfall);
	return true;
}

static bool tell_module(struct kmod_teacher *teacher, const struct process_set *set, GError **error)
{
	g_autoptr(GPtrArray) processes = readable_processes(set);

	if (!processes->len)
		return fail(error,
			    "the target has no running LuaJIT VM, and the module reads nothing "
			    "else: use vmtop record");
	for_each_pointer(struct process, process, processes) {
		struct vmtop_module_build build = {};
		g_autofree char *line = NULL;

		if (!kmod_teach(teacher, process, !set->target->no_children, error))
			return false;
		process->runtime->describe_build(process, &build);
		line = g_strdup_printf("Process %d (%s) has %u VM%s of %s", process->pid,
				       process->stat.command, process->vms,
				       process->vms == 1 ? "" : "s", build.description);
		print_clean(line);
	}
	if (!teach_names(teacher, processes, error))
		return false;
	advise(set->target, processes);
	return true;
}

static bool probe(const struct target_options *target, GError **error)
{
	struct kmod_teacher *teacher = kmod_teacher_new(error);
	struct process_set *set;
	bool done;

	if (!teacher)
		return false;
	set = process_set_new(target);
	done = target->command ? process_set_launch(set, COMMAND_CAPTURED, error) :
				 process_set_attach_all(set, error);
	if (done && target->command)
		process_set_wait(set, REFRESH_MIN_NS, monotonic_ns() + LAUNCH_PATIENCE_NS,
				 has_libraries, NULL);
	done = done && process_set_check(set, error) && tell_module(teacher, set, error);
	process_set_free(set);
	kmod_teacher_free(teacher);
	return done;
}

static bool list(GError **error)
{
	g_autofree char *text = NULL;
	g_auto(GStrv) lines = NULL;

	if (!g_file_get_contents(VMTOP_DEVICE, &text, NULL, error))
		return false;
	if (!*text)
		fputs("The module knows no build yet: run vmtop probe -p PID\n", stderr);
	lines = g_strsplit(g_strchomp(text), "\n", 0);
	for (char **line = lines; *line; line++)
		print_clean(*line);
	return true;
}

static bool run(struct invocation *call, GError **error)
{
	struct probe_options options = { &call->session };
	struct vmtop_module_info info;
	int device;
	bool done;

	command_parse(&argp, call, &options, &call->session.target);
	if (!options.list && !options.clear)
		return probe(&call->session.target, error);
	device = kmod_device_open(&info, error);
	if (device < 0)
		return false;
	if (options.list)
		done = list(error);
	else
		done = kmod_device_request(device, VMTOP_IOC_CLEAR, NULL, error);
	close(device);
	return done;
}

static const struct command probe_command = {
	.name = "probe",
	.summary = "Teach the kernel module a target, for stock perf",
	.run = run,
};
REGISTER(commands, probe_command);
