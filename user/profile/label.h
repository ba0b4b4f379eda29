/* SPDX-License-Identifier: GPL-2.0-only */
/* How functions, states and units read. A selection has its labels in selection->labels. */
#ifndef PROFILE_LABEL_H
#define PROFILE_LABEL_H

#include "profile/profile.h"

/* Stands for the function of a sample with an empty stack, and may be passed as a function id. */
#define NO_FUNCTION UINT32_MAX

/* Covers the functions that the profile has now. Text lives as long as the labels do. */
struct function_labels *function_labels_new(const struct profile *profile, GPtrArray *path_map);
void function_labels_free(struct function_labels *labels);

/* "file.lua:name", "file.lua:firstline" or a builtin's name. No two functions share one. */
const char *function_label(struct function_labels *labels, uint32_t function);

/* The shortest end of the function's path that tells its file from all others, or "". */
const char *function_short_file(struct function_labels *labels, uint32_t function);

/* The function's whole path, after the path map. */
const char *function_mapped_file(struct function_labels *labels, uint32_t function);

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
/* "samples", "bytes" or "calls". */
const char *unit_name(enum unit unit);

#endif
