/* SPDX-License-Identifier: GPL-2.0-only */
/* The names shown for functions, states and units. A selection has its own in selection->labels. */
#ifndef PROFILE_LABEL_H
#define PROFILE_LABEL_H

#include "profile/profile.h"

/* Pseudo-functions, "[no stack]" and "[host]": the function id of a sample with an empty stack. */
#define NO_FUNCTION UINT32_MAX
#define HOST_FUNCTION (UINT32_MAX - 1)

/* A slot indexes an array that has the two pseudo-functions first. The addition wraps around. */
#define function_slot(function) ((uint32_t)((function) + 2))
#define slot_function(slot) ((uint32_t)((slot)-2))
#define function_slots(profile) function_slot((profile)->functions->len)

/* As profile_function_at(), and accepts the pseudo-functions. */
const struct function *function_of(const struct profile *profile, uint32_t function);

/*
 * Labels the functions that the profile has now. Free the labels before the profile. Text that the
 * functions below return lasts as long as the labels.
 */
struct function_labels *function_labels_new(const struct profile *profile, GPtrArray *path_map);
void function_labels_free(struct function_labels *labels);

/* "file.lua:name", "file.lua:firstline" or a builtin's name. No two functions share one. */
const char *function_label(struct function_labels *labels, uint32_t function);

/* The shortest end of its path that tells its file from all others; a mapped path is whole. */
const char *function_short_file(struct function_labels *labels, uint32_t function);

/* The function's whole path, after the path map. */
const char *function_mapped_file(struct function_labels *labels, uint32_t function);

/* A copy of the function that has that path. */
struct function function_mapped(struct function_labels *labels, uint32_t function);

/* Any path after the path map; @path itself if that leaves it alone. */
const char *function_labels_map_path(struct function_labels *labels, const char *path);

/* Identifies the function alike in every profile, for the ids of rows. */
uint64_t function_id(struct function_labels *labels, uint32_t function);

/* Whether the function's name, label or path matches. */
bool function_matches(struct function_labels *labels, uint32_t function, const GRegex *regex);

/* "Compiled", "Interpreted" and so on; "Unknown" for STATE_UNKNOWN. */
const char *state_name(unsigned int state);
/* As vmtop_state_key(), and "unknown". */
const char *state_key(unsigned int state);
/* The state with that key, in either case, or -1. */
int state_parse(const char *key);
/* "ffi", "helper" and so on; "" for none. */
const char *detail_key(enum vmtop_detail detail);

/* How a unit is spoken of. */
struct unit_words {
	const char *name;   /* "samples", "bytes", "calls" or "events" */
	const char *title;  /* of a column */
	const char *figure; /* of the total, on the screen */
	enum unit item;	    /* what is taken, lost or missing: samples, or else events */
};

const struct unit_words *unit_words(enum unit unit);

static inline const char *unit_name(enum unit unit)
{
	return unit_words(unit)->name;
}

/* The unit of profile->lost, and its name, as in "No samples". */
static inline enum unit profile_item(const struct profile *profile)
{
	return unit_words(profile->unit)->item;
}

static inline const char *profile_items(const struct profile *profile)
{
	return unit_name(profile_item(profile));
}

/* The event's name, or else the unit's. Two profiles merge and compare if they count alike. */
const char *profile_counts(const struct profile *profile);
bool profiles_count_alike(const struct profile *a, const struct profile *b);

/* The title of a column of values: the event's name where that is short, or else the unit's. */
const char *profile_value_title(const struct profile *profile);

#endif
