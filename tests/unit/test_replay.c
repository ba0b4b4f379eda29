#include "saved_process.h"
#include "unit.h"
#include <stdio.h>
static struct sample sample;
START_TEST(look)
{
	struct process *process;
	g_autofree char *last = NULL;
	gint64 t=g_get_monotonic_time();

	save_first_stop(g_getenv("B"), g_getenv("S"));
	process = saved_attach();
	save_records(&process->config);
	for (char **l = saved.printed; *l; l++) puts(*l);
	for (guint i = 0; i < saved.records->len; i++) {
		GString *s = g_string_new("");
		runtime_name(process, saved.records->pdata[i], &sample);
		g_string_append_printf(s, "st%d fl%d ", sample.labels.state, sample.labels.flags);
		for (int f = sample.frame_count; f--;)
			g_string_append_printf(s, "%s/%d:%d%s ", sample.frames[f].function.name?:"", sample.frames[f].function.line, sample.frames[f].line, sample.frames[f].inlined?"i":"");
		if (g_strcmp0(last, s->str)) printf("%u %s\n", i, s->str);
		g_free(last); last = g_string_free(s, FALSE);
	}
	printf("%ld us\n", g_get_monotonic_time()-t);
}
END_TEST
UNIT_TESTS(look)
