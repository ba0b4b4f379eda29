// SPDX-License-Identifier: GPL-2.0-only
#include "session/process_set.h"

#include "base/error.h"

#include <glib-unix.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* The end of a captured command's output, in bytes. */
#define OUTPUT_KEPT (16 << 10)
#define FILES_MIN 16
#define GRACE_MS 3000 /* for a command to end after SIGTERM */
#define GROUPS_MAX 1024

/* The user who ran sudo. */
struct invoker {
	uid_t uid; /* 0 if vmtop was not run with sudo */
	gid_t gid, groups[GROUPS_MAX];
	int group_count;
};

struct child_setup {
	struct invoker invoker;
	enum command_output output;
	bool is_held;
};

static struct rlimit file_limit;

/* Waiting for orphans collects any child, so each status must find its owner. */
static GSList *launches;

bool launch_raise_file_limit(GError **error)
{
	if (!file_limit.rlim_cur && !getrlimit(RLIMIT_NOFILE, &file_limit))
		setrlimit(RLIMIT_NOFILE,
			  &(struct rlimit){ file_limit.rlim_max, file_limit.rlim_max });
	/* GLib aborts when it cannot have a descriptor. */
	return file_limit.rlim_max >= FILES_MIN ||
	       fail(error,
		    "vmtop needs to open %d files and may open %lu: raise the limit with ulimit -n",
		    FILES_MIN, file_limit.rlim_max);
}

/*
 * Under "sudo vmtop", only vmtop needs root, so the command runs as the user who ran sudo. A root
 * shell from sudo has the same variables, but another SUDO_COMMAND: there the command stays root.
 */
static char **find_invoker(struct invoker *invoker, char **environment)
{
	const char *command = g_getenv("SUDO_COMMAND"), *gid = g_getenv("SUDO_GID");
	const struct passwd *user;

	if (geteuid() || (command && !strstr(command, "vmtop")))
		return environment;
	invoker->uid = strtoul(g_getenv("SUDO_UID") ?: "0", NULL, 10);
	user = invoker->uid ? getpwuid(invoker->uid) : NULL;
	invoker->gid = user ? user->pw_gid : invoker->uid;
	if (gid)
		invoker->gid = strtoul(gid, NULL, 10);
	if (!user)
		return environment;
	invoker->group_count = GROUPS_MAX;
	if (getgrouplist(user->pw_name, invoker->gid, invoker->groups, &invoker->group_count) < 0)
		invoker->group_count = GROUPS_MAX;
	environment = g_environ_setenv(environment, "HOME", user->pw_dir, TRUE);
	environment = g_environ_setenv(environment, "USER", user->pw_name, TRUE);
	return g_environ_setenv(environment, "LOGNAME", user->pw_name, TRUE);
}

/*
 * A traced process stops with SIGTRAP as its exec succeeds. Any other signal would stop it before
 * that, while vmtop still waits for the exec, so those are blocked until hold() has it.
 */
static void stop_after_exec(void)
{
	sigset_t others;

	sigfillset(&others);
	sigdelset(&others, SIGTRAP);
	sigprocmask(SIG_SETMASK, &others, NULL);
	if (ptrace(PTRACE_TRACEME, 0, NULL, NULL))
		_exit(126);
}

static void prepare_child(void *data)
{
	const struct child_setup *setup = data;
	const struct invoker *invoker = &setup->invoker;

	/* Left to GLib, this would close standard error itself. */
	if (setup->output == COMMAND_TO_STDERR)
		dup2(STDERR_FILENO, STDOUT_FILENO);
	signal(SIGPIPE, SIG_DFL);
	signal(SIGXFSZ, SIG_DFL);
	if (file_limit.rlim_cur)
		setrlimit(RLIMIT_NOFILE, &file_limit);
	/* This comes first, as a program ignores its setuid bit unless it was root who asked. */
	if (setup->is_held)
		stop_after_exec();
	if (invoker->uid && (setgroups(invoker->group_count, invoker->groups) ||
			     setgid(invoker->gid) || setuid(invoker->uid)))
		_exit(126);
	/* Counting pauses the command now and then. It must go on if vmtop is killed meanwhile. */
	prctl(PR_SET_PDEATHSIG, SIGCONT);
}

static gboolean on_output(int fd, GIOCondition condition, void *data)
{
	struct launch *launch = data;
	char text[OUTPUT_KEPT];
	ssize_t length = read(fd, text, sizeof(text));

	if (!length) {
		launch->output_source = 0;
		return G_SOURCE_REMOVE;
	}
	for (ssize_t i = 0; i < length; i++)
		g_string_append_c(launch->output, text[i] ?: ' ');
	if (launch->output->len > OUTPUT_KEPT)
		g_string_erase(launch->output, 0, (gssize)launch->output->len - OUTPUT_KEPT);
	return G_SOURCE_CONTINUE;
}

static struct launch *launch_new(pid_t pid, int output_fd)
{
	struct launch *launch = g_new0(struct launch, 1);

	launch->pid = pid;
	launch->output = g_string_new(NULL);
	launch->output_fd = output_fd;
	if (output_fd >= 0) {
		g_unix_set_fd_nonblocking(output_fd, TRUE, NULL);
		launch->output_source =
			g_unix_fd_add(output_fd, G_IO_IN | G_IO_HUP, on_output, launch);
	}
	launches = g_slist_prepend(launches, launch);
	return launch;
}

static struct launch *spawn(char **command, enum command_output output, bool is_held,
			    GError **error)
{
	GSpawnFlags flags = G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD;
	struct child_setup setup = { .output = output, .is_held = is_held };
	g_auto(GStrv) environment = find_invoker(&setup.invoker, g_get_environ());
	g_autoptr(GError) reason = NULL;
	int pipe[2] = { -1, -1 };
	GPid pid;

	/* What vmtop was given is passed on, as by a shell, but not from root to another user. */
	if (!setup.invoker.uid)
		flags |= G_SPAWN_LEAVE_DESCRIPTORS_OPEN;
	if (output != COMMAND_CAPTURED)
		flags |= G_SPAWN_CHILD_INHERITS_STDIN;
	else if (!g_unix_open_pipe(pipe, FD_CLOEXEC, error))
		return NULL;
	/* A daemon stays a descendant, which is what lets an ordinary user read it under Yama. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	g_spawn_async_with_fds(NULL, command, environment, flags, prepare_child, &setup, &pid, -1,
			       pipe[1], pipe[1], &reason);
	if (pipe[1] >= 0)
		close(pipe[1]);
	if (reason) {
		const char *cause = strrchr(reason->message, '(');

		if (pipe[0] >= 0)
			close(pipe[0]);
		(void)fail(error, "cannot run %s %s: check the command after --", command[0],
			   cause ?: "");
		return NULL;
	}
	return launch_new(pid, pipe[0]);
}

struct launch *launch_start(char **command, enum command_output output, GError **error)
{
	return spawn(command, output, false, error);
}

static bool hold(struct launch *launch)
{
	sigset_t mask;
	int status;

	launch->ended = waitpid(launch->pid, &status, 0) < 0 || !WIFSTOPPED(status);
	if (launch->ended)
		return false;
	launch->is_held = true;
	sigprocmask(SIG_SETMASK, NULL, &mask);
	/* The kernel's set of signals is one word, and glibc's begins with it. */
	return !ptrace(PTRACE_SETSIGMASK, launch->pid, sizeof(uint64_t), &mask) &&
	       !ptrace(PTRACE_SETOPTIONS, launch->pid, NULL, PTRACE_O_EXITKILL);
}

struct launch *launch_held(char **command, enum command_output output, GError **error)
{
	struct launch *launch = spawn(command, output, true, error);

	if (!launch || hold(launch))
		return launch;
	launch_free(launch);
	(void)fail(
		error,
		"cannot hold %s until perf is ready, as ptrace is denied or in use here: start it yourself, and give -p PID",
		command[0]);
	return NULL;
}

void launch_release(struct launch *launch)
{
	ptrace(PTRACE_DETACH, launch->pid, NULL, NULL);
	launch->is_held = false;
}

struct launch *launch_helper(pid_t pid)
{
	struct launch *launch = launch_new(pid, -1);

	launch->is_helper = true;
	return launch;
}

static struct launch *find_running(pid_t pid)
{
	for (const GSList *link = launches; link; link = link->next) {
		struct launch *launch = link->data;

		if (launch->pid == pid && !launch->ended)
			return launch;
	}
	return NULL;
}

bool launch_is_helper(pid_t pid)
{
	const struct launch *launch = find_running(pid);

	return launch && launch->is_helper;
}

static void note_end(struct launch *launch, int status)
{
	launch->ended = true;
	launch->status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
	/* Its last output may say why it ended. Four reads empty a pipe of 64 KB. */
	for (int i = 0; launch->output_fd >= 0 && i < 4; i++) {
		guint source = launch->output_source;

		on_output(launch->output_fd, G_IO_IN, launch);
		launch->output_source = source;
	}
}

bool launch_reap(struct launch *launch)
{
	int status;

	for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
		struct launch *owner = find_running(pid);

		if (owner)
			note_end(owner, status);
	}
	return launch->ended;
}

void launch_free(struct launch *launch)
{
	if (!launch)
		return;
	/* One that is still held has never run, and takes no other signal. */
	if (!launch->ended)
		kill(launch->pid, launch->is_held ? SIGKILL : SIGTERM);
	for (int waited = 0; !launch_reap(launch) && waited < GRACE_MS; waited++)
		sleep_ns(NSEC_PER_MSEC);
	launches = g_slist_remove(launches, launch);
	g_clear_handle_id(&launch->output_source, g_source_remove);
	if (launch->output_fd >= 0)
		close(launch->output_fd);
	g_string_free(launch->output, TRUE);
	g_free(launch);
}
