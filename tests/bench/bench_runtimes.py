# SPDX-License-Identifier: GPL-2.0-only
"""vmtop beside nimprof and py-spy: how near each comes to the truth, and what it costs the target.

Errors are in points of CPU time, on programs that clock themselves: a 75/25 split of two loops,
where chance alone is worth about one point, and a mix of long C calls with bursts of work between
sleeps. The slowdown is the time that a fixed amount of work takes by the wall clock, over that of
the same build with no profiler.
"""
import re
import tempfile
from collections import namedtuple
from pathlib import Path

from harness import VMTOP, program, run, truth
from measure import QUICK, paired, table
from shapes import nim_program, python_shape

FREQUENCY = 199  # nimprof's is fixed, at 5 ms
SECONDS = 0.2 if QUICK else 3
WORK = 0.1 if QUICK else 0.3

Errors = namedtuple("Errors", "split mixed")
Contender = namedtuple("Contender", "errors seconds")


def folded_counts(text, names):
    stacks = [line.rpartition(" ") for line in text.splitlines()]
    return [sum(int(count) for stack, _, count in stacks if re.search(rf"\b{name}\b", stack))
            for name in names]


def nimprof_counts(text, names):
    found = (re.search(rf": {name} (\d+)/", text) for name in names)
    return [int(match[1]) if match else 0 for match in found]


def vmtop(backend):
    return (VMTOP, "report", "--backend", backend, "-F", FREQUENCY, "--format", "folded",
            "-o", "profile.txt", "--")


def py_spy(*options):
    return (program("py-spy"), "record", *options, "-r", FREQUENCY, "-f", "raw",
            "-o", "profile.txt", "--")


def contender(profiler, command, counts=folded_counts):
    """`command` gives the words that run a shape for so long."""
    def shares(shape, size):
        with tempfile.TemporaryDirectory() as folder:
            # py-spy fails now and then to wait for a command that has ended.
            result = run(*profiler, *command(shape, size), cwd=folder, status=None)
            profile = "".join(path.read_text() for path in Path(folder).glob("profile*.txt"))
        return result.stdout + result.stderr, profile

    def error(shape, *names):
        output, profile = shares(shape, SECONDS)
        first, second = counts(profile, names)
        return abs(100 * first / (first + second) - truth(output)[names[0]])

    def errors():
        return Errors(error("split", "heavy", "light"), error("mixed", "crunch", "serve"))

    def seconds():
        return float(re.search(r"^took (\S+)", shares("calls", WORK)[0], re.M)[1])

    return Contender(counts and errors, seconds)


def compare(title, contenders):
    """Each is timed against the last one before it that has no profiler."""
    errors = paired({name: one.errors for name, one in contenders.items() if one.errors}, rounds=5)
    times = paired({name: one.seconds for name, one in contenders.items()}, rounds=41)
    rows, baseline = [], None
    for name, seconds in times.items():
        if name in errors:
            rows.append((name, *(f"{error:.1f}" for error in errors[name]),
                         f"{seconds / baseline:.2f}"))
        else:
            baseline = seconds
    table(title, ("Profiler", "Error, split", "Error, mixed", "Slowdown"), rows)


def bench_nim(version):
    def built(*options):
        path = nim_program(version, "-d:release", *options)
        return lambda shape, size: (path, shape, size)

    release, traced = built(), built("--stackTrace:on")
    compare(f"Nim {version}, at {FREQUENCY} Hz", {
        "none, -d:release": contender((), release, None),
        "vmtop bpf, -d:release": contender(vmtop("bpf"), release),
        "none, with --stackTrace:on": contender((), traced, None),
        "vmtop bpf": contender(vmtop("bpf"), traced),
        "vmtop poll": contender(vmtop("poll"), traced),
        "nimprof": contender((), built("--stackTrace:on", "--profiler:on"), nimprof_counts)})


def bench_python(version):
    def command(shape, size):
        # py-spy cannot see through the wrapper of a fetched program.
        words = python_shape(version, shape, size)
        return (run(words[0], "-c", "import sys; print(sys.executable)").stdout.strip(), *words[1:])

    compare(f"CPython {version}, at {FREQUENCY} Hz", {
        "none": contender((), command, None),
        "vmtop bpf": contender(vmtop("bpf"), command),
        "vmtop poll": contender(vmtop("poll"), command),
        "py-spy": contender(py_spy(), command),
        "py-spy --nonblocking": contender(py_spy("--nonblocking"), command)})


if __name__ == "__main__":
    bench_nim("1" if QUICK else "2")
    bench_python("3.13")
