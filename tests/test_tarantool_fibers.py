# SPDX-License-Identifier: GPL-2.0-only
"""Tarantool's fibers: their names, and those that are in flight under --event latency."""
import collections
import json
import subprocess
from pathlib import Path

import pytest

from harness import (LIBDIR, WORKLOADS, Processes, fetch, free_port, lua_command, report, run,
                     vmtop, wait_for)
from scraping import metric
from servers import json_of, line_of, places

FOLDER = WORKLOADS / "tarantool"
LONG_NAME = "a name too long to be kept in its fiber " * 2

# For each fiber's name and the marked lines of its stack, innermost first: how many wait there.
PARKED = {
    ("sleeper", "SLEEP"): 3, ("consumer", "GET"): 4, (LONG_NAME, "WAIT"): 2,
    ("generator", "GENERATOR", "LOOP"): 2, ("peer", "READ"): 1, ("gatherer", "JOIN"): 2,
    ("caller", "CALL"): 5, ("main", "HANDLER"): 5, ("writer", "INSERT"): 3,
    ("main", "[iproto insert]"): 6, ("main", "[iproto replace]"): 1, ("tail call",): 1,
    ("worker-1", "WORKER"): 1, ("worker-2", "WORKER"): 1, ("worker-3", "WORKER"): 1,
}


def start(spawn, script, *arguments, **options):
    process = spawn(*lua_command(FOLDER / script, *arguments, build="tarantool"), **options)
    assert process.stdout.readline() == "ready\n"
    return process


def samples_of(*arguments):
    output = vmtop("record", "--format", "jsonl", "-o", "-", *arguments).stdout
    return [json.loads(line) for line in output.splitlines()]


@pytest.fixture(scope="module")
def parked(tmp_path_factory):
    """A Tarantool with no symbols but those that it exports, whose fibers wait for good."""
    folder, root = tmp_path_factory.mktemp("parked"), fetch("tarantool")
    run("strip", "-o", folder / "tarantool", root / "usr/bin/tarantool")
    with Processes() as spawn:
        server = spawn(folder / "tarantool", FOLDER / "parked.lua", cwd=folder,
                       env={"LD_LIBRARY_PATH": str(root / LIBDIR)})
        assert server.stdout.readline() == "ready\n"
        yield server


@pytest.fixture(scope="module")
def waits(parked, tmp_path_factory):
    recording = tmp_path_factory.mktemp("waits") / "waits.pb.gz"
    vmtop("record", "-e", "latency", "--duration", 0.5, "-o", recording, "-p", parked.pid)
    return recording


def test_each_fiber_with_work_is_in_flight_once_where_it_waits(parked):
    marks = {number: line.rpartition("-- ")[2] for number, line in
             enumerate((FOLDER / "parked.lua").read_text().splitlines(), 1) if " -- " in line}
    found = collections.defaultdict(set)
    for sample in samples_of("-e", "latency", "--duration", 0.5, "-p", parked.pid):
        stack = [marks.get(frame["current_line"]) if frame["file"].endswith("parked.lua")
                 else frame["name"] if frame["name"].startswith("[") else None
                 for frame in reversed(sample["stack"])]
        assert sample["waiting"]
        found[sample["fiber"], *filter(None, stack)].add(sample["request"])
    assert {key: len(requests) for key, requests in found.items()} == PARKED


def test_the_gauge_counts_the_same_fibers(parked, serve):
    server = serve("-p", parked.pid)
    assert wait_for(lambda: metric(server, "vmtop_requests_in_flight")) == sum(PARKED.values())


def test_a_filter_takes_names_patterns_and_families(waits):
    def names(*arguments):
        rows = report("--view", "fibers", *arguments, "-i", waits)["fibers"]
        return {row["name"] for row in rows}

    assert names() == {key[0] for key in PARKED}
    assert names("--fiber", "sleeper", "--fiber", "c*er") == {"sleeper", "consumer", "caller"}
    assert names("--fiber", "worker-{id}") == {"worker-1", "worker-2", "worker-3"}
    assert names("--fiber", "worker-2") == {"worker-2"}


def test_names_are_labels_of_plain_pprof(waits, tmp_path):
    vmtop("report", "--format", "pprof", "-o", tmp_path / "plain.pb.gz", "-i", waits)
    rows = report("--view", "fibers", "-i", tmp_path / "plain.pb.gz")["fibers"]
    assert {row["name"] for row in rows} == {key[0] for key in PARKED}


def test_a_dump_names_the_running_fiber_and_those_that_wait(parked):
    process = json_of("dump", "--coroutines", "-p", parked.pid)["processes"][0]
    assert [stack["fiber"] for stack in process["stacks"] if stack["fiber"]] == ["sched"]
    names = {places(group)[0][1]: group["fibers"] for group in process["coroutines"]
             if places(group) and places(group)[0][0] == "parked.lua"}
    assert names[line_of(FOLDER / "parked.lua", "WAIT")] == [{"name": LONG_NAME, "count": 2}]
    text = vmtop("dump", "--coroutines", "-p", parked.pid).stdout
    assert "    Fiber: sched\n" in text and "    Names: worker-1, worker-2, worker-3\n" in text


def test_a_sample_has_the_name_of_its_moment(backend, spawn, tmp_path):
    server = start(spawn, "turns.lua", 100, cwd=tmp_path)
    samples = samples_of("--backend", backend, "-F", 2999, "--duration", 0.4, "-p", server.pid)
    server.kill()
    tasks = [(task, sample) for sample in samples for task in
             {frame["name"] for frame in sample["stack"]} & {"red", "green", "request"}]
    named = [(task, sample) for task, sample in tasks if sample["fiber"] != "(not known)"]
    assert [pair for pair in named if not pair[1]["fiber"].startswith(pair[0])] == []
    assert len(named) >= len(tasks) * (0.8 if backend == "poll" else 1) > 0
    numbered = {sample["fiber"] for task, sample in named if task == "request"}
    assert len(numbered) <= 33 and "request-{id}" in numbered
    # No two fibers' turns are one request.
    assert len({sample["request"] for _, sample in named}) == len(
        {(task, sample["request"]) for task, sample in named}) > len(named) / 2


@pytest.mark.once
@pytest.mark.alone
def test_handlers_read_as_their_own_clocks_do(spawn, tmp_path, close_to):
    port = free_port()
    server = start(spawn, "shop.lua", "server", port, cwd=tmp_path)
    peers = start(spawn, "shop.lua", "peers", port, 12, cwd=tmp_path, stdin=subprocess.PIPE)

    def totals():
        print(file=peers.stdin, flush=True)
        return json.loads(peers.stdout.readline())

    before = totals()
    # The clients move in step, so the default rate needs the 10 s that the bench gives it. At this
    # one the shares have a deviation of 0.4 points.
    result = report("-e", "latency", "-F", 997, "--duration", 3, "-p", server.pid)
    after = totals()
    spent = {part: time - before["spent"][part] for part, time in after["spent"].items()}
    shares = {function["name"]: 100 * function["total"] / result["samples"]
              for function in result["functions"]
              if function["name"] in spent and Path(function["file"]).name == "shop.lua"}
    assert shares == close_to({part: 100 * time / sum(spent.values())
                               for part, time in spent.items()})
    assert result["in_flight"] == pytest.approx(
        sum(spent.values()) / (after["clock"] - before["clock"]), rel=0.05)
