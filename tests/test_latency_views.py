# SPDX-License-Identifier: GPL-2.0-only
"""The Latency tab, and the reports that go with it, on servers whose requests stay parked."""
import json
import socket

import pytest

from harness import lua_command, report, vmtop
from made_up import WAITING, Samples, write

pytest_plugins = ["tmux_terminal"]

CPU_GAUGE = 1

CART = """\
local function reserve()
  ngx.sleep(1000)
end
reserve()
"""

WORKERS = """\
local fiber = require("fiber")
for _ = 1, 3 do
  fiber.create(function() fiber.name("worker") fiber.sleep(1000) end)
end
print("ready") io.stdout:flush()
fiber.sleep(1000)
"""


@pytest.fixture
def shop(nginx, tmp_path):
    """An nginx with a timer that never ends, and two requests that wait at cart.lua:2."""
    (tmp_path / "cart.lua").write_text(CART)
    server = nginx(f"location / {{ content_by_lua_file {tmp_path}/cart.lua; }}",
                   http="init_worker_by_lua_block { ngx.timer.at(0, function() "
                        "ngx.sleep(1000) end) }")
    address = ("127.0.0.1", server.port)
    with socket.create_connection(address) as first, socket.create_connection(address) as second:
        for number, client in enumerate([first, second]):
            client.sendall(b"GET /cart/%d HTTP/1.1\r\nHost: test\r\n\r\n" % number)
        yield server


def test_the_tab_needs_no_flag(shop, terminal, tmp_path):
    terminal.start("-d", "0.1", "-p", shop.pid).expect("l Latency", r"key l\s+shows\s+where")
    terminal.press("l").expect("199 Hz latency", r"Latency is measured.* since 0:\d\d",
                               r"Of /cart/{id}'s time, 100% is waiting in sleep, called from "
                               r"cart.lua:2\.", r"sleep .* a timer$", r"% +[12]\.\d\d +/cart/{id}$")
    terminal.press("Enter").expect("199 Hz latency", r"2 +ngx.sleep\(1000\)")
    terminal.press("Escape", "w").expect("Saved as")
    terminal.press("1").expect("199 Hz ·", without=["latency"])
    terminal.quit()

    [saved] = tmp_path.glob("vmtop-*.pb.gz")
    result = report("-i", saved, "--view", "latency")
    assert [(row["call"], row["timer"]) for row in result["waits"]] == [("sleep", False),
                                                                        ("sleep", True)]
    assert result["waits"][0]["label"] == "cart.lua:2"
    assert result["in_flight"] == pytest.approx(
        result["samples"] * result["period_ns"] / 1e9 / result["duration"])


def test_an_idle_server_is_pointed_to_latency(shop, tmp_path):
    path = tmp_path / "cpu.pb.gz"
    vmtop("record", "--duration", 0.1, "-p", shop.pid, "-o", path)
    assert any("-e latency" in finding for finding in report("-i", path)["findings"])
    assert "record -e latency" in vmtop("report", "-i", path, "--view", "latency", status=1).stderr


def test_json_lines_say_what_they_count(shop):
    lines = vmtop("record", "-e", "latency", "--duration", 0.1, "--format", "jsonl",
                  "-p", shop.pid).stdout.splitlines()
    assert {(line["event"], line["taken"]) for line in map(json.loads, lines)} == {("latency", 1)}


def test_the_tab_narrows_to_a_fiber(spawn, terminal, tmp_path):
    (tmp_path / "pool.lua").write_text(WORKERS)
    server = spawn(*lua_command(tmp_path / "pool.lua", build="tarantool"), cwd=tmp_path)
    assert server.stdout.readline() == "ready\n"
    terminal.start("-d", "0.1", "-e", "latency", "-p", server.pid).expect("fibers are in flight")
    terminal.press("l").expect("pool.lua:3", "pool.lua:6", "worker$", without=["is measured"])
    terminal.press("Tab", "Enter").expect("Only fiber worker", "pool.lua:3", without=["pool.lua:6"])
    terminal.quit()


def remarks_on(path, *options):
    return " ".join(report("-i", path, "--view", "latency", *options)["remarks"])


def made_up_shop(path, cpu_ms=0):
    """For one second, /cart has a request at each of two waits, and one runs half of the time."""
    ticks = range(0, 1000, 10)
    handler = ("handle", "cart.lua", 1)
    return write(path, [
        Samples(ticks, "C", [(*handler, 2), ("receive", "", 0, 0)], route="/cart", flags=WAITING),
        Samples(ticks, "C", [(*handler, 3), ("sleep", "", 0, 0)], route="/cart", flags=WAITING),
        Samples(ticks[::2], "N", [(*handler, 4)], route="/cart"),
        Samples([0], "C", [("[nginx: reading request]", "", 0, 0)], flags=WAITING),
    ], 1, processes=[(100, "nginx")], latency=True, readings=[(999, 100, CPU_GAUGE, cpu_ms)])


@pytest.mark.once
def test_a_share_of_a_filtered_part_says_so(tmp_path):
    path = made_up_shop(tmp_path / "shop.pb.gz")
    whole = remarks_on(path)
    assert "Of /cart's time, 40% is waiting in receive" in whole and whole.count("Of ") == 1
    assert "Of /cart's time, 40%" in remarks_on(path, "--route", "/cart")
    part = remarks_on(path, "--focus", "receive")
    assert "1.00 requests are in flight in the selected part." in part
    assert "Of the selected part of /cart's time, 100% is waiting in receive" in part


@pytest.mark.once
def test_a_saturated_worker_is_said_to_hide_a_queue(tmp_path):
    assert "busy" not in remarks_on(made_up_shop(tmp_path / "calm.pb.gz", cpu_ms=700))
    assert "Process 100 is busy 95% of the time" in remarks_on(
        made_up_shop(tmp_path / "busy.pb.gz", cpu_ms=950))


@pytest.mark.once
def test_a_long_request_has_its_fiber(tmp_path):
    job = Samples(range(0, 500, 10), "C", [("run", "job.lua", 1, 2)], flags=WAITING, request=1,
                  fiber="importer")
    path = write(tmp_path / "job.pb.gz", [job], 1, latency=True)
    assert [row["fiber"] for row in report("-i", path, "--view", "stalls")["stalls"]] == [
        "importer"]


@pytest.mark.once
def test_stalls_of_another_event_blame_no_option_that_was_not_given():
    assert "--view stalls measures time: leave out --event" in vmtop(
        "report", "--within", "update", "-e", "alloc", "--", "true", status=2).stderr


def test_a_route_of_a_running_target_needs_no_other_flag(shop):
    options = ("-e", "latency", "--route", "/cart/7", "-p", shop.pid)
    assert [row["label"] for row in report("--duration", 0.1, *options)["waits"]] == ["cart.lua:2"]
    assert "Of /cart/{id}'s time" in vmtop("-n", 1, "-d", 0.2, *options).stdout


@pytest.mark.once
def test_a_steady_load_has_a_steady_timeline(tmp_path):
    """One request is read once in each 50 ms, now at their start and now at their end."""
    rounds = [50 * slot + (50 if slot % 4 == 1 else 1) for slot in range(40)]
    parked = Samples(rounds, "C", [("run", "job.lua", 1, 2)], flags=WAITING, value=5)
    path = write(tmp_path / "steady.pb.gz", [parked], 2, latency=True)
    rows = report("-i", path, "--view", "timeline")["timeline"]
    assert [row["in_flight"] for row in rows] == pytest.approx([1] * len(rows), abs=0.11)


def test_the_stalls_tab_has_routes_with_no_flag(nginx, terminal):
    server = nginx("location / { content_by_lua_block { os.execute('sleep 0.2') ngx.say(1) } }")
    terminal.start("-d", "0.1", "-p", server.pid, size=(120, 24)).expect("8 Stalls")
    terminal.press("8").expect("Stalls are measured")
    with socket.create_connection(("127.0.0.1", server.port)) as client:
        client.sendall(b"GET /report/7 HTTP/1.1\r\nHost: test\r\n\r\n")
        terminal.expect(r"/report/{id} .*execute")
    terminal.quit()
