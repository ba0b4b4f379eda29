# SPDX-License-Identifier: GPL-2.0-only
"""Which request a sample of nginx belongs to, and which threads its coroutine stands on."""
import gzip
import itertools
import socket
from urllib.request import urlopen

import pytest

import protobuf
from harness import BACKENDS, TIMEOUT, folded, report, run, vmtop, wait_for
from servers import SERVERS, interrupt, json_of, line_of, places, start_sampling

RECORDS, TICK_REQUESTS = 1000, 20  # fields of pprof.proto
CHAIN = ("outer", "middle", "inner")


@pytest.fixture
def server(nginx):
    return nginx("""
        location ~ ^/run/(.*) { content_by_lua_block { resumers[ngx.var[1]]() } }
        location /phases {
            access_by_lua_block { resumers.spend(0.004) }
            content_by_lua_block {
                coroutine.wrap(resumers.spend)(0.004)
                ngx.location.capture("/subrequest")
                ngx.say("done")
            }
            header_filter_by_lua_block { resumers.spend(0.004) }
            log_by_lua_block { resumers.spend(0.004) }
        }
        location /subrequest { content_by_lua_block { resumers.spend(0.004) } }
        location /timers { content_by_lua_block {
            for _ = 1, 10 do ngx.timer.at(0, function() resumers.spend(0.02) end) end
            ngx.sleep(0.001)
        } }""", http=f"""lua_package_path "{SERVERS}/?.lua;;";
                         init_by_lua_block {{ resumers = require("resumers") }}""")


def own_functions(stack):
    """Without the frames that stand for lines in perf's stacks."""
    names = (frame.split(":")[1] for frame in stack if frame.startswith("resumers.lua:"))
    return tuple(name for name in names if not name.isdigit())


def callers_of(name, stacks):
    """{the workload's functions that lead to it: samples}, of the stacks that are complete."""
    found = {}
    for stack, count in stacks.items():
        functions = own_functions(stack)
        if name in functions and not stack[0].startswith("[incomplete"):
            callers = functions[:functions.index(name)]
            found[callers] = found.get(callers, 0) + count
    return found


def requests_of(recording):
    """The number of each tick's request, where it has one."""
    for record in protobuf.fields(gzip.decompress(recording.read_bytes()))[RECORDS]:
        steps = protobuf.packed(protobuf.fields(record)[TICK_REQUESTS])
        yield from filter(None, itertools.accumulate(step >> 1 ^ -(step & 1) for step in steps))


def pipeline(server, path, count):
    """The requests arrive together on one connection, so the worker never waits between them."""
    request = b"GET %s HTTP/1.1\r\nHost: test\r\n%s\r\n"
    with socket.create_connection(("127.0.0.1", server.port), TIMEOUT) as client:
        client.sendall(request % (path, b"") * (count - 1) +
                       request % (path, b"Connection: close\r\n"))
        assert client.makefile("rb").read().count(b"200 OK") == count


@pytest.mark.once
@pytest.mark.parametrize("options", [(), ("--wall", "--uri")], ids=["cpu", "wall"])
def test_a_request_has_one_number_in_all_its_phases(server, backend, options, spawn, tmp_path):
    recording = tmp_path / "phases.pb.gz"
    recorder = start_sampling(spawn, "record", "--backend", backend, "-F", 997, *options,
                              "-p", server.pid, "-o", recording)
    pipeline(server, b"/phases", 10)
    interrupt(recorder)
    # A poller that is kept off the CPU can miss a whole request.
    assert (10 if backend == "bpf" else 5) <= len(set(requests_of(recording))) <= 10
    routes = report("-i", recording, "--view", "routes", "--focus", "spend")["routes"]
    assert {row["name"] for row in routes} - {"(none)"} == ({"/phases"} if options else set())


@pytest.mark.once
def test_each_timer_has_a_number_of_its_own(server, spawn, tmp_path):
    recording = tmp_path / "timers.pb.gz"
    recorder = start_sampling(spawn, "record", "-F", 997, "-p", server.pid, "-o", recording)
    urlopen(server.url + "/timers", timeout=TIMEOUT).close()
    interrupt(recorder)
    # The request that starts them may have a sample too.
    assert len(set(requests_of(recording))) in (10, 11)


@pytest.mark.parametrize("handler", ["nested", pytest.param("brief", marks=pytest.mark.once)])
def test_a_generator_stands_on_its_resumers(server, backend, handler, tmp_path):
    recording = tmp_path / "generators.pb.gz"
    server.load(f"/run/{handler}", connections=2)
    vmtop("record", "--uri", "--backend", backend, "-F", 997, "--duration", 0.2, "-p", server.pid,
          "-o", recording)
    assert set(callers_of("burn", folded("-i", recording))) == {(handler, *CHAIN)}
    routes = report("-i", recording, "--view", "routes", "--focus", "burn")["routes"]
    assert routes[0]["name"] == f"/run/{handler}"
    assert routes[0]["value"] > 0.9 * sum(row["value"] for row in routes)
    # Only the outermost resumer has a frame of this chunk.
    groups = report("-i", recording, "--group", "(content)_by_lua", "--focus", "burn")["zones"]
    assert groups["content"] > 0.9 * sum(groups.values())


@pytest.mark.once
def test_a_light_thread_stands_on_a_parent_that_spawns_it_or_waits_for_it(server, backend):
    server.load("/run/threads", connections=2)
    stacks = folded("--backend", backend, "-F", 997, "--duration", 0.2, "-p", server.pid)
    assert set(callers_of("burn", stacks)) == {
        ("threads", "at_spawn"), ("threads", "awaited"), ("detached", *CHAIN)}


def dump_of(server, handler, is_there):
    """The worker in a dump, once a request to this handler has made `is_there` true of it."""
    def find():
        processes = json_of("dump", "--coroutines", "-p", server.workers()[0])["processes"]
        return next(filter(is_there, processes), None)

    with socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall(b"GET /run/%s HTTP/1.0\r\n\r\n" % handler)
        return wait_for(find)


def is_stuck(worker):
    return worker["stacks"][0]["state"] == "N"


def has_resumers(stack):
    resume, wrap = (("resumers.lua", line_of("resumers.lua", mark)) for mark in ("RESUME", "WRAP"))
    return (resume, wrap) in zip(places(stack), places(stack)[1:])


def test_a_dump_shows_the_resumers_once(server):
    worker = dump_of(server, b"stuck", is_stuck)
    [stack] = worker["stacks"]
    assert stack["route"] == "/run/stuck" and has_resumers(stack) and not worker["coroutines"]


def test_a_dump_shows_a_generator_that_waits_on_its_resumers(server):
    worker = dump_of(server, b"sleeping", lambda worker: worker["coroutines"] and
                     worker["stacks"][0]["system_call"] == "epoll_wait")
    [group] = worker["coroutines"]
    assert group["count"] == 1 and has_resumers(group)


@pytest.mark.once
@pytest.mark.parametrize("handler, root", [(b"deep", "..."),
                                           (b"spoilt", "[incomplete: resumer not found]")])
def test_a_chain_that_is_not_all_read_says_so(server, handler, root):
    dump_of(server, handler, is_stuck)
    for backend in BACKENDS:
        stacks = folded("--backend", backend, "-F", 997, "--duration", 0.05, "--focus", "burn",
                        "-p", server.pid)
        assert {stack[0] for stack in stacks} == {root}


@pytest.mark.once
def test_allocations_in_a_generator_stand_on_its_resumers(server):
    server.load("/run/littering", connections=1)
    stacks = folded("-e", "alloc", "--duration", 0.2, "-p", server.pid)
    assert set(callers_of("litter", stacks)) == {("littering", *CHAIN)}


@pytest.mark.once
def test_perf_gets_the_resumers(server, tmp_path):
    data = tmp_path / "perf.data"
    server.load("/run/nested", connections=1)
    vmtop("perf", "record", "-F", 997, "--no-buildid", "-o", data, "-p", server.workers()[0],
          "sleep", 0.2, env={"HOME": tmp_path})
    samples = run("perf", "script", "-i", data, "-F", "ip,sym",
                  env={"HOME": tmp_path}).stdout.strip().split("\n\n")
    stacks = {tuple(line.split()[-1] for line in reversed(sample.strip().splitlines())): 1
              for sample in samples}
    assert set(callers_of("burn", stacks)) == {("nested", *CHAIN)}
