# SPDX-License-Identifier: GPL-2.0-only
"""The programs of known truth, through the module."""
import pytest

import accuracy
from guest.machine import KERNELS, Guest

pytestmark = pytest.mark.once

# Emulation is slow, and the bench runs the rest.
RUNS = [(name, jit) for name, jit in accuracy.RUNS if jit or name in ("leaves", "boundaries")]


@pytest.fixture(scope="module")
def counted_guest():
    with Guest(KERNELS[-1], counted=True) as guest:
        guest.load_module()
        yield guest


@pytest.mark.parametrize("name, jit", RUNS)
def test_kmod(counted_guest, name, jit, tmp_path):
    case = accuracy.CASES[name]
    score, truth = accuracy.measure_in_guest(counted_guest, case, jit, tmp_path)
    accuracy.assert_right(case, score, truth, least_samples=900)


@pytest.mark.parametrize("name", ["leaves", "boundaries"])
def test_kmod_at_the_default_rate_from_the_first_moment(counted_guest, name, tmp_path):
    case = accuracy.CASES[name]
    accuracy.assert_right_at_default_rate(case, *accuracy.measure_in_guest(
        counted_guest, case, True, tmp_path, accuracy.DEFAULT_RATE))
