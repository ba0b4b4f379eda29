// SPDX-License-Identifier: GPL-2.0-only
/*
 * Neither LuaJIT nor CPython keeps the text that it loaded, so three things stand in for it. They go
 * into the fact "sources", as { file: stamp } for each process, and so into recordings:
 *
 *   digest   a hash of the file's text when it was first sampled, which shows any later change
 *   written  how many milliseconds after the process began the file had last been written to
 *   marks    the landmarks of the sampled functions: see landmarks.h
 *
 * If the file is older than the process, the digest is that of the text that was loaded. Otherwise
 * the file may have been edited, or merely touched, or loaded late, and the landmarks decide.
 */
#include "profile/source/stamp.h"

#include "base/clock.h"
#include "profile/source/landmarks.h"
#include "profile/source/source.h"

#include <string.h>

#define TOPIC "sources"
#define FILES_MAX 1024
#define MARKS_MAX 256
#define DIGEST_LENGTH 16

/* The kernel keeps a process's start and a file's times no finer than this. */
#define TICK_MS 10

static bool is_turned_off;

void source_stamps_turn_off(void)
{
	is_turned_off = true;
}

/* Space at the end of a file moves no line. */
static char *digest_of(const char *text)
{
	size_t length = strlen(text);
	char *digest;

	while (length && g_ascii_isspace(text[length - 1]))
		length--;
	digest = g_compute_checksum_for_string(G_CHECKSUM_SHA1, text, (gssize)length);
	digest[DIGEST_LENGTH] = '\0';
	return digest;
}

static json_t *stamp_new(const char *file, const struct sample *sample)
{
	json_t *stamp = json_pack("{s[]}", "marks");
	int64_t written_ns;
	g_autofree char *text = source_read_as((pid_t)sample->labels.pid, file, &written_ns);
	g_autofree char *digest = text ? digest_of(text) : NULL;

	if (digest) {
		int64_t after_ms = (written_ns - sample->began_ns) / (int64_t)NSEC_PER_MSEC;

		json_object_set_new(stamp, "digest", json_string(digest));
		json_object_set_new(stamp, "written", json_integer(after_ms));
	}
	return stamp;
}

void source_stamp(struct profile *profile, uint32_t id, const struct function *named,
		  const struct sample *sample)
{
	const struct function *function = profile_function_at(profile, id);
	json_t *stamps, *marks;

	/* A dump's stacks, which are never annotated, are in a profile that has no start. */
	if (is_turned_off || !profile->start_ns)
		return;
	/* A profile that continues another starts with its facts, and code may have been reloaded. */
	if (!id) {
		json_object_del(profile->facts, TOPIC);
		json_object_del(profile->facts, LOOPS_TOPIC);
	}
	if (named->landmarks)
		profile_note_loops(profile, id, sample->labels.pid, &named->landmarks->loops);
	if (function->kind != FUNCTION_SOURCE || strchr("[<", *function->file))
		return;
	stamps = profile_fact(profile, TOPIC, sample->labels.pid);
	if (!stamps) {
		stamps = json_object();
		profile_set_fact(profile, TOPIC, sample->labels.pid, stamps);
	}
	if (!json_object_get(stamps, function->file) && json_object_size(stamps) < FILES_MAX)
		json_object_set_new(stamps, function->file, stamp_new(function->file, sample));
	marks = json_object_get(json_object_get(stamps, function->file), "marks");
	if (!marks || !named->landmarks || json_array_size(marks) >= MARKS_MAX)
		return;
	for (unsigned int i = 0; i < named->landmarks->count; i++)
		json_array_append_new(marks, json_integer((json_int_t)named->landmarks->marks[i]));
}

/* A file's text, in the forms that stamps are held against. */
struct candidate {
	char *digest, **lines;
	unsigned int line_count;
	bool is_copy;
	bool is_in_vm_language; /* code that was translated may name the file that it was made from */
};

static size_t count_misfits(const json_t *marks, const struct candidate *candidate)
{
	size_t i, misfits = 0;
	const json_t *mark;

	json_array_foreach(marks, i, mark)
		misfits += !landmark_fits(json_integer_value(mark), candidate->lines,
					  candidate->line_count);
	return misfits;
}

static enum source_state judge(const json_t *stamp, const struct candidate *candidate)
{
	const char *digest = json_string_value(json_object_get(stamp, "digest"));
	json_int_t written = json_integer_value(json_object_get(stamp, "written"));
	const json_t *marks = json_object_get(stamp, "marks");
	size_t misfits = count_misfits(marks, candidate);
	bool is_older = digest && written<-TICK_MS, is_newer = written> TICK_MS;

	/* An old file can still be the wrong one, as after a link was turned to an earlier release. */
	if (is_older && (!candidate->is_in_vm_language || misfits <= json_array_size(marks) / 2))
		misfits = 0;
	if (misfits)
		return SOURCE_CHANGED;
	/* If the file had been replaced before it was sampled, a copy may be the one that ran. */
	if (digest && strcmp(digest, candidate->digest) != 0 && !(candidate->is_copy && is_newer))
		return SOURCE_CHANGED;
	if (!is_newer)
		return SOURCE_SAME;
	return json_array_size(marks) ? SOURCE_TOUCHED : SOURCE_UNSURE;
}

enum source_state source_state_of(const struct profile *profile, const char *file, const char *text,
				  bool is_copy)
{
	struct candidate candidate = {
		.digest = digest_of(text),
		.lines = g_strsplit(text, "\n", 0),
		.is_copy = is_copy,
		.is_in_vm_language =
			g_str_has_suffix(file, ".lua") || g_str_has_suffix(file, ".py"),
	};
	enum source_state worst = SOURCE_SAME;
	const json_t *stamps;
	const char *pid;

	candidate.line_count = g_strv_length(candidate.lines);
	json_object_foreach(json_object_get(profile->facts, TOPIC), pid, stamps) {
		enum source_state state = judge(json_object_get(stamps, file), &candidate);

		worst = MAX(worst, state);
	}
	g_strfreev(candidate.lines);
	g_free(candidate.digest);
	return worst;
}

const char *source_state_note(enum source_state state)
{
	static const char *const notes[] = {
		[SOURCE_TOUCHED] =
			"The file was written to after the process began, but its lines still fit the code that ran",
		[SOURCE_UNSURE] =
			"The file was written to after the process began, so these may not be the lines that ran",
		[SOURCE_CHANGED] =
			"The file has changed since it was loaded, so its text is not shown: give --source-dir with the sources that ran",
	};

	return notes[state];
}
