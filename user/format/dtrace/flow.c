// SPDX-License-Identifier: GPL-2.0-only
/*
 * Rebuilds stacks, and the order of calls, from the entry and return lines of a trace.
 *
 * Each entry counts one call on the stack of calls that are open. The order is kept in compressed
 * form. When a call closes, it is interned by its function and its list of callees, so that equal
 * subtrees are stored once. It then joins its caller's list, where equal neighbours become one
 * "run" with a count. A loop that makes the same calls a million times thus takes a few numbers.
 */
#include "format/dtrace/dtrace.h"
#include "format/frame_text.h"

/* Bounds the memory for the order of calls. Calls beyond it are still counted. */
#define MAX_ORDER_NUMBERS 2000000
/* Calls whose return is missing pile up. At this depth, a new call closes the innermost. */
#define MAX_OPEN_CALLS 100000

struct run {
	uint64_t call, repeats;
};

struct open_call {
	uint32_t function, stack;
	const char *name, *file; /* the profile's own copies, so equal text is at one address */
	uint32_t line;
	guint first_run;
	bool in_order;
};

struct flow {
	struct profile *profile;
	GArray *open, *frames; /* outermost first */
	GArray *runs;	       /* the callees so far of each open call, outermost first */
	GHashTable *known;     /* a closed call's function and runs, to its index in calls */
	json_t *calls;
	size_t numbers;
	uint64_t entries, ordered, missing, surplus;
};

#define open_at(flow, depth) (&g_array_index((flow)->open, struct open_call, depth))
#define run_at(flow, index) (&g_array_index((flow)->runs, struct run, index))

struct flow *flow_new(struct profile *profile)
{
	struct flow *flow = g_new0(struct flow, 1);

	flow->profile = profile;
	flow->open = g_array_new(FALSE, FALSE, sizeof(struct open_call));
	flow->frames = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	flow->runs = g_array_new(FALSE, FALSE, sizeof(struct run));
	flow->known = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
					    (GDestroyNotify)g_bytes_unref, NULL);
	flow->calls = json_array();
	return flow;
}

/* Takes the runs from @first on as the callees of a call to @function, and returns its index. */
static uint64_t intern_call(struct flow *flow, json_int_t function, guint first)
{
	guint count = flow->runs->len - first;
	json_t *numbers;
	GBytes *key;
	void *index;

	g_array_append_vals(flow->runs, &(struct run){ function }, 1);
	key = g_bytes_new(run_at(flow, first), (count + 1) * sizeof(struct run));
	if (g_hash_table_lookup_extended(flow->known, key, NULL, &index)) {
		g_bytes_unref(key);
	} else {
		index = GSIZE_TO_POINTER(json_array_size(flow->calls));
		g_hash_table_insert(flow->known, key, index);
		numbers = json_pack("[I]", function);
		for (const struct run *run = run_at(flow, first); count--; run++) {
			json_array_append_new(numbers, json_integer((json_int_t)run->call));
			json_array_append_new(numbers, json_integer((json_int_t)run->repeats));
		}
		/* Storing a call costs about as much memory as eight more numbers. */
		flow->numbers += json_array_size(numbers) + 8;
		json_array_append_new(flow->calls, numbers);
	}
	g_array_set_size(flow->runs, first);
	return GPOINTER_TO_SIZE(index);
}

static void close_call(struct flow *flow)
{
	guint depth = flow->open->len - 1;
	struct open_call call = *open_at(flow, depth);
	guint siblings = depth ? open_at(flow, depth - 1)->first_run : 0;
	struct run run = { .repeats = 1 };

	g_array_set_size(flow->open, depth);
	g_array_set_size(flow->frames, depth);
	if (!call.in_order)
		return;
	run.call = intern_call(flow, call.function, call.first_run);
	if (flow->runs->len > siblings && run_at(flow, flow->runs->len - 1)->call == run.call)
		run_at(flow, flow->runs->len - 1)->repeats++;
	else
		g_array_append_val(flow->runs, run);
}

/*
 * A profile identifies a function by its file and first line. Where two names share a line, as a
 * module and its first function can, the later one is interned without the line.
 */
static uint32_t intern_function(struct profile *profile, const struct open_call *call)
{
	struct function function = { call->name, call->file, call->line };
	uint32_t id = profile_function(profile, &function);

	if (profile_function_at(profile, id)->name == call->name)
		return id;
	function.line = 0;
	return profile_function(profile, &function);
}

void flow_enter(struct flow *flow, const char *name, const char *file, uint32_t line)
{
	struct profile *profile = flow->profile;
	struct open_call call = { .name = profile_text(profile, name), .file = file, .line = line };
	struct labels labels = { .state = STATE_UNKNOWN };
	uint32_t frame;
	guint depth;

	if (flow->open->len == MAX_OPEN_CALLS) {
		close_call(flow);
		flow->missing++;
	}
	depth = flow->open->len;
	call.function = intern_function(profile, &call);
	call.file = profile_text(profile, file);
	call.first_run = flow->runs->len;
	call.in_order = flow->ordered == flow->entries++ &&
			flow->numbers + 2 * (size_t)flow->runs->len < MAX_ORDER_NUMBERS;
	flow->ordered += call.in_order;

	frame = profile_frame(profile, &(struct frame){ call.function });
	g_array_append_val(flow->frames, frame);
	if (depth < PROFILE_MAX_FRAMES)
		labels.stack =
			profile_stack(profile, depth ? open_at(flow, depth - 1)->stack : 0, frame);
	else
		labels_set_stack(profile, &labels, (uint32_t *)flow->frames->data, depth + 1);
	call.stack = labels.stack;
	g_array_append_val(flow->open, call);
	profile_count(profile, profile_bucket(profile, &labels), 1, 0);
}

/*
 * The depth of the call that a return ends, or -1. A return gives the line that it left from. Of
 * the open calls with its name and file, it ends the innermost that starts at or before that line,
 * or failing that the innermost.
 */
static int find_call(struct flow *flow, const char *name, const char *file, uint32_t line)
{
	int innermost = (int)flow->open->len - 1, found = -1;

	for (int depth = innermost; depth >= 0 && innermost - depth < PROFILE_MAX_FRAMES; depth--) {
		const struct open_call *call = open_at(flow, depth);

		if (call->name != name || call->file != file)
			continue;
		if (call->line <= line)
			return depth;
		found = MAX(found, depth);
	}
	return found;
}

void flow_return(struct flow *flow, const char *name, const char *file, uint32_t line)
{
	int depth = find_call(flow, profile_text(flow->profile, name),
			      profile_text(flow->profile, file), line);

	if (depth < 0) {
		flow->surplus++;
		return;
	}
	flow->missing += flow->open->len - 1 - depth;
	while ((int)flow->open->len > depth)
		close_call(flow);
}

static void note_count(struct profile *profile, const char *what, uint64_t count)
{
	g_autofree char *note = g_strdup_printf("%s: %" G_GUINT64_FORMAT ".", what, count);

	if (count)
		profile_note(profile, note);
}

static json_t *functions_json(const struct profile *profile)
{
	json_t *functions = json_array();

	for_each_item(const struct function, function, profile->functions)
		json_array_append_new(functions, json_pack("[ssI]", function->name, function->file,
							   (json_int_t)function->line));
	return functions;
}

void flow_finish(struct flow *flow)
{
	struct profile *profile = flow->profile;

	while (flow->open->len)
		close_call(flow);
	if (flow->entries) {
		intern_call(flow, -1, 0);
		profile_set_fact(profile, FLOW_TOPIC, 0,
				 json_pack("{so sO}", "functions", functions_json(profile), "calls",
					   flow->calls));
	}
	note_count(profile, "Calls whose return is missing, taken to end with their caller",
		   flow->missing);
	note_count(profile, "Returns that match no call, left out", flow->surplus);
	note_count(profile, "Calls that are counted, but past the limit on keeping their order",
		   flow->entries - flow->ordered);
	json_decref(flow->calls);
	g_hash_table_unref(flow->known);
	g_array_unref(flow->runs);
	g_array_unref(flow->frames);
	g_array_unref(flow->open);
	g_free(flow);
}
