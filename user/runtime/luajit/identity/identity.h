/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells a prototype from others of its chunk name and first line, and knows it when reloaded. */
#ifndef LUAJIT_IDENTITY_IDENTITY_H
#define LUAJIT_IDENTITY_IDENTITY_H

#include "runtime/luajit/proto.h"

/* instructions.c: a hash of the bytecode as it was compiled. The prototype must have its bytes. */
uint64_t lj_hash_instructions(const struct lj_view *lua, const struct lj_proto *proto);

/* fingerprint.c: as in struct function. 0 if any part of the prototype cannot be read. */
uint64_t lj_fingerprint(const struct lj_view *lua, const struct lj_proto *proto);

/* fingerprint.c: a hash of which variables stripped code captures. 0 if it is not stripped. */
uint16_t lj_hash_captures(const struct lj_layout *layout, const struct lj_proto *proto);

/* twins.c: isdead() of lj_gc.h. @white is the VM's GCState.currentwhite, or 0 if it is unknown. */
bool lj_is_dead(const struct lj_view *lua, uint64_t object, uint8_t white);

/* twins.c: how many functions before this one in its chunk have its line and its fingerprint. */
unsigned int lj_count_twins_before(const struct lj_view *lua, const struct lj_proto *proto,
				   uint8_t white);

/* variants.c: what has been learnt of the prototypes of one build in a process. */
struct lj_variants *lj_variants_new(void);
void lj_variants_free(struct lj_variants *variants);

/* variants.c: gives a new prototype's function its fingerprint and twin. */
void lj_identify(const struct lj_view *at_sample, struct lj_variants *variants,
		 struct lj_proto *proto);

/* variants.c: whether other code with the very same header has taken a prototype's address. */
bool lj_was_swapped(const struct lj_view *at_sample, struct lj_variants *variants,
		    struct lj_proto *proto);

#endif
