# SPDX-License-Identifier: GPL-2.0-only
"""How much the watchpoint on the compiler slows a target, once its first allowance is spent."""
import subprocess
import time

from harness import ONE_CPU, Processes, lua_command
from measure import QUICK, paired, table
from servers import interrupt, start_sampling
from watched import ABORTS

# What the program does, the action of restless.lua, and how many of those take some 20 ms.
CASES = [
    ("keeps leaving a trace", "exit", 300),
    ("only switches", "switch", 5000),
    ("aborts for ever", "abort", 1500),
    ("flushes for ever", "flush", 300000),
]
WARM_UP_SECONDS = 1
ROUNDS = 100


def start(spawn):
    """Returns a target's pid, and a function that has it act and gives the CPU time."""
    target = spawn(*ONE_CPU, *lua_command(ABORTS / "restless.lua"), stdin=subprocess.PIPE)

    def do(action, count):
        print(action, count, file=target.stdin, flush=True)
        return float(target.stdout.readline())

    do("fork_echo", 1)
    return target.pid, do


def row(name, action, count):
    with Processes() as spawn:
        (_, alone), (pid, watched) = start(spawn), start(spawn)
        recorder = start_sampling(spawn, "record", "-F", 1, "--no-children", "-p", pid,
                                  "-o", "/dev/null")
        deadline = time.monotonic() + (0 if QUICK else WARM_UP_SECONDS)
        while time.monotonic() < deadline:
            alone(action, count), watched(action, count)
        times = paired({"alone": lambda: alone(action, count),
                        "watched": lambda: watched(action, count)}, rounds=ROUNDS)
        interrupt(recorder)
    # The cost comes in bursts, which a median would hide.
    total = sum(times["watched"].values) / sum(times["alone"].values)
    return name, f"{100 * (total - 1):+.1f}%", f"{times['watched'] / times['alone']:.3f}"


if __name__ == "__main__":
    table("The compiler's watchpoint", ("The program", "Added in all", "Time, as a ratio"),
          [row(*case) for case in CASES])
