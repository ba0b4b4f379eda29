# SPDX-License-Identifier: GPL-2.0-only
"""The truth beside vmtop beside luajit -jp, for every program whose truth is known."""
import tempfile
from pathlib import Path

import accuracy
import harness
from guest.machine import KERNELS, Guest
from harness import program, run
from measure import QUICK, table

SECONDS = 0.3 if QUICK else 2
DEFAULT_RATE = accuracy.Pace(None, 0.5 if QUICK else 20)
AT_DEFAULT_RATE = ("leaves", "boundaries", "reloading", "deep")
FIGURES = ["Samples, % of CPU time", "Right stacks, %", "Worst error, points"]


def own_profiler(case, jit, folder):
    """LuaJIT's shares, and the truth of that run, which its way of sampling may change.

    A share is of a function anywhere in the stack, or of a line at its top.
    """
    output = folder / "jp.txt"
    mode = "Gli1" if "lines" in case.script else "Gfi1"
    printed = run(program("luajit"), f"-jp={mode},{output}",
                  *accuracy.arguments(case, jit, SECONDS))
    truth = case.truth or harness.truth(printed.stdout + printed.stderr)
    rows = [line.rsplit(" ", 1) for line in output.read_text().splitlines() if " " in line]
    stacks = [(stack.split(";"), int(count)) for stack, count in rows if count.isdigit()]
    # It may take no sample at all of a program that is always in a finalizer.
    total = sum(count for _, count in stacks) or 1
    return truth, {name: 100 * sum(count for stack, count in stacks
                                   if name in (stack[-1:] if ":" in name else stack)) / total
                   for name in truth if (":" in name) == ("l" in mode)}


def worst(truth, shares):
    return max((abs(share - truth[name]), name) for name, share in shares.items())


def figures(score, truth):
    """The cells under FIGURES."""
    return [f"{100 * score.samples / score.due:.1f}", f"{score.right:.2f}",
            f"{worst(truth, score.shares)[0]:.1f}"]


def row(title, case, jit, folder, build="luajit"):
    pace = case.pace._replace(seconds=SECONDS * case.pace.seconds)
    score, truth = accuracy.measure(case, jit, "bpf", folder, pace, build)
    runs = [(truth, score.shares)]
    if build == "luajit":
        runs.append(own_profiler(case, jit, folder))
    # The function shown is the one that either profiler reads worst.
    _, name = max(worst(*one) for one in runs)
    cells = [f"{shares[name]:.1f} of {truth[name]:.1f}" if name in shares else ""
             for truth, shares in runs]
    return [title, "on" if jit else "off", *figures(score, truth), f"`{name}`",
            *(cells + [""])[:2]]


def module_tables(folder):
    with Guest(KERNELS[-1], counted=True) as guest:
        guest.load_module()

        def measure(name, jit, pace=None):
            case = accuracy.CASES[name]
            return figures(*accuracy.measure_in_guest(guest, case, jit, folder, pace))

        table("Accuracy with kmod, under emulation", ["Program", "JIT", *FIGURES],
              [[name, "on" if jit else "off", *measure(name, jit)]
               for name, jit in (accuracy.RUNS[:2] if QUICK else accuracy.RUNS)
               # Its truth is in cycles, and this guest's clock counts instructions.
               if name != "branchless"])
        table("With kmod at the default rate, from the first moment", ["Program", *FIGURES],
              [[name, *measure(name, True, DEFAULT_RATE)] for name in AT_DEFAULT_RATE])


def main(folder):
    cases = accuracy.CASES
    header = ["Program", "JIT", *FIGURES, "Function or line", "vmtop, of the truth",
              "luajit -jp, of the truth"]
    table("Accuracy with bpf: shares in %", header,
          [*(row(name, cases[name], jit, folder) for name, jit in accuracy.RUNS),
           *(row(f"{name}, on Tarantool 2.6", cases[name], True, folder, "tarantool")
             for name in ("inlined", "branchless"))])
    table("With bpf at the default rate, from the first moment", ["Program", *FIGURES],
          [[name, *figures(*accuracy.measure(cases[name], True, "bpf", folder, DEFAULT_RATE))]
           for name in AT_DEFAULT_RATE])
    module_tables(folder)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
