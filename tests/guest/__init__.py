# SPDX-License-Identifier: GPL-2.0-only
"""Tests of the kernel module, in a QEMU guest. Other tests and benches may use guest.machine."""
