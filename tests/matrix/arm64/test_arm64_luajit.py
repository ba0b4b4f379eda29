# SPDX-License-Identifier: GPL-2.0-only
"""LuaJIT on arm64 under bpf and poll, and its dumps and heaps, with the bounds of x86-64.

The guest's clock counts instructions. By the host's clock, one emulated poll outlasts a period.
"""
import json
import math

import pytest

import accuracy
import books
import harness
from guest.replay import BUILDS
from guest.test_nginx import start_nginx
from servers import SERVERS, line_of, places
from test_accuracy import assert_torn_reads_are_counted
from test_dump import at, only_stack
from test_heap import assert_menagerie


def json_of(guest, command, *arguments):
    return json.loads(guest.vmtop(command, "--format", "json", *arguments).stdout)


@pytest.mark.parametrize("name, jit", [("leaves", False), ("boundaries", True), ("lines", True)])
def test_bpf(counted, name, jit, tmp_path):
    case = accuracy.CASES[name]
    score, truth = accuracy.measure_in_guest(counted, case, jit, tmp_path, backend="bpf")
    accuracy.assert_right(case, score, truth)


def test_poll_has_all_the_time_in_its_zones(counted):
    counted.install(harness.WORKLOADS / "zones.lua")
    result, truth = counted.report_with_truth("--backend", "poll", "-F", 997, "--",
                                              *harness.lua_command("zones.lua", 2))
    books.assert_all_sampled(result)
    chance = 4.5 * 50 / math.sqrt(result["samples"])
    assert {zone: 100 * result["zones"][zone] / result["samples"] for zone in truth} == \
        pytest.approx(truth, abs=chance)


@pytest.mark.parametrize("name, wrong_max", [("boundaries", 2), ("switching", 22)])
def test_poll_invents_no_stacks(counted, name, wrong_max, tmp_path):
    score, _ = accuracy.measure_in_guest(counted, accuracy.CASES[name], False, tmp_path,
                                         accuracy.Pace(499, 1), backend="poll")
    assert_torn_reads_are_counted(score, wrong_max)


def start_stuck(guest, *arguments, **options):
    return guest.spawn_until_ready(
        *harness.lua_command(SERVERS / "stuck.lua", *arguments, **options))


@pytest.mark.parametrize("way, state", [("compiled", "N"), ("interpreted", "I")])
def test_dump_of_an_endless_loop_that_runs_or_is_stopped(counted, way, state):
    pid = start_stuck(counted, way)
    for activity in "running", "stopped":
        stack = only_stack(json_of(counted, "dump", "-p", pid))
        assert (stack["activity"], stack["state"]) == (activity, state)
        assert stack["zones"] == ["request", "parse"]
        assert places(stack)[1:] == at("CALL")
        # The interpreter's line is in a register, which a stopped thread does not show.
        assert places(stack)[:1] == at("SPIN") or (activity, way) == ("stopped", "interpreted")
        counted.pause(pid)


@pytest.mark.parametrize("build", ["luajit-debian11", "luajit-debian13"])
def test_dump_of_a_blocked_call_and_its_coroutines(counted, build):
    pid = start_stuck(counted, "blocked", 1000, build=build)
    [process] = json_of(counted, "dump", "--coroutines", "-p", pid)["processes"]
    stack = process["stacks"][0]
    # arm64 has no pause system call.
    assert (stack["activity"], stack["system_call"], stack["state"]) == ("blocked", "ppoll", "C")
    assert places(stack) == at("BLOCK", "CALL")
    assert [(group["count"], group["kind"], places(group)[:1])
            for group in process["coroutines"]] == [
        (750, "suspended", at("REPLY")), (250, "suspended", at("LOCK")), (2, "new", at("NEW"))]


@pytest.mark.parametrize("build", BUILDS)
def test_heap(counted, build):
    counted.shell("rm -f input; mkfifo input")
    command = counted.quote(*harness.lua_command("heap/menagerie.lua", build=build))
    pid = counted.spawn("sh", "-c", f"exec {command} <>input", output="said")
    counted.wait_until("grep -q ^ready said")
    said = dict(line.rsplit(" ", 1) for line in counted.read("said").decode().splitlines())
    assert_menagerie(json_of(counted, "heap", "-p", pid), said)


def test_a_generator_under_nginx_stands_on_its_resumers(counted):
    counted.install(SERVERS / "resumers.lua")
    master = start_nginx(counted, f"""
        lua_package_path "{SERVERS}/?.lua;;";
        server {{ listen 127.0.0.1:8080;
                  location /stuck {{ content_by_lua_block {{ require("resumers").stuck() }} }}
                  location / {{ return 200; }} }}""")
    counted.wait_until("wget -qO /dev/null http://127.0.0.1:8080/")
    counted.spawn("wget", "-qO", "/dev/null", "http://127.0.0.1:8080/stuck")
    for backend in harness.BACKENDS:
        lines = counted.vmtop("record", "--format", "jsonl", "-o", "-", "--backend", backend,
                              "--duration", 0.5, "-p", master).stdout.splitlines()
        last = json.loads(lines[-1])
        assert last["request"] == 1
        assert {"stuck", "outer", "middle", "burn"} <= {frame["name"] for frame in last["stack"]}


def test_nginx_has_its_waiting_requests_and_its_stuck_route(counted):
    counted.install(SERVERS / "gateway.lua")
    master = start_nginx(counted, f"""
        lua_package_path "{SERVERS}/?.lua;;"; lua_shared_dict spent 1m;
        server {{ listen 127.0.0.1:8080;
                  location /hang {{ content_by_lua_block {{ require("gateway").hang() }} }}
                  location /sleep {{ content_by_lua_block {{ ngx.sleep(1000) }} }}
                  location / {{ return 200; }} }}""")
    counted.wait_until("wget -qO /dev/null http://127.0.0.1:8080/")
    for path in "sleep", "sleep", "sleep", "hang/on?token=secret":
        counted.spawn("wget", "-qO", "/dev/null", f"http://127.0.0.1:8080/{path}")
        counted.run("sleep", 0.1)
    processes = json_of(counted, "dump", "--coroutines", "-p", master)["processes"]
    [worker] = [process for process in processes if process["pid"] != master]
    stack = worker["stacks"][0]
    assert (stack["activity"], stack["state"], stack["route"]) == ("running", "N", "/hang/on")
    assert places(stack)[0] == ("gateway.lua", line_of("gateway.lua", "SPIN"))
    assert sum(group["count"] for group in worker["coroutines"]
               if any(frame["name"].endswith("sleep") for frame in group["frames"])) == 3
    for backend in harness.BACKENDS:
        result = counted.report("--view", "routes", "--backend", backend, "--duration", 0.5,
                                "-p", master)
        assert result["routes"][0]["name"] == "/hang/on"
        assert result["routes"][0]["value"] > 0.95 * result["samples"] > 50
    result = counted.report("-e", "latency", "--view", "routes", "--duration", 1, "-p", master)
    assert {row["name"]: row["in_flight"] for row in result["routes"]} == pytest.approx(
        {"/sleep": 3, "/hang/on": 1}, rel=0.15)
