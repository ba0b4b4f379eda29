# SPDX-License-Identifier: GPL-2.0-only
"""How often vmtop diff --fail-if holds for an unchanged program, and for one that got dearer."""
import json
import sys
import tempfile
from pathlib import Path

from harness import lua_command, vmtop
from measure import QUICK, Figure, table, usage

PAIRS = 2 if QUICK else 20
SECONDS = 0.5 if QUICK else 3
EXTRA = 30
RULES = ("func:encode>10", "total>10")
STATUS_HELD = 3

# How many requests each stage of the workload takes at a time.
SHAPES = {"in stays much shorter than a tick": 1, "in stays of several ticks": 1000}


def record(path, requests, batch, extra):
    vmtop("record", "-o", path, "--", *lua_command("gate.lua", requests, batch, extra))
    return path


def judge(before, after, rule):
    """Whether the rule held, and whether vmtop said that the runs were too short."""
    result = vmtop("diff", before, after, "--fail-if", rule, status=None)
    assert result.returncode in (0, STATUS_HELD), result.stderr
    return result.returncode == STATUS_HELD, "too short" in result.stderr


def growth(before, after):
    rows = json.loads(vmtop("diff", before, after, "--format", "json").stdout)["functions"]
    encode, = (row for row in rows if row["name"] == "encode")
    return 100 * (encode["after_cost"] / encode["before_cost"] - 1)


def rows(shape, batch, folder):
    trial = 10000
    requests = round(trial * SECONDS / usage(*lua_command("gate.lua", trial, batch, 0)).cpu, -3)
    pairs = {"unchanged": [], f"encode {EXTRA}% dearer": []}
    for number in range(PAIRS):
        # The baseline is recorded between the two runs that it is compared with.
        same, base, dearer = (record(folder / f"{batch}-{number}-{name}.pb.gz", requests, batch, extra)
                              for name, extra in (("same", 0), ("base", 0), ("dearer", EXTRA)))
        for runs, other in zip(pairs.values(), (same, dearer)):
            runs.append((base, other))
    for change, runs in pairs.items():
        verdicts = {rule: [judge(*pair, rule) for pair in runs] for rule in RULES}
        yield (shape, change, f"{Figure(growth(*pair) for pair in runs):+.1f}",
               *(sum(held for held, _ in verdicts[rule]) for rule in RULES),
               sum(short for _, short in verdicts[RULES[0]]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        kept = Path(sys.argv[1] if sys.argv[1:] else scratch)
        table(f"A 10% gate, on {PAIRS} pairs of runs of {SECONDS} s at 199 Hz",
              ["encode is half of the time", "Change", "Growth of encode, %",
               *(f"'{rule}' held" for rule in RULES), "Said to be too short"],
              [row for shape, batch in SHAPES.items() for row in rows(shape, batch, kept)])
