// SPDX-License-Identifier: GPL-2.0-only
/*
 * Opens result files. vmtop often runs as root in folders where others can write, so the path is
 * walked one name at a time, and nothing that another user put there is followed or written to.
 */
#include "base/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define MAX_LINKS 40 /* the kernel's MAXSYMLINKS, include/linux/namei.h */
#define FILE_MODE 0644
#define WRITE_FLAGS (O_WRONLY | O_CLOEXEC | O_NOCTTY)

/* Where a path leads: an open folder, and a name in it. */
struct place {
	int folder;
	char *name;
	struct stat found;   /* st_mode is 0 if nothing is there */
	const char *refusal; /* why it will not be used; NULL if errno says why */
};

static void place_clear(struct place *place)
{
	if (place->folder >= 0)
		close(place->folder);
	g_free(place->name);
}

typedef struct place place_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(place_t, place_clear)

static bool refuse(struct place *place, const char *reason)
{
	place->refusal = reason;
	return false;
}

/* The id in SUDO_UID or SUDO_GID, or the -1 that chown() ignores. */
static uid_t sudo_id(const char *variable)
{
	guint64 id = (uid_t)-1;

	if (!geteuid() && g_getenv(variable))
		g_ascii_string_to_unsigned(g_getenv(variable), 10, 0, G_MAXUINT32, &id, NULL);
	return id;
}

/*
 * Whether what was found may be followed or written to. It may if it belongs to us, to the user who
 * ran sudo or to the system. A user other than root also trusts anything in a folder that is not
 * writable by all.
 */
static bool is_trusted(const struct place *place)
{
	uid_t owner = place->found.st_uid;
	struct stat root, folder;

	/* Another user may have made this hard link, whoever owns the file. */
	if (place->found.st_nlink > 1)
		return false;
	/* In a user namespace the system's own files do not belong to uid 0. */
	if (owner == geteuid() || owner == sudo_id("SUDO_UID") ||
	    (!stat("/", &root) && owner == root.st_uid))
		return true;
	return geteuid() && !fstat(place->folder, &folder) && !(folder.st_mode & S_IWOTH);
}

/* A link such as /proc/self/fd/1 names an open file, which only the kernel can follow. */
static bool is_in_proc(const struct place *place)
{
	struct statfs system;

	return !fstatfs(place->folder, &system) && system.f_type == PROC_SUPER_MAGIC;
}

static bool enter(struct place *place, const char *name, int flags)
{
	int folder = openat(place->folder, name, O_PATH | O_DIRECTORY | O_CLOEXEC | flags);

	if (folder < 0)
		return false;
	if (place->folder >= 0)
		close(place->folder);
	place->folder = folder;
	return true;
}

/* Fills place->found and, for a link, @target. One descriptor serves both, so they agree. */
static bool look(struct place *place, char target[PATH_MAX])
{
	int fd = openat(place->folder, place->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	ssize_t size = 0;

	place->found.st_mode = 0;
	if (fd < 0)
		return errno == ENOENT;
	if (fstat(fd, &place->found))
		size = -1;
	else if (S_ISLNK(place->found.st_mode))
		size = readlinkat(fd, "", target, PATH_MAX - 1);
	close(fd);
	target[MAX(size, 0)] = '\0';
	return size >= 0;
}

/* Resolves @path as the kernel would, but checks each symbolic link before following it. */
static bool walk(struct place *place, const char *path)
{
	g_autoptr(GString) rest = g_string_new(path);
	char target[PATH_MAX];
	int links = 0;

	if (!enter(place, *path == '/' ? "/" : ".", 0))
		return false;
	for (;;) {
		size_t start = strspn(rest->str, "/"), size = strcspn(rest->str + start, "/");
		bool link;

		g_free(place->name);
		place->name = size ? g_strndup(rest->str + start, size) : g_strdup(".");
		g_string_erase(rest, 0, start + size);
		if (!look(place, target))
			return false;
		link = S_ISLNK(place->found.st_mode);
		if (link && !is_trusted(place))
			return refuse(place, "it goes through another user's symbolic link");
		if (link && !is_in_proc(place)) {
			if (++links > MAX_LINKS)
				return refuse(place, g_strerror(ELOOP));
			g_string_prepend(rest, target);
			if (*target == '/' && !enter(place, "/", 0))
				return false;
		} else if (!rest->len) {
			return true;
		} else if (!enter(place, place->name, link ? 0 : O_NOFOLLOW)) {
			return false;
		}
	}
}

static bool is_file(const struct place *place)
{
	return !place->found.st_mode || S_ISREG(place->found.st_mode);
}

static bool find_place(struct place *place, const char *path)
{
	if (!walk(place, path))
		return false;
	if (S_ISDIR(place->found.st_mode))
		return refuse(place, "it is a folder");
	if (S_ISBLK(place->found.st_mode))
		return refuse(place, "it is a disk");
	if (!is_file(place) && !is_trusted(place))
		return refuse(place, "it is another user's pipe or device");
	return true;
}

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino && a->st_uid == b->st_uid;
}

/* Opens what look() found, and refuses anything that has been put in its place since. */
static int open_found(struct place *place)
{
	int fd = openat(place->folder, place->name, WRITE_FLAGS | O_NOFOLLOW);
	struct stat opened;

	if (fd < 0)
		return -1;
	if (fstat(fd, &opened) || !is_same_file(&opened, &place->found))
		place->refusal = "it was replaced while being opened";
	else if (!S_ISREG(opened.st_mode) || !ftruncate(fd, 0))
		return fd;
	close(fd);
	return -1;
}

static int open_place(struct place *place, bool keep_old)
{
	g_autofree char *old = g_strconcat(place->name, ".old", NULL);
	int fd;

	/* walk() leaves a link unresolved only in /proc. */
	if (S_ISLNK(place->found.st_mode))
		return openat(place->folder, place->name, WRITE_FLAGS | O_APPEND);
	if (!is_file(place))
		return open_found(place);
	if (place->found.st_mode) {
		bool keep = keep_old && place->found.st_size;

		if (!keep && is_trusted(place))
			return open_found(place);
		if (keep ? renameat(place->folder, place->name, place->folder, old) :
			   unlinkat(place->folder, place->name, 0))
			return -1;
	}
	fd = openat(place->folder, place->name, WRITE_FLAGS | O_CREAT | O_EXCL, FILE_MODE);
	/*
	 * Give the file to the user who ran sudo. Some file systems have no owners: go on anyway.
	 */
	if (fd >= 0 && fchown(fd, sudo_id("SUDO_UID"), sudo_id("SUDO_GID")))
		g_debug("cannot give away %s: %s", place->name, g_strerror(errno));
	return fd;
}

/* A write is interrupted only when vmtop has been asked to end, and has waited in vain. */
const char *output_failure(int number)
{
	return number == EINTR ? "nothing was reading when vmtop was told to end" :
				 g_strerror(number);
}

static bool cannot_create(const struct place *place, const char *path, GError **error)
{
	return fail(error, "cannot write to %s: %s; choose another place with -o", path,
		    place->refusal ?: output_failure(errno));
}

bool output_check(const char *path, GError **error)
{
	g_auto(place_t) place = { .folder = AT_FDCWD };

	if (output_is_stdout(path))
		return true;
	if (!find_place(&place, path) ||
	    (is_file(&place) && faccessat(place.folder, ".", W_OK, AT_EACCESS)))
		return cannot_create(&place, path, error);
	return true;
}

FILE *output_open(const char *path, bool keep_old, GError **error)
{
	g_auto(place_t) place = { .folder = AT_FDCWD };
	int fd;

	if (output_is_stdout(path))
		return stdout;
	fd = find_place(&place, path) ? open_place(&place, keep_old) : -1;
	if (fd >= 0)
		return fdopen(fd, "w");
	cannot_create(&place, path, error);
	return NULL;
}

bool output_is_stdout(const char *path)
{
	static const char *const names[] = { "-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1",
					     NULL };

	return g_strv_contains(names, path);
}

DIR *output_open_folder(const char *path, GError **error)
{
	g_autofree char *inside = g_strconcat(path, "/.", NULL);
	g_auto(place_t) place = { .folder = AT_FDCWD };
	int fd = walk(&place, inside) ? openat(place.folder, ".", O_DIRECTORY | O_CLOEXEC) : -1;

	if (fd >= 0)
		return fdopendir(fd);
	cannot_create(&place, path, error);
	return NULL;
}

bool output_close(FILE *out, const char *path, GError **error)
{
	bool written = !fflush(out) && !ferror(out);
	int reason = errno;

	if (out == stdout)
		path = "standard output";
	else if (fclose(out) && written) {
		written = false;
		reason = errno;
	}
	return written || fail(error, "cannot write to %s: %s", path, output_failure(reason));
}
