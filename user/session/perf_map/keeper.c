// SPDX-License-Identifier: GPL-2.0-only
/*
 * A process that has a /tmp of its own gets the same map twice. perf and bcc look there first,
 * under the pid that the process knows, and tools inside a container look nowhere else. Their second
 * choice is their own /tmp and pid (dso__find_perf_map() in perf's util/symbol.c), which is all
 * that is left once the container has gone.
 */
#include "session/perf_map/keeper.h"

#include "base/text.h"
#include "runtime/runtime.h"
#include "session/perf_map/file.h"
#include "session/perf_map/ranges.h"

/* The longest that one process's new code keeps the others waiting. */
#define SLICE_NS (20 * NSEC_PER_MSEC)

/*
 * New code comes in bursts, and a process may end at any time. So the pause between two looks is one
 * part in QUIET_SHARE of the time since the last change. Looks that find nothing take at most one
 * part in LOOK_SHARE of the time, and writing one in WRITE_SHARE.
 */
#define PAUSE_MIN_NS (2 * NSEC_PER_MSEC)
#define QUIET_SHARE 8
#define LOOK_SHARE 20
#define WRITE_SHARE 10

/* A process that uses no CPU compiles nothing. This much later, the runtime has noticed it all. */
#define IDLE_NS (1500 * NSEC_PER_MSEC)

/* How often the files are looked at while there is nothing to write, or after a failure. */
#define CHECK_NS (500 * NSEC_PER_MSEC)

/* With more ranges than this, or than twice those of live code, the flushed ones are blurred. */
#define CROWD_MIN (RANGES_MAX / 8)

/* A process may generate functions without end. Of earlier ones, only the names are kept. */
#define FUNCTIONS_MAX 32768

#define UNWRITTEN UINT64_MAX

struct copy {
	struct map_file *file; /* or NULL */
	enum map_claim claim;
	uint64_t written; /* the ranges' number that the file has, or UNWRITTEN */
	char *failure;	  /* of the last attempt, which the user has been told; or NULL */
	bool is_announced;
};

struct keeper {
	const struct perf_map_options *options;
	struct process *process;
	struct map_subject subject;
	struct copy outer, inner;

	struct ranges ranges;
	unsigned int crowd;
	bool from_start; /* for the next request */
	bool is_complete, is_aged;
	bool has_told_reuse, has_told_full;

	uint64_t cpu_ns;  /* the process's, before the last look */
	uint64_t cost_ns; /* of the last look, if it found nothing */
	uint64_t ran_ns, changed_ns, looked_ns, look_due_ns;
	uint64_t synced; /* the ranges' number at the last sync */
	struct throttle sync;
};

G_GNUC_PRINTF(2, 3) static void tell(const struct keeper *keeper, const char *format, ...)
{
	g_autofree char *sentence = NULL;
	va_list arguments;

	va_start(arguments, format);
	sentence = text_clean_take(g_strdup_vprintf(format, arguments));
	va_end(arguments);
	keeper->options->tell(sentence);
}

/*
 * A process's files in /proc are its user's, unless that user may not read its memory: see
 * task_dump_owner() in the kernel's fs/proc/base.c. They are also root's once it is ending.
 */
static bool read_users(const struct process *process, struct map_subject *subject)
{
	g_autofree char *path = g_strdup_printf("/proc/%d/status", process->live_tid);
	uid_t user = process->source->read_status(process).owner;
	struct stat status;

	if (stat(path, &status) || process_is_ending(process))
		return false;
	subject->user = user;
	subject->reader = status.st_uid;
	subject->group = status.st_gid;
	return true;
}

static void open_inner(struct keeper *keeper)
{
	const struct process *process = keeper->process;
	pid_t own_pid = process->source->own_thread_id(process, process->pid);

	g_clear_pointer(&keeper->inner.file, map_file_free);
	keeper->inner.file = map_file_new_inside(&keeper->subject, process->pid, own_pid);
	keeper->inner.claim = MAP_REFUSED;
}

struct keeper *keeper_new(struct process *process, const struct perf_map_options *options)
{
	struct map_subject subject;
	struct keeper *keeper;

	if (!read_users(process, &subject))
		return NULL;
	subject.began_ns = (int64_t)(clock_ns(CLOCK_REALTIME) - proc_age_ns(&process->stat));
	subject.identity =
		g_strdup_printf("process %d, begun at tick %" G_GUINT64_FORMAT "%s", process->pid,
				process->stat.start_ticks, options->is_precise ? ", precise" : "");
	keeper = g_new(struct keeper, 1);
	*keeper = (struct keeper){ options,
				   process,
				   subject,
				   .crowd = CROWD_MIN,
				   .from_start = true,
				   .changed_ns = monotonic_ns() };
	keeper->outer.file = map_file_new(&keeper->subject, process->pid);
	open_inner(keeper);
	ranges_init(&keeper->ranges);
	return keeper;
}

static void copy_clear(struct copy *copy)
{
	g_clear_pointer(&copy->file, map_file_free);
	g_free(copy->failure);
}

void keeper_free(struct keeper *keeper)
{
	copy_clear(&keeper->outer);
	copy_clear(&keeper->inner);
	ranges_clear(&keeper->ranges);
	g_free(keeper->subject.identity);
	g_free(keeper);
}

static void take_pieces(void *client, const struct code_piece *pieces, unsigned int count)
{
	struct keeper *keeper = client;

	ranges_add(&keeper->ranges, pieces, count);
	keeper->changed_ns = monotonic_ns();
}

static void list_again(struct keeper *keeper)
{
	keeper->from_start = true;
	keeper->is_complete = false;
	keeper->look_due_ns = 0;
}

/* Which ranges are of live code shows only by listing all of it again. */
static void limit_growth(struct keeper *keeper)
{
	struct ranges *ranges = &keeper->ranges;

	/* A process that never stops compiling may never let that listing end. */
	if (keeper->is_aged && (keeper->is_complete || ranges->all->len > 2 * keeper->crowd)) {
		ranges_blur_old(ranges, keeper->crowd / 2);
		keeper->crowd = CLAMP(2 * ranges->all->len, CROWD_MIN, RANGES_MAX);
		keeper->is_aged = false;
	} else if (!keeper->is_aged && ranges->all->len > keeper->crowd) {
		ranges_age(ranges);
		keeper->is_aged = true;
		list_again(keeper);
	} else if (owners_count(ranges->owners) > FUNCTIONS_MAX) {
		ranges_keep_names(ranges);
	}
}

static bool is_claimed(const struct copy *copy)
{
	return copy->claim == MAP_CLAIMED || copy->claim == MAP_REMOVED;
}

static bool has_any_file(const struct keeper *keeper)
{
	return is_claimed(&keeper->outer) || is_claimed(&keeper->inner);
}

static void look(struct keeper *keeper, uint64_t deadline_ns)
{
	struct process *process = keeper->process;
	struct code_request request = { keeper->from_start, keeper->options->is_precise,
					deadline_ns, take_pieces, keeper };

	keeper->from_start = false;
	keeper->is_complete = process->runtime->list_code(process, &request);
	limit_growth(keeper);
}

static void note_outcome(struct keeper *keeper, struct copy *copy, const GError *error)
{
	if (error && g_strcmp0(error->message, copy->failure) != 0)
		tell(keeper, "%s", error->message);
	g_free(copy->failure);
	copy->failure = error ? g_strdup(error->message) : NULL;
	copy->is_announced &= !error;
}

static void claim_copy(struct keeper *keeper, struct copy *copy)
{
	g_autoptr(GError) error = NULL;
	g_autofree char *earlier = NULL;
	bool was_claimed = is_claimed(copy);

	if (!copy->file)
		return;
	copy->claim = map_file_claim(copy->file, &earlier, &error);
	if (error || !was_claimed)
		note_outcome(keeper, copy, error);
	if (earlier)
		ranges_parse(&keeper->ranges, earlier);
	if (!copy->file->is_written)
		copy->written = UNWRITTEN;
}

/* A server may give up root at any time. */
static void follow_users(struct keeper *keeper)
{
	struct map_subject before = keeper->subject;

	read_users(keeper->process, &keeper->subject);
	if (before.user == keeper->subject.user && before.reader == keeper->subject.reader)
		return;
	keeper->outer.written = UNWRITTEN;
	open_inner(keeper);
}

/* Removing the map is how the user says that flushed code may be forgotten. */
static void claim_files(struct keeper *keeper)
{
	follow_users(keeper);
	claim_copy(keeper, &keeper->outer);
	claim_copy(keeper, &keeper->inner);
	if (keeper->outer.claim != MAP_REMOVED && keeper->inner.claim != MAP_REMOVED)
		return;
	ranges_clear(&keeper->ranges);
	ranges_init(&keeper->ranges);
	keeper->outer.written = keeper->inner.written = UNWRITTEN;
	keeper->is_aged = keeper->has_told_reuse = false;
	list_again(keeper);
}

static void write_copy(struct keeper *keeper, struct copy *copy, GString **lines)
{
	const char *command = keeper->process->stat.command;
	g_autoptr(GError) error = NULL;

	if (!is_claimed(copy) || copy->written == keeper->ranges.number)
		return;
	if (!*lines)
		*lines = ranges_format(&keeper->ranges);
	map_file_write(copy->file, *lines, &error);
	note_outcome(keeper, copy, error);
	if (error)
		return;
	copy->written = keeper->ranges.number;
	if (keeper->options->is_once)
		tell(keeper, "wrote %s for %s, with %u range%s", copy->file->path, command,
		     keeper->ranges.all->len, keeper->ranges.all->len == 1 ? "" : "s");
	else if (!copy->is_announced)
		tell(keeper, "keeping %s current for %s", copy->file->path, command);
	copy->is_announced = true;
}

static void write_files(struct keeper *keeper)
{
	const char *path = keeper->outer.file->path;
	g_autoptr(GString) lines = NULL;

	write_copy(keeper, &keeper->outer, &lines);
	write_copy(keeper, &keeper->inner, &lines);
	keeper->synced = keeper->ranges.number;
	if (keeper->ranges.has_reuse && !keeper->has_told_reuse)
		tell(keeper,
		     "%s marks addresses that flushed code had before: remove it to forget that code",
		     path);
	keeper->has_told_reuse = keeper->ranges.has_reuse;
	if (keeper->ranges.is_full && !keeper->has_told_full)
		tell(keeper, "%s has no room for more than %u ranges, and leaves out some code",
		     path, RANGES_MAX);
	keeper->has_told_full = keeper->ranges.is_full;
}

static void look_if_changed(struct keeper *keeper, uint64_t pause_ns)
{
	uint64_t began_ns = monotonic_ns(), own_cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
	uint64_t cpu_ns = process_cpu_ns(keeper->process), wait_ns, cost_ns;

	if (cpu_ns != keeper->cpu_ns)
		keeper->ran_ns = began_ns;
	if (began_ns - keeper->ran_ns < IDLE_NS || !keeper->is_complete)
		look(keeper, began_ns + SLICE_NS);
	keeper->cpu_ns = cpu_ns;
	keeper->looked_ns = monotonic_ns();
	wait_ns = (keeper->looked_ns - keeper->changed_ns) / QUIET_SHARE;
	wait_ns = CLAMP(wait_ns, PAUSE_MIN_NS, pause_ns);
	/* One costly look, such as a search for VMs, says nothing of the next. */
	cost_ns =
		keeper->changed_ns < began_ns ? clock_ns(CLOCK_THREAD_CPUTIME_ID) - own_cpu_ns : 0;
	wait_ns = MAX(wait_ns, MIN(MIN(cost_ns, keeper->cost_ns) * LOOK_SHARE, NSEC_PER_SEC));
	keeper->cost_ns = cost_ns;
	keeper->look_due_ns = keeper->looked_ns + (keeper->is_complete ? wait_ns : 0);
}

static uint64_t sync_due_ns(const struct keeper *keeper)
{
	uint64_t due_ns = throttle_due_ns(&keeper->sync, WRITE_SHARE);

	if (keeper->synced != keeper->ranges.number)
		return due_ns;
	return MAX(due_ns, keeper->sync.began_ns + CHECK_NS);
}

/* Looking up to a quarter of a pause early lets many processes share one wake-up. */
static bool is_look_due(const struct keeper *keeper)
{
	uint64_t due_ns = keeper->look_due_ns;

	return !due_ns || monotonic_ns() >= due_ns - (due_ns - keeper->looked_ns) / 4;
}

uint64_t keeper_tend(struct keeper *keeper, uint64_t pause_ns)
{
	if (!keeper->sync.began_ns)
		claim_files(keeper);
	if (has_any_file(keeper) && is_look_due(keeper))
		look_if_changed(keeper, pause_ns);
	if (monotonic_ns() >= sync_due_ns(keeper)) {
		throttle_begin(&keeper->sync);
		claim_files(keeper);
		/* A file that has just been claimed is written once it has something to say. */
		if (!keeper->from_start || !has_any_file(keeper))
			write_files(keeper);
		throttle_end(&keeper->sync);
	}
	if (!has_any_file(keeper))
		return sync_due_ns(keeper);
	return MIN(keeper->look_due_ns, sync_due_ns(keeper));
}

void keeper_finish(struct keeper *keeper, uint64_t deadline_ns)
{
	/* What is known of a process that has gone cannot be listed again, so it is not forgotten. */
	if (!deadline_ns) {
		claim_copy(keeper, &keeper->outer);
		claim_copy(keeper, &keeper->inner);
	} else {
		claim_files(keeper);
	}
	if (deadline_ns && has_any_file(keeper))
		look(keeper, deadline_ns);
	write_files(keeper);
}

bool keeper_has_failed(const struct keeper *keeper)
{
	return keeper->outer.failure && keeper->outer.claim != MAP_TAKEN;
}
