/* SPDX-License-Identifier: GPL-2.0-only */
/* What SVG and HTML share: escaping, embedded assets and the colours of states. */
#ifndef FORMAT_WEB_MARKUP_H
#define FORMAT_WEB_MARKUP_H

#include "profile/tally.h"

#include <stdio.h>

/* Defines the string @name, with the content of a file. */
#define EMBED_TEXT(name, path)                                                                     \
	__asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");    \
	extern const char(name)[]

/* As fprintf(), with every argument escaped. */
void markup_printf(FILE *out, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Of the parts that part_value() gives. */
const char *part_name(unsigned int part);
const char *part_colour(unsigned int part);

/* Side by side, as rectangles that fill @percent_wide of their container. */
void markup_write_parts(FILE *out, const struct tally *tally, double percent_wide, int y,
			int height);

#endif
