# SPDX-License-Identifier: GPL-2.0-only
"""vmtop's own CPU on each page of the screen, and its memory over a long run."""
import contextlib
import fcntl
import os
import re
import select
import struct
import termios
import time
from pathlib import Path

from harness import VMTOP, Processes, lua_command, program, wait_until_busy
from measure import QUICK, paired, table

PAGES = {"Top": "1", "Tree": "2", "Flame": "3", "Heap": "4", "a function": "1\r"}
SECONDS_A_PAGE = 2 if QUICK else 4
MEMORY_SECONDS = 20 if QUICK else 600
READINGS = 10

# Every chunk has a name that is never used again.
CHURN = """
for n = 1, math.huge do
  load("local x = 0 for i = 1, 2e4 do x = (x + i) % 7 end return x", "@chunk" .. n .. ".lua")()
end
"""


class Screen:
    def __init__(self, spawn, *arguments):
        self.master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 50, 160, 0, 0))
        self.process = spawn(VMTOP, *arguments, stdin=slave, stdout=slave,
                             env={"TERM": "xterm-256color", "LC_ALL": "C.UTF-8"})
        os.close(slave)

    def watch(self, seconds):
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            if select.select([self.master], [], [], left)[0]:
                os.read(self.master, 65536)

    def cpu_seconds(self):
        tasks = Path(f"/proc/{self.process.pid}/task").glob("*/schedstat")
        return sum(int(path.read_text().split()[0]) for path in tasks) / 1e9

    def cpu_percent(self, keys):
        os.write(self.master, keys.encode())
        self.watch(0.2)
        before = self.cpu_seconds()
        self.watch(SECONDS_A_PAGE)
        return 100 * (self.cpu_seconds() - before) / SECONDS_A_PAGE

    def resident_mb(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) / 1024


@contextlib.contextmanager
def watching(command, frequency):
    with Processes() as spawn:
        screen = Screen(spawn, "-F", frequency, "-p", wait_until_busy(spawn(*command)).pid)
        screen.watch(1)
        yield screen


def cpu():
    with watching(lua_command("accuracy/boundaries.lua", 3600), 1000) as screen:
        figures = paired({page: lambda keys=keys: screen.cpu_percent(keys)
                          for page, keys in PAGES.items()}, rounds=5)
    with watching([program("luajit"), "-e", CHURN], 1000) as screen:
        figures |= paired({"Top, while code is replaced": lambda: screen.cpu_percent("1")}, 5)
    table("The screen at 160x50, sampling at 1 kHz", ["Page", "vmtop's CPU, % of a core"],
          figures.items())


def memory():
    rows = []
    with watching([program("luajit"), "-e", CHURN], 5000) as screen:
        for reading in range(1, READINGS + 1):
            screen.watch(MEMORY_SECONDS / READINGS)
            rows.append([f"{reading * MEMORY_SECONDS / READINGS:g}", f"{screen.resident_mb():.1f}"])
    table("The screen at 5 kHz, over a program that loads and drops code without end",
          ["Seconds", "Resident MB"], rows)


if __name__ == "__main__":
    cpu()
    memory()
