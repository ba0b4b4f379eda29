// SPDX-License-Identifier: GPL-2.0-only
/* Joins made-up captures to a made-up perf.data, and reads the result as perf would. */
#include "base/clock.h"
#include "format/input.h"
#include "format/perf/fields.h"
#include "format/perf/inject.h"
#include "format/perf/symbols.h"
#include "profile/filter.h"
#include "profile/lost.h"
#include "unit.h"

#include <elf.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define US UINT64_C(1000)
#define PID 7
#define KERNEL_IP UINT64_C(0xffffffff81000000)

enum {
	CLOCK,
	TRACEPOINT,
	WITH_CHAIN, /* perf record -g */
	WITH_DWARF,
	WITH_LBR,
	EVENTS
};

#define FIELDS                                                                                     \
	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |            \
	 PERF_SAMPLE_PERIOD)

static const struct perf_event_attr attrs[EVENTS] = {
	[CLOCK] = { PERF_TYPE_SOFTWARE, .sample_type = FIELDS, .sample_id_all = 1 },
	[TRACEPOINT] = { PERF_TYPE_TRACEPOINT, .sample_type = FIELDS },
	[WITH_CHAIN] = { PERF_TYPE_SOFTWARE, .sample_type = FIELDS | PERF_SAMPLE_CALLCHAIN },
	[WITH_DWARF] = { PERF_TYPE_SOFTWARE,
			 .sample_type = FIELDS | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_STACK_USER },
	[WITH_LBR] = { PERF_TYPE_HARDWARE,
		       .sample_type = FIELDS | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_BRANCH_STACK,
		       .branch_sample_type = PERF_SAMPLE_BRANCH_CALL_STACK },
};

/* Check runs each test in a process of its own, so these start out empty. */
static GByteArray *records;
static struct captures *captures;
static struct sample next; /* the capture being made */
static struct injection_counts counts;
static GBytes *output;

static void put(const uint64_t *words, size_t size)
{
	records = g_byte_array_append(records ?: g_byte_array_new(), (const guint8 *)words, size);
}

#define PUT(...) put((const uint64_t[]){ __VA_ARGS__ }, sizeof((const uint64_t[]){ __VA_ARGS__ }))

static size_t begin_record(uint32_t type, uint16_t misc)
{
	PUT(type | (uint64_t)misc << 32);
	return records->len - sizeof(uint64_t);
}

static void end_record(size_t start)
{
	((struct perf_event_header *)(records->data + start))->size = records->len - start;
}

static uint64_t pair(uint32_t first, uint32_t second)
{
	return (uint64_t)second << 32 | first;
}

/* What is left 0 gets a default. */
struct made_up {
	uint64_t us, ip, period;
	uint32_t event, pid, tid;
	bool in_kernel;
};

static void add_sample(struct made_up at)
{
	size_t start = begin_record(PERF_RECORD_SAMPLE,
				    at.in_kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER);
	uint64_t ip = at.ip ?: 0x1000;
	uint32_t pid = at.pid ?: PID;

	PUT(at.event + 1, at.in_kernel ? KERNEL_IP : ip, pair(pid, at.tid ?: pid), at.us * US,
	    at.period ?: 1000 * US);
	if (at.event >= WITH_CHAIN && at.in_kernel)
		PUT(6, PERF_CONTEXT_KERNEL, KERNEL_IP, KERNEL_IP + 1, PERF_CONTEXT_USER, ip, 0xbad);
	else if (at.event >= WITH_CHAIN)
		PUT(3, PERF_CONTEXT_USER, ip, 0xbad);
	if (at.event == WITH_LBR)
		PUT(2, 0x2001, 0x1000, 0, 0x3001, 0x2000, 0);
	if (at.event == WITH_DWARF) {
		/* As much of the stack as the kernel can fit. */
		size_t size = 65528 - (records->len - start) - 2 * sizeof(uint64_t);
		g_autofree uint64_t *stack = g_malloc0(size);

		PUT(size);
		put(stack, size);
		PUT(size);
	}
	end_record(start);
}

#define SAMPLE(...) add_sample((struct made_up){ __VA_ARGS__ })

static void add_fork(uint64_t us, uint32_t pid)
{
	size_t start = begin_record(PERF_RECORD_FORK, 0);

	PUT(pair(pid, 1), pair(pid, 1), us * US, pair(1, 1), us * US, CLOCK + 1);
	end_record(start);
}

static void add_exec(uint64_t us, uint32_t pid)
{
	size_t start = begin_record(PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC);

	PUT(pair(pid, pid), 'x', pair(pid, pid), us * US, CLOCK + 1);
	end_record(start);
}

static void add_loss(uint64_t samples)
{
	size_t start = begin_record(PERF_RECORD_LOST, 0);

	PUT(CLOCK + 1, samples, 0, 0, CLOCK + 1);
	end_record(start);
}

static void add_frame(struct sample_frame frame)
{
	next.frames[next.frame_count++] = frame;
}

/* Adds the frames of @next, if any, and else the builtin @name. */
static void add_capture(const char *name, struct made_up at)
{
	if (name)
		add_frame((struct sample_frame){ { name, .kind = FUNCTION_BUILTIN } });
	next.labels.pid = at.pid ?: PID;
	next.labels.tid = at.tid ?: next.labels.pid;
	next.ip = at.ip ?: 0x1000;
	captures = captures ?: captures_new("/tmp/perf.data");
	captures_add(captures, &next, at.us * US);
	next = (struct sample){};
}

#define CAPTURE(name, ...) add_capture(name, (struct made_up){ __VA_ARGS__ })
#define LUA(name, file, first, now) add_frame((struct sample_frame){ { name, file, first }, now })
#define NATIVE(name, at)                                                                           \
	add_frame((struct sample_frame){ { name, "libc.so", .kind = FUNCTION_NATIVE },             \
					 .address = (at) })

static GByteArray *make_file(void)
{
	struct {
		struct perf_file_header header;
		uint64_t ids[EVENTS];
		struct {
			struct perf_event_attr attr;
			struct perf_section ids;
		} events[EVENTS];
	} head = { { PERF_MAGIC,
		     sizeof(head.header),
		     sizeof(head.events[0]),
		     { offsetof(typeof(head), events), sizeof(head.events) },
		     { sizeof(head), records->len } } };

	for (int i = 0; i < EVENTS; i++) {
		head.ids[i] = i + 1;
		head.events[i].attr = attrs[i];
		head.events[i].ids = (struct perf_section){ (char *)&head.ids[i] - (char *)&head,
							    sizeof(uint64_t) };
	}
	return g_byte_array_prepend(records, (const guint8 *)&head, sizeof(head));
}

static void describe_address(GString *text, const uint8_t *elf, uint64_t address)
{
	const Elf64_Ehdr *file = (const void *)elf;
	const Elf64_Shdr *sections = (const void *)(elf + file->e_shoff), *table = sections;
	const Elf64_Sym *symbol;

	if (address - SYMBOLS_MAP_START >= SYMBOLS_MAP_SIZE) {
		g_string_append_printf(text, "%s%" G_GINT64_MODIFIER "x",
				       address >= KERNEL_IP ? "k" : "", address & 0xffff);
		return;
	}
	while (table->sh_type != SHT_SYMTAB)
		table++;
	symbol = (const void *)(elf + table->sh_offset);
	while (address - SYMBOLS_MAP_START - symbol->st_value >= symbol->st_size)
		symbol++;
	g_string_append(text,
			(const char *)elf + sections[table->sh_link].sh_offset + symbol->st_name);
}

struct reading {
	const uint8_t *elf;
	GString *ips, *chains;
};

static bool read_sample(void *context, const struct perf_record *record,
			const struct perf_sample *sample, GError **error)
{
	struct reading *reading = context;
	const char *separator = *reading->ips->str ? " | " : "";

	if (!sample)
		return true;
	ck_assert_int_eq(sample->cpumode == PERF_RECORD_MISC_KERNEL, sample->ip >= KERNEL_IP);
	ck_assert(!(sample->attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK));
	describe_address(g_string_append(reading->ips, separator), reading->elf, sample->ip);
	for (size_t at = 0; at < sample->callchain.size; at += sizeof(uint64_t)) {
		uint64_t entry = span_word(sample->callchain, at);

		if (entry >= (uint64_t)PERF_CONTEXT_MAX)
			continue;
		describe_address(g_string_append(reading->chains, separator), reading->elf, entry);
		separator = ";";
	}
	if (sample->user_stack.size > sizeof(uint64_t))
		g_string_append(reading->chains, ";(stack)");
	return true;
}

/* Each sample's IP and call chain in the rewritten file, in the order in which they were added. */
static struct reading result;

static void inject(void)
{
	GByteArray *input = make_file();
	g_autoptr(injection_t) injection = injection_new(input->data, input->len, captures, NULL);
	g_auto(perf_data_t) data = {};
	size_t size;
	char *bytes;
	FILE *out = open_memstream(&bytes, &size);

	counts = *injection_counts(injection);
	injection_write(injection, NULL, out);
	fclose(out);
	output = g_bytes_new_with_free_func(bytes, size, free, bytes);
	result = (struct reading){ g_bytes_get_data(injection_symbols(injection), NULL),
				   g_string_new(""), g_string_new("") };
	ck_assert(perf_data_parse(&data, bytes, size, NULL));
	ck_assert(perf_data_walk(&data, read_sample, &result, NULL));
}

static struct profile *read_as_report(void)
{
	int fd = memfd_create("perf.data", 0);
	g_autoptr(input_t) input = NULL;

	ck_assert_int_gt(pwrite(fd, g_bytes_get_data(output, NULL), g_bytes_get_size(output), 0),
			 0);
	input = input_new(fd, "perf.data");
	input->path = NULL;
	return input_read_profile(input, NULL);
}

#define check_ips(expected)                                                                        \
	do {                                                                                       \
		inject();                                                                          \
		ck_assert_str_eq(result.ips->str, expected);                                       \
	} while (0)

START_TEST(a_sample_never_gets_its_neighbours_capture)
{
	/* The file is not in order of time, and nor are the captures. */
	SAMPLE(3020);
	SAMPLE(2020);
	SAMPLE(1020);
	CAPTURE("third", 3000);
	CAPTURE("first", 1000);
	CAPTURE("unsampled", 4000, .ip = 0x2000);
	SAMPLE(5020);
	check_ips("third | " NOT_CAPTURED " | first | " NOT_CAPTURED);
	ck_assert(counts.captured == 2 && counts.unknown == 2 && !counts.others);
}

/* In a burst, the capture on the wrong side is the nearer one. */
START_TEST(captures_come_before_their_samples_on_an_old_kernel)
{
	CAPTURE("a", 100);
	SAMPLE(125);
	CAPTURE("b", 127);
	SAMPLE(152);
	CAPTURE("c", 154);
	SAMPLE(179);
	check_ips("a | b | c");
}

START_TEST(captures_come_after_their_samples_on_a_new_kernel)
{
	SAMPLE(100);
	CAPTURE("a", 105);
	SAMPLE(107);
	CAPTURE("b", 112);
	SAMPLE(114);
	CAPTURE("c", 119);
	CAPTURE("hit", 200);
	SAMPLE(225, .event = TRACEPOINT);
	CAPTURE("next hit", 226);
	check_ips("a | b | c | hit");
}

START_TEST(a_tracepoint_is_captured_more_often_than_it_is_sampled)
{
	CAPTURE("skipped", 100);
	CAPTURE("a", 130);
	SAMPLE(155, .event = TRACEPOINT, .in_kernel = true);
	CAPTURE("skipped", 156);
	CAPTURE("b", 190);
	SAMPLE(190, .event = TRACEPOINT, .in_kernel = true);
	check_ips("a | b");
}

START_TEST(a_stall_does_not_part_a_sample_from_its_capture)
{
	CAPTURE("a", 100);
	SAMPLE(60100, .event = TRACEPOINT);
	CAPTURE("long ago", 70000);
	SAMPLE(900000, .event = TRACEPOINT);
	check_ips("a | " NOT_CAPTURED);
}

START_TEST(the_capture_of_a_lost_sample_goes_to_no_other)
{
	g_autoptr(profile_t) profile = NULL;

	CAPTURE("a", 100);
	SAMPLE(120, .event = TRACEPOINT, .period = 10);
	CAPTURE("lost", 200);
	add_loss(3);
	SAMPLE(9000, .event = TRACEPOINT, .period = 30);
	check_ips("a | " NOT_CAPTURED);
	profile = read_as_report();
	ck_assert_int_eq(profile->unit, UNIT_EVENTS);
	ck_assert_uint_eq(profile_total(profile), 40);
	ck_assert_uint_eq(profile->lost, 60);
}

START_TEST(one_event_may_interrupt_another)
{
	CAPTURE("a", 100);
	CAPTURE("a", 120);
	SAMPLE(125);
	SAMPLE(130, .event = TRACEPOINT);
	CAPTURE("b", 2000);
	SAMPLE(2005);
	SAMPLE(2100, .event = TRACEPOINT);
	check_ips("a | a | b | " NOT_CAPTURED);
}

START_TEST(threads_have_their_own_captures)
{
	CAPTURE("a", 100, .tid = 8);
	CAPTURE("b", 101, .tid = 9);
	SAMPLE(110, .tid = 9);
	SAMPLE(111, .tid = 8);
	SAMPLE(112, .tid = 10);
	SAMPLE(113, .pid = 20);
	check_ips("b | a | " NOT_CAPTURED " | 1000");
	ck_assert_uint_eq(counts.others, 1);
	ck_assert_str_eq(result.chains->str, "b | a | 1000;" NOT_CAPTURED " | 1000");
}

START_TEST(a_pid_may_come_to_stand_for_another_program)
{
	SAMPLE(50);
	add_fork(100, PID);
	SAMPLE(500000);
	CAPTURE("a", 1000000);
	SAMPLE(1000010);
	add_exec(2000000, PID);
	next.labels.state = VMTOP_HOST;
	CAPTURE(NULL, 2000050);
	SAMPLE(3000000);
	add_fork(4000000, PID);
	SAMPLE(4000010);
	check_ips("1000 | " NOT_CAPTURED " | a | 1000 | 1000");
}

static void add_callers(void)
{
	LUA("step", "/srv/app.lua", 10, 12);
	LUA("", "/srv/app.lua", 0, 40);
}

#define CALLERS "step at app.lua:12;app.lua:step;main chunk at app.lua:40;app.lua:0"

START_TEST(self_is_the_frame_that_vmtop_charges)
{
	add_callers();
	next.zones[next.zone_count++] = "ai";
	CAPTURE(NULL, 1000);
	SAMPLE(1010);

	add_callers();
	next.labels.state = VMTOP_GC;
	CAPTURE(NULL, 2000);
	SAMPLE(2010);

	add_frame((struct sample_frame){ { "write", .kind = FUNCTION_BUILTIN } });
	add_callers();
	next.labels.state = VMTOP_C;
	CAPTURE(NULL, 3000);
	SAMPLE(3010, .in_kernel = true);

	next.labels.state = VMTOP_HOST;
	CAPTURE(NULL, 4000);
	SAMPLE(4010, .in_kernel = true);

	check_ips("app.lua:step | app.lua:step | write | k0");
	ck_assert_str_eq(result.chains->str, CALLERS ";[zone ai] | [garbage collector];" CALLERS
						     " | k0;write;" CALLERS " | k0");
}

static void add_unwound_capture(uint64_t us)
{
	NATIVE("memcpy", 0x1000);
	add_frame((struct sample_frame){
		{ "encode", .kind = FUNCTION_BUILTIN }, .has_alias = true, .address = 0x2004 });
	add_callers();
	NATIVE("main", 0x3004);
	next.labels.state = VMTOP_C;
	CAPTURE(NULL, us);
}

#define UNWOUND "1000;2004;encode;" CALLERS ";3004"

START_TEST(native_frames_keep_their_addresses)
{
	add_unwound_capture(1000);
	SAMPLE(1010, .event = WITH_CHAIN);
	add_unwound_capture(2000);
	SAMPLE(2010, .event = WITH_CHAIN, .in_kernel = true);
	add_unwound_capture(3000);
	SAMPLE(3010, .event = WITH_DWARF);
	add_callers();
	NATIVE("main", 0x3004);
	CAPTURE(NULL, 4000);
	SAMPLE(4010, .event = WITH_LBR);
	check_ips("1000 | k0 | 1000 | app.lua:step");
	ck_assert_str_eq(result.chains->str,
			 UNWOUND " | k0;k1;" UNWOUND " | " UNWOUND " | " CALLERS ";3004");
}

START_TEST(other_processes_keep_their_frames)
{
	for (uint32_t event = WITH_CHAIN; event < EVENTS; event++) {
		CAPTURE("a", event * 1000);
		SAMPLE(event * 1000 + 10, .event = event);
		SAMPLE(event * 1000 + 20, .event = event, .pid = 20);
	}
	check_ips("a | 1000 | a | 1000 | a | 1000");
	ck_assert_str_eq(result.chains->str,
			 "a | 1000;bad | a | 1000;bad;(stack) | a | 1000;2001;3001");
}

START_TEST(outer_lines_give_way_to_functions)
{
	g_autoptr(GString) expected = g_string_new("");

	for (int i = 0; i < 100; i++) {
		LUA("f", "a.lua", 1, 2);
		g_string_append(expected, i < 27 ? ";f at a.lua:2;a.lua:f" : ";a.lua:f");
	}
	CAPTURE(NULL, 1000);
	SAMPLE(1010);
	g_string_append(expected, " | a.lua:f");
	for (int i = 0; i < PROFILE_MAX_FRAMES; i++) {
		LUA("f", "a.lua", 1, 2);
		g_string_append(expected, i ? ";a.lua:f" : "");
	}
	CAPTURE(NULL, 2000);
	SAMPLE(2010);
	inject();
	ck_assert_str_eq(result.chains->str, expected->str + 1);
}

START_TEST(no_two_functions_share_a_symbol)
{
	LUA("new", "/x/a/init.lua", 1, 2);
	LUA("new", "/x/b/init.lua", 1, 2);
	LUA("new", "/x/b/init.lua", 5, 6);
	LUA("", "/x/b/init.lua", 9, 9);
	LUA("\033[2J", "/x/c.lua", 1, 0);
	CAPTURE(NULL, 1000);
	SAMPLE(1010);
	inject();
	ck_assert_str_eq(result.chains->str, "new at a/init.lua:2;a/init.lua:new;"
					     "new:1 at b/init.lua:2;b/init.lua:new:1;"
					     "new:5 at b/init.lua:6;b/init.lua:new:5;"
					     "function 9 at b/init.lua:9;b/init.lua:9;"
					     "c.lua:\xef\xbf\xbd[2J");
}

START_TEST(the_report_has_what_chains_cannot_hold)
{
	g_autoptr(profile_t) profile = NULL;
	const struct tick *ticks;
	const struct labels *labels;

	add_frame((struct sample_frame){ { "step", "/srv/app.lua", 10 }, 12, .inlined = true });
	next.labels = (struct labels){ .state = VMTOP_GC, .trace = 3 };
	next.zones[next.zone_count++] = "ai";
	CAPTURE(NULL, 9000);
	SAMPLE(9010, .period = 3000 * US, .in_kernel = true);
	CAPTURE("early", 1000);
	SAMPLE(1010);
	CAPTURE("of another event", 20000);
	SAMPLE(20010, .event = TRACEPOINT);
	SAMPLE(30000, .pid = 20);
	inject();

	profile = read_as_report();
	ticks = (const void *)profile->ticks->data;
	ck_assert(profile->unit == UNIT_SAMPLES && profile->frequency == 1000);
	ck_assert(profile->ticks->len == 2 && profile_total(profile) == 4);
	ck_assert(ticks[0].ms == 0 && ticks[1].ms == 8 && ticks[1].value == 3);
	labels = &profile_bucket_at(profile, ticks[1].bucket)->labels;
	ck_assert(labels->state == VMTOP_GC && labels->trace == 3 && labels->flags == LABEL_KERNEL);
	ck_assert_str_eq(profile_zone_at(profile, labels->zone)->name, "ai");
	ck_assert(stack_frame(profile, labels->stack)->inlined);
	ck_assert_uint_eq(stack_frame(profile, labels->stack)->line, 12);
	ck_assert_uint_eq(json_array_size(profile_fact(profile, "notes", 0)), 1);
}

static char *labels_of_fields(struct profile *profile, struct perf_lua_fields fields)
{
	struct field_reader *reader = field_reader_new(profile);
	uint32_t stack = field_reader_labels(reader, &fields).stack;
	struct function_labels *labels = function_labels_new(profile, NULL);
	GString *text = g_string_new("");

	for_each_caller(at, profile, stack)
		g_string_append_printf(text, "%s;",
				       function_label(labels, stack_frame(profile, at)->function));
	function_labels_free(labels);
	field_reader_free(reader);
	return g_string_free(text, FALSE);
}

START_TEST(the_events_own_frames_are_named)
{
	g_autoptr(profile_t) profile = profile_new();
	g_autofree char *text = labels_of_fields(
		profile,
		(struct perf_lua_fields){ "C", "", "a.lua:0;a.lua:3;b.lua:8;find", .name = "find",
					  .names = "...;b.lua:spin[+inlined];find" });

	ck_assert_str_eq(text, "find;[spin and what it inlined];b.lua:spin;a.lua:3;a.lua:0;");
}

START_TEST(the_events_own_frames_join_the_captured_ones)
{
	g_autoptr(profile_t) profile = profile_new();
	g_autofree char *text = NULL;

	profile_function(profile, &(struct function){ "step", "/srv/app.lua", 10 });
	profile_function(profile, &(struct function){ "new", "/srv/a/init.lua", 1 });
	profile_function(profile, &(struct function){ "new", "/srv/b/init.lua", 1 });
	text = labels_of_fields(
		profile, (struct perf_lua_fields){ "I", "", "init.lua:1;app.lua:20;app.lua:10" });
	ck_assert_str_eq(text, "app.lua:step;app.lua:20;init.lua:1;");
}

UNIT_TESTS(a_sample_never_gets_its_neighbours_capture,
	   captures_come_before_their_samples_on_an_old_kernel,
	   captures_come_after_their_samples_on_a_new_kernel,
	   a_tracepoint_is_captured_more_often_than_it_is_sampled,
	   a_stall_does_not_part_a_sample_from_its_capture,
	   the_capture_of_a_lost_sample_goes_to_no_other, one_event_may_interrupt_another,
	   threads_have_their_own_captures, a_pid_may_come_to_stand_for_another_program,
	   self_is_the_frame_that_vmtop_charges, native_frames_keep_their_addresses,
	   other_processes_keep_their_frames, outer_lines_give_way_to_functions,
	   no_two_functions_share_a_symbol, the_report_has_what_chains_cannot_hold,
	   the_events_own_frames_are_named, the_events_own_frames_join_the_captured_ones)
