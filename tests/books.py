# SPDX-License-Identifier: GPL-2.0-only
"""Holds a JSON report against the CPU time that the kernel counted."""
import pytest

# The samples alone come this close, wherever vmtop is neither stopped nor throttled.
SHORTFALL_MAX = {"bpf": 0.02, "kmod": 0.02, "poll": 0.05}


def due(result):
    """The number of samples that the CPU time calls for."""
    return result["cpu_seconds"] * 1e9 / result["period_ns"]


def assert_balanced(result):
    """Whatever happened, each period of CPU time is a sample or is lost."""
    assert result["samples"] + result["lost"] == pytest.approx(due(result), rel=0.02)


def assert_all_sampled(result):
    assert_balanced(result)
    assert result["samples"] == pytest.approx(due(result), rel=SHORTFALL_MAX[result["backend"]])
