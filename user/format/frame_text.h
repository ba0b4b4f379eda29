/* SPDX-License-Identifier: GPL-2.0-only */
/* Frames and stacks as other tools spell them. */
#ifndef FORMAT_FRAME_TEXT_H
#define FORMAT_FRAME_TEXT_H

#include "profile/profile.h"

/* The function that "file.lua:name", "file.lua:firstline", a marker or a bare name stands for. */
uint32_t function_from_text(struct profile *profile, const char *text);

/*
 * Sets the stack in @labels to @frames, which are root first, and adds the flags that they imply.
 * A stack past PROFILE_MAX_FRAMES loses its middle.
 */
void labels_set_stack(struct profile *profile, struct labels *labels, const uint32_t *frames,
		      size_t count);

/* Turns "root;...;leaf" into stacks, remembering the frames that it has seen. */
struct stack_parser;

struct stack_parser *stack_parser_new(struct profile *profile);
void stack_parser_free(struct stack_parser *parser);

typedef struct stack_parser stack_parser_t;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(stack_parser_t, stack_parser_free)

/* As labels_set_stack(). Overwrites @text. */
void stack_parser_parse(struct stack_parser *parser, char *text, struct labels *labels);

/* The state whose key, such as "G", is @text, or STATE_UNKNOWN. */
uint8_t state_from_key(const char *text);

#endif
