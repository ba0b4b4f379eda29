// SPDX-License-Identifier: GPL-2.0-only
/*
 * Keeps a watch on each process that has a compiler. What is seen waits in a document of news, and
 * is then added to each profile's own, so that every profile counts only its own time.
 */
#include "session/watch/watch.h"

#include "profile/aborts/aborts.h"
#include "sampler/bpf/watch/compiler.h"

#define UPDATE_NS (250 * NSEC_PER_MSEC)

struct watched {
	struct process *process;
	struct compilers *compilers; /* NULL if there is no probe */
	json_t *news;
	uint64_t due_ns;
	unsigned int vms; /* as of the last update; 0 before the first */
	bool matters;	  /* it is more than a fork on its way to an exec */
};

struct jit_watch {
	struct session *session;
	struct compiler_probe *probe; /* NULL until it is needed, or if it cannot be had */
	const char *why_not;	      /* it cannot watch */
	struct gate *gate;
	GHashTable *processes; /* of struct watched, by pid */
	bool has_had_round;
	bool only_gates; /* a watchpoint's hits would add to the events that are counted */
};

static void watched_free(void *data)
{
	struct watched *watched = data;

	g_clear_pointer(&watched->compilers, compilers_free);
	json_decref(watched->news);
	g_free(watched);
}

static struct watched *find_watched(const struct jit_watch *watch, pid_t pid)
{
	return g_hash_table_lookup(watch->processes, GINT_TO_POINTER(pid));
}

static void take_record(void *client, const struct vmtop_record *record)
{
	struct jit_watch *watch = client;
	struct watched *watched = find_watched(watch, (pid_t)record->pid);

	if (record->kind == VMTOP_PAUSED && watch->gate) {
		gate_note_pause(watch->gate, record);
		session_hurry(watch->session);
	} else if (record->kind != VMTOP_PAUSED && watched &&
		   record->time_ns <= watch->session->deadline_ns) {
		watcher_of(watched->process)->count(watched->process, record, watched->news);
		watched->matters = true;
		if (record->kind == VMTOP_FLUSH)
			feeds_add_flush(watch->session->feeds, watched->process->pid,
					record->time_ns);
	}
}

/* Who asks for polling wants nothing in the target, and who ends up with it has no BPF. */
static bool has_probe(struct jit_watch *watch)
{
	if (watch->probe || watch->why_not)
		return !watch->why_not;
	if (watch->session->sampler->backend->polls) {
		watch->why_not = JIT_GAP_POLL;
		return false;
	}
	watch->probe = compiler_probe_open(take_record, watch);
	if (!watch->probe || !compiler_probe_can_watch(watch->probe))
		watch->why_not = JIT_GAP_UNAVAILABLE;
	return !watch->why_not;
}

struct jit_watch *jit_watch_new(struct session *session)
{
	g_autoptr(GPtrArray) attached = process_set_attached(session->processes);
	/* A brief command has few ticks, but may have any number of perf's events. */
	bool needs_gate = !has_clock(&session->request);
	struct jit_watch *watch;

	if (unit_is_probed(session->options.unit) || session->options.no_watchpoints)
		return NULL;
	watch = g_new0(struct jit_watch, 1);
	watch->session = session;
	watch->processes = g_hash_table_new_full(NULL, NULL, NULL, watched_free);
	watch->only_gates = needs_gate;
	if (session->options.target.command && (has_probe(watch) || (needs_gate && watch->probe)))
		watch->gate = gate_new(watch->probe, session->processes, needs_gate);
	/* Loading the probe takes some milliseconds, which should be no part of the run. */
	for_each_pointer(const struct member, member, attached)
		if (!watch->only_gates && watcher_of(member->process))
			has_probe(watch);
	return watch;
}

/* The gate takes the records of its last pauses as it is freed. */
static void close_gate(struct jit_watch *watch)
{
	if (watch->gate)
		gate_free(watch->gate);
	watch->gate = NULL;
}

void jit_watch_free(struct jit_watch *watch)
{
	if (!watch)
		return;
	close_gate(watch);
	g_hash_table_unref(watch->processes);
	g_clear_pointer(&watch->probe, compiler_probe_close);
	g_free(watch);
}

void jit_watch_begin_round(struct jit_watch *watch)
{
	if (watch && watch->probe)
		compiler_probe_drain(watch->probe);
	if (watch && watch->gate)
		gate_begin_round(watch->gate);
}

/* NULL for a process that has no compiler. */
static struct watched *watched_for(struct jit_watch *watch, struct member *member)
{
	struct process *process = member->process;
	struct watched *watched = find_watched(watch, process->pid);

	if (watch->only_gates)
		return NULL;
	if (watched || !member->is_wanted || !watcher_of(process) || watch->session->ended_ns)
		return watched;
	watched = g_new0(struct watched, 1);
	watched->process = process;
	watched->compilers = has_probe(watch) ? compilers_new(watch->probe, process) : NULL;
	watched->news = aborts_new();
	watched->matters = member->history == VM_OWN;
	g_hash_table_insert(watch->processes, GINT_TO_POINTER(process->pid), watched);
	return watched;
}

static void update(const struct jit_watch *watch, struct watched *watched, bool is_last)
{
	struct process *process = watched->process;
	const struct watched *parent =
		watched->vms ? NULL : find_watched(watch, process->stat.parent);
	struct occasion occasion = {
		.is_last = is_last,
		.is_before_run = !watch->has_had_round && !watch->session->options.target.command,
	};

	if (parent && parent->process->runtime == process->runtime)
		occasion.parent = parent->process;
	if (watch->gate)
		occasion.maker = gate_paused_thread(watch->gate, process->pid);
	if (watched->compilers)
		compilers_update(watched->compilers, &occasion);
	watched->vms = process->vms;
	watched->due_ns = monotonic_ns() + UPDATE_NS;
}

uint64_t jit_watch_end_round(struct jit_watch *watch)
{
	g_autoptr(GPtrArray) members = NULL;
	/* An update may come a little early, to share the session's other rounds. */
	uint64_t soon_ns = monotonic_ns() + UPDATE_NS / 4;

	if (!watch)
		return UINT64_MAX;
	if (watch->gate)
		gate_advance(watch->gate);
	members = process_set_attached(watch->session->processes);
	for_each_pointer(struct member, member, members) {
		struct watched *watched = watched_for(watch, member);

		if (watched && (watched->due_ns <= soon_ns || watched->vms != member->process->vms))
			update(watch, watched, false);
	}
	watch->has_had_round = true;
	return watch->gate ? gate_end_round(watch->gate) : UINT64_MAX;
}

void jit_watch_note_sample(struct jit_watch *watch, struct member *member,
			   const struct vmtop_record *sample, struct labels *labels)
{
	struct watched *watched = watch ? watched_for(watch, member) : NULL;

	if (!watched)
		return;
	watched->matters = true;
	if (!watched->compilers || sample->runtime != member->process->runtime->info->id)
		return;
	/* The VM has not yet said that it is compiling, so the code around would get the blame. */
	if (labels->state != VMTOP_COMPILER && compilers_caused(watched->compilers, sample)) {
		labels->state = VMTOP_COMPILER;
		labels->detail = VMTOP_RECORD;
		labels->trace = 0;
	}
	if (compilers_note_sample(watched->compilers, sample)) {
		watched->due_ns = 0;
		session_hurry(watch->session);
	}
}

static void add_news(const struct feed *feed, const struct watched *watched,
		     const struct coverage *coverage)
{
	json_t *document = profile_fact(feed->profile, ABORTS_TOPIC, watched->process->pid);
	uint64_t since_ns = MAX(coverage->since_ns, feed->origin_ns) - feed->origin_ns;

	if (!document) {
		document = json_object();
		profile_set_fact(feed->profile, ABORTS_TOPIC, watched->process->pid, document);
	}
	if (coverage->since_ns) {
		json_object_set_new(watched->news, "since_ms",
				    json_integer((json_int_t)(since_ns / NSEC_PER_MSEC)));
		json_object_set_new(watched->news, "from_start",
				    json_boolean(coverage->from_start && since_ns));
		aborts_add(document, watched->news);
	} else if (!aborts_are_watched(document)) {
		json_object_update_new(document, json_pack("{sb ss}", "watched", false, "why_not",
							   coverage->gap ?: JIT_GAP_LATE));
	}
	if (aborts_are_watched(document))
		aborts_note_gap(document, coverage->gap);
}

static void report(const struct jit_watch *watch, struct watched *watched)
{
	struct coverage coverage = { .gap = watch->why_not };

	if (watched->compilers)
		coverage = compilers_coverage(watched->compilers);
	for_each_item(const struct feed, feed, watch->session->feeds)
		if (feed_takes(feed, watched->process->pid))
			add_news(feed, watched, &coverage);
	json_decref(watched->news);
	watched->news = aborts_new();
	watched->matters = true;
}

/* The update finds out whether anything has been missed since the last. */
static void report_last(const struct jit_watch *watch, struct watched *watched)
{
	update(watch, watched, true);
	report(watch, watched);
}

void jit_watch_forget(struct jit_watch *watch, struct member *member)
{
	struct watched *watched = watch ? find_watched(watch, member->process->pid) : NULL;

	if (!watched)
		return;
	if (watch->probe)
		compiler_probe_drain(watch->probe);
	if (watched->matters)
		report_last(watch, watched);
	g_hash_table_remove(watch->processes, GINT_TO_POINTER(member->process->pid));
}

void jit_watch_sync(struct jit_watch *watch)
{
	struct watched *watched;
	GHashTableIter each;

	if (!watch)
		return;
	if (watch->probe)
		compiler_probe_drain(watch->probe);
	g_hash_table_iter_init(&each, watch->processes);
	while (g_hash_table_iter_next(&each, NULL, (void **)&watched)) {
		if (watch->session->ended_ns) {
			report_last(watch, watched);
			g_hash_table_iter_remove(&each);
		} else {
			report(watch, watched);
		}
	}
	if (watch->session->ended_ns)
		close_gate(watch);
}
