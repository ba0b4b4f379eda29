# SPDX-License-Identifier: GPL-2.0-only
"""Reads what a watchpoint has counted from a recording, and what jit.attach() says of the same."""
import gzip
import json
import re
from collections import Counter
from pathlib import Path

from harness import WORKLOADS

ABORTS = WORKLOADS / "aborts"

# A Fact of pprof.proto: its topic, its pid and the length of its JSON.
FACT = re.compile(rb"\x0a\x06aborts\x10([\x80-\xff]*[\x00-\x7f])\x1a[\x80-\xff]*[\x00-\x7f]")


def documents(recording):
    """{pid: the last document that the recording has of it}."""
    data = gzip.decompress(recording if isinstance(recording, bytes) else recording.read_bytes())
    return {sum((byte & 127) << 7 * i for i, byte in enumerate(match[1])):
            json.JSONDecoder().raw_decode(data[match.end():].decode("latin1"))[0]
            for match in FACT.finditer(data)}


def document(recording):
    [only] = documents(recording).values()
    return only


def place(entry):
    return ("string" if entry["file"].startswith("[") else Path(entry["file"]).name, entry["at"])


def counted(facts):
    """A count for each (reason, file, line, kind of trace, its file, its line)."""
    counts = Counter()
    for entry in facts["aborts"]:
        start = entry["start"]
        counts[entry["reason"], *place(entry), start["kind"], *place(start)] += entry["count"]
    return counts


def witnessed(output):
    """The same from the output of witness.lua, and the number of flushes."""
    lines = output.splitlines()
    assert "done" in lines, output
    aborts = (line.split()[1:] for line in lines if line.startswith("abort "))
    return Counter(tuple(int(word) if word.isdigit() else word for word in words)
                   for words in aborts), lines.count("flush")
