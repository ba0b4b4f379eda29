# SPDX-License-Identifier: GPL-2.0-only
"""Zones that many requests hold while they wait. tests/unit/test_zones.c has the exact cases."""
import json

import pytest

from harness import lua_command, program, report, vmtop
from servers import SERVERS

ZONES = {"none": [], "db": ["db"], "auth": ["auth"], "cache": ["cache"], "render": ["render"]}


@pytest.fixture(params=["luajit", "tarantool", "nginx"])
def target(request, nginx, spawn):
    if request.param == "nginx":
        server = nginx('location / { content_by_lua_block { require("zoned").serve() } }',
                       http=f'lua_package_path "{SERVERS}/?.lua;;";')
        server.load(connections=40)
        return server.pid
    process = spawn(*lua_command(SERVERS / "zoned.lua", build=request.param))
    assert process.stdout.readline() == "ready\n"
    return process.pid


def zones_by_function(*arguments):
    """{NAME: the zones of each sample in the workload's function in_NAME}"""
    lines = vmtop("record", "--format", "jsonl", "-o", "-", "--duration", 0.3, *arguments).stdout
    found = {}
    for sample in map(json.loads, lines.splitlines()):
        for frame in sample["stack"]:
            if frame["name"].startswith("in_"):
                found.setdefault(frame["name"][3:], []).append(sample["zones"])
    return found


@pytest.mark.once
def test_a_sample_has_the_zones_of_its_own_request(target, backend):
    found = zones_by_function("--backend", backend, "-F", 997, "-p", target)
    wrong = [(name, zones) for name in found for zones in found[name] if zones != ZONES[name]]
    assert set(found) == set(ZONES)
    # A poll may copy a stack just before a zone opens or closes, and the VM's zones just after.
    assert len(wrong) <= (0.03 * sum(map(len, found.values())) if backend == "poll" else 0), wrong


@pytest.mark.once
def test_a_waiting_request_has_its_own_zones(target):
    found = zones_by_function("-e", "latency", "-p", target)
    assert set(found) >= set(ZONES) - {"render"}
    assert not [(name, zones) for name in found for zones in found[name] if zones != ZONES[name]]


@pytest.mark.once
def test_an_owner_that_never_runs_is_found_in_a_large_heap(spawn):
    process = spawn(program("luajit"), "-e", """
        local zone, kept = require("jit.zone"), {}
        local owner = coroutine.wrap(function() zone("db") coroutine.yield() end)
        owner()
        for i = 1, 3e5 do kept[i] = {} end
        print("ready") io.flush()
        while owner do end""")
    assert process.stdout.readline() == "ready\n"
    zones = report("-F", 997, "--duration", 0.2, "-p", process.pid)["zones"]
    # Only the third sample in a row that shows no owner starts so long a search.
    assert zones.get("db", 0) < 0.1 * zones["(none)"]
