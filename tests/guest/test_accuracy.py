# SPDX-License-Identifier: GPL-2.0-only
"""The programs of known truth, through the module."""
from collections import Counter

import pytest

import accuracy
import harness
import perf_report
from guest import perf
from guest.machine import KERNELS, Guest, run_for
from guest.perf_record import perf_record

pytestmark = pytest.mark.once

# Emulation is slow, and the bench runs the rest.
RUNS = [(name, jit) for name, jit in accuracy.RUNS
        if (jit or name in ("leaves", "boundaries")) and name != "branchless"]


@pytest.fixture(scope="module")
def counted_guest():
    with Guest(KERNELS[-1], counted=True) as guest:
        guest.load_module()
        yield guest


@pytest.mark.parametrize("name, jit", RUNS)
def test_kmod(counted_guest, name, jit, tmp_path):
    case = accuracy.CASES[name]
    score, truth = accuracy.measure_in_guest(counted_guest, case, jit, tmp_path)
    assert score.due > 900
    assert score.shares == pytest.approx(truth, abs=case.tolerance), score.wrong
    accuracy.assert_whole(score)


def test_kmod_tells_apart_inlined_functions_with_no_branch(counted_guest, tmp_path):
    """This guest's clock counts instructions, so the loop's own have a share beside the two.

    Stock perf must show the same, in a run that is long enough to make its start-up small.
    """
    score, truth = accuracy.measure_in_guest(counted_guest, accuracy.CASES["branchless"], True,
                                             tmp_path)
    inlined = sum(score.shares.values())
    assert score.right >= 99.5 and inlined > 80, score
    assert {name: 100 * share / inlined for name, share in score.shares.items()} == \
        pytest.approx(truth, abs=2)

    perf_here = perf_record(counted_guest, tmp_path, "-F", 2999, "--",
                            *harness.lua_command("accuracy/branchless.lua", 2))
    counted_guest.vmtop("probe", "--clear")
    expected = {f"branchless.lua:{name}": share for name, share in score.shares.items()}
    assert "vmtop:sample" in perf_here("evlist")
    assert perf_report.shares(perf_report.self_counts(perf_here(*perf_report.REPORT)), expected) \
        == pytest.approx(expected, abs=5)


@pytest.mark.parametrize("name", ["leaves", "boundaries"])
def test_kmod_at_the_default_rate_from_the_first_moment(counted_guest, name, tmp_path):
    case = accuracy.at_random(accuracy.CASES[name])
    accuracy.assert_right_at_default_rate(case, *accuracy.measure_in_guest(
        counted_guest, case, True, tmp_path, accuracy.DEFAULT_RATE))


def test_ticks_do_not_lock_step_with_periodic_work(counted_guest, tmp_path):
    """Five even ticks in each round of the workload would read its tenth as 0% or 20%."""
    guest = counted_guest
    pid = guest.pause(guest.workload("periodic.lua", 1000))
    guest.vmtop("probe", "-p", pid)
    data = perf.record(guest, tmp_path, "-c", 2_000_000, "-a", "--", *run_for(3, pid))
    guest.end_processes()
    guest.vmtop("probe", "--clear")
    in_tick = [sample._replace(func="periodic.lua:11" in sample.stack)
               for sample in perf.samples(data)]
    assert perf.shares(in_tick, "func", least=1400)[True] == pytest.approx(10, abs=4)


def test_perfs_periods_add_up_to_each_threads_time(counted_guest, compiled, tmp_path):
    """A walk of the deep stack outlasts the period, so many ticks are late or skipped."""
    guest, period_ns = counted_guest, 500_000
    output = f"output-{len(guest.started)}"
    guest.shell("echo 2 > /proc/sys/kernel/kptr_restrict; rm -f " + output)
    pid = guest.spawn_until_ready(compiled(guest, "spenders.c", luajit="luajit2"))
    guest.vmtop("probe", "-p", pid)
    command = ("perf", "stat", "-x,", "-o", "counts", "-e", "task-clock,vmtop:sample", "-p", pid,
               "sh", "-c", f"kill -USR1 {pid}; until grep -q total {output}; do sleep 0.2; done")
    for name, target in (("process", ("-p", pid)), ("machine", ("-a",))):
        command = perf.record_command(guest, "-c", period_ns, "-o", name, *target, "--", *command)
    guest.run(*command)
    guest.end_processes()
    guest.vmtop("probe", "--clear")

    roles, truth = {}, Counter()
    for role, tid, ns in map(str.split, guest.read(output).decode().splitlines()[1:]):
        roles[int(tid)] = role
        truth[role] += int(ns)
    total = truth.pop("total")
    clock_ms, counted_ns = (float(line.split(",")[0])
                            for line in guest.read("counts").decode().splitlines()[-2:])
    assert counted_ns == pytest.approx(total, rel=0.04)
    assert counted_ns == pytest.approx(clock_ms * 1e6, rel=0.04)

    for name in ("process", "machine"):
        (tmp_path / name).write_bytes(guest.read(name))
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
        assert {sample.period % period_ns for sample in found} == {0}
        assert max(sample.period for sample in found) > 5 * period_ns
