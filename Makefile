# SPDX-License-Identifier: GPL-2.0-only
VERSION := 0.1.0
OUT ?= build
LINUX_SRC ?= /work/scratch/linux
CLANG ?= clang

PACKAGES := glib-2.0 jansson libbpf libdw libelf ncursesw zlib libprotobuf-c libmicrohttpd
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Werror -Wno-unused-parameter -Wno-missing-field-initializers
INCLUDES := -D_GNU_SOURCE -DVMTOP_VERSION='"$(VERSION)"' -Iinclude -Iuser -I$(OUT) \
	-isystem $(LINUX_SRC)/tools/lib/perf/include \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags $(PACKAGES)))
LDLIBS := -Wl,--as-needed $(shell pkg-config --libs $(PACKAGES)) -lm

BPF_SOURCES := $(shell find user -name '*.bpf.c')
SOURCES := $(filter-out $(BPF_SOURCES),$(sort $(shell find user -name '*.c')))
OBJECTS := $(SOURCES:%.c=$(OUT)/%.o)
SKELETONS := $(BPF_SOURCES:user/%.bpf.c=$(OUT)/%.skel.h)

LIBPERF_TOOLS := $(LINUX_SRC)/tools
LIBPERF_SOURCES := $(wildcard $(LIBPERF_TOOLS)/lib/perf/*.c) $(LIBPERF_TOOLS)/lib/zalloc.c \
	$(LIBPERF_TOOLS)/lib/api/fd/array.c
LIBPERF_OBJECTS := $(LIBPERF_SOURCES:$(LIBPERF_TOOLS)/%.c=$(OUT)/libperf/%.o)
LIBPERF_INCLUDES := -D_GNU_SOURCE $(addprefix -isystem $(LIBPERF_TOOLS)/,lib/perf/include lib \
	include arch/x86/include arch/x86/include/uapi include/uapi)

$(OUT)/vmtop: $(OBJECTS) $(LIBPERF_OBJECTS)
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

# The one file that sees libperf's internal headers.
$(OUT)/user/sampler/perf_fd.o: INCLUDES := -Iuser $(LIBPERF_INCLUDES)

$(OUT)/%.o: %.c | $(SKELETONS)
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(CFLAGS) $(WARNINGS) $(INCLUDES) -MMD -MP -c -o $@ $<

$(OUT)/libperf/%.o: $(LIBPERF_TOOLS)/%.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LIBPERF_INCLUDES) -c -o $@ $<

$(OUT)/%.bpf.o: user/%.bpf.c
	@mkdir -p $(@D)
	$(CLANG) -target bpf -mcpu=v3 -O2 -g $(WARNINGS) -Iinclude -Iuser \
		-idirafter /usr/include/$(shell $(CC) -print-multiarch) -MMD -MP -c -o $@ $<

$(OUT)/%.skel.h: $(OUT)/%.bpf.o
	bpftool gen skeleton $< > $@.new && mv $@.new $@

.SECONDARY:
-include $(OBJECTS:.o=.d) $(SKELETONS:.skel.h=.bpf.d)
