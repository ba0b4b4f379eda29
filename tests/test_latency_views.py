# SPDX-License-Identifier: GPL-2.0-only
"""The Latency tab, and the reports that go with it, on servers whose requests stay parked."""
import json
import socket

import pytest

from harness import lua_command, report, vmtop

pytest_plugins = ["tmux_terminal"]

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
