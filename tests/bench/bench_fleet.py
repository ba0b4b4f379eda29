# SPDX-License-Identifier: GPL-2.0-only
"""Many unrelated LuaJIT processes at once: the time to attach, vmtop's memory, and lost samples."""
import json
import subprocess
import tempfile
from collections import namedtuple
from functools import partial
from pathlib import Path

from harness import BACKENDS, VMTOP, Processes, lua_command, pid_namespace
from measure import QUICK, paired, table, usage

PROCESSES = 20 if QUICK else 200
SECONDS = 1 if QUICK else 10
ATTACH_SECONDS_MAX = 2
MEGABYTES_MAX = 100

Cost = namedtuple("Cost", "attach_seconds peak_mb cpu_percent samples lost")


def profile(namespace, backend, seconds):
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "report.json"
        used = usage(*namespace, VMTOP, "report", "-a", "--backend", backend,
                     "--duration", seconds, "-o", output, stderr=subprocess.DEVNULL)
        result = json.loads(output.read_text())
    assert len(result["processes"]) == PROCESSES
    return used, result


def measure(namespace, backend):
    """Attaching is a whole run that samples for a millisecond, from start to exit."""
    brief, _ = profile(namespace, backend, 0.001)
    held, result = profile(namespace, backend, SECONDS)
    return Cost(brief.wall, held.peak_mb, 100 * (held.cpu - brief.cpu) / SECONDS,
                result["samples"], result["lost"])


def main():
    with Processes() as spawn:
        namespace = pid_namespace(spawn)
        workers = []
        for _ in range(PROCESSES):
            workers.append(spawn(*namespace, *lua_command("servers/worker.lua"), stdin=-1))
            assert workers[-1].stdout.readline() == "ready\n"
        for worker in workers:
            worker.stdin.close()
        costs = paired({backend: partial(measure, namespace, backend) for backend in BACKENDS},
                       rounds=3)
    table(f"{PROCESSES} LuaJIT processes, sampled for {SECONDS} s at the default rate",
          ("Back end", "Attach (s)", "Peak memory (MB)", "vmtop's CPU (%)", "Samples", "Lost"),
          [(backend, *cost[:3], f"{cost.samples:.0f}", f"{cost.lost:.0f}")
           for backend, cost in costs.items()])
    cost = costs["bpf"]
    assert QUICK or (cost.attach_seconds.median < ATTACH_SECONDS_MAX and
                     cost.peak_mb.median < MEGABYTES_MAX and not any(cost.lost.values))


if __name__ == "__main__":
    main()
