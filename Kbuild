# SPDX-License-Identifier: GPL-2.0-only
obj-m := vmtop.o
vmtop-y := $(addprefix kmod/,event.o table.o tick.o thread.o)

# DKMS, which has no Makefile, passes it.
VMTOP_VERSION ?= $(shell sed -n 's/^VERSION := //p' $(src)/Makefile)
ccflags-y := -I$(src)/include -I$(src)/kmod -include $(src)/kmod/compat.h \
	-DVMTOP_VERSION='"$(VMTOP_VERSION)"'
