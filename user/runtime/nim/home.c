// SPDX-License-Identifier: GPL-2.0-only
/*
 * A traced procedure starts by putting its name and its file into its frame. So in the machine
 * code, the address of its file is the next to be loaded after that of its name.
 */
#include "runtime/nim/nim.h"

#define TEXT_MAX (64 << 20)
#define REACH 64

/* The sizes of "mov qword [rbp + offset], number" with an offset of one byte and of four. */
#define SHORT_STORE 8
#define LONG_STORE 11

/* The address that the x86-64 instruction at @at loads, or 0. */
static uint64_t loaded_address(const uint8_t *at, uint64_t address)
{
	int32_t number;

	/* lea register, [rip + number] */
	if ((at[0] & 0xfb) == 0x48 && at[1] == 0x8d && (at[2] & 0xc7) == 0x05) {
		memcpy(&number, at + 3, sizeof(number));
		return address + 7 + number;
	}
	return 0;
}

/* mov qword [rbp or rsp + offset], number: code that is not position-independent. */
static uint64_t stored_address(const uint8_t *at)
{
	unsigned int mode = at[2] >> 6;
	uint32_t number;

	if (at[0] != 0x48 || at[1] != 0xc7 || mode == 3 || (at[2] & 0x3e) != 0x04)
		return 0;
	memcpy(&number, at + 3 + !(at[2] & 1) + (mode == 2 ? 4 : mode), sizeof(number));
	return number;
}

static const char *constant_at(const struct memory_view *view, uint64_t address)
{
	struct nim *nim = view->process->instance;
	const struct mapping *mapping = address ? maps_find(nim->process->maps, address) : NULL;

	return mapping && mapping->inode == nim->text.inode && !mapping->writable ?
		       nim_string(view, address) :
		       NULL;
}

static void home_free(void *data)
{
	struct nim_home *home = data;

	g_hash_table_unref(home->guest_lines);
	g_free(home);
}

static struct nim_home *add_home(GHashTable *homes, uint64_t name, uint64_t file)
{
	struct nim_home *home = g_hash_table_lookup(homes, GSIZE_TO_POINTER(name));

	if (!home) {
		home = g_new(struct nim_home, 1);
		*home = (struct nim_home){ file, g_hash_table_new(NULL, NULL) };
		g_hash_table_insert(homes, GSIZE_TO_POINTER(name), home);
	}
	if (home->file != file)
		home->file = 0;
	return home;
}

/* A number that is also one of the procedure's own lines is taken for that. */
static void add_line(struct nim_home *home, uint32_t line, bool is_guest)
{
	if (!is_guest || !g_hash_table_contains(home->guest_lines, GUINT_TO_POINTER(line)))
		g_hash_table_insert(home->guest_lines, GUINT_TO_POINTER(line),
				    GUINT_TO_POINTER(is_guest));
}

/*
 * If "mov qword [rbp + offset], number" ends at @at, the four bytes before the number, which tell
 * one slot of the frame from another. Otherwise 0.
 */
static uint32_t slot_stored_before(const uint8_t *at)
{
	uint32_t slot = 0;

	if (!memcmp(at - SHORT_STORE, "\x48\xc7\x45", 3) ||
	    !memcmp(at - LONG_STORE, "\x48\xc7\x85", 3))
		memcpy(&slot, at - SHORT_STORE, sizeof(slot));
	return slot;
}

GHashTable *nim_homes_read(const struct memory_view *view)
{
	struct nim *nim = view->process->instance;
	GHashTable *homes = g_hash_table_new_full(NULL, NULL, NULL, home_free);
	size_t size = MIN(nim->text.end - nim->text.start, TEXT_MAX), name_at = 0;
	g_autofree uint8_t *code = g_malloc0(size + 16);
	struct nim_home *home = NULL;
	uint64_t name = 0, own_file = 0, last_file = 0;
	uint32_t line_slot = 0;

	if (!process_read(nim->process, code, nim->text.start, size))
		return homes;
	for (size_t at = LONG_STORE; at < size; at++) {
		uint64_t address = loaded_address(code + at, nim->text.start + at) ?:
					   stored_address(code + at);
		const char *text = constant_at(view, address);
		bool is_file = text && g_str_has_suffix(text, ".nim");
		uint32_t slot = slot_stored_before(code + at), line;

		/* If the instruction before this one stores a line, it ends with it. */
		memcpy(&line, code + at - sizeof(line), sizeof(line));
		if (is_file && name && at - name_at <= REACH) {
			home = add_home(homes, name, address);
			own_file = address;
			line_slot = 0;
			g_array_append_vals(
				nim->openings,
				&(struct nim_opening){ nim->text.start + at, name, address }, 1);
		} else if (is_file && home) {
			add_line(home, line, address != own_file);
			line_slot = slot;
			last_file = address;
		} else if (line_slot && slot == line_slot) {
			/* Nim 2 does not store the file again for a further line of it. */
			add_line(home, line, last_file != own_file);
		}
		if (text) {
			name = is_file ? 0 : address;
			name_at = at;
		}
	}
	return homes;
}

const char *nim_traced_file(const struct memory_view *view, const char *name, uint64_t start,
			    uint64_t size)
{
	struct nim *nim = view->process->instance;

	for (guint i = 0; i < nim->openings->len; i++) {
		const struct nim_opening *opening =
			&g_array_index(nim->openings, struct nim_opening, i);

		/* Those of other names are of procedures that were inlined here. */
		if (opening->code - start < size &&
		    !g_strcmp0(nim_string(view, opening->name), name))
			return nim_string(view, opening->file);
	}
	return NULL;
}
