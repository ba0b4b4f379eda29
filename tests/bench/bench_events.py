# SPDX-License-Identifier: GPL-2.0-only
"""How much --event alloc, calls and a busy tracepoint slow a target."""
import re

from harness import program, run, vmtop
from measure import QUICK, paired, table

SCALE = 1 if QUICK else 20
WORK = "for j = 1, 1000 do x = (x + j) % 7 end"

# Event, what the loop does, options for luajit, rounds, and a round that makes one event.
CASES = [
    ("alloc", "only allocates, compiled", [], 50000, "kept = {}"),
    ("alloc", "only allocates, interpreted", ["-joff"], 50000, "kept = {}"),
    ("alloc", "allocates once in 1,000 steps", ["-joff"], 5000, f"kept = {{}} {WORK}"),
    ("calls", "only calls", ["-joff"], 50000, "f()"),
    ("calls", "only calls, 100 frames deep", ["-joff"], 50000, "f()"),
    ("calls", "calls once in 1,000 steps", ["-joff"], 5000, f"f() {WORK}"),
]

GETPPID = "syscalls:sys_enter_getppid"
TRACEPOINT_CASES = [
    (GETPPID, "only makes that call", [], 200000, "C.getppid()"),
    (GETPPID, "only makes another call", [], 200000, "C.getuid()"),
    (GETPPID, "makes it once in 1,000 steps", [], 10000, f"C.getppid() {WORK}"),
]

# The loop times itself by its own CPU clock, which takes in the traps but not the start-up.
SCRIPT = """
local C = require "ffi".C
require "ffi".cdef "int getppid(void), getuid(void);"
local function f() end
local function nest(depth)
  if depth > 0 then return (nest(depth - 1)) end
  local x, start = 0, os.clock()
  for i = 1, {rounds} do {body} end
  print("seconds " .. os.clock() - start)
end
nest({depth})
"""


def seconds(result):
    return float(re.search(r"^seconds (\S+)", result.stdout + result.stderr, re.M)[1])


def row(event, name, options, rounds, body):
    rounds *= SCALE
    command = [program("luajit"), *options, "-e",
               SCRIPT.format(rounds=rounds, body=body, depth=100 * ("deep" in name))]
    times = paired({"alone": lambda: seconds(run(*command)),
                    "counted": lambda: seconds(vmtop("report", "-e", event, "--", *command))},
                   rounds=5)
    added = times["counted"].map(lambda time: (time - times["alone"].median) / rounds * 1e6)
    return event, name, times["counted"] / times["alone"], added


if __name__ == "__main__":
    table("Slowdown under --event alloc and --event calls",
          ["Event", "A loop that", "Times slower", "Microseconds added to each (and its free)"],
          [row(*case) for case in CASES])
    table("Slowdown under a tracepoint",
          ["Event", "A loop that", "Times slower", "Microseconds added to each"],
          [row(*case) for case in TRACEPOINT_CASES])
