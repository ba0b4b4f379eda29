/* SPDX-License-Identifier: GPL-2.0-only */
/* A file's unwind tables, which also tell where its functions begin and end. */
#ifndef ELF_EH_FRAME_H
#define ELF_EH_FRAME_H

#include <elfutils/libdw.h>
#include <stdint.h>

struct eh_range {
	uint64_t start, size;
};

/* NULL if the file has none that can be used; the other functions accept that. */
struct eh_frame *eh_frame_read(Elf *elf);
void eh_frame_free(struct eh_frame *eh_frame);

/* The function around an address, or NULL. */
const struct eh_range *eh_frame_range(const struct eh_frame *eh_frame, uint64_t address);

/* The size of the function that starts exactly here, or 0. */
uint64_t eh_frame_size_at(const struct eh_frame *eh_frame, uint64_t address);

/* The rules at an address, or NULL. They last until the next call. */
Dwarf_Frame *eh_frame_rules(struct eh_frame *eh_frame, uint64_t address);

#endif
