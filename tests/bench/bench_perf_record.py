# SPDX-License-Identifier: GPL-2.0-only
"""What vmtop perf record costs a running target, beside the perf record that it runs."""
import os
import tempfile
import time
from functools import partial

from harness import VMTOP, Processes, program, run
from measure import paired, table

# Each time that "go" is opened, it does the same work ten frames deep, and tells its time.
TARGET = """
    local function step(x) return (x + 0.5) % 1000003 end
    local function drive(x) for _ = 1, 4e5 do x = step(x) end return x end
    local function deep(n) return 1 + (n == 0 and drive(0) or deep(n - 1)) end
    while true do
      io.open("go"):close()
      local start = os.clock()
      for _ = 1, 100 do deep(8) end
      local done = io.open("done", "w")
      done:write(os.clock() - start)
      done:close()
    end"""
ROUND = ("sh", "-c", ": > go; cat done")


def milliseconds(*profiler):
    return 1000 * float(run(*profiler, *ROUND).stdout)


def main():
    os.mkfifo("go")
    os.mkfifo("done")
    with Processes() as spawn:
        pid = spawn(program("luajit"), "-e", TARGET).pid
        record = ("perf", "record", "-BN", "--no-bpf-event", "-o", "perf.data", "-e", "cpu-clock",
                  "-p", pid)
        # vmtop is woken for each sample of a young process.
        time.sleep(2)
        variants = {"nothing": milliseconds}
        for rate in (997, 9973):
            variants[f"perf at {rate} Hz"] = partial(milliseconds, *record, "-F", rate)
            variants[f"vmtop perf at {rate} Hz"] = partial(milliseconds, VMTOP, *record, "-F", rate)
        times = paired(variants, 7)
    table("vmtop perf record", ("Recorded by", "The target's CPU time, ms"), times.items())


with tempfile.TemporaryDirectory(prefix="vmtop-bench-") as folder:
    os.chdir(folder)
    main()
