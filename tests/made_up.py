# SPDX-License-Identifier: GPL-2.0-only
"""Writes a recording of made-up samples, so that a test knows every figure on the screen."""
import gzip
import json
from collections import namedtuple

STATES = ("N", "I", "C", "G", "J", "host", "unknown")
UNITS = ("samples", "bytes", "calls", "events")
WAITING, INCOMPLETE, APPROXIMATE, BY_ORDER, RUNNABLE = 2, 4, 8, 16, 32
SOURCE, BUILTIN, MARKER = 0, 1, 4

# `frames` are (name, file, first line, line being run), outermost first; `times` are in ms, and
# may have fractions. `tid` is the pid unless it is given.
Samples = namedtuple("Samples",
                     "times state frames zones pid route flags value trace tid request fiber",
                     defaults=((), 100, "", 0, 1, 0, None, 0, ""))


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def steps(numbers):
    """Each number less the one before, as a sint64 is stored."""
    differences = (after - before for before, after in zip([0, *numbers], numbers))
    return [2 * each if each >= 0 else -2 * each - 1 for each in differences]


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, list):
        value = b"".join(map(varint, value))
    if isinstance(value, str):
        value = value.encode()
    return varint(number << 3 | 2) + varint(len(value)) + value


def message(*values):
    """Fields numbered from 1."""
    return b"".join(field(number, value) for number, value in enumerate(values, 1))


def intern(table, key, first=0):
    return table.setdefault(key, len(table) + first)


def kind(name, file):
    if file:
        return SOURCE
    return MARKER if name.startswith("[") else BUILTIN


def spoil(value, key, wrong):
    """A copy of a JSON value in which every field named `key` holds `wrong`."""
    if isinstance(value, list):
        return [spoil(item, key, wrong) for item in value]
    if isinstance(value, dict):
        return {name: wrong if name == key else spoil(item, key, wrong)
                for name, item in value.items()}
    return value


def write(path, samples, seconds, processes=((100, "server"),), heap=None, unit="samples",
          wall=False, jit=None, lost=0, hz=100, start=0, complete=None, aborts=None,
          attached=False, event="", event_period=0, container=None, backend="bpf", latency=False,
          readings=(), untimed=0):
    """`heap(ms)` gives each process's heap size, and `jit(pid)` and `aborts(pid)` facts as JSON.

    `start` is in seconds since the epoch, and `complete` says whether the run reached its end.
    It is of a launched command, unless `attached`. An `event` makes the unit events, and each
    sample one stack. `container(pid)` names each process's container. `readings` are more gauges,
    each (ms, pid, kind, value). The first bucket has `untimed` more samples, with no time."""
    unit = "events" if event else unit
    functions, frames, stacks, zones, routes, fibers, buckets = ({} for _ in range(7))
    ticks, gauges = [], []
    for each in samples:
        stack = zone = 0
        for *function, line in each.frames:
            frame = intern(frames, (intern(functions, tuple(function)), line, 0))
            stack = intern(stacks, (stack, frame), 1)
        for name in each.zones:
            zone = intern(zones, (zone, name), 1)
        route = intern(routes, each.route, 1) if each.route else 0
        fiber = intern(fibers, each.fiber, 1) if each.fiber else 0
        bucket = intern(buckets, (stack, zone, route, each.pid, each.tid or each.pid, each.trace,
                                  STATES.index(each.state), 0, each.flags, fiber))
        ticks += [(round(1000 * ms), bucket, each.value, each.request) for ms in each.times]
    ticks.sort()
    for ms in range(250, seconds * 1000 + 1, 250) if heap else ():
        for pid, _ in processes:
            gauges += [ms, pid, 0, heap(ms), ms, pid, 1, 100]

    run = {"complete": complete, **({"attached": True} if attached else {})}
    record = [
        field(1, 3 if latency else 2 if event else 1),
        field(3, message(UNITS.index(unit), backend, hz, 10**9 // hz, start * 10**9, seconds * 1000,
                         lost, int(wall or latency), event, event_period, int(latency))),
        *(field(4, message(number, name, file, line, kind(name, file)))
          for (name, file, line), number in functions.items()),
        field(5, [number for frame in frames for number in frame]),
        field(6, [number for (parent, frame), own in stacks.items()
                  for number in (own - parent, frame)]),
        *(field(7, message(*zone)) for zone in zones),
        *(field(8, route) for route in routes),
        field(9, [number for bucket in buckets for number in bucket[:-1]]),
        field(10, steps([tick[0] // 1000 for tick in ticks])),
        field(11, [tick[1] for tick in ticks]),
        field(12, [tick[2] for tick in ticks]),
        field(13, [1] * len(ticks) if event or latency else []),
        field(14, [0, untimed, 0] if untimed else []),
        field(15, gauges + [number for gauge in readings for number in gauge]),
        *(field(16, message(pid, command, "luajit", "LuaJIT 2.1, GC64",
                            container(pid) if container else "", 1))
          for pid, command in processes),
        *(field(17, message("jit", pid, jit(pid))) for pid, _ in processes if jit),
        *(field(17, message("aborts", pid, aborts(pid))) for pid, _ in processes if aborts),
        *([field(17, message("run", 0, json.dumps(run)))] if complete is not None else []),
        field(18, 1),
        field(19, steps([tick[0] % 1000 for tick in ticks])),
        field(20, steps([tick[3] for tick in ticks])),
        *(field(21, fiber) for fiber in fibers),
        field(22, [bucket[-1] for bucket in buckets]),
    ]
    path.write_bytes(gzip.compress(field(1000, b"".join(record))))
    return path
