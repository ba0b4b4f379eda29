# SPDX-License-Identifier: GPL-2.0-only
"""--view stalls and --within on a game, nginx and Neovim, against their own clocks.

tests/unit/test_stalls.c has the rules, on made-up ticks.
"""
import csv
import io
import time
from statistics import median, quantiles
from urllib.request import urlopen

import pytest

import made_up
from harness import TIMEOUT, WORKLOADS, lua_command, program, report, run, vmtop, wait_for
from made_up import Samples
from servers import interrupt, line_of, start_sampling

pytest_plugins = ["tmux_terminal"]

STALLS = WORKLOADS / "stalls"


def place(script, mark):
    return f"{script}:{line_of(STALLS / script, mark)}"


def about(ms):
    """Each end of a length is known to a period or two, and a poll may come a little late."""
    return pytest.approx(ms, abs=5)


def blamed(row):
    return row["excess_in"].split(":")[-1], row["excess_at"]


@pytest.mark.once
@pytest.mark.alone
def test_a_games_slow_frames(tmp_path):
    path = tmp_path / "game.pb.gz"
    output = vmtop("record", "--wall", "-F", 997, "-o", path, "--",
                   *lua_command(STALLS / "game.lua")).stdout
    busy, whole = ([float(ms) for ms in line.split()[1:]] for line in output.splitlines())
    rebuild, load = place("game.lua", "REBUILD"), place("game.lua", "LOAD")

    found = report("-i", path, "--view", "stalls")
    slow = sorted(found["stalls"][:3], key=lambda row: row["start"])
    assert [row["length_ms"] for row in slow] == about([busy[9], busy[29], busy[59]])
    assert list(map(blamed, slow)) == [("rebuild", rebuild), ("load_level", load),
                                       ("rebuild", rebuild)]
    assert slow[1]["waiting_ms"] > 85
    assert found["lengths"][0]["median_ms"] == pytest.approx(median(busy), abs=1)
    assert any("where it waits in poll, at clock.lua" in remark for remark in found["remarks"])

    # Only the order of its lines tells one call of this function from the next.
    found = report("-i", path, "--within", "^frame$")
    calls = sorted(found["stalls"][:3], key=lambda row: row["start"])
    assert [row["length_ms"] for row in calls] == about([whole[9], whole[29], whole[59]])
    assert list(map(blamed, calls)) == list(map(blamed, slow))
    [lengths] = found["lengths"]
    assert lengths["count"] == pytest.approx(len(whole), abs=2)
    assert lengths["median_ms"] == pytest.approx(median(whole), abs=1)


def test_calls_that_cannot_be_told_apart_have_no_median(tmp_path):
    (tmp_path / "batches.lua").write_text("""
        local ffi = require("ffi")
        ffi.cdef("int usleep(int);")
        local function validate() for _ = 1, 1e4 do end end
        jit.off()
        while os.clock() < 0.15 do
          for _ = 1, 200 do
            validate()
          end
          ffi.C.usleep(5000)
        end""")
    found = report("--within", "validate", "--", *lua_command(tmp_path / "batches.lua"))
    assert found["lengths"][0]["median_ms"] is None
    assert any("There is no median" in remark for remark in found["remarks"])


def shop(nginx):
    locations = (f'location /{name} {{ content_by_lua_block {{ require("shop").{name}() }} }}'
                 for name in ("search", "checkout", "tell"))
    return nginx("".join(locations), http=f'lua_package_path "{STALLS}/?.lua;;";')


def numbers(server, path):
    with urlopen(server.url + path, timeout=TIMEOUT) as answer:
        return [float(word) for word in answer.read().split()]


@pytest.mark.once
@pytest.mark.alone
def test_a_stall_of_a_saturated_nginx_is_one_request(nginx):
    server = shop(nginx)
    server.load("/search", connections=8)
    earlier = wait_for(lambda: numbers(server, "/tell"), "the load to start")
    found = report("--view", "stalls", "--duration", 1, "-p", server.pid)
    truth = numbers(server, "/tell")[len(earlier):]

    longest = found["stalls"][0]
    assert longest["length_ms"] in [about(ms) for ms in truth if ms > 50]
    assert (longest["route"], longest["maybe_several"]) == ("/search", False)
    assert blamed(longest) == ("resolve", place("shop.lua", "RESOLVE"))
    [lengths] = found["lengths"]
    assert lengths["median_ms"] == pytest.approx(median(truth), abs=1)
    # A percentile is judged by its rank, as its value jumps where a few requests are preempted.
    margin = 4.5 * (0.9 * 0.1 / lengths["count"]) ** 0.5
    assert sum(ms <= lengths["p90_ms"] + 1 for ms in truth) >= (0.9 - margin) * len(truth)
    assert lengths["p90_ms"] <= quantiles(truth, n=20)[-1] + 2


@pytest.mark.once
def test_why_a_request_was_slow(nginx, spawn, tmp_path):
    server, path = shop(nginx), tmp_path / "latency.pb.gz"
    server.load("/checkout", connections=4)
    recorder = start_sampling(spawn, "record", "-e", "latency", "--uri", "-F", 997, "-o", path,
                              "-p", server.pid)
    numbers(server, "/checkout")
    [truth] = numbers(server, "/checkout?card=1")
    numbers(server, "/checkout")
    interrupt(recorder)

    found = report("-i", path, "--within", "checkout")
    longest = found["stalls"][0]
    # Suspended requests are read less often than threads, to keep vmtop's own cost down.
    assert longest["length_ms"] == pytest.approx(truth, abs=40)
    assert longest["route"] == "/checkout"
    assert blamed(longest) == ("charge", place("shop.lua", "CHARGE"))


@pytest.mark.once
@pytest.mark.alone
def test_a_slow_keystroke_in_neovim(spawn, tmp_path):
    nvim, log, address = program("nvim"), tmp_path / "keys.log", tmp_path / "socket"
    editor = spawn(nvim, "--headless", "--clean", "-n", "--listen", address,
                   "-c", f"luafile {STALLS}/typing.lua", cwd=tmp_path)
    wait_for(log.exists, "the plugin to load")
    path = tmp_path / "typing.pb.gz"
    recorder = start_sampling(spawn, "record", "--wall", "-F", 997, "-o", path, "-p", editor.pid)
    for count, key in enumerate("fffsff", 1):
        time.sleep(0.03)
        run(nvim, "--headless", "--clean", "--server", address, "--remote-send", key)
        wait_for(lambda: len(log.read_text().splitlines()) == count, "the key to be handled")
    interrupt(recorder)
    truth = {line[0]: float(line[2:]) for line in log.read_text().splitlines()}

    for arguments in (("--view", "stalls"), ("--within", "on_key")):
        slow = report("-i", path, *arguments)["stalls"][0]
        assert slow["length_ms"] == about(truth["s"])
        assert blamed(slow) == ("reformat", place("typing.lua", "REFORMAT"))


@pytest.fixture
def frames(tmp_path):
    """20 frames of 100 ms, each with 30 ms in update, where one spends 60 ms more in rebuild."""
    def main(line):
        return ("main", "game.lua", 1, line)

    update = [ms for start in range(100, 2100, 100) for ms in range(start, start + 30, 10)]
    rebuild = range(1030, 1090, 10)
    idle = sorted(set(range(10, 2200, 10)) - {*update, *rebuild})
    return made_up.write(tmp_path / "frames.pb.gz", [
        Samples(update, "I", [main(2), ("update", "game.lua", 10, 11)]),
        Samples(rebuild, "I", [main(2), ("update", "game.lua", 10, 12),
                               ("<rebuild>", "game.lua", 20, 21)]),
        Samples(idle, "host", [], flags=made_up.WAITING)], 3, wall=True)


def test_every_format_has_the_calls(frames):
    within = ("report", "-i", frames, "--within", "update")
    text = vmtop(*within).stdout
    assert "90 ms" in text and "+60 ms in <rebuild>, at game.lua:12" in text
    assert "<rebuild> 60 ms, game.lua:11 30 ms" in text
    assert ["20", "30.0", "ms", "30.0", "ms", "90.0", "ms", "game.lua:update"] in [
        line.split() for line in text.splitlines()]
    assert "+60 ms in &lt;rebuild&gt;" in vmtop(*within, "--format", "html").stdout
    rows = list(csv.DictReader(io.StringIO(vmtop(*within, "--format", "csv").stdout)))
    assert [float(row["length_ms"]) for row in rows] == [90] + [30] * 19
    assert set(report(*within[1:])["stalls"][0]) >= {
        "start", "length_ms", "cpu_ms", "waiting_ms", "pid", "tid", "unfinished", "zone", "stack",
        "label", "name", "file", "line", "states"}


def test_a_pattern_that_matches_nothing_is_given_some_that_would(frames):
    found = report("-i", frames, "--within", "updaet")
    assert (found["stalls"], found["lengths"]) == ([], [])
    assert any("matches 'updaet'" in note and "game.lua:update" in note for note in found["notes"])


@pytest.mark.parametrize("arguments, message", [
    ("--within (", "--within takes a regular expression"),
    ("--within a --view tree", "use --focus"), ("--within a --mode f", "use --focus"),
    ("--within a --format folded", "takes no --within"),
    ("--within update --sort nothing", "one of start, length_ms")])
def test_misuse(arguments, message, frames):
    assert message in vmtop("report", "-i", frames, *arguments.split(), status=2).stderr


def test_a_key_lists_calls_on_the_screen(terminal, frames):
    terminal.start("-i", frames, size=(120, 40)).expect("update")
    terminal.press("8").expect("Stalls ─", "c Calls")
    terminal.press("c").expect("functions that match")
    terminal.press("(", "Enter")
    terminal.expect("no regular expression")
    terminal.press("c", "upd", "Enter")
    terminal.expect("Longest calls of upd", r"90 ms.*\+60 ms in <rebuild>", "Median")
    terminal.press("Back").expect("Stalls ─", without=["Longest calls"])
    terminal.quit()
