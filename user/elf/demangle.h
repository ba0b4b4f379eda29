/* SPDX-License-Identifier: GPL-2.0-only */
#ifndef ELF_DEMANGLE_H
#define ELF_DEMANGLE_H

/* A symbol as its C, C++ or Rust source spells it, with no parameters or version. To be freed. */
char *demangle(const char *symbol);

#endif
