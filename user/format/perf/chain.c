// SPDX-License-Identifier: GPL-2.0-only
/*
 * A chain has, from the inside out: perf's kernel frames, a frame for the collector or the compiler,
 * vmtop's frames with each one's line before it, and the zones.
 *
 * perf gives Self to the sample's IP, which need not be the chain's first entry. So the IP is put in
 * the frame that vmtop's own report charges. That is the innermost Lua function, builtin or C
 * function; or with -g, as with --native, the native or kernel function. The frames inside that one
 * have the time among their Children.
 */
#include "format/perf/chain.h"

#include "profile/filter.h"

/* PERF_MAX_STACK_DEPTH: perf report and perf script drop the frames past this many. */
#define SHOWN_FRAMES 127

/* The frames that are left out if there is no room for them. Those of a higher rank go first. */
enum rank {
	ESSENTIAL,
	STATE_OR_ZONE,
	LINE,
};

struct user_frames {
	unsigned int count;
	struct {
		uint64_t address;
		enum rank rank;
	} at[CHAIN_MAX_GROWTH];
};

static void append(struct chain *chain, uint64_t entry)
{
	g_array_append_val(chain->entries, entry);
}

static void append_words(struct chain *chain, const uint8_t *start, size_t size)
{
	g_array_append_vals(chain->entries, start, size / sizeof(uint64_t));
}

static void add(struct user_frames *frames, uint64_t address, enum rank rank)
{
	if (!address || frames->count == G_N_ELEMENTS(frames->at))
		return;
	frames->at[frames->count].address = address;
	frames->at[frames->count++].rank = rank;
}

/* Starts the chain with the kernel's frames. */
static void begin(struct chain *chain, const struct perf_sample *sample)
{
	g_array_set_size(chain->entries, 0);
	chain->ip = sample->ip;
	chain->cpumode = sample->cpumode;
	append_words(chain, sample->callchain.start, perf_sample_user_context(sample));
	if (!chain->entries->len && sample->cpumode == PERF_RECORD_MISC_KERNEL) {
		append(chain, PERF_CONTEXT_KERNEL);
		append(chain, sample->ip);
	}
}

static bool has_chains(const struct perf_sample *sample)
{
	return sample->attr->sample_type & PERF_SAMPLE_CALLCHAIN;
}

/* Whether the sample's user IP, which vmtop has not unwound from, gets a frame of its own. */
static bool shows_user_ip(const struct chain *chain, const struct perf_sample *sample,
			  const struct labels *labels)
{
	bool in_lua_code = labels->state == VMTOP_COMPILED || labels->state == VMTOP_INTERPRETED;

	/* Only a call into C can have entered the kernel. */
	if (!chain->captures)
		return !in_lua_code || sample->cpumode != PERF_RECORD_MISC_USER;
	/* The addresses in a stripped LuaJIT would split each Lua stack many ways. */
	return labels->state == STATE_UNKNOWN;
}

static const struct frame_address *address_at(const struct chain *chain, uint32_t id)
{
	static const struct frame_address none;

	return id ? captures_address_at(chain->captures, id) : &none;
}

static void add_stack(const struct chain *chain, struct user_frames *frames, uint32_t stack,
		      uint32_t addresses)
{
	for_each_caller(at, chain->profile, stack) {
		const struct frame_address *code = address_at(chain, addresses);

		addresses = code->parent;
		add(frames, code->address, ESSENTIAL);
		if (code->address && !code->has_alias)
			continue;
		add(frames, symbols_line(chain->symbols, at), LINE);
		add(frames, symbols_function(chain->symbols, at), ESSENTIAL);
	}
}

/* Leaves out frames of that rank, from the outside in, and returns how many more must go. */
static unsigned int drop(struct user_frames *frames, enum rank rank, unsigned int surplus)
{
	for (unsigned int i = frames->count; surplus && i--;) {
		if (frames->at[i].rank == rank) {
			frames->at[i].address = 0;
			surplus--;
		}
	}
	return surplus;
}

static void append_user_frames(struct chain *chain, struct user_frames *frames)
{
	unsigned int shown = frames->count;

	for_each_item(const uint64_t, entry, chain->entries)
		shown += *entry < (uint64_t)PERF_CONTEXT_MAX;
	if (shown > SHOWN_FRAMES)
		drop(frames, STATE_OR_ZONE, drop(frames, LINE, shown - SHOWN_FRAMES));
	append(chain, PERF_CONTEXT_USER);
	for (unsigned int i = 0; i < frames->count; i++)
		if (frames->at[i].address)
			append(chain, frames->at[i].address);
}

static bool is_kernel_frame(const struct profile *profile, uint32_t stack)
{
	uint32_t function = stack_frame(profile, stack)->function;

	return profile_function_at(profile, function)->kind == FUNCTION_KERNEL;
}

/* Whether Self is to stay with the code that perf saw running. */
static bool keeps_ip(const struct chain *chain, const struct perf_sample *sample,
		     const struct labels *labels, bool is_unwound)
{
	if (!chain->captures)
		return shows_user_ip(chain, sample, labels);
	if (sample->cpumode == PERF_RECORD_MISC_USER)
		return is_unwound;
	/* An event such as cycles:k asks about the kernel as much as -g does. */
	return has_chains(sample) || sample->attr->exclude_user;
}

void chain_build(struct chain *chain, const struct perf_sample *sample, const struct labels *labels,
		 uint32_t addresses)
{
	uint64_t user_ip = perf_sample_user_ip(sample);
	uint32_t stack = labels->stack;
	struct user_frames frames;
	bool is_unwound;

	begin(chain, sample);
	while (stack && is_kernel_frame(chain->profile, stack)) {
		stack = stack_parent(chain->profile, stack);
		addresses = address_at(chain, addresses)->parent;
	}
	is_unwound = address_at(chain, addresses)->address;

	frames.count = 0;
	/* In a file that is injected for the second time, the user IP may be one of ours. */
	if (!is_unwound && shows_user_ip(chain, sample, labels) &&
	    user_ip - SYMBOLS_MAP_START >= SYMBOLS_MAP_SIZE)
		add(&frames, user_ip, ESSENTIAL);
	if (chain->captures)
		add(&frames, symbols_state(chain->symbols, labels->state), STATE_OR_ZONE);
	add_stack(chain, &frames, stack, addresses);
	for (uint32_t zone = labels->zone; zone && chain->captures;
	     zone = profile_zone_at(chain->profile, zone)->parent)
		add(&frames, symbols_zone(chain->symbols, zone), STATE_OR_ZONE);
	append_user_frames(chain, &frames);

	if (stack && !keeps_ip(chain, sample, labels, is_unwound)) {
		chain->ip = symbols_function(chain->symbols, stack);
		chain->cpumode = PERF_RECORD_MISC_USER;
	}
}

/*
 * With --call-graph lbr, perf would show the calls that the processor noted in place of the chain's
 * user frames (resolve_lbr_callchain_sample(), tools/perf/util/machine.c). The rewritten event no
 * longer asks for that, so those calls go into the chain.
 */
static void append_branches(struct chain *chain, struct span branches)
{
	append(chain, PERF_CONTEXT_USER);
	append(chain, span_word(branches, offsetof(struct perf_branch_entry, to)));
	for (size_t at = 0; at < branches.size; at += sizeof(struct perf_branch_entry))
		append(chain, span_word(branches, at + offsetof(struct perf_branch_entry, from)));
}

void chain_keep(struct chain *chain, const struct perf_sample *sample)
{
	size_t user = perf_sample_user_context(sample);
	const struct perf_event_attr *attr = sample->attr;

	begin(chain, sample);
	if (attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK && sample->branches.size) {
		append_branches(chain, sample->branches);
	} else if (has_chains(sample)) {
		append_words(chain, sample->callchain.start + user, sample->callchain.size - user);
	} else if (sample->cpumode == PERF_RECORD_MISC_USER) {
		append(chain, PERF_CONTEXT_USER);
		append(chain, sample->ip);
	}
}
