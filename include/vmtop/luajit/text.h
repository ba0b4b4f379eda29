/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Writes a captured record as the text fields of the vmtop:sample event, for stock perf. In func and
 * stack, a Lua function is its file and first line. In name and names, it has the name that user
 * space has taught, if any. Only the module needs this. It also builds in user space, where it is
 * fuzzed.
 */
#ifndef VMTOP_LUAJIT_TEXT_H
#define VMTOP_LUAJIT_TEXT_H

#include <vmtop/luajit/key.h>
#include <vmtop/luajit/walk.h>
#include <vmtop/module.h>

#ifdef __KERNEL__
#include <linux/kernel.h>
#include <linux/string.h>
#include <linux/trace_events.h>
/* 8 bytes, or 12 where PREEMPT_RT's patches add preempt_lazy_count, as in RHEL 9 too. */
#define LJ_TRACE_ENTRY_SIZE sizeof(struct trace_entry)
#else
#include <stdio.h>
#include <string.h>
#define LJ_TRACE_ENTRY_SIZE 8
#endif

#define LJ_TEXT_MAX (8192 - 4) /* PERF_MAX_TRACE_SIZE, less perf's own field for the size */
#define LJ_TEXT_NAME_MAX 256
#define LJ_TEXT_FRAMES_MAX 256
#define LJ_TEXT_TORN "[incomplete:torn_frame]"
/* Ends the frame in which the running trace began: the frames that it inlined are not seen. */
#define LJ_TEXT_WHOLE_TRACE "[+inlined]"
#define LJ_TEXT_UNPROBED "[incomplete:run_vmtop_probe]"
#define LJ_TEXT_CUT "..."
#define LJ_TEXT_SLOT 64 /* see lj_pad_field() */
/* GCproto.firstline of a builtin that is written in Lua: lib_read_lfunc() in lj_lib.c. */
#define LJ_BUILTIN_LINE (~0U)

/*
 * The event as kmod/trace.h declares it. From zone on they are __data_loc fields: each has its
 * string's size in the upper 16 bits, and its offset in the event in the lower.
 */
struct lj_text_fields {
	__u32 trace_entry[LJ_TRACE_ENTRY_SIZE / 4];
	char state[8];
	__u32 traceno;
	__u32 zone, func, stack, name, names;
};

/* Frames, joined by ';'. The walk goes from the leaf to the root, so this is filled from its end. */
struct lj_text_stack {
	char bytes[LJ_TEXT_MAX];
	__u32 length, leaf_length;
};

struct lj_text {
	union {
		struct lj_text_fields fields;
		char bytes[LJ_TEXT_MAX];
	};
	__u32 size;

	void *reader;
	const struct vmtop_module_build *build;
	char name[LJ_TEXT_NAME_MAX + 1 + VMTOP_FUNCTION_NAME + sizeof(LJ_TEXT_WHOLE_TRACE)];
	__u32 file_length;  /* of the start of name, if that is a Lua function's file */
	const char *taught; /* the name of the function at taught_proto, or NULL */
	__u64 taught_proto;
	struct lj_text_stack stack, names;
};

/* The table of taught names: kmod/names.c. A name is shorter than VMTOP_FUNCTION_NAME. */
bool vmtop_has_names(void);
const char *vmtop_find_name(__u64 key);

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

/* A recursion has one function in frame after frame, and its key is worked out once. */
static inline void lj_look_up_name(struct lj_text *text, __u64 address, const __u8 *proto)
{
	__u64 key;

	if (address == text->taught_proto || !vmtop_has_names())
		return;
	text->taught_proto = address;
	text->taught = NULL;
	key = lj_proto_key(text->reader, &text->build->layout, address, proto);
	if (key)
		text->taught = vmtop_find_name(lj_key_at(key, address)) ?: vmtop_find_name(key);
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
	text->file_length = file;
	lj_look_up_name(text, address, proto);
	return file + snprintf(text->name + file, sizeof(text->name) - file, ":%u", line);
}

static inline __u32 lj_name_frame(struct lj_text *text, const struct lj_frame *frame)
{
	const char *builtin = text->build->builtins[frame->id % VMTOP_BUILTINS];

	text->file_length = 0;
	if (frame->id == LJ_ID_LUA)
		return frame->proto ? lj_name_proto(text, frame->proto) : 0;
	if (frame->id == LJ_ID_C)
		return LJ_NAME(text, "[C]");
	if (!*builtin)
		return LJ_NAME(text, "[builtin#%u]", frame->id);
	return LJ_NAME(text, "%.*s", VMTOP_BUILTIN_NAME, builtin);
}

/* Turns the frame of @length bytes in text->name into its form for the name and names fields. */
static inline __u32 lj_rename_frame(struct lj_text *text, __u32 length, bool is_whole_trace)
{
	if (text->file_length && text->taught && *text->taught) {
		length = text->file_length;
		length += snprintf(text->name + length, sizeof(text->name) - length, ":%s",
				   text->taught);
	}
	if (is_whole_trace)
		length += snprintf(text->name + length, sizeof(text->name) - length, "%s",
				   LJ_TEXT_WHOLE_TRACE);
	return length;
}

/*
 * Whether the innermost frame stands for a trace. global_State.jit_base stays set while a trace
 * calls a helper, the collector or a C function. A frame that has a PC is the interpreter's again.
 */
static inline bool lj_is_whole_trace(const struct lj_walk *walk, const struct lj_frame *leaf)
{
	const struct vmtop_record *record = walk->stack.record;

	if (leaf->id != LJ_ID_LUA || walk->thread)
		return false;
	return record->state == VMTOP_COMPILED || (record->lua.jit_base && !leaf->pc);
}

/* The last @length bytes. */
static inline char *lj_stack_text(struct lj_text_stack *stack, __u32 length)
{
	return stack->bytes + sizeof(stack->bytes) - length;
}

/* Names can be longer than lines, and overflow. The buffer is then left full, and is cut later. */
static inline void lj_prepend(struct lj_text_stack *stack, const char *name, __u32 length)
{
	__u32 room = sizeof(stack->bytes) - stack->length;

	if (!room)
		return;
	if (stack->length)
		*lj_stack_text(stack, ++stack->length) = ';';
	else
		stack->leaf_length = length;
	length = length < room ? length : room - 1;
	stack->length += length;
	lj_copy_plain(lj_stack_text(stack, stack->length), name, length);
}

/*
 * The room for the stack field, less that for func, a names that is all cut, and the longest marker
 * with its ';' and a NUL. The name field fits in what an ordinary func leaves of its share.
 */
static inline __u32 lj_stack_room(const struct lj_text *text)
{
	__u32 func = text->stack.leaf_length + 1;

	return LJ_TEXT_MAX - text->size - (func > LJ_TEXT_NAME_MAX ? func : LJ_TEXT_NAME_MAX) -
	       sizeof(LJ_TEXT_CUT) - sizeof(LJ_TEXT_TORN) - 1;
}

/*
 * Writes the frames, leaf last. Returns NULL if the stack is complete, or else the marker that must
 * stand for the missing frames, for which it leaves room.
 */
static inline const char *lj_prepend_frames(struct lj_text *text, const struct vmtop_record *record)
{
	__u32 above_entry = 0, names_above_entry = 0;
	enum lj_walk_status status;
	struct lj_frame frame;
	struct lj_walk walk;

	lj_walk_begin(&walk, text->reader, &text->build->layout, record);
	for (int i = 0; (status = lj_walk_next(&walk, &frame)) == LJ_WALK_FRAME; i++) {
		__u32 length = lj_name_frame(text, &frame);

		if (!length)
			return LJ_TEXT_TORN;
		if (i == LJ_TEXT_FRAMES_MAX ||
		    text->stack.length + 1 + length > lj_stack_room(text))
			return LJ_TEXT_CUT;
		above_entry = frame.id == LJ_ID_C ? text->stack.length : 0;
		names_above_entry = frame.id == LJ_ID_C ? text->names.length : 0;
		lj_prepend(&text->stack, text->name, length);
		length = lj_rename_frame(text, length, !i && lj_is_whole_trace(&walk, &frame));
		lj_prepend(&text->names, text->name, length);
	}
	if (status == LJ_WALK_DEEP)
		return LJ_TEXT_CUT;
	if (status == LJ_WALK_NO_RESUMER)
		return "[incomplete:no_resumer]";
	if (status != LJ_WALK_DONE)
		return status == LJ_WALK_NO_TOP ? "[incomplete:no_top]" : LJ_TEXT_TORN;
	/* An outermost C function is the host's way into the VM, and no part of the program. */
	text->stack.length = above_entry ?: text->stack.length;
	text->names.length = names_above_entry ?: text->names.length;
	return text->stack.length ? NULL : "[host]";
}

/* Drops outer frames, for a marker, until the stack and a NUL fit in @room bytes, or none is left. */
static inline void lj_cut_stack(struct lj_text_stack *stack, __u32 room)
{
	if (stack->length < room)
		return;
	stack->length = room > sizeof(LJ_TEXT_CUT) ? room - sizeof(LJ_TEXT_CUT) : 0;
	while (stack->length && *lj_stack_text(stack, stack->length) != ';')
		stack->length--;
	if (stack->length)
		stack->length--;
	lj_prepend(stack, LJ_TEXT_CUT, strlen(LJ_TEXT_CUT));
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

/*
 * perf compares a string of two samples at the offset that it has in one of them
 * (__sort__hde_cmp() in util/sort.c), so it would split a row by the lengths of the earlier strings.
 * These are therefore padded to one size, unless a deep stack needs the room.
 */
static inline void lj_pad_field(struct lj_text *text)
{
	if (text->stack.length > LJ_TEXT_MAX / 2)
		return;
	while ((text->size - sizeof(text->fields)) % LJ_TEXT_SLOT)
		text->bytes[text->size++] = '\0';
}

static inline __u32 lj_add_frames(struct lj_text *text, struct lj_text_stack *stack, __u32 length)
{
	return lj_add_field(text, lj_stack_text(stack, length), length);
}

/* Starts the event, with a zone of @length bytes in text->name. */
static inline void lj_begin_text(struct lj_text *text, const char *state, __u32 trace, __u32 length)
{
	struct lj_text_fields *fields = &text->fields;

	*fields = (struct lj_text_fields){ .traceno = trace };
	snprintf(fields->state, sizeof(fields->state), "%s", state);
	text->size = sizeof(*fields);
	lj_copy_plain(text->name, text->name, length);
	fields->zone = lj_add_field(text, text->name, length);
	text->stack.length = text->names.length = 0;
	text->taught = NULL;
	text->taught_proto = 0;
}

/* Ends the event, with @root before its frames unless that is NULL. */
static inline void lj_end_text(struct lj_text *text, const char *root)
{
	struct lj_text_stack *stack = &text->stack, *names = &text->names;
	struct lj_text_fields *fields = &text->fields;

	if (root) {
		lj_prepend(stack, root, strlen(root));
		lj_prepend(names, root, strlen(root));
	}
	lj_pad_field(text);
	fields->func = lj_add_frames(text, stack, stack->leaf_length);
	lj_pad_field(text);
	/* Only the longest of file names, on a full stack, leaves no room for its own copy here. */
	fields->name = fields->func;
	if (text->size + names->leaf_length + stack->length + 2 + sizeof(LJ_TEXT_CUT) <=
	    LJ_TEXT_MAX)
		fields->name = lj_add_frames(text, names, names->leaf_length);
	lj_pad_field(text);
	fields->stack = lj_add_frames(text, stack, stack->length);
	lj_cut_stack(names, LJ_TEXT_MAX - text->size);
	fields->names = lj_add_frames(text, names, names->length);
	/* With perf's 4-byte size in front, the event must fill whole 8-byte words. */
	while (text->size % 8 != LJ_TEXT_MAX % 8)
		text->bytes[text->size++] = '\0';
}

/* Fills in text->bytes and text->size, given text->reader and text->build. */
static inline void lj_write_text(struct lj_text *text, const struct vmtop_record *record)
{
	lj_begin_text(text, vmtop_state_key(record->state), lj_running_trace(text->reader, record),
		      lj_name_zone(text, record));
	lj_end_text(text, record->state == VMTOP_HOST ? "[host]" : lj_prepend_frames(text, record));
}

/* The same for a task in which the module knows no VM. It needs no reader and no build. */
static inline void lj_write_unprobed(struct lj_text *text)
{
	lj_begin_text(text, "unknown", 0, LJ_NAME(text, "(unknown)"));
	lj_end_text(text, LJ_TEXT_UNPROBED);
}

#endif
