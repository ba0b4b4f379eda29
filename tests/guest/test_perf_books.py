# SPDX-License-Identifier: GPL-2.0-only
"""The periods of vmtop:sample against the kernel's own clocks, in a guest with a counted clock."""
from collections import Counter

import pytest

from guest import perf
from guest.machine import KERNELS, Guest

pytestmark = pytest.mark.once

PERIOD_NS = 500_000


def test_periods_add_up_to_each_threads_time(compiled, tmp_path):
    """A walk of the deep stack outlasts the period, so many ticks are late or skipped."""
    with Guest(KERNELS[-1], counted=True) as guest:
        guest.load_module()
        guest.shell("echo 2 > /proc/sys/kernel/kptr_restrict")
        pid = guest.spawn_until_ready(compiled(guest, "spenders.c", luajit="luajit2"))
        guest.vmtop("probe", "-p", pid)
        work = f"kill -USR1 {pid}; until grep -q total output-0; do sleep 0.2; done"
        command = ("perf", "stat", "-x,", "-o", "counts", "-e", "task-clock,vmtop:sample",
                   "-p", pid, "sh", "-c", work)
        for name, target in (("process", ("-p", pid)), ("machine", ("-a",))):
            command = perf.record_command(guest, "-c", PERIOD_NS, "-P", "-o", name, *target, "--",
                                          *command)
        guest.run(*command)
        for name in ("process", "machine", "counts", "output-0"):
            (tmp_path / name).write_bytes(guest.read(name))

    roles, truth = {}, Counter()
    for role, tid, ns in map(str.split, (tmp_path / "output-0").read_text().splitlines()[1:]):
        roles[int(tid)] = role
        truth[role] += int(ns)
    total = truth.pop("total")
    clock_ms, counted_ns = (float(line.split(",")[0])
                            for line in (tmp_path / "counts").read_text().splitlines()[-2:])
    assert counted_ns == pytest.approx(total, rel=0.04)
    assert counted_ns == pytest.approx(clock_ms * 1e6, rel=0.04)

    for name in ("process", "machine"):
        found = perf.samples(tmp_path / name)
        spent, states = Counter(), Counter()
        for sample in found:
            spent[roles[sample.tid]] += sample.period
            states[roles[sample.tid], sample.state] += sample.period
        assert spent.total() == pytest.approx(total, rel=0.04), name
        # The threads take turns at random moments, which is worth 2 or 3% of each one's time.
        assert {role: spent[role] for role in truth} == pytest.approx(truth, rel=0.16), name
        assert states["late", "host"] == pytest.approx(truth["late"] / 2, rel=0.2), name
        assert {state for role, state in states if role in ("native", "brief")} == {"host"}
        assert "unknown" not in {sample.state for sample in found}
        assert {sample.period % PERIOD_NS for sample in found} == {0}
        assert max(sample.period for sample in found) > 5 * PERIOD_NS
