# SPDX-License-Identifier: GPL-2.0-only
"""The programs of known truth, through the module."""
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

    Stock perf must show the same. Its 2,800 samples leave one point of standard deviation.
    """
    score, truth = accuracy.measure_in_guest(counted_guest, accuracy.CASES["branchless"], True,
                                             tmp_path)
    inlined = sum(score.shares.values())
    assert score.right >= 99.5 and inlined > 80, score
    assert {name: 100 * share / inlined for name, share in score.shares.items()} == \
        pytest.approx(truth, abs=2)

    perf_here = perf_record(counted_guest, tmp_path, "-F", 4999, "--",
                            *harness.lua_command("accuracy/branchless.lua", 0.6))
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
