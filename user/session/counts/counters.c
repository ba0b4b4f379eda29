// SPDX-License-Identifier: GPL-2.0-only
/* Turns readings of the kernel's counters into samples. sampler/count.h explains the method. */
#include "session/state.h"

#include "profile/source/landmarks.h"
#include "session/jit_off.h"

#include <string.h>

/* What the profiles have been given of one counter. */
struct counter_state {
	struct count_key key;
	uint64_t value, objects; /* fed so far */
	struct sample *sample;	 /* allocated only as far as its last frame */
};

struct counters {
	struct events *events;
	GHashTable *states;
	GStringChunk *texts;
	GHashTable *landmarks; /* a set of GBytes */
};

static guint hash_key(const void *data)
{
	const struct count_key *key = data;

	return (key->hash >> 32) ^ key->tid;
}

static gboolean keys_equal(const void *a, const void *b)
{
	return !memcmp(a, b, sizeof(struct count_key));
}

static void state_free(void *state)
{
	g_free(((struct counter_state *)state)->sample);
	g_free(state);
}

struct counters *counters_new(struct events *events)
{
	struct counters *counters = g_new0(struct counters, 1);

	counters->events = events;
	counters->states = g_hash_table_new_full(hash_key, keys_equal, NULL, state_free);
	counters->texts = g_string_chunk_new(4096);
	counters->landmarks = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
						    (GDestroyNotify)g_bytes_unref, NULL);
	return counters;
}

void counters_free(struct counters *counters)
{
	g_hash_table_unref(counters->states);
	g_string_chunk_free(counters->texts);
	g_hash_table_unref(counters->landmarks);
	g_free(counters);
}

static void keep_text(GStringChunk *texts, const char **text)
{
	if (*text)
		*text = g_string_chunk_insert_const(texts, *text);
}

static void keep_landmarks(struct counters *counters, const struct landmarks **landmarks)
{
	g_autoptr(GBytes) copy = NULL;

	if (!*landmarks)
		return;
	copy = g_bytes_new(*landmarks, sizeof(**landmarks));
	if (!g_hash_table_contains(counters->landmarks, copy))
		g_hash_table_add(counters->landmarks, g_bytes_ref(copy));
	*landmarks = g_bytes_get_data(g_hash_table_lookup(counters->landmarks, copy), NULL);
}

struct sample *counters_copy_sample(struct counters *counters, GStringChunk *texts,
				    const struct sample *named)
{
	size_t size = offsetof(struct sample, frames) + named->frame_count * sizeof(*named->frames);
	struct sample *sample = g_memdup2(named, size);

	keep_text(texts, &sample->route);
	keep_text(texts, &sample->fiber);
	for (unsigned int i = 0; i < sample->zone_count; i++)
		keep_text(texts, &sample->zones[i]);
	for (unsigned int i = 0; i < sample->frame_count; i++) {
		keep_text(texts, &sample->frames[i].function.name);
		keep_text(texts, &sample->frames[i].function.file);
		keep_landmarks(counters, &sample->frames[i].function.landmarks);
	}
	return sample;
}

uint32_t counter_take_gain(uint64_t *fed, uint64_t reading)
{
	uint32_t gain = reading > *fed ? MIN(reading - *fed, UINT32_MAX) : 0;

	*fed += gain;
	return gain;
}

static void feed_gain(struct counters *counters, struct counter_state *state,
		      const struct counter *counter, uint64_t time_ns)
{
	struct sample *sample = state->sample;

	while (counter->value > state->value || counter->objects > state->objects) {
		sample->value = counter_take_gain(&state->value, counter->value);
		sample->objects = counter_take_gain(&state->objects, counter->objects);
		feeds_add_sample(counters->events->feeds, sample, time_ns);
	}
}

void counters_update(struct counters *counters, const struct count_reading *reading,
		     const struct sample *sample, uint64_t time_ns)
{
	struct counter_state *state = g_hash_table_lookup(counters->states, &reading->key);

	if (reading->key.hash == COUNT_COMPILED) {
		counters->events->has_compiled = true;
		return;
	}
	if (reading->key.hash == COUNT_HIDDEN_CALLER) {
		counters->events->has_hidden_caller = true;
		return;
	}
	if (!state) {
		state = g_new0(struct counter_state, 1);
		state->key = reading->key;
		g_hash_table_insert(counters->states, &state->key, state);
	}
	if (reading->key.hash == COUNT_FREED && reading->counter.value > state->value) {
		feeds_add_gauge(counters->events->feeds, (pid_t)reading->key.pid, GAUGE_FREED_BYTES,
				reading->counter.value - state->value);
		state->value = reading->counter.value;
	}
	if (state->sample)
		feed_gain(counters, state, &reading->counter, time_ns);
	if (sample && !jit_off_claims(sample)) {
		g_free(state->sample);
		state->sample = counters_copy_sample(counters, counters->texts, sample);
	}
}

static gboolean is_of_process(void *key, void *state, void *pid)
{
	return ((struct count_key *)key)->pid == GPOINTER_TO_UINT(pid);
}

void counters_forget(struct counters *counters, pid_t pid)
{
	g_hash_table_foreach_remove(counters->states, is_of_process, GINT_TO_POINTER(pid));
}
