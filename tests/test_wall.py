# SPDX-License-Identifier: GPL-2.0-only
"""--wall: a blocking call shows with its Lua stack, marked as waiting."""
import json
import signal
import time

import pytest

import harness
from harness import ONE_CPU, lua_command, once_attached, report, vmtop
from hypervisor import undisturbed
from servers import SERVERS, await_system_call, start_sampling, start_stuck


def test_each_way_of_waiting_has_its_share_of_the_wall_time(backend, tmp_path):
    recording = tmp_path / "waits.pb.gz"
    output = undisturbed(lambda: vmtop("record", "-o", recording, "--wall", "--backend", backend,
                                       "-F", 499, "--", *lua_command(SERVERS / "waits.lua")))
    truth = harness.truth(output.stdout + output.stderr)
    result = once_attached(report("-i", recording))
    rows = {function["name"]: function for function in result["functions"]}
    total = sum(rows[name]["total"] for name in truth)
    shares = {name: 100 * rows[name]["total"] / total for name in truth}
    assert shares == pytest.approx(truth, abs=6)
    for blocking, caller in (("file:read", "read_pipe"), ("execute", "run_shell")):
        assert rows[blocking]["self"] > 0.8 * rows[caller]["total"]
    assert result["waiting"] > 0.6 * result["samples"]
    # At its start the command really is in the host, for as long as vmtop holds it there.
    later = report("-i", recording, "--from", 0.5)
    assert later["states"]["host"] + later["incomplete"] < 0.03 * later["samples"]


def test_a_blocked_foreign_call_is_all_waiting(backend, spawn):
    target = start_stuck(spawn, "blocked")
    await_system_call(target.pid, 34)
    result = report("--wall", "--backend", backend, "--duration", 0.3, "-p", target.pid)
    assert result["samples"] == result["waiting"] == result["zones"]["parse"] > 0
    assert result["runnable"] == 0
    assert result["functions"][0]["name"] == "pause"
    assert result["details"]["ffi"] == result["samples"]


@pytest.mark.parametrize("duration", [2, 1], ids=["in_the_middle", "past_the_end"])
def test_waiting_that_vmtop_was_stopped_for_is_counted_as_lost(duration, backend, spawn):
    target = start_stuck(spawn, "blocked")
    await_system_call(target.pid, 34)
    process = start_sampling(spawn, "report", "--format", "json", "--wall", "--backend", backend,
                             "--duration", duration, "-p", target.pid)
    time.sleep(0.3)
    process.send_signal(signal.SIGSTOP)
    time.sleep(1.2)
    process.send_signal(signal.SIGCONT)
    result = json.loads(process.communicate()[0])
    assert result["samples"] + result["lost"] == pytest.approx(199 * duration, rel=0.1)
    assert result["lost"] > 0.25 * 199 * duration
    assert any("lost" in note for note in result["notes"])


@pytest.mark.alone
def test_a_starved_process_is_runnable_and_its_time_adds_up(backend, workload, spawn):
    target = workload("states.lua", "N", 60, prefix=ONE_CPU)
    for _ in range(2):
        spawn(*ONE_CPU, "sh", "-c", "while :; do :; done")
    result = undisturbed(lambda: report("--wall", "--backend", backend, "-F", 997,
                                        "--duration", 1.5, "-p", target.pid))
    elapsed, on_cpu = (seconds * 1e9 / result["period_ns"]
                       for seconds in (result["duration"], result["cpu_seconds"]))
    assert on_cpu < 0.6 * elapsed
    assert result["runnable"] > 0.98 * result["waiting"]
    assert result["waiting"] == pytest.approx(elapsed - on_cpu, rel=0.05)
    assert result["samples"] + result["lost"] == pytest.approx(elapsed, rel=0.03)


def test_waiting_before_the_first_vm_is_counted(backend):
    result = report("--wall", "--backend", backend, "-F", 499, "--",
                    "sh", "-c", 'sleep 0.4; exec "$@"', "sh", *lua_command("states.lua", "N", 0.1))
    # The shell waits for sleep, which never has a VM and so does not count.
    assert result["samples"] + result["lost"] == pytest.approx(499 * result["duration"], rel=0.15)
    assert result["states"]["host"] + result["lost"] > 0.3 * 499
