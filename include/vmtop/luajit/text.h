/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Writes a captured record as the text fields of the vmtop:sample event, for stock perf. The names
 * are plainer than user space's: a Lua function is its file and first line. Only the module needs
 * this. It also builds in user space, where it is fuzzed.
 */
#ifndef VMTOP_LUAJIT_TEXT_H
#define VMTOP_LUAJIT_TEXT_H

#include <vmtop/luajit/walk.h>
#include <vmtop/module.h>

#ifdef __KERNEL__
#include <linux/kernel.h>
#include <linux/string.h>
#else
#include <stdio.h>
#include <string.h>
#endif

#define LJ_TEXT_MAX (8192 - 4) /* PERF_MAX_TRACE_SIZE, less perf's own field for the size */
#define LJ_TEXT_NAME_MAX 256
#define LJ_TEXT_FRAMES_MAX 256
#define LJ_TEXT_TORN "[incomplete:torn_frame]"
/* GCproto.firstline of a builtin that is written in Lua: lib_read_lfunc() in lj_lib.c. */
#define LJ_BUILTIN_LINE (~0U)

/*
 * The event as kmod/trace.h declares it. zone, func and stack are __data_loc fields: each has its
 * string's size in the upper 16 bits, and its offset in the event in the lower.
 */
struct lj_text_fields {
	__u32 trace_entry[2];
	char state[8];
	__u32 traceno;
	__u32 zone, func, stack;
};

struct lj_text {
	union {
		struct lj_text_fields fields;
		char bytes[LJ_TEXT_MAX];
	};
	__u32 size;

	void *reader;
	const struct vmtop_module_build *build;
	char name[LJ_TEXT_NAME_MAX + sizeof(":4294967295")];
	/* The walk goes from the leaf to the root, so this is filled from its end. */
	char stack[LJ_TEXT_MAX];
	__u32 stack_length, leaf_length;
};

/* Replaces blanks and control characters, at which perf cuts a value, and the frame separator. */
static inline void lj_copy_plain(char *to, const char *from, __u32 length)
{
	for (__u32 i = 0; i < length; i++)
		to[i] = (__u8)from[i] <= ' ' || from[i] == ';' || from[i] == 0x7f ? '_' : from[i];
}

/* The length of a Lua string, or -1 if it is not one. */
static inline __s64 lj_string_length(const struct lj_text *text, __u64 string)
{
	const struct lj_layout *layout = &text->build->layout;

	if (vmtop_read_number(text->reader, string + LJ_OBJECT_TYPE(layout), 1) != LJ_STRING)
		return -1;
	return (__s64)vmtop_read_number(text->reader, string + layout->string_length, 4);
}

/* Each lj_name_*() puts a name in text->name and returns its length, or 0 for garbage. */
#define LJ_NAME(text, ...) snprintf((text)->name, sizeof((text)->name), __VA_ARGS__)

static inline __u32 lj_name_zone(struct lj_text *text, const struct vmtop_record *record)
{
	const struct lj_layout *layout = &text->build->layout;
	const void *slot;
	__u64 string;
	__s64 length;

	if (!record->lua.zone_count)
		return LJ_NAME(text, "(none)");
	slot = vmtop_copied(record, record->lua.zones + 8ULL * (record->lua.zone_count - 1), 8);
	string = slot ? lj_value_as(layout, lj_load(slot), LJ_STRING) : 0;
	length = string ? lj_string_length(text, string) : 0;
	if (length > LJ_TEXT_NAME_MAX)
		length = LJ_TEXT_NAME_MAX;
	if (length <= 0 ||
	    !vmtop_read(text->reader, text->name, string + layout->string_data, length))
		return LJ_NAME(text, "(unnamed)");
	return length;
}

/* The last part of the path that is the @length bytes before @end. */
static inline __u32 lj_name_file(struct lj_text *text, __u64 end, __u32 length)
{
	__u32 start;

	if (length > LJ_TEXT_NAME_MAX)
		length = LJ_TEXT_NAME_MAX;
	if (!vmtop_read(text->reader, text->name, end - length, length))
		return 0;
	for (start = length; start && text->name[start - 1] != '/'; start--)
		continue;
	memmove(text->name, text->name + start, length - start);
	return length - start;
}

static inline __u32 lj_name_proto(struct lj_text *text, __u64 address)
{
	const struct lj_layout *layout = &text->build->layout;
	__u8 proto[LJ_PROTO_SIZE_MAX], kind;
	__u64 chunk, end;
	__u32 line, file;
	__s64 length;

	if (!vmtop_read(text->reader, proto, address, LJ_PROTO_SIZE(layout)) ||
	    proto[LJ_OBJECT_TYPE(layout)] != LJ_PROTO)
		return 0;
	line = lj_load(proto + LJ_PROTO_FIRST_LINE(layout));
	chunk = lj_ref(layout, lj_load(proto + LJ_PROTO_CHUNK_NAME(layout)));
	length = lj_string_length(text, chunk);
	if (length < 0)
		return 0;
	end = chunk + layout->string_data + length;
	if (line == LJ_BUILTIN_LINE)
		return lj_name_file(text, end, length);

	/*
	 * A chunk name is '@' and a file, '=' and a label, or else the source text itself: see
	 * lj_debug_shortname() in lj_debug.c.
	 */
	kind = vmtop_read_number(text->reader, chunk + layout->string_data, 1);
	file = length && (kind == '@' || kind == '=') ? lj_name_file(text, end, length - 1) : 0;
	file = file ?: (__u32)LJ_NAME(text, "[string]");
	return file + snprintf(text->name + file, sizeof(text->name) - file, ":%u", line);
}

static inline __u32 lj_name_frame(struct lj_text *text, const struct lj_frame *frame)
{
	const char *builtin = text->build->builtins[frame->id % VMTOP_BUILTINS];

	if (frame->id == LJ_ID_LUA)
		return frame->proto ? lj_name_proto(text, frame->proto) : 0;
	if (frame->id == LJ_ID_C)
		return LJ_NAME(text, "[C]");
	if (!*builtin)
		return LJ_NAME(text, "[builtin#%u]", frame->id);
	return LJ_NAME(text, "%.*s", VMTOP_BUILTIN_NAME, builtin);
}

static inline char *lj_stack_text(struct lj_text *text, __u32 length)
{
	return text->stack + sizeof(text->stack) - length;
}

static inline void lj_prepend(struct lj_text *text, const char *name, __u32 length)
{
	if (text->stack_length)
		*lj_stack_text(text, ++text->stack_length) = ';';
	else
		text->leaf_length = length;
	text->stack_length += length;
	lj_copy_plain(lj_stack_text(text, text->stack_length), name, length);
}

/*
 * Writes the frames, leaf last. Returns NULL if the stack is complete, or else the marker that must
 * stand for the missing frames, for which it leaves room.
 */
static inline const char *lj_prepend_frames(struct lj_text *text, const struct vmtop_record *record)
{
	/* Keep room for the func field, the longest marker with its ';', and the final NUL. */
	__u32 room = LJ_TEXT_MAX - text->size - sizeof(text->name) - sizeof(LJ_TEXT_TORN) - 1;
	__u32 above_entry = 0;
	enum lj_walk_status status;
	struct lj_frame frame;
	struct lj_walk walk;

	lj_walk_begin(&walk, text->reader, &text->build->layout, record);
	for (int i = 0; (status = lj_walk_next(&walk, &frame)) == LJ_WALK_FRAME; i++) {
		__u32 length = lj_name_frame(text, &frame);

		if (!length)
			return LJ_TEXT_TORN;
		if (i == LJ_TEXT_FRAMES_MAX || text->stack_length + 1 + length > room)
			return "...";
		above_entry = frame.id == LJ_ID_C ? text->stack_length : 0;
		lj_prepend(text, text->name, length);
	}
	if (status == LJ_WALK_DEEP)
		return "...";
	if (status != LJ_WALK_DONE)
		return status == LJ_WALK_NO_TOP ? "[incomplete:no_top]" : LJ_TEXT_TORN;
	/* An outermost C function is the host's way into the VM, and no part of the program. */
	text->stack_length = above_entry ?: text->stack_length;
	return text->stack_length ? NULL : "[host]";
}

/* Appends a string to the event, and returns the value of its __data_loc field. */
static inline __u32 lj_add_field(struct lj_text *text, const char *value, __u32 length)
{
	__u32 place = (length + 1) << 16 | text->size;

	memcpy(text->bytes + text->size, value, length);
	text->size += length;
	text->bytes[text->size++] = '\0';
	return place;
}

/* Fills in text->bytes and text->size, given text->reader and text->build. */
static inline void lj_write_text(struct lj_text *text, const struct vmtop_record *record)
{
	struct lj_text_fields *fields = &text->fields;
	__u32 length = lj_name_zone(text, record);
	const char *root;

	*fields = (struct lj_text_fields){ .traceno = record->trace };
	snprintf(fields->state, sizeof(fields->state), "%s", vmtop_state_key(record->state));
	text->size = sizeof(*fields);
	lj_copy_plain(text->name, text->name, length);
	fields->zone = lj_add_field(text, text->name, length);

	text->stack_length = 0;
	root = record->state == VMTOP_HOST ? "[host]" : lj_prepend_frames(text, record);
	if (root)
		lj_prepend(text, root, strlen(root));
	length = text->leaf_length;
	fields->func = lj_add_field(text, lj_stack_text(text, length), length);
	length = text->stack_length;
	fields->stack = lj_add_field(text, lj_stack_text(text, length), length);
	/* With perf's 4-byte size in front, the event must fill whole 8-byte words. */
	while (text->size % 8 != LJ_TEXT_MAX % 8)
		text->bytes[text->size++] = '\0';
}

#endif
