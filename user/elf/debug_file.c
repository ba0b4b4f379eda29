// SPDX-License-Identifier: GPL-2.0-only
/* Finds the separate file that holds a stripped binary's symbols, where gdb would look for it. */
#include "elf/parts.h"
#include "process/maps.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#define DEBUG_ROOT "/usr/lib/debug"
#define BUILD_ID_MAX 64
#define CHECKSUMMED_MAX (256 << 20)

struct wanted {
	char *build_id; /* in hexadecimal, or NULL */
	const char *link;
	uint32_t checksum;
};

static char *read_build_id(Elf *elf)
{
	GElf_Shdr header;
	Elf_Data *data = elf_section_data(elf_section_named(elf, ".note.gnu.build-id", &header));
	size_t start = sizeof(Elf64_Nhdr) + sizeof(ELF_NOTE_GNU);
	const Elf64_Nhdr *note = data && data->d_size > start ? data->d_buf : NULL;
	GString *text;

	if (!note || note->n_descsz < 2 || note->n_descsz > MIN(data->d_size - start, BUILD_ID_MAX))
		return NULL;
	text = g_string_new("");
	for (size_t i = 0; i < note->n_descsz; i++)
		g_string_append_printf(text, "%02x", ((const uint8_t *)note)[start + i]);
	return g_string_free(text, FALSE);
}

/* .gnu_debuglink holds a file's name, and ends with its CRC. */
static void read_link(Elf *elf, struct wanted *wanted)
{
	GElf_Shdr header;
	Elf_Data *data = elf_section_data(elf_section_named(elf, ".gnu_debuglink", &header));
	size_t size = data && data->d_size > 4 ? data->d_size - 4 : 0;

	if (!size || !memchr(data->d_buf, 0, MIN(size, NAME_MAX + 1)) || strchr(data->d_buf, '/'))
		return;
	wanted->link = data->d_buf;
	memcpy(&wanted->checksum, wanted->link + size, sizeof(wanted->checksum));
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

/* Takes over @path. A file of another build would give wrong names, so it has to prove itself. */
static Elf *try_file(int root, char *path, const struct wanted *wanted)
{
	int fd = root_open(root, path);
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

	read_link(elf, &wanted);
	debug = try_debug_root(origin->root, folder, &wanted);
	if (!debug && wanted.link)
		debug = try_file(origin->root, g_build_filename(folder, wanted.link, NULL),
				 &wanted);
	if (!debug && wanted.link)
		debug = try_file(origin->root,
				 g_build_filename(folder, ".debug", wanted.link, NULL), &wanted);
	/* Outside its own root, a target has no say in which folders are looked into. */
	host = debug ? -1 : open("/", O_PATH | O_CLOEXEC);
	if (host >= 0) {
		debug = try_debug_root(host, folder, &wanted);
		close(host);
	}
	return debug;
}
