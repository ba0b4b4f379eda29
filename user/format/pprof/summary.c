// SPDX-License-Identifier: GPL-2.0-only
/*
 * Makes a profile smaller for a store, and keeps every total by service and state.
 *
 * Most of a busy machine's samples differ only in what a store drops, such as the process, so
 * summary_by_service() is often enough. If not, summary_fold() thins out the light stacks. They
 * first lose their lines, which merges many. The rest are sorted so that similar ones are
 * neighbours, and each run of neighbours that is heavy enough becomes one stack: the callers that
 * they share, a marker, and the function that they were all running. A function thus keeps its self
 * time, unless it has so little that its samples have to be gathered with those of others.
 */
#include "format/pprof/store.h"

#include "profile/copier.h"
#include "profile/filter.h"
#include "profile/lost.h"

#include <string.h>

#define RARE_NAME "[rare stacks]"
#define SUMMARY_NOTE                                                                               \
	"This is a summary for a profile store, with no times or JIT facts. Processes of one "     \
	"command and container are counted together, under a number that is no pid."
#define FOLDED_NOTE                                                                                \
	"To fit a profile store, rare stacks have no lines, and " RARE_NAME                        \
	" stands for the frames in which they differ."

/* An empty profile with the settings of @profile, and the facts that are about all of it. */
static struct profile *start_copy(const struct profile *profile)
{
	struct profile *to = profile_new_like(profile);
	json_t *documents;
	const char *topic;

	json_object_foreach(profile->facts, topic, documents) {
		json_t *document = profile_fact(profile, topic, 0);
		bool is_of_calls = !strcmp(topic, "flow") || !strcmp(topic, "call_times");

		if (document && !is_of_calls)
			profile_set_fact(to, topic, 0, json_deep_copy(document));
	}
	return to;
}

/* Adds a process to @to for each service. Returns a table from each pid to its service's id. */
static GHashTable *add_services(struct profile *to, const struct profile *from)
{
	g_autoptr(GHashTable) by_name =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	GHashTable *by_pid = g_hash_table_new(NULL, NULL);

	for_each_process(process, from) {
		g_autofree char *name =
			g_strconcat(process->command, "\n", process->container, NULL);
		struct profile_process service = *process;

		service.pid = GPOINTER_TO_UINT(g_hash_table_lookup(by_name, name));
		if (!service.pid) {
			service.pid = STORE_FIRST_SERVICE + g_hash_table_size(by_name);
			g_hash_table_insert(by_name, g_steal_pointer(&name),
					    GUINT_TO_POINTER(service.pid));
			profile_set_process(to, &service);
		} else {
			profile_find_process(to, service.pid)->vms += process->vms;
			profile_find_process(to, service.pid)->ended &= process->ended;
		}
		g_hash_table_insert(by_pid, GUINT_TO_POINTER(process->pid),
				    GUINT_TO_POINTER(service.pid));
	}
	return by_pid;
}

static uint32_t service_of(GHashTable *services, uint32_t pid)
{
	return GPOINTER_TO_UINT(g_hash_table_lookup(services, GUINT_TO_POINTER(pid)));
}

/* Keeps one reading for each service of a gauge that counts from its previous reading. */
static void sum_gauges(struct profile *to, const struct profile *from, GHashTable *services,
		       enum gauge_kind kind)
{
	g_autoptr(GHashTable) places = g_hash_table_new(NULL, NULL);

	for_each_item(const struct gauge, gauge, from->gauges) {
		struct gauge sum = { to->duration_ms, service_of(services, gauge->pid), kind };
		guint place;

		if (gauge->kind != kind)
			continue;
		place = GPOINTER_TO_UINT(g_hash_table_lookup(places, GUINT_TO_POINTER(sum.pid)));
		if (!place) {
			place = g_array_append_val(to->gauges, sum)->len;
			g_hash_table_insert(places, GUINT_TO_POINTER(sum.pid),
					    GUINT_TO_POINTER(place));
		}
		profile_gauge_at(to, place - 1)->value += gauge->value;
	}
}

static int heaviest_first(const void *a, const void *b, void *weights)
{
	return COMPARE(((uint64_t *)weights)[*(const uint32_t *)b],
		       ((uint64_t *)weights)[*(const uint32_t *)a]);
}

/* Sets to 0 all but the @kept heaviest of @count weights, and makes sure that those are not 0. */
static void keep_heaviest(uint64_t *weights, guint count, guint kept)
{
	g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(uint32_t));

	/* Id 0 stands for having no name, which always stays. */
	weights[0] = 1;
	for (uint32_t id = 1; id < count; id++)
		g_array_append_val(ids, id);
	g_array_sort_with_data(ids, heaviest_first, weights);
	for (guint rank = 0; rank < ids->len; rank++)
		weights[g_array_index(ids, uint32_t, rank)] = rank < kept;
}

struct profile *summary_by_service(const struct profile *profile, guint names)
{
	struct copier copier = copier_new(start_copy(profile), profile, profile->zones, NULL);
	struct profile *to = copier.to;
	g_autoptr(GHashTable) services = add_services(to, profile);
	g_autofree uint64_t *zones = g_new0(uint64_t, profile->zones->len);
	g_autofree uint64_t *routes = g_new0(uint64_t, profile->routes->len);

	for_each_item(const struct bucket, bucket, profile->buckets) {
		zones[bucket->labels.zone] += bucket->value;
		routes[bucket->labels.route] += bucket->value;
	}
	keep_heaviest(zones, profile->zones->len, names);
	keep_heaviest(routes, profile->routes->len, names);
	for_each_item(const struct bucket, bucket, profile->buckets) {
		struct labels labels = bucket->labels;
		const char *route = profile_route_at(profile, labels.route);

		labels.stack = copy_stack(&copier, labels.stack);
		labels.zone = zones[labels.zone] ? copy_zone(&copier, labels.zone) :
						   profile_zone(to, 0, OTHER_ZONE_NAME);
		labels.route = profile_route(to, routes[labels.route] ? route : OTHER_ZONE_NAME);
		labels.pid = service_of(services, labels.pid);
		labels.tid = labels.trace = labels.fiber = 0;
		profile_count(to, profile_bucket(to, &labels), bucket->value, bucket->objects);
	}
	sum_gauges(to, profile, services, GAUGE_CPU_MS);
	sum_gauges(to, profile, services, GAUGE_FREED_BYTES);
	profile_note(to, SUMMARY_NOTE);
	return copier_finish(&copier);
}

/* The light stacks, without their lines, on their way into the result. */
struct folding {
	uint64_t least;
	bool keeps_stacks;
	struct profile *light;
	struct copier out; /* from @light */
	GArray *rare;	   /* of struct bucket: those whose function has less than @least */
};

/* Has @copier leave out every line. Its target gets every frame, whether that is used or not. */
static void drop_lines(struct copier *copier)
{
	for (guint id = 0; id < copier->from->frames->len; id++) {
		const struct function *function =
			function_of(copier->from, profile_frame_at(copier->from, id)->function);
		struct frame frame = { profile_function(copier->to, function) };

		copier->frames[id] = profile_frame(copier->to, &frame);
	}
}

/* The innermost stack that both lie within. A caller's id is the lower. */
static uint32_t shared_callers(const struct profile *profile, uint32_t a, uint32_t b)
{
	while (a != b) {
		if (a > b)
			a = stack_parent(profile, a);
		else
			b = stack_parent(profile, b);
	}
	return a;
}

/* The order of a walk through the call tree, in which a stack comes before those of its callees. */
static int compare_paths(const struct profile *profile, uint32_t a, uint32_t b)
{
	uint32_t inside_a = 0, inside_b = 0;

	while (a != b) {
		if (a > b) {
			inside_a = a;
			a = stack_parent(profile, a);
		} else {
			inside_b = b;
			b = stack_parent(profile, b);
		}
	}
	return COMPARE(inside_a, inside_b);
}

static int compare_labels(const struct bucket *a, const struct bucket *b)
{
	struct labels first = a->labels, second = b->labels;

	first.stack = second.stack = 0;
	return memcmp(&first, &second, sizeof(first));
}

static int compare_functions(const struct profile *profile, const struct bucket *a,
			     const struct bucket *b)
{
	return compare_labels(a, b) ?:
		       COMPARE(bucket_function(profile, a), bucket_function(profile, b));
}

static int by_path(const void *a, const void *b, void *profile)
{
	const struct bucket *first = a, *second = b;

	return compare_labels(a, b) ?:
		       compare_paths(profile, first->labels.stack, second->labels.stack);
}

static int by_function(const void *a, const void *b, void *profile)
{
	return compare_functions(profile, a, b) ?: by_path(a, b, profile);
}

static uint32_t with_marker(struct profile *profile, uint32_t callers)
{
	struct function marker = { .name = RARE_NAME, .kind = FUNCTION_MARKER };
	struct frame frame = { profile_function(profile, &marker) };

	return profile_stack(profile, callers, profile_frame(profile, &frame));
}

/*
 * The one stack that stands for all from @first to @last, which are in the order of their paths. It
 * is no deeper than the deepest of them.
 */
static uint32_t gathered_stack(struct folding *folding, uint32_t first, uint32_t last,
			       bool same_function)
{
	const struct profile *light = folding->light;
	struct copier *out = &folding->out;
	uint32_t callers, stack;

	if (!folding->keeps_stacks)
		return with_marker(out->to, 0);
	if (first == last)
		return copy_stack(out, first);
	callers = shared_callers(light, first, last);
	if (!same_function)
		return with_marker(out->to, copy_stack(out, callers));
	callers = shared_callers(light, stack_parent(light, first), stack_parent(light, last));
	stack = with_marker(out->to, copy_stack(out, callers));
	return profile_stack(out->to, stack,
			     copy_frame(out, profile_stack_at(light, first)->frame));
}

/* Writes the buckets from @at to @end, which have the same labels, as runs of at least @least. */
static void gather(struct folding *folding, const struct bucket *at, const struct bucket *end,
		   bool same_function)
{
	struct profile *to = folding->out.to;

	while (at < end) {
		struct bucket run = *at++;
		struct labels *labels = &run.labels;

		for (; at < end && run.value < folding->least && at->value < folding->least; at++) {
			run.value += at->value;
			run.objects += at->objects;
		}
		labels->stack =
			gathered_stack(folding, labels->stack, at[-1].labels.stack, same_function);
		labels->zone = copy_zone(&folding->out, labels->zone);
		labels->route = profile_route(to, profile_route_at(folding->light, labels->route));
		profile_count(to, profile_bucket(to, labels), run.value, run.objects);
	}
}

static void gather_by_function(struct folding *folding)
{
	const struct profile *light = folding->light;
	g_autoptr(GArray) sorted = g_array_copy(light->buckets);

	g_array_sort_with_data(sorted, by_function, folding->light);
	for (guint start = 0, count; start < sorted->len; start += count) {
		const struct bucket *group = &g_array_index(sorted, struct bucket, start);
		uint64_t value = 0;

		for (count = 0; start + count < sorted->len; count++) {
			if (compare_functions(light, group, group + count))
				break;
			value += group[count].value;
		}
		if (value >= folding->least || !group->labels.stack)
			gather(folding, group, group + count, true);
		else
			g_array_append_vals(folding->rare, group, count);
	}
}

static void gather_the_rest(struct folding *folding)
{
	GArray *rare = folding->rare;

	g_array_sort_with_data(rare, by_path, folding->light);
	for (guint start = 0, count; start < rare->len; start += count) {
		const struct bucket *group = &g_array_index(rare, struct bucket, start);

		count = 1;
		while (start + count < rare->len && !compare_labels(group, group + count))
			count++;
		gather(folding, group, group + count, false);
	}
}

struct profile *summary_fold(const struct profile *summary, uint64_t least)
{
	struct profile *to = start_copy(summary);
	g_autoptr(profile_t) light = profile_new();
	g_autoptr(GArray) rare = g_array_new(FALSE, FALSE, sizeof(struct bucket));
	struct copier whole = copier_new(to, summary, summary->zones, NULL);
	struct copier lineless = copier_new(light, summary, summary->zones, NULL);
	struct folding folding = { least, least <= profile_total(summary), light, .rare = rare };

	drop_lines(&lineless);
	for_each_item(const struct bucket, bucket, summary->buckets)
		copy_bucket(bucket->value < least ? &lineless : &whole, bucket);
	copier_finish(&whole);
	copier_finish(&lineless);

	folding.out = copier_new(to, light, light->zones, NULL);
	gather_by_function(&folding);
	gather_the_rest(&folding);
	for_each_process(service, summary)
		profile_set_process(to, service);
	g_array_append_vals(to->gauges, summary->gauges->data, summary->gauges->len);
	profile_note(to, FOLDED_NOTE);
	return copier_finish(&folding.out);
}
