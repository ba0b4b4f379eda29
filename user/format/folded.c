// SPDX-License-Identifier: GPL-2.0-only
/* The format folded: a line for each distinct stack, as flamegraph.pl reads it. */
#include "base/text.h"

#include "profile/calltree.h"
#include "view/view.h"

#include <inttypes.h>

static bool write_folded(const struct report *report, FILE *out, GError **error)
{
	g_autoptr(GArray) tree = calltree_new(report->selection);
	g_autoptr(GArray) lengths = g_array_new(FALSE, TRUE, sizeof(size_t)); /* by depth */
	g_autoptr(GString) stack = g_string_new(NULL);
	uint32_t depth = 0;

	for (uint32_t at = calltree_at(tree, 0)->child; at;
	     at = calltree_next(tree, at, true, &depth)) {
		const struct call_node *node = calltree_at(tree, at);

		g_array_set_size(lengths, depth + 1);
		g_string_truncate(stack, g_array_index(lengths, size_t, depth));
		folded_append(stack, function_label(report->selection->labels, node->function));
		g_array_append_val(lengths, stack->len);
		if (node->self)
			fprintf(out, "%s %" PRIu64 "\n", stack->str, node->self);
	}
	return true;
}

static const struct report_format folded_format = {
	.name = "folded",
	.suffix = ".folded",
	.stacks_only = true,
	.write = write_folded,
};
REGISTER(report_formats, folded_format);
