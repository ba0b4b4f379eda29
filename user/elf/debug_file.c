// SPDX-License-Identifier: GPL-2.0-only
/* Finds the separate file that holds a stripped binary's symbols, where gdb would look for it. */
#include "base/input_file.h"
#include "elf/parts.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define DEBUG_ROOT "/usr/lib/debug"
#define BUILD_ID_MAX 64
#define NOTES_SIZE_MAX 4096
#define CHECKSUMMED_MAX (256 << 20)

struct wanted {
	char *build_id; /* in hexadecimal, or NULL */
	const char *link;
	uint32_t checksum;
};

/*
 * libdw reads notes of any size, from the segments if there are no sections, so both are screened.
 */
static char *read_build_id(Elf *elf)
{
	const void *id;
	GElf_Shdr header;
	GString *text;
	ssize_t size;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
		if (gelf_getshdr(section, &header) && header.sh_type == SHT_NOTE &&
		    header.sh_size > NOTES_SIZE_MAX)
			elf_hide_section(section, &header);
	size = elf_nextscn(elf, NULL) ? dwelf_elf_gnu_build_id(elf, &id) : 0;
	if (size < 2 || size > BUILD_ID_MAX)
		return NULL;
	text = g_string_new("");
	for (ssize_t i = 0; i < size; i++)
		g_string_append_printf(text, "%02x", ((const uint8_t *)id)[i]);
	return g_string_free(text, FALSE);
}

/* The name in .gnu_debuglink, or NULL. One with a slash could lead out of the folders searched. */
static const char *read_link(Elf *elf, uint32_t *checksum)
{
	const char *name = NULL;
	GElf_Shdr header;

	if (elf_section_data(elf_section_named(elf, ".gnu_debuglink", &header)))
		name = dwelf_elf_gnu_debuglink(elf, checksum);
	return name && strlen(name) <= NAME_MAX && !strchr(name, '/') ? name : NULL;
}

static bool has_checksum(int fd, uint32_t checksum)
{
	uint8_t block[16 << 10];
	uLong sum = 0;

	for (off_t at = 0; at < CHECKSUMMED_MAX;) {
		ssize_t size = pread(fd, block, sizeof(block), at);

		if (size <= 0)
			return !size && sum == checksum;
		sum = crc32(sum, block, size);
		at += size;
	}
	return false;
}

/* Frees @path. A file of another build would give wrong names, so its id or CRC must match. */
static Elf *try_file(int root, char *path, const struct wanted *wanted)
{
	int fd = open_regular(root, path);
	Elf *elf = fd < 0 ? NULL : elf_begin_checked(fd);
	g_autofree char *build_id = elf ? read_build_id(elf) : NULL;

	if (elf &&
	    (wanted->build_id ? !g_strcmp0(build_id, wanted->build_id) :
				has_checksum(fd, wanted->checksum)) &&
	    elf_symbol_table(elf, SHT_SYMTAB).count) {
		elf_cntl(elf, ELF_C_FDDONE);
	} else {
		elf_end(elf);
		elf = NULL;
	}
	if (fd >= 0)
		close(fd);
	g_free(path);
	return elf;
}

static Elf *try_debug_root(int root, const char *folder, const struct wanted *wanted)
{
	const char *id = wanted->build_id;
	Elf *elf = NULL;

	if (id)
		elf = try_file(root,
			       g_strdup_printf(DEBUG_ROOT "/.build-id/%.2s/%s.debug", id, id + 2),
			       wanted);
	if (!elf && wanted->link)
		elf = try_file(root, g_build_filename(DEBUG_ROOT, folder, wanted->link, NULL),
			       wanted);
	return elf;
}

Elf *elf_find_debug_file(Elf *elf, const struct elf_origin *origin)
{
	g_autofree char *folder = g_path_get_dirname(origin->path), *build_id = read_build_id(elf);
	struct wanted wanted = { build_id };
	Elf *debug;
	int host;

	wanted.link = read_link(elf, &wanted.checksum);
	debug = try_debug_root(origin->root, folder, &wanted);
	if (!debug && wanted.link)
		debug = try_file(origin->root, g_build_filename(folder, wanted.link, NULL),
				 &wanted);
	if (!debug && wanted.link)
		debug = try_file(origin->root,
				 g_build_filename(folder, ".debug", wanted.link, NULL), &wanted);
	/* In vmtop's own root only DEBUG_ROOT is searched, and not the target's folder. */
	host = debug ? -1 : open("/", O_PATH | O_CLOEXEC);
	if (host >= 0) {
		debug = try_debug_root(host, folder, &wanted);
		close(host);
	}
	return debug;
}
