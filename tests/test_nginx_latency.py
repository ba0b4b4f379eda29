# SPDX-License-Identifier: GPL-2.0-only
"""--event latency on nginx: requests that are parked at known places, and a server under wrk."""
import contextlib
import json
import os
import resource
import socket
import struct
from collections import Counter, defaultdict
from urllib.request import urlopen

import pytest

from harness import TIMEOUT, cpu_seconds, free_port, report, vmtop, wait_for
from servers import SERVERS, line_of

LUA_PATH = f'lua_package_path "{SERVERS}/?.lua;;";'
UPSTREAM = "[nginx: upstream]"
QUERY = ("query", "receive")
NAP = ("nap", "sleep")

# The stack of each route, from its handler on.
PARKED = {
    "/lua/sleeps": ("sleeps", *NAP),
    "/lua/receives": ("receives", *QUERY),
    "/lua/connects": ("connects", "connect"),
    "/lua/takes_turns": ("takes_turns", "wait"),
    "/lua/waits_for_thread": ("waits_for_thread", "wait", *QUERY),
    "/lua/waits_for_one": ("waits_for_one", "wait", *QUERY),
    "/lua/has_waited": ("has_waited", *NAP),
    "/lua/leaves_thread": QUERY,
    "/lua/iterates": ("iterates", "next_row", "rows", *QUERY),
    "/lua/nests": ("...", *("nests", "inner") * 11, "nests", *NAP),
    "/lua/captures": ("captures", "capture", "waits_for_thread", "wait", *QUERY),
    "/lua/captures_proxy": ("captures_proxy", "capture_multi", UPSTREAM),
    "/lua/floods": ("[nginx: sending]",),
    "/proxy": (UPSTREAM,),
    "/proxy/full": ("[nginx: connecting to upstream]",),
    "/proxy/after_exit": (UPSTREAM,),
    "/proxy/after_thread": (UPSTREAM,),
    "/proxy/authorised": ("sleeps", *NAP),
}


class Parking:
    """An nginx whose requests stay where parked.lua leaves them, and its clients."""

    def __init__(self, nginx, closing, **options):
        self.closing = closing
        silent = closing.enter_context(socket.create_server(("127.0.0.1", 0), backlog=1000))
        port = silent.getsockname()[1]
        # Its queue is full, so connecting to it waits.
        full = closing.enter_context(socket.create_server(("127.0.0.1", 0), backlog=0))
        closing.enter_context(socket.create_connection(full.getsockname()))
        full_port = full.getsockname()[1]
        self.http2_port = free_port()
        locations = f"""
            set $silent {port}; set $full {full_port};
            lua_check_client_abort on; proxy_read_timeout 1000;
            location /lua/ {{ content_by_lua_block {{ return require("parked").serve() }} }}
            location /uncached/ {{
                lua_code_cache off; content_by_lua_block {{ return require("parked").serve() }}
            }}
            location /proxy {{ proxy_pass http://127.0.0.1:{port}; }}
            location /proxy/full {{ proxy_pass http://127.0.0.1:{full_port}; }}
            location /proxy/after_exit {{
                access_by_lua_block {{ ngx.exit(ngx.OK) }} proxy_pass http://127.0.0.1:{port};
            }}
            location /proxy/after_thread {{
                access_by_lua_block {{ ngx.thread.spawn(function() ngx.sleep(0.001) end) }}
                proxy_pass http://127.0.0.1:{port};
            }}
            location /proxy/authorised {{
                auth_request /lua/sleeps; proxy_pass http://127.0.0.1:{port};
            }}"""
        http2 = f"server {{ listen 127.0.0.1:{self.http2_port} http2; {locations} }}"
        # This leaves a connection behind, which is no request.
        start = "init_worker_by_lua_block { collectgarbage() }"
        self.server = nginx(locations, http=LUA_PATH + start + http2, **options)

    def send(self, data, port=None):
        client = socket.create_connection(("127.0.0.1", port or self.server.port))
        self.closing.enter_context(client).sendall(data)
        return client

    def get(self, path):
        return self.send(f"GET {path} HTTP/1.1\r\nHost: test\r\n\r\n".encode())

    def post_half(self, path):
        self.send(f"POST {path} HTTP/1.1\r\nHost: test\r\nContent-Length: 2\r\n\r\nx".encode())

    def get_over_http2(self, paths, is_chained):
        """With `is_chained`, each stream depends on the one before, as in a browser."""
        def frame(kind, flags, stream, body):
            return struct.pack(">IBI", len(body) << 8 | kind, flags, stream) + body

        data = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0, b"")
        for i, path in enumerate(paths):
            priority = struct.pack(">IB", 2 * i - 1 if is_chained and i else 0, 15)
            # GET, http, the path and the host, in HPACK. The flags end the stream and its headers.
            headers = b"\x82\x86\x04%c%s\x01\x04test" % (len(path), path.encode())
            data += frame(1, 0x25, 2 * i + 1, priority + headers)
        self.send(data, self.http2_port)

    def settle(self):
        urlopen(self.server.url + "/lua/settles", timeout=TIMEOUT).read()

    def profile(self, *arguments):
        """{route: {names, outermost first: mean number in flight}}. The samples are kept."""
        result = vmtop("record", "-e", "latency", "--uri", "--format", "jsonl", "-o", "-",
                       "-F", 200, "--duration", 0.5, "-p", self.server.pid, *arguments)
        self.samples = [json.loads(line) for line in result.stdout.splitlines()]
        routes = defaultdict(Counter)
        for sample in self.samples:
            names = tuple(frame["name"] for frame in sample["stack"] if frame["name"] != "serve")
            routes[sample["route"]][names] += sample["value"] / (200 * 0.5)
        return routes


@pytest.fixture
def parking(nginx):
    with contextlib.ExitStack() as closing:
        yield lambda **options: Parking(nginx, closing, **options)


def in_flight(routes):
    """The numbers beside that of /lua/sleeps, as a busy machine may cost them all some rounds."""
    one = routes["/lua/sleeps"].total()
    return {route: {stack: pytest.approx(count / one, rel=0.1) for stack, count in stacks.items()}
            for route, stacks in routes.items()}


def test_each_request_counts_once_where_it_waits(parking):
    lot = parking()
    for path in PARKED:
        lot.get(path)
    lot.post_half("/lua/reads_body")
    lot.post_half("/proxy/body")
    lot.send(b"GET /headers HTTP/1.1\r\n")
    lot.get("/uncached/receives")
    # None of these is a request: no bytes yet, kept alive, and kept alive after starting timers.
    lot.send(b"")
    lot.get("/lua/returns")
    lot.get("/lua/starts_timers")
    lot.settle()

    assert in_flight(lot.profile()) == {
        **{route: {stack: 1} for route, stack in PARKED.items()},
        "/lua/reads_body": {("reads_body", "read_body"): 1},
        "/proxy/body": {("[nginx: reading request]",): 1},
        "/headers": {("[nginx: reading request]",): 1},
        "/uncached/receives": {("receives", *QUERY): 1},
        "": {("[timer]", *NAP): 1},
    }
    assert all(sample["waiting"] and not sample["incomplete"] for sample in lot.samples)
    assert {frame["current_line"] for sample in lot.samples for frame in sample["stack"]
            if frame["name"] == "query"} == {line_of("parked.lua", "QUERY")}


def test_an_idle_worker_has_nothing_in_flight(parking):
    lot = parking()
    lot.get("/lua/returns")
    lot.settle()
    result = report("-e", "latency", "--duration", 0.3, "-p", lot.server.pid)
    assert result["samples"] == 0
    assert result["lost"] < 30, "one request would have 60"


def test_threads_that_are_waited_for_together_share_the_time(parking):
    lot = parking()
    for _ in range(40):
        lot.get("/lua/waits_for_either")
    lot.get("/lua/sleeps")
    lot.settle()
    routes = lot.profile()
    either = routes["/lua/waits_for_either"]
    assert set(either) == {("waits_for_either", "wait", *end) for end in (QUERY, NAP)}
    assert either.total() / routes["/lua/sleeps"].total() == pytest.approx(40, rel=0.1)
    picks = Counter(sample["stack"][-1]["name"] for sample in lot.samples
                    if sample["route"] == "/lua/waits_for_either")
    assert abs(picks["receive"] - picks["sleep"]) < 4.5 * picks.total() ** 0.5


def test_streams_of_http2(parking):
    lot = parking()
    paths = ["/lua/sleeps", "/lua/returns", "/proxy", "/lua/returns", "/lua/iterates"]
    lot.get_over_http2(paths, is_chained=False)
    lot.get_over_http2(paths, is_chained=True)
    lot.get_over_http2(["/lua/returns"], is_chained=False)
    lot.settle()
    assert in_flight(lot.profile()) == {path: {PARKED[path]: 1} for path in paths[::2]}


@pytest.mark.once
def test_a_request_that_runs_is_not_counted_again_for_its_other_threads(parking, backend):
    lot = parking()
    lot.get("/lua/sleeps")
    lot.settle()
    lot.get("/lua/spins")
    wait_for(lambda: cpu_seconds(lot.server.workers()[0]) >= 0.1, "the worker to spin")
    routes = lot.profile("--backend", backend)
    assert set(routes) == {"/lua/sleeps", "/lua/spins"}
    assert {stack[0] for stack in routes["/lua/spins"]} == {"spins"}
    assert not any("nap" in stack for stack in routes["/lua/spins"])


@pytest.mark.once
def test_a_timer_that_runs_is_a_timer(parking):
    lot = parking()
    lot.get("/lua/starts_spinning_timer")
    wait_for(lambda: cpu_seconds(lot.server.workers()[0]) >= 0.1, "the worker to spin")
    routes = lot.profile()
    assert {(route, *stack[:2]) for route in routes for stack in routes[route]} == {
        ("", "[timer]", "spins")}


def test_a_random_part_stands_for_all(parking):
    """After a burst of connections, which leaves the requests far apart in nginx's array."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    lot = parking(events="worker_connections 50000;")
    burst = []
    for _ in range(150):
        burst += [lot.send(b"") for _ in range(14)]
        for path in ("/lua/sleeps", "/lua/starts_timers", "/proxy"):
            lot.get(path)
        lot.get("/lua/returns").recv(1)
    for client in burst:
        client.close()
    lot.settle()
    result = report("-e", "latency", "--duration", 1, "-p", lot.server.pid)
    by_name = {row["name"]: row["in_flight"] for row in result["functions"]}
    assert (by_name["sleep"], by_name[UPSTREAM]) == pytest.approx((300, 150), rel=0.3)
    assert result["in_flight"] == pytest.approx(450, rel=0.1)
    assert result["timers_in_flight"] == pytest.approx(150, rel=0.15)
    assert result["taken"] < result["samples"] / 10


@pytest.mark.once
def test_requests_under_load_wait_in_sleep(nginx):
    server = nginx("location /wait { content_by_lua_block { ngx.sleep(0.1) ngx.say(1) } }")
    server.load("/wait", connections=50)
    wait_for(lambda: len(os.listdir(f"/proc/{server.workers()[0]}/fd")) > 50, "wrk to connect")
    result = report("-e", "latency", "--duration", 0.5, "-p", server.pid)
    assert result["functions"][0]["name"] == "sleep"
    assert result["functions"][0]["self"] >= 0.95 * result["samples"]
    assert result["waiting"] >= 0.95 * result["samples"]


def told(server):
    with urlopen(server.url + "/tell", timeout=TIMEOUT) as answer:
        return {key: float(value) for key, value in (line.decode().split() for line in answer)}


@pytest.mark.once
@pytest.mark.alone
def test_shares_and_number_in_flight_agree_with_the_handlers_clocks(nginx, close_to):
    upstream = nginx('location / { content_by_lua_block { require("checkout").upstream() } }',
                     http=LUA_PATH)
    server = nginx(f"""
        location / {{ content_by_lua_block {{ require("checkout").serve({upstream.port}) }} }}
        location /tell {{ content_by_lua_block {{ require("checkout").tell() }} }}
        """, http=LUA_PATH)
    # The shares then have a deviation of 0.5 points. A busier worker bunches its requests together.
    server.load("/checkout", connections=10)
    wait_for(lambda: told(server)["compute"] > 0.1, "the load to settle")
    before = told(server)
    result = report("-e", "latency", "--duration", 6, "-p", server.pid)
    truth = {key: value - before[key] for key, value in told(server).items()}
    seconds, spent = truth.pop("clock"), sum(truth.values())

    totals = Counter({row["name"]: row["total"] for row in result["functions"]})
    assert {part: 100 * totals[part] / result["samples"] for part in truth} == close_to(
        {part: 100 * truth[part] / spent for part in truth})
    assert result["in_flight"] == pytest.approx(spent / seconds, rel=0.05)
    assert not [name for name in totals if "cosocket" in name]
