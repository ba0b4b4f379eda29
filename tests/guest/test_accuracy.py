# SPDX-License-Identifier: GPL-2.0-only
"""The programs of known truth, through the module."""
import pytest

import accuracy
from guest.machine import KERNELS

# The kernels take turns, as emulation is slow and the module's part is the same on both.
RUNS = [(KERNELS[i % len(KERNELS)], name, jit) for i, (name, jit) in enumerate(accuracy.RUNS)]


@pytest.mark.parametrize("guest, name, jit", RUNS, indirect=["guest"])
def test_kmod(guest, name, jit, tmp_path):
    case = accuracy.CASES[name]
    accuracy.assert_right(case, *accuracy.measure_in_guest(guest, case, jit, tmp_path), 1000)
