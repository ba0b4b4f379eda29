// SPDX-License-Identifier: GPL-2.0-only
/* Any rule is refused with a reason, or has a verdict, or a reason why it has none. */
#include "base/error.h"
#include "small_selection.h"
#include "view/rule.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	g_autoptr(GError) error = NULL;
	struct rule *rule = rule_parse(text ?: "", &error);
	struct verdict verdict;

	if (!rule) {
		g_assert(error->code == STATUS_USAGE);
		return 0;
	}
	if (rule_judge(rule, small_selection(), &verdict, &error))
		g_assert(verdict.share >= 0 && verdict.share <= 100);
	else
		g_assert(rule->subject == RULE_WAITING || strstr(error->message, "judge"));
	rule_free(rule);
	return 0;
}
