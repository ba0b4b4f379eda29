# SPDX-License-Identifier: GPL-2.0-only
"""vmtop dump and vmtop doctor with the module loaded."""
import json

from guest.machine import ANY_KERNEL, WITHOUT_BPF
from harness import lua_command
from servers import SERVERS, line_of, places


def test_dump_uses_the_module(guest):
    pid = guest.spawn_until_ready(*lua_command(SERVERS / "stuck.lua", "compiled"))
    dump = json.loads(guest.vmtop("dump", "--format", "json", "-p", pid, prefix=WITHOUT_BPF).stdout)
    assert dump["backend"] == "kmod"
    [stack] = dump["processes"][0]["stacks"]
    assert places(stack)[0] == ("stuck.lua", line_of("stuck.lua", "SPIN"))


@ANY_KERNEL
def test_the_module_copies_tarantools_running_fiber(guest):
    guest.write("/scratch/named.lua", """
        require("fiber").name("spinner") print("ready") io.flush() while true do end""")
    pid = guest.spawn_until_ready(*lua_command("/scratch/named.lua", build="tarantool"))
    dump = json.loads(guest.vmtop("dump", "--format", "json", "-p", pid, prefix=WITHOUT_BPF).stdout)
    stack = dump["processes"][0]["stacks"][0]
    assert (dump["backend"], stack["registers"], stack["fiber"]) == ("kmod", True, "spinner")


def test_doctor_prefers_bpf_and_then_the_module(guest):
    text = guest.vmtop("doctor").stdout
    assert "ok    bpf: this back end works, and is" in text
    assert "ok    kmod: this back end works\n" in text
    text = guest.vmtop("doctor", prefix=WITHOUT_BPF).stdout
    assert "ok    kmod: this back end works, and is" in text and "FAIL  bpf: " in text
