// SPDX-License-Identifier: GPL-2.0-only
/* Places uprobes through BPF links, so that the kernel removes them however vmtop ends. */
#include "sampler/bpf/bpf.h"

#include "base/error.h"

#include <bpf/libbpf.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

/* BPF_TRACE_UPROBE_MULTI and its part of union bpf_attr, which Linux 6.1's headers lack. */
#define ATTACH_MANY_UPROBES 48

struct many_uprobes {
	uint32_t program, unused, attach_type, link_flags;
	uint64_t path, offsets, semaphores, cookies;
	uint32_t count, flags, pid, padding;
};

struct uprobes {
	const struct bpf_program *program;
	GHashTable *placed; /* by file and offset, as a uprobe outlasts an exec */
	GPtrArray *links;
	GArray *link_fds;
};

/* The sites that lie in one file. */
struct batch {
	const struct mapping *mapping;
	GArray *offsets, *cookies;
};

/*
 * Removing a link takes tens of milliseconds, and calls need some sixty uprobes, so one link
 * should hold them all. Such links came with Linux 6.6, but missed threads until 6.10.
 */
static bool links_hold_many(void)
{
	struct utsname system;

	return !uname(&system) && strverscmp(system.release, "6.10") >= 0;
}

void uprobes_prepare(struct bpf_program *program)
{
	if (links_hold_many())
		bpf_program__set_expected_attach_type(program, ATTACH_MANY_UPROBES);
}

struct uprobes *uprobes_new(const struct bpf_program *program)
{
	struct uprobes *uprobes = g_new0(struct uprobes, 1);

	uprobes->program = program;
	uprobes->placed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	uprobes->links = g_ptr_array_new();
	uprobes->link_fds = g_array_new(FALSE, FALSE, sizeof(int));
	return uprobes;
}

void uprobes_free(struct uprobes *uprobes)
{
	if (!uprobes)
		return;
	for_each_pointer(struct bpf_link, link, uprobes->links)
		bpf_link__destroy(link);
	for_each_item(const int, fd, uprobes->link_fds)
		close(*fd);
	g_ptr_array_unref(uprobes->links);
	g_array_unref(uprobes->link_fds);
	g_hash_table_unref(uprobes->placed);
	g_free(uprobes);
}

static bool link_together(struct uprobes *uprobes, pid_t pid, const char *path,
			  const struct batch *batch)
{
	struct many_uprobes request = {
		.program = bpf_program__fd(uprobes->program),
		.attach_type = ATTACH_MANY_UPROBES,
		.path = GPOINTER_TO_SIZE(path),
		.offsets = GPOINTER_TO_SIZE(batch->offsets->data),
		.cookies = GPOINTER_TO_SIZE(batch->cookies->data),
		.count = batch->offsets->len,
		.pid = pid,
	};
	int fd = (int)syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request));

	if (fd >= 0)
		g_array_append_val(uprobes->link_fds, fd);
	return fd >= 0;
}

static bool link_singly(struct uprobes *uprobes, pid_t pid, const char *path,
			const struct batch *batch)
{
	for (guint i = 0; i < batch->offsets->len; i++) {
		LIBBPF_OPTS(bpf_uprobe_opts, options,
			    .bpf_cookie = g_array_index(batch->cookies, uint64_t, i));
		struct bpf_link *link = bpf_program__attach_uprobe_opts(
			uprobes->program, pid, path, g_array_index(batch->offsets, uint64_t, i),
			&options);

		if (!link)
			return false;
		g_ptr_array_add(uprobes->links, link);
	}
	return true;
}

/* The file is named by a descriptor, since it may be deleted or in a container. */
static bool place(struct uprobes *uprobes, struct process *process, const struct batch *batch,
		  GError **error)
{
	int fd = process->source->open_mapping(process, batch->mapping), cause = ENOENT;
	g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
	const char *remedy = "the kernel needs CONFIG_UPROBE_EVENTS";

	if (fd >= 0) {
		bool placed = (links_hold_many() ? link_together :
						   link_singly)(uprobes, process->pid, path, batch);

		cause = placed ? 0 : errno;
		close(fd);
	}
	if (!cause || !process_refresh(process))
		return true;
	if (cause == EPERM || cause == EACCES)
		remedy = "run vmtop with sudo";
	else if (cause == EMFILE)
		remedy = "raise the limit with ulimit -n";
	return fail(error, "cannot put a uprobe on %s in process %d (%s): %s", batch->mapping->path,
		    process->pid, g_strerror(cause), remedy);
}

static void gather(struct uprobes *uprobes, const GArray *sites, struct batch *batch)
{
	const struct mapping *mapping = batch->mapping;

	g_array_set_size(batch->offsets, 0);
	g_array_set_size(batch->cookies, 0);
	for_each_item(const struct site, site, sites) {
		uint64_t offset = site->address - mapping->start + mapping->offset;

		if (site->address < mapping->start || site->address >= mapping->end ||
		    !g_hash_table_add(uprobes->placed,
				      g_strdup_printf("%lx %lx %lx", mapping->device,
						      mapping->inode, offset)))
			continue;
		g_array_append_val(batch->offsets, offset);
		g_array_append_val(batch->cookies, site->how.cookie);
	}
}

bool uprobes_add(struct uprobes *uprobes, struct process *process, const GArray *sites,
		 GError **error)
{
	g_autoptr(GArray) offsets = g_array_new(FALSE, FALSE, sizeof(uint64_t));
	g_autoptr(GArray) cookies = g_array_new(FALSE, FALSE, sizeof(uint64_t));

	for (guint i = 0; sites->len && i < process->maps->len; i++) {
		struct batch batch = { &g_array_index(process->maps, struct mapping, i), offsets,
				       cookies };

		gather(uprobes, sites, &batch);
		if (offsets->len && !place(uprobes, process, &batch, error))
			return false;
	}
	return true;
}
