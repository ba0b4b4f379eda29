// SPDX-License-Identifier: GPL-2.0-only
#include "profile/threads/names.h"

#include "base/text.h"

#include <string.h>

#define ID_KEY_SIZE sizeof("4294967295")
#define ID_KEY(id) id_key((char[ID_KEY_SIZE]){}, id)

static const char *id_key(char key[ID_KEY_SIZE], uint32_t id)
{
	g_snprintf(key, ID_KEY_SIZE, "%u", id);
	return key;
}

static const char *stored_name(const json_t *names, uint32_t tid)
{
	return json_string_value(json_object_get(names, ID_KEY(tid))) ?: "";
}

void profile_name_thread(struct profile *profile, uint32_t pid, uint32_t tid, const char *name)
{
	g_autofree char *clean = NULL;
	json_t *names;

	if (!tid || !*name)
		return;
	names = profile_fact(profile, THREADS_TOPIC, pid);
	if (!strcmp(stored_name(names, tid), name))
		return;
	if (!json_is_object(names)) {
		names = json_object();
		profile_set_fact(profile, THREADS_TOPIC, pid, names);
	}
	/* Not profile_text(), which would keep every name that a thread has ever had. */
	clean = text_clean(name, TEXT_NAME_MAX);
	if (strcmp(stored_name(names, tid), clean) != 0)
		json_object_set_new(names, ID_KEY(tid), json_string(clean));
}

const char *profile_thread_name(const struct profile *profile, uint32_t pid, uint32_t tid)
{
	const char *name = stored_name(profile_fact(profile, THREADS_TOPIC, pid), tid);
	const struct profile_process *process;

	if (*name || tid != pid)
		return name;
	/* A process's command is the name of its first thread, which older recordings have too. */
	process = profile_find_process(profile, pid);
	return process ? process->command : "";
}

bool profile_has_thread(const struct profile *profile, uint32_t tid)
{
	for_each_item(const struct bucket, bucket, profile->buckets)
		if (bucket->labels.tid == tid)
			return true;
	return false;
}

void profile_prune_thread_names(struct profile *profile)
{
	json_auto_t *all = json_incref(json_object_get(profile->facts, THREADS_TOPIC));

	json_object_del(profile->facts, THREADS_TOPIC);
	for_each_item(const struct bucket, bucket, profile->buckets) {
		const struct labels *labels = &bucket->labels;
		const json_t *names = json_object_get(all, ID_KEY(labels->pid));

		profile_name_thread(profile, labels->pid, labels->tid,
				    stored_name(names, labels->tid));
	}
}
