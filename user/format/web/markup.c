// SPDX-License-Identifier: GPL-2.0-only
/* Escaping for SVG and HTML, and the colours of states. */
#include "format/web/web.h"

#include "profile/label.h"

void markup_printf(FILE *out, const char *format, ...)
{
	g_autofree char *text = NULL;
	va_list arguments;

	va_start(arguments, format);
	text = g_markup_vprintf_escaped(format, arguments);
	va_end(arguments);
	/* U+FFFE and U+FFFF are valid UTF-8, but XML forbids them, so they become U+FFFD. */
	for (char *at = text; (at = strstr(at, "\xef\xbf")); at += 2)
		if ((unsigned char)at[2] > 0xbd)
			at[2] = '\xbd';
	fputs(text, out);
}

const char *part_name(unsigned int part)
{
	return part == PART_WAITING ? "Waiting" : state_name(part);
}

const char *part_colour(unsigned int part)
{
	static const char *const colours[PARTS] = {
		[VMTOP_COMPILED] = "#7fd196", [VMTOP_INTERPRETED] = "#f6d05f",
		[VMTOP_C] = "#72cbe0",	      [VMTOP_GC] = "#f4877e",
		[VMTOP_COMPILER] = "#d39df0", [VMTOP_HOST] = "#93a9ee",
		[STATE_UNKNOWN] = "#f7b577",  [PART_WAITING] = "#c9ced6",
	};

	return colours[part];
}

unsigned int main_part(const struct tally *tally)
{
	unsigned int most = 0;

	for (unsigned int part = 1; part < PARTS; part++)
		if (part_value(tally, part) > part_value(tally, most))
			most = part;
	return most;
}

void file_colour(const struct function *function, char colour[COLOUR_SIZE])
{
	uint64_t shade = row_id_of_text(0, *function->file ? function->file : function->name);

	g_snprintf(colour, COLOUR_SIZE, "#f7%02x%02x", 0xa0 + (int)(shade % 0x40),
		   0x60 + (int)(shade / 0x40 % 0x30));
}

void markup_write_parts(FILE *out, const struct tally *tally, double percent_wide, int y,
			int height)
{
	double x = 0;

	for (unsigned int part = 0; part < PARTS; part++) {
		double width = percent(part_value(tally, part), tally->value) * percent_wide / 100;

		if (width >= 0.05)
			fprintf(out,
				"<rect x=\"%.2f%%\" y=\"%d\" width=\"%.2f%%\" height=\"%d\" fill=\"%s\"/>",
				x, y, width, height, part_colour(part));
		x += width;
	}
}
