// SPDX-License-Identifier: GPL-2.0-only
/* Hands a file to the reader that recognises its content. */
#include "format/format.h"
#include "format/input.h"
#include "profile/lost.h"
#include "profile/merge.h"
#include "profile/route/fold.h"

#include <elf.h>
#include <errno.h>
#include <string.h>

static const struct reader *find_reader(const char *head, size_t size)
{
	for (enum reader_evidence evidence = 0; evidence < READER_EVIDENCES; evidence++)
		for_each_registered(reader, readers)
			if (reader->evidence == evidence && reader->recognises(head, size))
				return reader;
	return NULL;
}

/* Files that people are likely to try, by their first bytes. */
static const struct {
	const char *magic, *advice;
} near_misses[] = {
	{ "\xff\xfe", "is UTF-16 text: convert it with iconv -f UTF-16 -t UTF-8" },
	{ "\xfe\xff", "is UTF-16 text: convert it with iconv -f UTF-16 -t UTF-8" },
	{ "\x28\xb5\x2f\xfd", "is packed with zstd: unpack it first" },
	{ "\3757zXZ", "is packed with xz: unpack it first" },
	{ "BZh", "is packed with bzip2: unpack it first" },
	{ "PK\3\4", "is a zip archive: unpack it first" },
	{ "\177ELF", "is a program, not a profile: run it with vmtop record -- PROGRAM" },
	{ "{", "is JSON, which vmtop writes but does not read: give it a recording" },
	{ "[No samples collected]", "has no samples: profile a longer run" },
};

/* e_type has the same place in the headers of 32-bit and 64-bit files. */
static bool is_core_file(const char *head, size_t size)
{
	Elf32_Ehdr header;

	if (size < sizeof(header) || !g_str_has_prefix(head, ELFMAG))
		return false;
	memcpy(&header, head, sizeof(header));
	if (header.e_ident[EI_DATA] == ELFDATA2MSB)
		return GUINT16_FROM_BE(header.e_type) == ET_CORE;
	return GUINT16_FROM_LE(header.e_type) == ET_CORE;
}

static const char *why_unknown(const char *head, size_t size)
{
	if (is_core_file(head, size))
		return "is a core file, which vmtop cannot read: for the stacks of a process that is still running, use vmtop dump -p PID";
	if (strspn(head, " \t\r\n") == size)
		return "is empty: record it again";
	for (size_t i = 0; i < G_N_ELEMENTS(near_misses); i++)
		if (g_str_has_prefix(head, near_misses[i].magic))
			return near_misses[i].advice;
	if (strlen(head) < size && strlen(head) > 16 && g_utf8_validate(head, -1, NULL))
		return "is damaged, or is not a profile: it starts as text, then has a zero byte";
	return "is not a profile: vmtop reads its recordings, pprof files, folded stacks, perf.data, perf script text and DTrace function traces";
}

static bool read_known(struct input *input, struct profile *profile, GError **error)
{
	size_t size = INPUT_HEAD_SIZE;
	const uint8_t *bytes = input_peek(input, &size);
	g_autoptr(GString) head = g_string_new_len((const char *)bytes, size);
	const struct reader *reader = find_reader(head->str, size);

	if (!reader)
		return fail(error, "%s %s", input->name, why_unknown(head->str, size));
	profile->backend = profile_text(profile, reader->name);
	if (!reader->read(input, profile, error))
		return false;
	if (input->cut_off)
		profile_note(profile, CUT_OFF_NOTE);
	return true;
}

struct profile *input_read_profile(struct input *input, GError **error)
{
	g_autoptr(profile_t) profile = profile_new();
	g_autoptr(GError) fault = NULL;

	if (read_known(input, profile, &fault) && !input->error)
		return g_steal_pointer(&profile);
	g_propagate_error(error, g_error_copy(input->error ?: fault));
	return NULL;
}

struct profile *profile_read(const char *path, GError **error)
{
	g_autoptr(input_t) input = input_open(path);

	if (!input) {
		bool unrecorded = errno == ENOENT && !strcmp(path, DEFAULT_RECORDING);

		(void)fail(error, "cannot open %s: %s%s", path, g_strerror(errno),
			   unrecorded ? "; make it with vmtop record, or name a file with -i" : "");
		return NULL;
	}
	return input_read_profile(input, error);
}

struct profile *profile_read_all(const GPtrArray *paths, GPtrArray *wanted_routes, GError **error)
{
	g_autoptr(GPtrArray) profiles =
		g_ptr_array_new_with_free_func((GDestroyNotify)profile_free);
	g_autoptr(GArray) parts = g_array_new(FALSE, FALSE, sizeof(struct merge_part));
	uint64_t total = 0;

	for_each_pointer(const char, path, paths) {
		struct merge_part part = { strcmp(path, "-") != 0 ? path : "standard input",
					   profile_read(path, error) };

		if (!part.profile)
			return NULL;
		g_ptr_array_add(profiles, part.profile);
		g_array_append_val(parts, part);
		total += profile_total(part.profile) + part.profile->lost;
		if (paths->len > 1 && total > PROFILE_MAX_TOTAL) {
			(void)fail(error, "cannot merge %s: " TOTAL_TOO_LARGE, part.name);
			return NULL;
		}
	}
	routes_align((struct profile **)profiles->pdata, profiles->len, wanted_routes);
	if (paths->len == 1)
		return g_ptr_array_steal_index(profiles, 0);
	return profile_merge(parts, error);
}
