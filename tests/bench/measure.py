# SPDX-License-Identifier: GPL-2.0-only
"""Paired, repeated measurements, and the tables that show them."""
import os
import platform
import random
import re
import statistics
import subprocess
import tempfile
import time
from collections import namedtuple
from pathlib import Path

# Set by `make bench QUICK=1`, which only shows that a bench works. Benches cut their sizes by it.
QUICK = bool(os.environ.get("QUICK"))

Usage = namedtuple("Usage", "wall cpu peak_mb")


class Figure:
    """One value for each round. It formats as its median, then its quartiles."""

    def __init__(self, values):
        self.values = list(values)
        self.median = statistics.median(self.values)

    def map(self, function):
        return Figure(map(function, self.values))

    def __truediv__(self, baseline):
        """Divides round by round, which cancels the machine's drift."""
        return Figure(a / b for a, b in zip(self.values, baseline.values, strict=True))

    def __format__(self, spec):
        spec = spec or ".3g"
        if len(self.values) < 2:
            return f"{self.median:{spec}}"
        low, _, high = statistics.quantiles(self.values, method="inclusive")
        return f"{self.median:{spec}} ({low:{spec}} to {high:{spec}})"


def paired(variants, rounds=9):
    """Calls each of {name: function} once a round, in shuffled order.

    Returns {name: Figure}; where the functions return a named tuple, such a tuple of Figures.
    """
    results = {name: [] for name in variants}
    shuffler = random.Random(1)
    for _ in range(2 if QUICK else rounds):
        for name in shuffler.sample(list(variants), len(variants)):
            results[name].append(variants[name]())
    return {name: type(values[0])(*map(Figure, zip(*values))) if isinstance(values[0], tuple)
            else Figure(values) for name, values in results.items()}


def usage(*command, **options):
    """Runs a command, dropping its output, and returns what it and its children used."""
    command = [str(word) for word in command]
    with tempfile.NamedTemporaryFile("r") as peak:
        start = time.monotonic()
        # A child of Python would start with Python's peak memory; a child of time(1) does not.
        process = subprocess.Popen(["time", "-f%M", "-o", peak.name, *command],
                                   **{"stdout": subprocess.DEVNULL, **options})
        _, status, used = os.wait4(process.pid, 0)
        wall = time.monotonic() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        assert process.returncode == 0, f"{command} exited with {process.returncode}"
        return Usage(wall, used.ru_utime + used.ru_stime, int(peak.read()) / 1024)


def machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[1]
    return f"{model}, {os.cpu_count()} CPUs, Linux {platform.release()}"


def table(title, header, rows, caption="Medians, with quartiles in brackets."):
    """Prints a Markdown table."""
    cells = [[format(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    print(f"\n## {title}\n\n{machine()}. {caption}"
          f"{' A quick run: not figures to quote.' if QUICK else ''}\n")
    for row in cells:
        print("|", " | ".join(map(str.ljust, row, widths)), "|", flush=True)
