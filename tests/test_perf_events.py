# SPDX-License-Identifier: GPL-2.0-only
"""--event with one of perf's events."""
import json
import re
import signal
import subprocess
from pathlib import Path

import pytest
from counted import on_lines
from harness import UNPRIVILEGED, VMTOP, lua_command, report, run, vmtop, wait_for
from shapes import nim_shape, python

WRITES, ORDERS = "events/writes.lua", "events/orders.lua"
WRITE, GETPPID = "syscalls:sys_enter_write", "syscalls:sys_enter_getppid"
# The timer behind cpu-clock. As an event it takes the path of a hardware counter.
COUNTER = "software/config=0/"
# The words that run a command where tracefs is not mounted, whether or not it is here.
NO_TRACEFS = ("unshare", "--mount", "sh", "-c",
              'mount -t tmpfs none /sys/kernel/tracing; exec "$@"', "sh")


def wait_until_reading(pid):
    wait_for(lambda: Path(f"/proc/{pid}/syscall").read_text().startswith("0 0x0 "))


class Profiler:
    """vmtop report, which is sampling by the time that this has been made."""

    def __init__(self, spawn, pid, *options):
        self.process = spawn(VMTOP, "report", "--format", "json", "--duration", 100,
                             "-p", pid, *options)
        status = Path(f"/proc/{self.process.pid}/status")
        # It catches this signal from when it enters its main loop.
        wait_for(lambda: self.process.poll() is not None or self.catches(status.read_text()))

    @staticmethod
    def catches(status):
        caught = int(re.search(r"SigCgt:\s*(\w+)", status)[1], 16)
        return "Name:\tvmtop" in status and caught >> signal.SIGINT - 1 & 1

    def finish(self):
        self.process.send_signal(signal.SIGINT)
        self.process.send_signal(signal.SIGCONT)
        return json.loads(self.process.communicate()[0])


class PerfStat:
    """perf stat, which is counting by the time that this has been made."""

    def __init__(self, spawn, pid, event):
        self.process = spawn("perf", "stat", "-x,", "-e", event, "-p", pid, "-D", -1,
                             "--control", "fd:0,1", stdin=subprocess.PIPE, stderr=subprocess.PIPE)
        print("enable", file=self.process.stdin, flush=True)
        assert self.process.stdout.readline().startswith("ack")

    def finish(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait()
        return int(re.search(r"^(\d+),", self.process.stderr.read(), re.M)[1])


class Worker:
    """A program such as orders.lua, which does nothing between its orders."""

    def __init__(self, spawn, *command):
        self.spawn = spawn
        self.process = spawn(*command, stdin=subprocess.PIPE)
        self.pid = self.process.pid
        self.wait()

    def wait(self):
        assert self.process.stdout.readline() == "done\n"
        wait_until_reading(self.pid)

    def order(self, orders):
        print(orders, file=self.process.stdin, flush=True)
        self.wait()

    def profile(self, orders, *options):
        profiler = Profiler(self.spawn, self.pid, *options)
        self.order(orders)
        return profiler.finish()


@pytest.fixture
def worker(spawn):
    return Worker(spawn, *lua_command(ORDERS))


def total(result):
    return result["samples"] + result["lost"]


def self_of(result, label):
    return sum(row["self"] for row in result["functions"] if row["label"] == label)


@pytest.mark.parametrize("build, way, flags", [
    ("luajit", "io", []), ("luajit", "ffi", ["-joff"]), ("tarantool", "ffi", []),
])
def test_a_brief_command_reads_exactly(build, way, flags):
    program_, *arguments = lua_command(WRITES, way, build=build)
    result = report("-e", WRITE, "--", program_, *flags, *arguments, prefix=NO_TRACEFS)
    assert on_lines(result, WRITES) == {f"{way} 3000": 3000, f"{way} 1000": 1000}
    assert (result["unit"], result["lost"], result["approximate"]) == ("events", 0, 0)


def test_an_attached_process_reads_exactly(spawn):
    target = spawn(*lua_command(WRITES, "ffi", "attached"), stdin=subprocess.PIPE)
    wait_until_reading(target.pid)
    profiler = Profiler(spawn, target.pid, "-e", WRITE)
    print(file=target.stdin, flush=True)
    wait_for(lambda: "syscw: 4000\n" in Path(f"/proc/{target.pid}/io").read_text())
    result = profiler.finish()
    assert on_lines(result, WRITES) == {"ffi 3000": 3000, "ffi 1000": 1000}
    assert total(result) == 4000


@pytest.mark.parametrize("event, options", [
    (GETPPID, []), (GETPPID, ["-c", 100]), ("page-faults", ["-F", 1000]), ("context-switches", []),
])
def test_totals_are_those_of_perf_stat(worker, spawn, event, options):
    stat = PerfStat(spawn, worker.pid, event)
    result = worker.profile("threads 50 forks 10 burst 30000 touch 3000 trickle 1",
                            "-e", event, *options)
    # perf stops counting in a task a little before its end, by which it may be switched out.
    late = 2 * 60 if event == "context-switches" else 0
    counted = stat.finish()
    assert counted > 10
    assert counted <= total(result) <= counted + late


def test_a_fork_that_ends_before_it_is_attached_to_loses_no_event(worker):
    assert total(worker.profile("forks 1000", "-e", GETPPID, "-c", 100)) == 1000 * 77


def test_a_fault_is_charged_to_its_own_instruction(worker):
    lines = on_lines(worker.profile("touch 3000", "-e", "faults:u"), ORDERS)
    # The compiler touches a few pages of its own as it records these lines.
    assert 3000 <= lines["touch"] < 3050 and lines["before"] < 50


def test_a_switch_is_charged_to_the_line_that_sleeps(worker):
    result = worker.profile("trickle 3", "-e", "cs", "--native")
    assert result["event"] == "context-switches"
    assert sum(row["total"] for row in result["functions"] if row["name"] == "schedule") >= 3
    assert sum(row["total"] for row in result["functions"] if row["name"].endswith("trickle")) >= 3


def test_one_in_so_many_does_not_keep_step_with_a_loop(worker):
    result = worker.profile("alternate 20000", "-e", GETPPID, "-c", 10)
    lines = on_lines(result, ORDERS)
    assert lines["even"] + lines["odd"] == total(result) == 40000
    assert lines["even"] % 10 == 0
    # 4,000 samples of 10 events each have a standard deviation of 316.
    assert abs(lines["even"] - 20000) < 5 * 316


def test_a_busy_event_is_thinned_and_what_follows_is_not(worker):
    result = worker.profile("trickle 1 burst 300000 trickle 2 burst 300000 trickle 1",
                            "-e", GETPPID)
    lines = on_lines(result, ORDERS)
    assert total(result) == 600004
    assert lines["trickle"] == 4
    assert lines["burst"] == result["samples"] - 4 > 500000
    assert result["taken"] < 18000 + 5000 * result["duration"]


def test_what_finds_no_room_is_lost(worker, spawn):
    profiler = Profiler(spawn, worker.pid, "-e", GETPPID, "-c", 1, "--native")
    profiler.process.send_signal(signal.SIGSTOP)
    worker.order("burst 20000")
    result = profiler.finish()
    assert result["lost"] > 0 and total(result) == 20000


def test_an_interrupt_is_not_charged_to_the_code_that_it_interrupts(worker):
    result = worker.profile("spin 100", "-e", "timer:hrtimer_expire_entry")
    assert self_of(result, "[incomplete: in an interrupt]") == result["samples"] > 0


def test_a_counter_s_samples_stand_for_its_period(worker):
    result = worker.profile("spin 100", "-e", COUNTER, "-c", 500000)
    assert result["samples"] == 500000 * result["taken"]
    assert on_lines(result, ORDERS)["spin"] > result["samples"] / 2


def test_the_clocks_are_cpu_time(worker):
    result = worker.profile("spin 20", "-e", "task-clock", "-c", 1000000)
    assert (result["unit"], result["frequency"]) == ("samples", 1000)


def test_python(spawn, tmp_path):
    script = tmp_path / "calls.py"
    script.write_text("import os\n"
                      "while input('done\\n'):\n"
                      "    for _ in range(300): os.getppid()\n"
                      "    for _ in range(100): os.getppid()\n")
    result = Worker(spawn, *python("3.12"), script).profile("go", "-e", GETPPID)
    lines = {row["label"]: row["self"] for row in result["lines"]}
    assert lines == {"calls.py:3": 300, "calls.py:4": 100}


def test_nim():
    result = report("-e", "page-faults", "--", *nim_shape("2", "allocate", 0))
    assert not self_of(result, "[incomplete: process ended]")
    assert sum(row["total"] for row in result["functions"] if row["name"] == "allocate") >= 10


@pytest.mark.parametrize("arguments, prefix, status, message", [
    (["-e", "syscalls:sys_enter_nothing"], (), 2, "no tracepoint syscalls:sys_enter_nothing"),
    (["-e", WRITE], (*NO_TRACEFS, *UNPRIVILEGED), 1, "tracefs is not mounted"),
    (["-e", "software/config=99/"], (), 1, "cannot count software/config=99/"),
    (["-e", "faults", "--wall"], (), 1, "--wall measures time"),
    (["-e", "faults", "--backend", "poll"], (), 1, "poll back end cannot sample page-faults"),
    (["-e", "faults"], UNPRIVILEGED, 1, "with sudo"),
])
def test_refused_before_the_command_starts(arguments, prefix, status, message):
    result = vmtop("report", *arguments, "--", "echo", "started", prefix=prefix, status=status)
    assert message in result.stderr and "started" not in result.stdout + result.stderr


@pytest.mark.parametrize("alias, name", [
    ("cpu-cycles:u", "cycles:u"), ("l1d-read-miss", "L1-dcache-load-misses"), ("r00c0", "rc0"),
])
def test_hardware_events_are_sampled_or_refused_by_name(alias, name):
    stat = run("perf", "stat", "-x,", "-e", alias, "true", status=None)
    result = vmtop("report", "--format", "json", "-e", alias, "--",
                   *lua_command(WRITES, "io"), status=None)
    if result.returncode:
        assert f" {name}" in result.stderr
    else:
        assert json.loads(result.stdout)["event"] == name
    assert bool(result.returncode) == (not re.match(r"\d", stat.stderr))
