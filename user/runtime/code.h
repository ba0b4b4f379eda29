/* SPDX-License-Identifier: GPL-2.0-only */
/* The machine code that a runtime's compiler has made, as list_code of struct runtime gives it. */
#ifndef RUNTIME_CODE_H
#define RUNTIME_CODE_H

#include "profile/profile.h"

enum code_fit {
	CODE_EXACT,
	CODE_APPROXIMATE, /* it is of the function, or of code that runs soon after that */
	CODE_WHOLE,	  /* it is of the function, or of any that was inlined there */
};

/* Addresses at which a sample belongs to one innermost function. */
struct code_piece {
	uint64_t start, end;
	const struct function *function;
	enum code_fit fit;
};

struct code_request {
	bool from_start; /* list what earlier calls have listed too */
	/* Samples have the address of the instruction to be charged, and not of the next one. */
	bool is_precise;
	uint64_t deadline_ns;
	/* @pieces are in order and do not overlap. Their functions last until this returns. */
	void (*take)(void *client, const struct code_piece *pieces, unsigned int count);
	void *client;
};

#endif
