// SPDX-License-Identifier: GPL-2.0-only
#include "process/memory.h"
#include "unit.h"

/* Four times what the index of a view tells apart, so that addresses collide in it. */
#define AREA_START 0x100000
#define AREA_SIZE (256 << 10)

/* There is no such process, so only what the record has can be read. */
#define NO_PID (-1)

static struct vmtop_record record;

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

static void check_read(struct memory *memory, uint64_t address, size_t size)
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
	struct memory memory;

	memory_init(&memory, NO_PID);
	for (int round = 0; round < 10; round++) {
		const struct vmtop_range *range = NULL;

		fill_record(random);
		memory_view(&memory, &record);
		while ((range = vmtop_next_range(&record, range))) {
			size_t size = g_rand_int_range(random, 1, 9);

			check_read(&memory, range->address - 1, size);
			check_read(&memory, range->address, size);
			check_read(&memory, range->address + range->size / 2, size);
			check_read(&memory, range->address + range->size - size, size);
			check_read(&memory, range->address + range->size - 1, size);
		}
	}
	memory_clear(&memory);
}
END_TEST

UNIT_TESTS(a_view_reads_the_first_copy_that_its_record_has)
