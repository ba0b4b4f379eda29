# SPDX-License-Identifier: GPL-2.0-only
"""Debian's nginx as a gateway with four plugins and two routes, under wrk."""
import json
import os
import shutil
import signal
import socket
import time
from urllib.request import urlopen

import pytest

from harness import TIMEOUT, lua_command, program, report, vmtop, wait_for
from servers import SERVERS, interrupt, json_of, line_of, places, start_sampling

PLUGINS = ("auth", "cache", "limit", "log")
ROUTES = ("/orders", "/health")


@pytest.fixture
def gateway(nginx, tmp_path):
    for plugin in PLUGINS:
        (tmp_path / "plugins" / plugin).mkdir(parents=True)
        shutil.copy(SERVERS / "handler.lua", tmp_path / "plugins" / plugin)
    http = f'lua_package_path "{SERVERS}/?.lua;{tmp_path}/?.lua;;"; lua_shared_dict spent 1m;'
    return nginx("""
        location / { content_by_lua_block { require("gateway").serve() } }
        location /hang { content_by_lua_block { require("gateway").hang() } }
        location /tell { content_by_lua_block { require("gateway").tell() } }
        location /sleep { content_by_lua_block { ngx.sleep(1000) } }""", http=http, workers=2)


def spent(gateway):
    with urlopen(gateway.url + "/tell", timeout=TIMEOUT) as answer:
        return {key: float(value) for key, value in (line.decode().split() for line in answer)}


def let_work(gateway, seconds):
    def total():
        return sum(map(spent(gateway).get, ROUTES, (0, 0)))
    until = total() + seconds
    wait_for(lambda: total() >= until, "the gateway to work")


def reload(gateway):
    old = set(gateway.workers())
    gateway.master.send_signal(signal.SIGHUP)
    return wait_for(lambda: len(new := set(gateway.workers())) == 2 and not new & old and new)


def request(gateway, path):
    """Sends a request, and returns its connection without waiting for the answer."""
    client = socket.create_connection(("127.0.0.1", gateway.port))
    client.sendall(b"GET " + path + b" HTTP/1.0\r\n\r\n")
    return client


def shares(values, names):
    return {name: 100 * values[name] / sum(map(values.get, names)) for name in names}


def routes(*arguments):
    return {row["name"]: row["value"] for row in report("--view", "routes", *arguments)["routes"]}


@pytest.mark.once
def test_plugins_and_routes_through_reloads(gateway, backend, spawn, tmp_path, close_to):
    recording = tmp_path / "gateway.pb.gz"
    recorder = start_sampling(spawn, "record", "--uri", "--backend", backend, "-F", 997,
                              "-p", gateway.pid, "-o", recording)
    wrk = spawn(program("wrk"), "-t1", "-c8", f"-d{TIMEOUT}s", "-s", SERVERS / "traffic.lua",
                gateway.url)
    generations = [set(gateway.workers())]
    for _ in range(2):
        let_work(gateway, 1.5)
        generations.append(reload(gateway))
    let_work(gateway, 1.5)
    wrk.kill()
    truth = spent(gateway)
    interrupt(recorder)

    result = report("-i", recording, "--group", "plugins/([^/]+)")
    assert shares(result["zones"], PLUGINS) == close_to(shares(truth, PLUGINS))
    assert {function["label"] for function in result["functions"][:4]} == {
        f"{plugin}/handler.lua:access" for plugin in PLUGINS}
    busy = {process["pid"] for process in result["processes"] if process["samples"] > 50}
    assert all(busy & workers for workers in generations) and wrk.pid not in busy

    by_route = routes("-i", recording)
    assert shares(by_route, ROUTES) == close_to(shares(truth, ROUTES))
    assert set(by_route) <= {*ROUTES, "/tell", "(none)"}
    in_plugins = routes("-i", recording, "--focus", "handler")
    assert in_plugins.get("(none)", 0) < 0.02 * sum(in_plugins.values())


def test_one_worker_is_stuck(gateway):
    with request(gateway, b"/hang/on?token=secret"):
        stuck = int(wait_for(lambda: stuck_worker(gateway)))
        stacks = {process["pid"]: process["stacks"][0]
                  for process in json_of("dump", "-p", gateway.pid)["processes"]}
        stalls = report("--view", "stalls", "--duration", 0.5, "-p", gateway.pid)["stalls"]
    assert set(stacks) == {gateway.pid, *gateway.workers()}
    stack = stacks.pop(stuck)
    assert (stack["activity"], stack["state"], stack["route"]) == ("running", "N", "/hang/on")
    assert places(stack)[0] == ("gateway.lua", line_of("gateway.lua", "SPIN"))
    assert {(stack["state"], stack["system_call"]) for stack in stacks.values()} == {
        ("host", "epoll_wait"), ("host", "rt_sigsuspend")}
    assert (stalls[0]["pid"], stalls[0]["name"], stalls[0]["unfinished"]) == (stuck, "hang", True)


def stuck_worker(gateway):
    """The worker that hangs may have accepted this request too."""
    try:
        with urlopen(gateway.url + "/tell", timeout=1) as answer:
            return answer.read().decode().removeprefix("stuck ")
    except TimeoutError:
        return None


def test_a_worker_that_is_killed_is_followed_by_its_successor(gateway, backend, spawn):
    profiler = start_sampling(spawn, "report", "--format", "json", "--backend", backend, "-F", 997,
                              "--duration", TIMEOUT, "-p", gateway.pid)
    killed = set(gateway.workers())
    for worker in killed:
        os.kill(worker, signal.SIGKILL)
    wait_for(lambda: len(set(gateway.workers()) - killed) == 2)
    gateway.load("/orders")
    let_work(gateway, 0.4)
    result = json.loads(interrupt(profiler))
    assert result["functions"][0]["name"] == "access"
    assert result["processes"][0]["pid"] in gateway.workers()


def test_requests_that_wait_are_suspended_coroutines(gateway):
    clients = [request(gateway, b"/sleep") for _ in range(30)]

    def sleeping():
        processes = json_of("dump", "--coroutines", "-p", gateway.pid)["processes"]
        return sum(group["count"] for process in processes for group in process["coroutines"]
                   if any(frame["name"].endswith("sleep") for frame in group["frames"]))
    wait_for(lambda: sleeping() == 30)
    for client in clients:
        client.close()


@pytest.mark.parametrize("path, route", [
    (b"/hang/caf%C3%A9%3Ftoken=secret", "/hang/café"),
    (b"/hang/" + b"x" * 3000, "/hang/" + "x" * 250),
], ids=["escaped", "long"])
def test_a_path_is_decoded_and_cut(gateway, backend, path, route):
    with request(gateway, path):
        wait_for(lambda: stuck_worker(gateway))
        found = routes("--backend", backend, "-F", 997, "--duration", 0.3, "-p", gateway.pid)
    assert set(found) - {"(none)"} == {route}


@pytest.mark.once
def test_short_requests_never_give_a_mix_of_two_paths(nginx, spawn, tmp_path):
    server = nginx("""location / { content_by_lua_block {
        local x = 0 for i = 1, 1000 do x = (x + i / 2) % 1009 end ngx.say(x) } }""")
    spawn(program("wrk"), "-t1", "-c8", f"-d{TIMEOUT}s", "-s", SERVERS / "paths.lua", server.url)
    recording = tmp_path / "paths.pb.gz"
    recorder = start_sampling(spawn, "record", "--uri", "--backend", "poll", "-F", 9973,
                              "-p", server.pid, "-o", recording)
    # As on a crowded machine, requests come and go between two reads of one poll.
    for _ in range(5000):
        for sign in (signal.SIGSTOP, signal.SIGCONT):
            recorder.send_signal(sign)
            time.sleep(0.0001)
    interrupt(recorder)
    found = routes("-i", recording)
    assert set(found) - {"(none)"} == {"/short", "/a-much-longer-path"}


def test_a_timer_has_no_route(nginx):
    server = nginx("""location / { content_by_lua_block {
        ngx.timer.at(0, function() while true do end end) } }""")
    with request(server, b"/start"):
        wait_for(lambda: any(stack["state"] == "N" for process in json_of(
            "dump", "-p", server.pid)["processes"] for stack in process["stacks"]))
        result = report("--view", "routes", "--duration", 0.3, "-p", server.pid)
    assert result["states"]["N"] and not result["routes"]
    assert not any("--uri" in note for note in result["notes"])


def test_a_target_with_no_nginx_says_so():
    result = report("--uri", "--", *lua_command("states.lua", "N", 0.2, build="luajit2"))
    assert any("--uri found no requests" in note and "is not nginx" in note
               for note in result["notes"])


def test_counts_cannot_be_divided_by_route(gateway):
    assert "--uri" in vmtop("report", "--uri", "-e", "alloc", "-p", gateway.pid, status=1).stderr
