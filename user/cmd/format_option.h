/* SPDX-License-Identifier: GPL-2.0-only */
/* --format, for commands that write either text or one JSON object. */
#ifndef CMD_FORMAT_OPTION_H
#define CMD_FORMAT_OPTION_H

#include "cmd/command.h"

/* A child for a command's argp. Its input is a bool, which is set for JSON. */
extern const struct argp format_argp;

/* Prints the object, with the format's version as its first key. */
void print_json(json_t *object);

#endif
