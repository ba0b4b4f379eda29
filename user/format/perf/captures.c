// SPDX-License-Identifier: GPL-2.0-only
/*
 * A long recording has far more captures than distinct stacks. So the stacks are interned in memory,
 * and each capture is a few numbers in a file, which is mapped and sorted once perf has ended.
 */
#include "format/perf/captures.h"

#include "profile/identity.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

struct captures {
	struct profile *profile;
	GArray *addresses;	 /* of struct frame_address */
	GHashTable *address_ids; /* a copy of one of those -> its index */
	FILE *spool;		 /* of struct capture */
	struct capture *mapped;
	size_t mapped_count;
};

static guint hash_address(const void *key)
{
	return row_id_of_bytes(0, key, sizeof(struct frame_address));
}

static gboolean is_same_address(const void *a, const void *b)
{
	return !memcmp(a, b, sizeof(struct frame_address));
}

/* Some file systems have no nameless files. */
static FILE *open_spool(const char *path)
{
	g_autofree char *folder = g_path_get_dirname(path);
	int fd = open(folder, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);

	if (fd < 0)
		fd = memfd_create("captures", MFD_CLOEXEC);
	return fd < 0 ? NULL : fdopen(fd, "w+");
}

struct captures *captures_new(const char *path)
{
	struct captures *captures = g_new0(struct captures, 1);

	captures->profile = profile_new();
	captures->addresses = g_array_new(FALSE, TRUE, sizeof(struct frame_address));
	g_array_set_size(captures->addresses, 1);
	captures->address_ids = g_hash_table_new_full(hash_address, is_same_address, g_free, NULL);
	captures->spool = open_spool(path);
	return captures;
}

static void unmap(struct captures *captures)
{
	if (captures->mapped)
		munmap(captures->mapped, captures->mapped_count * sizeof(struct capture));
	captures->mapped = NULL;
}

void captures_free(struct captures *captures)
{
	unmap(captures);
	if (captures->spool)
		fclose(captures->spool);
	profile_free(captures->profile);
	g_array_unref(captures->addresses);
	g_hash_table_unref(captures->address_ids);
	g_free(captures);
}

struct profile *captures_profile(struct captures *captures)
{
	return captures->profile;
}

static uint32_t intern_address(struct captures *captures, uint32_t parent,
			       const struct sample_frame *frame)
{
	struct frame_address entry = { frame->address, parent, frame->has_alias };
	uint32_t id;

	if (!entry.address && !parent)
		return 0;
	id = GPOINTER_TO_UINT(g_hash_table_lookup(captures->address_ids, &entry));
	if (id)
		return id;
	id = captures->addresses->len;
	g_array_append_val(captures->addresses, entry);
	g_hash_table_insert(captures->address_ids, g_memdup2(&entry, sizeof(entry)),
			    GUINT_TO_POINTER(id));
	return id;
}

void captures_add(struct captures *captures, const struct sample *sample, uint64_t time_ns)
{
	struct capture capture = { time_ns, sample->ip, sample->labels.tid,
				   profile_sample_bucket(captures->profile, sample) };

	for (unsigned int i = sample->frame_count; i--;)
		capture.addresses = intern_address(captures, capture.addresses, &sample->frames[i]);
	g_array_set_size(captures->profile->ticks, 0);
	g_array_set_size(captures->profile->gauges, 0);
	/*
	 * After a failed write the rest would be out of step. The samples that lack a capture for
	 * it are counted and shown as unknown.
	 */
	if (captures->spool && !ferror(captures->spool))
		fwrite(&capture, sizeof(capture), 1, captures->spool);
}

const struct frame_address *captures_address_at(const struct captures *captures, uint32_t id)
{
	return &g_array_index(captures->addresses, struct frame_address, id);
}

static int by_thread_and_time(const void *left, const void *right)
{
	const struct capture *a = left, *b = right;

	return COMPARE(a->tid, b->tid) ?: COMPARE(a->time, b->time);
}

struct capture *captures_sorted(struct captures *captures, size_t *count)
{
	struct stat status;
	void *mapped;

	*count = 0;
	unmap(captures);
	if (!captures->spool)
		return NULL;
	if (!ferror(captures->spool))
		fflush(captures->spool);
	if (fstat(fileno(captures->spool), &status))
		return NULL;
	captures->mapped_count = status.st_size / sizeof(struct capture);
	mapped = mmap(NULL, captures->mapped_count * sizeof(struct capture), PROT_READ | PROT_WRITE,
		      MAP_SHARED, fileno(captures->spool), 0);
	if (mapped == MAP_FAILED)
		return NULL;
	captures->mapped = mapped;
	*count = captures->mapped_count;
	qsort(mapped, *count, sizeof(struct capture), by_thread_and_time);
	return mapped;
}
