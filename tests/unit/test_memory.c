// SPDX-License-Identifier: GPL-2.0-only
#include "fake_clock.h"
#include "process/memory.h"
#include "unit.h"

/* Four times what the index of a view tells apart, so that addresses collide in it. */
#define AREA_START 0x100000
#define AREA_SIZE (256 << 10)

static struct vmtop_record record;

/* The process: every byte of its memory has one value, unless it has ended. */
static uint8_t every_byte;
static bool has_ended;
static unsigned int system_calls;

static ssize_t gather(const struct process *process, const struct iovec *to, size_t to_count,
		      const struct iovec *from, size_t from_count)
{
	size_t size = 0;

	system_calls++;
	for (size_t i = 0; !has_ended && i < to_count; i++) {
		memset(to[i].iov_base, every_byte, to[i].iov_len);
		size += to[i].iov_len;
	}
	return has_ended ? -1 : (ssize_t)size;
}

static bool read_stat(struct process *process, struct proc_stat *stat)
{
	return true;
}

static const struct process_source source = { .read_stat = read_stat, .gather = gather };

static void change_memory(uint8_t value)
{
	fake_clock_advance(NSEC_PER_MSEC);
	every_byte = value;
}

static struct process *start_process(void)
{
	fake_clock_start(NSEC_PER_SEC);
	change_memory(1);
	return process_new(&source, 1);
}

static uint8_t byte_of(const struct memory_view *view)
{
	return memory_number(view, AREA_START, 1);
}

/* Every copy has other bytes, as if the target had changed them meanwhile. */
static void add_range(GRand *random, uint64_t address, uint64_t size)
{
	struct vmtop_range *range = (void *)(record.data + record.data_size);
	uint8_t *bytes = (uint8_t *)(range + 1);

	*range = (struct vmtop_range){ .address = address, .size = size };
	for (uint64_t i = 0; i < size; i++)
		bytes[i] = g_rand_int(random);
	record.data_size += sizeof(*range) + VMTOP_PADDED(size);
}

/* A stack and small objects, many of which overlap or are copied twice. */
static void fill_record(GRand *random)
{
	record.data_size = 0;
	add_range(random, AREA_START + g_rand_int_range(random, 0, AREA_SIZE), 20000);
	for (int i = 0; i < 100; i++) {
		uint64_t address = AREA_START + g_rand_int_range(random, 0, AREA_SIZE);
		uint64_t size = g_rand_int_range(random, 1, 150);

		add_range(random, address, size);
		add_range(random, address + g_rand_int_range(random, -1, 2), size);
	}
}

static void check_read(const struct memory_view *memory, uint64_t address, size_t size)
{
	const void *first_copy = vmtop_copied(&record, address, size);
	uint8_t bytes[8];

	ck_assert_int_eq(memory_read(memory, bytes, address, size), first_copy != NULL);
	if (first_copy)
		ck_assert_mem_eq(bytes, first_copy, size);
}

START_TEST(a_view_reads_the_first_copy_that_its_record_has)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct process *process = start_process();

	/* Only what the record has can be read. */
	has_ended = true;
	for (int round = 0; round < 10; round++) {
		const struct vmtop_range *range = NULL;
		const struct memory_view *memory;

		fill_record(random);
		memory = MEMORY_AT_SAMPLE(process, &record);
		while ((range = vmtop_next_range(&record, range))) {
			size_t size = g_rand_int_range(random, 1, 9);

			check_read(memory, range->address - 1, size);
			check_read(memory, range->address, size);
			check_read(memory, range->address + range->size / 2, size);
			check_read(memory, range->address + range->size - size, size);
			check_read(memory, range->address + range->size - 1, size);
		}
	}
	process_close(process);
}
END_TEST

START_TEST(each_view_gives_its_own_answer_in_any_order)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct process *process = start_process();
	const struct memory_view *cached = MEMORY_NOW(process), *live = MEMORY_LIVE(process, NULL);
	const struct memory_view *at_sample;
	uint8_t copied;

	record.time_ns = monotonic_ns();
	add_range(random, AREA_START, 1);
	copied = *(const uint8_t *)vmtop_copied(&record, AREA_START, 1);
	ck_assert_uint_gt(copied, 2);
	at_sample = MEMORY_AT_SAMPLE(process, &record);
	ck_assert_uint_eq(byte_of(cached), 1);
	change_memory(2);
	for (int round = 0; round < 2; round++) {
		ck_assert_uint_eq(byte_of(at_sample), copied);
		ck_assert_uint_eq(byte_of(live), 2);
		ck_assert_uint_eq(byte_of(cached), 1);
		ck_assert_uint_eq(byte_of(MEMORY_WITHOUT_COPIES(at_sample)), 1);
	}
	process_close(process);
}
END_TEST

START_TEST(a_view_reads_nothing_older_than_its_moment_unless_it_is_told_to)
{
	struct process *process = start_process();
	const struct memory_view *later;

	ck_assert_uint_eq(byte_of(MEMORY_NOW(process)), 1);
	change_memory(2);
	later = MEMORY_NOW(process);
	ck_assert_uint_eq(byte_of(MEMORY_WITH_CACHING(later, MEMORY_LAST_SEEN)), 1);
	ck_assert_uint_eq(byte_of(later), 2);
	process_close(process);
}
END_TEST

START_TEST(one_system_call_refreshes_the_blocks_that_the_last_sample_used)
{
	struct process *process = start_process();

	for (int sample = 1; sample <= 4; sample++) {
		change_memory(sample);
		system_calls = 0;
		for (uint64_t page = 1; page <= 10; page++)
			ck_assert_uint_eq(memory_number(MEMORY_NOW(process), page << 12, 1),
					  sample);
		/* A block is listed only once it has been used a second time. */
		ck_assert_uint_eq(system_calls, sample <= 2 ? 10 : 1);
	}
	process_close(process);
}
END_TEST

START_TEST(memory_that_has_gone_reads_as_it_was_last_seen_for_two_seconds)
{
	struct process *process = start_process();

	ck_assert_uint_eq(byte_of(MEMORY_NOW(process)), 1);
	has_ended = true;
	fake_clock_advance(2 * NSEC_PER_SEC - 1);
	process_trim(process);
	ck_assert_uint_eq(byte_of(MEMORY_NOW(process)), 1);
	ck_assert_uint_eq(byte_of(MEMORY_LIVE(process, NULL)), 0);
	fake_clock_advance(1);
	process_trim(process);
	ck_assert_uint_eq(byte_of(MEMORY_NOW(process)), 0);
	process_close(process);
}
END_TEST

#define SPOILT 0x40
#define BLOCKS_USED 100 /* more than one refresh lists */

/* All the bits that a sample reads in its blocks. The memory is spoilt before one of them. */
static int name_sample(struct process *process, uint64_t moment_ns, unsigned int spoil_at)
{
	const struct memory_view view = { process, MEMORY_CACHED, moment_ns };
	int values = 0;

	memory_guard(&view, AREA_START, SPOILT);
	for (unsigned int i = 0; i < BLOCKS_USED; i++) {
		if (i == spoil_at)
			every_byte = SPOILT;
		values |= (int)memory_number(&view, AREA_START + i * VMTOP_PAGE_SIZE, 1);
	}
	return values;
}

START_TEST(a_sample_never_reads_spoilt_memory_that_it_has_seen_unspoilt)
{
	for (unsigned int spoil_at = 0; spoil_at < BLOCKS_USED; spoil_at++) {
		struct process *process = start_process();

		ck_assert_int_eq(name_sample(process, monotonic_ns(), BLOCKS_USED), 1);
		fake_clock_advance(NSEC_PER_MSEC);
		ck_assert_int_eq(name_sample(process, monotonic_ns(), spoil_at), 1);
		process_close(process);
	}
}
END_TEST

START_TEST(others_read_spoilt_memory_as_it_is_and_leave_samples_their_copy)
{
	struct process *process = start_process();
	uint64_t sample_ns = monotonic_ns() + 1;

	name_sample(process, monotonic_ns(), BLOCKS_USED);
	for (int i = 0; i < 2; i++) {
		change_memory(SPOILT);
		ck_assert_uint_eq(byte_of(MEMORY_NOW(process)), SPOILT);
	}
	ck_assert_int_eq(name_sample(process, sample_ns, BLOCKS_USED), 1);

	/* Another VM is opened at the same address. */
	change_memory(2);
	ck_assert_int_eq(name_sample(process, monotonic_ns(), BLOCKS_USED), 2);
	process_close(process);
}
END_TEST

UNIT_TESTS(a_view_reads_the_first_copy_that_its_record_has,
	   each_view_gives_its_own_answer_in_any_order,
	   a_view_reads_nothing_older_than_its_moment_unless_it_is_told_to,
	   one_system_call_refreshes_the_blocks_that_the_last_sample_used,
	   memory_that_has_gone_reads_as_it_was_last_seen_for_two_seconds,
	   a_sample_never_reads_spoilt_memory_that_it_has_seen_unspoilt,
	   others_read_spoilt_memory_as_it_is_and_leave_samples_their_copy)
