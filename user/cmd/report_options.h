/* SPDX-License-Identifier: GPL-2.0-only */
/* The command line of vmtop report. */
#ifndef CMD_REPORT_OPTIONS_H
#define CMD_REPORT_OPTIONS_H

#include "session/session.h"
#include "view/mode/mode.h"

struct report_request {
	struct session_options session;
	struct filter filter;
	struct view_options options;
	struct mode mode; /* if options.mode points at it */
	const struct view *view;
	const struct report_format *format;
	const char *input; /* NULL for a live target */
	const char *output;
	GPtrArray *rules; /* of struct rule */
};

/* Exits on a usage error. */
void report_request_parse(struct report_request *request, int argc, char **argv);
void report_request_clear(struct report_request *request);

#endif
