# SPDX-License-Identifier: GPL-2.0-only
"""Programs whose true profile is known, and how a profile of one is scored.

A stack is right if it is the start of a call path that the program has. That alone would pass a
stack that stops short, so each function's share is compared with the program's own timing too.
"""
import re
from collections import namedtuple

import pytest

import harness

Pace = namedtuple("Pace", "frequency seconds")
# In a path, ? is a function with no name, a* is one or more a, and (a|b) is either.
Case = namedtuple("Case", "script paths truth jit tolerance pace guest_pace replaces_code",
                  defaults=(None, (True, False), 2, Pace(4999, 1), Pace(1499, 2), False))
Score = namedtuple("Score", "samples right shares wrong")

TASK = "main measure pcall ? "
MEASURING = ("main measure (clock|assert)", "main measure zone (remove|assert)")
JIT_ON = (True,)


def tasks(*paths):
    return MEASURING + tuple(TASK + path for path in paths)


CASES = {
    "leaves": Case("accuracy/leaves.lua", tasks(
        "arithmetic", "maths (sin|exp)", "allocation", "strings (upper|sub|tostring)",
        "foreign (memchr|__index)", "system (read|__index)", "recursion*"),
        # Seven shares give chance seven tries.
        guest_pace=Pace(1499, 4)),
    "boundaries": Case("accuracy/boundaries.lua", tasks(
        "pcall ? protected", "xpcall ? handled", "__index indexed", "__add added",
        "variadic (spread|select)", "(hand_over|handed)", "sort ? sorted",
        "sort_in_c (qsort|__index) ? compared", "outer ? yield",
        "outer ? resume ? (resumed|yield)")),
    "brief": Case("accuracy/brief.lua", tasks(
        "left select", "left pcall ? left_variadic left_leaf floor",
        "right right_middle __index right_leaf abs")),
    "switching": Case("accuracy/switching.lua", tasks(
        "switching ticks ? (step|yield)", "closures outer inner")),
    "lines": Case("accuracy/lines.lua", tasks("loops", "branch (usual|aside) sin", "branch sin")),
    "reloading": Case("accuracy/reloading.lua", tasks(
        "(run_first|run_other) reload (gsub|load|assert|jit.flush|collectgarbage)",
        "run_first reload first.lua first", "run_other reload other.lua other"),
        replaces_code=True),
    "stripped": Case("accuracy/stripped.lua", tasks("(bare|quoted)")),
    "deep": Case("accuracy/deep.lua", tasks(
        "shallow* shallow_leaf", "deep* deep_leaf", "deep* ... deep* deep_leaf"),
        # At the usual rates, naming 256 frames takes more of a CPU than a busy machine has spare.
        # Just above 1 kHz, the clock still stops while vmtop has the program's CPU.
        pace=Pace(1009, 3), guest_pace=Pace(251, 4)),
    "callers": Case("callers.lua", ("main clock", "main handle clock",
                                    "main handle (encode|decode) checksum")),
    "callback": Case("callback.lua", ("main clock", "main scrub gsub ?"), {"gsub": 100}),
    "finalizer": Case("finalizer.lua", ("main clock", "main collectgarbage ? release",
                                        "main make_garbage (newproxy|getmetatable)"),
                      {"release": 100}),
    "coroutines": Case("coroutines.lua", ("main clock",
                                          "main consume next_value ? (produce|yield)"),
                       {"consume": 100, "produce": 100}),
    "foreign": Case("foreign.lua", ("main (clock|cdef|new)", "main require luaopen_ffi",
                                    "main scan (memchr|__index)"), {"scan": 100}),
    # Its truth is by construction, and the calls' own cost blurs it.
    "inlined": Case("inlined.lua", ("main clock", "main drive (light|heavy) sin"),
                    jit=JIT_ON, tolerance=8),
}

# Finer than a snapshot: vmtop cannot see these, and the bench shows by how much.
BEYOND_RESOLUTION = {
    "branchless": Case("accuracy/branchless.lua", ("main clock", "main drive (light|heavy)"),
                       jit=JIT_ON),
}

RUNS = [(name, jit) for name, case in CASES.items() for jit in case.jit]


def arguments(case, jit, seconds):
    """What follows the interpreter on the command line."""
    return [*([] if jit else ["-joff"]), str(harness.WORKLOADS / case.script), str(seconds)]


def filters(case):
    """What leaves the program's start-up and last words out of a report."""
    return ["--zone", "measured"] if case.script.startswith("accuracy/") else \
        ["--focus", re.escape(case.script)]


def bare(frame, script):
    """A folded frame as paths spell it."""
    file, _, name = frame.rpartition(":")
    if name == "0":
        return "main" if script.endswith(file) else file
    return "?" if name.isdigit() or name.startswith("function#") else name


def starts_of(path):
    """A regular expression for every start of a path."""
    pattern = ""
    for step in reversed(path.split()):
        one = "(?:%s) " % "|".join(map(re.escape, step.strip("()*").split("|")))
        pattern = f"(?:(?:{one}){'+' if step.endswith('*') else ''}{pattern})?"
    return pattern


def score(case, stacks, truth, lines=None):
    """Scores {frames: count}. `lines` has the share of each "file:line" that the truth names."""
    possible = re.compile("|".join(map(starts_of, case.paths)))
    total = sum(stacks.values())
    named = [([bare(frame, case.script) for frame in stack], count)
             for stack, count in stacks.items()]
    wrong = {}
    for stack, count in named:
        if not possible.fullmatch(" ".join(stack) + " "):
            wrong[" ".join(stack)] = wrong.get(" ".join(stack), 0) + count
    shares = {name: (lines or {}).get(name, 0) if ":" in name else
              100 * sum(count for stack, count in named if name in stack) / total
              for name in truth}
    return Score(total, 100 - 100 * sum(wrong.values()) / total, shares, wrong)


def score_recording(case, recording, output):
    """The score of a recording and the truth, given what the program printed."""
    truth = case.truth or harness.truth(output)
    stacks = harness.folded("-i", recording, *filters(case))
    stacks.pop(("[host]",), None)
    lines = {}
    if any(":" in name for name in truth):
        lines = {row["label"]: row["self_share"]
                 for row in harness.report("-i", recording, *filters(case))["lines"]}
    return score(case, stacks, truth, lines), truth


def measure(case, jit, backend, folder, times_longer=1, frequency=None, build="luajit"):
    recording = folder / "accuracy.pb.gz"
    frequency = frequency or case.pace.frequency
    words = arguments(case, jit, times_longer * case.pace.seconds)
    if build == "tarantool" and not jit:
        words[:1] = ["-e", "jit.off()"]
    result = harness.vmtop("record", "--backend", backend, "-F", frequency, "-o", recording, "--",
                           harness.program(build), *words)
    return score_recording(case, recording, result.stdout + result.stderr)


def measure_in_guest(guest, case, jit, folder):
    """As measure(), with the module.

    The guest has one slow CPU, so the program sleeps through its first second, in which vmtop
    would wake for every sample. For one that replaces its code, vmtop does that all along.
    """
    frequency, seconds = case.guest_pace
    pause = () if case.replaces_code else ("-e", "os.execute('sleep 1.3')")
    guest.install(harness.WORKLOADS / "accuracy/truth.lua")
    result = guest.vmtop("record", "--backend", "kmod", "-F", frequency, "-o", "accuracy",
                         "--", harness.program("luajit"), *pause, *arguments(case, jit, seconds))
    (folder / "accuracy.pb.gz").write_bytes(guest.read("accuracy"))
    return score_recording(case, folder / "accuracy.pb.gz", result.stdout + result.stderr)


def assert_right(case, score, truth, least_samples=2000):
    assert score.samples > least_samples
    assert score.right >= 99.5, score.wrong
    assert score.shares == pytest.approx(truth, abs=case.tolerance)
