// SPDX-License-Identifier: GPL-2.0-only
/*
 * Gives a sample its zones, each of which stays with the coroutine that opened it.
 *
 * jit.zone has one stack for the whole VM, which the capture has copied. As long as no zone is held
 * across a yield, that is the sample's. Otherwise it has other threads' zones too, and even its own
 * may be gone: zone() removes the newest entry, whoever made it. So no choice among its entries
 * would be right. But a thread's frames say what it has open, as each is at a known instruction:
 *
 *   plan.c    finds the calls that open and close zones in a function's bytecode
 *   terms.c   reads the names that they are given
 *   frames.c  puts the plans of a stack's frames together, into the thread's own zones
 *   owners.c  learns which names suspended threads hold
 *
 * Once a suspended thread has been seen with a zone open, a sample gets its own zones, and those of
 * the VM's that no thread is known to open. A suspended thread gets only its own.
 */
#include "runtime/luajit/zones/zones.h"

#include <string.h>
#include <vmtop/luajit/capture.h>

/* While no zone is known to cross a yield, looking for one takes this part of the time at most. */
#define CHECK_SHARE 500

/*
 * A costly search waits until several samples have had the same stray. One may have fallen just as
 * a zone was opened, and the frame that has opened it may be missing from many.
 */
#define STRAY_SAMPLES_MIN 3
#define UNSURE_STRAY_SAMPLES_MIN 24

#define UNNAMED_ZONE "(unnamed)"
#define NO_ENTRY (-1)

struct naming {
	const struct lj_stack *stack;
	struct lj_zone_owners *owners;

	unsigned int count; /* of the entries of the VM's stack, outermost first */
	char names[LJ_ZONES_MAX][TEXT_NAME_MAX + 1];
	bool is_own[LJ_ZONES_MAX];

	struct lj_own_zones own;
	int entries[LJ_ZONES_MAX]; /* the one that each own zone is taken to be, or NO_ENTRY */
};

static void read_entries(struct naming *naming, const struct lj_view *lua,
			 const struct lj_capture *capture)
{
	for (naming->count = 0; naming->count < MIN(capture->zone_count, LJ_ZONES_MAX);
	     naming->count++) {
		uint64_t slot = capture->zones + LJ_SLOT_SIZE * naming->count;

		/* A trace stores a constant in two halves, so a push may be only half done. */
		if (!lj_zone_text(lua, memory_number(lua->memory, slot, LJ_SLOT_SIZE),
				  naming->names[naming->count]))
			break;
	}
}

/* A suspended thread's record has no copy of the VM's zones. */
static void read_live_entries(struct naming *naming)
{
	static struct vmtop_probe probe;
	const struct lj_view *lua = naming->stack->lua;

	probe.reader = lua->memory;
	probe.record.data_size = 0;
	probe.record.lua = (struct lj_capture){ .vm = naming->stack->vm->config };
	lj_copy_zones(&probe, lua->layout, 0);
	read_entries(naming, lua, &probe.record.lua);
}

/* Pairs each own zone, from the innermost, with the newest entry that it may be. */
static void match_entries(struct naming *naming)
{
	memset(naming->is_own, false, sizeof(naming->is_own));
	for (unsigned int i = naming->own.count; i--;) {
		int entry = (int)naming->count - 1;

		while (entry != NO_ENTRY &&
		       (naming->is_own[entry] ||
			!lj_zone_may_be(&naming->own.zones[i], naming->names[entry])))
			entry--;
		naming->entries[i] = entry;
		if (entry != NO_ENTRY)
			naming->is_own[entry] = true;
	}
}

/* Of too many zones, the innermost are kept. */
static void add_zone(const struct naming *naming, struct sample *sample, const char *name)
{
	struct lj_sample_text *text = &naming->stack->lua->state->text;
	unsigned int index = MIN(sample->zone_count, LJ_ZONES_MAX - 1);

	G_STATIC_ASSERT(LJ_ZONES_MAX <= SAMPLE_MAX_ZONES);
	if (sample->zone_count == LJ_ZONES_MAX)
		memmove(text->zones[0], text->zones[1], index * sizeof(*text->zones));
	g_strlcpy(text->zones[index], name, sizeof(*text->zones));
	sample->zones[index] = text->zones[index];
	sample->zone_count = index + 1;
}

/* Whether a zone whose frame does not show its name fits entries of different names. */
static bool is_ambiguous(const struct naming *naming, unsigned int index)
{
	const struct lj_own_zone *zone = &naming->own.zones[index];
	int entry = naming->entries[index];

	if (*zone->name || zone->is_fresh || entry == NO_ENTRY)
		return false;
	for (unsigned int i = 0; i < naming->count; i++)
		if (!naming->is_own[i] && lj_zone_may_be(zone, naming->names[i]) &&
		    !g_str_equal(naming->names[i], naming->names[entry]))
			return true;
	return false;
}

/*
 * The name of such a zone, or NULL. The newest entry is right if the thread has not yielded since.
 * If it may have, and several names have been open at once, even a lone entry may be another's.
 */
static const char *name_from_entries(const struct naming *naming, unsigned int index)
{
	const struct lj_own_zone *zone = &naming->own.zones[index];
	int entry = naming->entries[index];

	if (is_ambiguous(naming, index) && lj_zone_pattern_is_held(naming->owners, zone->pattern))
		lj_zone_set_add(naming->owners->mixed, zone->pattern);
	if (!zone->is_fresh && g_hash_table_contains(naming->owners->mixed, zone->pattern))
		return NULL;
	return entry == NO_ENTRY ? NULL : naming->names[entry];
}

static void add_own_zone(const struct naming *naming, struct sample *sample, unsigned int index)
{
	const struct lj_own_zone *zone = &naming->own.zones[index];
	const char *name = *zone->name ? zone->name : name_from_entries(naming, index);

	if (zone->is_unsure && naming->entries[index] == NO_ENTRY)
		return;
	if (name)
		lj_zone_set_add(naming->owners->opened, name);
	else
		name = g_str_equal(zone->pattern, LJ_ANY_TEXT) ? UNNAMED_ZONE : zone->pattern;
	add_zone(naming, sample, name);
}

/* An entry may also be left over from a zone that has been closed, in place of another. */
static bool has_no_owner(const struct naming *naming, unsigned int entry)
{
	const char *name = naming->names[entry];

	if (naming->is_own[entry] || lj_zone_is_held(naming->owners, name))
		return false;
	return !naming->own.is_complete || !g_hash_table_contains(naming->owners->opened, name);
}

/* Entries with no owner keep their places among the own zones, as far as those can be told. */
static void add_own_and_unowned(const struct naming *naming, struct sample *sample)
{
	int next = 0;

	while (next < (int)naming->count && has_no_owner(naming, next))
		add_zone(naming, sample, naming->names[next++]);
	for (unsigned int i = 0; i <= naming->own.count; i++) {
		bool is_last = i == naming->own.count;

		for (; next < (is_last ? (int)naming->count : naming->entries[i]); next++)
			if (has_no_owner(naming, next))
				add_zone(naming, sample, naming->names[next]);
		if (!is_last)
			add_own_zone(naming, sample, i);
	}
}

/* A zone that lies below one of its callers' was opened before those, in an earlier turn. */
static void note_disorder(const struct naming *naming)
{
	for (unsigned int i = 1; i < naming->own.count; i++) {
		const struct lj_own_zone *zone = &naming->own.zones[i];
		int entry = naming->entries[i];

		if (*zone->name && !zone->is_unsure && !zone[-1].is_unsure && entry != NO_ENTRY &&
		    entry < naming->entries[i - 1])
			lj_note_held_zone(naming->stack, zone);
	}
}

/* Counts the samples in a row that have this as their outermost stray, which may be NULL. */
static bool stray_lasts(const struct naming *naming, const char *stray)
{
	struct lj_zone_owners *owners = naming->owners;
	guint hash = stray ? g_str_hash(stray) : 0;

	if (!stray || hash != owners->stray_hash)
		owners->stray_samples = 0;
	owners->stray_hash = hash;
	return stray &&
	       ++owners->stray_samples >=
		       (naming->own.is_complete ? STRAY_SAMPLES_MIN : UNSURE_STRAY_SAMPLES_MIN);
}

static void seek_owners(const struct naming *naming)
{
	const char *strays[LJ_ZONES_MAX];
	unsigned int count = 0;
	bool has_doubt = false, is_lasting;

	for (unsigned int i = 0; i < naming->count; i++)
		if (!naming->is_own[i] && !lj_zone_is_held(naming->owners, naming->names[i]))
			strays[count++] = naming->names[i];
	for (unsigned int i = 0; i < naming->own.count; i++)
		has_doubt |= is_ambiguous(naming, i) &&
			     !lj_zone_pattern_is_held(naming->owners, naming->own.zones[i].pattern);
	is_lasting = stray_lasts(naming, count ? strays[0] : NULL);
	if (count || has_doubt)
		lj_seek_zone_owners(naming->stack, strays, count, is_lasting);
}

static void name_running(struct naming *naming, struct sample *sample)
{
	const struct lj_stack *stack = naming->stack;
	struct lj_zone_owners *owners = naming->owners;
	uint64_t thread = stack->record->lua.threads[0].address, began_ns = monotonic_ns();

	owners->recent_threads[vmtop_mix(0, thread) % LJ_RECENT_THREADS] = thread;
	if (!lj_zones_cross_yields(owners) && !lj_zone_work_is_due(&owners->checks, CHECK_SHARE))
		return;
	lj_find_own_zones(stack, false, &naming->own);
	/* Any further frame is a marker, which stands for some that are missing. */
	if (sample->frame_count != stack->count || sample->labels.flags & LABEL_APPROXIMATE)
		naming->own.is_complete = false;
	match_entries(naming);
	throttle_charge(&owners->checks, CHECK_SHARE, began_ns, monotonic_ns() - began_ns);
	note_disorder(naming);
	seek_owners(naming);
}

static void name_suspended(struct naming *naming, struct sample *sample)
{
	bool needs_entries = false;

	lj_find_own_zones(naming->stack, false, &naming->own);
	for (unsigned int i = 0; i < naming->own.count; i++)
		needs_entries |= naming->own.zones[i].is_unsure || !*naming->own.zones[i].name;
	if (needs_entries)
		read_live_entries(naming);
	match_entries(naming);
	for (unsigned int i = 0; i < naming->own.count; i++) {
		if (!naming->own.zones[i].is_unsure || naming->entries[i] != NO_ENTRY)
			lj_note_held_zone(naming->stack, &naming->own.zones[i]);
		add_own_zone(naming, sample, i);
	}
}

void lj_name_zones(const struct lj_stack *stack, struct sample *sample)
{
	const struct vmtop_record *record = stack->record;
	bool has_thread = stack->vm && stack->vm->config.zones && record->lua.thread_count;
	static struct naming naming;

	naming.stack = stack;
	read_entries(&naming, stack->lua, &record->lua);
	if (has_thread && record->flags & VMTOP_WAITING && !record->lua.threads[0].cframe) {
		naming.owners = lj_zone_owners_of(stack->vm);
		return name_suspended(&naming, sample);
	}
	if (has_thread && !naming.count && stack->vm->zone_owners)
		stack->vm->zone_owners->stray_samples = 0;
	if (has_thread && naming.count) {
		naming.owners = lj_zone_owners_of(stack->vm);
		name_running(&naming, sample);
		if (lj_zones_cross_yields(naming.owners))
			return add_own_and_unowned(&naming, sample);
	}
	for (unsigned int i = 0; i < naming.count; i++)
		add_zone(&naming, sample, naming.names[i]);
}
