# SPDX-License-Identifier: GPL-2.0-only
"""The truth beside vmtop beside luajit -jp, for every program whose truth is known."""
import tempfile
from pathlib import Path

import accuracy
from guest.machine import KERNELS, Guest
from harness import program, run
from measure import QUICK, table

SECONDS = 0.3 if QUICK else 2


def own_profiler(case, jit, folder):
    """LuaJIT's shares: of each function anywhere in the stack, or of each line at its top."""
    def stacks(mode):
        output = folder / "jp.txt"
        run(program("luajit"), f"-jp={mode},{output}", *accuracy.arguments(case, jit, SECONDS))
        rows = [line.rsplit(" ", 1) for line in output.read_text().splitlines() if " " in line]
        return [(stack.split(";"), int(count)) for stack, count in rows if count.isdigit()]

    def share(name):
        rows = by_line if ":" in name else by_function
        return 100 * sum(count for stack, count in rows
                         if name in (stack[-1:] if ":" in name else stack)) / max(
                             sum(count for _, count in rows), 1)

    by_function = stacks("Gfi1")
    by_line = stacks("Gli1") if "lines" in case.script else []
    return share


def worst(truth, share):
    name = max(truth, key=lambda name: abs(share(name) - truth[name]))
    return name, abs(share(name) - truth[name])


def row(title, case, jit, folder, build="luajit"):
    score, truth = accuracy.measure(case, jit, "bpf", folder, SECONDS, build=build)
    own = own_profiler(case, jit, folder) if build == "luajit" else None
    # The function shown is the one that either profiler reads worst.
    errors = [worst(truth, score.shares.get)] + ([worst(truth, own)] if own else [])
    name = max(errors, key=lambda error: error[1])[0]
    return [title, "on" if jit else "off", f"{score.right:.2f}", f"`{name}`", f"{truth[name]:.1f}",
            f"{score.shares[name]:.1f}", f"{own(name):.1f}" if own else "",
            f"{errors[0][1]:.1f}"]


def module_rows(folder):
    with Guest(KERNELS[-1], counted=True) as guest:
        guest.load_module()
        for name, jit in accuracy.RUNS[:2] if QUICK else accuracy.RUNS:
            score, truth = accuracy.measure_in_guest(guest, accuracy.CASES[name], jit, folder)
            yield [name, "on" if jit else "off", f"{score.right:.2f}",
                   f"{worst(truth, score.shares.get)[1]:.1f}"]


def main(folder):
    header = ["Program", "JIT", "Right stacks, %", "Function or line", "Truth", "vmtop",
              "luajit -jp", "vmtop's worst error"]
    table("Accuracy with bpf: shares in %, errors in points", header,
          [row(name, accuracy.CASES[name], jit, folder) for name, jit in accuracy.RUNS])
    table("Finer than a snapshot", header, [
        *(row(name, case, True, folder) for name, case in accuracy.BEYOND_RESOLUTION.items()),
        row("inlined, on Tarantool 2.6", accuracy.CASES["inlined"], True, folder, "tarantool")])
    table("Accuracy with kmod, under emulation",
          ["Program", "JIT", "Right stacks, %", "Worst error, points"], list(module_rows(folder)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
