# SPDX-License-Identifier: GPL-2.0-only
"""What the workloads in workloads/events are known to do, for tests here and in the guests."""
import re
from collections import Counter

from harness import WORKLOADS


def calls_made(rounds):
    """{function: calls} in the zone "counted" of calls.lua."""
    each_round = {"first": 1, "second": 1, "fixed": 4, "vararg": 2, "select": 2, "pcall": 1,
                  "protected": 1, "cosh": 2, "rep": 1, "index": 1}
    return {"fib": 1973, "deep": 200, "deep_vararg": 150,
            **{name: count * rounds for name, count in each_round.items()}}


def counts(report, names):
    """{name: self} of those functions in a JSON report."""
    return {name: sum(row["self"] for row in report["functions"] if row["name"] == name)
            for name in names}


def printed(output, name):
    """A figure that heap.lua printed."""
    return int(re.search(rf"^{name} (\d+)$", output, re.M)[1])


def on_lines(report, workload):
    """{comment: self} of the lines of a workload that end in a comment, where that is not 0."""
    path = WORKLOADS / workload
    comments = {str(number): line.partition(" -- ")[2]
                for number, line in enumerate(path.read_text().splitlines(), 1)}
    found = Counter()
    for row in report["lines"]:
        name, _, number = row["label"].rpartition(":")
        if name.endswith(path.name) and comments.get(number):
            found[comments[number]] += row["self"]
    return +found
