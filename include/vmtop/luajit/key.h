/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The keys under which the module holds the names of Lua functions. User space works one out when
 * it teaches a name, and a tick does the same to look it up.
 *
 * An address would not do, as the collector reuses it, and nor would a file and a line, which
 * several functions may have at once or in turn. So a key is a hash of what the prototype holds: its
 * whole chunk name, lines, instructions, constants and variables. None of that is an address or
 * changes as it runs, so the key is the same in every process that loads the same code. This is the
 * block that fs_finish() in lj_parse.c lays out:
 *
 *   GCproto | bytecode | objects | numbers | upvalues | lineinfo | uvinfo | varinfo
 *                                ^ GCproto.k
 *
 * The hash is not cryptographic. A target that forges a key only misnames its own samples.
 */
#ifndef VMTOP_LUAJIT_KEY_H
#define VMTOP_LUAJIT_KEY_H

#include <vmtop/luajit/object.h>

/* These bound a key's cost in a tick. The sizes of the parts count, however large they are. */
#define LJ_KEY_PART 256 /* bytes that are hashed of each part, or of each end of a long one */
#define LJ_KEY_OBJECTS 16

struct lj_hashing {
	void *reader;
	const struct lj_layout *layout;
	__u64 hash;
	bool has_failed;
	__u32 part[LJ_KEY_PART / sizeof(__u32)];
};

static inline __u64 lj_key_mix(__u64 hash, __u64 word)
{
	hash = (hash * 0xff51afd7ed558ccdULL + word + 1) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}

/*
 * The VM rewrites loops, iterators and returns to enter or avoid a trace (lj_trace.c, and
 * BC_ISNEXT in vm_x64.dasc), always with another opcode of this range. Some builds resize BC_TNEW.
 */
static inline bool lj_may_be_rewritten(__u32 instruction)
{
	__u32 opcode = LJ_OPCODE(instruction);

	return opcode == LJ_OP_TNEW || (opcode >= LJ_OP_ITERC && opcode <= LJ_OP_JMP);
}

/* @size is at most LJ_KEY_PART. */
static inline void lj_key_add_piece(struct lj_hashing *key, __u64 address, __u32 size, bool is_code)
{
	if (!size || key->has_failed)
		return;
	key->part[(size - 1) / 4] = 0;
	key->has_failed = !vmtop_read(key->reader, key->part, address, size);
	for (__u32 i = 0; i * 4 < size; i++)
		if (!is_code || !lj_may_be_rewritten(key->part[i]))
			key->hash = lj_key_mix(key->hash, key->part[i]);
}

static inline void lj_key_add_part(struct lj_hashing *key, __u64 address, __u64 size, bool is_code)
{
	key->hash = lj_key_mix(key->hash, size);
	lj_key_add_piece(key, address, size < LJ_KEY_PART ? size : LJ_KEY_PART, is_code);
	if (size > LJ_KEY_PART)
		lj_key_add_piece(key, address + size - LJ_KEY_PART, LJ_KEY_PART, is_code);
}

/* A string counts by its text, as LuaJIT seeds its own hashes anew in each run; others by type. */
static inline void lj_key_add_object(struct lj_hashing *key, __u64 object)
{
	const struct lj_layout *layout = key->layout;
	__u8 type = vmtop_read_number(key->reader, object + LJ_OBJECT_TYPE(layout), 1);

	key->hash = lj_key_mix(key->hash, type);
	key->has_failed |= !type;
	if (type == LJ_STRING)
		lj_key_add_part(key, object + layout->string_data,
				vmtop_read_number(key->reader, object + layout->string_length, 4),
				false);
}

/* Returns 0 if a part cannot be read. @proto is a copy of the GCproto at @address. */
static inline __u64 lj_proto_key(void *reader, const struct lj_layout *layout, __u64 address,
				 const __u8 *proto)
{
	__u64 constants = lj_ref(layout, lj_load(proto + LJ_PROTO_CONSTANTS(layout)));
	__u64 lines = lj_ref(layout, lj_load(proto + LJ_PROTO_LINES(layout)));
	__u32 instructions = lj_load(proto + LJ_PROTO_INSTRUCTIONS(layout));
	__u32 objects = lj_load(proto + LJ_PROTO_OBJECT_COUNT(layout));
	__u32 numbers = lj_load(proto + LJ_PROTO_NUMBER_COUNT(layout));
	__u32 size = lj_load(proto + LJ_PROTO_TOTAL_SIZE(layout));
	struct lj_hashing key = { reader, layout, size };

	/* This word holds both firstline and numline. */
	key.hash = lj_key_mix(key.hash, lj_load(proto + LJ_PROTO_FIRST_LINE(layout)));
	key.hash = lj_key_mix(key.hash, proto[LJ_PROTO_PARAMETERS(layout)]);
	lj_key_add_object(&key, lj_ref(layout, lj_load(proto + LJ_PROTO_CHUNK_NAME(layout))));
	/* The first instruction is the function's header, which is rewritten too. */
	lj_key_add_part(&key, address + LJ_PROTO_SIZE(layout) + 4, 4 * (instructions - 1ULL), true);
	for (__u64 i = 1; i <= objects && i <= LJ_KEY_OBJECTS; i++)
		lj_key_add_object(&key,
				  vmtop_read_number(reader, constants - i * LJ_REF_SIZE(layout),
						    LJ_REF_SIZE(layout)));
	/* The padding after the upvalues is never written, so it is left out. */
	lj_key_add_part(&key, constants,
			8ULL * numbers + 2ULL * proto[LJ_PROTO_UPVALUE_COUNT(layout)], false);
	if (lines)
		lj_key_add_part(&key, lines, address + size - lines, false);
	return key.has_failed ? 0 : key.hash;
}

/*
 * The key of one copy of a function, in a process and its forks. It tells apart functions that are
 * alike in all but their names, as two on one line or in a stripped chunk can be.
 */
static inline __u64 lj_key_at(__u64 key, __u64 address)
{
	return lj_key_mix(key, address);
}

#endif
