// SPDX-License-Identifier: GPL-2.0-only
/*
 * Prototypes and their line tables.
 *
 * A prototype is the compiled form of a Lua function, which all of its closures share. It is one
 * block of GCproto.sizept bytes, laid out by fs_finish() in lj_parse.c:
 *
 *   GCproto | bytecode | objects | numbers | upvalues | lineinfo | uvinfo | varinfo
 *                                ^ GCproto.k
 *
 * So one read copies all that naming needs. The last three parts are missing from stripped
 * bytecode. Copies are cached by address. The collector may free a prototype and put another at the
 * same address, so each lookup reads the header again and compares it with the copy's.
 */
#include "runtime/luajit/proto.h"

#include "profile/variant.h"
#include "runtime/luajit/identity/identity.h"
#include "runtime/luajit/zones/plan.h"

#include <string.h>

#define PROTO_SIZE_MAX (16 << 20)
#define PROTO_LIFE_NS (5 * NSEC_PER_SEC) /* how long an unused copy is kept */
#define CACHE_SIZE_MAX (32 << 20)
#define SEARCH_BACK_MAX (256 << 10) /* bytes searched from an instruction for its header */
#define SOURCE_SHOWN 40		    /* characters of a chunk that has no name */
#define PROTO_ALIGNMENT 8ULL	    /* of the block, and of GCproto.k within it */

/*
 * GCproto.firstline of a builtin that is written in Lua, whose chunk name is the builtin's name:
 * lib_read_lfunc() in lj_lib.c.
 */
#define BUILTIN_LINE UINT32_MAX

struct lj_protos {
	GTree *by_address;
	GPtrArray *replaced; /* a sample may still point at these */
	bool has_replaced;   /* a prototype has been found where another was before */
	size_t size;	     /* of all the copies */
	struct lj_variants *variants;
};

static void proto_free(void *data)
{
	struct lj_proto *proto = data;

	g_free((char *)proto->function.name);
	g_free((char *)proto->function.file);
	g_free(proto->bytes);
	lj_zone_plan_free(proto->zone_plan);
	g_free(proto);
}

static int compare_addresses(const void *a, const void *b, void *unused)
{
	return a < b ? -1 : a > b;
}

struct lj_protos *lj_protos_new(void)
{
	struct lj_protos *protos = g_new0(struct lj_protos, 1);

	protos->by_address = g_tree_new_full(compare_addresses, NULL, NULL, proto_free);
	protos->replaced = g_ptr_array_new_with_free_func(proto_free);
	protos->variants = lj_variants_new();
	return protos;
}

void lj_protos_free(struct lj_protos *protos)
{
	g_tree_unref(protos->by_address);
	g_ptr_array_unref(protos->replaced);
	lj_variants_free(protos->variants);
	g_free(protos);
}

static void retire(struct lj_protos *protos, struct lj_proto *proto)
{
	g_tree_steal(protos->by_address, GSIZE_TO_POINTER(proto->address));
	g_ptr_array_add(protos->replaced, proto);
}

void lj_protos_trim(struct lj_protos *protos)
{
	g_autoptr(GPtrArray) unused = g_ptr_array_new();
	bool full = protos->size >= CACHE_SIZE_MAX;
	uint64_t now = monotonic_ns();

	protos->size = 0;
	for (GTreeNode *node = g_tree_node_first(protos->by_address); node;
	     node = g_tree_node_next(node)) {
		struct lj_proto *proto = g_tree_node_value(node);

		if (full || now - proto->used_ns > PROTO_LIFE_NS)
			g_ptr_array_add(unused, proto);
		else if (proto->bytes)
			protos->size += proto->is.size;
	}
	for (guint i = 0; i < unused->len; i++)
		retire(protos, unused->pdata[i]);
	g_ptr_array_set_size(protos->replaced, 0);
}

/* Decodes a GCproto. False unless its sizes and pointers agree with its own address. */
static bool parse_header(const struct lj_layout *layout, const uint8_t *header, uint64_t address,
			 struct lj_proto_identity *is)
{
	uint8_t padded[LJ_PROTO_SIZE_MAX + sizeof(uint64_t)] = {};
	uint64_t code_end;

	if (header[LJ_OBJECT_TYPE(layout)] != LJ_PROTO)
		return false;
	header = memcpy(padded, header, LJ_PROTO_SIZE(layout));
	*is = (struct lj_proto_identity){
		.constants = lj_ref(layout, lj_load(header + LJ_PROTO_CONSTANTS(layout))),
		.chunk_name = lj_ref(layout, lj_load(header + LJ_PROTO_CHUNK_NAME(layout))),
		.lines = lj_ref(layout, lj_load(header + LJ_PROTO_LINES(layout))),
		.upvalue_names = lj_ref(layout, lj_load(header + LJ_PROTO_UPVALUE_NAMES(layout))),
		.local_names = lj_ref(layout, lj_load(header + LJ_PROTO_LOCAL_NAMES(layout))),
		.instructions = lj_load(header + LJ_PROTO_INSTRUCTIONS(layout)),
		.objects = lj_load(header + LJ_PROTO_OBJECT_COUNT(layout)),
		.size = lj_load(header + LJ_PROTO_TOTAL_SIZE(layout)),
		.first_line = lj_load(header + LJ_PROTO_FIRST_LINE(layout)),
		.line_count = lj_load(header + LJ_PROTO_LINE_COUNT(layout)),
		.parameters = header[LJ_PROTO_PARAMETERS(layout)],
		.frame_size = header[LJ_PROTO_FRAME_SIZE(layout)],
	};
	/* The bytecode and the object constants fill the space up to k, but for padding. */
	code_end = address + LJ_PROTO_SIZE(layout) + LJ_INSTRUCTION_SIZE * is->instructions +
		   (uint64_t)LJ_REF_SIZE(layout) * is->objects;
	return is->instructions && is->constants - code_end < PROTO_ALIGNMENT &&
	       is->constants - address <= is->size;
}

/* Reloaded code can have the same shape at the same addresses, and differ only in its name. */
bool lj_proto_read_identity(const struct lj_view *lua, uint64_t address,
			    struct lj_proto_identity *is)
{
	const struct lj_layout *layout = lua->layout;
	uint8_t header[LJ_PROTO_SIZE_MAX], string[LJ_STRING_HEADER_MAX];

	if (!memory_read(lua->memory, header, address, LJ_PROTO_SIZE(layout)) ||
	    !parse_header(layout, header, address, is))
		return false;
	if (!memory_read(lua->memory, string, is->chunk_name, layout->string_data) ||
	    string[LJ_OBJECT_TYPE(layout)] != LJ_STRING)
		return false;
	memcpy(&is->name_length, string + layout->string_length, sizeof(is->name_length));
	/* GCstr.hash comes just before GCstr.len in every build. */
	memcpy(&is->name_hash, string + layout->string_length - sizeof(is->name_hash),
	       sizeof(is->name_hash));
	return memory_read(lua->memory, is->name_head, is->chunk_name + layout->string_data,
			   MIN(is->name_length, sizeof(is->name_head)));
}

/*
 * A chunk that was loaded from a string has its source for a name. Its first line is shown, with a
 * hash of the rest to tell apart chunks that start alike.
 */
static char *describe_source(const char *source)
{
	const char *start = source + strspn(source, " \t\r\n");
	g_autofree char *line = g_strndup(start, MIN(strcspn(start, "\r\n"), SOURCE_SHOWN));
	bool is_whole = !strcmp(line, start);

	/* Views shorten a file's name to the part after its last slash, and this is no file. */
	g_strdelimit(line, "/", '|');
	if (is_whole)
		return g_strdup_printf("[string \"%s\"]", line);
	return g_strdup_printf("[string \"%s...\" %04x]", line, g_str_hash(source) & 0xffff);
}

static bool describe(const struct lj_view *lua, struct lj_proto *proto)
{
	const struct lj_proto_identity *is = &proto->is;
	g_autofree char *chunk = lj_string(lua, is->chunk_name, PROFILE_PATH_MAX - 1);

	if (!chunk)
		return false;
	if (is->first_line == BUILTIN_LINE) {
		proto->function =
			(struct function){ g_steal_pointer(&chunk), .kind = FUNCTION_BUILTIN };
		return true;
	}
	proto->function.line = is->first_line;
	/* "@" starts a file's name and "=" a label: see lj_debug_shortname() in lj_debug.c. */
	proto->function.file =
		*chunk == '@' || *chunk == '=' ? g_strdup(chunk + 1) : describe_source(chunk);
	return true;
}

/* A stripped function has no first line to be shown by, so the start of its variant stands in. */
static char *stand_in_name(const struct lj_proto *proto)
{
	if (proto->is.lines)
		return NULL;
	if (!proto->function.fingerprint)
		return g_strdup("function#unknown");
	return g_strdup_printf("function#" VARIANT_HEAD_FORMAT,
			       variant_head(function_variant(&proto->function)));
}

bool lj_proto_is_there(const struct lj_view *lua, const struct lj_proto *proto)
{
	struct lj_proto_identity now;

	return lj_proto_read_identity(lua, proto->address, &now) &&
	       !memcmp(&now, &proto->is, sizeof(now));
}

static bool read_bytes(const struct lj_view *lua, struct lj_proto *proto)
{
	if (proto->is.size > PROTO_SIZE_MAX)
		return false;
	proto->bytes = g_malloc(proto->is.size);
	if (!memory_read(lua->memory, proto->bytes, proto->address, proto->is.size) ||
	    !lj_proto_is_there(lua, proto))
		g_clear_pointer(&proto->bytes, g_free);
	return proto->bytes;
}

bool lj_proto_copy(const struct lj_view *lua, uint64_t address, struct lj_proto *copy)
{
	*copy = (struct lj_proto){ address, address + LJ_PROTO_SIZE(lua->layout) };
	return lj_proto_read_identity(lua, address, &copy->is) && read_bytes(lua, copy);
}

/*
 * The header may be a copy from the sample, while the body is read later from the process. So the
 * body is kept only if the process still has the same header.
 */
static void read_body(const struct lj_view *at_sample, struct lj_proto *proto)
{
	const struct lj_view *lua = LJ_VIEW(MEMORY_WITHOUT_COPIES(at_sample->memory));
	struct lj_protos *protos = lua->state->protos;

	if (proto->is.size > PROTO_SIZE_MAX || protos->size >= CACHE_SIZE_MAX)
		return;
	if (read_bytes(lua, proto))
		protos->size += proto->is.size;
	else
		luajit_note_churn(lua);
}

/* The cached prototype that starts last, at or before an address. */
static struct lj_proto *cached_before(struct lj_protos *protos, uint64_t address)
{
	GTreeNode *after = g_tree_upper_bound(protos->by_address, GSIZE_TO_POINTER(address));
	GTreeNode *node =
		after ? g_tree_node_previous(after) : g_tree_node_last(protos->by_address);

	return node ? g_tree_node_value(node) : NULL;
}

static struct lj_proto *load(const struct lj_view *lua, uint64_t address,
			     const struct lj_proto_identity *is)
{
	struct lj_proto *proto = g_new0(struct lj_proto, 1), *old;
	struct lj_protos *protos = lua->state->protos;

	proto->address = address;
	proto->entry = address + LJ_PROTO_SIZE(lua->layout);
	proto->is = *is;
	if (!describe(lua, proto)) {
		proto_free(proto);
		return NULL;
	}
	read_body(lua, proto);
	if (proto->function.kind == FUNCTION_SOURCE) {
		lj_identify(lua, protos->variants, proto);
		proto->function.name = stand_in_name(proto);
	}
	if (proto->function.file && *proto->function.file != '[')
		lj_proto_find_landmarks(lua, proto);
	/* Any cached prototype that overlaps this one has been freed. */
	while ((old = cached_before(protos, address + is->size - 1)) &&
	       old->address + old->is.size > address) {
		retire(protos, old);
		protos->has_replaced = true;
		luajit_note_churn(lua);
	}
	g_tree_insert(protos->by_address, GSIZE_TO_POINTER(address), proto);
	return proto;
}

struct lj_proto *lj_proto_at(const struct lj_view *lua, uint64_t address)
{
	struct lj_protos *protos = lua->state->protos;
	struct lj_proto *proto = g_tree_lookup(protos->by_address, GSIZE_TO_POINTER(address));
	struct lj_proto_identity is;

	/*
	 * It has been freed since the sample, as everything is when the VM closes. The cached copy
	 * is still the best answer, unless this process is known to reuse the addresses of its
	 * code.
	 */
	if (!lj_proto_read_identity(lua, address, &is))
		return protos->has_replaced ? NULL : proto;
	if (!proto || memcmp(&is, &proto->is, sizeof(is)) != 0 ||
	    lj_was_swapped(lua, protos->variants, proto))
		proto = load(lua, address, &is);
	if (proto)
		proto->used_ns = lua->memory->moment_ns;
	return proto;
}

bool lj_proto_has_instruction(const struct lj_proto *proto, uint64_t instruction)
{
	return proto && instruction >= proto->entry &&
	       (instruction - proto->entry) / LJ_INSTRUCTION_SIZE < proto->is.instructions;
}

/*
 * Nothing points from an instruction to its prototype, but the header lies just before the
 * bytecode. So if no cached prototype has the instruction, search backwards for a header.
 */
struct lj_proto *lj_proto_around(const struct lj_view *lua, uint64_t instruction)
{
	struct lj_proto *proto = cached_before(lua->state->protos, instruction);
	uint64_t last = (instruction - LJ_PROTO_SIZE(lua->layout)) & ~(PROTO_ALIGNMENT - 1);

	if (lj_proto_has_instruction(proto, instruction)) {
		proto = lj_proto_at(lua, proto->address);
		if (lj_proto_has_instruction(proto, instruction))
			return proto;
	}
	for (uint64_t back = 0; back < SEARCH_BACK_MAX; back += PROTO_ALIGNMENT) {
		uint8_t type;

		if (!memory_read(lua->memory, &type, last - back + LJ_OBJECT_TYPE(lua->layout), 1))
			break;
		proto = type == LJ_PROTO ? lj_proto_at(lua, last - back) : NULL;
		if (proto)
			return lj_proto_has_instruction(proto, instruction) ? proto : NULL;
	}
	return NULL;
}

uint32_t lj_proto_position(const struct lj_proto *proto, uint64_t instruction)
{
	if (!lj_proto_has_instruction(proto, instruction))
		return 0;
	return (instruction - proto->entry) / LJ_INSTRUCTION_SIZE;
}

const uint8_t *lj_proto_bytes(const struct lj_proto *proto, uint64_t address, size_t *size)
{
	uint64_t offset = address - proto->address;

	if (!proto->bytes || offset >= proto->is.size)
		return NULL;
	*size = proto->is.size - offset;
	return proto->bytes + offset;
}

static bool read_number(const struct lj_proto *proto, uint64_t address, size_t width,
			uint64_t *number)
{
	size_t size;
	const uint8_t *bytes = lj_proto_bytes(proto, address, &size);

	*number = 0;
	if (!bytes || size < width)
		return false;
	memcpy(number, bytes, width);
	return true;
}

uint32_t lj_proto_instruction(const struct lj_proto *proto, uint32_t position)
{
	uint64_t instruction = 0;

	if (position < proto->is.instructions)
		read_number(proto, proto->entry + LJ_INSTRUCTION_SIZE * position,
			    LJ_INSTRUCTION_SIZE, &instruction);
	return instruction;
}

/* GCproto's k points between the objects, which are counted downwards, and the numbers. */
uint64_t lj_proto_object(const struct lj_layout *layout, const struct lj_proto *proto,
			 uint32_t index)
{
	size_t width = LJ_REF_SIZE(layout);
	uint64_t object = 0;

	if (index < proto->is.objects)
		read_number(proto, proto->is.constants - width * (index + 1), width, &object);
	return object;
}

uint64_t lj_proto_number(const struct lj_proto *proto, uint32_t index)
{
	uint64_t slot;

	read_number(proto, proto->is.constants + LJ_SLOT_SIZE * index, LJ_SLOT_SIZE, &slot);
	return slot;
}

uint32_t lj_read_uleb128(const uint8_t **at, const uint8_t *end)
{
	uint32_t number = 0;

	for (unsigned int shift = 0; *at < end && shift < 32; shift += 7) {
		uint8_t byte = *(*at)++;

		number |= (uint32_t)(byte & 0x7f) << shift;
		if (byte < 0x80)
			break;
	}
	return number;
}

/*
 * GCproto.lineinfo has an entry for each instruction after the header: its line less firstline. The
 * entries are as narrow as numline allows. See lj_debug_line() in lj_debug.c.
 */
uint32_t lj_proto_line(const struct lj_proto *proto, uint32_t position)
{
	const struct lj_proto_identity *is = &proto->is;
	size_t width = sizeof(uint32_t);
	uint64_t delta = 0;

	if (!is->lines || position >= is->instructions)
		return 0;
	if (is->line_count <= UINT8_MAX)
		width = sizeof(uint8_t);
	else if (is->line_count <= UINT16_MAX)
		width = sizeof(uint16_t);
	if (position && !read_number(proto, is->lines + width * (position - 1), width, &delta))
		return 0;
	return is->first_line + delta;
}

void lj_proto_set_name(struct lj_proto *proto, const char *name, uint8_t rank)
{
	if (rank <= proto->function.name_rank)
		return;
	g_free((char *)proto->function.name);
	proto->function.name = name ? g_strdup(name) : stand_in_name(proto);
	proto->function.name_rank = rank;
}
