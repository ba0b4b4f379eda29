// SPDX-License-Identifier: GPL-2.0-only
#include "hostile_process.h"

#include "../tracee.h"
#include "runtime/flight.h"

#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum change {
	REPLACE_BYTE,
	REPLACE_WORD,
	ADD_TO_WORD,
	COPY_WORD,
	FILL,
	REFUSE,
	CHANGES
};

/* The input is a run of these. */
struct __attribute__((packed)) lie {
	uint8_t reads_before;
	uint8_t change;
	uint16_t offset;
	uint64_t value;
};

static const struct lie *lies, *lies_end;
static unsigned int reads_since;

void hostile_use(const uint8_t *data, size_t size)
{
	lies = (const struct lie *)data;
	lies_end = data ? lies + size / sizeof(*lies) : NULL;
	reads_since = 0;
}

static bool tell(const struct lie *lie, uint8_t *bytes, size_t size)
{
	size_t at = lie->offset % size, width = MIN(8, size - at);
	uint64_t word = 0;

	memcpy(&word, bytes + at, width);
	switch (lie->change % CHANGES) {
	case REPLACE_BYTE:
		word = (word & ~0xffULL) | (lie->value & 0xff);
		break;
	case REPLACE_WORD:
		word = lie->value;
		break;
	case ADD_TO_WORD:
		word += (int16_t)lie->value;
		break;
	case COPY_WORD:
		memcpy(&word, bytes + lie->value % (size - width + 1), width);
		break;
	case FILL:
		for (size_t i = at; i < size; i++)
			bytes[i] = lie->value >> i % 8 * 8;
		return true;
	default:
		return false;
	}
	memcpy(bytes + at, &word, width);
	return true;
}

/* Takes the place of the C library's, whose parameters have reserved names. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
ssize_t process_vm_readv(pid_t pid, const struct iovec *to, unsigned long to_count,
			 const struct iovec *from, unsigned long from_count, unsigned long flags)
{
	ssize_t size = syscall(SYS_process_vm_readv, pid, to, to_count, from, from_count, flags);

	for (reads_since++; size > 0 && lies < lies_end && lies->reads_before < reads_since;
	     lies++) {
		const struct iovec *part = &to[lies->change / CHANGES % to_count];

		reads_since = 1;
		if (part->iov_len && !tell(lies, part->iov_base, part->iov_len))
			size = -1;
	}
	return size;
}

static void die_with_parent(void *unused)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static char *fetched(const char *folder, const char *name)
{
	g_autofree char *path =
		g_build_filename(g_getenv("VMTOP_DEPS") ?: "build/deps", folder, name, NULL);

	return g_canonicalize_filename(path, NULL);
}

pid_t hostile_start(const char *program, const char *workload)
{
	g_autofree char *path = fetched("bin", program);
	g_autofree char *script = g_build_filename("tests/workloads", workload, NULL);

	return hostile_start_command((char *[]){ path, script, "100000", NULL });
}

static void remove_folder(int status, void *folder)
{
	g_spawn_sync(NULL, (char *[]){ "rm", "-r", folder, NULL }, NULL, G_SPAWN_SEARCH_PATH, NULL,
		     NULL, NULL, NULL, NULL, NULL);
	g_free(folder);
}

pid_t hostile_start_server(const char *program, const char *workload)
{
	char *folder = g_dir_make_tmp("vmtop-fuzz-XXXXXX", NULL);
	g_autofree char *path = fetched("bin", program);
	g_autofree char *workloads = g_canonicalize_filename("tests/workloads", NULL);
	g_autofree char *file = g_build_filename(workloads, workload, NULL);
	g_autofree char *modules = fetched("nginx", "usr/lib/nginx/modules");
	g_autofree char *loads = g_strdup_printf(
		"load_module %s/ndk_http_module.so; load_module %s/ngx_http_lua_module.so;",
		modules, modules);

	g_assert_nonnull(folder);
	on_exit(remove_folder, folder);
	if (strcmp(program, "nginx") != 0)
		return hostile_start_command(
			(char *[]){ "/usr/bin/env", "-C", folder, path, file, NULL });
	return hostile_start_command((char *[]){ "/usr/bin/env", "-C", folder, path, "-p", folder,
						 "-e", "stderr", "-c", file, "-g", loads, NULL });
}

pid_t hostile_start_command(char **command)
{
	g_autoptr(GError) error = NULL;
	struct process busy = { &live_source };

	g_spawn_async(NULL, command, NULL, G_SPAWN_DO_NOT_REAP_CHILD, die_with_parent, NULL,
		      &busy.pid, &error);
	g_assert_no_error(error);
	while (process_cpu_ns(&busy) < 150 * NSEC_PER_MSEC) {
		g_assert_cmpint(waitpid(busy.pid, NULL, WNOHANG), ==, 0);
		g_usleep(1000);
	}
	g_assert_no_errno(ptrace(PTRACE_SEIZE, busy.pid, 0, 0));
	ptrace(PTRACE_INTERRUPT, busy.pid, 0, 0);
	waitpid(busy.pid, NULL, __WALL);
	return busy.pid;
}

void hostile_step(pid_t pid, struct vmtop_registers *registers)
{
	ptrace(PTRACE_CONT, pid, 0, 0);
	g_usleep(500);
	ptrace(PTRACE_INTERRUPT, pid, 0, 0);
	waitpid(pid, NULL, __WALL);
	*registers = tracee_registers(pid);
}

void hostile_name(struct process *process, const struct vmtop_record *record)
{
	g_autoptr(profile_t) profile = profile_new();
	static struct sample sample;

	g_assert_cmpuint(record->data_size, <=, VMTOP_DATA_MAX);
	runtime_name(process, record, &sample);
	g_assert_cmpuint(sample.frame_count, <=, PROFILE_MAX_FRAMES);
	g_assert_cmpuint(sample.labels.state, <=, STATE_UNKNOWN);
	g_assert_true(sample.labels.state != STATE_UNKNOWN ||
		      sample.labels.flags & LABEL_INCOMPLETE);
	g_assert_cmpuint(sample.labels.detail, <, VMTOP_DETAILS);
	profile_add_sample(profile, &sample, 0);
}

static void take_request(void *sample, double requests)
{
	g_autoptr(profile_t) profile = profile_new();

	g_assert_true(requests > 0 && isfinite(requests));
	g_assert_cmpuint(((struct sample *)sample)->frame_count, <=, PROFILE_MAX_FRAMES);
	profile_add_sample(profile, sample, 0);
}

static void look_at_requests(struct process *process, const struct vmtop_record *record)
{
	static struct sample sample;
	struct flight_round round = { 16, &sample, take_request, &sample };
	double requests;

	process->runtime->flight->prepare(process);
	process->runtime->flight->look(process, &round);
	process->runtime->flight->turn(process);
	requests = process->runtime->flight->name_running(process, record, &sample);
	if (requests > 0)
		take_request(&sample, requests);
}

void hostile_exercise(struct process *process)
{
	g_autoptr(GArray) threads = threads_read(process, NULL);
	static struct vmtop_probe probe;
	uint64_t value;

	if (!process->runtime &&
	    runtime_attach(process, &(struct attach_hints){}, NULL) != ATTACHED)
		return;
	runtime_poll(process, threads, &g_array_index(threads, struct thread, 0), &probe);
	hostile_name(process, &probe.record);
	if (process->runtime->flight)
		look_at_requests(process, &probe.record);
	for (int kind = 0; process->runtime->gauge && kind < GAUGE_KINDS; kind++)
		process->runtime->gauge(process, kind, &value);
	if (process->runtime->jit_facts) {
		json_auto_t *facts = process->runtime->jit_facts(process, true);

		g_assert_nonnull(facts);
	}
	if (!process->runtime->refresh(process))
		runtime_detach(process);
}
