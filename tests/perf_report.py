# SPDX-License-Identifier: GPL-2.0-only
"""What stock perf shows of a file that vmtop perf record made."""
import re
from collections import Counter

# perf's thread for BPF events takes a second to end.
QUICKLY = "--no-bpf-event"
REPORT = ("report", "--stdio", "-q", "-n", "--no-children", "-g", "none", "--sort", "sym")


def self_counts(report):
    """{symbol: samples}, given the output of perf REPORT."""
    counts = Counter()
    for count, symbol in re.findall(r"^ *[\d.]+% +(\d+) +\[.\] (.*?) *(?:- +- *)?$", report, re.M):
        counts[symbol] += int(count)
    return counts


def shares(counts, names):
    return {name: 100 * counts[name] / sum(counts.values()) for name in names}


def leaves(stacks):
    """{innermost frame: samples} of harness.folded()."""
    counts = Counter()
    for stack, count in stacks.items():
        counts[stack[-1]] += count
    return counts
