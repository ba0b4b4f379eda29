# SPDX-License-Identifier: GPL-2.0-only
"""The memory of record and serve while their target loads and drops code without end."""
import re
import subprocess
import time
from pathlib import Path

from harness import VMTOP, Processes, lua_command, wait_until_busy
from measure import QUICK, table

SECONDS = 8 if QUICK else 240
READINGS = 8
COMMANDS = {"record": ("-o", "/dev/null"), "serve": ("--listen", 0)}


def resident_mb(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return f"{int(re.search(r'VmRSS:(.*)kB', status)[1]) / 1024:.1f}"


def main():
    with Processes() as spawn:
        target = wait_until_busy(spawn(*lua_command("churn.lua", 2 * SECONDS)))
        running = [spawn(VMTOP, name, "-p", target.pid, "-F", 1000, *options,
                         stderr=subprocess.DEVNULL) for name, options in COMMANDS.items()]
        rows = []
        for reading in range(1, READINGS + 1):
            time.sleep(SECONDS / READINGS)
            rows.append((reading * SECONDS // READINGS, *map(resident_mb, running)))
    table("Memory at 1 kHz, with new code in every sample",
          ("Seconds", *(f"{name}, MB" for name in COMMANDS)), rows)


if __name__ == "__main__":
    main()
