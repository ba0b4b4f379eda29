/* SPDX-License-Identifier: GPL-2.0-only */
/* Copies of a VM's prototypes (GCproto, lj_obj.h), checked against the process at each use. */
#ifndef LUAJIT_PROTO_H
#define LUAJIT_PROTO_H

#include "profile/source/landmarks.h"
#include "runtime/luajit/luajit.h"

#define LJ_SITES_REMEMBERED 4
#define LJ_CHUNK_NAME_HEAD 96 /* with the string's header, this fits in LJ_PINNED_STRING */

#define PROTO_VARARG 0x02 /* in GCproto.flags, lj_obj.h */

/* VARNAME__MAX in lj_debug.h. A lower byte stands alone for a for loop's hidden variable. */
#define FIRST_NAME_BYTE 7

/*
 * The fields that do not change while a prototype lives, and that tell it from a later one at the
 * same address. It is compared with memcmp(), so it has no padding.
 */
struct lj_proto_identity {
	uint64_t constants, chunk_name;		    /* k, chunkname */
	uint64_t lines, upvalue_names, local_names; /* lineinfo, uvinfo, varinfo */
	uint32_t instructions, objects, size;	    /* sizebc, sizekgc, sizept */
	uint32_t first_line, line_count;	    /* firstline, numline */
	uint32_t name_length, name_hash;	    /* chunkname's len and hash */
	uint8_t parameters, frame_size, unused[2];  /* numparams, framesize */
	char name_head[LJ_CHUNK_NAME_HEAD];
};

struct lj_proto {
	uint64_t address;
	uint64_t entry; /* of its bytecode */
	struct lj_proto_identity is;
	uint8_t *bytes; /* all of it; NULL if it was freed before it could be read */
	uint64_t used_ns;
	uint64_t shape, checked_ns; /* see identity/variants.c */

	struct function function; /* its text is the proto's own */
	struct landmarks landmarks;
	unsigned int tries; /* see lj_find_name() */

	uint64_t links_seen[LJ_SITES_REMEMBERED]; /* see lj_leaf_may_be_replaced() */
	unsigned int link_count;

	struct lj_zone_plan *zone_plan; /* or NULL */
};

struct lj_protos *lj_protos_new(void);
void lj_protos_free(struct lj_protos *protos);

/* Frees those not used lately. Until then, every prototype that was given out stays valid. */
void lj_protos_trim(struct lj_protos *protos);

/* The prototype at an address, or the one that has an instruction there; or NULL. */
struct lj_proto *lj_proto_at(const struct lj_view *lua, uint64_t address);
struct lj_proto *lj_proto_around(const struct lj_view *lua, uint64_t instruction);

/* False unless there is a prototype at the address. */
bool lj_proto_read_identity(const struct lj_view *lua, uint64_t address,
			    struct lj_proto_identity *is);

/*
 * Reads a prototype's header and bytes into @copy, past the cache. It gets no function. The caller
 * frees its bytes.
 */
bool lj_proto_copy(const struct lj_view *lua, uint64_t address, struct lj_proto *copy);

/* Whether the view has this prototype's header at its address. */
bool lj_proto_is_there(const struct lj_view *lua, const struct lj_proto *proto);

/* False for NULL. */
bool lj_proto_has_instruction(const struct lj_proto *proto, uint64_t instruction);

/* Instructions are counted from the function's header, which is 0. One out of range gives 0. */
uint32_t lj_proto_position(const struct lj_proto *proto, uint64_t instruction);
uint32_t lj_proto_instruction(const struct lj_proto *proto, uint32_t position);
uint32_t lj_proto_line(const struct lj_proto *proto, uint32_t position);

/* The address of an object constant, or 0; and the slot of a number constant. */
uint64_t lj_proto_object(const struct lj_layout *layout, const struct lj_proto *proto,
			 uint32_t index);
uint64_t lj_proto_number(const struct lj_proto *proto, uint32_t index);

/* Its copy of the bytes at an address in the process, and how many follow in it; or NULL. */
const uint8_t *lj_proto_bytes(const struct lj_proto *proto, uint64_t address, size_t *size);

/* Takes a number from a prototype's debug information, as lj_buf_ruleb128() in lj_buf.c does. */
uint32_t lj_read_uleb128(const uint8_t **at, const uint8_t *end);

/* landmarks.c: gives the prototype's function its landmarks. */
void lj_proto_find_landmarks(const struct lj_view *lua, struct lj_proto *proto);

/*
 * Takes the name only if @rank, an enum lj_name_rank, is higher than that of the present one. NULL
 * says that the function has no name.
 */
void lj_proto_set_name(struct lj_proto *proto, const char *name, uint8_t rank);

#endif
