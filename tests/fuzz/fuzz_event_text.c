// SPDX-License-Identifier: GPL-2.0-only
/* The module's walk and naming, over any memory, give fields that perf can hold and split. */
#include <glib.h>
#include <vmtop/luajit/text.h>

#define STACK 0x10000

struct memory {
	const __u8 *bytes;
	size_t size;
};

/* The input repeats all through the address space, so every pointer leads somewhere. */
static bool vmtop_read(void *reader, void *to, __u64 address, __u32 size)
{
	const struct memory *memory = reader;

	for (__u32 i = 0; i < size; i++)
		((__u8 *)to)[i] = memory->bytes[(address + i) % memory->size];
	return address % 251 != 0;
}

static bool has_names;

bool vmtop_has_names(void)
{
	return has_names;
}

/* By its key, a function is unknown, anonymous, or has a name of any length. */
const char *vmtop_find_name(__u64 key)
{
	static const char longest[VMTOP_FUNCTION_NAME] =
		"a name; has \033 all\tthat perf\ncannot take, and of the utmost size";

	return key >> 63 ? NULL : longest + key % sizeof(longest);
}

static void fill_record(struct vmtop_probe *probe, const struct lj_layout *layout,
			const __u8 *choices)
{
	struct vmtop_record *record = &probe->record;
	__u64 top = STACK + 16 + 64ULL * choices[1];

	vmtop_begin(record, VMTOP_LUAJIT);
	vmtop_read(probe->reader, &record->registers, 0, sizeof(record->registers));
	record->state = choices[2] % VMTOP_STATES;
	record->lua = (struct lj_capture){
		.jit_base = choices[0] & 4 ? top : 0,
		.zones = STACK,
		.zone_count = choices[3] % LJ_ZONES_MAX,
		.thread_count = 1,
		.threads = { { .address = 8,
			       .base = top,
			       .bottom = STACK + LJ_FRAME_HEADER(layout),
			       .low = STACK,
			       .high = top } },
	};
	vmtop_copy(probe, STACK, top - STACK);
}

static const char *field(const struct lj_text *text, __u32 place)
{
	const char *value = text->bytes + (place & 0xffff);

	g_assert_cmpuint((place & 0xffff) + (place >> 16), <=, text->size);
	g_assert_cmpuint(strlen(value) + 1, ==, place >> 16);
	g_assert_true(*value && !strpbrk(value, " \t\n\033"));
	return value;
}

static unsigned int count_frames(const char *stack)
{
	unsigned int frames = 1;

	for (; *stack; stack++)
		frames += *stack == ';';
	return frames;
}

static void check(const struct lj_text *text)
{
	const char *func = field(text, text->fields.func), *stack = field(text, text->fields.stack);
	const char *name = field(text, text->fields.name), *names = field(text, text->fields.names);

	g_assert_true(text->size <= LJ_TEXT_MAX && text->size % 8 == 4);
	g_assert_null(strchr(field(text, text->fields.zone), ';'));
	g_assert_null(strchr(func, ';'));
	g_assert_null(strchr(name, ';'));
	g_assert_true(g_str_has_suffix(stack, func));
	g_assert_true(has_names || g_str_has_prefix(name, func));
	if (g_str_has_prefix(names, LJ_TEXT_CUT)) {
		g_assert_cmpuint(count_frames(names), <=, count_frames(stack));
	} else {
		g_assert_cmpuint(count_frames(names), ==, count_frames(stack));
		g_assert_true(name == func || g_str_has_suffix(names, name));
	}
}

/* A walk over random memory seldom gets deep, so here each two bytes give a frame's two lengths. */
static void write_deep_stack(struct lj_text *text, const __u8 *data, size_t size)
{
	memset(text->name, 'x', sizeof(text->name));
	lj_begin_text(text, "N", 0, 1 + data[0]);
	for (size_t i = 0; i < LJ_TEXT_FRAMES_MAX; i++) {
		__u32 length = 1 + data[2 * i % size] + data[1] % sizeof(":4294967295");

		if (text->stack.length + 1 + length > lj_stack_room(text))
			break;
		lj_prepend(&text->stack, text->name, length);
		length += data[(2 * i + 1) % size] % (sizeof(text->name) - length);
		lj_prepend(&text->names, text->name, length);
	}
	lj_end_text(text, data[2] & 1 ? LJ_TEXT_TORN : NULL);
}

int LLVMFuzzerTestOneInput(const __u8 *data, size_t size)
{
	static struct vmtop_module_build build = {
		.layout = { .string_length = 12, .string_data = 16, .interpreter_size = 16384 },
		.builtins = { [2] = "a builtin; with no end to a name" },
	};
	static struct vmtop_probe probe;
	static struct lj_text text;
	struct memory memory = { data, size };

	if (size < 4)
		return 0;
	build.layout.gc64 = data[0] & 1;
	has_names = data[0] & 2;
	probe.reader = &memory;
	text.reader = &memory;
	text.build = &build;
	fill_record(&probe, &build.layout, data);
	lj_write_text(&text, &probe.record);
	check(&text);
	write_deep_stack(&text, data, size);
	check(&text);
	lj_write_unprobed(&text);
	check(&text);

	/* A random walk seldom reaches a prototype either, so the input is also taken for one. */
	text.file_length = 0;
	if (lj_name_proto(&text, 1))
		g_assert_cmpuint(lj_rename_frame(&text, LJ_TEXT_NAME_MAX, true), <,
				 sizeof(text.name));
	return 0;
}
