# SPDX-License-Identifier: GPL-2.0-only
"""A runtime that the module does not read, on each kernel that has it loaded."""
from shapes import nim_shape, total


def test_auto_takes_bpf_for_nim(guest):
    program, *arguments = nim_shape("2-threads", "split", 3)
    # The guest's clock runs on while the host is busy, so a run may get few samples.
    profile = guest.report("-F", 199, "--", guest.install_tool(program), *arguments)
    assert profile["backend"] == "bpf"
    assert total(profile, "heavy") > 0
