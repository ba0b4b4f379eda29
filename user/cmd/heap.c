// SPDX-License-Identifier: GPL-2.0-only
/* vmtop heap: what is in a live heap, and what holds it. */
#include "cmd/command.h"
#include "base/clock.h"
#include "format/json.h"
#include "profile/heap/heap.h"
#include "session/oneshot.h"
#include "format/text.h"

#include <unistd.h>

#define HOLDERS_SHOWN 20
/* How often the line of progress is redrawn. A census that ends sooner shows none. */
#define PROGRESS_NS (200 * NSEC_PER_MSEC)

struct heap_options {
	struct invocation *call;
	const char *since;
	unsigned int limit;
};

enum {
	OPTION_SINCE = 0x1900,
	OPTION_LIMIT,
	OPTION_DURATION,
};

static const struct argp_option option_table[] = {
	{ "since", OPTION_SINCE, "FILE", .doc = "Compare with the JSON of an earlier census" },
	{ "limit", OPTION_LIMIT, "ROWS", .doc = "Holders to list in text (default 20); 0 for all" },
	{ "duration", OPTION_DURATION, "SECONDS",
	  .doc = "Let COMMAND run this long first (default: until it is idle, at most 10)" },
	{}
};

static error_t parse_option(int key, char *arg, struct argp_state *state)
{
	struct heap_options *options = state->input;

	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = options->call;
		return 0;
	case OPTION_SINCE:
		options->since = arg;
		return 0;
	case OPTION_LIMIT:
		options->limit = option_integer(state, "--limit", arg, 0, UINT_MAX);
		return 0;
	case OPTION_DURATION:
		options->call->session.duration = option_seconds(state, "--duration", arg);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static uint64_t progress_due_ns;
static bool progress_is_shown;

static void show_progress(const struct heap_vm *vm)
{
	uint64_t now = monotonic_ns();

	if (now < progress_due_ns)
		return;
	if (progress_due_ns) {
		fprintf(stderr, ERASE_LINE "Reading the heap of process %d: %.0f%% of %s", vm->pid,
			MIN(percent(vm->counted, vm->total), 100), BYTES_TEXT(vm->total));
		progress_is_shown = true;
	}
	progress_due_ns = now + PROGRESS_NS;
}

static void hide_progress(void)
{
	if (progress_is_shown)
		fputs(ERASE_LINE, stderr);
	progress_is_shown = false;
	progress_due_ns = 0;
}

/* A process that cannot be read is reported, and the others are still shown. */
static struct heap *heap_of_processes(const struct oneshot *oneshot, GError **error)
{
	g_autoptr(GPtrArray) failures =
		g_ptr_array_new_with_free_func((GDestroyNotify)g_error_free);
	g_autoptr(heap_t) heap = heap_new();

	heap->progress = isatty(STDERR_FILENO) ? show_progress : NULL;
	for_each_pointer(const struct member, member, oneshot->attached) {
		GError *reason = NULL;

		if (!heap_take(heap, member->process, &reason))
			g_ptr_array_add(failures, reason);
	}
	hide_progress();
	if (!heap->vms->len && failures->len)
		g_propagate_error(error, g_ptr_array_steal_index(failures, failures->len - 1));
	else if (!heap->vms->len)
		(void)fail(error, "no process that vmtop may read has a VM: see vmtop doctor");
	command_warn(oneshot_omissions(oneshot));
	for_each_pointer(const GError, failure, failures)
		command_failed(failure);
	return heap->vms->len ? g_steal_pointer(&heap) : NULL;
}

static struct heap *take_heap(const struct session_options *options, GError **error)
{
	g_auto(oneshot_t) oneshot = {};

	if (!oneshot_attach(&oneshot, &options->target, error))
		return NULL;
	if (options->target.command)
		return heap_of_command(&oneshot, options->duration, error);
	return heap_of_processes(&oneshot, error);
}

static void compare(struct heap *heap, struct heap *earlier, const char *name)
{
	if (!heap_same_vms(heap, earlier))
		fprintf(stderr,
			"vmtop: %s is a census of other VMs than these (%u there, %u here): holders are matched by their paths\n",
			name, earlier->vms->len, heap->vms->len);
	heap_compare(heap, earlier);
}

static bool show_heap(const struct heap_options *options, GError **error)
{
	g_autoptr(heap_t) earlier = NULL;
	g_autoptr(heap_t) heap = NULL;

	if (!target_given(&options->call->session.target))
		return misuse(error, "heap needs a target: -p PID, --name COMM, -a or -- COMMAND");
	if (options->call->session.duration && !options->call->session.target.command)
		return misuse(
			error,
			"--duration is for -- COMMAND. To see how a running process grows, save a census with --format json and give it to --since");
	earlier = options->since ? heap_read(options->since, error) : NULL;
	if (options->since && !earlier)
		return false;
	heap = take_heap(&options->call->session, error);
	if (!heap)
		return false;
	heap_rank(heap);
	if (earlier)
		compare(heap, g_steal_pointer(&earlier), options->since);
	if (options->call->as_json) {
		print_json(heap_to_json(heap));
	} else {
		g_autoptr(report_t) report = heap_report(heap, options->limit);

		text_write_report(NULL, report, stdout);
	}
	return true;
}

static bool run_heap(struct invocation *call, GError **error)
{
	static const struct argp argp = {
		option_table, parse_option, "TARGET",
		"Count what is in the Lua heap, and name what holds the most. The target is not paused.",
		query_children
	};
	struct heap_options options = { call, .limit = HOLDERS_SHOWN };

	command_parse(&argp, call, &options, &call->session.target);
	return show_heap(&options, error);
}

static const struct command heap_command = { "heap", "Show what holds the Lua heap", run_heap };
REGISTER(commands, heap_command);
