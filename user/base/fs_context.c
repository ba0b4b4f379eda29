// SPDX-License-Identifier: GPL-2.0-only
#include "base/input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <glib.h>
#include <linux/capability.h>
#include <pthread.h>
#include <sched.h>
#include <stdint.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define OVERRIDES (1U << CAP_DAC_OVERRIDE | 1U << CAP_DAC_READ_SEARCH)

/* A root directory. Processes share it, so that many workers cost one descriptor. */
struct root {
	int fd;
	uint64_t mount, inode;
};

static GList *open_roots;

struct fs_context {
	struct root *root;
	char *folder; /* within the root */
	uid_t uid;
	gid_t gid;
	GArray *groups;
	uint32_t overrides; /* those of OVERRIDES that it has */
};

static void close_root(void *data)
{
	open_roots = g_list_remove(open_roots, data);
	close(((struct root *)data)->fd);
}

static struct root *share_root(const char *proc)
{
	g_autofree char *path = g_build_filename(proc, "root", NULL);
	int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct statx found;
	struct root *root;

	if (fd < 0)
		return NULL;
	if (statx(fd, "", AT_EMPTY_PATH, STATX_INO | STATX_MNT_ID, &found)) {
		close(fd);
		return NULL;
	}
	for (GList *link = open_roots; link && found.stx_mask & STATX_MNT_ID; link = link->next) {
		root = link->data;
		if (root->mount == found.stx_mnt_id && root->inode == found.stx_ino) {
			close(fd);
			return g_rc_box_acquire(root);
		}
	}
	root = g_rc_box_new(struct root);
	*root = (struct root){ fd, found.stx_mnt_id, found.stx_ino };
	open_roots = g_list_prepend(open_roots, root);
	return root;
}

static char *read_link(const char *proc, const char *name)
{
	g_autofree char *path = g_build_filename(proc, name, NULL);

	return g_file_read_link(path, NULL);
}

/* Returns the working folder. Under chroot, the kernel puts the root's own path in front of it. */
static char *read_folder(const char *proc)
{
	g_autofree char *root = read_link(proc, "root"), *folder = read_link(proc, "cwd");

	if (!root || !folder)
		return NULL;
	return g_strconcat("/", g_str_has_prefix(folder, root) ? folder + strlen(root) : folder,
			   NULL);
}

/*
 * Returns the numbers after @key in the text of /proc/PID/status, as an array of guint32. That is
 * the size of an id, and of the word of capabilities that holds OVERRIDES.
 */
static GArray *status_numbers(const char *status, const char *key, unsigned int base)
{
	GArray *numbers = g_array_new(FALSE, FALSE, sizeof(guint32));
	char *at = strstr(status, key);

	for (at = at ? at + strlen(key) : ""; g_ascii_isxdigit(at[strspn(at, " \t")]);) {
		guint32 number = g_ascii_strtoull(at, &at, base);

		g_array_append_val(numbers, number);
	}
	return numbers;
}

/*
 * Takes the first of the real, effective, saved and file system ids that is not root's, so that a
 * process that is only partly root is not given root's rights.
 */
static bool least_id(const char *status, const char *key, unsigned int *id)
{
	g_autoptr(GArray) ids = status_numbers(status, key, 10);

	*id = 0;
	for (guint i = 0; i < ids->len && !*id; i++)
		*id = g_array_index(ids, guint32, i);
	return ids->len;
}

static bool read_rights(struct fs_context *fs_context, const char *proc)
{
	g_autofree char *path = g_build_filename(proc, "status", NULL), *status = NULL;
	g_autofree char *its_users = read_link(proc, "ns/user");
	g_autofree char *our_users = read_link("/proc/self", "ns/user");
	g_autoptr(GArray) capabilities = NULL;

	if (!g_file_get_contents(path, &status, NULL, NULL) ||
	    !least_id(status, "\nUid:", &fs_context->uid) ||
	    !least_id(status, "\nGid:", &fs_context->gid))
		return false;
	fs_context->groups = status_numbers(status, "\nGroups:", 10);
	capabilities = status_numbers(status, "\nCapEff:", 16);
	/* Capabilities that were granted in another user namespace count for nothing in ours. */
	if (!fs_context->uid && capabilities->len && !g_strcmp0(its_users, our_users))
		fs_context->overrides = g_array_index(capabilities, guint32, 0) & OVERRIDES;
	return true;
}

static struct fs_context *read_context(const char *proc)
{
	struct fs_context *fs_context = g_new0(struct fs_context, 1);

	fs_context->root = share_root(proc);
	fs_context->folder = read_folder(proc);
	if (!fs_context->root || !fs_context->folder || !read_rights(fs_context, proc))
		g_clear_pointer(&fs_context, fs_context_free);
	return fs_context;
}

/* A first thread that has ended before the others has no root or folder, so they are asked. */
static struct fs_context *read_context_of_any_thread(const char *proc)
{
	g_autofree char *tasks = g_build_filename(proc, "task", NULL);
	g_autoptr(GDir) threads = g_dir_open(tasks, 0, NULL);
	struct fs_context *fs_context = NULL;

	for (const char *tid; threads && !fs_context && (tid = g_dir_read_name(threads));) {
		g_autofree char *thread = g_build_filename(tasks, tid, NULL);

		fs_context = read_context(thread);
	}
	return fs_context;
}

struct fs_context *fs_context_new(pid_t pid)
{
	g_autofree char *name = g_strdup_printf("/proc/%d", pid), *proc = NULL;
	int fd = open(name, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct fs_context *fs_context;

	if (fd < 0)
		return NULL;
	/* Through the descriptor every read is of one process, even if its pid is reused. */
	proc = g_strdup_printf("/proc/self/fd/%d", fd);
	fs_context = read_context(proc) ?: read_context_of_any_thread(proc);
	close(fd);
	return fs_context;
}

void fs_context_free(struct fs_context *fs_context)
{
	if (fs_context->root)
		g_rc_box_release_full(fs_context->root, close_root);
	g_clear_pointer(&fs_context->groups, g_array_unref);
	g_free(fs_context->folder);
	g_free(fs_context);
}

bool fs_context_is_privileged(const struct fs_context *fs_context)
{
	return !fs_context->uid;
}

/* Changes the calling thread alone, which glibc's setgroups() would not. */
static bool assume_rights(const struct fs_context *fs_context)
{
	struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct capabilities[_LINUX_CAPABILITY_U32S_3];
	const GArray *groups = fs_context->groups;

	/* An ordinary user cannot change groups, and gains nothing by its own. */
	if (syscall(SYS_setgroups, groups->len, groups->data) && fs_context->uid != geteuid())
		return false;
	setfsgid(fs_context->gid);
	setfsuid(fs_context->uid);
	if ((uid_t)setfsuid(-1) != fs_context->uid || syscall(SYS_capget, &header, capabilities))
		return false;
	capabilities[0].effective &= fs_context->overrides;
	capabilities[1].effective = 0;
	return !syscall(SYS_capset, &header, capabilities);
}

struct errand {
	const struct fs_context *fs_context;
	fs_work *work;
	void *data;
	int result;
};

static void *run_with_rights(void *data)
{
	struct errand *errand = data;

	if (assume_rights(errand->fs_context))
		errand->result = errand->work(errand->fs_context->root->fd, errand->data);
	return NULL;
}

/*
 * Runs @work in a new thread, and returns 0 or an errno once it has ended. Left to itself, the
 * scheduler would start that thread on another CPU, which may be the target's. It would wait there
 * for some milliseconds, while the code that samples refer to is being freed.
 */
static int run_on_this_cpu(void *(*work)(void *), void *data)
{
	pthread_attr_t attributes;
	pthread_t thread;
	cpu_set_t here;
	int cause;

	CPU_ZERO(&here);
	CPU_SET(sched_getcpu(), &here);
	pthread_attr_init(&attributes);
	if (CPU_COUNT(&here))
		pthread_attr_setaffinity_np(&attributes, sizeof(here), &here);
	cause = pthread_create(&thread, &attributes, work, data);
	pthread_attr_destroy(&attributes);
	return cause ?: pthread_join(thread, NULL);
}

int fs_context_run(const struct fs_context *fs_context, fs_work *work, void *data)
{
	struct errand errand = { fs_context, work, data, -EPERM };
	/* Linux keeps rights for each thread, so a short-lived one can give up vmtop's for good. */
	int cause = run_on_this_cpu(run_with_rights, &errand);

	return cause ? -cause : errand.result;
}

static int open_path(int root, void *path)
{
	return open_regular(root, path);
}

int fs_context_open(const struct fs_context *fs_context, const char *path)
{
	g_autofree char *whole =
		g_build_filename(g_path_is_absolute(path) ? "/" : fs_context->folder, path, NULL);

	return fs_context_run(fs_context, open_path, whole);
}
