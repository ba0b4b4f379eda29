# SPDX-License-Identifier: GPL-2.0-only
"""What --native costs vmtop for each sample, and how often the C stack fails to unwind."""
import json
import resource
from collections import namedtuple
from functools import partial

from harness import Processes, lua_command, vmtop, wait_until_busy
from measure import QUICK, paired, table

SECONDS = 1 if QUICK else 5
Cost = namedtuple("Cost", "microseconds incomplete")


def children_cpu():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def measure(pid, *flags):
    """The difference between two rates leaves out what is done only once."""
    runs = []
    for frequency in (99, 4999):
        before = children_cpu()
        output = vmtop("report", "--format", "json", "-p", pid, "-F", frequency,
                       "--duration", SECONDS, *flags).stdout
        runs.append((children_cpu() - before, json.loads(output)))
    (slow_cpu, slow), (fast_cpu, fast) = runs
    return Cost(1e6 * (fast_cpu - slow_cpu) / (fast["samples"] - slow["samples"]),
                100 * fast["incomplete"] / fast["samples"])


def main():
    rows = []
    for build in ("luajit", "tarantool"):
        with Processes() as spawn:
            target = wait_until_busy(spawn(*lua_command("uncompiled.lua", 3600, build=build)))
            figures = paired({"": partial(measure, target.pid),
                              "--native": partial(measure, target.pid, "--native")}, rounds=3)
        rows += [(build, flag, *cost) for flag, cost in figures.items()]
    table("C frames, on uncompiled.lua",
          ("Build", "Flag", "vmtop's CPU, µs a sample", "Incomplete, %"), rows)


if __name__ == "__main__":
    main()
