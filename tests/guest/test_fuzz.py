# SPDX-License-Identifier: GPL-2.0-only
"""Runs fuzz.c. `make test-debug-kernel` does so for longer, and with the kernel's checkers on."""
import os
import re

import harness
from guest import perf
from guest.machine import run_for

FOREVER = 100_000
SEEDS = int(os.environ.get("GUEST_FUZZ_SEEDS", "1"))
STEPS = 1500


def requests():
    """{number: whether it takes input} of every request that the module's header defines."""
    header = (harness.ROOT / "include/vmtop/module.h").read_text()
    return {int(number, 16): kind == "W"
            for kind, number in re.findall(r"_IO(W?)R?\(VMTOP_IOC_TYPE, (\w+)", header)}


def test_damaged_requests_and_racing_events_do_no_harm(guest, tmp_path, compiled):
    pid = guest.workload("coroutines.lua", FOREVER)
    fuzzer = compiled(guest, "fuzz.c", "-shared", "-fPIC", "-pthread")
    for seed in range(SEEDS):
        probe = guest.quote("env", f"LD_PRELOAD={fuzzer}", f"FUZZ_SEED={seed}",
                            f"FUZZ_STEPS={STEPS}", *["FUZZ_FLOOD=1"] * (seed == 1),
                            harness.VMTOP, "probe", "-p", pid)
        data = perf.record(guest, tmp_path, "-p", pid, "--", "sh", "-c", f"{probe} > verdicts")
        verdicts = guest.read("verdicts").decode()
        assert "wrongly" not in verdicts
        tried = {int(number): (int(accepted), int(refused)) for number, accepted, refused
                 in re.findall(r"request (\d+) accepted (\d+) refused (\d+)", verdicts)}
        assert tried.keys() == requests().keys()
        for number, takes_input in requests().items():
            assert tried[number][0] and (tried[number][1] or not takes_input), verdicts
        # Whatever the tables held, each sample has the event's form.
        assert len(perf.samples(data)) > 20
        guest.vmtop("probe", "--clear")

    guest.vmtop("probe", "-p", guest.pause(pid))
    found = perf.samples(perf.record(guest, tmp_path, "-p", pid, "--", *run_for(0.1, pid)))
    assert any(sample.func.startswith("coroutines.lua:") for sample in found)
