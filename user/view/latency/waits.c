// SPDX-License-Identifier: GPL-2.0-only
/*
 * The table of waits. A request that waits is at the end of a stack such as
 *
 *   cart.lua:88 > resty/http.lua:request_uri > resty/http.lua:_receive_status > receive
 *
 * Its innermost line is the same for every use of the library, and is not the user's to change. So
 * a wait is told by the call that it is in, and by the innermost line outside such libraries.
 */
#include "view/latency/latency.h"

#include "profile/latency/timers.h"

/*
 * The files that only pass a wait on: OpenResty's modules, those built into Tarantool and Neovim,
 * and the usual clients and schedulers. That a file is installed shows nothing, as Kong's are.
 */
#define LIBRARY_FILES                                                                              \
	"(^|/)(?<!/home/)(resty|pgmoon|copas|cqueues|vshard)/([^/]+/){0,2}[^/]+$"                  \
	"|(^|/)(lualib|lua|5\\.1)/(ngx/.*|socket/.*|socket\\.lua|copas\\.lua)$"                    \
	"|^(builtin|vim)/|/runtime/lua/vim/"

#define RUN_QUEUE_NAME "[queue for a CPU]"

enum {
	WAIT,
	SHARE,
	IN_FLIGHT,
	VALUE,
	CALL,
	CALLER,
	THROUGH = CALLER + FUNCTION_CELLS,
	TIMER,
	WHOSE
};

static const struct column columns[] = {
	[WAIT] = { "wait", "Wait", COLUMN_NAME, FOR_PROGRAMS },
	[SHARE] = { "share", "Share", COLUMN_PERCENT },
	[IN_FLIGHT] = { "in_flight", "In flight", COLUMN_MEAN },
	[VALUE] = { "value", NULL, COLUMN_VALUE, FOR_PROGRAMS },
	[CALL] = { "call", "Waiting in", COLUMN_TEXT },
	[CALLER] = FUNCTION_COLUMNS("Called from"),
	[THROUGH] = { "through", "Through", COLUMN_TEXT },
	[TIMER] = { "timer", "Timer", COLUMN_FLAG, FOR_PROGRAMS },
	[WHOSE] = { "whose", "Of", COLUMN_TEXT, FOR_PEOPLE },
	{},
};

struct wait {
	uint32_t call;	     /* a function */
	struct frame caller; /* its function is NO_FUNCTION if no frame has source */
	uint32_t through;    /* the library's function that the caller called, or NO_FUNCTION */
	bool is_for_cpu;
};

enum function_role {
	ROLE_UNSEEN,
	ROLE_LIBRARY,
	ROLE_OWN
};

/* @roles is indexed by function, so that each file's path is matched only once. */
static bool is_library(const struct profile *profile, uint32_t function, uint8_t *roles)
{
	static GRegex *files;

	if (!files)
		files = g_regex_new(LIBRARY_FILES, 0, 0, NULL);
	if (roles[function] == ROLE_UNSEEN) {
		bool matches = g_regex_match(files, function_of(profile, function)->file, 0, NULL);

		roles[function] = matches ? ROLE_LIBRARY : ROLE_OWN;
	}
	return roles[function] == ROLE_LIBRARY;
}

/*
 * Every plain coroutine waits in coroutine.yield, mostly through a helper of its scheduler. So the
 * function that yields is taken for the call, unless it is the coroutine's whole body.
 */
static uint32_t without_yield(const struct profile *profile, uint32_t stack)
{
	const struct function *top;
	uint32_t helper;

	if (!stack)
		return stack;
	top = function_of(profile, stack_frame(profile, stack)->function);
	helper = source_stack(profile, stack);
	if (top->kind != FUNCTION_BUILTIN || !g_str_has_suffix(top->name, "yield") || !helper)
		return stack;
	return source_stack(profile, stack_parent(profile, helper)) ? helper : stack;
}

static struct wait find_wait(const struct profile *profile, const struct bucket *bucket,
			     uint8_t *roles)
{
	struct wait wait = { bucket_function(profile, bucket), { NO_FUNCTION }, NO_FUNCTION };
	uint32_t stack = without_yield(profile, bucket->labels.stack), inner = NO_FUNCTION;

	/* Where a thread happened to lose its CPU is not what it waits for. */
	if (bucket->labels.flags & LABEL_RUNNABLE)
		return (struct wait){
			NO_FUNCTION, { NO_FUNCTION }, NO_FUNCTION, .is_for_cpu = true
		};
	if (stack != bucket->labels.stack) {
		wait.call = stack_frame(profile, stack)->function;
		stack = stack_parent(profile, stack);
	}
	for_each_caller(at, profile, stack) {
		const struct frame *frame = stack_frame(profile, at);
		enum function_kind kind = function_of(profile, frame->function)->kind;

		/* A marker stands for frames that are not known, and one may be the caller. */
		if (kind == FUNCTION_MARKER)
			break;
		/* With no line, as in compiled code that blocks, the call would be its own caller. */
		if (kind != FUNCTION_SOURCE || (frame->function == wait.call && !frame->line))
			continue;
		if (!is_library(profile, frame->function, roles))
			return (struct wait){ wait.call, *frame,
					      inner == wait.call ? NO_FUNCTION : inner };
		/* Where a library runs by itself, as in its own timer, its line is all there is. */
		if (inner == NO_FUNCTION)
			wait.caller = *frame;
		inner = frame->function;
	}
	return wait;
}

static uint64_t wait_id(struct function_labels *labels, const struct wait *wait, bool is_timer)
{
	uint64_t id = row_id(2 * is_timer + wait->is_for_cpu, function_id(labels, wait->call));

	id = row_id(id, function_id(labels, wait->through));
	return row_id(row_id(id, function_id(labels, wait->caller.function)), wait->caller.line);
}

static void name_wait(struct table *table, struct row *row, struct function_labels *labels,
		      const struct wait *wait)
{
	union cell *cells = row->cells;
	uint32_t caller = wait->caller.function;

	cells[CALL].text = wait->is_for_cpu ? RUN_QUEUE_NAME : function_label(labels, wait->call);
	if (wait->through != NO_FUNCTION)
		cells[THROUGH].text = function_label(labels, wait->through);
	row->subject = caller;
	if (caller == NO_FUNCTION)
		cells[CALLER + FUNCTION_LABEL].text = "";
	else
		fill_function_cells(labels, row, CALLER, caller);
	cells[CALLER + FUNCTION_LINE].integer = wait->caller.line ?: NO_CELL;
	if (wait->caller.line && *function_short_file(labels, caller))
		cells[CALLER + FUNCTION_LABEL].text = table_text(
			table, "%s:%u", function_short_file(labels, caller), wait->caller.line);
	cells[WAIT].text = cells[CALL].text;
	if (caller != NO_FUNCTION)
		cells[WAIT].text = table_text(table, "%s < %s", cells[CALL].text,
					      cells[CALLER + FUNCTION_LABEL].text);
}

static bool bucket_is_of(const struct profile *profile, const struct bucket *bucket, uint32_t whose)
{
	if (whose == ALL_WAITS)
		return true;
	if (whose == REQUEST_WAITS || whose == TIMER_WAITS)
		return bucket_is_timer(profile, bucket) == (whose == TIMER_WAITS);
	return bucket->labels.route == whose;
}

struct table *waits_table(const struct selection *selection, uint32_t whose)
{
	const struct profile *profile = selection->profile;
	struct table *table = view_table(selection, "waits", "Waits", columns);
	g_autofree uint8_t *roles = g_new0(uint8_t, profile->functions->len + 1);

	table->empty = "Nothing here was waiting.";
	table->whole = 0;
	for_each_bucket(bucket, selection) {
		struct wait wait;
		struct row *row;
		bool is_timer;

		if (!bucket_is_of(profile, bucket, whose))
			continue;
		table->whole += bucket->value;
		if (!(bucket->labels.flags & LABEL_WAITING))
			continue;
		wait = find_wait(profile, bucket, roles);
		is_timer = bucket_is_timer(profile, bucket);
		row = table_row_for(table, NULL, wait_id(selection->labels, &wait, is_timer));
		if (!row->cells[CALL].text)
			name_wait(table, row, selection->labels, &wait);
		row->cells[TIMER].integer = is_timer;
		row->cells[WHOSE].text = is_timer ? "a timer" : NULL;
		tally_add(&row->tally, bucket);
	}
	for_each_row(row, table) {
		row->cells[SHARE].number = percent(row->tally.value, table->whole);
		row->cells[IN_FLIGHT].number = (double)row->tally.value * table->in_flight;
		row->cells[VALUE].integer = row->tally.value;
	}
	table_sort(table, CALLER + FUNCTION_LABEL, false);
	table_sort(table, VALUE, false);
	table_sort(table, TIMER, true);
	return table;
}
