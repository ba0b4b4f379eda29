/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * What naming and unwinding need of an ELF file. It is read, never mapped, and closed at once, so
 * whatever happens to the file later is harmless. Addresses are the file's own.
 */
#ifndef ELF_FILE_H
#define ELF_FILE_H

#include "base/array.h"

#include <gelf.h>
#include <stdbool.h>
#include <stdint.h>

/* A larger table is left unread. */
#define ELF_SECTION_MAX (256 << 20)
#define ELF_HEAD_SIZE 1024

struct elf_symbol {
	const char *name; /* as in the file */
	uint64_t address; /* for STT_TLS, the offset in the TLS segment */
	uint64_t size;
	uint8_t type, binding; /* STT_* and STB_* */
	bool is_stub;	       /* a PLT entry, which jumps to the function of that name */
};

struct elf_file {
	Elf *elf, *debug;
	uint16_t type;	   /* ET_EXEC or ET_DYN */
	GElf_Phdr tls;	   /* all 0 if there is none */
	GArray *segments;  /* GElf_Phdr, those that are loaded */
	GArray *symbols;   /* every defined one, the debug file's too */
	GArray *functions; /* by address, one for each */
	struct eh_frame *eh_frame;

	/* The first bytes, which hold the build id, and where they are loaded. */
	const uint8_t *head; /* or NULL */
	size_t head_size;
	uint64_t head_address;
};

/* Where to look for a separate debug file. */
struct elf_origin {
	int root; /* the process's root directory, or -1 */
	const char *path;
};

/* NULL unless it is a native program or library. The caller closes @fd; @origin may be NULL. */
struct elf_file *elf_file_read(int fd, const struct elf_origin *origin);
void elf_file_free(struct elf_file *file);

/* The vDSO, which is read once and must not be freed; or NULL. */
struct elf_file *elf_file_vdso(void);

/* The next symbol after @previous, which is NULL at first, with this name or prefix; or NULL. */
const struct elf_symbol *elf_file_find(const struct elf_file *file, const char *name,
				       bool is_prefix, const struct elf_symbol *previous);

/* Where a program's own thread-local variable lies, from the thread pointer. */
int64_t elf_tls_offset(const struct elf_file *file, const struct elf_symbol *symbol);

/* The function symbol that covers an address, or NULL. */
const struct elf_symbol *elf_file_function(const struct elf_file *file, uint64_t address);

/* The @size bytes that are loaded at an address, or NULL. Only while the file is being read. */
const uint8_t *elf_file_bytes(const struct elf_file *file, uint64_t address, size_t size);

/* A symbol as its C, C++ or Rust source spells it, with no parameters or version. To be freed. */
char *demangle(const char *symbol);

#endif
