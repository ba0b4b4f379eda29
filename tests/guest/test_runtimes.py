# SPDX-License-Identifier: GPL-2.0-only
"""A runtime that the module does not read, on each kernel that has it loaded."""
import json

import harness
from guest.machine import ANY_KERNEL, WITHOUT_BPF
from shapes import nim_shape, total


def test_auto_takes_bpf_for_nim(guest):
    program, *arguments = nim_shape("2-threads", "split", 1000)
    pid = guest.spawn(harness.VMTOP, "report", "--format", "json", "-o", "profile", "--",
                      guest.install_tool(program), *arguments)
    # The command runs on while the BPF program loads, which takes seconds under emulation.
    descriptors = f"ls -l /proc/{pid}/fd"
    guest.wait_until(f"! [ -d /proc/{pid} ] || "
                     f"{{ {descriptors} | grep -q bpf_link && ! {descriptors} | grep -q vmtop; }}")
    guest.run("sleep", 2)
    guest.interrupt(pid)
    profile = json.loads(guest.read("profile"))
    assert profile["backend"] == "bpf"
    assert total(profile, "heavy") > 0


@ANY_KERNEL
def test_auto_leaves_the_module_for_poll_when_nim_starts(guest):
    program, *arguments = nim_shape("2-threads", "split", 1000)
    profile = guest.report("--duration", 3, "--", guest.install_tool(program), *arguments,
                           prefix=WITHOUT_BPF)
    assert profile["backend"] == "poll"
    assert total(profile, "heavy") > 0
