# SPDX-License-Identifier: GPL-2.0-only
"""How often vmtop diff --fail-if holds for an unchanged program, and for one that got dearer.

One workload uses a set amount of CPU time, which leaves only the noise of sampling. The other does
a set amount of work, so it has the machine's changes of speed too. Those show in how much the
unchanged program's total seems to grow.
"""
import json
import tempfile
from pathlib import Path

from harness import lua_command, vmtop
from measure import QUICK, Figure, table, usage

PAIRS = 2 if QUICK else 20
SECONDS = 0.5 if QUICK else 3
EXTRA = 30
RULES = ("func:encode>10", "total>10")
STATUS_HELD = 3


def fixed_time(ms):
    return "gate/fixed_time.lua", round(SECONDS * 1000 / (2 * ms)), ms


def fixed_work(batch):
    trial = 10000
    seconds = usage(*lua_command("gate/fixed_work.lua", trial, batch, 0)).cpu
    return "gate/fixed_work.lua", round(trial * SECONDS / seconds), batch


CASES = [("fixed time", "shorter than a tick", fixed_time, 1),
         ("fixed work", "shorter than a tick", fixed_work, 1),
         ("fixed work", "several ticks", fixed_work, 1000)]


def record(path, workload, extra):
    vmtop("record", "-o", path, "--", *lua_command(*workload, extra))
    return path


def judge(before, after, rule):
    """Whether the rule held, and whether vmtop said that the runs were too short."""
    result = vmtop("diff", before, after, "--fail-if", rule, status=None)
    assert result.returncode in (0, STATUS_HELD), result.stderr
    return result.returncode == STATUS_HELD, "too short" in result.stderr


def growth(before, after):
    total = json.loads(vmtop("diff", before, after, "--format", "json").stdout)["total"]
    return 100 * (total["after_cost"] / total["before_cost"] - 1)


def rows(kind, stays, prepare, size):
    workload = prepare(size)
    unchanged, dearer = [], []
    with tempfile.TemporaryDirectory() as folder:
        for number in range(PAIRS):
            # The baseline is recorded between the two runs that it is compared with.
            same, base, more = (record(Path(folder, f"{name}{number}.pb.gz"), workload, extra)
                                for name, extra in (("same", 0), ("base", 0), ("more", EXTRA)))
            unchanged.append((base, same))
            dearer.append((base, more))
        for change, pairs in (("none", unchanged), (f"+{EXTRA}%", dearer)):
            verdicts = [[judge(*pair, rule) for pair in pairs] for rule in RULES]
            yield (kind, stays, change, f"{Figure(growth(*pair) for pair in pairs):+.1f}",
                   *(sum(held for held, _ in each) for each in verdicts),
                   sum(short for _, short in verdicts[0]))


if __name__ == "__main__":
    table(f"A 10% gate on {PAIRS} pairs of runs of {SECONDS} s at 199 Hz, half of it in encode",
          ["Workload", "Stays in encode", "Change to encode", "Growth of the total, %",
           *(f"'{rule}' held" for rule in RULES), "Said to be too short"],
          [row for case in CASES for row in rows(*case)])
