# SPDX-License-Identifier: GPL-2.0-only
"""The time and memory that a census of a 1 GB heap takes, by what the heap is made of."""
import json
import subprocess
import tempfile

from harness import VMTOP, Processes, lua_command
from measure import QUICK, paired, table, usage

MEGABYTES = 20 if QUICK else 1024
SECONDS_MAX = 10

SHAPES = {
    "records": "records of two tables and a string",
    "tables": "empty tables",
    "strings": "short strings",
    "cdata": "boxed integers",
    "list": "one linked list",
    "shuffled": "tables and strings, in random order",
    "garbage": "garbage",
}


def row(shape):
    with Processes() as spawn, tempfile.TemporaryFile("w+") as output:
        target = spawn(*lua_command("heap/large.lua", shape, MEGABYTES), stdin=subprocess.PIPE)
        megabytes = float(target.stdout.readline().split()[1]) / 2**20

        def census():
            output.seek(0)
            output.truncate()
            return usage(VMTOP, "heap", "-p", target.pid, "--format", "json", stdout=output)

        used = paired({shape: census}, rounds=3)[shape]
        output.seek(0)
        heap = json.load(output)
    assert abs(heap["unattributed"]) < heap["total"] / 100
    assert shape == "garbage" or heap["holders"][0]["path"].startswith("package.loaded.app.items")
    within = used.wall.median < SECONDS_MAX and used.peak_mb.median < megabytes
    return (SHAPES[shape], f"{megabytes:.0f}", f"{sum(kind['count'] for kind in heap['types']):,}",
            used.wall, f"{used.peak_mb:.0f}", "yes" if within else "no")


table("vmtop heap",
      ["A heap of", "MB", "Objects", "Seconds", "vmtop's peak MB",
       f"Under {SECONDS_MAX} s and the heap's size"],
      [row(shape) for shape in SHAPES])
