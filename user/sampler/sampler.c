// SPDX-License-Identifier: GPL-2.0-only
/* Chooses and opens a back end, and holds the rules on rates and rings that back ends share. */
#include "sampler/sampler.h"

#include "base/error.h"

#include <string.h>

uint64_t sampler_period(unsigned int frequency)
{
	uint64_t period = NSEC_PER_SEC / frequency;

	/* A rate with a factor of 2 or 5 can keep step with timers, so it is made 1% slower. */
	return frequency % 2 && frequency % 5 ? period : period + period / 100;
}

size_t sampler_ring_size(const struct sampler_request *request, unsigned int cpus, size_t least,
			 size_t most)
{
	/* A tenth of a second of large records, which is five times SAMPLER_DRAIN_MS. */
	size_t wanted =
		(request->native ? VMTOP_RANGE_MAX : 4096UL) * request->frequency * cpus / 10;

	return 1UL << g_bit_storage(CLAMP(wanted, least, most) - 1);
}

bool sampler_rate_allowed(const struct sampler_request *request, GError **error)
{
	long rate_max = proc_setting("kernel/perf_event_max_sample_rate", G_MAXLONG);

	if (!has_clock(request) || request->frequency <= rate_max)
		return true;
	return fail(
		error,
		"the kernel allows %ld samples a second: lower -F, or raise kernel.perf_event_max_sample_rate with sysctl",
		rate_max);
}

static int by_preference(const void *a, const void *b)
{
	return (*(const struct backend *const *)a)->preference -
	       (*(const struct backend *const *)b)->preference;
}

struct sampler *sampler_open(const char *name, unsigned int runtimes,
			     const struct sampler_request *request, GError **error)
{
	g_autoptr(GPtrArray) candidates = g_ptr_array_new();
	g_autoptr(GString) reasons = g_string_new(NULL);
	bool any = !name || !strcmp(name, "auto");

	/* No other can serve, and their reasons would only hide why it does not. */
	if (any && request->unit == UNIT_EVENTS) {
		name = "bpf";
		any = false;
	}
	for_each_registered(backend, backends)
		if (any || !strcmp(name, backend->name))
			g_ptr_array_add(candidates, (void *)backend);
	g_ptr_array_sort(candidates, by_preference);

	for_each_pointer(const struct backend, backend, candidates) {
		g_autoptr(GError) reason = NULL;
		struct sampler *sampler = NULL;

		if (runtimes & ~backend->runtimes)
			(void)fail(&reason,
				   "the %s back end cannot sample this runtime: use --backend auto",
				   backend->name);
		else if (request->borrows_events && !backend->borrow)
			(void)fail(&reason, "the %s back end cannot sample on perf's events",
				   backend->name);
		else if (backend->polls || kernel_check_deadlock(backend->name, &reason))
			sampler = backend->open(request, &reason);
		if (sampler) {
			sampler->backend = backend;
			return sampler;
		}
		g_string_append_printf(reasons, "%s%s", any ? "\n" : "", reason->message);
	}
	(void)fail(error, "%s%s", any ? "no back end can do this here:" : "", reasons->str);
	return NULL;
}
