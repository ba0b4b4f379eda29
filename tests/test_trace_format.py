# SPDX-License-Identifier: GPL-2.0-only
"""--format trace: exact slices from made-up recordings, and true ones from a live game."""
import base64
import json
import re
from collections import Counter, defaultdict, namedtuple

import pytest

import made_up
from harness import ROOT, fetch, folded, lua_command, run, vmtop
from made_up import RUNNABLE, WAITING, Samples
from perf_report import QUICKLY

SEEDS = ROOT / "tests/fuzz/seeds"
HEAP, TRACES, FLUSHES_SEEN, FLUSHES_FOUND = 0, 2, 5, 6
NOT_FRAMES = ("[GC]", "[JIT compiler]", "[waiting]", "[waiting for a CPU]")

# `path` has the names from the outermost slice in. Times are in milliseconds.
Slice = namedtuple("Slice", "path start end args track")


class Trace:
    """What vmtop report writes, which must be in order and well nested on each track."""

    def __init__(self, *arguments):
        document = json.loads(vmtop("report", "--format", "trace", *arguments).stdout)
        self.events, self.totals = document["traceEvents"], document["otherData"]
        self.names = {(event["pid"], event["tid"]): event["args"]["name"]
                      for event in self.named("thread_name")}
        self.slices = []
        stacks, latest = defaultdict(list), Counter()
        for event in (each for each in self.events if each["ph"] in "BE"):
            track = event["pid"], event["tid"]
            assert track in self.names and event["ts"] >= latest[track]
            latest[track] = event["ts"]
            if event["ph"] == "B":
                stacks[track].append(event)
                continue
            path = tuple(each["name"] for each in stacks[track])
            start = stacks[track].pop()["ts"]
            assert path[-1] == event["name"] and start < event["ts"]
            self.slices.append(Slice(path, start / 1000, event["ts"] / 1000, event["args"], track))
        assert not any(stacks.values())
        self.roots = [each for each in self.slices if len(each.path) == 1]
        assert sum(each.args["samples"] for each in self.roots) == self.totals["samples"]

    def named(self, name):
        return [event for event in self.events if event["name"] == name]

    def of(self, name):
        return [each for each in self.slices if each.path[-1] == name]

    def spans(self, name):
        return [(each.start, each.end) for each in self.of(name)]

    def drawn(self):
        """The outermost slices' time, as a part of the samples'."""
        sampled = self.totals["samples"] * self.totals["period_ns"] / 1e6
        return sum(each.end - each.start for each in self.roots) / sampled


def stack(*names, line=3):
    """Functions of g.lua, which each call the next from `line`."""
    return [(name, "src/g.lua", ord(name[0]), line) for name in names]


@pytest.fixture
def recording(tmp_path):
    """recording(*samples, **options) is one at 1,000 Hz."""
    return lambda *samples, seconds=1, **options: made_up.write(
        tmp_path / "made.pb.gz", samples, seconds, **{"hz": 1000, **options})


def test_common_frames_are_joined_and_described(recording):
    trace = Trace("-i", recording(
        Samples((10.25, 11.26), "N", stack("main", "update"), ("ai", "paths")),
        Samples((12.24,), "G", stack("main") + stack("update", line=4)),
        Samples((15.25,), "I", stack("main", "draw"), value=3)))
    assert [(each.path, each.start, each.end) for each in trace.slices] == [
        (("g.lua:main", "g.lua:update", "[GC]"), 11.25, 12.25),
        (("g.lua:main", "g.lua:update"), 9.25, 12.25),
        (("g.lua:main", "g.lua:draw"), 12.25, 15.25),
        (("g.lua:main",), 9.25, 15.25)]
    assert trace.of("g.lua:update")[0].args == {
        "samples": 3, "states": {"N": 2, "G": 1}, "file": "src/g.lua", "line": ord("u"),
        "caller_line": 3}
    assert trace.of("g.lua:main")[0].args["current_line"] == 3
    assert [(event["ph"], event["ts"]) for event in trace.named("GC")] == [
        ("b", 11250), ("e", 12250)]


def test_calls_from_two_lines_are_two_slices(recording):
    trace = Trace("-i", recording(Samples((1, 2), "I", stack("main", "step", line=7)),
                                  Samples((3,), "I", stack("main", "step", line=8))))
    assert trace.spans("g.lua:step") == [(0, 2), (2, 3)] and trace.spans("g.lua:main") == [(0, 3)]


@pytest.mark.parametrize("options, times, spans", (
    ({}, (1.1, 2.1, 4.1), [(0.1, 2.1), (3.1, 4.1)]),
    ({"backend": "poll"}, (1.1, 2.9, 3.1, 7.5), [(0.1, 3.1), (6.5, 7.5)]),
    ({"backend": "poll"}, (1.1, 1.2, 1.3, 1.4, 5.1), [(0.1, 4.1), (4.1, 5.1)]),
    ({"wall": True}, (1.1, 2.1, 7.1, 40.1), [(0.1, 3.1), (39.1, 40.1)]),
    ({"hz": 4000}, (1, 1, 1, 2, 2, 2, 2, 9), [(0.75, 2.5), (8.75, 9)]),
), ids=("timer", "poll", "overweighted poll", "wall", "whole milliseconds"))
def test_a_gap_ends_every_slice_and_jitter_ends_none(recording, options, times, spans):
    trace = Trace("-i", recording(Samples(times, "N", stack("main")), **options))
    assert trace.spans("g.lua:main") == spans


@pytest.mark.parametrize("apart", (0.8, 1.25))
def test_errors_of_width_do_not_move_what_comes_later(recording, apart):
    trace = Trace("-i", recording(
        Samples([apart * i for i in range(1, 600)], "N", stack("main", "usual")),
        Samples((apart * 600,), "N", stack("main", "slow")), wall=True))
    assert len(trace.roots) == 1
    assert trace.of("g.lua:slow")[0].end == pytest.approx(apart * 600, abs=11)


def test_two_requests_are_never_one_slice(recording):
    trace = Trace("-i", recording(*(
        Samples(times, "N", stack("handle"), ("db", "sql"), route="/a", request=request)
        for times, request in (((1, 2), 7), ((3,), 9)))))
    assert trace.spans("g.lua:handle") == trace.spans("/a") == [(0, 2), (2, 3)]
    assert {(each.args["route"], each.args["zone"]) for each in trace.slices} == {
        ("/a", "db > sql")}


def test_waits_fibers_and_threads_show(recording):
    trace = Trace("-i", recording(
        Samples((1, 2), "C", stack("main"), flags=WAITING, fiber="applier"),
        Samples((3,), "N", stack("main"), flags=WAITING | RUNNABLE, fiber="applier"),
        Samples((1, 2, 3), "host", [], tid=101), wall=True))
    assert trace.names == {(100, 100): "server", (100, 101): "thread"}
    assert [(each.path, each.args.get("waiting"), each.track[1]) for each in trace.slices] == [
        (("applier", "g.lua:main", "[waiting]"), 2, 100),
        (("applier", "g.lua:main", "[waiting for a CPU]"), 1, 100),
        (("applier", "g.lua:main"), 3, 100), (("applier",), 3, 100), (("[host]",), None, 101)]


@pytest.mark.parametrize("filter, spans", (
    (("--state", "N"), [(0, 2), (3, 5)]), (("--zone", "io"), [(2, 3)]),
    (("--focus", "save"), [(2, 3)]), (("--from", 0.002, "--to", 0.005), [(1, 4)]),
    (("--route", "/b"), []), (("--group", "(src)/", "--zone", "src"), [(0, 5)])))
def test_a_filter_cuts_slices_and_moves_none(recording, filter, spans):
    path = recording(Samples((1, 2, 4, 5), "N", stack("main")),
                     Samples((3,), "C", stack("main", "save"), ("io",)))
    assert Trace("-i", path, *filter).spans("g.lua:main") == spans


def test_each_request_in_flight_has_a_lane(recording):
    def request(number, times, name, **options):
        return Samples(times, "C", stack(name), request=number, flags=WAITING, **options)

    trace = Trace("-i", recording(
        request(1, range(1, 5), "connect"), request(1, range(5, 11), "receive"),
        request(2, range(3, 31), "sleep"), request(3, range(20, 26), "connect"),
        request(4, (29,), "one_of_many", value=50),
        request(5, range(4, 31), "lock"), latency=True))
    assert [(trace.names[each.track], each.path[0], each.start, each.end)
            for each in trace.roots] == [
        ("server, lane 1", "g.lua:connect", 0, 4), ("server, lane 1", "g.lua:receive", 4, 10),
        ("server, lane 1", "g.lua:connect", 19, 25),
        ("server, lane 1", "g.lua:one_of_many", 28, 29), ("server, lane 2", "g.lua:sleep", 2, 30),
        ("server, lane 3", "g.lua:lock", 3, 30)]
    assert [trace.of("g.lua:one_of_many")[0].args[key] for key in ("samples", "taken")] == [50, 1]


def test_the_heap_and_each_flush_are_beside_the_threads(recording):
    trace = Trace("-i", recording(
        Samples((1,), "N", stack("main")), processes=((100, 'a"\\\x1b'), (200, "other")),
        readings=((250, 100, HEAP, 4096), (250, 100, TRACES, 7), (300, 100, FLUSHES_SEEN, 1),
                  (400, 200, FLUSHES_FOUND, 2), (500, 100, FLUSHES_FOUND, 1),
                  (750, 100, FLUSHES_FOUND, 1), (900, 100, HEAP, 1))), "--to", 0.8)
    assert [(event["name"], event["pid"], event["ts"], *event["args"].values())
            for event in trace.events if event["ph"] in "Ci"] == [
        ("Heap", 100, 250000, 4096), ("Traces", 100, 250000, 7), ("Trace flush", 100, 300000, 1),
        ("Trace flush, some time before", 200, 400000, 2),
        ("Trace flush, some time before", 100, 750000, 1)]
    assert trace.named("process_name")[0]["args"]["name"] == 'a"\\\ufffd'


@pytest.mark.parametrize("name", ("format-1", "format-1-routes-wall", "arm64"))
def test_older_recordings_give_the_stacks_that_they_hold(name):
    path = ROOT / f"tests/recordings/{name}.pb.gz"
    trace, totals = Trace("-i", path), Counter()
    for stack_, count in folded("-i", path).items():
        totals.update({stack_[:depth + 1]: count for depth in range(len(stack_))})
    for each in trace.slices:
        frames = each.path[each.path[0] == each.args.get("route"):]
        if frames and frames[-1] not in NOT_FRAMES:
            totals[frames] -= each.args["samples"]
    assert set(totals.values()) == {0}
    assert trace.drawn() == pytest.approx(1, abs=0.01)


def test_the_microseconds_of_perf_are_kept(tmp_path):
    (tmp_path / "script").write_text("".join(
        f"luajit 7 [000] {time}: 100000 vmtop:sample: state=N traceno=1 zone=(none) "
        "func=a.lua:1 stack=a.lua:1\n" for time in ("44.094284", "44.094907", "45.000001")))
    assert Trace("-i", tmp_path / "script").spans("a.lua:1") == [
        (0, 0.1), (0.523, 0.623), (905.617, 905.717)]


@pytest.mark.once
def test_a_file_of_perf_record_has_the_times_that_perf_script_prints(tmp_path):
    data, home = tmp_path / "perf.data", {"HOME": str(tmp_path)}
    vmtop("perf", "record", QUICKLY, "--no-buildid", "-e", "cpu-clock", "-F", 997, "-o", data, "--",
          *lua_command("order/level.lua", 0.1), env=home)
    printed = run("perf", "script", "-i", data, "-G", "--ns", "-F", "time", env=home).stdout
    times = [int(re.sub(r"\D", "", line)) for line in printed.split()]
    period = 10**9 // 997
    starts = [(time - times[0] - period) / 1e6 for time in times]
    trace = Trace("-i", data)
    after_gaps = [after.start for before, after in zip(trace.roots, trace.roots[1:])
                  if after.start > before.end]
    assert max(min(abs(start - each) for each in starts) for start in after_gaps) < 0.003


def test_samples_that_have_lost_their_times_are_said_to_be_missing(recording):
    path = recording(Samples((1, 2, 3), "N", stack("main")), untimed=1)
    assert "25% of the samples have no time" in vmtop(
        "report", "-i", path, "--format", "trace").stderr


@pytest.mark.parametrize("source, status, remedy", (
    (("-i", SEEDS / "read_folded/stacks.txt"), 1, "--format folded"),
    (("-i", ROOT / "tests/recordings/format-1-alloc.pb.gz"), 2, "--view timeline"),
    (("-e", "calls", "--", "false"), 2, "without --event"),
    (("-e", "page-faults", "--", "false"), 2, "without --event")))
def test_what_has_no_lengths_is_refused(tmp_path, source, status, remedy):
    result = vmtop("report", "--format", "trace", "-o", tmp_path / "out", *source, status=status)
    assert remedy in result.stderr and not list(tmp_path.iterdir())


@pytest.mark.once
def test_a_live_game_is_where_its_own_clock_says(backend, tmp_path):
    path = tmp_path / "game.pb.gz"
    result = vmtop("record", "--backend", backend, "--wall", "-F", 997, "-o", path, "--",
                   *lua_command("order/level.lua", 0.4))
    trace = Trace("-i", path)
    loading, loaded, flushed = ((int(time) - trace.totals["start_us"]) / 1000
                                for time in result.stdout.split())
    longest = max(trace.of("level.lua:load_level"), key=lambda each: each.end - each.start)
    assert loading < (longest.start + longest.end) / 2 < loaded
    assert longest.args["waiting"] == pytest.approx(loaded - loading, rel=0.25)
    assert len({round(1000 * each.start) % 1000 for each in trace.slices}) > 20
    assert trace.named("Heap") and set(trace.names.values()) == {"luajit"}

    [flush] = (event for event in trace.events if event["ph"] == "i")
    assert flush["ts"] / 1000 > loaded - 2
    if backend == "bpf":
        assert flush["name"] == "Trace flush" and flush["ts"] / 1000 < flushed + 1


@pytest.mark.once
def test_a_request_of_nginx_is_one_slice_from_its_wait_to_its_work(nginx):
    server = nginx("""location / { content_by_lua_block {
        ngx.sleep(0.1)
        local sum = 0
        for i = 1, 1e6 do sum = sum + i % 7 end
        ngx.say(sum)
    } }""")
    server.load("/cart", connections=4)
    trace = Trace("-p", server.pid, "-e", "latency", "--uri", "-F", 997, "--duration", 1)
    requests = trace.of("/cart")
    whole = [each for each in requests
             if each.end - each.start > 50 and each.args["waiting"] < each.args["samples"]]
    assert len(whole) > len(requests) / 2 and len(trace.names) >= 4


@pytest.mark.once
def test_speedscope_reads_every_slice(recording, tmp_path):
    """A call of `leaf` directly after another, which is deeper, is where it could lose its way."""
    path = recording(Samples(range(1, 21), "N", stack("main", "update", "leaf")),
                     Samples(range(21, 51), "I", stack("main", "leaf")),
                     Samples(range(51, 91), "C", stack("main", "draw"), flags=WAITING),
                     Samples(range(91, 101), "G", stack("main", "update")), wall=True)
    content = base64.b64encode(vmtop("report", "-i", path, "--format", "trace").stdout.encode())
    (tmp_path / "load.js").write_text(
        f"speedscope.loadFileFromBase64('trace.json', '{content.decode()}')")
    page = fetch("speedscope") / "node_modules/speedscope/dist/release/index.html"
    shown = run("chromium", "--headless", "--no-sandbox", "--enable-unsafe-swiftshader",
                "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND",
                f"--user-data-dir={tmp_path}/browser", "--virtual-time-budget=20000", "--dump-dom",
                f"file://{page}#localProfilePath={tmp_path}/load.js&view=sandwich").stdout
    text = re.sub("<[^>]*>", " ", shown)
    assert "server (pid 100), server (tid 100)" in text
    assert {name: float(total) for total, name in re.findall(
        r"([\d.]+)ms \([^)]*\)\s+[\d.]+\w+ \([^)]*\)\s+(\S+)", text)} == {
        "g.lua:main": 100, "g.lua:leaf": 50, "g.lua:draw": 40, "g.lua:update": 30,
        "[waiting]": 40, "[GC]": 10}
