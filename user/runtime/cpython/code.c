// SPDX-License-Identifier: GPL-2.0-only
/*
 * Reads the names and line tables of code objects, and caches them.
 *
 * A code object may be freed, and its address used again, between a sample and its naming. So the
 * probe records a fingerprint of the object's fields with each frame (vmtop_python_fingerprint()).
 * An object is read only while it has that fingerprint, and is cached under its address and
 * fingerprint together.
 */
#include "runtime/cpython/cpython.h"

#include "base/text.h"

#define CODE_BYTES_MAX (16 << 20)
#define LINE_TABLE_MAX (1 << 20)
#define POOL_SIZE (16 << 10) /* as in internal/pycore_obmalloc.h */

/* PyASCIIObject.state and its bit fields kind, compact and ascii, in cpython/unicodeobject.h. */
#define STRING_STATE 32
#define STRING_WIDTH(state) ((state) >> 2 & 7)
#define STRING_IS_COMPACT(state) ((state) >> 5 & 1)
#define STRING_IS_ASCII(state) ((state) >> 6 & 1)

/* _PyCodeLocationInfoKind, cpython/code.h. The kinds from 0 to 9 stay on the same line. */
enum entry_kind {
	/* ONE_LINE0; ONE_LINE1 and ONE_LINE2 advance by one line and by two. */
	ENTRY_SAME_LINE = 10,
	ENTRY_NO_COLUMNS = 13, /* this kind and the next advance by a signed varint */
	ENTRY_LONG,
	ENTRY_NO_LINE,
};

/* Consecutive code units that have the same line. */
struct line_run {
	uint32_t end; /* the code unit after it */
	uint32_t line;
};

/*
 * The length of a str or bytes. It is put in a variable because MIN() would read the target twice.
 */
static size_t length_of(const struct memory_view *memory, uint64_t object, size_t limit)
{
	uint64_t length = memory_number(memory, object + PYTHON_LENGTH, 8);

	return MIN(length, limit);
}

char *python_string(const struct memory_view *memory, uint64_t address, size_t limit)
{
	const struct cpython *python = memory->process->instance;
	uint64_t length = length_of(memory, address, limit);
	unsigned int state = memory_number(memory, address + STRING_STATE, 1);
	size_t width = STRING_WIDTH(state);
	uint64_t data = address + python->version.unicode_data;
	g_autofree uint8_t *units = NULL;
	GString *text;

	if (width != 1 && width != 2 && width != 4)
		return NULL;
	/*
	 * A compact string's characters follow its header, which is shorter for ASCII. An instance
	 * of a subclass is not compact, and has a pointer to them there: PyUnicodeObject.data.
	 */
	if (!STRING_IS_COMPACT(state))
		data = memory_number(memory, data, 8);
	else if (STRING_IS_ASCII(state))
		data = address + python->version.ascii_data;
	units = g_malloc(length * width + 1);
	if (!memory_read(memory, units, data, length * width))
		return NULL;
	text = g_string_sized_new(length);
	for (size_t i = 0; i < length; i++) {
		gunichar character = 0;

		memcpy(&character, units + i * width, width);
		/* Python holds the bytes of a file name that are not UTF-8 as lone surrogates. */
		if (!character || !g_unichar_validate(character))
			character = 0xfffd;
		g_string_append_unichar(text, character);
	}
	return g_string_free(text, FALSE);
}

/*
 * Decodes what write_signed_varint() in internal/pycore_code.h wrote: six bits in each byte, lowest
 * first, with bit 6 set in all but the last byte. The lowest bit of the value is its sign.
 */
static uint32_t signed_varint(const uint8_t *at, const uint8_t *end)
{
	uint32_t value = 0;

	for (int shift = 0; at < end && shift < 32; shift += 6) {
		value |= (uint32_t)(*at & 63) << shift;
		if (!(*at++ & 64))
			break;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

/* The columns of an entry that lies on one line: write_location_info_short_form() and the next. */
static void add_columns(struct landmarks *landmarks, uint32_t line, const uint8_t *entry,
			const uint8_t *end)
{
	unsigned int kind = ENTRY_KIND(*entry);

	if (kind < ENTRY_SAME_LINE && end - entry > 1) {
		uint8_t start = kind * 8 + (entry[1] >> 4 & 7);

		landmarks_add_span(landmarks, line, start, start + (entry[1] & 15));
	} else if (kind < ENTRY_NO_COLUMNS && end - entry > 2) {
		landmarks_add_span(landmarks, line, entry[1], entry[2]);
	}
}

/* Takes a landmark from a line in each stretch of the table, so that they cover the function. */
static GArray *decode_lines(const uint8_t *at, const uint8_t *end, uint32_t line,
			    struct landmarks *landmarks)
{
	size_t stretch = (end - at) / (LANDMARKS_MAX - 1) + 1, passed = stretch;
	uint32_t marked_line = line;
	GArray *runs = g_array_new(FALSE, FALSE, sizeof(struct line_run));
	struct line_run run = {};

	for (; at < end; at++, passed++) {
		unsigned int kind = ENTRY_KIND(*at);
		uint64_t marks = landmarks->count;
		uint32_t shown;

		if (!(*at & ENTRY_START))
			continue;
		if (kind == ENTRY_NO_COLUMNS || kind == ENTRY_LONG)
			line += signed_varint(at + 1, end);
		else if (kind > ENTRY_SAME_LINE && kind != ENTRY_NO_LINE)
			line += kind - ENTRY_SAME_LINE;
		shown = kind == ENTRY_NO_LINE || line > INT32_MAX ? 0 : line;
		if (shown > marked_line && passed >= stretch)
			add_columns(landmarks, shown, at, end);
		if (landmarks->count > marks) {
			marked_line = shown;
			passed = 0;
		}
		if (run.end && shown != run.line)
			g_array_append_val(runs, run);
		run = (struct line_run){ run.end + ENTRY_UNITS(*at), shown };
	}
	return g_array_append_val(runs, run);
}

static GArray *read_lines(const struct memory_view *memory, uint64_t table, uint32_t first_line,
			  struct landmarks *landmarks)
{
	size_t size = length_of(memory, table, LINE_TABLE_MAX);
	g_autofree uint8_t *bytes = g_malloc(size + 1);

	if (!memory_read(memory, bytes, table + BYTES_DATA, size))
		size = 0;
	return decode_lines(bytes, bytes + size, first_line, landmarks);
}

uint32_t python_code_line(const struct python_code *code, uint64_t unit)
{
	const struct line_run *runs = (const struct line_run *)code->lines->data;
	guint low = 0, high = code->lines->len;

	while (low < high) {
		guint middle = (low + high) / 2;

		if (runs[middle].end <= unit)
			low = middle + 1;
		else
			high = middle;
	}
	return low < code->lines->len ? runs[low].line : 0;
}

static void code_free(void *data)
{
	struct python_code *code = data;

	g_free((char *)code->function.name);
	g_free((char *)code->function.file);
	g_array_unref(code->lines);
	g_free(code);
}

/*
 * Whether the object that the probe has just fetched is still in use. A freed object keeps most of
 * its fields, but its first word, PyObject.ob_refcnt, becomes 0 or the allocator's pointer to the
 * next free block. Such a pointer is too large for a count, or else lies in the object's own pool.
 */
static bool is_alive(const struct vmtop_probe *probe, uint64_t address)
{
	uint64_t count = vmtop_field(probe, 0);

	return count && count <= UINT32_MAX && count / POOL_SIZE != address / POOL_SIZE;
}

/* Fetches a code object for vmtop_field(). False unless it is the one that the sample saw. */
static bool fetch_code(struct vmtop_probe *probe, const struct cpython *python, uint64_t address,
		       uint32_t fingerprint)
{
	return vmtop_python_fingerprint(probe, python->config, address) == fingerprint &&
	       is_alive(probe, address);
}

static struct python_code *read_code(struct memory_view *memory, uint64_t address,
				     uint32_t fingerprint)
{
	const struct cpython *python = memory->process->instance;
	static struct vmtop_probe probe;
	struct python_code *code;
	uint32_t line;

	probe.reader = memory;
	if (!fetch_code(&probe, python, address, fingerprint))
		return NULL;
	line = vmtop_field(&probe, python->config->layout.first_line);
	code = g_new(struct python_code, 1);
	*code = (struct python_code){
		.address = address,
		.fingerprint = fingerprint,
		.function = { .name = python_string(memory,
						    vmtop_field(&probe, PYTHON_CODE_QUALIFIED_NAME),
						    TEXT_NAME_MAX),
			      .file = python_string(memory, vmtop_field(&probe, PYTHON_CODE_FILE),
						    PROFILE_PATH_MAX),
			      .line = line,
			      .landmarks = &code->landmarks },
		.length = vmtop_field(&probe, PYTHON_LENGTH),
	};
	code->lines =
		read_lines(memory, vmtop_field(&probe, PYTHON_CODE_LINES), line, &code->landmarks);
	python_identify(MEMORY_NOW(memory->process), address, &code->function);
	/* If the object was freed meanwhile, the strings that were read may be another's. */
	if (code->function.name && code->function.file &&
	    fetch_code(&probe, python, address, fingerprint))
		return code;
	code_free(code);
	return NULL;
}

static guint code_hash(const void *code)
{
	return ((const struct python_code *)code)->fingerprint;
}

static gboolean code_equal(const void *left, const void *right)
{
	const struct python_code *a = left, *b = right;

	return a->address == b->address && a->fingerprint == b->fingerprint;
}

GHashTable *python_codes_new(void)
{
	return g_hash_table_new_full(code_hash, code_equal, code_free, NULL);
}

const struct python_code *python_code_find(const struct memory_view *at_sample, uint64_t address,
					   uint32_t fingerprint)
{
	struct cpython *python = at_sample->process->instance;
	struct python_code *code =
		g_hash_table_lookup(python->codes, &(struct python_code){ address, fingerprint });

	if (code)
		return code;
	/*
	 * Cached blocks of different ages could mix a freed object with the one that replaced it.
	 */
	code = read_code(MEMORY_WITH_CACHING(at_sample, MEMORY_UNCACHED), address, fingerprint);
	if (!code)
		return NULL;
	g_hash_table_add(python->codes, code);
	python->code_bytes += sizeof(*code) + strlen(code->function.name) +
			      strlen(code->function.file) +
			      code->lines->len * sizeof(struct line_run);
	return code;
}

void python_codes_trim(struct cpython *python)
{
	if (python->code_bytes < CODE_BYTES_MAX)
		return;
	g_hash_table_remove_all(python->codes);
	python->code_bytes = 0;
}
