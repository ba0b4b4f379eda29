/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef FORMAT_CSV_H
#define FORMAT_CSV_H

#include "view/view.h"

/* A header of the columns' keys, then a line for each row. */
void csv_write_table(const struct table *table, FILE *out);

#endif
