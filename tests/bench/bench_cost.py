# SPDX-License-Identifier: GPL-2.0-only
"""What sampling costs the target and vmtop, beside luajit -jp and perf."""
import contextlib
import ctypes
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
ROUNDS = 15
FOLDER = Path(tempfile.mkdtemp(prefix="vmtop-bench-"))
Own = namedtuple("Own", "cpu memory")


def on_cpu(number):
    """The target and the profilers get a CPU each, as on a server that has one to spare."""
    return ("taskset", "-c", sorted(os.sched_getaffinity(0))[-number])


def has_perf_event(pid):
    with contextlib.suppress(OSError):
        return any("perf_event" in os.readlink(fd) for fd in Path(f"/proc/{pid}/fd").iterdir())


@contextlib.contextmanager
def attached(*command):
    with Processes() as spawn:
        profiler = spawn(*on_cpu(2), *command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        if "perf" in command or "bpf" in command:
            wait_for(lambda: has_perf_event(profiler.pid), command, 10)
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


class Paced:
    def __init__(self, spawn, name):
        self.process = spawn(*on_cpu(1), *lua_command("paced.lua", name), stdin=subprocess.PIPE)
        self.pid = self.process.pid
        # vmtop takes more care over a process in its first second.
        for _ in range(3):
            self.ask("run")

    def ask(self, line):
        print(line, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())

    def under(self, profiler):
        with profiler:
            return self.ask("run")

    @contextlib.contextmanager
    def own_profiler(self):
        self.ask("require('jit.p').start('Gli4', '/dev/null')")
        yield
        self.ask("require('jit.p').stop()")


def percent(ratio):
    return format(ratio.map(lambda value: 100 * (value - 1)), "+.1f")


def slowdown_at_250_hz():
    rows, ratios = [], {"vmtop": [], "jp": []}
    for name in PROGRAMS:
        with Processes() as spawn:
            target = Paced(spawn, name)
            times = paired({"alone": lambda: target.ask("run"),
                            "vmtop": lambda: target.under(vmtop_on(target.pid, 250)),
                            "perf": lambda: target.under(perf_on(target.pid, 250))}, ROUNDS)
            # It flushes the traces, so it is kept out of the others' rounds.
            own = paired({"alone": lambda: target.ask("run"),
                          "jp": lambda: target.under(target.own_profiler())}, 5)
        ratios["vmtop"].append((times["vmtop"] / times["alone"]).median)
        ratios["jp"].append((own["jp"] / own["alone"]).median)
        rows.append([name, percent(times["vmtop"] / times["alone"]),
                     percent(times["perf"] / times["alone"]), percent(own["jp"] / own["alone"])])
    means = [f"{100 * (statistics.geometric_mean(ratios[key]) - 1):+.1f}" for key in ratios]
    rows.append(["geometric mean", means[0], "", means[1]])
    rows.append(nginx_slowdown())
    table("The target's slowdown at 250 Hz, in % of its CPU time",
          ["Program", "vmtop", "perf record, no stacks", "luajit -jp=Gl"], rows)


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

        def per_request(profiler=contextlib.nullcontext()):
            with profiler:
                before = cpu_ns(worker)
                output = run(*on_cpu(2), program("wrk"), "-t1", "-c16", "-d1s", server.url).stdout
                return (cpu_ns(worker) - before) / int(re.search(r"(\d+) requests in", output)[1])

        per_request()
        times = paired({"alone": per_request,
                        "vmtop": lambda: per_request(vmtop_on(worker, 250)),
                        "perf": lambda: per_request(perf_on(worker, 250))}, ROUNDS)
    return ["nginx under wrk, per request", percent(times["vmtop"] / times["alone"]),
            percent(times["perf"] / times["alone"]), ""]


@contextlib.contextmanager
def bpf_statistics():
    """The kernel times BPF programs for as long as this descriptor is open."""
    bpf, enable_stats = 321, 32
    fd = ctypes.CDLL(None).syscall(bpf, enable_stats, struct.pack("I", 0), 4)
    assert fd >= 0
    yield
    os.close(fd)


def probe_microseconds(target):
    with bpf_statistics(), vmtop_on(target.pid, 5000) as profiler:
        target.ask("run")
        runs = [(int(count), int(spent)) for info in Path(f"/proc/{profiler.pid}/fdinfo").iterdir()
                for spent, count in re.findall(r"run_time_ns:\s+(\d+)\nrun_cnt:\s+(\d+)",
                                               info.read_text())]
    count, spent = max(runs)
    return spent / count / 1000


def own_use(target, profiler):
    with profiler as process:
        began, before = time.monotonic_ns(), cpu_ns(process.pid)
        for _ in range(2 if QUICK else 6):
            target.ask("run")
        share = 100 * (cpu_ns(process.pid) - before) / (time.monotonic_ns() - began)
        peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]
        return Own(share, int(peak) / 1024)


def twenty_frames():
    with Processes() as spawn:
        target = Paced(spawn, "frames")
        times = paired({"alone": lambda: target.ask("run"),
                        "vmtop": lambda: target.under(vmtop_on(target.pid, 5000)),
                        "perf": lambda: target.under(perf_on(target.pid, 5000))}, ROUNDS)
        probe = paired({"probe": lambda: probe_microseconds(target)}, 5)["probe"]
        own = paired({"vmtop, bpf": lambda: own_use(target, vmtop_on(target.pid, 1000)),
                      "vmtop, poll": lambda: own_use(target, vmtop_on(target.pid, 1000, "poll")),
                      "perf record": lambda: own_use(target, perf_on(target.pid, 1000))}, 3)
    table("Stacks of 20 frames at 5 kHz", ["Figure", "Value"], [
        ["Target's CPU time under vmtop, over that under perf record",
         format(times["vmtop"] / times["perf"], ".3f")],
        ["Target's CPU time under perf record, over that alone",
         format(times["perf"] / times["alone"], ".3f")],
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
