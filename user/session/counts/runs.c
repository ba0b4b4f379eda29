// SPDX-License-Identifier: GPL-2.0-only
/*
 * Takes the samples of one of perf's events, and the events that are counted after each. Those are
 * its tail, which sampler/bpf/event/run.h explains, and they are charged to the same stack.
 */
#include "session/state.h"

/* What the profiles have been given of a thread that is thinned. */
struct run_state {
	uint64_t tails, unsampled;
	struct held_sample last; /* its last sample that has a tail */
	struct sample *named;	 /* a copy of that, or NULL if it was held */
	GStringChunk *texts;
};

void run_state_free(void *data)
{
	struct run_state *state = data;

	g_string_chunk_free(state->texts);
	g_free(state->named);
	g_free(state);
}

static void feed_tail(struct session *session, struct member *member, struct run_state *state,
		      uint32_t gain)
{
	if (state->named) {
		state->named->value = gain;
		state->named->objects = 0;
		feeds_add_sample(session->feeds, state->named, state->last.time_ns);
	} else if (member) {
		state->last.value = gain;
		session_hold_sample(member, &state->last);
	}
}

static void feed_gains(struct session *session, struct run_state *state,
		       const struct count_reading *reading)
{
	struct member *member = process_set_member(session->processes, (pid_t)reading->key.pid);
	uint32_t gain;

	while ((gain = counter_take_gain(&state->tails, reading->counter.tails)))
		feed_tail(session, member, state, gain);
	while ((gain = counter_take_gain(&state->unsampled, reading->counter.unsampled))) {
		if (reading->counter.has_vm)
			feeds_advance(session->feeds, session_now_ns(session), gain);
		else if (member)
			member->unheld += gain;
	}
	if (member)
		session_release(session, member, false);
}

static void keep(struct session *session, struct run_state *state,
		 const struct vmtop_record *record, bool is_named)
{
	state->last = (struct held_sample){ .time_ns = record->time_ns,
					    .tid = record->tid,
					    .flags = record->flags };
	g_clear_pointer(&state->named, g_free);
	g_string_chunk_clear(state->texts);
	if (is_named)
		state->named = counters_copy_sample(session->events->counters, state->texts,
						    &session->sample);
}

void session_take_run(struct session *session, const struct count_reading *reading,
		      const struct vmtop_record *record)
{
	void *tid = GUINT_TO_POINTER(reading->key.tid);
	struct run_state *state = g_hash_table_lookup(session->events->runs, tid);
	bool is_named;

	if (!state && (reading->counter.has_tail || reading->counter.unsampled)) {
		state = g_new0(struct run_state, 1);
		state->texts = g_string_chunk_new(1024);
		g_hash_table_insert(session->events->runs, tid, state);
	}
	if (state)
		feed_gains(session, state, reading);
	if (reading->key.hash == COUNT_LAST_RUN)
		g_hash_table_remove(session->events->runs, tid);
	if (!record)
		return;
	is_named = session_take_sample(session, record);
	if (state && reading->counter.has_tail)
		keep(session, state, record, is_named);
}
