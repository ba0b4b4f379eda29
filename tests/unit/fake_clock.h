/* SPDX-License-Identifier: GPL-2.0-only */
/* A clock for base/clock.h that moves only when a test advances it or the code under test sleeps. */
#ifndef TESTS_FAKE_CLOCK_H
#define TESTS_FAKE_CLOCK_H

#include "base/clock.h"

/*
 * Replaces the system's clocks. CLOCK_MONOTONIC then reads @ns. So does every other clock, a
 * process's CPU clock too, as if that process never stopped running.
 */
void fake_clock_start(uint64_t ns);

void fake_clock_advance(uint64_t ns);

#endif
