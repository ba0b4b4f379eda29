// SPDX-License-Identifier: GPL-2.0-only
/*
 * A program's first traces come within a millisecond of its VM, sooner than vmtop can find that. So
 * a launched command is paused a few times on its way there: at each exec, in the dynamic
 * loader once its libraries are mapped, and as it enters the interpreter. Hardware breakpoints do
 * that, so its code is not changed.
 *
 * Names are read from the command's memory. Where its last moments may hold most of its samples, the
 * breakpoints then move to the functions that free that memory.
 *
 * Only the command's own process is paused, whose parent is vmtop. Any other parent might take the
 * pause for Ctrl-Z, as shells and sudo do.
 */
#include "session/watch/watch.h"

#include "runtime/site.h"
#include "sampler/bpf/watch/compiler.h"

#include <sys/wait.h>

/* A command that has no VM after this much is left alone. */
#define PAUSES_MAX 64
#define PATIENCE_NS (10 * NSEC_PER_SEC)

/* After this many, a host that keeps closing VMs is paused only as it ends. */
#define CLOSING_PAUSES_MAX 64

/* The record of a pause can come before the pause does. One that never shows was ended by others. */
#define STOP_CHECK_NS (NSEC_PER_MSEC / 10)
#define STOP_WAIT_NS NSEC_PER_SEC

struct gate {
	struct compiler_probe *probe;
	struct process_set *processes;
	GPtrArray *breakpoints;
	GArray *tickets; /* of the pauses that have been reported and not ended */
	guint handled;	 /* how many of them this round ends */
	uint64_t began_ns, paused_ns;
	uint64_t entrances_for_ns; /* the birth of the program whose entrances have breakpoints */
	pid_t paused_tid;
	unsigned int pauses;
	bool is_open;		 /* for good */
	bool has_every_entrance; /* has had a breakpoint since the last pause */
	bool guards_exits;
	uint64_t exits_for_ns; /* the birth of the program whose exits have breakpoints */
	bool awaits_libc;
	bool guards_closing; /* those include the function that closes a VM */
};

struct gate *gate_new(struct compiler_probe *probe, struct process_set *processes,
		      bool guards_exits)
{
	struct gate *gate;

	if (!compiler_probe_pause_launch(probe))
		return NULL;
	gate = g_new0(struct gate, 1);
	gate->probe = probe;
	gate->processes = processes;
	gate->guards_exits = guards_exits;
	gate->breakpoints = g_ptr_array_new_with_free_func((GDestroyNotify)watchpoint_close);
	gate->tickets = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	gate->began_ns = monotonic_ns();
	return gate;
}

static void resume(struct gate *gate, guint count)
{
	for (guint i = 0; i < count; i++)
		compiler_probe_resume(gate->probe, gate->processes->launch->pid,
				      g_array_index(gate->tickets, uint64_t, i));
	g_array_remove_range(gate->tickets, 0, count);
}

void gate_free(struct gate *gate)
{
	g_ptr_array_unref(gate->breakpoints);
	compiler_probe_end_pausing(gate->probe);
	compiler_probe_drain(gate->probe);
	resume(gate, gate->tickets->len);
	g_array_unref(gate->tickets);
	g_free(gate);
}

void gate_note_pause(struct gate *gate, const struct vmtop_record *record)
{
	g_array_append_val(gate->tickets, record->value);
	gate->paused_ns = monotonic_ns();
	gate->paused_tid = (pid_t)record->tid;
	gate->pauses++;
}

pid_t gate_paused_thread(const struct gate *gate, pid_t pid)
{
	return gate->handled && pid == gate->processes->launch->pid ? gate->paused_tid : 0;
}

static struct member *command_of(const struct gate *gate)
{
	return process_set_member(gate->processes, gate->processes->launch->pid);
}

static bool has_stopped(const struct gate *gate)
{
	siginfo_t change = {};

	return waitid(P_PID, gate->processes->launch->pid, &change,
		      WSTOPPED | WEXITED | WNOHANG | WNOWAIT) ||
	       change.si_pid || monotonic_ns() - gate->paused_ns > STOP_WAIT_NS;
}

void gate_begin_round(struct gate *gate)
{
	struct member *command = command_of(gate);

	gate->handled = gate->tickets->len && has_stopped(gate) ? gate->tickets->len : 0;
	if (!gate->handled || !command)
		return;
	command->due_ns = 0;
	/* It has not passed an entrance yet, so all that it has done so far is the host's. */
	if (gate->has_every_entrance && gate->guards_exits && !command->process->runtime)
		command->without_vm.time_ns = monotonic_ns();
	gate->has_every_entrance = false;
}

/* A dynamic loader calls this function, for debuggers, whenever it has mapped libraries. */
static void find_loader(struct process *process, GArray *sites)
{
	for_each_item(const struct mapping, mapping, process->maps) {
		if (mapping->executable && g_regex_match_simple("/ld-[^/]*$", mapping->path, 0, 0))
			site_add_exported(sites, process, mapping, "_dl_debug_state",
					  (union vmtop_site){});
	}
}

static void remove_breakpoints(struct gate *gate)
{
	g_ptr_array_set_size(gate->breakpoints, 0);
	gate->has_every_entrance = false;
}

static void add_breakpoints(struct gate *gate, const struct process *process, const GArray *sites)
{
	for (guint i = 0; i < sites->len && gate->breakpoints->len < DEBUG_REGISTERS; i++) {
		struct watchpoint *breakpoint = compiler_probe_pause_at(
			gate->probe, process->pid, g_array_index(sites, struct site, i).address);

		if (breakpoint)
			g_ptr_array_add(gate->breakpoints, breakpoint);
	}
}

static void place_breakpoints(struct gate *gate, struct process *process)
{
	g_autoptr(GArray) sites = g_array_new(FALSE, FALSE, sizeof(struct site));

	remove_breakpoints(gate);
	if (!process_read_maps(process, NULL))
		return;
	for_each_registered(runtime, runtimes)
		if (runtime->find_entrances)
			runtime->find_entrances(process, sites);
	/* The first entry into an interpreter is the one that builds the VM, which is too early. */
	compiler_probe_skip_pause(gate->probe, sites->len);
	gate->entrances_for_ns = sites->len ? process->born_ns : 0;
	if (!sites->len)
		find_loader(process, sites);
	add_breakpoints(gate, process, sites);
	gate->has_every_entrance = gate->entrances_for_ns && gate->breakpoints->len == sites->len;
}

static void guard_exits(struct gate *gate, struct process *process)
{
	g_autoptr(GArray) sites = g_array_new(FALSE, FALSE, sizeof(struct site));
	bool is_too_often = gate->pauses > PAUSES_MAX + CLOSING_PAUSES_MAX;

	if (gate->exits_for_ns == process->born_ns && gate->guards_closing != is_too_often &&
	    !(gate->awaits_libc && gate->handled))
		return;
	gate->exits_for_ns = process->born_ns;
	gate->guards_closing = !is_too_often;
	remove_breakpoints(gate);
	compiler_probe_skip_pause(gate->probe, false);
	if (!process_read_maps(process, NULL))
		return;
	site_add_exit(sites, process);
	/* A Nim program is attached to at its exec, before it has loaded the C library. */
	gate->awaits_libc = !sites->len;
	if (gate->awaits_libc)
		find_loader(process, sites);
	if (gate->guards_closing && process->runtime->find_sites)
		process->runtime->find_sites(process, UNIT_EVENTS, sites, NULL);
	add_breakpoints(gate, process, sites);
}

static bool is_needed(const struct gate *gate, const struct member *command)
{
	return command && !command->process->runtime && gate->pauses < PAUSES_MAX &&
	       monotonic_ns() - gate->began_ns < PATIENCE_NS;
}

void gate_advance(struct gate *gate)
{
	struct member *command = command_of(gate);

	if (gate->guards_exits && command && command->process->runtime)
		guard_exits(gate, command->process);
	else if (!is_needed(gate, command))
		remove_breakpoints(gate);
	else if (gate->handled && !gate->is_open &&
		 gate->entrances_for_ns != command->process->born_ns)
		place_breakpoints(gate, command->process);
}

uint64_t gate_end_round(struct gate *gate)
{
	resume(gate, gate->handled);
	gate->handled = 0;
	if (!gate->is_open && !gate->guards_exits && !is_needed(gate, command_of(gate))) {
		gate->is_open = true;
		remove_breakpoints(gate);
		compiler_probe_end_pausing(gate->probe);
	}
	return gate->tickets->len ? monotonic_ns() + STOP_CHECK_NS : UINT64_MAX;
}
