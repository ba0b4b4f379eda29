// SPDX-License-Identifier: GPL-2.0-only
#include "reading.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	return fuzz_reader("perf.data", data, size);
}
