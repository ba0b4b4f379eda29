# SPDX-License-Identifier: GPL-2.0-only
"""Polls add up to the kernel's CPU time where threads are brief, many or short of a CPU.

Also the process whose first thread has ended. tests/unit/test_poller.c has the exact arithmetic.
"""
import math
from pathlib import Path

import pytest

import books
from harness import (ONE_CPU, UNPRIVILEGED, WORKLOADS, compile_c, report, vmtop, wait_for,
                     wait_until_busy)
from hypervisor import undisturbed

HALVES = WORKLOADS / "threads/halves.lua"


@pytest.fixture(scope="module")
def threaded(tmp_path_factory):
    return compile_c("threads/threaded.c", tmp_path_factory.mktemp("threads") / "threaded",
                     luajit="luajit")


def polled(*arguments, **options):
    return undisturbed(lambda: report("--backend", "poll", *arguments, **options))


def early_share(result):
    """The share of `early` in the two halves, and how far chance could move it."""
    totals = {row["name"]: row["total"] for row in result["functions"]}
    both = totals["early"] + totals["late"]
    assert both > result["samples"] / 2
    return totals["early"] / both, 4.5 * 0.5 / math.sqrt(both)


@pytest.mark.once
@pytest.mark.alone
@pytest.mark.parametrize("frequency", [997, 4999])
def test_threads_that_are_shorter_than_a_period(frequency, threaded):
    result = polled("-F", frequency, "--", threaded, "brief", 1, 1.5, HALVES, 40000)
    assert result["samples"] == pytest.approx(books.due(result), rel=0.05)
    share, chance = early_share(result)
    # A thread's first microseconds are over before it can be found.
    assert share == pytest.approx(0.5, abs=0.03 + chance)


@pytest.mark.once
@pytest.mark.alone
def test_hundreds_of_threads_that_take_turns(threaded, spawn):
    target = wait_until_busy(spawn(threaded, "ring", 200, 60, HALVES, 1e5), seconds=0.5)
    result = polled("-F", 997, "--duration", 2, "-p", target.pid)
    assert result["samples"] == pytest.approx(books.due(result), rel=0.05)


@pytest.mark.once
@pytest.mark.alone
@pytest.mark.parametrize("frequency", [997, 4999])
def test_a_saturated_cpu_where_vmtop_has_no_priority(frequency, threaded, spawn):
    humble = (*ONE_CPU, "nice", "-n", 1)
    target = wait_until_busy(spawn(*humble, threaded, "crowd", 1, 60, HALVES, 15000))
    spawn(*humble, "sh", "-c", "while :; do :; done")
    result = polled("-F", frequency, "--duration", 2.5, "-p", target.pid, prefix=humble)
    assert result["samples"] == pytest.approx(books.due(result), rel=0.05)


def start_headless(spawn, *command):
    target = spawn(*command, 1, 60, HALVES, 1e5)
    wait_for(lambda: "\nState:\tZ" in Path(f"/proc/{target.pid}/status").read_text(),
             "the first thread to end")
    return wait_until_busy(target)


def test_a_first_thread_that_has_ended_is_not_waiting(threaded, backend, spawn):
    target = start_headless(spawn, threaded, "headless")
    result = report("--wall", "--backend", backend, "-F", 499, "--duration", 0.5, "-p", target.pid)
    assert result["cpu_seconds"] > 0
    assert result["samples"] + result["lost"] == pytest.approx(499 * 0.5, rel=0.25)
    assert result["waiting"] - result["runnable"] < 0.05 * result["samples"]
    assert result["states"]["N"] > 0.8 * result["samples"]


@pytest.mark.alone
def test_memory_is_read_through_whichever_thread_is_left(threaded, backend, spawn):
    target = start_headless(spawn, threaded, "relay")
    result = undisturbed(lambda: report("--backend", backend, "-F", 997, "--duration", 0.6,
                                        "-p", target.pid))
    named = sum(row["total"] for row in result["functions"] if row["name"] in ("early", "late"))
    assert named > 0.8 * result["samples"] > 20


@pytest.mark.parametrize("user", [(), UNPRIVILEGED], ids=["root", "nobody"])
def test_source_is_found_once_the_first_thread_has_ended(user, threaded, spawn, public_path):
    host = public_path / "threaded"
    host.write_bytes(threaded.read_bytes())
    host.chmod(0o755)
    target = start_headless(spawn, *user, host, "headless")
    source = vmtop("report", "--mode", "a", "-F", 997, "--duration", 0.3, "-p", target.pid,
                   prefix=user)
    assert "x = (x + i * 0.5) % 1003" in source.stdout
