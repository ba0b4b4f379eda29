/* SPDX-License-Identifier: GPL-2.0-only */
/* Looping over and sorting GLib's arrays. An array must not grow or shrink during a loop. */
#ifndef BASE_ARRAY_H
#define BASE_ARRAY_H

#include <glib.h>

/* Declares @item, which points at each element of a GArray of @type in turn. */
#define for_each_item(type, item, array)                                                           \
	for (type *item = (void *)(array)->data, *item##_end = item ? item + (array)->len : NULL;  \
	     item != item##_end; item++)

/* Declares @item, which is each pointer to @type in a GPtrArray in turn. None may be NULL. */
#define for_each_pointer(type, item, array)                                                        \
	for (type * item, **item##_at = (void *)(array)->pdata,                                    \
			  **item##_end = item##_at ? item##_at + (array)->len : NULL;              \
	     item##_at != item##_end && (item = *item##_at); item##_at++)

/* For sorting: -1, 0 or 1 as @a is less than, equal to or greater than @b. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

#endif
