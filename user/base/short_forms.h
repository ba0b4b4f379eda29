/* SPDX-License-Identifier: GPL-2.0-only */
/* How a label such as "json/init.lua:M.encode:12" gives way when there is no room for all of it. */
#ifndef BASE_SHORT_FORMS_H
#define BASE_SHORT_FORMS_H

/*
 * The module or file in a name such as "(parsing a/b.lua)", which runs to the closing bracket; or
 * NULL for any other name.
 */
const char *loaded_subject(const char *name);

/*
 * The label and ever shorter forms of it. Its folders go first, then its file, then the line after
 * its name, and then what qualifies the name. Free them with g_strfreev().
 */
char **short_forms(const char *label);

/*
 * The longest form that fits in @width. If none does, the shortest is cut before an @ellipsis, and
 * keeps the line that ends it. The caller frees the text. flame.js does the same in pixels.
 */
char *short_form(const char *label, int width, int (*measure)(const char *text),
		 const char *ellipsis);

#endif
