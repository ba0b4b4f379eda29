# SPDX-License-Identifier: GPL-2.0-only
"""Counting on older kernels: 6.1 has a stricter verifier, and one uprobe to a link."""
import json

import pytest
from counted import calls_made, counts, printed
from guest.machine import Guest
from harness import lua_command


@pytest.mark.once
def test_bpf_counts_on_the_oldest_kernel():
    with Guest("6.1") as guest:
        result = guest.report("-e", "calls", "--zone", "counted", "--",
                              *lua_command("events/calls.lua", 20))
        assert counts(result, calls_made(20)) == calls_made(20)
        result = guest.vmtop("report", "--format", "json", "-e", "alloc", "--",
                             *lua_command("events/heap.lua", 200, "nojit"))
        assert json.loads(result.stdout)["zones"]["encode"] == printed(result.stderr, "encode")
