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

static void fill_record(struct vmtop_probe *probe, const struct lj_layout *layout,
			const __u8 *choices)
{
	struct vmtop_record *record = &probe->record;
	__u64 top = STACK + 16 + 64ULL * choices[1];

	vmtop_begin(record, VMTOP_LUAJIT);
	vmtop_read(probe->reader, &record->registers, 0, sizeof(record->registers));
	record->state = choices[2] % VMTOP_STATES;
	record->lua = (struct lj_capture){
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
	probe.reader = &memory;
	text.reader = &memory;
	text.build = &build;
	fill_record(&probe, &build.layout, data);
	lj_write_text(&text, &probe.record);

	g_assert_true(text.size <= LJ_TEXT_MAX && text.size % 8 == 4);
	g_assert_null(strchr(field(&text, text.fields.zone), ';'));
	g_assert_null(strchr(field(&text, text.fields.func), ';'));
	g_assert_true(
		g_str_has_suffix(field(&text, text.fields.stack), field(&text, text.fields.func)));
	return 0;
}
