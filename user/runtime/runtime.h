/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The interface to a runtime, such as LuaJIT: it finds its VMs in a process, and turns their sample
 * records into names. Each runtime has a folder here, and registers one struct runtime.
 */
#ifndef RUNTIME_RUNTIME_H
#define RUNTIME_RUNTIME_H

#include "base/registry.h"
#include "process/unwind.h"
#include "profile/runtime_info.h"
#include "profile/sample.h"

struct code_request;
struct flight_reader;
struct heap;
struct heap_vm;
struct vmtop_module_build;

/* How long freed code is remembered. A program that frees code once tends to do so again. */
#define CHURN_MEMORY_NS (10 * NSEC_PER_SEC)

enum attach_result {
	ATTACH_ABSENT, /* none of the runtime's code is loaded; the error is not set */
	ATTACH_NO_VM,  /* its code is loaded, but no VM is open yet */
	ATTACH_FAILED, /* there is a VM, and it cannot be read */
	ATTACHED,
};

struct attach_hints {
	const struct process *parent; /* attached, and the process is a fork of it; or NULL */
	bool thorough;	/* the user named this process, so costly searches are allowed */
	bool is_chosen; /* the user named it or an ancestor: it is not just one of all processes */
};

struct runtime {
	const struct runtime_info *info;
	const char *signature; /* optional: a symbol, for signature_find() */

	/*
	 * process->maps is fresh. On success it has set the process's instance, build, vms and
	 * config.
	 */
	enum attach_result (*attach)(struct process *process, const struct attach_hints *hints,
				     GError **error);
	void (*detach)(struct process *process);

	/*
	 * Follows changes, setting process->changed. Called a few times a second, and more often
	 * while the process is young. False if no VM is left.
	 */
	bool (*refresh)(struct process *process);

	/*
	 * The capture, for a back end that has no registers. The record's header is filled in, and
	 * has the stack pointer only if the thread sleeps. @threads are all of the process's. The
	 * probe's reader is a live view, which the runtime may replace until it returns.
	 */
	void (*poll)(struct process *process, const GArray *threads, struct vmtop_probe *probe);

	/* Optional. Fails if polling would show nothing, or sets @note to what it gets wrong. */
	bool (*can_poll)(struct process *process, const char **note, GError **error);

	/*
	 * Adds frames and zones to a sample, and may refine its labels, which come from the record.
	 * The record is at_sample->copies. The sample's text must last until the next call.
	 */
	void (*name_record)(struct memory_view *at_sample, struct sample *sample);

	/* Optional, for --native: steps over C frames that have no unwind information. */
	unwind_hook *unwind;

	/* Optional, for --native: names machine code that the runtime's compiler made. */
	bool (*name_code)(const struct memory_view *view, uint64_t address,
			  struct function *function);

	/*
	 * Optional, for vmtop perf map. Lists the machine code that the runtime's compiler has made
	 * since the last call: see code.h. False if the deadline has left some for the next.
	 */
	bool (*list_code)(struct process *process, const struct code_request *request);

	/* Optional. Reads a gauge, or returns false if the runtime does not have it. */
	bool (*gauge)(struct process *process, enum gauge_kind kind, uint64_t *value);

	/*
	 * Optional, for --event alloc and calls. Adds to @sites, with runtime/site.h, where to
	 * count @unit. It is asked again whenever the process has changed.
	 */
	bool (*find_sites)(struct process *process, enum unit unit, GArray *sites, GError **error);

	/*
	 * Optional, and asked of a launched process that has no runtime yet. Adds places that the
	 * process must pass after making a VM and before running code in it, where it can be paused
	 * for attaching. Not needed if attach works right after exec.
	 */
	void (*find_entrances)(struct process *process, GArray *sites);

	/* Optional. Whether a JIT compiler is on. Calls in compiled code pass no site. */
	bool (*is_compiling)(struct process *process);

	/*
	 * Optional. A new reference to the document of profile/jit_facts.h, which must not be
	 * changed. With @is_last it is brought up to date whatever that costs, if the process is
	 * still there.
	 */
	json_t *(*jit_facts)(struct process *process, bool is_last);

	/*
	 * Optional, for --uri. Makes the process's samples carry a route, or says why they cannot.
	 */
	bool (*find_routes)(struct process *process, GError **error);

	/*
	 * Optional, for vmtop heap. Fills in @vm for the VM at @index, and adds its types and
	 * holders.
	 */
	bool (*take_heap)(struct process *process, unsigned int index, struct heap *heap,
			  struct heap_vm *vm, GError **error);

	/*
	 * Optional, for vmtop probe. Fills in @build, unless it is NULL, for the kernel module.
	 * Returns whether the VM has opened its libraries, without which builtins have no names.
	 */
	bool (*describe_build)(struct process *process, struct vmtop_module_build *build);

	/* Optional, for --event latency: see flight.h. */
	const struct flight_reader *flight;

	/* Optional: see inspector.h. */
	const struct inspector *inspector;
};

DECLARE_REGISTRY(runtimes, struct runtime);

/*
 * Tries each runtime, in the order of their ids, and attaches the first that has a VM. If none has,
 * the error says why, and the result says whether that is worth telling the user.
 */
enum attach_result runtime_attach(struct process *process, const struct attach_hints *hints,
				  GError **error);
void runtime_detach(struct process *process);

/* Follows changes. False if no VM is left, or if a runtime with a lower id now has one. */
bool runtime_refresh(struct process *process);

/* Since the epoch: when the process began, or if it is a fork, the first that ran its program. */
int64_t runtime_began_ns(const struct process *process);

/* Whether the process began, or last called exec, so lately that it is still loading its code. */
bool runtime_is_young(const struct process *process);

/*
 * Sets or clears VMTOP_URGENT, and returns whether it is set. A sample is named from objects that
 * may have been freed by then, so samples are delivered at once, not in batches, while that is
 * likely: in a young process, and for a while after a runtime has set process->churn_ns.
 */
bool runtime_update_urgency(struct process *process);

/* Adds a heap census of each of the process's VMs. On failure, those already added stay. */
bool heap_take(struct heap *heap, struct process *process, GError **error);

/* Takes a sample of one thread from outside. It is what the poll back end does on a tick. */
void runtime_poll(struct process *process, const GArray *threads, const struct thread *thread,
		  struct vmtop_probe *probe);

/* Names a record. A process with no runtime, or NULL, gives a sample marked incomplete. */
void runtime_name(struct process *process, const struct vmtop_record *record,
		  struct sample *sample);

/* Ends a sample's frames with a marker: INCOMPLETE("why"), or ELISION_NAME. */
#define INCOMPLETE(reason) INCOMPLETE_PREFIX reason "]"
void sample_add_marker(struct sample *sample, const char *marker);

/* The first executable mapping whose file defines the runtime's signature, or NULL. */
const struct mapping *signature_find(const struct process *process, const struct runtime *runtime);
/* The next such mapping after @previous. */
const struct mapping *signature_next(const struct process *process, const struct runtime *runtime,
				     const struct mapping *previous);

/*
 * For a process in which no runtime was found. Returns true, and sets @error, if it is a 32-bit one
 * or has PUC Lua, and the user is likely to have meant it.
 */
bool unsupported_refuse(const struct process *process, const struct attach_hints *hints,
			GError **error);

/* The same for a process whose LuaJIT could not be read, if that is a fork with a known name. */
bool unsupported_refuse_fork(const struct process *process, GError **error);

static inline bool native_wanted(const struct process *process)
{
	return process->config.flags & VMTOP_WANT_NATIVE;
}

/* Puts C and kernel frames among the sample's own, for --native. */
void native_interleave(struct memory_view *at_sample, struct sample *sample);

#endif
