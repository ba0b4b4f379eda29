// SPDX-License-Identifier: GPL-2.0-only
#include "process/symbols.h"

#include <stdlib.h>
#include <string.h>

/* The file gives no sizes. An address further than this from a symbol is in code loaded later. */
#define FUNCTION_MAX (128 << 10)

struct kallsyms {
	GArray *symbols;
	GStringChunk *texts;
};

/* A line has ADDRESS TYPE NAME, and for a module also a tab and [MODULE]. */
static void add_line(struct kallsyms *kallsyms, char *line)
{
	struct kernel_symbol symbol = { strtoull(line, &line, 16), .module = KERNEL_NAME };
	char *name = line + 3, *module;

	/* The padding before each function has a symbol too, and is never run. */
	if (!symbol.address || strlen(line) < 4 || g_str_has_prefix(name, "__pfx_"))
		return;
	module = strchr(g_strchomp(name), '\t');
	if (module) {
		*module++ = '\0';
		symbol.module = g_string_chunk_insert_const(kallsyms->texts, module);
	}
	if (strchr("tTwW", line[1]) && strcmp(name, "_etext") != 0 &&
	    strcmp(name, "_einittext") != 0)
		symbol.name = g_string_chunk_insert(kallsyms->texts, name);
	g_array_append_val(kallsyms->symbols, symbol);
}

/* Of the symbols at one address the highest is used: a function, and not __entry_text_start. */
static int rank(const struct kernel_symbol *symbol)
{
	if (!symbol->name)
		return 0;
	return strstr(symbol->name, "_text_") || *symbol->name == '_' ? 1 : 2;
}

static int compare_symbols(const void *first, const void *second)
{
	const struct kernel_symbol *a = first, *b = second;

	if (a->address != b->address)
		return a->address < b->address ? -1 : 1;
	return rank(a) - rank(b);
}

struct kallsyms *kallsyms_read(FILE *file)
{
	struct kallsyms *kallsyms = g_new(struct kallsyms, 1);
	char *line = NULL;
	size_t size = 0;

	kallsyms->symbols = g_array_new(FALSE, FALSE, sizeof(struct kernel_symbol));
	kallsyms->texts = g_string_chunk_new(64 << 10);
	while (file && getline(&line, &size, file) > 0)
		add_line(kallsyms, line);
	free(line);
	g_array_sort(kallsyms->symbols, compare_symbols);
	return kallsyms;
}

void kallsyms_free(struct kallsyms *kallsyms)
{
	g_array_unref(kallsyms->symbols);
	g_string_chunk_free(kallsyms->texts);
	g_free(kallsyms);
}

const struct kallsyms *kallsyms_running(void)
{
	static struct kallsyms *running;

	if (!running) {
		FILE *file = fopen("/proc/kallsyms", "re");

		running = kallsyms_read(file);
		if (file)
			fclose(file);
	}
	return running;
}

const struct kernel_symbol *kallsyms_find(const struct kallsyms *kallsyms, uint64_t address)
{
	const struct kernel_symbol *all = (const void *)kallsyms->symbols->data;
	guint low = 0, high = kallsyms->symbols->len;

	while (low < high) {
		guint middle = low + (high - low) / 2;

		if (all[middle].address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low || !all[low - 1].name || address - all[low - 1].address >= FUNCTION_MAX)
		return NULL;
	return &all[low - 1];
}
