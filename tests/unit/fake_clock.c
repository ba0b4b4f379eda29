// SPDX-License-Identifier: GPL-2.0-only
#include "fake_clock.h"

static uint64_t now_ns;

static uint64_t read_ns(clockid_t clock)
{
	return now_ns;
}

void fake_clock_advance(uint64_t ns)
{
	now_ns += ns;
}

void fake_clock_start(uint64_t ns)
{
	static const struct clock_source source = { read_ns, fake_clock_advance };

	now_ns = ns;
	clock_replace(&source);
}
