# SPDX-License-Identifier: GPL-2.0-only
"""--event latency against the handlers' own clocks, and what it costs vmtop."""
import json
import resource
import subprocess
import tempfile
import time
from collections import Counter, namedtuple
from functools import partial
from pathlib import Path
from urllib.request import urlopen

from harness import (BACKENDS, TIMEOUT, VMTOP, Nginx, Processes, free_port, lua_command,
                     truth, wait_for)
from measure import QUICK, paired, table
from servers import SERVERS

SECONDS = 2 if QUICK else 10
LUA_PATH = f'lua_package_path "{SERVERS}/?.lua;;";'
POINTS_MAX = 3
IN_FLIGHT_PERCENT_MAX = 5

Score = namedtuple("Score", "in_flight in_flight_error points lost cpu stacks")

# Each scene below starts its programs. It returns the pid to profile, and a function that gives
# the true number in flight and the true shares since then.


def by_clocks(read):
    """For a function that gives the "clock" and the seconds that each part has had so far."""
    before = read()

    def since():
        spent = {key: value - before[key] for key, value in read().items()}
        seconds = spent.pop("clock")
        total = sum(spent.values())
        return total / seconds, {part: 100 * value / total for part, value in spent.items()}
    return since


def start_nginx(spawn, folder, locations, **options):
    return Nginx(spawn, Path(tempfile.mkdtemp(dir=folder)), locations, http=LUA_PATH,
                 events="worker_connections 12000;", **options)


def nginx_checkout(connections, spawn, folder):
    upstream = start_nginx(spawn, folder,
                           'location / { content_by_lua_block { require("checkout").upstream() } }')
    server = start_nginx(spawn, folder, f"""
        location / {{ content_by_lua_block {{ require("checkout").serve({upstream.port}) }} }}
        location /tell {{ content_by_lua_block {{ require("checkout").tell() }} }}""")

    def read():
        with urlopen(server.url + "/tell", timeout=TIMEOUT) as answer:
            return {key: float(value) for key, value in (line.decode().split() for line in answer)}

    server.load("/checkout", connections=connections)
    wait_for(lambda: read()["compute"] > 0.2, "the load to settle")
    return server.pid, by_clocks(read)


def nginx_crowd(connections, workers, spawn, folder):
    """It serves about 2,000 requests a second, which do nothing but sleep."""
    server = start_nginx(spawn, folder, f"""location / {{ content_by_lua_block {{
        ngx.sleep({connections / 2000} * (0.5 + math.random())) ngx.say("ok") }} }}""",
                         workers=workers)
    server.load(connections=connections)
    wait_for(lambda: sum(len(list(Path(f"/proc/{pid}/fd").iterdir()))
                         for pid in server.workers()) > connections, "the connections")
    time.sleep(1)
    return server.pid, lambda: (connections, {"sleep": 100})


def tarantool_shop(clients, compute_ms, spawn, folder):
    def start(*arguments):
        process = spawn(*lua_command("tarantool/shop.lua", *arguments, build="tarantool"),
                        cwd=folder, stdin=subprocess.PIPE)
        assert process.stdout.readline() == "ready\n"
        return process

    port = free_port()
    server, peers = start("server", port, compute_ms), start("peers", port, clients)

    def read():
        print(file=peers.stdin, flush=True)
        totals = json.loads(peers.stdout.readline())
        return {"clock": totals["clock"], **totals["spent"]}

    time.sleep(1)
    return server.pid, by_clocks(read)


def coroutines(count, *arguments, spawn, folder):
    process = spawn(*lua_command("latency/tasks.lua", SECONDS + 2, count, *arguments),
                    stderr=subprocess.PIPE)
    time.sleep(1.5)

    def printed():
        shares = truth(process.communicate()[1])
        del shares["seconds"]
        return count, shares
    return process.pid, printed


# The name of each scene, and the most CPU that vmtop may use there, in percent of a core.
SCENES = {
    "nginx, 10 connections": (partial(nginx_checkout, 10), None),
    "nginx, 64 connections, saturated": (partial(nginx_checkout, 64), None),
    "nginx, 1,000": (partial(nginx_crowd, 1000, 1), 3),
    "nginx, 10,000": (partial(nginx_crowd, 10000, 1), 5),
    "nginx, 10,000 on 64 workers": (partial(nginx_crowd, 10000, 64), None),
    "Tarantool, 12 clients": (partial(tarantool_shop, 12, 2), None),
    "Tarantool, 200 clients": (partial(tarantool_shop, 200, 0.01), None),
    "Tarantool, 1,000": (partial(tarantool_shop, 1000, 0.01), 3),
    "coroutines, 8": (partial(coroutines, 8), None),
    "coroutines, 8 that live for 2 ms": (partial(coroutines, 8, 0.05), None),
    "coroutines, 8 among a million objects": (partial(coroutines, 8, 1, 1000000, 1000), None),
    "coroutines, 1,000": (partial(coroutines, 1000, 5), 3),
    "coroutines, 10,000": (partial(coroutines, 10000, 20), 5),
}


def used_seconds(pid):
    """Finer than /proc/PID/stat has it. vmtop does its work on its first thread."""
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def score(scene, backend):
    """vmtop's CPU time is that of the middle of the run, without attaching and reporting."""
    with Processes() as spawn, tempfile.TemporaryDirectory() as folder:
        pid, read_truth = scene(spawn=spawn, folder=folder)
        process = spawn(VMTOP, "report", "-e", "latency", "--format", "json", "--backend", backend,
                        "--duration", SECONDS, "-p", pid)
        time.sleep(0.25 * SECONDS)
        before = used_seconds(process.pid)
        time.sleep(0.7 * SECONDS)
        cpu = (used_seconds(process.pid) - before) / (0.7 * SECONDS)
        result = json.loads(process.communicate()[0])
        in_flight, shares = read_truth()
    totals = Counter()
    for row in result["functions"]:
        totals[row["name"]] = max(totals[row["name"]], row["total"])
    return Score(in_flight, 100 * (result["in_flight"] / in_flight - 1),
                 max(abs(100 * totals[part] / result["samples"] - share)
                     for part, share in shares.items()),
                 100 * result["lost"] / (result["samples"] + result["lost"]), 100 * cpu,
                 result["taken"] / result["duration"])


def main():
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    scores = paired({(name, backend): partial(score, scene, backend)
                     for name, (scene, _) in SCENES.items() for backend in BACKENDS}, rounds=3)
    table(f"--event latency for {SECONDS} s at the default settings",
          ("Scene", "Back end", "In flight", "Its error (%)", "Worst share's error (points)",
           "Lost (%)", "vmtop's CPU (%)", "Stacks a second"),
          [(*key, f"{found.in_flight.median:.1f}", *(f"{figure:.2f}" for figure in found[1:5]),
            f"{found.stacks.median:.0f}") for key, found in scores.items()])
    for (name, backend), found in scores.items():
        cpu_max = SCENES[name][1] or 100
        assert QUICK or (abs(found.in_flight_error.median) < IN_FLIGHT_PERCENT_MAX and
                         found.points.median < POINTS_MAX and
                         found.cpu.median < cpu_max), (name, backend)


if __name__ == "__main__":
    main()
