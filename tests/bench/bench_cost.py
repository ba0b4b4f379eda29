# SPDX-License-Identifier: GPL-2.0-only
"""What sampling costs the target and vmtop, beside luajit -jp and perf."""
import contextlib
import ctypes
import fcntl
import json
import os
import re
import signal
import statistics
import struct
import subprocess
import tempfile
import time
from collections import namedtuple
from pathlib import Path

from harness import (VMTOP, Nginx, Processes, lua_command, program, run, wait_for,
                     wait_until_busy)
from measure import QUICK, Figure, paired, table

PROGRAMS = ("numeric", "trees", "strings", "coroutines", "frames")
PAIRS = 2 if QUICK else 60
SYS_BPF, SYS_PIDFD_GETFD = 321, 438
PERF_ENABLE, PERF_DISABLE = 0x2400, 0x2401
FOLDER = Path(tempfile.mkdtemp(prefix="vmtop-bench-"))
Own = namedtuple("Own", "cpu memory")


def on_cpu(number):
    """The target and the profilers get a CPU each, as on a server that has one to spare."""
    return ("taskset", "-c", sorted(os.sched_getaffinity(0))[-number])


def perf_events(pid):
    with contextlib.suppress(OSError):
        return [int(fd.name) for fd in Path(f"/proc/{pid}/fd").iterdir()
                if "perf_event" in os.readlink(fd)]


@contextlib.contextmanager
def attached(*command):
    with Processes() as spawn:
        profiler = spawn(*on_cpu(2), *command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        if "perf" in command or "bpf" in command:
            wait_for(lambda: perf_events(profiler.pid), command, 10)
        time.sleep(0.2)
        yield profiler
        assert profiler.poll() is None, f"{command} ended early"
        profiler.send_signal(signal.SIGINT)
        profiler.wait()


def vmtop_on(pid, frequency, backend="bpf"):
    return attached(VMTOP, "record", "--backend", backend, "-F", frequency, "-p", pid,
                    "-o", FOLDER / "vmtop.pb.gz")


def perf_on(pid, frequency):
    return attached("perf", "record", "-B", "--no-bpf-event", "-e", "cpu-clock", "-F", frequency,
                    "-p", pid, "-o", FOLDER / "perf.data")


def on_over_off(profiler, cost):
    """Switches an attached profiler's timers on and off, faster than the machine's speed drifts."""
    totals = {PERF_ENABLE: 0, PERF_DISABLE: 0}
    with profiler as process:
        pidfd = os.pidfd_open(process.pid)
        events = [ctypes.CDLL(None).syscall(SYS_PIDFD_GETFD, pidfd, fd, 0)
                  for fd in perf_events(process.pid)]
        assert events
        cost()
        for switch in (PERF_ENABLE, PERF_DISABLE, PERF_DISABLE, PERF_ENABLE) * (PAIRS // 2):
            for event in events:
                fcntl.ioctl(event, switch)
            totals[switch] += cost()
        for fd in pidfd, *events:
            os.close(fd)
    return totals[PERF_ENABLE] / totals[PERF_DISABLE]


def beside_perf(pid, frequency, cost):
    return paired({"vmtop": lambda: on_over_off(vmtop_on(pid, frequency), cost),
                   "perf": lambda: on_over_off(perf_on(pid, frequency), cost)})


class Paced:
    def __init__(self, spawn, name):
        self.process = spawn(*on_cpu(1), *lua_command("paced.lua", name), stdin=subprocess.PIPE)
        self.pid = self.process.pid
        # vmtop takes more care over a process in its first second.
        self.run(40)

    def ask(self, line):
        print(line, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def run(self, times=1):
        return sum(self.ask("run") for _ in range(times))

    def compiled_anew(self, setup=""):
        # jit.p leaves a finalizer behind, which would stop its next run.
        self.ask(f"collectgarbage() jit.flush() {setup}")
        return self.run(10)

    def under_own_profiler(self):
        output = FOLDER / "jp.folded"
        seconds = self.compiled_anew(f"require('jit.p').start('Gli4', '{output}')")
        self.ask("require('jit.p').stop()")
        samples = sum(map(int, re.findall(r" (\d+)$", output.read_text(), re.M)))
        assert samples > 200 * seconds, f"luajit -jp took {samples} samples in {seconds} s"
        return seconds


def percent(ratio):
    return format(ratio.map(lambda value: 100 * (value - 1)), "+.1f")


def slowdown_at_250_hz():
    rows, ratios = [], {"vmtop": [], "perf": [], "jp": []}
    for name in PROGRAMS:
        with Processes() as spawn:
            target = Paced(spawn, name)
            ratio = beside_perf(target.pid, 250, target.run)
            # It flushes the traces, so it can neither be switched quickly nor go first.
            own = paired({"alone": target.compiled_anew, "jp": target.under_own_profiler})
        ratios["vmtop"].append(ratio["vmtop"].median)
        ratios["perf"].append(ratio["perf"].median)
        ratios["jp"].append((own["jp"] / own["alone"]).median)
        rows.append([name, percent(ratio["vmtop"]), percent(ratio["perf"]),
                     percent(own["jp"] / own["alone"])])
    rows.append(["geometric mean", *(f"{100 * (statistics.geometric_mean(values) - 1):+.1f}"
                                     for values in ratios.values())])
    rows += [nginx_slowdown(), reloading_slowdown()]
    table("The target's slowdown at 250 Hz, in % of its CPU time",
          ["Program", "vmtop", "perf record, no stacks", "luajit -jp=Gl"], rows)


def reloading_slowdown():
    with Processes() as spawn:
        target = Paced(spawn, "reloading")
        ratio = beside_perf(target.pid, 250, target.run)
    return ["code that is replaced all the time", *map(percent, ratio.values()), ""]


def cpu_ns(pid):
    return sum(int((task / "schedstat").read_text().split()[0])
               for task in Path(f"/proc/{pid}/task").iterdir())


def nginx_slowdown():
    with Processes() as spawn:
        server = Nginx(spawn, FOLDER, """location / { content_by_lua_block {
            local parts = {}
            for i = 1, 500 do parts[i] = ("%d:%s"):format(i, ngx.var.uri) end
            ngx.say(ngx.md5(table.concat(parts))) } }""")
        [worker] = server.workers()
        run("taskset", "-p", *on_cpu(1)[1:], worker)

        spawn(*on_cpu(2), program("wrk"), "-t1", "-c16", "-d1h", server.url)

        def used():
            """Each response is one write."""
            writes = re.search(r"syscw: (\d+)", Path(f"/proc/{worker}/io").read_text())[1]
            return cpu_ns(worker), int(writes)

        def per_request():
            before = used()
            time.sleep(0.1)
            after = used()
            return (after[0] - before[0]) / (after[1] - before[1])

        time.sleep(1.5)
        ratio = beside_perf(worker, 250, per_request)
    return ["nginx under wrk, per request", percent(ratio["vmtop"]), percent(ratio["perf"]), ""]


@contextlib.contextmanager
def bpf_statistics():
    """The kernel times BPF programs for as long as this descriptor is open."""
    enable_stats = 32
    fd = ctypes.CDLL(None).syscall(SYS_BPF, enable_stats, struct.pack("I", 0), 4)
    assert fd >= 0
    yield
    os.close(fd)


def probe_microseconds(target):
    with bpf_statistics(), vmtop_on(target.pid, 5000) as profiler:
        target.run(12)
        runs = [(int(count), int(spent)) for info in Path(f"/proc/{profiler.pid}/fdinfo").iterdir()
                for spent, count in re.findall(r"run_time_ns:\s+(\d+)\nrun_cnt:\s+(\d+)",
                                               info.read_text())]
    count, spent = max(runs)
    return spent / count / 1000


def own_use(target, profiler):
    with profiler as process:
        began, before = time.monotonic_ns(), cpu_ns(process.pid)
        target.run(20 if QUICK else 75)
        share = 100 * (cpu_ns(process.pid) - before) / (time.monotonic_ns() - began)
        peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]
        return Own(share, int(peak) / 1024)


def twenty_frames():
    with Processes() as spawn:
        target = Paced(spawn, "frames")
        ratio = beside_perf(target.pid, 5000, target.run)
        probe = paired({"probe": lambda: probe_microseconds(target)})["probe"]
        server = Paced(spawn, "requests")
        own = paired({"vmtop, bpf": lambda: own_use(target, vmtop_on(target.pid, 1000)),
                      "vmtop, bpf, over short-lived closures":
                      lambda: own_use(server, vmtop_on(server.pid, 1000)),
                      "vmtop, poll": lambda: own_use(target, vmtop_on(target.pid, 1000, "poll")),
                      "perf record": lambda: own_use(target, perf_on(target.pid, 1000))}, 5)
    table("Stacks of 20 frames at 5 kHz", ["Figure", "Value"], [
        ["Target's CPU time under vmtop, over that under perf record",
         format(ratio["vmtop"] / ratio["perf"], ".3f")],
        ["Target's CPU time under perf record, over that alone", format(ratio["perf"], ".3f")],
        ["Time in the probe, µs", format(probe, ".2f")]])
    table("The profiler's own use at 1 kHz", ["Profiler", "% of a core", "Peak memory, MB"],
          [[name, format(use.cpu, ".2f"), format(use.memory, ".1f")] for name, use in own.items()])


def first_sample(pid):
    """The whole run of a 10 ms report, which is more than the wait for its first sample."""
    began = time.monotonic()
    output = run(*on_cpu(2), VMTOP, "report", "--format", "json", "-F", 997, "--duration", 0.01,
                 "-p", pid).stdout
    return time.monotonic() - began if json.loads(output)["samples"] else float("inf")


def start_up():
    rows = []
    for title, megabytes in (("Small heap", 0), ("1 GB heap", 100 if QUICK else 1024)):
        with Processes() as spawn:
            target = spawn(*on_cpu(1), program("luajit"), "-e", f"""
                local heap = {{}}
                while collectgarbage("count") < {megabytes} * 1024 do
                  heap[#heap + 1] = {{ ("x"):rep(900) .. #heap }}
                end
                print("ready") io.stdout:flush() while true do end""")
            target.stdout.readline()
            wait_until_busy(target)
            rows.append([title, Figure(first_sample(target.pid) for _ in range(9))])
    table("From start to first sample and exit, in seconds", ["Target", "vmtop"], rows)


if __name__ == "__main__":
    try:
        slowdown_at_250_hz()
        twenty_frames()
        start_up()
    finally:
        run("rm", "-rf", FOLDER)
