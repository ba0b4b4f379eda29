// SPDX-License-Identifier: GPL-2.0-only
#include "saved_process.h"

#include "../tracee.h"
#include "fake_clock.h"
#include "process/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vmtop/luajit/capture.h>

#define STEPS_MAX 100000

struct saved_process saved;

static struct process *live;
static int output;
static struct process_status status;
static GPtrArray *contents; /* the bytes of each of live->maps, or NULL if it cannot be read */

void *saved_memory_at(uint64_t address)
{
	const struct mapping *mapping = maps_find(live->maps, address);
	uint8_t *bytes = NULL;

	if (mapping)
		bytes = contents->pdata[mapping - (const struct mapping *)live->maps->data];
	return bytes ? bytes + (address - mapping->start) : NULL;
}

/* Returns how many of the bytes there are before the first that is not mapped. */
static size_t copy_out(uint8_t *to, uint64_t address, size_t size)
{
	size_t done = 0;

	while (done < size && saved_memory_at(address + done)) {
		size_t left_in_mapping =
			maps_find(live->maps, address + done)->end - address - done;
		size_t part = MIN(size - done, left_in_mapping);

		memcpy(to + done, saved_memory_at(address + done), part);
		done += part;
	}
	return done;
}

static ssize_t gather(const struct process *process, const struct iovec *to, size_t to_count,
		      const struct iovec *from, size_t from_count)
{
	size_t total = 0, to_index = 0, to_offset = 0;

	for (size_t i = 0; i < from_count; i++) {
		for (size_t at = 0; at < from[i].iov_len && to_index < to_count;) {
			size_t part = MIN(from[i].iov_len - at, to[to_index].iov_len - to_offset);
			size_t done = copy_out((uint8_t *)to[to_index].iov_base + to_offset,
					       GPOINTER_TO_SIZE(from[i].iov_base) + at, part);

			total += done;
			if (done < part) {
				errno = EFAULT;
				return total ? (ssize_t)total : -1;
			}
			at += part;
			to_offset += part;
			if (to_offset == to[to_index].iov_len) {
				to_index++;
				to_offset = 0;
			}
		}
	}
	return (ssize_t)total;
}

static bool read_stat(struct process *process, struct proc_stat *stat)
{
	*stat = live->stat;
	return true;
}

static struct process_status read_status(const struct process *process)
{
	return status;
}

static uint64_t cpu_ns(const struct process *process)
{
	return NSEC_PER_SEC;
}

static GArray *read_maps(const struct process *process)
{
	return g_array_ref(live->maps);
}

static bool touched_pages(const struct process *process, uint64_t address, size_t count,
			  bool *touched)
{
	memset(touched, true, count);
	return true;
}

static int open_mapping(const struct process *process, const struct mapping *mapping)
{
	return open(mapping->path, O_RDONLY | O_CLOEXEC);
}

static GArray *thread_ids(const struct process *process)
{
	return g_array_append_val(g_array_new(FALSE, FALSE, sizeof(pid_t)), saved.pid);
}

static bool observe_thread(const struct process *process, struct thread *thread)
{
	thread->activity = THREAD_RUNNING;
	return true;
}

static uint64_t robust_list(const struct process *process, pid_t tid)
{
	return 0;
}

const struct process_source saved_source = {
	.read_stat = read_stat,
	.read_status = read_status,
	.cpu_ns = cpu_ns,
	.gather = gather,
	.read_maps = read_maps,
	.touched_pages = touched_pages,
	.open_mapping = open_mapping,
	.thread_ids = thread_ids,
	.observe_thread = observe_thread,
	.robust_list = robust_list,
};

static void read_registers(struct vmtop_registers *registers)
{
	*registers = tracee_registers(saved.pid);
	registers->main_stack = live->stat.stack_top;
}

static void read_output(void)
{
	static GString *text;
	char chunk[4096];

	text = text ?: g_string_new("");
	for (ssize_t size; (size = read(output, chunk, sizeof(chunk))) > 0;)
		g_string_append_len(text, chunk, size);
	g_strfreev(saved.printed);
	saved.printed = g_strsplit(text->str, "\n", 0);
}

static void save_memory(void)
{
	g_assert_true(process_refresh(live) && process_read_maps(live, NULL));
	status = live->source->read_status(live);
	g_ptr_array_set_size(contents, 0);
	for (guint i = 0; i < live->maps->len; i++) {
		const struct mapping *mapping = &g_array_index(live->maps, struct mapping, i);
		size_t size = mapping->end - mapping->start;
		void *bytes = mapping->readable ? g_malloc(size) : NULL;

		if (bytes && !process_read(live, bytes, mapping->start, size))
			g_clear_pointer(&bytes, g_free);
		g_ptr_array_add(contents, bytes);
	}
	read_registers(&saved.registers);
	read_output();
}

/* Returns the signal that stops it again, which it is never given. */
static int resume(enum __ptrace_request request)
{
	int how;

	g_assert_no_errno(ptrace(request, saved.pid, 0, 0));
	g_assert_no_errno(waitpid(saved.pid, &how, 0));
	g_assert_true(WIFSTOPPED(how));
	return WSTOPSIG(how);
}

static void run_to_next_stop(void)
{
	while (resume(PTRACE_CONT) != SIGUSR1)
		;
}

static void become_tracee(void *unused)
{
	ptrace(PTRACE_TRACEME, 0, 0, 0);
}

void save_first_stop_of(const char *build, const char *script, const char *scene)
{
	g_autofree char *program =
		g_build_filename(g_getenv("VMTOP_DEPS") ?: "build/deps", "bin", build, NULL);
	char *command[] = { program, (char *)script, (char *)scene, NULL };
	g_autoptr(GError) error = NULL;

	fake_clock_start(1000 * NSEC_PER_SEC);
	g_spawn_async_with_pipes(NULL, command, NULL, G_SPAWN_DO_NOT_REAP_CHILD, become_tracee,
				 NULL, &saved.pid, NULL, &output, NULL, &error);
	g_assert_no_error(error);
	g_assert_no_errno(fcntl(output, F_SETFL, O_NONBLOCK));
	g_assert_no_errno(waitpid(saved.pid, NULL, 0));
	g_assert_no_errno(ptrace(PTRACE_SETOPTIONS, saved.pid, 0, PTRACE_O_EXITKILL));
	run_to_next_stop();
	live = process_new(&live_source, saved.pid);
	saved.records = g_ptr_array_new_with_free_func(g_free);
	contents = g_ptr_array_new_with_free_func(g_free);
	save_memory();
}

void save_first_stop(const char *build, const char *scene)
{
	save_first_stop_of(build, "tests/workloads/replay.lua", scene);
}

void save_next_stop(void)
{
	run_to_next_stop();
	save_memory();
	fake_clock_advance(NSEC_PER_MSEC);
}

void save_one_record(const struct vmtop_config *config)
{
	static struct vmtop_probe probe;
	struct vmtop_record *record = &probe.record;

	probe.reader = MEMORY_LIVE(live, NULL);
	vmtop_begin(record, VMTOP_LUAJIT);
	record->time_ns = monotonic_ns();
	record->pid = record->tid = saved.pid;
	read_registers(&record->registers);
	lj_capture(&probe, &config->lua);
	g_ptr_array_add(saved.records,
			g_memdup2(record, VMTOP_RECORD_HEADER_SIZE + record->data_size));
}

void save_records(const struct vmtop_config *config)
{
	do {
		g_assert_cmpuint(saved.records->len, <, STEPS_MAX);
		fake_clock_advance(1);
		save_one_record(config);
	} while (resume(PTRACE_SINGLESTEP) != SIGUSR1);
	save_next_stop();
}

struct process *saved_attach(void)
{
	struct process *process = process_new(&saved_source, saved.pid);
	g_autoptr(GError) error = NULL;

	/* Its age comes from the real clock, which a replay must not depend on. */
	process->born_ns = monotonic_ns();
	runtime_attach(process, &(struct attach_hints){}, &error);
	g_assert_no_error(error);
	return process;
}

const char *saved_fact(const char *key)
{
	size_t length = strlen(key);

	for (char **line = saved.printed; *line; line++)
		if (!strncmp(*line, key, length) && (*line)[length] == ' ')
			return *line + length + 1;
	g_error("the scene did not print \"%s\"", key);
}
