// SPDX-License-Identifier: GPL-2.0-only
/*
 * Anybody can put anything at a map's name, so nothing that is found there is followed or written
 * to. A new file is renamed over it, which also keeps readers from seeing half a map. Only two
 * kinds of file are replaced: a map that vmtop wrote and nobody has changed, which its first line
 * shows, and one from before the process began. Any other may be the process's own.
 *
 * A map gives away where code lies. It belongs to the user who may read the process's memory
 * anyway, and no other can read it. perf no longer asks who owns it (dso__load() in its
 * util/symbol.c), and with that owner the process can still open it to write a map of its own.
 *
 * The process decides what its own /tmp is, and may have mounted any folder there. So that one is
 * reached only with the process's rights.
 */
#include "session/perf_map/file.h"

#include "base/clock.h"
#include "base/input_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <unistd.h>

#define FOLDER "/tmp"
#define FILE_BYTES_MAX (64 << 20) /* of an earlier map that is read */

/* The first line has the form of any other, as some readers allow no comments. */
#define HEADER_START "0 1 [vmtop perf map: "
#define HEADER_BYTES_MAX 256

/* Some file systems keep whole seconds. */
#define TIME_MARGIN_NS ((int64_t)NSEC_PER_SEC)

/* One piece of work on a file, in its folder. */
struct visit {
	struct map_file *file;
	int (*work)(struct visit *visit); /* gives 0 or an errno */
	int folder;
	const GString *lines;
	char **earlier;
	enum map_claim claim;
	const char *refusal; /* or NULL, if the errno says it */
};

static int enter_folder(int root, void *data)
{
	struct visit *visit = data;
	int cause;

	visit->folder = locate_in_root(root, FOLDER "/", 0);
	if (visit->folder < 0)
		return visit->folder;
	cause = visit->work(visit);
	close(visit->folder);
	return -cause;
}

static bool run(struct visit *visit, GError **error)
{
	const struct map_file *file = visit->file;
	int cause = file->rights ? -fs_context_run(file->rights, enter_folder, visit) :
				   -enter_folder(AT_FDCWD, visit);

	return !cause ||
	       fail(error, "cannot write %s: %s", file->path, visit->refusal ?: g_strerror(cause));
}

static int refuse(struct visit *visit, const char *reason)
{
	visit->refusal = reason;
	return EEXIST;
}

static struct map_file *file_new(const struct map_subject *subject, const char *root, pid_t pid)
{
	struct map_file *file = g_new0(struct map_file, 1);

	file->subject = subject;
	file->name = g_strdup_printf("perf-%d.map", pid);
	file->path = g_strconcat(root, FOLDER "/", file->name, NULL);
	file->fd = -1;
	return file;
}

struct map_file *map_file_new(const struct map_subject *subject, pid_t pid)
{
	return file_new(subject, "", pid);
}

static int stat_folder(struct visit *visit)
{
	return fstat(visit->folder, &visit->file->seen) ? errno : 0;
}

/*
 * A process that shares vmtop's /tmp gets no second file, even if it knows itself by another pid:
 * there, that name is another process's.
 */
struct map_file *map_file_new_inside(const struct map_subject *subject, pid_t pid, pid_t own_pid)
{
	g_autofree char *root = g_strdup_printf("/proc/%d/root", pid);
	struct map_file *file = file_new(subject, root, own_pid);
	struct stat ours = {};

	stat(FOLDER, &ours);
	file->rights = subject->reader == subject->user ? fs_context_new(pid) : NULL;
	if (!file->rights || !run(&(struct visit){ file, stat_folder }, NULL) ||
	    (file->seen.st_dev == ours.st_dev && file->seen.st_ino == ours.st_ino)) {
		map_file_free(file);
		return NULL;
	}
	file->seen.st_mode = 0;
	return file;
}

static void release(struct map_file *file)
{
	if (file->fd >= 0)
		close(file->fd);
	file->fd = -1;
	file->seen.st_mode = 0;
	file->is_written = false;
}

void map_file_free(struct map_file *file)
{
	release(file);
	g_clear_pointer(&file->rights, fs_context_free);
	g_free(file->name);
	g_free(file->path);
	g_free(file);
}

static char *make_header(const struct map_file *file, size_t size)
{
	return g_strdup_printf(HEADER_START "%zu bytes for %s]\n", size, file->subject->identity);
}

/*
 * A program that has opened the file to add to it may not have written yet. The kernel refuses a
 * lease while there is such a writer; NFS also refuses one for reasons of its own.
 */
static bool has_writer(int fd)
{
	struct statfs system;

	/* A writer that comes in the instant of the lease causes a signal, and this one is ignored. */
	if (fstatfs(fd, &system) || system.f_type == NFS_SUPER_MAGIC || fcntl(fd, F_SETSIG, SIGURG))
		return false;
	if (fcntl(fd, F_SETLEASE, F_RDLCK))
		return errno == EAGAIN;
	fcntl(fd, F_SETLEASE, F_UNLCK);
	return false;
}

static bool is_unchanged(const struct visit *visit)
{
	const struct map_file *file = visit->file;
	struct stat now;

	return file->fd >= 0 && !fstatat(visit->folder, file->name, &now, AT_SYMLINK_NOFOLLOW) &&
	       now.st_dev == file->seen.st_dev && now.st_ino == file->seen.st_ino &&
	       now.st_size == file->seen.st_size &&
	       timespec_ns(now.st_mtim) == timespec_ns(file->seen.st_mtim) && !has_writer(file->fd);
}

/* The file's first line, if that is vmtop's and has the size of the rest right; or NULL. */
static char *read_header(const struct map_file *file)
{
	char text[HEADER_BYTES_MAX] = {}, *end;
	off_t rest;

	if (pread(file->fd, text, sizeof(text) - 1, 0) < 0 || !g_str_has_prefix(text, HEADER_START))
		return NULL;
	end = strchr(text, '\n');
	rest = end ? file->seen.st_size - (end + 1 - text) : -1;
	if (rest < 0 || g_ascii_strtoll(text + strlen(HEADER_START), NULL, 10) != rest)
		return NULL;
	return g_strndup(text, end + 1 - text);
}

/* The lines after @header, if they are of this process and nobody else can have made them up. */
static char *read_lines(const struct map_file *file, const char *header)
{
	size_t size = file->seen.st_size - strlen(header);
	g_autofree char *expected = make_header(file, size), *lines = NULL;
	uid_t owner = file->seen.st_uid;

	if (strcmp(header, expected) != 0 || size > FILE_BYTES_MAX || file->seen.st_nlink != 1 ||
	    (owner && owner != geteuid() && owner != file->subject->user))
		return NULL;
	lines = g_malloc0(size + 1);
	if (pread(file->fd, lines, size, (off_t)strlen(header)) != (ssize_t)size)
		return NULL;
	return g_steal_pointer(&lines);
}

/* Opens what is at the name, if it is a regular file. */
static int open_found(struct visit *visit, int located)
{
	struct map_file *file = visit->file;
	const char *refusal = NULL;

	if (fstat(located, &file->seen) || !S_ISREG(file->seen.st_mode)) {
		refusal = S_ISLNK(file->seen.st_mode) ? "it is a symbolic link; remove it" :
							"it is not a regular file; remove it";
		close(located);
		return refuse(visit, refusal);
	}
	file->fd = reopen_regular(located);
	if (file->fd == -EACCES)
		return refuse(visit, "it is another user's; have it removed");
	return file->fd < 0 ? -file->fd : 0;
}

static int examine(struct visit *visit, int located)
{
	struct map_file *file = visit->file;
	int cause = open_found(visit, located);
	g_autofree char *header = NULL;
	bool is_stale;

	if (cause)
		return cause;
	header = read_header(file);
	is_stale =
		(int64_t)timespec_ns(file->seen.st_mtim) < file->subject->began_ns - TIME_MARGIN_NS;
	if ((!header && !is_stale) || has_writer(file->fd))
		return refuse(
			visit,
			"another program writes it, perhaps the process itself; if not, remove it");
	if (flock(file->fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
		visit->claim = MAP_TAKEN;
		return refuse(visit, "another vmtop is keeping it current");
	}
	if (header && !is_stale)
		*visit->earlier = read_lines(file, header);
	return 0;
}

static int claim(struct visit *visit)
{
	struct map_file *file = visit->file;
	bool was_written = file->is_written;
	int located, cause;

	if (is_unchanged(visit)) {
		visit->claim = MAP_CLAIMED;
		return 0;
	}
	release(file);
	located = openat(visit->folder, file->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	if (located < 0 && errno != ENOENT)
		return errno;
	cause = located < 0 ? 0 : examine(visit, located);
	if (cause)
		release(file);
	else
		visit->claim = located < 0 && was_written ? MAP_REMOVED : MAP_CLAIMED;
	return cause;
}

enum map_claim map_file_claim(struct map_file *file, char **earlier, GError **error)
{
	struct visit visit = { file, claim, .earlier = earlier, .claim = MAP_REFUSED };

	run(&visit, error);
	return visit.claim;
}

static int write_all(int fd, const char *text, size_t size)
{
	while (size) {
		ssize_t written = write(fd, text, size);

		if (written < 0)
			return errno;
		text += written;
		size -= written;
	}
	return 0;
}

/* Fills the new file and closes it. Gives it again in @fd, locked and open only for reading. */
static int fill(const struct visit *visit, int *fd)
{
	const struct map_file *file = visit->file;
	g_autofree char *header = make_header(file, visit->lines->len);
	int out = *fd, cause;

	cause = write_all(out, header, strlen(header)) ?:
			write_all(out, visit->lines->str, visit->lines->len);
	*fd = reopen_regular(fcntl(out, F_DUPFD_CLOEXEC, 0));
	if (*fd < 0)
		cause = cause ?: -*fd;
	else
		flock(*fd, LOCK_EX | LOCK_NB);
	/* An ordinary user cannot give it away, and some file systems have no owners. */
	if (!file->rights && fchown(out, file->subject->reader, file->subject->group))
		g_debug("cannot give away %s: %s", file->path, g_strerror(errno));
	return close(out) && !cause ? errno : cause;
}

static int put_in_place(struct visit *visit, const char *temporary)
{
	const struct map_file *file = visit->file;
	int folder = visit->folder;

	/* Unlike renaming, linking fails if something has come to a name that was free. */
	if (file->fd < 0 && !linkat(folder, temporary, folder, file->name, 0))
		return 0;
	if (file->fd < 0 ? errno == EEXIST : !is_unchanged(visit))
		return refuse(visit, "another program has just written it");
	if (!renameat(folder, temporary, folder, file->name))
		return 0;
	return errno == EPERM ? refuse(visit, "it is another user's; have it removed") : errno;
}

static int replace(struct visit *visit)
{
	struct map_file *file = visit->file;
	g_autofree char *temporary = g_strdup_printf(".%s.%08x", file->name, g_random_int());
	int fd = openat(visit->folder, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	struct stat written = {};
	int cause;

	if (fd < 0)
		return errno;
	cause = fill(visit, &fd);
	if (!cause)
		cause = fstat(fd, &written) ? errno : put_in_place(visit, temporary);
	unlinkat(visit->folder, temporary, 0);
	if (cause && fd >= 0)
		close(fd);
	if (cause)
		return cause;
	release(file);
	file->fd = fd;
	file->seen = written;
	file->is_written = true;
	return 0;
}

bool map_file_write(struct map_file *file, const GString *lines, GError **error)
{
	return run(&(struct visit){ file, replace, .lines = lines }, error);
}
