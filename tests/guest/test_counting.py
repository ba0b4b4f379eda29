# SPDX-License-Identifier: GPL-2.0-only
"""Counting on Linux 6.1, which has a stricter verifier, and only one uprobe to a link."""
import pytest

from counted import calls_made, counts
from harness import lua_command


@pytest.mark.parametrize("guest", ["6.1"], indirect=True)
def test_bpf_counts_on_the_oldest_kernel(guest):
    result = guest.report("-e", "calls", "--zone", "counted", "--",
                          *lua_command("events/calls.lua", 20))
    assert counts(result, calls_made(20)) == calls_made(20)
    assert not result["at_least"]
