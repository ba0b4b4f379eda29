/* SPDX-License-Identifier: GPL-2.0-only */
/* What the probe is told of a Nim program. */
#ifndef VMTOP_NIM_CONFIG_H
#define VMTOP_NIM_CONFIG_H

#include <vmtop/types.h>

/* A variable: its address, or if negative its offset from the thread pointer; 0 if there is none. */
typedef __s64 vmtop_nim_variable;

struct vmtop_nim_config {
	vmtop_nim_variable frame; /* framePtr, if the program keeps a stack trace */
	vmtop_nim_variable heap;  /* gch, if it has the refc collector */
};

#endif
