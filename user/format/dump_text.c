// SPDX-License-Identifier: GPL-2.0-only
/* A dump for people. It is made from the JSON, so that the two say the same. */
#include "format/text.h"
#include "session/dump.h"

#include <string.h>

#define NAME_WIDTH_MAX 40

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static json_int_t number_at(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

/* The place follows, so the file need not be in the name too. */
static const char *name_of(const json_t *frame)
{
	if (!*text_at(frame, "file"))
		return text_at(frame, "label");
	if (*text_at(frame, "name"))
		return text_at(frame, "name");
	return number_at(frame, "line") ? "(anonymous)" : "(main chunk)";
}

static void write_frame(const json_t *frame, glong width, FILE *out)
{
	const char *name = name_of(frame), *file = text_at(frame, "file");
	json_int_t line = number_at(frame, "current_line"), first = number_at(frame, "line");

	fprintf(out, "      %s", name);
	if (*file)
		fprintf(out, "%*s  %s", (int)MAX(0, width - g_utf8_strlen(name, -1)), "", file);
	if (*file && line)
		fprintf(out, ":%lld", line);
	else if (*file && first)
		fprintf(out, ", in the function at line %lld", first);
	fputs(json_is_true(json_object_get(frame, "inlined")) ? "  (inlined)\n" : "\n", out);
}

/* Runaway recursion is one line and a count. */
static void write_frames(const json_t *frames, FILE *out)
{
	json_t *frame;
	glong width = 0;
	size_t i;

	json_array_foreach(frames, i, frame)
		width = MAX(width, MIN(g_utf8_strlen(name_of(frame), -1), NAME_WIDTH_MAX));
	json_array_foreach(frames, i, frame) {
		size_t repeats = 0;

		while (json_equal(frame, json_array_get(frames, i + 1 + repeats)))
			repeats++;
		write_frame(frame, width, out);
		if (repeats > 1) {
			fprintf(out, "      (the same, %zu more times)\n", repeats);
			i += repeats;
		}
	}
}

static void write_activity(const json_t *stack, FILE *out)
{
	const char *activity = text_at(stack, "activity"), *call = text_at(stack, "system_call");
	int state = state_parse(text_at(stack, "state"));

	if (state == VMTOP_HOST && !strcmp(activity, "blocked"))
		activity = "idle";
	fputs(activity, out);
	if (call)
		fprintf(out, " in %s", call);
	if (number_at(stack, "tid"))
		fprintf(out, ", %s (%s)", state_name(state), state_key(state));
	if (text_at(stack, "detail"))
		fprintf(out, ", %s", text_at(stack, "detail"));
	if (number_at(stack, "trace"))
		fprintf(out, ", trace %lld", number_at(stack, "trace"));
}

static void write_stack(const json_t *stack, bool shows_vm, FILE *out)
{
	const json_t *start = json_object_get(stack, "trace_start");
	const json_t *zones = json_object_get(stack, "zones");
	json_t *zone;
	size_t i;

	if (!number_at(stack, "tid"))
		fprintf(out, "  VM %s: ", text_at(stack, "vm"));
	else if (shows_vm && text_at(stack, "vm"))
		fprintf(out, "  Thread %lld (%s), VM %s: ", number_at(stack, "tid"),
			text_at(stack, "thread_name"), text_at(stack, "vm"));
	else
		fprintf(out, "  Thread %lld (%s): ", number_at(stack, "tid"),
			text_at(stack, "thread_name"));
	write_activity(stack, out);
	json_array_foreach(zones, i, zone)
		fprintf(out, "%s%s", i ? " > " : "\n    Zone: ", json_string_value(zone));
	if (text_at(stack, "route"))
		fprintf(out, "\n    Request: %s", text_at(stack, "route"));
	if (json_is_object(start))
		fprintf(out, "\n    The compiled code starts at %s:%lld", text_at(start, "file"),
			number_at(start, "current_line"));
	fputc('\n', out);
	write_frames(json_object_get(stack, "frames"), out);
}

static void write_group(const json_t *group, FILE *out)
{
	const char *kind = text_at(group, "kind");
	json_int_t count = number_at(group, "count");
	g_autofree char *amount = count_text(count);

	fprintf(out, "  %s %s%s %s (%s%s)\n", amount, strcmp(kind, "fiber") ? "coroutine" : "fiber",
		count == 1 ? "" : "s", strcmp(kind, "new") ? "suspended" : "not yet started",
		count == 1 ? "" : "such as ", text_at(group, "example"));
	write_frames(json_object_get(group, "frames"), out);
}

static void write_process(const json_t *process, FILE *out)
{
	const json_t *stacks = json_object_get(process, "stacks");
	const json_t *groups = json_object_get(process, "coroutines");
	const char *container = text_at(process, "container");
	json_t *item;
	size_t i;

	fprintf(out, "Process %lld (%s): %s%s%s\n", number_at(process, "pid"),
		text_at(process, "command"), text_at(process, "build"),
		*container ? ", in container " : "", container);
	json_array_foreach(stacks, i, item)
		write_stack(item, number_at(process, "vms") > 1, out);
	json_array_foreach(groups, i, item)
		write_group(item, out);
	if (groups && !json_array_size(groups))
		fputs("  No coroutine is suspended.\n", out);
}

void dump_write_text(const json_t *document, FILE *out)
{
	const json_t *processes = json_object_get(document, "processes");
	const json_t *notes = json_object_get(document, "notes");
	json_t *item;
	size_t i;

	json_array_foreach(processes, i, item) {
		fputs(i ? "\n" : "", out);
		write_process(item, out);
	}
	json_array_foreach(notes, i, item) {
		fputs(i ? "" : "\n", out);
		text_write_sentence(json_string_value(item), out);
	}
}
