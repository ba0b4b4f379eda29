/* SPDX-License-Identifier: GPL-2.0-only */
/* Scrolls through sentences and tables, which are given anew each time that it is drawn. */
#ifndef SCREEN_PAGER_H
#define SCREEN_PAGER_H

#include "screen/grid.h"
#include "view/view.h"

struct pager {
	int top, count; /* in lines */
	struct area area;
};

void pager_begin(struct pager *pager, struct area area);

/* Adds a line. If it is out of sight, its pen has no room. */
struct pen pager_line(struct pager *pager);
void pager_title(struct pager *pager, const char *title);
void pager_paragraph(struct pager *pager, enum role role, const char *text);
/* Its tables and sentences, then its notes. */
void pager_report(struct pager *pager, const struct report *report);

/* Shows that there is more, if there is. */
void pager_end(struct pager *pager);

bool pager_key(struct pager *pager, int key);

#endif
