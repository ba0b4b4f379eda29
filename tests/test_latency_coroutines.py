# SPDX-License-Identifier: GPL-2.0-only
"""--event latency on plain coroutines, and what it does alike for every host."""
import json
import signal
import time

import pytest

from harness import (UNPRIVILEGED, compile_c, folded, lua_command, report, report_with_truth,
                     vmtop, wait_until_busy)
from servers import await_system_call, start_sampling
from shapes import python_shape

LATENCY = ("-e", "latency")


def start_still(spawn, count, build="luajit", prefix=()):
    """A process with 4 * count requests in flight."""
    target = spawn(*prefix, *lua_command("latency/still.lua", count, build=build), stdin=-1)
    assert target.stdout.readline() == "ready\n"
    return target


def order(target, command):
    target.stdin.write(f"{command}\n")
    target.stdin.flush()
    assert target.stdout.readline() == f"{command}\n"


def in_flight(result, name=None):
    """Of all requests with the lost ones, which a busy machine causes; or those in a function."""
    periods = result["duration"] * 1e9 / result["period_ns"]
    total = (result["samples"] + result["lost"]) / periods
    if not name:
        return total
    rows = [row["total"] for row in result["functions"] if row["name"] == name]
    return total * sum(rows) / result["samples"]


@pytest.mark.parametrize("build", ["luajit", "conda-openresty"])
def test_only_requests_are_counted(build, spawn):
    target = start_still(spawn, 4, build)
    result = report(*LATENCY, "--duration", 0.4, "-p", target.pid)
    assert result["waiting"] == result["samples"] and not result["incomplete"]
    assert in_flight(result, "receive") == pytest.approx(12, rel=0.02)
    assert in_flight(result, "lock") == pytest.approx(4, rel=0.02)
    assert in_flight(result, "pool_member") == pytest.approx(4, rel=0.02)
    assert in_flight(result, "rows") == 0
    # The main thread's generator is known from that thread's first sample on.
    assert in_flight(result, "ticks") < 0.5
    assert in_flight(result) - in_flight(result, "ticks") == pytest.approx(16, rel=0.02)


def test_it_needs_no_root(spawn):
    target = start_still(spawn, 4, prefix=UNPRIVILEGED)
    result = report(*LATENCY, "--duration", 0.3, "-p", target.pid, prefix=UNPRIVILEGED)
    assert result["backend"] == "poll"
    assert in_flight(result, "receive") == pytest.approx(12, rel=0.02)


def test_a_random_part_stands_for_ten_thousand(spawn):
    target = start_still(spawn, 2500)
    result = report(*LATENCY, "--duration", 1, "-p", target.pid)
    # A stack is in receive with the chance 3 in 4, and about half of the threads are requests.
    noise = 4.5 / (0.75 * result["taken"]) ** 0.5
    assert 100 < result["taken"] < 10000
    assert in_flight(result, "receive") / in_flight(result) == pytest.approx(0.75, abs=noise / 2)
    assert in_flight(result) == pytest.approx(10000, rel=noise)


def test_processes_take_turns(spawn):
    targets = [start_still(spawn, 1) for _ in range(10)]
    result = report(*LATENCY, "--duration", 0.6, "-p", ",".join(str(t.pid) for t in targets))
    assert len(result["processes"]) == 10
    assert in_flight(result, "lock") == pytest.approx(10, rel=0.05)


def test_a_deep_stack_keeps_both_ends_and_a_blocked_request_is_counted_once(spawn, backend):
    target = start_still(spawn, 0)
    order(target, "deep")
    order(target, "block")
    await_system_call(target.pid, 0)
    stacks = folded(*LATENCY, "--backend", backend, "--duration", 0.4, "-p", target.pid)
    deep, = (stack for stack in stacks if "descend" in "".join(stack))
    blocked, = (stack for stack in stacks if "read" in stack[-1])
    assert "yield" in deep[-1] and "descend" not in deep[0] and "descend" in deep[1]
    assert len(blocked) == 2
    # The last poll may stand for some periods past the end. Counting it twice would give 2.
    assert round(stacks[blocked] / (199 * 0.4)) == 1


def test_collected_coroutines_leave(spawn, tmp_path):
    target, recording = start_still(spawn, 4), tmp_path / "left.pb.gz"
    process = start_sampling(spawn, "record", *LATENCY, "-o", recording, "-p", target.pid)
    time.sleep(0.2)
    order(target, "abandon")
    time.sleep(1)
    target.kill()
    assert process.wait() == 0
    result = report("-i", recording)
    assert result["samples"] > 0
    assert report("-i", recording, "--from", result["duration"] - 0.3)["samples"] == 0


def test_threads_that_a_host_uses_again_are_found(spawn, tmp_path):
    target = spawn(compile_c("latency/pool.c", tmp_path / "pool", luajit="luajit"))
    recording = tmp_path / "pool.pb.gz"
    assert target.stdout.readline() == "ready\n"
    vmtop("record", *LATENCY, "-o", recording, "--duration", 1.2, "-p", target.pid)
    assert report("-i", recording, "--from", 0.6)["in_flight"] == pytest.approx(4, rel=0.25)


def test_time_that_vmtop_was_stopped_for_is_lost(spawn):
    target = start_still(spawn, 4)
    process = start_sampling(spawn, "report", "--format", "json", *LATENCY, "--duration", 1.2,
                             "-p", target.pid)
    time.sleep(0.2)
    process.send_signal(signal.SIGSTOP)
    time.sleep(0.7)
    process.send_signal(signal.SIGCONT)
    result = json.loads(process.communicate()[0])
    assert in_flight(result) == pytest.approx(16, rel=0.05)
    assert result["lost"] > 0.3 * 16 * 199


@pytest.mark.once
@pytest.mark.parametrize("backend, scale", [("bpf", 1), ("poll", 1), ("bpf", 0.05)])
def test_brief_requests_match_their_own_clocks(backend, scale):
    result, truth = report_with_truth(*LATENCY, "--backend", backend, "--",
                                      *lua_command("latency/tasks.lua", 3, 8, scale, 30000))
    assert in_flight(result) * result["duration"] == pytest.approx(truth.pop("seconds"), rel=0.05)
    shares = {name: 100 * in_flight(result, name) / in_flight(result) for name in truth}
    assert shares == pytest.approx(truth, abs=100 * 4.5 * 0.5 / result["taken"] ** 0.5)
    assert not any(row["name"] == "start_request" for row in result["functions"])


def test_a_vm_that_closes_under_the_rounds(tmp_path):
    host = compile_c("closing.c", tmp_path / "closing", luajit="luajit")
    result = report(*LATENCY, "--", host, """
        local ffi, kept = require("ffi"), {}
        ffi.cdef("int usleep(int);")
        local function receive() coroutine.yield() end
        for i = 1, 20 do kept[i] = coroutine.wrap(function() receive() end) kept[i]() end
        ffi.C.usleep(300000)""")
    assert in_flight(result, "receive") * result["duration"] == pytest.approx(20 * 0.3, rel=0.5)
    assert result["incomplete"] < 0.2 * result["samples"]


def test_a_program_with_no_coroutine_is_told_of_wall(workload):
    result = report(*LATENCY, "--duration", 0.1, "-p", workload("states.lua", "I", 60).pid)
    assert result["samples"] == result["lost"] == 0
    assert any("use --wall" in note for note in result["notes"])


@pytest.mark.parametrize("option, message", [
    (["--wall"], "leave out --wall"),
    (["-c", "1000000"], "use -F in place of -c"),
    (["--native"], "leave out --native"),
])
def test_options_that_do_not_go_with_it(option, message):
    assert message in vmtop("report", *LATENCY, *option, "--", "true", status=2).stderr


@pytest.mark.parametrize("is_launched", [False, True])
def test_another_runtime_is_refused(is_launched, spawn):
    command = python_shape("3.13", "split", 100)
    target = ("--", *command) if is_launched else ("-p", wait_until_busy(spawn(*command)).pid)
    refusal = vmtop("report", *LATENCY, "--duration", 0.5, *target, status=1).stderr
    assert "runs CPython" in refusal and "use --wall" in refusal
